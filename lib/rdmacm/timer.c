#include "rdmacm/timer.h"

#include "clock.h"
#include "rdmacm/manager.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

static int timer_fd = -1;
static uint64_t next_deadline_ms = UINT64_MAX;
static void (*on_expiry)(void);

uint64_t mroce_cm_now_ms(void)
{
    return mroce_clock_ns(CLOCK_MONOTONIC) / 1000000;
}

struct timespec mroce_cm_timespec_of(uint64_t ms)
{
    return (struct timespec){(time_t)(ms / 1000), (long)(ms % 1000) * 1000000};
}

static void set(uint64_t ms)
{
    struct itimerspec timer = {.it_value = mroce_cm_timespec_of(ms)};

    timerfd_settime(timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
}

static void expire(void *)
{
    set(0);
    next_deadline_ms = UINT64_MAX;
    on_expiry();
}

int mroce_cm_timer_start(void (*expired)(void))
{
    static const struct mroce_cm_watcher watcher = {.ready = expire};

    if (timer_fd >= 0)
        return 0;
    on_expiry = expired;
    timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (timer_fd < 0)
        return errno;

    int error = mroce_cm_manager_watch(timer_fd, &watcher);
    if (error)
        mroce_cm_timer_disown();
    return error;
}

void mroce_cm_timer_request(uint64_t deadline_ms)
{
    if (deadline_ms < next_deadline_ms) {
        next_deadline_ms = deadline_ms;
        set(deadline_ms);
    }
}

void mroce_cm_timer_disown(void)
{
    if (timer_fd >= 0)
        close(timer_fd);
    timer_fd = -1;
    next_deadline_ms = UINT64_MAX;
}
