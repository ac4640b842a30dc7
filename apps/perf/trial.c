/* A trial's buffers, queues and connections. */
#include "trial.h"

#include "pages.h"

#include <stdlib.h>

enum {
    LINE = 64,
    MAX_DEPTH = 128,
    MIN_DEPTH = 2,
    BYTES_IN_FLIGHT = 4 << 20,
    LATENCY_SLOTS = 16, /* so that a late ack never delays the next message */
    MAX_INLINE = 128,
    MAX_SHARED_RECEIVES = 1 << 14,
    REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
};

/* What a rank tells one peer. Its QP numbers follow. */
struct card {
    struct mroce_ports ports;
    uint32_t rkey;
    uint64_t counter, targets[MROCE_PERF_MAX_THREADS];
};

static unsigned rank_of(const struct mroce_perf_trial *trial, unsigned peer)
{
    return trial->meeting->rank == 0 ? peer + 1 : 0;
}

static struct ibv_qp **qp_at(const struct mroce_perf_trial *trial, unsigned peer, unsigned qp)
{
    return &trial->qps[(peer * trial->test->qps + qp) * trial->test->tags];
}

static void choose_roles(struct mroce_perf_trial *trial)
{
    const struct mroce_perf_test *test = trial->test;
    bool is_server = trial->meeting->rank == 0;
    bool writes = test->operation == MROCE_PERF_WRITE;
    bool sends = test->operation == MROCE_PERF_SEND;

    trial->peer_count = is_server ? trial->meeting->size - 1 : 1;
    trial->starts = !is_server || test->both;
    trial->serves = is_server || test->both;
    trial->verifies = !test->no_verify;
    /* A checked write's slot may be written again only when its reply says that it was checked. */
    trial->replies = (writes && trial->verifies) || ((writes || sends) && test->latency);
    trial->receives = trial->replies || (sends && trial->serves);
    /* Other senders may fill a shared receive's buffer while its echo is still being resent. */
    trial->copies_echoes = sends && test->latency && test->srq && trial->peer_count > 1;
    trial->inlines = (writes || sends) && trial->size <= MAX_INLINE;
}

static void choose_depths(struct mroce_perf_trial *trial)
{
    const struct mroce_perf_test *test = trial->test;
    uint64_t fitting = MROCE_MAX(BYTES_IN_FLIGHT / trial->size, MIN_DEPTH);
    uint64_t depth = MROCE_MAX(MROCE_MIN(fitting, MAX_DEPTH), 2 * test->batch);
    uint64_t queues = test->active / test->threads * test->tags;

    trial->depth = test->latency ? 1 : test->depth ? test->depth : depth;
    depth = test->latency ? LATENCY_SLOTS : trial->depth;
    trial->queue_depth = mroce_round_up(mroce_divide_up(depth, queues), test->batch);
    trial->receive_depth = trial->receives ? 2 * trial->queue_depth + 2 : 0;

    trial->slot_size =
        mroce_round_up(test->offset + trial->size + (test->sge - 1) * MROCE_PERF_GAP, LINE);
    uint64_t slots = mroce_divide_up(test->working_set / test->threads, trial->slot_size);
    slots = MROCE_MIN(MROCE_MAX(slots, trial->verifies ? depth : 1), 1U << 30);
    for (trial->slot_count = 1; trial->slot_count < slots;)
        trial->slot_count *= 2;
}

/* While there is no memory yet, this only measures. */
static uint8_t *carve(struct mroce_perf_trial *trial, size_t *used, size_t slots)
{
    size_t start = *used + trial->test->offset;

    *used += slots * trial->slot_size;
    return trial->memory ? trial->memory + start : NULL;
}

static size_t lay_out(struct mroce_perf_trial *trial)
{
    const struct mroce_perf_test *test = trial->test;
    bool has_targets =
        test->operation == MROCE_PERF_SEND ? trial->copies_echoes : trial->serves || test->latency;
    size_t used = LINE;

    for (unsigned i = 0; i < test->threads; i++) {
        struct mroce_perf_worker *worker = &trial->workers[i];

        for (unsigned peer = 0; peer < trial->peer_count; peer++) {
            struct mroce_perf_stream *stream = &worker->streams[peer];

            stream->sources = carve(trial, &used, trial->starts ? trial->slot_count : 0);
            stream->targets = carve(trial, &used, has_targets ? trial->slot_count + 1 : 0);
        }
        worker->receive_slots = carve(trial, &used, worker->receive_slot_count);
    }
    return used;
}

static int open_memory(struct mroce_perf_trial *trial)
{
    unsigned access = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS;

    trial->memory_size = lay_out(trial);
    int code = mroce_pages_map(trial->memory_size, trial->neighbours, &trial->memory);
    if (code)
        return code;
    lay_out(trial);
    /* Untouched pages would all be one page of zeros, always in the cache. */
    memset(trial->memory + LINE, 1, trial->memory_size - LINE);
    if (trial->test->ordering != MROCE_PERF_STRICT)
        access |= IBV_ACCESS_RELAXED_ORDERING;
    trial->mr = ibv_reg_mr(trial->device->pd, trial->memory, trial->memory_size, access);
    return trial->mr ? 0 : mroce_coll_cannot("register the buffers");
}

static int open_streams(struct mroce_perf_worker *worker, unsigned thread)
{
    const struct mroce_perf_trial *trial = worker->trial;
    uint32_t each = worker->queue_count / trial->peer_count;

    for (unsigned peer = 0; peer < trial->peer_count; peer++) {
        worker->streams[peer] = (struct mroce_perf_stream){
            .queues = worker->queues + peer * each,
            .queue_count = each,
            .identity = trial->meeting->rank * MROCE_PERF_MAX_THREADS + thread,
            .peers_identity = rank_of(trial, peer) * MROCE_PERF_MAX_THREADS + thread,
            .busy = calloc(trial->slot_count, 1),
        };
        if (!worker->streams[peer].busy)
            return mroce_coll_cannot("allocate a stream");
    }
    return 0;
}

static void count_receives(struct mroce_perf_worker *worker)
{
    const struct mroce_perf_trial *trial = worker->trial;

    worker->receive_count = worker->queue_count * trial->receive_depth;
    if (trial->test->srq && trial->receives)
        worker->receive_count =
            MROCE_MIN(trial->peer_count * (2 * trial->depth + 2), MAX_SHARED_RECEIVES);
    if (trial->test->operation == MROCE_PERF_SEND && trial->receives)
        worker->receive_slot_count = trial->verifies
                                         ? MROCE_MAX(worker->receive_count, trial->slot_count)
                                         : trial->slot_count;
}

static int open_worker(struct mroce_perf_trial *trial, unsigned thread)
{
    const struct mroce_perf_test *test = trial->test;
    struct mroce_perf_worker *worker = &trial->workers[thread];
    uint32_t qps = mroce_divide_up(test->active - thread, test->threads);

    worker->trial = trial;
    worker->queue_count = trial->peer_count * qps * test->tags;
    worker->reply_capacity = trial->peer_count * trial->depth;
    count_receives(worker);
    worker->streams = calloc(trial->peer_count, sizeof(*worker->streams));
    worker->queues = calloc(worker->queue_count, sizeof(*worker->queues));
    worker->by_number = calloc(worker->queue_count, sizeof(void *));
    worker->replies = calloc(worker->reply_capacity, sizeof(*worker->replies));
    if (!worker->streams || !worker->queues || !worker->by_number || !worker->replies)
        return mroce_coll_cannot("allocate a worker");

    uint64_t entries = 2ULL * worker->queue_count * trial->queue_depth + worker->receive_count;
    worker->cq =
        ibv_create_cq(trial->device->context, (int)MROCE_MIN(entries, INT32_MAX), NULL, NULL, 0);
    if (!worker->cq)
        return mroce_coll_cannot("create a CQ");
    if (test->srq) {
        struct ibv_srq_init_attr attr = {.attr = {worker->receive_count + 1, .max_sge = 1}};

        worker->srq = ibv_create_srq(trial->device->pd, &attr);
        if (!worker->srq)
            return mroce_coll_cannot("create an SRQ");
    }
    return open_streams(worker, thread);
}

static int create_qp(struct mroce_perf_trial *trial, unsigned peer, unsigned index)
{
    const struct mroce_perf_test *test = trial->test;
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a checked test has a thread */
    struct mroce_perf_worker *worker = &trial->workers[index % test->threads];
    struct mroce_perf_stream *stream = &worker->streams[peer];
    struct ibv_qp **tags = qp_at(trial, peer, index);
    bool is_driver = test->ordering == MROCE_PERF_DRIVER && trial->device->ports.is_metaroce;
    bool is_active = index < test->active;
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = worker->cq,
        .recv_cq = worker->cq,
        .srq = worker->srq,
        .cap = {.max_send_wr = is_active ? 2 * trial->queue_depth : 1,
                .max_recv_wr = is_active && !worker->srq ? trial->receive_depth : 0,
                .max_send_sge = test->sge,
                .max_recv_sge = 1,
                .max_inline_data = trial->inlines ? trial->size : 0},
        .qp_type = is_driver ? IBV_QPT_DRIVER : IBV_QPT_RC,
    };
    int code = 0;

    for (unsigned tag = 0; tag < test->tags && !code; tag++) {
        code = mroce_device_create_qp(trial->device, attr, tags[0], (uint8_t)tag, &tags[tag]);
        if (is_active)
            stream->queues[index / test->threads * test->tags + tag] =
                (struct mroce_perf_queue){.qp = tags[tag], .stream = stream};
    }
    return code;
}

static int create_qps(struct mroce_perf_trial *trial, unsigned peer, struct card *card,
                      uint32_t *numbers)
{
    *card = (struct card){trial->device->ports, trial->mr->rkey, (uintptr_t)trial->memory, {}};
    for (unsigned thread = 0; thread < trial->test->threads; thread++)
        card->targets[thread] = (uintptr_t)trial->workers[thread].streams[peer].targets;
    for (unsigned i = 0; i < trial->test->qps; i++) {
        int code = create_qp(trial, peer, i);

        if (code)
            return code;
        numbers[i] = (*qp_at(trial, peer, i))->qp_num;
    }
    return 0;
}

static int connect_qps(struct mroce_perf_trial *trial, unsigned peer, const struct card *card,
                       const uint32_t *numbers)
{
    int code = 0;

    for (unsigned thread = 0; thread < trial->test->threads; thread++) {
        struct mroce_perf_stream *stream = &trial->workers[thread].streams[peer];

        stream->remote_targets = card->targets[thread];
        stream->remote_counter = card->counter;
        stream->rkey = card->rkey;
    }
    for (unsigned i = 0; i < trial->test->qps && !code; i++)
        code = mroce_device_connect(trial->device, *qp_at(trial, peer, i), REMOTE_ACCESS,
                                    &card->ports, numbers[i]);
    return code;
}

static int connect_peers(struct mroce_perf_trial *trial)
{
    size_t each = mroce_round_up(sizeof(struct card) + trial->test->qps * sizeof(uint32_t), LINE);
    uint8_t *mine = calloc(2 * (size_t)trial->meeting->size, each);
    int code = 0;

    if (!mine)
        return mroce_coll_cannot("allocate the QP numbers");
    uint8_t *theirs = mine + trial->meeting->size * each;
    for (unsigned peer = 0; peer < trial->peer_count && !code; peer++) {
        struct card *card = (struct card *)(mine + rank_of(trial, peer) * each);

        code = create_qps(trial, peer, card, (uint32_t *)(card + 1));
    }
    if (!code)
        code = mroce_meeting_alltoall(trial->meeting, mine, each, theirs);
    for (unsigned peer = 0; peer < trial->peer_count && !code; peer++) {
        const struct card *card = (struct card *)(theirs + rank_of(trial, peer) * each);

        code = connect_qps(trial, peer, card, (const uint32_t *)(card + 1));
    }
    free(mine);
    return code;
}

int mroce_perf_trial_open(struct mroce_perf_trial *trial)
{
    const struct mroce_perf_test *test = trial->test;
    size_t bytes = test->threads * sizeof(*trial->workers);
    int code = 0;

    choose_roles(trial);
    choose_depths(trial);
    sem_init(&trial->finished, 0, 0);
    trial->workers = aligned_alloc(alignof(struct mroce_perf_worker), bytes);
    if (trial->workers)
        memset(trial->workers, 0, bytes);
    trial->qps = calloc(trial->peer_count * test->qps * test->tags, sizeof(void *));
    if (!trial->workers || !trial->qps)
        return mroce_coll_cannot("allocate the workers");
    for (unsigned i = 0; i < test->threads && !code; i++)
        code = open_worker(trial, i);
    if (!code)
        code = open_memory(trial);
    if (!code)
        code = connect_peers(trial);
    for (unsigned i = 0; i < test->threads && !code; i++)
        code = mroce_perf_worker_prepare(&trial->workers[i]);
    return code;
}

static void close_worker(struct mroce_perf_worker *worker, unsigned peer_count)
{
    if (worker->srq)
        ibv_destroy_srq(worker->srq);
    if (worker->cq)
        ibv_destroy_cq(worker->cq);
    for (unsigned peer = 0; worker->streams && peer < peer_count; peer++)
        free(worker->streams[peer].busy);
    free(worker->streams);
    free(worker->queues);
    free(worker->by_number);
    free(worker->replies);
}

void mroce_perf_trial_close(struct mroce_perf_trial *trial)
{
    const struct mroce_perf_test *test = trial->test;

    for (size_t i = trial->peer_count * test->qps * test->tags; trial->qps && i-- > 0;)
        if (trial->qps[i])
            ibv_destroy_qp(trial->qps[i]);
    for (unsigned i = 0; trial->workers && i < test->threads; i++)
        close_worker(&trial->workers[i], trial->peer_count);
    if (trial->mr)
        ibv_dereg_mr(trial->mr);
    mroce_pages_unmap(trial->memory, trial->memory_size);
    free(trial->qps);
    free(trial->workers);
    sem_destroy(&trial->finished);
}
