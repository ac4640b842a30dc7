/* The thread's side of progress.h. */
#include "engine/device.h"
#include "engine/placement.h"
#include "engine/program_load.h"
#include "thread.h"

#include <numa.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* Each look preempts a caller who polls. Any more often, that would show in its p99 latency. */
constexpr uint64_t STEADY_WATCH_NS = 2 * MROCE_MILLISECOND;
/* With the program idle, the thread polls on for this long after the last packet. */
constexpr uint64_t LINGER_NS = 50 * MROCE_MICROSECOND;
/* A yield that a busy thread prolongs strands packets, so none is risked for this long after. */
constexpr uint64_t YIELD_BAN_NS = 25 * MROCE_MILLISECOND;
/* A program that made a call this recently counts as running. */
constexpr uint64_t RECENT_CALL_NS = 300 * MROCE_MICROSECOND;
/* For ports that cannot interrupt and for full links. The longest keeps an idle device cheap. */
constexpr uint64_t BACKOFF_MIN_NS = 20 * MROCE_MICROSECOND;
constexpr uint64_t BACKOFF_MAX_NS = 4 * MROCE_MILLISECOND;

enum {
    WAKE_EVENTS = 64,
    FEW_PACKETS = 8,
};

struct worker {
    struct mroce_lane *lane;
    struct mroce_program_load load;
    struct mroce_placement placement;
    uint64_t worked_at;
    uint64_t yields_from;
    unsigned packets; /* since it woke */
    bool alarm_rang;
};

static bool is_in_mode(const struct mroce_progress *progress, enum mroce_progress_mode mode)
{
    return progress->mode == mode && !progress->stopping;
}

/* Stays out of the lane while callers poll it. Returns true if they stop without a word. */
static bool watch_callers(struct mroce_lane *lane)
{
    struct mroce_progress *progress = &lane->progress;
    uint64_t interval = MROCE_WATCH_MIN_NS;

    while (is_in_mode(progress, MROCE_CALLERS_POLL)) {
        /* A caller in a long turn, or one whom this thread has just preempted, has not stopped. */
        if (!mroce_lock_is_held(&lane->lock) &&
            mroce_lane_clock(lane) > progress->polled_at + interval / 2)
            return true;
        interval = MROCE_MIN(2 * interval, STEADY_WATCH_NS);
        mroce_futex_wait(&progress->mode, MROCE_CALLERS_POLL, interval);
    }
    return false;
}

static bool work(struct worker *worker)
{
    struct mroce_lane *lane = worker->lane;
    unsigned packets = mroce_lane_turn(lane);

    if (!packets)
        return false;
    worker->packets += packets;
    lane->progress.unaided_bursts = 0;
    worker->worked_at = lane->now;
    return true;
}

static bool was_called_lately(const struct mroce_lane *lane)
{
    return lane->now - lane->progress.called_at < RECENT_CALL_NS;
}

/* The core on which the program seems to spin for what has just arrived, or MROCE_ANY_CORE. */
static int spinning_core(const struct worker *worker)
{
    const struct mroce_lane *lane = worker->lane;

    if (worker->packets > FEW_PACKETS || !was_called_lately(lane) || lane->unannounced)
        return MROCE_ANY_CORE;
    return lane->progress.caller_core;
}

/* Leaves the lane first, since moving to another core is slow. */
static void leave_and_place(struct worker *worker)
{
    int core = spinning_core(worker);

    mroce_lane_leave(worker->lane);
    if (core == MROCE_ANY_CORE)
        mroce_placement_release(&worker->placement);
    else if (worker->packets)
        mroce_placement_avoid(&worker->placement, core);
}

/* Polling on answers the next packet sooner, but only a core that is free may be spent on it. */
static bool may_linger(struct worker *worker)
{
    const struct mroce_lane *lane = worker->lane;

    return lane->now - worker->worked_at < LINGER_NS && !was_called_lately(lane) &&
           !lane->unannounced && mroce_program_is_idle(&worker->load, lane->now);
}

/*
 * A program that passes events between sleeping threads needs the core often and briefly. Polling
 * in the gaps spares each packet one wake-up, and each of the program's a halted core.
 */
static bool may_linger_yielding(const struct worker *worker)
{
    const struct mroce_lane *lane = worker->lane;

    return lane->now - MROCE_MAX(worker->worked_at, lane->progress.called_at) < LINGER_NS &&
           lane->now < lane->progress.sleeps_until && lane->now >= worker->yields_from;
}

static void yield(struct worker *worker)
{
    uint64_t began = mroce_lane_clock(worker->lane);

    sched_yield();
    if (mroce_lane_clock(worker->lane) - began > MROCE_USEFUL_YIELD_MAX_NS)
        worker->yields_from = began + YIELD_BAN_NS;
}

static uint64_t wake_time(const struct worker *worker)
{
    const struct mroce_lane *lane = worker->lane;

    if (!lane->blocked && !lane->progress.cannot_interrupt)
        return mroce_lane_due(lane);
    uint64_t quiet_ns = lane->now - MROCE_MAX(worker->worked_at, lane->progress.called_at);
    uint64_t backoff_ns = MROCE_MIN(BACKOFF_MIN_NS + quiet_ns / 4, BACKOFF_MAX_NS);
    return MROCE_MIN(mroce_lane_due(lane), lane->now + backoff_ns);
}

/* Fails if a packet came before interrupts were armed. */
static bool try_to_rest(struct worker *worker)
{
    struct mroce_lane *lane = worker->lane;

    mroce_progress_arm(lane, true);
    if (work(worker) || mroce_lane_is_due(lane)) {
        mroce_progress_arm(lane, false);
        return false;
    }
    mroce_progress_set_alarm(lane, wake_time(worker));
    lane->progress.mode = MROCE_THREAD_WAITS;
    return true;
}

/* Outside a handover, a caller who is merely off its core for a moment has not left. */
static bool callers_have_left(const struct mroce_lane *lane, enum mroce_progress_mode mode)
{
    uint64_t seen_at = MROCE_MAX(lane->progress.called_at, lane->progress.polled_at);

    return lane->now >
           seen_at + (mode == MROCE_CALLERS_POLL ? MROCE_WATCH_MIN_NS / 2 : RECENT_CALL_NS);
}

/* Runs turns until there is nothing to do, or callers take the lane back. */
static void serve(struct worker *worker)
{
    struct mroce_lane *lane = worker->lane;
    struct mroce_progress *progress = &lane->progress;
    enum mroce_progress_mode was = progress->mode;
    bool was_unattended = !progress->armed;

    progress->mode = MROCE_THREAD_RUNS;
    mroce_progress_arm(lane, false);
    bool stranded = work(worker) && was_unattended && callers_have_left(lane, was);
    mroce_progress_take_over(lane, was, stranded);

    for (bool flowing = false;; flowing = work(worker)) {
        bool has_work = flowing || mroce_lane_is_due(lane);
        bool yields = !has_work && may_linger_yielding(worker);

        if (!has_work && !yields && !may_linger(worker) && try_to_rest(worker))
            return;
        leave_and_place(worker);
        if (yields)
            yield(worker);
        mroce_lock_give_way(&lane->lock);
        mroce_lane_enter(lane);
        if (!is_in_mode(progress, MROCE_THREAD_RUNS))
            return;
    }
}

static void sleep_until_woken(struct worker *worker)
{
    struct epoll_event events[WAKE_EVENTS];
    int count = epoll_wait(worker->lane->driver->epoll_fd, events, WAKE_EVENTS, -1);

    for (int i = 0; i < count; i++)
        worker->alarm_rang |= events[i].data.ptr == &worker->lane->progress;
}

static void *share_with_callers(void *argument)
{
    struct worker worker = {.lane = argument};
    struct mroce_lane *lane = worker.lane;
    struct mroce_progress *progress = &lane->progress;

    prctl(PR_SET_TIMERSLACK, MROCE_MICROSECOND);
    while (!progress->stopping) {
        bool abandoned = watch_callers(lane);

        mroce_lane_enter(lane);
        if (worker.alarm_rang)
            progress->alarm_at = MROCE_NEVER;
        worker.alarm_rang = false;
        worker.packets = 0;
        if (abandoned || progress->mode != MROCE_CALLERS_POLL)
            serve(&worker);
        bool rests = is_in_mode(progress, MROCE_THREAD_WAITS);
        leave_and_place(&worker);
        if (rests)
            sleep_until_woken(&worker);
    }
    return NULL;
}

static void *poll_without_pause(void *argument)
{
    struct mroce_lane *lane = argument;

    if (lane->engine->numa_node >= 0)
        numa_set_preferred(lane->engine->numa_node);
    while (!lane->progress.stopping) {
        mroce_lane_enter(lane);
        mroce_lane_turn(lane);
        mroce_lane_leave(lane);
        mroce_lock_give_way(&lane->lock);
    }
    return NULL;
}

static int open_alarm(struct mroce_lane *lane)
{
    struct mroce_progress *progress = &lane->progress;
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.ptr = progress};

    progress->alarm_at = MROCE_NEVER;
    progress->alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (progress->alarm_fd < 0 ||
        epoll_ctl(lane->driver->epoll_fd, EPOLL_CTL_ADD, progress->alarm_fd, &event) != 0)
        return errno;
    return 0;
}

static void close_alarm(struct mroce_lane *lane)
{
    if (lane->progress.alarm_fd >= 0)
        close(lane->progress.alarm_fd);
    lane->progress.mode = MROCE_STEPPED;
}

int mroce_progress_start(struct mroce_lane *lane, int core)
{
    struct mroce_progress *progress = &lane->progress;
    bool pinned = core != MROCE_ANY_CORE;
    int error = open_alarm(lane);

    progress->mode = pinned ? MROCE_THREAD_PINNED : MROCE_THREAD_RUNS;
    progress->yield_after_ns = MROCE_WATCH_MIN_NS;
    if (!error)
        error = mroce_thread_start(&progress->thread, "mroce-progress", core,
                                   pinned ? poll_without_pause : share_with_callers, lane);
    if (error)
        close_alarm(lane);
    return error;
}

void mroce_progress_stop(struct mroce_lane *lane)
{
    struct mroce_progress *progress = &lane->progress;

    if (progress->mode == MROCE_STEPPED)
        return;
    mroce_lane_enter(lane);
    progress->stopping = true;
    mroce_progress_set_alarm(lane, 0);
    mroce_lane_leave(lane);
    mroce_futex_wake(&progress->mode);
    pthread_join(progress->thread, NULL);
    close_alarm(lane);
}
