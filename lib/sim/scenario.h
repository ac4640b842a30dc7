/* What to simulate: a network, a workload, and the settings of every host's device. */
#ifndef MROCE_SIM_SCENARIO_H
#define MROCE_SIM_SCENARIO_H

#include "engine/settings.h"
#include "engine/settings/key.h"
#include "sim/network.h"

#include <metaroce/coll.h>

enum mroce_sim_pattern {
    MROCE_SIM_PAIRS,
    MROCE_SIM_PERMUTATION,
    MROCE_SIM_INCAST,
    MROCE_SIM_ALLTOALL,
    MROCE_SIM_COLLECTIVE,
};

enum mroce_sim_verify {
    MROCE_SIM_VERIFY_AUTO,
    MROCE_SIM_VERIFY_ON,
    MROCE_SIM_VERIFY_OFF,
};

/* Plain data. The key table says what each field means. */
struct mroce_sim_scenario {
    struct mroce_sim_network network;
    struct mroce_settings settings;
    uint64_t seed;

    enum mroce_sim_pattern workload;
    uint64_t size, duration_ns; /* one of them is 0 */
    uint64_t warmup_ns, stagger_ns;
    uint32_t connections, message, depth;
    double skew;
    uint8_t reads, rc; /* which of two choices */
    enum mroce_collective_kind collective;
    enum mroce_algorithm algorithm;
    enum mroce_sim_verify verify;
};

struct mroce_sim_builtin {
    const char *name, *summary;
    const char *const *assignments; /* NULL ends them */
};

/* Both end with a NULL name. */
extern const struct mroce_key mroce_sim_keys[];
extern const struct mroce_sim_builtin mroce_sim_builtins[];

/* Calls that can fail return false, with the cause in `error`. */

void mroce_sim_scenario_init(struct mroce_sim_scenario *scenario);
/* Takes "key=value", with a scenario's key or a device's. */
bool mroce_sim_scenario_assign(struct mroce_sim_scenario *scenario, const char *assignment,
                               char error[MROCE_ERROR_SIZE]);
/* Applies an INI file. */
bool mroce_sim_scenario_read(struct mroce_sim_scenario *scenario, const char *path,
                             char error[MROCE_ERROR_SIZE]);
/* Applies the built-in scenario of this name, or else the file. */
bool mroce_sim_scenario_load(struct mroce_sim_scenario *scenario, const char *name,
                             char error[MROCE_ERROR_SIZE]);
/* The rules that span keys. */
bool mroce_sim_scenario_check(const struct mroce_sim_scenario *scenario,
                              char error[MROCE_ERROR_SIZE]);

/* How many one-way transfers the workload has; 0 for a collective. */
uint64_t mroce_sim_transfer_count(const struct mroce_sim_scenario *scenario);

#endif
