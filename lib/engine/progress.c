/* The callers' side of progress.h. */
#include "engine/lane.h"

#include <sched.h>
#include <sys/timerfd.h>

/* A handover that fails strands packets for one watch, so the longest tenure keeps that rare. */
constexpr uint64_t TENURE_MIN_NS = 100 * MROCE_MICROSECOND;
constexpr uint64_t TENURE_MAX_NS = 25 * MROCE_MILLISECOND;
constexpr uint64_t TENURE_BEFORE_SLEEP_NS = 2 * MROCE_MILLISECOND;
constexpr uint64_t LASTING_HANDOVER_NS = 2 * MROCE_MILLISECOND;

constexpr uint64_t YIELD_AFTER_MIN_NS = 300;
constexpr uint64_t YIELD_AFTER_MAX_NS = 30 * MROCE_MICROSECOND;
constexpr uint64_t YIELD_GRACE_NS = 3 * MROCE_MILLISECOND;
/* A shorter yield found nobody waiting for the core. */
constexpr uint64_t USEFUL_YIELD_MIN_NS = 2 * MROCE_MICROSECOND;

enum {
    UNAIDED_BURSTS_FOR_HANDOVER = 64,
    POLLS_TO_DISARM_MIN = 4,
    POLLS_TO_DISARM_MAX = 1024,
    TURNS_BEFORE_LEAVING = 4,
    BACKOFF_FACTOR = 4,
};

static enum mroce_progress_mode mode_of(const struct mroce_lane *lane)
{
    return atomic_load_explicit(&lane->progress.mode, memory_order_relaxed);
}

void mroce_progress_arm(struct mroce_lane *lane, bool armed)
{
    struct mroce_progress *progress = &lane->progress;

    if (progress->armed == armed)
        return;
    progress->armed = armed;
    bool interrupts = lane->driver->ops->arm(lane->driver, armed);
    if (armed)
        progress->cannot_interrupt = !interrupts;
}

void mroce_progress_set_alarm(struct mroce_lane *lane, uint64_t at)
{
    struct mroce_progress *progress = &lane->progress;

    at = MROCE_MAX(at, lane->now + 1);
    if (at >= progress->alarm_at)
        return;
    progress->alarm_at = at;
    struct itimerspec timer = {.it_value = mroce_timespec(at - lane->now)};
    timerfd_settime(progress->alarm_fd, 0, &timer, NULL);
}

void mroce_progress_take_over(struct mroce_lane *lane, enum mroce_progress_mode was, bool stranded)
{
    struct mroce_progress *progress = &lane->progress;

    if (was == MROCE_CALLERS_POLL) {
        if (lane->now - progress->handed_over_at > LASTING_HANDOVER_NS) {
            progress->tenure_ns = 0;
            progress->polls_to_disarm = 0;
        } else if (stranded) {
            progress->tenure_ns = MROCE_MIN(progress->tenure_ns * BACKOFF_FACTOR, TENURE_MAX_NS);
        }
        progress->tenure_ns = MROCE_MAX(progress->tenure_ns, TENURE_MIN_NS);
        progress->handover_at = lane->now + progress->tenure_ns;
    } else if (stranded) {
        progress->polls_to_disarm =
            MROCE_MIN(progress->polls_to_disarm * BACKOFF_FACTOR, POLLS_TO_DISARM_MAX);
        progress->judged_at = lane->now;
    } else if (lane->now - progress->judged_at > TENURE_MAX_NS) {
        progress->polls_to_disarm /= BACKOFF_FACTOR;
        progress->judged_at = lane->now;
    }
    progress->polls_to_disarm = MROCE_MAX(progress->polls_to_disarm, POLLS_TO_DISARM_MIN);
    progress->empty_polls = 0;
}

static void hand_over(struct mroce_lane *lane)
{
    struct mroce_progress *progress = &lane->progress;

    mroce_progress_arm(lane, false);
    mroce_progress_set_alarm(lane, lane->now + MROCE_WATCH_MIN_NS);
    progress->mode = MROCE_CALLERS_POLL;
    progress->handed_over_at = lane->now;
    progress->unaided_bursts = 0;
}

/*
 * Leaves the lane to its sleeping thread. Setting the alarm is a system call, so protocol timers,
 * which an ack nearly always forestalls, are allowed to run late.
 */
static void entrust(struct mroce_lane *lane)
{
    struct mroce_progress *progress = &lane->progress;
    bool busy = !progress->armed || mroce_lane_is_due(lane);

    mroce_progress_arm(lane, true);
    for (unsigned i = 0; busy && i < TURNS_BEFORE_LEAVING; i++)
        busy = mroce_lane_turn(lane) || mroce_lane_is_due(lane);
    progress->empty_polls = 0;
    progress->caller_core = sched_getcpu();

    uint64_t at = MROCE_MAX(lane->transport_due, lane->now + MROCE_ALARM_SLACK_NS);
    if (busy)
        at = lane->now;
    else if (lane->blocked || progress->cannot_interrupt)
        at = lane->now + MROCE_WATCH_MIN_NS;
    mroce_progress_set_alarm(lane, MROCE_MIN(at, lane->driver_due));
}

/* Spares the sender and our thread an interrupt for what the caller is about to poll anyway. */
static void note_empty_poll(struct mroce_lane *lane)
{
    struct mroce_progress *progress = &lane->progress;

    if (++progress->empty_polls >= progress->polls_to_disarm)
        mroce_progress_arm(lane, false);
    mroce_progress_set_alarm(lane, lane->now + MROCE_ALARM_SLACK_NS);
}

bool mroce_progress_poll(struct mroce_lane *lane)
{
    struct mroce_progress *progress = &lane->progress;
    bool has_work = lane->transport_due == 0;
    bool received = mroce_lane_turn(lane) > 0;

    if (has_work || received || lane->now - progress->called_at > MROCE_POLL_GAP_NS)
        progress->idle_since = lane->now;
    progress->called_at = lane->now;
    atomic_store_explicit(&progress->polled_at, lane->now, memory_order_relaxed);
    if (mroce_likely(mode_of(lane) == MROCE_CALLERS_POLL))
        return received;
    progress->unaided_bursts += received;
    if (progress->unaided_bursts >= UNAIDED_BURSTS_FOR_HANDOVER ||
        lane->now >= progress->handover_at)
        hand_over(lane);
    return received;
}

/* How long a yield lasts tells whether cores are short, and so how soon to yield again. */
static void yield(struct mroce_lane *lane, uint64_t now, uint64_t after_ns)
{
    /* The caller will be back, so our thread must not take its absence for having left. */
    atomic_store_explicit(&lane->progress.polled_at, now + YIELD_GRACE_NS, memory_order_relaxed);
    sched_yield();
    uint64_t lasted = mroce_lane_clock(lane) - now;
    atomic_store_explicit(&lane->progress.polled_at, now + lasted, memory_order_relaxed);

    if (lasted > MROCE_USEFUL_YIELD_MAX_NS)
        after_ns = YIELD_AFTER_MAX_NS;
    else if (lasted > USEFUL_YIELD_MIN_NS)
        after_ns = YIELD_AFTER_MIN_NS;
    else
        after_ns = MROCE_MIN(2 * after_ns + YIELD_AFTER_MIN_NS, YIELD_AFTER_MAX_NS);
    atomic_store_explicit(&lane->progress.yield_after_ns, (uint32_t)after_ns, memory_order_relaxed);
}

void mroce_progress_leave_poll(struct mroce_lane *lane, bool found)
{
    struct mroce_progress *progress = &lane->progress;

    if (mroce_unlikely(mode_of(lane) == MROCE_THREAD_WAITS)) {
        if (found)
            entrust(lane);
        else
            note_empty_poll(lane);
    }

    uint64_t now = lane->now;
    uint64_t after_ns = atomic_load_explicit(&progress->yield_after_ns, memory_order_relaxed);
    bool yields = !found && now - progress->idle_since > after_ns;
    if (found || yields)
        progress->idle_since = now;
    mroce_lane_leave(lane);
    if (mroce_unlikely(yields))
        yield(lane, now, after_ns);
}

void mroce_progress_send(struct mroce_lane *lane)
{
    enum mroce_progress_mode mode = mode_of(lane);

    if (mode == MROCE_STEPPED || mode == MROCE_THREAD_PINNED) {
        lane->transport_due = 0;
        return;
    }
    /* A peer that we wake may take this core and answer before we are out of the lane. */
    if (mode == MROCE_THREAD_WAITS && mroce_transport_deadline(lane->transport) == 0)
        mroce_progress_arm(lane, false);
    mroce_lane_transmit(lane);
    lane->progress.called_at = lane->progress.idle_since = lane->now;
    if (mode == MROCE_THREAD_WAITS)
        entrust(lane);
}

void mroce_progress_expect_sleep(struct mroce_lane *lane)
{
    struct mroce_progress *progress = &lane->progress;

    if (mode_of(lane) == MROCE_CALLERS_POLL) {
        progress->mode = MROCE_THREAD_WAITS;
        mroce_futex_wake(&progress->mode);
    }
    lane->now = mroce_lane_clock(lane);
    progress->sleeps_until = lane->now + TENURE_BEFORE_SLEEP_NS;
    progress->handover_at = MROCE_MAX(progress->handover_at, progress->sleeps_until);
    progress->unaided_bursts = 0;
    if (mode_of(lane) == MROCE_THREAD_WAITS)
        entrust(lane);
}
