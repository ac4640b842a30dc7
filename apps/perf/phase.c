/* Runs a trial's workers twice, to warm up and then against the clock, and tallies what they saw.
 */
#include "trial.h"

constexpr uint64_t MAX_WARM_UP_NS = 50 * MROCE_MILLISECOND;

static void set_goal(struct mroce_perf_worker *worker, unsigned thread, bool is_timed)
{
    const struct mroce_perf_test *test = worker->trial->test;
    uint64_t duration = is_timed ? test->duration : MROCE_MIN(test->duration / 8, MAX_WARM_UP_NS);

    if (!is_timed)
        worker->quota = worker->streams[0].queue_count * test->batch;
    else if (test->count)
        worker->quota = test->count / test->threads + (thread < test->count % test->threads);
    else
        worker->quota = 1;
    worker->until = test->count ? 0 : mroce_coll_now() + duration;
    worker->latencies = (struct mroce_histogram){};
}

static int first_failure(const struct mroce_perf_trial *trial, unsigned threads)
{
    for (const struct mroce_perf_worker *worker = trial->workers; worker < trial->workers + threads;
         worker++)
        if (worker->code)
            return mroce_coll_fail(worker->code, "%s", worker->cause);
    return 0;
}

static int await_all_senders(struct mroce_perf_trial *trial, unsigned threads)
{
    for (unsigned finished = 0; finished < threads;)
        finished += sem_wait(&trial->finished) == 0;
    if (atomic_load(&trial->stopping))
        return 0;
    trial->meeting->timeout_ns = 0;
    int code = mroce_meeting_barrier(trial->meeting);
    trial->meeting->timeout_ns = trial->timeout_ns;
    return code;
}

/* The target of reads, atomics and unchecked writes has no thread: it never polls. */
static int run_phase(struct mroce_perf_trial *trial, bool is_timed)
{
    unsigned wanted = trial->starts || trial->receives ? trial->test->threads : 0;
    unsigned threads = 0;
    int code = mroce_meeting_barrier(trial->meeting);

    atomic_store(&trial->stopping, false);
    while (threads < wanted && !code) {
        struct mroce_perf_worker *worker = &trial->workers[threads];

        set_goal(worker, threads, is_timed);
        code = mroce_coll_check(
            pthread_create(&worker->thread, NULL, mroce_perf_worker_run, worker), "start a thread");
        threads += !code;
    }
    if (!code)
        code = await_all_senders(trial, threads);
    atomic_store(&trial->stopping, true);
    for (unsigned i = 0; i < threads; i++)
        pthread_join(trial->workers[i].thread, NULL);
    return code ? code : first_failure(trial, threads);
}

/* These read as 0 on a device that is not ours. */

static uint64_t count_of(const struct mroce_perf_trial *trial, const char *name)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < trial->peer_count * trial->test->qps; i++) {
        uint64_t value = 0;

        mroce_query_qp_counter(trial->qps[i * trial->test->tags], name, &value);
        sum += value;
    }
    return sum;
}

static void tally_flows(struct ibv_qp *qp, struct mroce_perf_tally *tally)
{
    uint64_t plane;

    for (unsigned flow = 0; flow < MROCE_MAX_FLOWS; flow++) {
        if (mroce_query_flow_status(qp, flow, "packets_sent", &tally->flow_packets[flow]) ||
            mroce_query_flow_status(qp, flow, "local_port", &plane))
            break;
        tally->plane_packets[plane % MROCE_MAX_PORTS] += tally->flow_packets[flow];
    }
}

static void tally_worker(const struct mroce_perf_worker *worker, struct mroce_perf_tally *tally)
{
    for (unsigned peer = 0; peer < worker->trial->peer_count; peer++)
        tally->messages += worker->streams[peer].started;
    tally->elapsed_ns = MROCE_MAX(tally->elapsed_ns, worker->elapsed_ns);
    tally->errors += worker->errors;
    tally->balance += worker->balance;
    mroce_histogram_merge(&tally->latencies, &worker->latencies);
}

/* Each value below the counter's must have been fetched exactly once. */
static void tally_counter(const struct mroce_perf_trial *trial, struct mroce_perf_tally *tally)
{
    uint64_t counter;

    memcpy(&counter, trial->memory, sizeof(counter));
    while (trial->verifies && counter--)
        tally->balance -= mroce_perf_atomic_token(counter);
}

int mroce_perf_trial_run(struct mroce_perf_trial *trial, struct mroce_perf_tally *tally)
{
    int code = run_phase(trial, false);
    uint64_t before = count_of(trial, "retransmissions");

    if (!code)
        code = run_phase(trial, true);
    if (code)
        return code;
    tally->retransmissions = count_of(trial, "retransmissions") - before;
    tally->flows_used = count_of(trial, "flows_used");
    tally_flows(trial->qps[0], tally);
    for (unsigned i = 0; i < trial->test->threads; i++)
        tally_worker(&trial->workers[i], tally);
    tally_counter(trial, tally);
    return 0;
}
