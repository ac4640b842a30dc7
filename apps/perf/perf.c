/* `metaroce perf`: verified transfers from one or more senders to rank 0, the server. */
#include "report.h"
#include "trial.h"

#include <stdlib.h>

enum {
    DEFAULT_PORT = 18516,
    OPTION_SIZE = 0x100,
    OPTION_SENDERS,
    OPTION_LISTEN,
    OPTION_CONNECT,
    OPTION_KEYS = 0x300, /* and up, one for each of mroce_perf_keys */
    MAX_OPTIONS = 32,
};

struct command {
    struct mroce_perf_test test;
    struct mroce_job job;
    struct mroce_venue venue; /* with a host unless we start both ends */
    unsigned senders;
    bool has_operation, json;
};

/* HOST, HOST:PORT, an IPv6 address, or [ADDRESS]:PORT. */
static void parse_venue(struct mroce_venue *venue, char *text)
{
    char *colon = strrchr(text, ':');
    char *bracket = *text == '[' ? strchr(text, ']') : NULL;

    venue->port = DEFAULT_PORT;
    if (colon && (bracket ? colon > bracket : colon == strchr(text, ':'))) {
        venue->port = (uint16_t)mroce_cli_count("the port", colon + 1, 1, UINT16_MAX);
        *colon = '\0';
    }
    if (bracket) {
        *bracket = '\0';
        text++;
    }
    snprintf(venue->host, sizeof(venue->host), "%s", *text ? text : "127.0.0.1");
}

/* argp takes an optional value only after an equals sign. */
static char *take_address(struct argp_state *state)
{
    static char none[] = "";
    char *word = state->next < state->argc ? state->argv[state->next] : NULL;

    if (!word || *word == '-')
        return none;
    for (const char *const *operation = mroce_perf_operations; *operation; operation++)
        if (!strcmp(word, *operation))
            return none;
    state->next++;
    return word;
}

static void finish_parsing(struct command *command, struct argp_state *state)
{
    if (!command->has_operation)
        argp_error(state, "name an operation: write, read, send or atomic");
    mroce_perf_test_complete(&command->test);
    if (mroce_perf_test_check(&command->test))
        argp_error(state, "%s", mroce_coll_error());
    if (command->venue.rank == 0)
        command->venue.size = command->senders + 1;
}

static error_t parse_key(struct command *command, int option, const char *argument,
                         struct argp_state *state)
{
    char error[MROCE_ERROR_SIZE];

    if (option < OPTION_KEYS || option >= OPTION_KEYS + MAX_OPTIONS)
        return ARGP_ERR_UNKNOWN;
    if (!mroce_key_set(&mroce_perf_keys[option - OPTION_KEYS], &command->test,
                       argument ? argument : "on", error))
        argp_error(state, "--%s", error);
    return 0;
}

static error_t parse_option(int option, char *argument, struct argp_state *state)
{
    struct command *command = state->input;

    switch (option) {
    case OPTION_SIZE:
        mroce_sizes_parse(&command->test.sizes, argument, 1, MROCE_PERF_MAX_SIZE);
        return 0;
    case OPTION_SENDERS:
        command->senders = mroce_cli_count("--senders", argument, 1, MROCE_PERF_MAX_SENDERS);
        return 0;
    case OPTION_LISTEN:
    case OPTION_CONNECT:
        if (*command->venue.host)
            argp_error(state, "give one --listen or one --connect");
        parse_venue(&command->venue, argument ? argument : take_address(state));
        command->venue.rank = option == OPTION_LISTEN ? 0 : MROCE_ANY_RANK;
        return 0;
    case ARGP_KEY_ARG:
        if (command->has_operation)
            return ARGP_ERR_UNKNOWN;
        command->test.operation =
            mroce_cli_choice("the operation", argument, mroce_perf_operations);
        command->has_operation = true;
        return 0;
    case ARGP_KEY_END:
        finish_parsing(command, state);
        return 0;
    default:
        return parse_key(command, option, argument, state);
    }
}

static void parse(struct command *command, int argc, char **argv)
{
    static const char *const placeholders[] = {[MROCE_KEY_COUNT] = "N",
                                               [MROCE_KEY_SIZE] = "BYTES",
                                               [MROCE_KEY_DURATION] = "TIME",
                                               [MROCE_KEY_CHOICE] = "KIND"};
    struct argp_option options[MAX_OPTIONS] = {
        {"size", OPTION_SIZE, "SIZES", .doc = "Message sizes, as 64K or 1000,8:1M (64K)"},
        {"senders", OPTION_SENDERS, "N", .doc = "Clients that send to the server at once (1)"},
        {"listen", OPTION_LISTEN, "ADDRESS[:PORT]", OPTION_ARG_OPTIONAL,
         .doc = "Be the server alone (127.0.0.1:18516)"},
        {"connect", OPTION_CONNECT, "HOST[:PORT]", .doc = "Be a client alone, and choose the test"},
    };
    struct argp_option *next = options;

    while (next->name)
        next++;
    for (const struct mroce_key *key = mroce_perf_keys; key->name; key++)
        *next++ = (struct argp_option){key->name, OPTION_KEYS + (int)(key - mroce_perf_keys),
                                       placeholders[key->kind], .doc = key->help};

    const struct argp argp = {options, parse_option, "write|read|send|atomic",
                              .doc = "Measure and verify transfers between processes."};

    mroce_keys_init(mroce_perf_keys, &command->test);
    mroce_job_parse(&command->job, &argp, argc, argv, command, &command->json);
}

static int adopt_first_clients_test(struct mroce_meeting *meeting, struct mroce_perf_test *test)
{
    struct mroce_perf_test tests[MROCE_PERF_MAX_SENDERS + 1];

    if (meeting->size > MROCE_COUNT_OF(tests))
        return mroce_coll_fail(EPROTO, "the server runs another command");
    int code = mroce_meeting_allgather(meeting, test, sizeof(*test), tests);
    if (code)
        return code;
    if (tests[1].operation != test->operation)
        return mroce_coll_fail(EINVAL, "the two ends name different operations");
    *test = tests[1];
    return mroce_perf_test_check(test);
}

static int limit_device(struct mroce_ports *ports, const struct mroce_perf_test *test)
{
    enum ibv_mtu mtu = IBV_MTU_256;

    for (uint64_t bytes = 256; bytes < test->mtu; bytes *= 2)
        mtu++;
    if (mtu > ports->mtu)
        return mroce_coll_fail(EINVAL, "--mtu exceeds the device's %u", 128U << ports->mtu);
    if (test->planes > ports->count)
        return mroce_coll_fail(EINVAL, "--planes exceeds the device's %u; see the planes setting",
                               ports->count);
    if (test->tags > 1 && !ports->is_metaroce)
        return mroce_coll_fail(EINVAL, "the device has no tags");
    ports->mtu = test->mtu ? mtu : ports->mtu;
    ports->count = test->planes ? test->planes : ports->count;
    return 0;
}

static int measure(const struct command *command, struct mroce_meeting *meeting,
                   const struct mroce_coll_device *device, struct mroce_perf_report *report)
{
    bool is_local_sender = meeting->rank != 0 && !*command->venue.host;
    int code = 0;

    for (unsigned i = 0; i < command->test.sizes.count && !code; i++) {
        struct mroce_perf_trial trial = {.test = &command->test,
                                         .device = device,
                                         .meeting = meeting,
                                         .timeout_ns = command->job.timeout_ns,
                                         .size = (uint32_t)command->test.sizes.at[i],
                                         .neighbours = is_local_sender ? command->senders - 1 : 0};
        struct mroce_perf_tally tally = {};

        code = mroce_perf_trial_open(&trial);
        if (!code)
            code = mroce_perf_trial_run(&trial, &tally);
        if (!code)
            code = mroce_perf_report_add(report, meeting, trial.size, &tally);
        mroce_perf_trial_close(&trial);
    }
    return code;
}

static int run_rank(struct mroce_meeting *meeting, void *argument)
{
    struct command *command = argument;
    struct mroce_perf_report report = {.test = &command->test,
                                       .json = command->json,
                                       .prints = meeting->rank == 0 || *command->venue.host};
    struct mroce_coll_device device = {};
    int code = adopt_first_clients_test(meeting, &command->test);

    if (!code)
        code = mroce_device_open(&device, NULL, command->job.device);
    if (!code)
        code = limit_device(&device.ports, &command->test);
    if (!code)
        code = measure(command, meeting, &device, &report);
    mroce_device_close(&device);
    return mroce_perf_report_end(&report, code);
}

int mroce_perf_main(int argc, char **argv)
{
    struct command command = {.senders = 1};

    parse(&command, argc, argv);
    if (!*command.venue.host)
        return mroce_job_fork(&command.job, command.senders + 1, run_rank, &command);
    return mroce_job_join(&command.job, &command.venue,
                          command.venue.rank == 0 ? 0 : command.job.timeout_ns, run_rank, &command);
}
