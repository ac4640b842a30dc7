/* Finding the way across Ethernet: the lanes take turns at each plane's station. */
#include "dpdk/ethernet.h"
#include "dpdk/lane.h"
#include "failure.h"

#include <unistd.h>

enum {
    PROBE_PAUSE_US = 1000,
};

struct routed_way {
    struct mroce_way way;
    struct mroce_ip_route *route; /* NULL where the address spells out the MAC */
};

static struct mroce_ethernet *ethernet_of(struct mroce_dpdk_lane *lane)
{
    return (struct mroce_ethernet *)lane->adapter;
}

static struct mroce_queue *queue_for(const struct mroce_plane *plane,
                                     const struct mroce_dpdk_lane *lane)
{
    const struct mroce_ethdev *ethdev = &plane->port.ethdev;
    unsigned lanes = lane->adapter->lane_count;

    /* Queues go to the lanes in turn, so this is the lane's own if it has one. */
    return ethdev->queues[(lane->index + lanes - ethdev->queues[0]->config.owner) % lanes %
                          ethdev->queue_count];
}

static uint64_t enter_stations(struct mroce_dpdk_lane *lane)
{
    pthread_mutex_lock(&ethernet_of(lane)->station_lock);
    ethernet_of(lane)->speaker = lane;
    return mroce_adapter_now(lane->adapter);
}

static void leave_stations(struct mroce_dpdk_lane *lane, uint64_t now)
{
    struct mroce_ethernet *ethernet = ethernet_of(lane);
    uint16_t ports_up = ethernet->adapter.nic.ports_up;
    uint64_t due = UINT64_MAX;

    for (unsigned i = 0; i < ethernet->plane_count; i++) {
        struct mroce_station *station = ethernet->planes[i].station;

        if (!station)
            continue;
        if ((ports_up & ~ethernet->ports_announced) >> i & 1)
            mroce_station_link_up(station, now);
        uint64_t next = mroce_station_tick(station, now);
        due = MROCE_MIN(due, next);
    }
    ethernet->ports_announced = ports_up;
    ethernet->adapter.due = due;
    if (ethernet->adapter.nic.ports_up != ports_up) /* we overwrote the monitor's summons */
        ethernet->adapter.due = 0;
    pthread_mutex_unlock(&ethernet->station_lock);
}

static int open_way(struct mroce_dpdk_lane *lane, struct mroce_way *way)
{
    struct mroce_station *station = ethernet_of(lane)->planes[way->port].station;
    struct routed_way *routed = (struct routed_way *)way;

    if (!station)
        return 0;
    uint64_t now = enter_stations(lane);
    routed->route = mroce_station_open_route(station, &way->remote, now);
    int code = routed->route ? 0 : errno;
    leave_stations(lane, now);
    mroce_dpdk_wake(lane); /* to learn when to ask again */
    return code;
}

static void close_way(struct mroce_dpdk_lane *lane, struct mroce_way *way)
{
    struct mroce_ip_route *route = ((struct routed_way *)way)->route;

    if (!route)
        return;
    uint64_t now = enter_stations(lane);
    mroce_station_close_route(ethernet_of(lane)->planes[way->port].station, route);
    leave_stations(lane, now);
}

static enum mroce_way_state resolve(struct mroce_dpdk_lane *lane, struct mroce_way *way,
                                    struct mroce_queue **queue)
{
    struct mroce_ip_route *route = ((struct routed_way *)way)->route;

    /* A NIC without a link may stop emptying its ring, and frames kept there would go stale. */
    if (!(lane->adapter->nic.ports_up >> way->port & 1))
        return MROCE_WAY_GONE;
    *queue = queue_for(&ethernet_of(lane)->planes[way->port], lane);
    if (!route)
        return MROCE_WAY_OPEN;

    struct mroce_ip_route_status status = mroce_ip_route_status(route);
    way->link.path_mtu = status.path_mtu;
    if (status.state != MROCE_IP_ROUTE_READY)
        return status.state == MROCE_IP_ROUTE_RESOLVING ? MROCE_WAY_COMING : MROCE_WAY_GONE;
    mroce_adapter_address_way(lane->adapter, way, &status.mac);
    return MROCE_WAY_OPEN;
}

static void input(struct mroce_dpdk_lane *lane, unsigned port, const uint8_t *frame, size_t length)
{
    struct mroce_station *station = ethernet_of(lane)->planes[port].station;

    if (!station)
        return;
    uint64_t now = enter_stations(lane);
    mroce_station_input(station, frame, length, now);
    leave_stations(lane, now);
}

static void tick(struct mroce_dpdk_lane *lane)
{
    leave_stations(lane, enter_stations(lane));
}

const struct mroce_network_ops mroce_ethernet_ops = {
    .way_size = sizeof(struct routed_way),
    .open_way = open_way,
    .close_way = close_way,
    .resolve = resolve,
    .input = input,
    .tick = tick,
    .close = mroce_ethernet_close,
};

static void send_for_station(void *context, const uint8_t *frame, size_t length)
{
    struct mroce_plane *plane = context;
    struct mroce_dpdk_lane *lane = plane->ethernet->speaker;

    mroce_dpdk_send_copy(lane, queue_for(plane, lane), frame, length);
}

static void announce_for_station(void *context)
{
    mroce_adapter_announce_change(&((struct mroce_plane *)context)->ethernet->adapter);
}

static int await_probe(struct mroce_ethernet *ethernet, unsigned port, char error[MROCE_ERROR_SIZE])
{
    const struct mroce_station *station = ethernet->planes[port].station;
    char address[MROCE_ADDRESS_TEXT_SIZE];
    struct rte_ether_addr rival;

    while (mroce_station_state(station, NULL) == MROCE_STATION_PROBING) {
        mroce_adapter_turn(&ethernet->adapter);
        usleep(PROBE_PAUSE_US);
    }
    if (mroce_station_state(station, (struct mroce_mac *)&rival) == MROCE_STATION_READY)
        return 0;
    return mroce_failure(EADDRINUSE, error,
                         "address %s is in use by " RTE_ETHER_ADDR_PRT_FMT "; choose another",
                         mroce_address_format(&ethernet->adapter.nic.addresses[port], address),
                         RTE_ETHER_ADDR_BYTES(&rival));
}

int mroce_ethernet_start_stations(struct mroce_ethernet *ethernet,
                                  const struct mroce_driver_config *config,
                                  char error[MROCE_ERROR_SIZE])
{
    int code = 0;

    for (unsigned i = 0; i < ethernet->plane_count; i++) {
        struct mroce_plane *plane = &ethernet->planes[i];

        plane->station = mroce_station_create(&(struct mroce_station_config){
            .address = config->ports[i].address,
            .gateway = config->ports[i].gateway,
            .mac = plane->port.mac,
            .vlan = config->ports[i].vlan,
            .udp_port = config->udp_port,
            .context = plane,
            .send = send_for_station,
            .changed = announce_for_station,
        });
        if (!plane->station)
            return mroce_failure(ENOMEM, error, "out of memory");
    }
    ethernet->ports_announced = ethernet->adapter.nic.ports_up;
    ethernet->adapter.due = 0;
    for (unsigned i = 0; i < ethernet->plane_count && !code; i++)
        code = await_probe(ethernet, i, error);
    return code;
}
