#include "coll/ranks.h"

#include "sim/cluster.h"

#include <stdio.h>

constexpr uint64_t PATIENCE_NS = 100 * MROCE_SECOND;

struct rank ranks[MAX_RANKS];

static unsigned rank_count;
static uint64_t seed;
static struct mroce_sim_scenario scenario;
static struct mroce_sim_result result;
static struct mroce_sim_cluster cluster;
static struct mroce_sim_workload workload;

static void start(struct mroce_sim_workload *, unsigned)
{
}

static uint64_t step(struct mroce_sim_workload *self, unsigned host)
{
    struct rank *rank = &ranks[host];

    if (!rank->request)
        return UINT64_MAX;
    uint64_t due = mroce_comm_step(rank->comm, mroce_sim_now_ns(&cluster));
    uint64_t engine_due = mroce_engine_step(cluster.hosts[host].engine);
    if (mroce_request_done(rank->request)) {
        rank->code = mroce_request_wait(rank->request);
        snprintf(rank->cause, sizeof(rank->cause), "%s", rank->code ? mroce_coll_error() : "");
        rank->request = NULL;
        self->unfinished--;
    }
    return MROCE_MIN(due, engine_due);
}

/* The scenario's own workload makes way for ours before anything has run. */
static void open_cluster(const char *assignment)
{
    static const struct mroce_sim_workload_ops ops = {.start = start, .step = step};
    char error[MROCE_ERROR_SIZE] = "";

    mroce_sim_scenario_init(&scenario);
    scenario.network.hosts = MROCE_MAX(rank_count, 2);
    ck_assert_msg(mroce_sim_scenario_assign(&scenario, assignment, error) &&
                      mroce_sim_cluster_open(&cluster, &scenario, &result, error),
                  "%s", error);
    cluster.workload->ops->destroy(cluster.workload);
    workload = (struct mroce_sim_workload){.ops = &ops};
    cluster.workload = &workload;
}

void ranks_open(unsigned size, const char *assignment, struct mroce_comm_config config)
{
    static struct mroce_card cards[MAX_RANKS][MAX_RANKS], theirs[MAX_RANKS];

    rank_count = config.size = size;
    config.stepped = true;
    config.tags = 1;
    open_cluster(assignment);
    for (config.rank = 0; config.rank < size; config.rank++) {
        config.context = cluster.hosts[config.rank].context;
        config.group = config.rank % 5 % 2;
        ck_assert_int_eq(mroce_comm_prepare(&config, cards[config.rank], &ranks[config.rank].comm),
                         0);
    }
    for (unsigned rank = 0; rank < size; rank++) {
        for (unsigned peer = 0; peer < size; peer++)
            theirs[peer] = cards[peer][rank];
        ck_assert_int_eq(mroce_comm_connect(ranks[rank].comm, theirs), 0);
    }
}

void ranks_close(void)
{
    for (unsigned rank = 0; rank < rank_count; rank++) {
        mroce_comm_destroy(ranks[rank].comm);
        mroce_workload_close(&ranks[rank].workload);
    }
    cluster.workload = NULL;
    mroce_sim_cluster_close(&cluster);
}

struct mroce_collective *rank_prepare(unsigned rank, struct mroce_collective collective,
                                      bool in_place)
{
    struct mroce_workload *buffers = &ranks[rank].workload;

    mroce_workload_close(buffers);
    *buffers = (struct mroce_workload){collective, rank, rank_count, in_place, .seed = seed};
    if (mroce_workload_open(buffers))
        ck_abort_msg("%s", mroce_coll_error());
    mroce_workload_fill(buffers);
    return &buffers->collective;
}

void rank_start(unsigned rank)
{
    if (mroce_comm_start(ranks[rank].comm, &ranks[rank].workload.collective, &ranks[rank].request))
        ck_abort_msg("%s", mroce_coll_error());
    workload.unfinished++;
    mroce_sim_clock_schedule(&cluster.fabric.world.clock, &cluster.hosts[rank].poll, 0);
}

void rank_cut_off(unsigned rank, uint64_t after_ns)
{
    const struct mroce_sim_change change = {.action = MROCE_SIM_SET_STATE,
                                            .state = MROCE_SIM_DEAD,
                                            .has_link = true,
                                            .kind = MROCE_SIM_HOST_LINK,
                                            .number = rank};
    uint64_t until = mroce_sim_time(mroce_sim_now_ns(&cluster) + after_ns);

    while (mroce_sim_clock_advance(&cluster.fabric.world.clock, until))
        ;
    mroce_sim_fabric_apply(&cluster.fabric, &change);
}

uint64_t ranks_finish(void)
{
    uint64_t began = mroce_sim_now_ns(&cluster);

    while (workload.unfinished)
        if (!mroce_sim_clock_advance(&cluster.fabric.world.clock,
                                     mroce_sim_time(began + PATIENCE_NS)))
            ck_abort_msg("%ju ranks never finished", workload.unfinished);
    return mroce_sim_now_ns(&cluster) - began;
}

void ranks_verify(struct mroce_collective collective, bool in_place)
{
    seed++;
    for (unsigned rank = 0; rank < rank_count; rank++) {
        rank_prepare(rank, collective, in_place);
        rank_start(rank);
    }
    ranks_finish();
    for (unsigned rank = 0; rank < rank_count; rank++)
        if (ranks[rank].code || mroce_workload_check(&ranks[rank].workload))
            ck_abort_msg("%s of %zu %s, %s, %s, root %u%s: rank %u of %u: %s",
                         mroce_collective_name(collective.kind), collective.count,
                         mroce_datatype_name(collective.type),
                         mroce_reduction_name(collective.reduction),
                         mroce_algorithm_name(collective.algorithm), collective.root,
                         in_place ? ", in place" : "", rank, rank_count,
                         ranks[rank].code ? ranks[rank].cause : "wrong result");
}
