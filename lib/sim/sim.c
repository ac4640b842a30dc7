/* The run itself: advances the clock from one sample or link change to the next. */
#include "sim/sim.h"

#include "engine/inspect.h"
#include "sim/cluster.h"
#include "sim/statistics.h"

#include <stdlib.h>

constexpr uint64_t TIME_LIMIT_NS = 3'600'000'000'000;

enum {
    MOST_QPS_SAMPLED = 1 << 24, /* in a run: each sample reads the counters of every QP */
};

struct run {
    struct mroce_sim_cluster cluster;
    struct mroce_sim_result *result;
    uint64_t warmup_ns, end_ns, interval_ns;
    unsigned changes_applied;
    double bytes_per_ns; /* the payload capacity as things are */
    double capacity;     /* its integral up to `integrated_ns` */
    uint64_t integrated_ns;
};

static void count_all(struct run *run)
{
    uint64_t *sum = (uint64_t *)&run->result->counters;
    struct mroce_device_counters counters;

    run->result->counters = (struct mroce_device_counters){};
    for (unsigned host = 0; host < run->cluster.scenario->network.hosts; host++) {
        mroce_engine_count(run->cluster.hosts[host].engine, &counters);
        for (size_t i = 0; i < sizeof(counters) / sizeof(*sum); i++)
            sum[i] += ((const uint64_t *)&counters)[i];
    }
}

static struct mroce_sim_sample look(struct run *run)
{
    struct mroce_sim_workload *workload = run->cluster.workload;
    const struct mroce_qp_counters *counters = &run->result->counters.qps;

    count_all(run);
    struct mroce_sim_sample sample = {
        .time_ns = mroce_sim_now_ns(&run->cluster),
        .bytes = counters->bytes_received,
        .capacity = run->capacity,
        .packets = counters->packets_sent,
        .retransmissions = counters->retransmissions,
        .timeouts = counters->retransmissions_by_timeout,
        .traffic = run->cluster.fabric.world.traffic,
        .queue = run->cluster.fabric.world.deepest_queue,
    };
    if (workload->ops->watch)
        workload->ops->watch(workload, &sample);
    return sample;
}

/* Keeps every other sample, so that a run of any length fits. */
static void thin_samples(struct run *run)
{
    struct mroce_sim_sample *samples = run->result->samples;

    for (size_t i = 1; i <= MROCE_SIM_MAX_SAMPLES / 2; i++) {
        uint64_t queue = MROCE_MAX(samples[2 * i - 1].queue, samples[2 * i].queue);
        samples[i] = samples[2 * i];
        samples[i].queue = queue;
    }
    run->result->sample_count = MROCE_SIM_MAX_SAMPLES / 2 + 1;
    run->interval_ns *= 2;
}

static void take_sample(struct run *run)
{
    run->result->to = look(run);
    run->result->samples[run->result->sample_count++] = run->result->to;
    run->cluster.fabric.world.deepest_queue = 0;
    if (run->result->sample_count > MROCE_SIM_MAX_SAMPLES)
        thin_samples(run);
}

static uint64_t next_change_ns(const struct run *run)
{
    const struct mroce_sim_changes *changes = &run->cluster.scenario->network.changes;

    return run->changes_applied < changes->count ? changes->at[run->changes_applied].time_ns
                                                 : UINT64_MAX;
}

static void apply_changes(struct run *run)
{
    const struct mroce_sim_changes *changes = &run->cluster.scenario->network.changes;
    struct mroce_sim_workload *workload = run->cluster.workload;

    while (next_change_ns(run) <= mroce_sim_now_ns(&run->cluster))
        mroce_sim_fabric_apply(&run->cluster.fabric, &changes->at[run->changes_applied++]);
    run->bytes_per_ns = workload->ops->capacity_gbps(workload) * workload->efficiency / CHAR_BIT;
}

/* Returns whether the run goes on. */
static bool advance_to(struct run *run, uint64_t stop_ns)
{
    struct mroce_sim_world *world = &run->cluster.fabric.world;
    const struct mroce_sim_workload *workload = run->cluster.workload;

    while (workload->unfinished && mroce_sim_clock_advance(&world->clock, mroce_sim_time(stop_ns)))
        continue;

    uint64_t now = mroce_sim_now_ns(&run->cluster);
    run->capacity += run->bytes_per_ns * (double)(now - run->integrated_ns);
    run->integrated_ns = now;
    return workload->unfinished && now < run->end_ns && !world->pool.exhausted;
}

static void begin_measuring(struct run *run)
{
    struct mroce_sim_workload *workload = run->cluster.workload;

    run->result->from = look(run);
    if (workload->ops->begin_measuring)
        workload->ops->begin_measuring(workload);
}

static void plan(struct run *run)
{
    const struct mroce_sim_scenario *scenario = run->cluster.scenario;
    double expected_ns = (double)scenario->duration_ns;

    apply_changes(run);
    run->end_ns = scenario->size ? TIME_LIMIT_NS : scenario->duration_ns;
    run->warmup_ns = scenario->size ? 0 : scenario->warmup_ns;
    if (scenario->size && run->bytes_per_ns > 0) {
        expected_ns = run->cluster.workload->bytes / run->bytes_per_ns +
                      (double)mroce_sim_longest_rtt_ns(&scenario->network);
        run->result->ideal_us = expected_ns / MROCE_NS_PER_US;
    }
    uint64_t samples = MOST_QPS_SAMPLED / (mroce_sim_transfer_count(scenario) + 1) + 1;
    samples = MROCE_MIN(samples, MROCE_SIM_MAX_SAMPLES / 2);
    run->interval_ns = MROCE_MAX((uint64_t)expected_ns / samples, 1U);
}

static double fraction_done(const struct run *run)
{
    double bytes = run->cluster.workload->bytes;
    const struct mroce_sim_sample *last = &run->result->to;

    return bytes > 0 ? MROCE_MIN((double)last->bytes / bytes, 1)
                     : (double)last->time_ns / (double)run->end_ns;
}

static void simulate(struct run *run, mroce_sim_progress_fn *progress, void *user)
{
    plan(run);
    take_sample(run);
    for (bool going = true; going;) {
        uint64_t sample_ns = MROCE_MIN(run->result->to.time_ns + run->interval_ns, run->end_ns);
        uint64_t stop_ns = MROCE_MIN(sample_ns, next_change_ns(run));

        if (run->integrated_ns < run->warmup_ns)
            stop_ns = MROCE_MIN(stop_ns, run->warmup_ns);
        going = advance_to(run, stop_ns);
        if (run->integrated_ns == run->warmup_ns)
            begin_measuring(run);
        if (run->integrated_ns == next_change_ns(run))
            apply_changes(run);
        if (run->integrated_ns == sample_ns || !going) {
            take_sample(run);
            if (progress)
                progress(user, fraction_done(run), run->integrated_ns);
        }
    }
}

static struct mroce_sim_spread spread_of_queues(const struct mroce_sim_result *result)
{
    double depths[MROCE_SIM_MAX_SAMPLES];
    size_t count = 0;

    for (unsigned i = 1; i < result->sample_count; i++)
        if (result->samples[i].time_ns > result->from.time_ns)
            depths[count++] = (double)result->samples[i].queue;
    return mroce_sim_spread_of(depths, count);
}

static void summarise(struct run *run)
{
    struct mroce_sim_workload *workload = run->cluster.workload;
    struct mroce_sim_result *result = run->result;
    double bytes = (double)(result->to.bytes - result->from.bytes);
    double capacity = result->to.capacity - result->from.capacity;
    uint64_t elapsed_ns = result->to.time_ns - result->from.time_ns;

    if (workload->bytes > 0)
        bytes = MROCE_MIN(bytes, workload->bytes);
    result->goodput_ratio = capacity > 0 ? bytes / capacity : 0;
    result->goodput_gbps = elapsed_ns ? bytes * CHAR_BIT / (double)elapsed_ns : 0;
    result->queue_bytes = spread_of_queues(result);
    workload->ops->report(workload);
}

bool mroce_sim_run(const struct mroce_sim_scenario *scenario, mroce_sim_progress_fn *progress,
                   void *user, struct mroce_sim_result *result, char error[MROCE_ERROR_SIZE])
{
    if (!mroce_sim_scenario_check(scenario, error))
        return false;
    struct run *run = calloc(1, sizeof(*run));
    if (!run)
        return mroce_fail(error, "out of memory");

    *result = (struct mroce_sim_result){.hint_round_trips = -1};
    run->result = result;
    bool made = mroce_sim_cluster_open(&run->cluster, scenario, result, error);
    if (made) {
        simulate(run, progress, user);
        summarise(run);
        made = !run->cluster.fabric.world.pool.exhausted || mroce_fail(error, "out of memory");
    }
    mroce_sim_cluster_close(&run->cluster);
    free(run);
    return made;
}
