/* A scenario's keys, and the grammar of those that take lists. */
#include "sim/scenario.h"

#include "engine/settings/value.h"

#include <stdio.h>

#define FIELD(member) MROCE_FIELD(struct mroce_sim_scenario, member)
#define CHOICES(...)                                                                               \
    .choices = (const char *const[])                                                               \
    {                                                                                              \
        __VA_ARGS__, NULL                                                                          \
    }
constexpr double SECOND = 1e9;
constexpr double GIB = 0x1p30;

static const char *const spaces = " \t";

/* Cuts the next item off a list that commas separate. NULL ends it. */
static char *next_item(char **list)
{
    char *item;

    do
        item = strsep(list, ",");
    while (item && !*(item = mroce_trim(item)));
    return item;
}

static bool parse_list(struct mroce_sim_list *list, struct mroce_key item_key, char *text,
                       char error[MROCE_ERROR_SIZE])
{
    item_key.size = sizeof(list->at[0]);
    list->count = 0;
    for (char *item; (item = next_item(&text));) {
        if (list->count == MROCE_SIM_MAX_SITES)
            return mroce_fail(error, "the limit is %d sites", MROCE_SIM_MAX_SITES);
        if (!mroce_key_set(&item_key, &list->at[list->count++], item, error))
            return false;
    }
    return true;
}

static bool parse_long_haul(void *field, char *text, char error[MROCE_ERROR_SIZE])
{
    const struct mroce_key delay = {"delay", MROCE_KEY_DURATION, .min = 1, .max = SECOND / 100};

    return parse_list(field, delay, text, error);
}

static bool parse_site_hosts(void *field, char *text, char error[MROCE_ERROR_SIZE])
{
    const struct mroce_key hosts = {"count", MROCE_KEY_COUNT, .max = MROCE_SIM_MAX_HOSTS};

    return parse_list(field, hosts, text, error);
}

#define CHANGE(member) MROCE_FIELD(struct mroce_sim_change, member)

static bool is_time_unit(const char *text)
{
    char one[MROCE_VALUE_TEXT_SIZE];
    uint64_t ns;

    snprintf(one, sizeof(one), "1%.*s", (int)strcspn(text, spaces), text);
    return mroce_parse_duration(one, &ns);
}

/* "" ends them. */
static char *next_word(char **text)
{
    char *word = *text + strspn(*text, spaces);
    char *end = word + strcspn(word, spaces);

    *text = end + (*end != '\0');
    *end = '\0';
    return word;
}

/* A number may stand apart from its unit, as in "1 ms" and "30 %". */
static bool set_word(const struct mroce_key *key, struct mroce_sim_change *change, char **words,
                     char error[MROCE_ERROR_SIZE])
{
    char *word = next_word(words);
    char *unit = *words + strspn(*words, spaces);
    bool bare = *word && !word[strspn(word, "0123456789.")];

    if (bare && (*unit == '%' || (key->kind == MROCE_KEY_DURATION && is_time_unit(unit)))) {
        word[strlen(word)] = ' ';
        next_word(words);
    }
    return mroce_key_set(key, change, word, error);
}

static bool parse_action(struct mroce_sim_change *change, char **words,
                         char error[MROCE_ERROR_SIZE])
{
    enum {
        LOSS = MROCE_SIM_DEAD + 1,
        GBPS
    };
    const struct mroce_key action = {"action", MROCE_KEY_CHOICE, CHANGE(number),
                                     CHOICES("up", "down", "dead", "loss", "gbps")};
    const struct mroce_key loss = {"loss", MROCE_KEY_FRACTION, CHANGE(value), .max = 1};
    const struct mroce_key gbps = {"gbps", MROCE_KEY_REAL, CHANGE(value), .min = 1,
                                   .max = MROCE_SIM_MAX_GBPS};

    if (!set_word(&action, change, words, error))
        return false;
    if (change->number < LOSS) {
        change->state = change->number;
        return true;
    }
    change->action = change->number == LOSS ? MROCE_SIM_SET_LOSS : MROCE_SIM_SET_GBPS;
    return set_word(change->number == LOSS ? &loss : &gbps, change, words, error);
}

static bool parse_selector(struct mroce_sim_change *change, const char *word, char **words,
                           char error[MROCE_ERROR_SIZE])
{
    const struct mroce_key plane = {"plane", MROCE_KEY_COUNT, CHANGE(plane),
                                    .max = MROCE_SIM_MAX_PLANES - 1};
    const struct mroce_key kind = {"link", MROCE_KEY_CHOICE, CHANGE(kind),
                                   CHOICES("host", "spine", "long-haul"),
                                   .syntax = "plane, host, spine or long-haul"};
    const struct mroce_key number = {word, MROCE_KEY_COUNT, CHANGE(number),
                                     .max = MROCE_SIM_MAX_HOSTS - 1};
    bool is_plane = mroce_name_equal(word, plane.name);
    bool *given = is_plane ? &change->has_plane : &change->has_link;

    if (!is_plane && !mroce_key_set(&kind, change, word, error))
        return false;
    if (*given)
        return mroce_fail(error, "an event takes one plane, and one host, spine or long-haul link");
    *given = true;
    return set_word(is_plane ? &plane : &number, change, words, error);
}

static bool parse_change(struct mroce_sim_change *change, char *text, char error[MROCE_ERROR_SIZE])
{
    const struct mroce_key time = {"time", MROCE_KEY_DURATION, CHANGE(time_ns), .max = 60 * SECOND};

    *change = (struct mroce_sim_change){};
    if (!set_word(&time, change, &text, error) || !parse_action(change, &text, error))
        return false;
    for (const char *word; *(word = next_word(&text));)
        if (!parse_selector(change, word, &text, error))
            return false;
    return true;
}

static bool parse_changes(void *field, char *text, char error[MROCE_ERROR_SIZE])
{
    struct mroce_sim_changes *changes = field;
    struct mroce_sim_change change;

    changes->count = 0;
    for (char *item; (item = next_item(&text));) {
        if (changes->count == MROCE_SIM_MAX_CHANGES)
            return mroce_fail(error, "the limit is %d events", MROCE_SIM_MAX_CHANGES);
        if (!parse_change(&change, item, error))
            return mroce_fail_in(error, "event %u", changes->count + 1);

        unsigned slot = changes->count++;
        for (; slot && changes->at[slot - 1].time_ns > change.time_ns; slot--)
            changes->at[slot] = changes->at[slot - 1];
        changes->at[slot] = change;
    }
    return true;
}

// clang-format off
const struct mroce_key mroce_sim_keys[] = {
    {"topology", MROCE_KEY_CHOICE, FIELD(network.topology), "switch",
     CHOICES("switch", "leaf-spine", "sites"), .help = "The shape of each plane"},
    {"hosts", MROCE_KEY_COUNT, FIELD(network.hosts), "2", 2, MROCE_SIM_MAX_HOSTS,
     .help = "Endpoints"},
    {"planes", MROCE_KEY_COUNT, FIELD(network.planes), "1", 1, MROCE_SIM_MAX_PLANES,
     .help = "Separate copies of the topology; a host has a port on each"},
    {"link_gbps", MROCE_KEY_COUNT, FIELD(network.link_gbps), "400", 1, MROCE_SIM_MAX_GBPS,
     .help = "The rate of each port"},
    {"rtt", MROCE_KEY_DURATION, FIELD(network.rtt_ns), "10us", 100, SECOND / 50,
     .help = "The round trip in the cables of the longest path within a site"},
    {"loss", MROCE_KEY_FRACTION, FIELD(network.loss), "0", 0, 1,
     .help = "Frames lost at random on their way out of each host, acks too"},
    {"hosts_per_leaf", MROCE_KEY_COUNT, FIELD(network.hosts_per_leaf), "16", 1, 256,
     .help = "For leaf-spine"},
    {"oversubscription", MROCE_KEY_REAL, FIELD(network.oversubscription), "1", 0.5, 64,
     .help = "A leaf's capacity to its hosts over that to the spines"},
    {"long_haul", MROCE_KEY_CUSTOM, FIELD(network.long_haul_ns), "500us",
     .parse = parse_long_haul, .syntax = "times up to 10ms, with commas",
     .help = "For sites: the one-way delay from each to the next"},
    {"long_haul_gbps", MROCE_KEY_COUNT, FIELD(network.long_haul_gbps), "0", 0, MROCE_SIM_MAX_GBPS,
     .help = "The rate of those links; 0 for link_gbps"},
    {"site_hosts", MROCE_KEY_CUSTOM, FIELD(network.site_hosts), "",
     .parse = parse_site_hosts, .syntax = "numbers, with commas",
     .help = "The hosts at each site; empty for an even split"},
    {"buffer", MROCE_KEY_SIZE, FIELD(network.switching.buffer), "2MiB", 16384, GIB,
     .help = "At each switch port"},
    {"ecn", MROCE_KEY_BOOL, FIELD(network.switching.ecn), "on",
     .help = "Off gives drop-tail switches"},
    {"ecn_min", MROCE_KEY_SIZE, FIELD(network.switching.ecn_min), "100KiB", 0, GIB,
     .help = "The queue depth at which marking begins"},
    {"ecn_max", MROCE_KEY_SIZE, FIELD(network.switching.ecn_max), "400KiB", 0, GIB,
     .help = "The depth from which every packet is marked"},
    {"spray", MROCE_KEY_BOOL, FIELD(network.switching.spray), "off",
     .help = "Leaves choose a spine for each packet, not by hash"},
    {"ack_priority", MROCE_KEY_BOOL, FIELD(network.ack_priority), "on",
     .help = "The acks' traffic class goes first at every port"},
    {"events", MROCE_KEY_CUSTOM, FIELD(network.changes), "",
     .parse = parse_changes,
     .syntax = "TIME up|down|dead|loss SHARE|gbps RATE [plane N] [host|spine|long-haul N], ...",
     .help = "What happens to links, and when"},

    {"workload", MROCE_KEY_CHOICE, FIELD(workload), "pairs",
     CHOICES("pairs", "permutation", "incast", "alltoall", "collective"),
     .help = "Who sends to whom"},
    {"size", MROCE_KEY_SIZE, FIELD(size), NULL, 1, 1024 * GIB,
     .help = "Run until each transfer has moved this much; or a collective's buffer"},
    {"duration", MROCE_KEY_DURATION, FIELD(duration_ns), "2ms", 1000, 60 * SECOND,
     .help = "Or run endless transfers for this long; the later of the two keys counts"},
    {"warmup", MROCE_KEY_DURATION, FIELD(warmup_ns), "0", 0, 60 * SECOND,
     .help = "The first part of `duration`, which the results leave out"},
    {"stagger", MROCE_KEY_DURATION, FIELD(stagger_ns), "1us", 0, 60 * SECOND,
     .help = "Each host starts at a random time within this"},
    {"operation", MROCE_KEY_CHOICE, FIELD(reads), "write", CHOICES("write", "read"),
     .help = "Senders write, or receivers read"},
    {"qp_type", MROCE_KEY_CHOICE, FIELD(rc), "driver", CHOICES("driver", "rc"),
     .help = "IBV_QPT_DRIVER or IBV_QPT_RC"},
    {"connections", MROCE_KEY_COUNT, FIELD(connections), "1", 1, 65536,
     .help = "QPs between a sender and its receiver, each with a transfer of its own"},
    {"message", MROCE_KEY_SIZE, FIELD(message), "256KiB", 1, GIB,
     .help = "The size of a work request"},
    {"depth", MROCE_KEY_COUNT, FIELD(depth), "0", 0, 32768,
     .help = "Work requests that a transfer keeps posted; 0 for enough"},
    {"skew", MROCE_KEY_REAL, FIELD(skew), "0", 0, 4,
     .help = "For alltoall: the Zipf exponent of the receivers' popularity"},
    {"collective", MROCE_KEY_CHOICE, FIELD(collective), "allreduce",
     CHOICES("allreduce", "reduce-scatter", "allgather", "alltoall", "alltoallv", "broadcast",
             "reduce", "barrier"),
     .help = "Which one to run, in place"},
    {"algorithm", MROCE_KEY_CHOICE, FIELD(algorithm), "auto",
     CHOICES("auto", "direct", "doubling", "ring", "halving", "two-level"),
     .help = "Its schedule"},
    {"verify", MROCE_KEY_CHOICE, FIELD(verify), "auto", CHOICES("auto", "on", "off"),
     .help = "Compare the payload; auto does while that takes at most 256MiB"},
    {"seed", MROCE_KEY_COUNT, FIELD(seed), "1", .help = "The same seed gives the same run"},
    {},
};
// clang-format on
