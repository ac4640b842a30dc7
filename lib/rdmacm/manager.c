#include "rdmacm/manager.h"

#include "rdmacm/lock.h"
#include "thread.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

static int epoll_fd = -1;

/* Events are taken under the lock, so that none is of a watcher that has gone. */
static void *run(void *)
{
    struct pollfd any = {.fd = epoll_fd, .events = POLLIN};
    struct epoll_event event;

    while (poll(&any, 1, -1) < 0 || any.revents == POLLIN) {
        mroce_cm_lock();
        if (epoll_wait(epoll_fd, &event, 1, 0) > 0) {
            const struct mroce_cm_watcher *watcher = event.data.ptr;

            watcher->ready(watcher->argument);
        }
        mroce_cm_unlock();
    }
    return NULL;
}

static int start(void)
{
    pthread_t thread;

    epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_fd < 0)
        return errno;

    int error = mroce_thread_start(&thread, "mroce-cm", MROCE_ANY_CORE, run, NULL);
    if (error)
        mroce_cm_manager_disown();
    else
        pthread_detach(thread);
    return error;
}

int mroce_cm_manager_watch(int fd, const struct mroce_cm_watcher *watcher)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = (void *)watcher};
    int error = epoll_fd < 0 ? start() : 0;

    if (error)
        return error;
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) ? errno : 0;
}

void mroce_cm_manager_ignore(int fd)
{
    epoll_ctl(epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

void mroce_cm_manager_disown(void)
{
    if (epoll_fd >= 0)
        close(epoll_fd);
    epoll_fd = -1;
}
