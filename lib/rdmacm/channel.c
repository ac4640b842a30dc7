#include "rdmacm/channel.h"

#include "rdmacm/lock.h"

#include <fcntl.h>
#include <search.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

/*
 * A socket pair holds one datagram while there are events. Unlike an eventfd it can be peeked at,
 * so a waiter takes nothing, and obeys O_NONBLOCK and SA_RESTART.
 */
struct channel {
    struct rdma_event_channel cm;
    int bell;
    unsigned generation;
    unsigned holders;
    TAILQ_HEAD(, mroce_cm_event) events;
    uint64_t destructions;
    bool was_blocking;
    STAILQ_ENTRY(channel) next_spare;
};

/*
 * Programs such as rping destroy a channel while a thread of theirs still asks it for events. So
 * its memory is never freed, but kept for a later channel.
 */
static STAILQ_HEAD(, channel) spares = STAILQ_HEAD_INITIALIZER(spares);
static void *channels;
static unsigned generation;

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static bool add_spare(void)
{
    struct channel *channel = calloc(1, sizeof(*channel));

    if (!channel || !tsearch(channel, &channels, compare_addresses)) {
        free(channel);
        errno = ENOMEM;
        return false;
    }
    TAILQ_INIT(&channel->events);
    STAILQ_INSERT_TAIL(&spares, channel, next_spare);
    return true;
}

struct rdma_event_channel *mroce_cm_channel_create(void)
{
    int pair[2];

    if ((STAILQ_EMPTY(&spares) && !add_spare()) ||
        socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, pair))
        return NULL;

    struct channel *channel = STAILQ_FIRST(&spares);
    STAILQ_REMOVE_HEAD(&spares, next_spare);
    channel->cm.fd = pair[0];
    channel->bell = pair[1];
    channel->generation = generation;
    channel->holders = 1;
    return &channel->cm;
}

void mroce_cm_channel_hold(struct rdma_event_channel *channel)
{
    ((struct channel *)channel)->holders++;
}

/* Events go with their ids, so none is left by the last release. */
void mroce_cm_channel_release(struct rdma_event_channel *channel)
{
    struct channel *own = (struct channel *)channel;

    if (--own->holders)
        return;
    own->destructions++;
    own->was_blocking = !(fcntl(channel->fd, F_GETFL) & O_NONBLOCK);
    close(own->bell);
    close(channel->fd);
    STAILQ_INSERT_TAIL(&spares, own, next_spare);
}

enum mroce_cm_origin mroce_cm_channel_origin(const struct rdma_event_channel *channel)
{
    const struct channel *own = (const struct channel *)channel;

    if (!tfind(channel, &channels, compare_addresses))
        return MROCE_CM_FOREIGN;
    if (!own->holders)
        return MROCE_CM_DESTROYED;
    return own->generation == generation ? MROCE_CM_OURS : MROCE_CM_INHERITED;
}

void mroce_cm_channels_disown(void)
{
    generation++;
}

bool mroce_cm_channel_report(const struct rdma_cm_event *event)
{
    struct mroce_cm_event *copy = calloc(1, sizeof(*copy));
    const struct rdma_conn_param *param = &event->param.conn; /* `ud` begins the same way */

    if (!copy)
        return false;
    copy->cm = *event;
    copy->cm.param.conn.private_data = NULL;
    if (param->private_data_len) {
        memcpy(copy->private_data, param->private_data, param->private_data_len);
        copy->cm.param.conn.private_data = copy->private_data;
    }
    mroce_cm_channel_push(event->id->channel, copy);
    return true;
}

void mroce_cm_channel_push(struct rdma_event_channel *channel, struct mroce_cm_event *event)
{
    struct channel *own = (struct channel *)channel;

    if (TAILQ_EMPTY(&own->events))
        send(own->bell, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    TAILQ_INSERT_TAIL(&own->events, event, link);
}

struct mroce_cm_event *mroce_cm_channel_take(struct rdma_event_channel *channel,
                                             const struct rdma_cm_id *id)
{
    struct channel *own = (struct channel *)channel;
    struct mroce_cm_event *event = TAILQ_FIRST(&own->events);
    char byte;

    while (event && id && event->cm.id != id && event->cm.listen_id != id)
        event = TAILQ_NEXT(event, link);
    if (!event)
        return NULL;
    TAILQ_REMOVE(&own->events, event, link);
    if (TAILQ_EMPTY(&own->events))
        recv(channel->fd, &byte, 1, MSG_DONTWAIT);
    return event;
}

bool mroce_cm_channel_is_empty(const struct rdma_event_channel *channel)
{
    return TAILQ_EMPTY(&((const struct channel *)channel)->events);
}

static int wait_until_readable(int fd)
{
    char byte;

    mroce_cm_unlock();
    int error = recv(fd, &byte, 1, MSG_PEEK) < 0 ? errno : 0;
    mroce_cm_lock();
    return error;
}

/* Unlike pause(), a semaphore obeys SA_RESTART. */
static int wait_until_interrupted(void)
{
    sem_t never_posted;

    sem_init(&never_posted, 0, 0);
    mroce_cm_unlock();
    sem_wait(&never_posted);
    mroce_cm_lock();
    sem_destroy(&never_posted);
    return EINTR;
}

int mroce_cm_channel_wait(const struct rdma_event_channel *channel)
{
    const struct channel *own = (const struct channel *)channel;
    uint64_t destructions = own->destructions;

    if (own->holders) {
        int error = wait_until_readable(channel->fd);

        if (own->destructions == destructions || error == EINTR)
            return error;
    }
    return own->was_blocking ? wait_until_interrupted() : EBADF;
}
