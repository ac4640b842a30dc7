/* Which queues a lane polls, and sleeps on. */
#include "dpdk/lane.h"

#include <sys/epoll.h>

static bool has_interrupt(const struct mroce_dpdk_channel *channel)
{
    return !channel->is_guest && channel->queue->interrupt_fd >= 0;
}

static void open_channel(struct mroce_dpdk_lane *lane, struct mroce_dpdk_channel *channel)
{
    struct mroce_queue *queue = channel->queue;

    channel->is_open = true;
    if (!has_interrupt(channel))
        return;
    if (epoll_ctl(lane->driver.epoll_fd, EPOLL_CTL_ADD, queue->interrupt_fd,
                  &(struct epoll_event){.events = EPOLLIN | EPOLLET}))
        queue->interrupt_fd = -1;
    else if (lane->is_armed)
        mroce_queue_arm(queue, true);
}

static void close_channel(struct mroce_dpdk_lane *lane, struct mroce_dpdk_channel *channel)
{
    if (has_interrupt(channel))
        epoll_ctl(lane->driver.epoll_fd, EPOLL_CTL_DEL, channel->queue->interrupt_fd, NULL);
    channel->queue->users &= ~(1U << lane->index);
}

/* Returns false once the lane has let go of the channel's queue. */
static bool update_channel(struct mroce_dpdk_lane *lane, struct mroce_dpdk_channel *channel)
{
    enum mroce_queue_state state = channel->queue->state;

    if (!channel->is_open)
        open_channel(lane, channel);
    if (state == MROCE_QUEUE_OPEN) {
        lane->has_guests_to_serve |= mroce_dpdk_channel_serves_guests(channel);
        return true;
    }
    mroce_dpdk_drop_waiting(lane, channel);
    if (state == MROCE_QUEUE_DRY && (!channel->is_guest || rte_ring_empty(channel->inbound))) {
        close_channel(lane, channel);
        return false;
    }
    lane->is_retiring_channels = true;
    return true;
}

void mroce_dpdk_update_channels(struct mroce_dpdk_lane *lane)
{
    struct mroce_adapter *adapter = lane->adapter;
    bool released = false;

    lane->epoch = mroce_dpdk_current_epoch(lane);
    lane->channel_count = lane->first_channel = 0;
    lane->is_retiring_channels = lane->has_guests_to_serve = false;
    pthread_mutex_lock(&adapter->lock);
    for (struct mroce_queue **at = &adapter->queues; *at;) {
        struct mroce_queue *queue = *at;
        struct mroce_dpdk_channel *channel = &queue->channels[lane->index];

        if (queue->users >> lane->index & 1 && update_channel(lane, channel))
            lane->channels[lane->channel_count++] = channel;
        if (queue->users) {
            at = &queue->next;
        } else {
            *at = queue->next;
            released = true;
        }
    }
    pthread_mutex_unlock(&adapter->lock);
    atomic_thread_fence(memory_order_seq_cst); /* for a channel armed just now */
    if (released)
        adapter->network->queue_released(adapter);
}

bool mroce_dpdk_arm(struct mroce_driver *driver, bool armed)
{
    struct mroce_dpdk_lane *lane = mroce_dpdk_lane_of(driver);
    bool can_interrupt = true;

    if (mroce_unlikely(lane->epoch != mroce_dpdk_current_epoch(lane) && !lane->run_count))
        mroce_dpdk_update_channels(lane);
    atomic_store_explicit(&lane->is_armed, armed, memory_order_relaxed);
    for (unsigned i = 0; i < lane->channel_count; i++)
        if (!lane->channels[i]->is_guest)
            can_interrupt &= mroce_queue_arm(lane->channels[i]->queue, armed);
    /* Either a sender sees that we are armed, or our next receive sees its frame. */
    if (armed)
        atomic_thread_fence(memory_order_seq_cst);
    return can_interrupt;
}
