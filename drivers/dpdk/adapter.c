#include "dpdk/adapter.h"

#include "dpdk/eal.h"
#include "dpdk/lane.h"
#include "failure.h"

#include <numa.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    LINGER_NS = 100 * 1000 * 1000,
    LINGER_PAUSE_US = 50,
};

static uint64_t now(struct mroce_driver *driver)
{
    return mroce_adapter_now(mroce_dpdk_lane_of(driver)->adapter);
}

/* Twice round, since a guest's frames leave only when their owner flushes after it. */
bool mroce_adapter_turn(struct mroce_adapter *adapter)
{
    bool done = true;

    for (unsigned i = 0; i < 2 * adapter->lane_count; i++) {
        struct mroce_dpdk_lane *lane = adapter->lanes[i % adapter->lane_count];
        const struct mroce_arrival *unwanted;

        /* A peer that is closing too may be waiting for room in our ring. */
        mroce_dpdk_receive(&lane->driver, &unwanted);
        mroce_dpdk_flush(&lane->driver, mroce_adapter_now(adapter));
        done &= !lane->pending;
    }
    return done;
}

static void close_lane(struct mroce_driver *driver)
{
    struct mroce_adapter *adapter = mroce_dpdk_lane_of(driver)->adapter;
    uint64_t start = mroce_adapter_now(adapter);

    mroce_dpdk_flush(driver, start);
    if (atomic_fetch_sub(&adapter->open_lanes, 1) > 1)
        return;
    while (!mroce_adapter_turn(adapter) && mroce_adapter_now(adapter) - start < LINGER_NS)
        usleep(LINGER_PAUSE_US);

    pthread_mutex_lock(&adapter->lock);
    for (; adapter->queues; adapter->queues = adapter->queues->next)
        adapter->queues->users = 0;
    pthread_mutex_unlock(&adapter->lock);
    adapter->network->close(adapter);
}

static const struct mroce_driver_ops lane_ops = {
    .now = now,
    .open_link = mroce_dpdk_open_link,
    .close_link = mroce_dpdk_close_link,
    .reserve = mroce_dpdk_reserve,
    .transmit = mroce_dpdk_transmit,
    .flush = mroce_dpdk_flush,
    .receive = mroce_dpdk_receive,
    .arm = mroce_dpdk_arm,
    .close = close_lane,
};

static bool add_lane(struct mroce_adapter *adapter)
{
    int node = adapter->nic.numa_node;
    struct mroce_dpdk_lane *lane =
        node < 0 ? numa_alloc(sizeof(*lane)) : numa_alloc_onnode(sizeof(*lane), node);

    if (!lane)
        return false;
    lane->adapter = adapter;
    lane->index = adapter->lane_count;
    adapter->lanes[adapter->lane_count++] = lane;
    for (unsigned i = 0; i < MROCE_DISCARD_FRAMES; i++)
        lane->discards[i].bytes = lane->discarded[i];
    lane->driver = (struct mroce_driver){&lane_ops, &adapter->nic, epoll_create1(EPOLL_CLOEXEC)};
    lane->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return lane->driver.epoll_fd >= 0 && lane->doorbell >= 0 &&
           epoll_ctl(lane->driver.epoll_fd, EPOLL_CTL_ADD, lane->doorbell,
                     &(struct epoll_event){.events = EPOLLIN | EPOLLET}) == 0;
}

static int add_loopback(struct mroce_adapter *adapter, char error[MROCE_ERROR_SIZE])
{
    mroce_eal_lock();
    adapter->loopback = mroce_queue_create(&(struct mroce_queue_config){
        .ethdev = MROCE_LOOPBACK,
        .lane_count = adapter->lane_count,
        .guests_transmit = true,
        .frame_size = MROCE_FRAME_MAX,
        .numa_node = SOCKET_ID_ANY,
    });
    mroce_eal_unlock();
    if (!adapter->loopback)
        return mroce_failure(ENOMEM, error, "%s", MROCE_EAL_OUT_OF_MEMORY);
    mroce_adapter_add_queue(adapter, adapter->loopback);
    return 0;
}

int mroce_adapter_init(struct mroce_adapter *adapter, const struct mroce_network_ops *network,
                       const struct mroce_driver_config *config, int numa_node,
                       char error[MROCE_ERROR_SIZE])
{
    adapter->nic.port_count = MROCE_MAX(config->port_count, 1U);
    adapter->nic.encapsulation = config->encapsulation;
    adapter->nic.udp_port = config->udp_port;
    adapter->nic.mtu = config->mtu;
    adapter->nic.port_gbps = config->link_gbps;
    adapter->nic.numa_node = numa_node;
    adapter->network = network;
    adapter->due = UINT64_MAX;
    adapter->ns_per_cycle = (NS_PER_S * (1ULL << 32)) / rte_get_tsc_hz();
    pthread_mutex_init(&adapter->lock, NULL);
    for (unsigned port = 0; port < config->port_count; port++)
        adapter->vlans[port] = config->ports[port].vlan;
    while (adapter->lane_count < config->lane_count)
        if (!add_lane(adapter))
            return mroce_failure(errno, error, "cannot make a lane: %s", strerror(errno));
    return add_loopback(adapter, error);
}

void mroce_adapter_hand_over(struct mroce_adapter *adapter, struct mroce_driver **lanes)
{
    adapter->open_lanes = adapter->lane_count;
    for (unsigned i = 0; i < adapter->lane_count; i++)
        lanes[i] = &adapter->lanes[i]->driver;
}

void mroce_adapter_destroy(struct mroce_adapter *adapter)
{
    for (unsigned i = 0; i < adapter->lane_count; i++) {
        close(adapter->lanes[i]->driver.epoll_fd);
        close(adapter->lanes[i]->doorbell);
        numa_free(adapter->lanes[i], sizeof(struct mroce_dpdk_lane));
    }
    mroce_queue_destroy(adapter->loopback);
}

void mroce_adapter_announce_change(struct mroce_adapter *adapter)
{
    atomic_fetch_add(&adapter->epoch, 1);
    for (unsigned i = 0; i < adapter->lane_count; i++)
        eventfd_write(adapter->lanes[i]->doorbell, 1);
}

void mroce_adapter_add_queue(struct mroce_adapter *adapter, struct mroce_queue *queue)
{
    pthread_mutex_lock(&adapter->lock);
    queue->users = (1U << adapter->lane_count) - 1;
    queue->next = adapter->queues;
    adapter->queues = queue;
    pthread_mutex_unlock(&adapter->lock);
    mroce_adapter_announce_change(adapter);
}

void mroce_adapter_retire_queue(struct mroce_adapter *adapter, struct mroce_queue *queue)
{
    queue->state = MROCE_QUEUE_DRAINING;
    mroce_adapter_announce_change(adapter);
}

bool mroce_adapter_uses_queue(struct mroce_adapter *adapter, const struct mroce_queue *queue)
{
    pthread_mutex_lock(&adapter->lock);
    bool uses = queue->users;
    pthread_mutex_unlock(&adapter->lock);
    return uses;
}

void mroce_adapter_address_way(const struct mroce_adapter *adapter, struct mroce_way *way,
                               const struct mroce_mac *next_hop)
{
    mroce_envelope_prepare(&way->link.envelope, &(struct mroce_endpoints){
                                                    .encapsulation = adapter->nic.encapsulation,
                                                    .source_mac = adapter->macs[way->port],
                                                    .destination_mac = *next_hop,
                                                    .source = adapter->nic.addresses[way->port],
                                                    .destination = way->remote,
                                                    .vlan = adapter->vlans[way->port],
                                                    .udp_port = adapter->nic.udp_port,
                                                });
}
