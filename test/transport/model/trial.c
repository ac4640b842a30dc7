#include "model/trial.h"

#include <inttypes.h>

constexpr uint64_t PATIENCE_NS = 30 * SECOND;

enum {
    GUARD_SIZE = 64,
    PATIENCE_STEPS = 3000000,
};

void trial_init(struct trial *trial, uint64_t seed)
{
    *trial = (struct trial){
        .workload = {.type = IBV_QPT_RC, .max_length = 2048, .window = 16, .requests = 500},
        .qps = 1,
        .tags = 1,
        .receive_depth = 16,
    };
    network_init(&trial->network, seed);
}

static size_t claim_memory(struct trial *trial, const struct node *node, size_t size)
{
    size_t start = trial->memory_used[node->id] + GUARD_SIZE;

    trial->memory_used[node->id] = start + size;
    return start;
}

static struct inbox *open_inbox(struct trial *trial, const struct endpoint *queue)
{
    struct inbox *inbox = &trial->inboxes[trial->inbox_count++];

    inbox->queue = queue;
    inbox->depth = trial->receive_depth;
    inbox->memory =
        claim_memory(trial, queue->node, (size_t)inbox->depth * trial->workload.max_length);
    return inbox;
}

static void open_stream(struct trial *trial, struct endpoint *requester, struct endpoint *responder)
{
    const struct workload *workload = &trial->workload;
    struct stream *stream = &trial->streams[trial->stream_count++];

    stream->workload = workload;
    stream->dice = &trial->network.dice;
    stream->requester = requester;
    stream->responder = responder;
    stream->inbox =
        responder->shared ? &trial->inboxes[responder->node->id] : open_inbox(trial, responder);
    stream->sinks =
        claim_memory(trial, requester->node, (size_t)workload->window * workload->max_length);
    stream->target = claim_memory(trial, responder->node, target_size(workload));
    stream->shadow = allocate(target_size(workload));
}

static void open_qp_pair(struct trial *trial)
{
    struct endpoint *ends[2];

    for (unsigned tag = 0; tag < trial->tags; tag++) {
        for (unsigned id = 0; id < 2; id++) {
            const struct endpoint *shared =
                trial->shared_tags >> tag & 1 ? trial->inboxes[id].queue : NULL;
            ends[id] = tag ? open_tag(ends[id], (uint8_t)(tag * tag), shared)
                           : open_qp(&trial->network.nodes[id], trial->workload.type, shared);
        }
        open_stream(trial, ends[0], ends[1]);
        open_stream(trial, ends[1], ends[0]);
    }
}

static void connect_all(struct trial *trial)
{
    bool unordered = trial->workload.unordered;

    for (unsigned i = 0; i < trial->stream_count; i++) {
        const struct endpoint *endpoint = trial->streams[i].requester;
        mroce_tag_set_unordered(endpoint->tag, unordered, unordered && !endpoint->shared);
    }
    for (unsigned i = 0; i < trial->stream_count; i += 2 * trial->tags)
        network_connect(trial->streams[i].requester, trial->streams[i].responder);
}

void trial_start(struct trial *trial)
{
    const struct workload *workload = &trial->workload;
    size_t size = source_size(workload);
    size_t slots = (size_t)workload->window + trial->receive_depth;
    size_t tag_size = (slots * workload->max_length) + target_size(workload) + 3UL * GUARD_SIZE;

    require(2 * trial->qps * trial->tags <= MAX_STREAMS, "too many streams");
    trial->source = allocate(size);
    for (size_t at = 0; at < size; at += sizeof(uint64_t))
        memcpy(trial->source + at, &(uint64_t){roll(&trial->network.dice)}, sizeof(uint64_t));
    for (unsigned id = 0; id < 2; id++) {
        struct node *node = &trial->network.nodes[id];
        node->memory_size =
            size + GUARD_SIZE + (trial->qps * trial->tags + !!trial->shared_tags) * tag_size;
        node->access |= workload->relaxed ? IBV_ACCESS_RELAXED_ORDERING : 0;
        node->tag_attr.cap.max_send_wr = workload->window;
        node->tag_attr.cap.max_recv_wr = trial->receive_depth;
        node_start(node);
        memcpy(node->memory, trial->source, size);
        trial->memory_used[id] = size;
        if (trial->shared_tags)
            open_inbox(trial, open_shared_queue(node, trial->receive_depth));
    }
    for (unsigned qp = 0; qp < trial->qps; qp++)
        open_qp_pair(trial);
    connect_all(trial);
}

static bool post_work(struct trial *trial)
{
    struct dice *dice = &trial->network.dice;
    double eagerness = trial->pause_ns ? 0.8 : 1;
    bool posted = false;

    for (unsigned i = 0; i < trial->inbox_count; i++) {
        struct inbox *inbox = &trial->inboxes[i];
        const struct endpoint *queue = inbox->queue;
        while (queue->node != trial->halted && !queue->failure_count && chance(dice, eagerness) &&
               inbox_post(inbox, &trial->workload, dice))
            posted = true;
    }
    for (unsigned i = 0; i < trial->stream_count; i++) {
        struct stream *stream = &trial->streams[i];
        while (stream->requester->node != trial->halted && !stream->has_failed &&
               chance(dice, eagerness) && stream_post(stream))
            posted = true;
    }
    return posted;
}

/* One plane at most is down, and each node may or may not see its port go. */
static void flap(struct trial *trial)
{
    struct network *network = &trial->network;
    unsigned planes = network->nodes[0].config.port_count;
    unsigned down = below(&network->dice, planes + 1ULL);

    for (unsigned plane = 0; plane < planes; plane++)
        network->plane_loss[plane] = plane == down;
    for (unsigned id = 0; id < 2; id++) {
        unsigned noticed = chance(&network->dice, 0.5) << down;
        mroce_transport_set_ports(network->nodes[id].transport,
                                  (uint16_t)(((1U << planes) - 1) & ~noticed));
    }
    network_wake(network);
    trial->next_flap = network->now + 1 + below(&network->dice, trial->flap_ns);
}

static unsigned verify_all(struct trial *trial)
{
    unsigned count = 0;

    for (unsigned i = 0; i < trial->stream_count; i++)
        count += stream_verify(&trial->streams[i]);
    trial->completions += count;
    return count;
}

static void step(struct trial *trial)
{
    struct network *network = &trial->network;
    uint64_t limit = network->now + SECOND;

    if (network->now >= trial->next_post) {
        if (post_work(trial))
            network_wake(network);
        if (trial->pause_ns)
            trial->next_post = network->now + 1 + below(&network->dice, trial->pause_ns);
    }
    if (trial->flap_ns && network->now >= trial->next_flap)
        flap(trial);
    if (trial->pause_ns)
        limit = trial->next_post;
    network_step(network, trial->flap_ns ? MROCE_MIN(limit, trial->next_flap) : limit);
}

/* Returns when no stream is busy, or after about `completions`. */
static void run(struct trial *trial, bool (*is_busy)(const struct trial *, struct stream *),
                uint64_t completions)
{
    uint64_t progress_time = trial->network.now;
    uint64_t first = trial->completions;
    unsigned steps = 0;

    for (unsigned i = 0; i < trial->stream_count && trial->completions - first < completions;) {
        struct stream *stream = &trial->streams[i];
        if (!is_busy(trial, stream)) {
            i++;
            continue;
        }
        step(trial);
        if (verify_all(trial)) {
            progress_time = trial->network.now;
            steps = 0;
        }
        require(++steps < PATIENCE_STEPS && trial->network.now - progress_time < PATIENCE_NS,
                "stream %u is stuck at request %" PRIu64 " (operation %d) since %" PRIu64, i,
                stream->retired, stream_message(stream, stream->retired)->operation, progress_time);
    }
}

static bool has_work(const struct trial *trial, struct stream *stream)
{
    return stream->retired < trial->workload.requests;
}

static bool awaits_sends(const struct trial *, struct stream *stream)
{
    return stream->requester->tag && stream_has_pending_sends(stream);
}

static void require_guard(const struct node *node, size_t start)
{
    static const uint8_t zeroes[GUARD_SIZE];

    require(memcmp(node->memory + start - GUARD_SIZE, zeroes, GUARD_SIZE) == 0,
            "node %u was written just before %zu", node->id, start);
}

static void require_nothing_else_written(const struct trial *trial)
{
    for (unsigned i = 0; i < trial->stream_count; i++) {
        const struct stream *stream = &trial->streams[i];
        require_guard(stream->requester->node, stream->sinks);
        require_guard(stream->responder->node, stream->target);
        require_guard(stream->responder->node, stream->inbox->memory);
    }
    for (unsigned id = 0; id < 2; id++) {
        const struct node *node = &trial->network.nodes[id];
        require_guard(node, trial->memory_used[id] + GUARD_SIZE);
        require(memcmp(node->memory, trial->source, source_size(&trial->workload)) == 0,
                "node %u's source was written", id);
    }
}

void trial_finish(struct trial *trial)
{
    struct network *network = &trial->network;

    run(trial, has_work, UINT64_MAX);
    /* Whatever is still on its way must change nothing, and then all must fall silent. */
    network_run(network, PATIENCE_NS);
    require(verify_all(trial) == 0, "a completion after the last");
    for (unsigned id = 0; id < 2; id++)
        require(mroce_transport_deadline(network->nodes[id].transport) == UINT64_MAX,
                "node %u is not idle", id);
    for (unsigned i = 0; i < trial->stream_count; i++) {
        const struct stream *stream = &trial->streams[i];
        require(!stream->requester->failure_count, "stream %u: %s", i, stream->requester->cause);
        require(qp_status(stream->requester).in_flight == 0, "stream %u has packets out", i);
        require(memcmp(stream->responder->node->memory + stream->target, stream->shadow,
                       target_size(&trial->workload)) == 0,
                "stream %u's target differs from the model", i);
    }
    require_nothing_else_written(trial);
}

static void strike(struct trial *trial, enum mishap mishap, struct node *victim)
{
    if (trial->network.tracing)
        fprintf(stderr, "mishap %d strikes node %u\n", mishap, victim->id);
    if (mishap == MISHAP_DEREGISTERED)
        require_ok(mroce_regions_remove(&victim->regions, &victim->region));
    if (mishap == MISHAP_CUT_OFF)
        trial->network.weather.loss = 1;
    if (mishap != MISHAP_BAD_KEY && mishap != MISHAP_CUT_OFF)
        trial->halted = victim;
    trial->streams[victim->id].spoil_next_key = mishap == MISHAP_BAD_KEY;
    for (unsigned i = 0; i < trial->stream_count; i++)
        trial->streams[i].may_fail = true;
    for (unsigned i = victim->id; i < trial->stream_count; i += 2) {
        if (mishap == MISHAP_ERROR_STATE)
            set_state(trial->streams[i].requester, IBV_QPS_ERR);
        else if (mishap == MISHAP_DESTROYED)
            close_tag(trial->streams[i].requester);
    }
    network_wake(&trial->network);
}

static void flush_all(struct trial *trial)
{
    for (unsigned i = 0; i < trial->stream_count; i++) {
        if (trial->streams[i].requester->tag)
            set_state(trial->streams[i].requester, IBV_QPS_ERR);
    }
    network_run(&trial->network, PATIENCE_NS);
    verify_all(trial);
    for (unsigned i = 0; i < trial->stream_count; i++) {
        struct stream *stream = &trial->streams[i];
        require(!awaits_sends(trial, stream), "stream %u's requests were not flushed", i);
        require(!stream->responder->tag || stream->responder->shared || !stream->inbox->posted,
                "stream %u's receives were not flushed", i);
    }
}

void trial_suffer(struct trial *trial, uint64_t completions, enum mishap mishap, unsigned victim)
{
    struct node *node = &trial->network.nodes[victim];
    uint8_t *before = allocate(node->memory_size);
    double loss = trial->network.weather.loss;

    run(trial, has_work, completions);
    strike(trial, mishap, node);
    memcpy(before, node->memory, node->memory_size);
    /* A halted program posts no more receives, and its peer may rightly wait for them for ever. */
    if (mishap == MISHAP_DEREGISTERED) {
        network_run(&trial->network, MS);
    } else {
        trial->pause_ns = trial->flap_ns = 0; /* seconds may pass now */
        run(trial, awaits_sends, UINT64_MAX);
    }
    flush_all(trial);
    require(!trial->halted || memcmp(before, node->memory, node->memory_size) == 0,
            "memory changed after it was given up");
    require_nothing_else_written(trial);
    trial->network.weather.loss = loss;
    trial->halted = NULL;
    free(before);
}

void trial_reconnect(struct trial *trial)
{
    for (unsigned i = 0; i < trial->stream_count; i++) {
        struct stream *stream = &trial->streams[i];
        set_state(stream->requester, IBV_QPS_RESET);
        stream->requester->failure_count = 0;
        stream->inbox->serial = 0;
        stream_restart(stream);
    }
    connect_all(trial);
}

void trial_stop(struct trial *trial)
{
    for (unsigned i = 0; i < trial->stream_count; i++) {
        stream_restart(&trial->streams[i]);
        free(trial->streams[i].shadow);
    }
    free(trial->source);
    network_stop(&trial->network);
}
