/* Completion channels. */
#include "engine/completion_queue.h"

#include <fcntl.h>
#include <stdlib.h>

/* About what sleeping and being woken through the progress thread would cost. */
constexpr uint64_t POLL_BEFORE_SLEEP_NS = 30 * MROCE_MICROSECOND;
/* Packets prolong the polling, though they may be for others and a signal cannot interrupt it. */
constexpr uint64_t POLL_LIMIT_NS = MROCE_MILLISECOND;

enum {
    READS_WITHOUT_WAITING = 16, /* in a row suggest that the reader waits in poll() instead */
};

static void shun_cancellation(struct mroce_engine *engine)
{
    for (unsigned i = 0; i < engine->lane_count; i++) {
        struct mroce_lane *lane = &engine->lanes[i];

        mroce_lane_enter(lane);
        if (!lane->shuns_cancellation) {
            lane->shuns_cancellation = true;
            mroce_lane_hold_off_cancellation(lane);
        }
        mroce_lane_leave(lane);
    }
}

static int enrol(struct mroce_channel *channel)
{
    struct ibv_context *context = channel->verbs.context;
    struct mroce_engine *engine = mroce_context_engine(context);

    if (!mroce_engine_enter(engine))
        return EIO;
    int error = mroce_object_add(context, &channel->object, MROCE_OBJECT_CHANNEL, channel, NULL);
    shun_cancellation(engine);
    mroce_engine_leave(engine);
    return error;
}

struct ibv_comp_channel *mroce_create_comp_channel(struct ibv_context *context)
{
    if (mroce_context_engine(context)->stepped)
        return mroce_no_object(EOPNOTSUPP);
    struct mroce_channel *channel = calloc(1, sizeof(*channel));
    if (!channel)
        return NULL;
    int error = mroce_event_queue_init(&channel->events, true);
    channel->verbs = (struct ibv_comp_channel){.context = context, .fd = channel->events.fd};
    if (!error)
        error = enrol(channel);
    if (error) {
        mroce_event_queue_destroy(&channel->events);
        free(channel);
        return mroce_no_object(error);
    }
    return &channel->verbs;
}

int mroce_destroy_comp_channel(struct ibv_comp_channel *verbs)
{
    struct mroce_channel *channel = mroce_channel_of(verbs);
    struct mroce_engine *engine = mroce_context_engine(verbs->context);

    if (!mroce_engine_enter(engine))
        return EIO;
    int error = mroce_object_remove(verbs->context, &channel->object);
    mroce_engine_leave(engine);
    if (!error) {
        mroce_event_queue_destroy(&channel->events);
        free(channel);
    }
    return mroce_status(error);
}

/* Runs the lane for a moment. Returns true with an event that never went through the descriptor. */
static bool poll_for_event(struct mroce_lane *lane, struct mroce_event_queue *queue,
                           struct ibv_async_event *event)
{
    uint64_t start = mroce_lane_clock(lane);
    uint64_t heard_at = start;

    for (;;) {
        mroce_lane_enter(lane);
        if (mroce_progress_poll(lane))
            heard_at = lane->now;
        if (!mroce_event_queue_is_empty(queue))
            break;
        if (lane->now - heard_at > POLL_BEFORE_SLEEP_NS || lane->now - start > POLL_LIMIT_NS) {
            mroce_progress_expect_sleep(lane);
            mroce_lane_leave(lane);
            return false;
        }
        mroce_progress_leave_poll(lane, false);
    }
    bool ours = lane->unannounced == queue;
    if (ours)
        lane->unannounced = NULL;
    mroce_progress_leave_poll(lane, true);
    return ours && mroce_event_queue_claim(queue, event);
}

static bool would_sleep(struct mroce_channel *channel)
{
    bool waits = mroce_event_queue_is_empty(&channel->events) &&
                 !(fcntl(channel->events.fd, F_GETFL) & O_NONBLOCK);
    unsigned credit = channel->waits_inside;

    if (waits || credit)
        channel->waits_inside = waits ? READS_WITHOUT_WAITING : credit - 1;
    return waits;
}

int mroce_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    struct mroce_engine *engine = mroce_context_engine(channel->context);
    struct mroce_event_queue *queue = &mroce_channel_of(channel)->events;
    struct ibv_async_event event;

    if (mroce_engine_is_inherited(engine)) {
        errno = EIO;
        return -1;
    }
    bool found = engine->polled_lane && would_sleep(mroce_channel_of(channel)) &&
                 poll_for_event(engine->polled_lane, queue, &event);
    if (!found && mroce_event_queue_read(queue, &event) != 0)
        return -1;
    *cq = event.element.cq;
    *cq_context = event.element.cq->cq_context;
    return 0;
}

void mroce_ack_cq_events(struct ibv_cq *cq, unsigned count)
{
    mroce_acknowledge(MROCE_ACKNOWLEDGEMENTS(cq, comp_events_completed), count);
}
