/*
 * A receive and a transmit queue of one port, and each lane's channel to them.
 *
 * One lane, the owner, touches the port and the buffer pool. Every other lane is a guest, and
 * trades buffers with the owner through rings of one producer and one consumer. So a frame reaches
 * any lane, and leaves from any lane, with no copy and no lock.
 */
#ifndef MROCE_DPDK_QUEUE_H
#define MROCE_DPDK_QUEUE_H

#include "dpdk/claim.h"
#include "dpdk/vhost_ring.h"

#include <rte_ethdev.h>
#include <rte_ring.h>

enum {
    MROCE_BURST = 32,
    MROCE_LEAST_BURST = 8, /* some vector receive paths return nothing when asked for less */
    MROCE_LOOPBACK = RTE_MAX_ETHPORTS, /* in place of a port: what is transmitted is received */
};

struct mroce_queue_config {
    uint16_t ethdev, index;
    uint8_t port; /* of the NIC */
    unsigned owner, lane_count;
    bool guests_transmit;  /* they have no queue of their own on this port */
    bool peek;             /* look at the next descriptor before asking for a burst */
    bool claims_buffers;   /* another core reads what is sent, straight from our buffers */
    unsigned port_buffers; /* the most that the port holds at once */
    uint16_t frame_size;
    int numa_node;
};

enum mroce_queue_state {
    MROCE_QUEUE_OPEN,
    MROCE_QUEUE_DRAINING, /* nothing more will arrive, and nothing can be sent */
    MROCE_QUEUE_DRY,      /* the owner has received the last frame */
};

struct mroce_dpdk_channel {
    struct mroce_queue *queue;
    bool is_guest;
    bool is_open;     /* its lane polls it */
    bool is_pending;  /* its lane has it to flush */
    bool has_refused; /* it lent nothing, and its lane has yet to hear that it has room */
    struct mroce_claims claims;
    struct mroce_dpdk_channel *next_pending;

    /* The first `waiting` slots hold frames to send; the rest, up to `stocked`, are empty. */
    unsigned waiting, stocked;
    struct rte_mbuf *slots[MROCE_BURST];
    struct mroce_frame frames[MROCE_BURST];

    /* A guest's: received frames and their way back, and frames to send and their replacements. */
    struct rte_ring *inbound, *returned, *outbound, *spare;
} __rte_cache_aligned;

struct mroce_queue {
    struct mroce_queue_config config;
    struct rte_mempool *pool;
    struct rte_ring *loop;
    struct mroce_vhost_ring *peer_ring; /* set if the buffers in it are to be claimed */
    int interrupt_fd;                   /* -1 if the queue must be polled */
    bool interrupt_fires_once;          /* until it is enabled again */
    bool interrupt_is_unproven; /* some drivers, e1000e's for one, offer one that never fires */

    _Atomic enum mroce_queue_state state;
    uint32_t users; /* a bit for each lane that has not let go, under the adapter's lock */
    struct mroce_queue *next;

    bool next_descriptor_known;
    struct rte_power_monitor_cond next_descriptor;
    unsigned expected; /* frames in the next burst */
    unsigned first_guest;

    struct mroce_dpdk_channel channels[];
};

/* Under mroce_eal_lock. NULL when memory runs out. Destroy a queue after closing its port. */
struct mroce_queue *mroce_queue_create(const struct mroce_queue_config *config);
void mroce_queue_destroy(struct mroce_queue *queue);

/* Any lane's, on its own channel. Sending returns how many of the waiting frames left. */
unsigned mroce_dpdk_channel_send(struct mroce_dpdk_channel *channel);
void mroce_dpdk_channel_restock(struct mroce_dpdk_channel *channel);
void mroce_dpdk_channel_release(struct mroce_dpdk_channel *channel, struct rte_mbuf **received,
                                unsigned count);

/* The owner's. */
unsigned mroce_queue_receive(struct mroce_queue *queue, struct rte_mbuf **received, unsigned room);
/* Moves guests' frames to the owner's channel. Returns whether there were any. */
bool mroce_queue_collect(struct mroce_queue *queue);
bool mroce_queue_has_room_for_guests(struct mroce_queue *queue);
/* Returns false if the queue cannot interrupt. */
bool mroce_queue_arm(struct mroce_queue *queue, bool armed);

static inline bool mroce_dpdk_channel_serves_guests(const struct mroce_dpdk_channel *channel)
{
    const struct mroce_queue_config *config = &channel->queue->config;

    return !channel->is_guest && config->guests_transmit && config->lane_count > 1;
}

static inline bool mroce_queue_is_known_empty(const struct mroce_queue *queue)
{
    const struct rte_power_monitor_cond *next = &queue->next_descriptor;

    if (queue->loop)
        return rte_ring_empty(queue->loop);
    return queue->next_descriptor_known &&
           !next->fn(*(const volatile uint16_t *)next->addr, next->opaque);
}

static inline unsigned mroce_dpdk_channel_receive(struct mroce_dpdk_channel *channel,
                                                  struct rte_mbuf **received, unsigned room)
{
    struct mroce_queue *queue = channel->queue;

    if (channel->is_guest)
        return rte_ring_sc_dequeue_burst(channel->inbound, (void **)received, room, NULL);
    return mroce_queue_is_known_empty(queue) ? 0 : mroce_queue_receive(queue, received, room);
}

#endif
