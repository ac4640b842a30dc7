#include "rdmacm/lock.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static thread_local int cancel_state;
static thread_local bool is_locked_here;

void mroce_cm_lock(void)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    is_locked_here = true;
    pthread_mutex_lock(&lock);
}

void mroce_cm_unlock(void)
{
    pthread_mutex_unlock(&lock);
    is_locked_here = false;
    pthread_setcancelstate(cancel_state, NULL);
}

bool mroce_cm_is_locked_here(void)
{
    return is_locked_here;
}

bool mroce_cm_wait(const struct timespec *deadline)
{
    if (deadline)
        return pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, deadline) == 0;
    return pthread_cond_wait(&changed, &lock) == 0;
}

void mroce_cm_notify(void)
{
    pthread_cond_broadcast(&changed);
}

void mroce_cm_unlock_in_child(void)
{
    pthread_cond_init(&changed, NULL);
    mroce_cm_unlock();
}
