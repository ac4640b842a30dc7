/* From links to queues. */
#include "dpdk/lane.h"
#include "wire/ip.h"

#include <errno.h>

enum {
    /* No interrupt says that a full ring has room again, so try ever less often. */
    RETRY_MIN_NS = 10 * 1000,
    RETRY_MAX_NS = 5 * 1000 * 1000,
    RETRY_SHARE_OF_STALL = 4,
};

struct mroce_link *mroce_dpdk_open_link(struct mroce_driver *driver, unsigned port,
                                        const struct mroce_address *remote)
{
    struct mroce_dpdk_lane *lane = mroce_dpdk_lane_of(driver);
    const struct mroce_adapter *adapter = lane->adapter;
    int own_port = mroce_adapter_port_of(adapter, remote);

    if (port >= adapter->nic.port_count ||
        !mroce_address_can_reach(&adapter->nic.addresses[port], remote)) {
        errno = ENETUNREACH;
        return NULL;
    }
    struct mroce_way *way = calloc(1, adapter->network->way_size);
    if (!way)
        return NULL;
    way->port = (uint8_t)port;
    way->remote = *remote;
    way->is_loopback = own_port >= 0;
    struct mroce_mac mac =
        way->is_loopback ? adapter->macs[own_port] : mroce_address_to_mac(remote);
    mroce_adapter_address_way(adapter, way, &mac);

    int code = way->is_loopback ? 0 : adapter->network->open_way(lane, way);
    if (!code)
        return &way->link;
    free(way);
    errno = code;
    return NULL;
}

void mroce_dpdk_close_link(struct mroce_driver *driver, struct mroce_link *link)
{
    struct mroce_dpdk_lane *lane = mroce_dpdk_lane_of(driver);
    struct mroce_way *way = (struct mroce_way *)link;

    if (!way->is_loopback && lane->adapter->network->close_way)
        lane->adapter->network->close_way(lane, way);
    free(way);
}

static void mark_pending(struct mroce_dpdk_lane *lane, struct mroce_dpdk_channel *channel)
{
    if (channel->is_pending)
        return;
    channel->is_pending = true;
    channel->next_pending = lane->pending;
    lane->pending = channel;
}

void mroce_dpdk_drop_waiting(struct mroce_dpdk_lane *lane, struct mroce_dpdk_channel *channel)
{
    struct mroce_dpdk_channel **at = &lane->pending;

    channel->waiting = 0;
    if (!channel->is_pending)
        return;
    while (*at != channel)
        at = &(*at)->next_pending;
    *at = channel->next_pending;
    channel->is_pending = false;
}

static void send_waiting(struct mroce_dpdk_lane *lane, struct mroce_dpdk_channel *channel)
{
    const struct mroce_queue *queue = channel->queue;

    if (!channel->waiting || !mroce_dpdk_channel_send(channel))
        return;
    lane->stalled_since = 0;
    if (mroce_unlikely(channel->is_guest || queue->loop))
        mroce_dpdk_wake(lane->adapter->lanes[queue->config.owner]);
}

static bool find_room(struct mroce_dpdk_channel *channel)
{
    mroce_dpdk_channel_restock(channel);
    channel->has_refused = channel->waiting == channel->stocked;
    return !channel->has_refused;
}

static unsigned lend(struct mroce_dpdk_lane *lane, struct mroce_dpdk_channel *channel,
                     struct mroce_frame **frames)
{
    if (mroce_unlikely(channel->waiting == channel->stocked)) {
        send_waiting(lane, channel);
        if (!find_room(channel))
            mark_pending(lane, channel);
    }
    *frames = channel->frames + channel->waiting;
    return channel->stocked - channel->waiting;
}

static unsigned resolve_and_lend(struct mroce_dpdk_lane *lane, struct mroce_way *way,
                                 struct mroce_frame **frames)
{
    struct mroce_queue *queue = lane->adapter->loopback;

    way->epoch = mroce_dpdk_current_epoch(lane);
    way->channel = NULL;
    enum mroce_way_state state =
        way->is_loopback ? MROCE_WAY_OPEN : lane->adapter->network->resolve(lane, way, &queue);
    if (state == MROCE_WAY_OPEN) {
        way->channel = &queue->channels[lane->index];
        return lend(lane, way->channel, frames);
    }
    *frames = lane->discards;
    return state == MROCE_WAY_GONE ? MROCE_DISCARD_FRAMES : 0;
}

unsigned mroce_dpdk_reserve(struct mroce_driver *driver, struct mroce_link *link,
                            struct mroce_frame **frames)
{
    struct mroce_dpdk_lane *lane = mroce_dpdk_lane_of(driver);
    struct mroce_way *way = (struct mroce_way *)link;

    if (mroce_unlikely(!way->channel || way->epoch != mroce_dpdk_current_epoch(lane)))
        return resolve_and_lend(lane, way, frames);
    return lend(lane, way->channel, frames);
}

static void accept_frames(struct mroce_dpdk_lane *lane, struct mroce_dpdk_channel *channel,
                          unsigned count)
{
    for (unsigned slot = channel->waiting; slot < channel->waiting + count; slot++) {
        channel->slots[slot]->pkt_len = channel->frames[slot].length;
        channel->slots[slot]->data_len = (uint16_t)channel->frames[slot].length;
    }
    channel->waiting += count;
    mark_pending(lane, channel);
}

void mroce_dpdk_transmit(struct mroce_driver *driver, struct mroce_link *link, unsigned count)
{
    struct mroce_dpdk_channel *channel = ((struct mroce_way *)link)->channel;

    if (mroce_likely(channel))
        accept_frames(mroce_dpdk_lane_of(driver), channel, count);
}

void mroce_dpdk_send_copy(struct mroce_dpdk_lane *lane, struct mroce_queue *queue,
                          const uint8_t *frame, size_t length)
{
    struct mroce_dpdk_channel *channel = &queue->channels[lane->index];
    struct mroce_frame *copy;

    if (length > queue->config.frame_size || !lend(lane, channel, &copy))
        return;
    memcpy(copy->bytes, frame, length);
    copy->length = (uint32_t)length;
    accept_frames(lane, channel, 1);
    send_waiting(lane, channel);
}

/* Returns whether there may be more to collect. */
static bool serve_guests(struct mroce_dpdk_lane *lane)
{
    bool collected = false;

    for (unsigned i = 0; i < lane->channel_count; i++) {
        struct mroce_dpdk_channel *channel = lane->channels[i];

        if (!mroce_dpdk_channel_serves_guests(channel) ||
            channel->queue->state != MROCE_QUEUE_OPEN || !mroce_queue_collect(channel->queue))
            continue;
        collected = true;
        mark_pending(lane, channel);
        send_waiting(lane, channel);
    }
    return collected;
}

/* Returns whether a channel that refused a sender has room now. */
static bool send_pending(struct mroce_dpdk_lane *lane)
{
    bool made_room = false;

    for (struct mroce_dpdk_channel **at = &lane->pending; *at;) {
        struct mroce_dpdk_channel *channel = *at;

        send_waiting(lane, channel);
        if (mroce_unlikely(channel->has_refused))
            made_room |= find_room(channel);
        if (channel->waiting || channel->has_refused) {
            at = &channel->next_pending;
        } else {
            *at = channel->next_pending;
            channel->is_pending = false;
        }
    }
    return made_room;
}

static uint64_t time_to_retry(struct mroce_dpdk_lane *lane, uint64_t now)
{
    if (!lane->stalled_since || lane->stalled_since > now)
        lane->stalled_since = now;
    uint64_t pause = RETRY_MIN_NS + (now - lane->stalled_since) / RETRY_SHARE_OF_STALL;
    return now + MROCE_MIN(pause, RETRY_MAX_NS);
}

uint64_t mroce_dpdk_flush(struct mroce_driver *driver, uint64_t now)
{
    struct mroce_dpdk_lane *lane = mroce_dpdk_lane_of(driver);
    struct mroce_adapter *adapter = lane->adapter;

    if (mroce_unlikely(now >= atomic_load_explicit(&adapter->due, memory_order_relaxed)))
        adapter->network->tick(lane);
    bool has_more_to_do = lane->pending && send_pending(lane);
    if (mroce_unlikely(lane->has_guests_to_serve))
        has_more_to_do |= serve_guests(lane);
    if (has_more_to_do)
        return now;

    uint64_t due = atomic_load_explicit(&adapter->due, memory_order_relaxed);
    if (mroce_likely(!lane->pending))
        return due;
    uint64_t retry = time_to_retry(lane, now);
    return MROCE_MIN(due, retry);
}
