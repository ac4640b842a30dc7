#include "dpdk/queue.h"

#include "dpdk/pool.h"

#include <poll.h>
#include <stdlib.h>

enum {
    LOOP_FRAMES = 64,
    INBOUND_FRAMES = 128,
    /* What a guest can have out at once: its ring, the burst it holds, and one on the way. */
    GUEST_RECEIVE_BUFFERS = INBOUND_FRAMES + 2 * MROCE_BURST,
    GUEST_TRANSMIT_BUFFERS = 3 * MROCE_BURST,
    OWNER_BUFFERS = 3 * MROCE_BURST, /* its slots, the burst it holds, and one being received */
    FIRST_BURST = 2,
};

static struct rte_ring *create_ring(unsigned capacity)
{
    size_t size = (size_t)rte_ring_get_memsize(rte_align32pow2(capacity + 1));
    struct rte_ring *ring = aligned_alloc(RTE_CACHE_LINE_SIZE, size);

    if (ring)
        rte_ring_init(ring, "mroce", capacity, RING_F_SP_ENQ | RING_F_SC_DEQ | RING_F_EXACT_SZ);
    return ring;
}

static bool admit_guest(struct mroce_dpdk_channel *guest)
{
    struct rte_mbuf *spares[GUEST_TRANSMIT_BUFFERS];

    guest->is_guest = true;
    guest->inbound = create_ring(INBOUND_FRAMES);
    guest->returned = create_ring(GUEST_RECEIVE_BUFFERS);
    if (!guest->inbound || !guest->returned)
        return false;
    if (!guest->queue->config.guests_transmit)
        return true;
    guest->outbound = create_ring(GUEST_TRANSMIT_BUFFERS);
    guest->spare = create_ring(GUEST_TRANSMIT_BUFFERS);
    return guest->outbound && guest->spare &&
           rte_pktmbuf_alloc_bulk(guest->queue->pool, spares, GUEST_TRANSMIT_BUFFERS) == 0 &&
           rte_ring_sp_enqueue_bulk(guest->spare, (void **)spares, GUEST_TRANSMIT_BUFFERS, NULL);
}

static unsigned buffers_needed(const struct mroce_queue_config *config)
{
    unsigned per_guest =
        GUEST_RECEIVE_BUFFERS + (config->guests_transmit ? GUEST_TRANSMIT_BUFFERS : 0);

    return (config->ethdev == MROCE_LOOPBACK ? LOOP_FRAMES : config->port_buffers) + OWNER_BUFFERS +
           (config->lane_count - 1) * per_guest;
}

static bool furnish(struct mroce_queue *queue)
{
    const struct mroce_queue_config *config = &queue->config;

    queue->pool = mroce_pool_create(buffers_needed(config), config->frame_size, config->numa_node);
    if (!queue->pool)
        return false;
    for (unsigned lane = 0; lane < config->lane_count; lane++) {
        queue->channels[lane].queue = queue;
        if (lane != config->owner && !admit_guest(&queue->channels[lane]))
            return false;
    }
    if (config->ethdev != MROCE_LOOPBACK)
        return true;
    queue->loop = create_ring(LOOP_FRAMES);
    return queue->loop;
}

struct mroce_queue *mroce_queue_create(const struct mroce_queue_config *config)
{
    size_t size =
        sizeof(struct mroce_queue) + config->lane_count * sizeof(struct mroce_dpdk_channel);
    struct mroce_queue *queue = aligned_alloc(RTE_CACHE_LINE_SIZE, size);

    if (!queue)
        return NULL;
    memset(queue, 0, size);
    queue->config = *config;
    queue->interrupt_fd = -1;
    queue->expected = FIRST_BURST;
    if (furnish(queue))
        return queue;
    mroce_queue_destroy(queue);
    return NULL;
}

void mroce_queue_destroy(struct mroce_queue *queue)
{
    if (!queue)
        return;
    for (unsigned lane = 0; lane < queue->config.lane_count; lane++) {
        free(queue->channels[lane].inbound);
        free(queue->channels[lane].returned);
        free(queue->channels[lane].outbound);
        free(queue->channels[lane].spare);
    }
    free(queue->loop);
    mroce_vhost_ring_close(queue->peer_ring);
    rte_mempool_free(queue->pool);
    free(queue);
}

static void describe_slot(struct mroce_dpdk_channel *channel, unsigned slot)
{
    channel->frames[slot].bytes = rte_pktmbuf_mtod(channel->slots[slot], uint8_t *);
}

/* Puts empty buffers in up to `count` slots. Returns how many. */
static unsigned fill_slots(struct mroce_dpdk_channel *channel, unsigned first, unsigned count)
{
    struct rte_mbuf **slots = channel->slots + first;

    if (channel->is_guest)
        count = rte_ring_sc_dequeue_burst(channel->spare, (void **)slots, count, NULL);
    else if (rte_pktmbuf_alloc_bulk(channel->queue->pool, slots, count))
        return 0;
    for (unsigned i = first; i < first + count; i++) {
        describe_slot(channel, i);
        /* Whoever read these last has them cached: take back what a small frame needs. */
        __builtin_prefetch(channel->frames[i].bytes, 1);
        __builtin_prefetch(channel->frames[i].bytes + RTE_CACHE_LINE_SIZE, 1);
    }
    return count;
}

static void move_slots(struct mroce_dpdk_channel *channel, unsigned to, unsigned from,
                       unsigned count)
{
    memmove(channel->slots + to, channel->slots + from, count * sizeof(struct rte_mbuf *));
    memmove(channel->frames + to, channel->frames + from, count * sizeof(struct mroce_frame));
}

void mroce_dpdk_channel_restock(struct mroce_dpdk_channel *channel)
{
    channel->stocked += fill_slots(channel, channel->stocked, MROCE_BURST - channel->stocked);
}

/* Refills the slots in place, so that the next frame is built in the buffer freed last. */
static void replace_sent(struct mroce_dpdk_channel *channel, unsigned sent)
{
    unsigned unsent = channel->waiting - sent;

    if (mroce_unlikely(unsent))
        move_slots(channel, 0, sent, unsent);
    unsigned filled = fill_slots(channel, unsent, sent);
    if (mroce_unlikely(filled < sent)) {
        move_slots(channel, unsent + filled, channel->waiting, channel->stocked - channel->waiting);
        channel->stocked -= sent - filled;
    }
    channel->waiting = unsent;

    /* Each slot still has the length of its last frame, and the next is most likely the same. */
    if (channel->queue->config.claims_buffers &&
        mroce_claims_are_due(&channel->claims, channel->frames + unsent, filled))
        mroce_claim(&channel->claims, channel->frames + unsent, filled);
}

static unsigned send_to_port(struct mroce_dpdk_channel *channel)
{
    const struct mroce_queue *queue = channel->queue;
    uint16_t count = (uint16_t)channel->waiting;

    if (queue->peer_ring && mroce_claims_are_due(&channel->claims, channel->frames, count)) {
        struct mroce_frame places[MROCE_BURST];
        unsigned found = mroce_vhost_ring_locate(queue->peer_ring, channel->frames, count, places);

        mroce_claim(&channel->claims, places, found);
    }
    return rte_eth_tx_burst(queue->config.ethdev, queue->config.index, channel->slots, count);
}

unsigned mroce_dpdk_channel_send(struct mroce_dpdk_channel *channel)
{
    const struct mroce_queue *queue = channel->queue;
    struct rte_ring *ring = channel->is_guest ? channel->outbound : queue->loop;
    unsigned sent =
        ring ? rte_ring_sp_enqueue_burst(ring, (void **)channel->slots, channel->waiting, NULL)
             : send_to_port(channel);

    if (sent)
        replace_sent(channel, sent);
    return sent;
}

void mroce_dpdk_channel_release(struct mroce_dpdk_channel *channel, struct rte_mbuf **received,
                                unsigned count)
{
    if (channel->is_guest)
        rte_ring_sp_enqueue_bulk(channel->returned, (void **)received, count, NULL);
    else
        rte_pktmbuf_free_bulk(received, count);
}

/* The guest's frames take the place of the owner's empty buffers, which go to the guest. */
static unsigned collect_from(struct mroce_dpdk_channel *guest, struct mroce_dpdk_channel *owner)
{
    struct rte_mbuf *frames[MROCE_BURST];
    unsigned count = rte_ring_sc_dequeue_burst(guest->outbound, (void **)frames,
                                               owner->stocked - owner->waiting, NULL);

    if (count)
        rte_ring_sp_enqueue_bulk(guest->spare, (void **)owner->slots + owner->waiting, count, NULL);
    for (unsigned i = 0; i < count; i++) {
        owner->slots[owner->waiting] = frames[i];
        owner->frames[owner->waiting].length = frames[i]->data_len;
        describe_slot(owner, owner->waiting++);
    }
    return count;
}

bool mroce_queue_collect(struct mroce_queue *queue)
{
    struct mroce_dpdk_channel *owner = &queue->channels[queue->config.owner];
    bool served = false;

    if (owner->stocked < MROCE_BURST)
        mroce_dpdk_channel_restock(owner);
    /* Starting somewhere else each time shares a full port between the guests. */
    for (unsigned i = 0; i < queue->config.lane_count; i++) {
        unsigned lane = (queue->first_guest + i) % queue->config.lane_count;
        if (lane != queue->config.owner && collect_from(&queue->channels[lane], owner))
            served = true;
    }
    if (served)
        queue->first_guest++;
    return served;
}

bool mroce_queue_has_room_for_guests(struct mroce_queue *queue)
{
    struct rte_mbuf *returned[GUEST_RECEIVE_BUFFERS];
    bool has_room = true;

    for (unsigned lane = 0; lane < queue->config.lane_count; lane++) {
        struct mroce_dpdk_channel *guest = &queue->channels[lane];
        if (!guest->is_guest)
            continue;
        has_room &= rte_ring_free_count(guest->inbound) >= MROCE_BURST;
        rte_pktmbuf_free_bulk(returned,
                              rte_ring_sc_dequeue_burst(guest->returned, (void **)returned,
                                                        GUEST_RECEIVE_BUFFERS, NULL));
    }
    return has_room;
}

/* vhost allocates as many buffers as are asked for, and only then looks for frames. */
static unsigned receive_frugally(struct mroce_queue *queue, struct rte_mbuf **received,
                                 unsigned room)
{
    const struct mroce_queue_config *config = &queue->config;

    if (!queue->next_descriptor_known) {
        queue->next_descriptor_known =
            rte_eth_get_monitor_addr(config->ethdev, config->index, &queue->next_descriptor) == 0;
        if (mroce_queue_is_known_empty(queue))
            return 0;
    }
    queue->next_descriptor_known = false;
    unsigned count = rte_eth_rx_burst(config->ethdev, config->index, received,
                                      (uint16_t)MROCE_MIN(room, queue->expected));
    queue->expected = count == queue->expected ? MROCE_BURST : MROCE_MAX(2 * count, FIRST_BURST);
    return count;
}

unsigned mroce_queue_receive(struct mroce_queue *queue, struct rte_mbuf **received, unsigned room)
{
    const struct mroce_queue_config *config = &queue->config;

    if (config->lane_count > 1 && !mroce_queue_has_room_for_guests(queue))
        return 0;
    if (config->peek)
        return receive_frugally(queue, received, room);
    if (queue->loop)
        return rte_ring_sc_dequeue_burst(queue->loop, (void **)received, room, NULL);
    return rte_eth_rx_burst(config->ethdev, config->index, received, (uint16_t)room);
}

bool mroce_queue_arm(struct mroce_queue *queue, bool armed)
{
    const struct mroce_queue_config *config = &queue->config;

    if (queue->interrupt_fd < 0)
        return queue->loop; /* whose sender rings the doorbell */
    if (queue->interrupt_is_unproven)
        queue->interrupt_is_unproven =
            poll(&(struct pollfd){queue->interrupt_fd, POLLIN, 0}, 1, 0) < 1;
    if (!armed || queue->interrupt_fires_once)
        rte_eth_dev_rx_intr_disable(config->ethdev, config->index);
    if (armed && rte_eth_dev_rx_intr_enable(config->ethdev, config->index))
        return false;
    return !queue->interrupt_is_unproven;
}
