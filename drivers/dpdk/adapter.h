/*
 * A NIC made of DPDK queues, and its lanes.
 *
 * The adapter moves frames. A network (Ethernet, or the default fabric) gives it queues and says
 * which one a link takes. Whenever an answer may have changed, the adapter's epoch moves on: a lane
 * or link that has seen the current epoch has nothing to look up.
 */
#ifndef MROCE_DPDK_ADAPTER_H
#define MROCE_DPDK_ADAPTER_H

#include "dpdk/queue.h"

#include <pthread.h>

enum {
    MROCE_MAX_QUEUES = MROCE_MAX_PORTS * MROCE_MAX_LANES + 1,
    MROCE_FRAME_MAX = MROCE_MTU_MAX + MROCE_FRAME_OVERHEAD,
    MROCE_DISCARD_FRAMES = 4,
};

/* Networks extend it. */
struct mroce_way {
    struct mroce_link link;
    struct mroce_dpdk_channel *channel; /* NULL while frames cannot leave */
    uint32_t epoch;
    uint8_t port;
    bool is_loopback;
    struct mroce_address remote;
};

struct mroce_dpdk_lane {
    struct mroce_driver driver;
    struct mroce_adapter *adapter;
    unsigned index;
    uint32_t epoch;
    bool is_retiring_channels;
    bool has_guests_to_serve;

    struct mroce_dpdk_channel *pending; /* those with frames waiting */
    uint64_t stalled_since;             /* 0 unless no waiting frame has left since then */

    unsigned channel_count, first_channel;
    struct mroce_dpdk_channel *channels[MROCE_MAX_QUEUES];

    /* The last burst, in runs from one channel each. */
    unsigned run_count;
    struct mroce_run {
        struct mroce_dpdk_channel *channel;
        unsigned count;
    } runs[MROCE_BURST];
    struct rte_mbuf *held[MROCE_BURST];
    struct mroce_arrival arrivals[MROCE_BURST];

    struct mroce_frame discards[MROCE_DISCARD_FRAMES];
    uint8_t discarded[MROCE_DISCARD_FRAMES][MROCE_FRAME_MAX];

    /* What other threads use. */
    alignas(RTE_CACHE_LINE_SIZE) atomic_bool is_armed;
    int doorbell;
};

enum mroce_way_state {
    MROCE_WAY_OPEN,
    MROCE_WAY_COMING, /* announce a change when it no longer is */
    MROCE_WAY_GONE,
};

struct mroce_network_ops {
    size_t way_size;
    /* These two are not called for loopback. The first returns 0 or an errno. */
    int (*open_way)(struct mroce_dpdk_lane *lane, struct mroce_way *way);
    void (*close_way)(struct mroce_dpdk_lane *lane, struct mroce_way *way);
    enum mroce_way_state (*resolve)(struct mroce_dpdk_lane *lane, struct mroce_way *way,
                                    struct mroce_queue **queue);
    /* Takes a frame that is not ours. May be NULL. */
    void (*input)(struct mroce_dpdk_lane *lane, unsigned port, const uint8_t *frame, size_t length);
    /* Called once the adapter's `due` has come. May be NULL if it never does. */
    void (*tick)(struct mroce_dpdk_lane *lane);
    /* Every lane has let go of a retired queue. May be NULL if none is ever retired. */
    void (*queue_released)(struct mroce_adapter *adapter);
    /* The last lane has closed: free everything, with mroce_adapter_destroy. */
    void (*close)(struct mroce_adapter *adapter);
};

/* Networks extend it. */
struct mroce_adapter {
    struct mroce_nic nic;
    const struct mroce_network_ops *network;
    _Atomic uint32_t epoch;
    _Atomic uint64_t due;
    uint64_t ns_per_cycle; /* times 2^32 */
    uint16_t vlans[MROCE_MAX_PORTS];
    struct mroce_mac macs[MROCE_MAX_PORTS];

    unsigned lane_count;
    atomic_uint open_lanes;
    struct mroce_dpdk_lane *lanes[MROCE_MAX_LANES];

    struct mroce_queue *loopback;
    pthread_mutex_t lock;
    struct mroce_queue *queues; /* those that some lane uses */
};

/* Makes the lanes of a zeroed adapter, once EAL runs. Destroy the adapter even if this fails. */
int mroce_adapter_init(struct mroce_adapter *adapter, const struct mroce_network_ops *network,
                       const struct mroce_driver_config *config, int numa_node,
                       char error[MROCE_ERROR_SIZE]);
/*
 * While nobody else uses the lanes: drops what has arrived and sends what is waiting. Returns
 * whether all has left.
 */
bool mroce_adapter_turn(struct mroce_adapter *adapter);
void mroce_adapter_hand_over(struct mroce_adapter *adapter, struct mroce_driver **lanes);
void mroce_adapter_destroy(struct mroce_adapter *adapter);

/* From any thread. */
void mroce_adapter_announce_change(struct mroce_adapter *adapter);
void mroce_adapter_add_queue(struct mroce_adapter *adapter, struct mroce_queue *queue);
/* The lanes receive what the queue still holds, and then let go of it. */
void mroce_adapter_retire_queue(struct mroce_adapter *adapter, struct mroce_queue *queue);
bool mroce_adapter_uses_queue(struct mroce_adapter *adapter, const struct mroce_queue *queue);

void mroce_adapter_address_way(const struct mroce_adapter *adapter, struct mroce_way *way,
                               const struct mroce_mac *next_hop);

static inline uint64_t mroce_adapter_now(const struct mroce_adapter *adapter)
{
    return (uint64_t)((__uint128_t)rte_get_tsc_cycles() * adapter->ns_per_cycle >> 32);
}

/* Returns the port that has `address`, or -1. */
static inline int mroce_adapter_port_of(const struct mroce_adapter *adapter,
                                        const struct mroce_address *address)
{
    for (unsigned port = 0; port < adapter->nic.port_count; port++)
        if (mroce_address_equal(address, &adapter->nic.addresses[port]))
            return (int)port;
    return -1;
}

#endif
