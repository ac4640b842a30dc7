/* From queues to a burst of arrivals. */
#include "dpdk/lane.h"

static void release_burst(struct mroce_dpdk_lane *lane)
{
    struct rte_mbuf **held = lane->held;

    for (unsigned i = 0; i < lane->run_count; i++) {
        const struct mroce_run *run = &lane->runs[i];

        mroce_dpdk_channel_release(run->channel, held, run->count);
        held += run->count;
        if (run->channel->is_guest) /* its owner may have stopped for want of room */
            mroce_dpdk_wake(lane->adapter->lanes[run->channel->queue->config.owner]);
    }
    lane->run_count = 0;
}

static bool read_frame(const struct mroce_adapter *adapter, const struct mroce_queue *queue,
                       const struct rte_mbuf *frame, struct mroce_arrival *arrival)
{
    const struct mroce_nic *nic = &adapter->nic;
    struct mroce_address destination;

    if (!mroce_envelope_read(rte_pktmbuf_mtod(frame, const uint8_t *), frame->data_len,
                             nic->encapsulation, nic->udp_port, arrival, &destination))
        return false;
    if (queue->loop) {
        arrival->port = (uint8_t)mroce_adapter_port_of(adapter, &destination);
        return arrival->port < nic->port_count;
    }
    arrival->port = queue->config.port;
    return mroce_address_equal(&destination, &nic->addresses[arrival->port]);
}

static void pass_to_network(struct mroce_dpdk_lane *lane, const struct mroce_queue *queue,
                            struct rte_mbuf *frame)
{
    const struct mroce_network_ops *network = lane->adapter->network;

    if (network->input && !queue->loop)
        network->input(lane, queue->config.port, rte_pktmbuf_mtod(frame, const uint8_t *),
                       frame->data_len);
    rte_pktmbuf_free(frame);
}

static unsigned lane_for(const struct mroce_dpdk_lane *lane, const struct mroce_arrival *arrival)
{
    unsigned lane_count = lane->adapter->lane_count;

    if (lane_count == 1 || arrival->size < MROCE_BASE_SIZE)
        return lane->index;
    return mroce_lane_of_qp(mroce_packet_destination_qp(arrival->packet), lane_count);
}

/* Sorts the `count` frames at held[first]. Returns how many stay there, as arrivals. */
static unsigned sort_frames(struct mroce_dpdk_lane *lane, struct mroce_queue *queue, unsigned first,
                            unsigned count)
{
    unsigned kept = first;
    uint32_t guests = 0;

    /* The port has fetched the first line, and even the smallest packet runs into the second. */
    for (unsigned i = first; i < first + count; i++)
        __builtin_prefetch(rte_pktmbuf_mtod_offset(lane->held[i], void *, RTE_CACHE_LINE_SIZE));

    for (unsigned i = first; i < first + count; i++) {
        struct rte_mbuf *frame = lane->held[i];
        struct mroce_arrival *arrival = &lane->arrivals[kept];

        if (mroce_unlikely(frame->nb_segs > 1))
            (void)rte_pktmbuf_linearize(frame); /* or it is read as a truncated frame */
        if (mroce_unlikely(!read_frame(lane->adapter, queue, frame, arrival))) {
            pass_to_network(lane, queue, frame);
            continue;
        }
        unsigned target = lane_for(lane, arrival);
        if (mroce_likely(target == lane->index)) {
            lane->held[kept++] = frame;
        } else {
            rte_ring_sp_enqueue(queue->channels[target].inbound, frame);
            guests |= 1U << target;
        }
    }
    for (; guests; guests &= guests - 1)
        mroce_dpdk_wake(lane->adapter->lanes[__builtin_ctz(guests)]);
    return kept - first;
}

/* The owner has sorted these already, and only it may free them. */
static void read_handed_frames(struct mroce_dpdk_lane *lane, const struct mroce_queue *queue,
                               unsigned first, unsigned count)
{
    for (unsigned i = first; i < first + count; i++)
        read_frame(lane->adapter, queue, lane->held[i], &lane->arrivals[i]);
}

static unsigned take_frames(struct mroce_dpdk_lane *lane, struct mroce_dpdk_channel *channel,
                            unsigned first, unsigned count)
{
    struct mroce_queue *queue = channel->queue;
    unsigned kept = count;

    if (channel->is_guest) {
        read_handed_frames(lane, queue, first, count);
    } else {
        kept = sort_frames(lane, queue, first, count);
        if (queue->interrupt_fires_once && lane->is_armed)
            mroce_queue_arm(queue, true);
    }
    if (kept)
        lane->runs[lane->run_count++] = (struct mroce_run){channel, kept};
    else /* an empty burst lets the caller sleep, yet more frames may be behind these */
        mroce_dpdk_wake(lane);
    return kept;
}

/* Only an empty burst that the owner asked for after the queue's retirement proves it dry. */
static unsigned receive_retiring(struct mroce_dpdk_lane *lane, struct mroce_dpdk_channel *channel,
                                 unsigned first)
{
    struct mroce_queue *queue = channel->queue;
    bool may_run_dry = !channel->is_guest && queue->state == MROCE_QUEUE_DRAINING &&
                       mroce_queue_has_room_for_guests(queue);
    unsigned count = mroce_dpdk_channel_receive(channel, lane->held + first, MROCE_BURST - first);

    if (may_run_dry && !count) {
        queue->state = MROCE_QUEUE_DRY;
        mroce_adapter_announce_change(lane->adapter);
    }
    return count;
}

unsigned mroce_dpdk_receive(struct mroce_driver *driver, const struct mroce_arrival **arrivals)
{
    struct mroce_dpdk_lane *lane = mroce_dpdk_lane_of(driver);
    unsigned total = 0;

    if (lane->run_count)
        release_burst(lane);
    if (mroce_unlikely(lane->epoch != mroce_dpdk_current_epoch(lane) || lane->is_retiring_channels))
        mroce_dpdk_update_channels(lane);

    /* A burst that fills up makes the next one start at the following channel. */
    unsigned at = lane->first_channel;
    for (unsigned left = lane->channel_count; left && total <= MROCE_BURST - MROCE_LEAST_BURST;
         left--) {
        struct mroce_dpdk_channel *channel = lane->channels[at];
        unsigned count =
            mroce_unlikely(lane->is_retiring_channels)
                ? receive_retiring(lane, channel, total)
                : mroce_dpdk_channel_receive(channel, lane->held + total, MROCE_BURST - total);

        if (count)
            total += take_frames(lane, channel, total, count);
        if (++at == lane->channel_count)
            at = 0;
    }
    lane->first_channel = at;
    *arrivals = lane->arrivals;
    return total;
}
