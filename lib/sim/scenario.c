#include "sim/scenario.h"

#include "engine/settings/ini.h"
#include "engine/settings/value.h"

#include <stdio.h>
#include <unistd.h>

enum {
    MAX_TRANSFERS = 1 << 23,
    MAX_KEY = 64,
};

/* What a real device needs to find its network, and a simulated one gets from the topology. */
static const char *const hardware_keys[] = {"driver", "address", "port",  "gateway",
                                            "vlan",   "eal",     "cores", "wiring"};

void mroce_sim_scenario_init(struct mroce_sim_scenario *scenario)
{
    *scenario = (struct mroce_sim_scenario){};
    mroce_settings_init(&scenario->settings);
    mroce_keys_init(mroce_sim_keys, scenario);
}

static bool set_key(struct mroce_sim_scenario *scenario, const char *key, const char *value,
                    char error[MROCE_ERROR_SIZE])
{
    const struct mroce_key *own = mroce_key_find(mroce_sim_keys, key);

    for (size_t i = 0; i < MROCE_COUNT_OF(hardware_keys); i++)
        if (mroce_name_equal(key, hardware_keys[i]))
            return mroce_fail(error, "%s has no meaning in a simulation", hardware_keys[i]);
    if (!own)
        return mroce_settings_set(&scenario->settings, key, value, NULL, error);
    if (!mroce_key_set(own, scenario, value, error))
        return false;
    if (own->offset == offsetof(struct mroce_sim_scenario, size))
        scenario->duration_ns = 0;
    if (own->offset == offsetof(struct mroce_sim_scenario, duration_ns))
        scenario->size = 0;
    return true;
}

bool mroce_sim_scenario_assign(struct mroce_sim_scenario *scenario, const char *assignment,
                               char error[MROCE_ERROR_SIZE])
{
    const char *equals = strchr(assignment, '=');
    char key[MAX_KEY];

    if (!equals)
        return mroce_fail(error, "'%.64s' is not KEY=VALUE", assignment);
    snprintf(key, sizeof(key), "%.*s", (int)(equals - assignment), assignment);
    return set_key(scenario, mroce_trim(key), equals + 1, error);
}

struct reader {
    struct mroce_sim_scenario *scenario;
    unsigned keys, event_lists;
};

/* Sections only help the reader: any key may stand in any of them. */
static bool read_line(void *user, const char *section, const char *key, const char *value,
                      char error[MROCE_ERROR_SIZE])
{
    static const char *const sections[] = {"scenario", "network", "workload", "device"};
    struct reader *reader = user;

    reader->keys += key != NULL;
    if (key && mroce_name_equal(key, "events") && reader->event_lists++)
        return mroce_fail(error, "events is given twice: list them all on one line, with commas");
    if (key)
        return set_key(reader->scenario, key, value, error);
    for (size_t i = 0; i < MROCE_COUNT_OF(sections); i++)
        if (mroce_name_equal(section, sections[i]))
            return true;
    return mroce_fail(error, "[%.64s] is not [scenario], [network], [workload] or [device]",
                      section);
}

bool mroce_sim_scenario_read(struct mroce_sim_scenario *scenario, const char *path,
                             char error[MROCE_ERROR_SIZE])
{
    struct reader reader = {.scenario = scenario};

    return mroce_ini_read(path, read_line, &reader, error) &&
           (reader.keys || mroce_fail(error, "%s: the file sets no key", path));
}

bool mroce_sim_scenario_load(struct mroce_sim_scenario *scenario, const char *name,
                             char error[MROCE_ERROR_SIZE])
{
    const struct mroce_sim_builtin *builtin = mroce_sim_builtins;

    while (builtin->name && !mroce_name_equal(name, builtin->name))
        builtin++;
    if (!builtin->name && access(name, F_OK))
        return mroce_fail(error, "'%.256s' is neither a built-in scenario nor a file", name);
    if (!builtin->name)
        return mroce_sim_scenario_read(scenario, name, error);
    for (const char *const *assignment = builtin->assignments; *assignment; assignment++)
        if (!mroce_sim_scenario_assign(scenario, *assignment, error))
            return false;
    return true;
}

uint64_t mroce_sim_transfer_count(const struct mroce_sim_scenario *scenario)
{
    uint64_t hosts = scenario->network.hosts;
    const uint64_t pairs[] = {
        [MROCE_SIM_PAIRS] = hosts / 2,  [MROCE_SIM_PERMUTATION] = hosts,
        [MROCE_SIM_INCAST] = hosts - 1, [MROCE_SIM_ALLTOALL] = hosts * (hosts - 1),
        [MROCE_SIM_COLLECTIVE] = 0,
    };

    return pairs[scenario->workload] * scenario->connections;
}

static bool check_sites(const struct mroce_sim_network *network, char error[MROCE_ERROR_SIZE])
{
    unsigned sites = mroce_sim_rack_count(network);

    if (sites < 2 || sites > MROCE_SIM_MAX_SITES)
        return mroce_fail(error, "long_haul must join from 2 to %d sites", MROCE_SIM_MAX_SITES);
    if (network->site_hosts.count && network->site_hosts.count != sites)
        return mroce_fail(error, "site_hosts lists %u sites, but long_haul joins %u",
                          network->site_hosts.count, sites);
    if (mroce_sim_rack_start(network, sites) != network->hosts)
        return mroce_fail(error, "site_hosts adds up to %u, but hosts is %u",
                          mroce_sim_rack_start(network, sites), network->hosts);
    return true;
}

static bool check_change(const struct mroce_sim_network *network,
                         const struct mroce_sim_change *change, char error[MROCE_ERROR_SIZE])
{
    static const char *const kinds[] = {"host", "spine", "long-haul link"};
    unsigned count = mroce_sim_count_of(network, change->kind);

    if (change->has_plane && change->plane >= network->planes)
        return mroce_fail(error, "events: no plane %u among %u, counted from 0", change->plane,
                          network->planes);
    if (change->has_link && change->number >= count)
        return mroce_fail(error, "events: no %s %u among %u, counted from 0", kinds[change->kind],
                          change->number, count);
    return true;
}

static bool check_network(const struct mroce_sim_network *network, char error[MROCE_ERROR_SIZE])
{
    if (network->switching.ecn_min > network->switching.ecn_max)
        return mroce_fail(error, "ecn_min is above ecn_max");
    if (network->topology == MROCE_SIM_SITES && !check_sites(network, error))
        return false;
    for (unsigned i = 0; i < network->changes.count; i++)
        if (!check_change(network, &network->changes.at[i], error))
            return false;
    return true;
}

static bool check_workload(const struct mroce_sim_scenario *scenario, char error[MROCE_ERROR_SIZE])
{
    bool collective = scenario->workload == MROCE_SIM_COLLECTIVE;

    if (scenario->duration_ns && scenario->warmup_ns >= scenario->duration_ns)
        return mroce_fail(error, "warmup must be shorter than duration");
    if (collective && !scenario->size)
        return mroce_fail(error, "a collective needs a size, not a duration");
    if (collective && scenario->network.hosts > MROCE_COLL_MAX_RANKS)
        return mroce_fail(error, "hosts: the limit for a collective is %d", MROCE_COLL_MAX_RANKS);
    if (scenario->skew > 0 && scenario->workload == MROCE_SIM_ALLTOALL && !scenario->size)
        return mroce_fail(error, "skew needs a size, not a duration");
    if (mroce_sim_transfer_count(scenario) > MAX_TRANSFERS)
        return mroce_fail(error, "hosts and connections make more than the limit of %d transfers",
                          MAX_TRANSFERS);
    return true;
}

bool mroce_sim_scenario_check(const struct mroce_sim_scenario *scenario,
                              char error[MROCE_ERROR_SIZE])
{
    return check_network(&scenario->network, error) && check_workload(scenario, error) &&
           mroce_settings_check(&scenario->settings, error);
}
