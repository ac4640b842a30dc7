/*
 * A lane: one transport on one driver, under one lock. Whoever has entered it may run its poll
 * loop; progress.h says who does.
 */
#ifndef MROCE_ENGINE_LANE_H
#define MROCE_ENGINE_LANE_H

#include "driver.h"
#include "engine/event_queue.h"
#include "engine/lock.h"
#include "engine/progress.h"
#include "transport/list.h"
#include "transport/transport.h"

struct mroce_engine;

/* Frames that the driver has lent for one link, of which the first `filled` hold packets. */
struct mroce_staging {
    struct mroce_link *link;
    struct mroce_frame *frames;
    unsigned lent, filled;
};

struct mroce_lane {
    alignas(MROCE_CACHE_LINE) struct mroce_lock lock;
    struct mroce_transport *transport; /* NULL in a forked child */
    struct mroce_driver *driver;
    uint64_t now; /* when the clock was last read */
    uint64_t transport_due, driver_due;
    bool blocked; /* packets wait for room on a link */
    uint16_t ports_up;
    uint32_t small_path_mtu; /* that some link has run into since the last failure was logged */

    /* Programs cancel threads that wait on channels. None may die inside a lane. */
    bool shuns_cancellation;
    int cancel_state;

    /* Told only once the lane is left, or its reader would wake up just to wait for the lock. */
    struct mroce_event_queue *unannounced;
    SLIST_HEAD(, mroce_queue_pair) overflowed; /* to be failed once the transport returns */

    struct mroce_link *newest_link; /* until somebody has waited for it */
    struct mroce_staging staging;
    struct mroce_progress progress;
    struct mroce_host host;
    struct mroce_engine *engine;
    LIST_HEAD(, mroce_echo_wait) echoes;
    uint16_t last_echo;
    unsigned qp_count; /* under the engine's control lock */
};

/* Gives a lane that has its `engine` and `driver` a transport. Returns 0 or ENOMEM. */
int mroce_lane_open(struct mroce_lane *lane, unsigned index, uint64_t seed);
void mroce_lane_close(struct mroce_lane *lane);

static inline void mroce_lane_hold_off_cancellation(struct mroce_lane *lane)
{
    if (mroce_unlikely(lane->shuns_cancellation))
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &lane->cancel_state);
}

/* Returns false in a forked child, which must keep out of its parent's queues. */
static inline bool mroce_lane_enter(struct mroce_lane *lane)
{
    if (mroce_unlikely(!lane->transport))
        return false;
    mroce_lock_take(&lane->lock);
    mroce_lane_hold_off_cancellation(lane);
    return true;
}

static inline void mroce_lane_leave(struct mroce_lane *lane)
{
    struct mroce_event_queue *queue = lane->unannounced;

    lane->unannounced = NULL;
    if (mroce_unlikely(lane->shuns_cancellation))
        pthread_setcancelstate(lane->cancel_state, NULL);
    mroce_lock_release(&lane->lock);
    if (queue)
        mroce_event_queue_announce(queue);
}

/* Safe outside the lane. */
static inline uint64_t mroce_lane_clock(const struct mroce_lane *lane)
{
    return lane->driver->ops->now(lane->driver);
}

/* One receive burst, timers, one transmit burst. Returns the number of packets received. */
unsigned mroce_lane_turn(struct mroce_lane *lane);
/* A turn that does not receive. */
void mroce_lane_transmit(struct mroce_lane *lane);
/* Follows the driver's ports that are up, and the engine's that are drained. */
void mroce_lane_update_ports(struct mroce_lane *lane);
/* Outside the lane. Gives a link that has just been opened a moment to come up. */
void mroce_lane_await_link(struct mroce_lane *lane);
/* Queues an event, to be announced when the lane is left. */
void mroce_lane_raise(struct mroce_lane *lane, struct mroce_event_queue *queue,
                      struct mroce_event_source *source, struct ibv_async_event event);

/* When the next turn is due if nothing arrives. */
static inline uint64_t mroce_lane_due(const struct mroce_lane *lane)
{
    return MROCE_MIN(lane->transport_due, lane->driver_due);
}

static inline bool mroce_lane_is_due(const struct mroce_lane *lane)
{
    return mroce_lane_due(lane) <= lane->now;
}

static inline struct mroce_lane *mroce_lane_of_host(struct mroce_host *host)
{
    return mroce_owner_of(host, struct mroce_lane, host);
}

#endif
