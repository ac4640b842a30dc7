/* Event channels. A channel's descriptor is readable exactly while it has events. */
#ifndef MROCE_RDMACM_CHANNEL_H
#define MROCE_RDMACM_CHANNEL_H

#include <rdma/rdma_cma.h>
#include <sys/queue.h>

struct mroce_cm_event {
    struct rdma_cm_event cm;
    TAILQ_ENTRY(mroce_cm_event) link;
    uint8_t private_data[UINT8_MAX + 1]; /* zeros follow the data, as on InfiniBand */
};

enum mroce_cm_origin {
    MROCE_CM_OURS,
    MROCE_CM_INHERITED, /* made before this process was forked */
    MROCE_CM_DESTROYED,
    MROCE_CM_FOREIGN, /* the real library's */
};

/* NULL, with errno, on failure. It lasts until its creator and each id on it have released it. */
struct rdma_event_channel *mroce_cm_channel_create(void);
void mroce_cm_channel_hold(struct rdma_event_channel *channel);
void mroce_cm_channel_release(struct rdma_event_channel *channel);
enum mroce_cm_origin mroce_cm_channel_origin(const struct rdma_event_channel *channel);
/* In a forked child: every channel so far is inherited. */
void mroce_cm_channels_disown(void);

/* Queues a copy of the event, with its private data, on its id's channel. False without memory. */
bool mroce_cm_channel_report(const struct rdma_cm_event *event);
void mroce_cm_channel_push(struct rdma_event_channel *channel, struct mroce_cm_event *event);
/* Takes the oldest event whose id or listener is `id`; with NULL, the oldest of all. */
struct mroce_cm_event *mroce_cm_channel_take(struct rdma_event_channel *channel,
                                             const struct rdma_cm_id *id);
bool mroce_cm_channel_is_empty(const struct rdma_event_channel *channel);
/*
 * Lets go of the lock, and blocks or gives an errno as a read of the descriptor would. A channel
 * that is destroyed, before or meanwhile, is one on which nothing more arrives.
 */
int mroce_cm_channel_wait(const struct rdma_event_channel *channel);

#endif
