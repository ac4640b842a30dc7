/*
 * Who runs a lane's poll loop: the program's own threads while they poll, and ours otherwise.
 *
 *   CALLERS_POLL --- polls have stopped ---> THREAD_RUNS <-- interrupt or alarm --.
 *        ^                                     |    '--- nothing to do ---> THREAD_WAITS
 *        '---- callers keep polling -----------'-----------------------------------'
 *
 * In THREAD_WAITS every verb returns with interrupts armed or the alarm set, so no work is left
 * unattended. In CALLERS_POLL verbs do neither, and the thread looks in now and then.
 */
#ifndef MROCE_ENGINE_PROGRESS_H
#define MROCE_ENGINE_PROGRESS_H

#include "engine/duration.h"

#include <pthread.h>
#include <stdatomic.h>

/* How soon the thread first looks in on callers who poll, and how late its alarm may be. */
constexpr uint64_t MROCE_WATCH_MIN_NS = 50 * MROCE_MICROSECOND;
constexpr uint64_t MROCE_ALARM_SLACK_NS = MROCE_MILLISECOND;
/* Polls further apart have the program's own work between them. */
constexpr uint64_t MROCE_POLL_GAP_NS = 10 * MROCE_MICROSECOND;
/* A longer yield found somebody who hogs the core. */
constexpr uint64_t MROCE_USEFUL_YIELD_MAX_NS = 500 * MROCE_MICROSECOND;

struct mroce_lane;

enum mroce_progress_mode {
    MROCE_STEPPED, /* no thread: the engine's owner runs every turn */
    MROCE_CALLERS_POLL,
    MROCE_THREAD_RUNS,
    MROCE_THREAD_WAITS,
    MROCE_THREAD_PINNED, /* it runs every turn, without pause */
};

/* Under the lane's lock. The atomic fields are also read without it. */
struct mroce_progress {
    _Atomic uint32_t mode;
    _Atomic uint64_t polled_at;
    uint64_t called_at; /* the last poll or post */
    int caller_core;    /* of the last caller who left the lane to the thread */

    uint64_t idle_since;             /* since when polls have followed each other in vain */
    _Atomic uint32_t yield_after_ns; /* of such polls */

    bool armed;
    bool cannot_interrupt;
    uint32_t empty_polls;     /* since the last completion or post */
    uint32_t polls_to_disarm; /* so many empty polls suggest that more will follow */
    uint64_t judged_at;       /* when that number was last changed */
    uint32_t unaided_bursts;  /* received by callers since the thread last received one */
    uint64_t handover_at;     /* a poll from then on hands the lane to the callers */
    uint64_t tenure_ns;       /* how long the thread keeps a lane that it had to take over */
    uint64_t handed_over_at;
    uint64_t sleeps_until; /* the program counts as one that sleeps on events */

    uint64_t alarm_at;
    int alarm_fd; /* a timer in the driver's epoll set */
    _Atomic bool stopping;
    pthread_t thread;
};

/* Starts the lane's thread, pinned unless `core` is MROCE_ANY_CORE. Returns 0 or an errno. */
int mroce_progress_start(struct mroce_lane *lane, int core);
void mroce_progress_stop(struct mroce_lane *lane);

/* The rest are called inside the lane. */

/* A turn on behalf of a caller who waits for something. Returns whether packets came. */
bool mroce_progress_poll(struct mroce_lane *lane);
/* Leaves the lane after a poll. One that `found` nothing may yield the core. */
void mroce_progress_leave_poll(struct mroce_lane *lane, bool found);
/* Sees to it that what a verb has queued in the transport leaves. */
void mroce_progress_send(struct mroce_lane *lane);
/* The caller may be about to sleep until an event. */
void mroce_progress_expect_sleep(struct mroce_lane *lane);

/* For the thread. */

void mroce_progress_arm(struct mroce_lane *lane, bool armed);
/* Makes sure that the thread wakes up by then. */
void mroce_progress_set_alarm(struct mroce_lane *lane, uint64_t at);
/* `stranded`: packets lay waiting because callers had stopped polling. */
void mroce_progress_take_over(struct mroce_lane *lane, enum mroce_progress_mode was, bool stranded);

#endif
