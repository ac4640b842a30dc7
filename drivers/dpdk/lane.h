/* The parts of a lane, which together are the driver interface. */
#ifndef MROCE_DPDK_LANE_H
#define MROCE_DPDK_LANE_H

#include "dpdk/adapter.h"

#include <sys/eventfd.h>

static inline struct mroce_dpdk_lane *mroce_dpdk_lane_of(struct mroce_driver *driver)
{
    return (struct mroce_dpdk_lane *)driver;
}

static inline uint32_t mroce_dpdk_current_epoch(const struct mroce_dpdk_lane *lane)
{
    return atomic_load_explicit(&lane->adapter->epoch, memory_order_acquire);
}

/* Call after giving the lane work. The fence pairs with the one in mroce_dpdk_arm. */
static inline void mroce_dpdk_wake(struct mroce_dpdk_lane *lane)
{
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&lane->is_armed, memory_order_relaxed))
        eventfd_write(lane->doorbell, 1);
}

/* channels.c */
/* Opens the channels to new queues and closes those to dry ones. No frame may be held. */
void mroce_dpdk_update_channels(struct mroce_dpdk_lane *lane);
bool mroce_dpdk_arm(struct mroce_driver *driver, bool armed);

/* receive.c */
unsigned mroce_dpdk_receive(struct mroce_driver *driver, const struct mroce_arrival **arrivals);

/* transmit.c */
struct mroce_link *mroce_dpdk_open_link(struct mroce_driver *driver, unsigned port,
                                        const struct mroce_address *remote);
void mroce_dpdk_close_link(struct mroce_driver *driver, struct mroce_link *link);
unsigned mroce_dpdk_reserve(struct mroce_driver *driver, struct mroce_link *link,
                            struct mroce_frame **frames);
void mroce_dpdk_transmit(struct mroce_driver *driver, struct mroce_link *link, unsigned count);
uint64_t mroce_dpdk_flush(struct mroce_driver *driver, uint64_t now);
/* Sends a copy of a frame that no link carries, unless the queue is full. */
void mroce_dpdk_send_copy(struct mroce_dpdk_lane *lane, struct mroce_queue *queue,
                          const uint8_t *frame, size_t length);
void mroce_dpdk_drop_waiting(struct mroce_dpdk_lane *lane, struct mroce_dpdk_channel *channel);

#endif
