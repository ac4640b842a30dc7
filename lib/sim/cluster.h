/* A fabric with a Verbs device at every host, and the workload that runs on them. */
#ifndef MROCE_SIM_CLUSTER_H
#define MROCE_SIM_CLUSTER_H

#include "engine/engine.h"
#include "sim/nic.h"
#include "sim/sim.h"

struct mroce_sim_host {
    struct mroce_sim_cluster *cluster;
    unsigned number;
    struct mroce_sim_event poll, start;
    bool started;
    struct mroce_engine *engine;
    struct ibv_context *context;
    struct mroce_settings settings;
};

struct mroce_sim_workload;

struct mroce_sim_workload_ops {
    void (*start)(struct mroce_sim_workload *workload, unsigned host);
    /* After each turn of a started host's engine. Returns when it is due again, in ns, or 0. */
    uint64_t (*step)(struct mroce_sim_workload *workload, unsigned host);
    /* The wire rate that the fabric, as it now is, allows the whole workload. */
    double (*capacity_gbps)(struct mroce_sim_workload *workload);
    /* These two may be NULL. */
    void (*watch)(struct mroce_sim_workload *workload, struct mroce_sim_sample *sample);
    void (*begin_measuring)(struct mroce_sim_workload *workload);
    /* Sets the fairness, the completion times and whatever else only the workload knows. */
    void (*report)(struct mroce_sim_workload *workload);
    void (*destroy)(struct mroce_sim_workload *workload);
};

/* Workloads extend it. */
struct mroce_sim_workload {
    const struct mroce_sim_workload_ops *ops;
    uint64_t unfinished; /* the run ends at 0 */
    double bytes;        /* what counts as its payload; 0 if endless */
    double efficiency;   /* a full packet's payload over its time on the wire */
};

struct mroce_sim_cluster {
    const struct mroce_sim_scenario *scenario;
    struct mroce_sim_result *result;
    struct mroce_sim_fabric fabric;
    struct mroce_sim_host *hosts;
    struct mroce_sim_workload *workload;
    uint64_t random; /* the workload's own, so that a change of settings leaves it the same */
    struct mroce_sim_nics nics;
};

/* Close it even if this fails. */
bool mroce_sim_cluster_open(struct mroce_sim_cluster *cluster,
                            const struct mroce_sim_scenario *scenario,
                            struct mroce_sim_result *result, char error[MROCE_ERROR_SIZE]);
void mroce_sim_cluster_close(struct mroce_sim_cluster *cluster);

/* Each sets `cluster->workload`, even if it then fails. */
bool mroce_sim_transfers_open(struct mroce_sim_cluster *cluster, char error[MROCE_ERROR_SIZE]);
bool mroce_sim_collective_open(struct mroce_sim_cluster *cluster, char error[MROCE_ERROR_SIZE]);

/* For workloads. */

[[gnu::format(printf, 2, 3)]] void mroce_sim_count_error(struct mroce_sim_cluster *cluster,
                                                         const char *format, ...);
/* Whether to compare payloads, given the memory that it would take. Notes that in the result. */
bool mroce_sim_choose_verifying(struct mroce_sim_cluster *cluster, double bytes);
double mroce_sim_efficiency(const struct mroce_sim_cluster *cluster, enum mroce_opcode opcode);

static inline uint64_t mroce_sim_now_ns(const struct mroce_sim_cluster *cluster)
{
    return mroce_sim_clock_ns(&cluster->fabric.world.clock);
}

#endif
