#include "engine/network.h"

#include <check.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

enum {
    BURST = 16,
    INBOX = 256,
    FRAME_SIZE = MROCE_MTU_MAX + MROCE_FRAME_OVERHEAD,
};

struct parcel {
    uint8_t bytes[FRAME_SIZE];
    uint32_t length;
    uint8_t port;
};

struct network_lane {
    struct mroce_driver driver;
    struct network *network;
    struct network_nic *nic;
    int doorbell;

    /* Under the network's mutex. The parcels from `released` to `taken` are still in use. */
    bool armed;
    unsigned released, taken, added;
    struct parcel inbox[INBOX];

    struct mroce_arrival arrivals[BURST];
    struct mroce_frame frames[BURST];
    uint8_t buffers[BURST][FRAME_SIZE];
};

struct link {
    struct mroce_link base;
    struct network_nic *peer; /* NULL if nobody has that address on this plane */
    unsigned port;
};

static struct network_lane *lane_of(struct mroce_driver *driver)
{
    return (struct network_lane *)driver;
}

struct mroce_address network_address(unsigned host, unsigned plane)
{
    return mroce_address_from_ipv4((uint8_t[]){10, (uint8_t)plane, 0, (uint8_t)(host + 1)});
}

static uint64_t now(struct mroce_driver *driver)
{
    uint64_t stopped = lane_of(driver)->nic->stopped_clock;
    struct timespec time;

    if (stopped)
        return stopped;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static struct mroce_link *open_link(struct mroce_driver *driver, unsigned port,
                                    const struct mroce_address *remote)
{
    if (!mroce_address_is_ipv4(remote)) {
        errno = EAFNOSUPPORT;
        return NULL;
    }
    struct link *link = calloc(1, sizeof(*link));
    ck_assert_ptr_nonnull(link);
    link->port = port;
    for (unsigned host = 0; host < NETWORK_HOSTS; host++) {
        struct mroce_address address = network_address(host, port);
        if (mroce_address_equal(&address, remote))
            link->peer = &lane_of(driver)->network->nics[host];
    }
    mroce_envelope_prepare(&link->base.envelope,
                           &(struct mroce_endpoints){.source = driver->nic->addresses[port],
                                                     .destination = *remote,
                                                     .udp_port = MROCE_UDP_PORT});
    return &link->base;
}

static void close_link(struct mroce_driver *, struct mroce_link *link)
{
    free(link);
}

/* Two hosts with two lanes each may be filling an inbox at once. */
static bool has_room(const struct network_nic *nic)
{
    for (unsigned i = 0; nic && i < nic->lane_count; i++) {
        const struct network_lane *lane = nic->lanes[i];
        if (lane && lane->added - lane->released > INBOX - NETWORK_HOSTS * NETWORK_LANES * BURST)
            return false;
    }
    return true;
}

static unsigned reserve(struct mroce_driver *driver, struct mroce_link *link,
                        struct mroce_frame **frames)
{
    struct network_lane *lane = lane_of(driver);

    if (lane->nic->refusals) {
        lane->nic->refusals--;
        lane->nic->stopped_clock += 1000000;
        return 0;
    }
    pthread_mutex_lock(&lane->network->mutex);
    bool room = has_room(((struct link *)link)->peer);
    pthread_mutex_unlock(&lane->network->mutex);
    *frames = lane->frames;
    return room ? BURST : 0;
}

static void deliver(const struct link *link, const struct mroce_frame *frame)
{
    uint32_t qp = mroce_packet_destination_qp(frame->bytes + link->base.envelope.size);
    struct network_lane *lane = link->peer->lanes[mroce_lane_of_qp(qp, link->peer->lane_count)];

    if (!lane)
        return;
    struct parcel *parcel = &lane->inbox[lane->added++ % INBOX];
    memcpy(parcel->bytes, frame->bytes, frame->length);
    parcel->length = frame->length;
    parcel->port = (uint8_t)link->port;
    if (lane->armed && !link->peer->cannot_interrupt)
        eventfd_write(lane->doorbell, 1);
}

static void transmit(struct mroce_driver *driver, struct mroce_link *base, unsigned count)
{
    struct network_lane *lane = lane_of(driver);
    const struct link *link = (struct link *)base;
    unsigned working = lane->nic->nic.ports_up & ~lane->network->dead_planes;

    lane->nic->frames_sent[link->port] += count;
    pthread_mutex_lock(&lane->network->mutex);
    if (link->peer && (working & link->peer->nic.ports_up) >> link->port & 1) {
        for (unsigned i = 0; i < count; i++)
            deliver(link, &lane->frames[i]);
    }
    pthread_mutex_unlock(&lane->network->mutex);
}

static uint64_t flush(struct mroce_driver *, uint64_t)
{
    return UINT64_MAX;
}

static unsigned receive(struct mroce_driver *driver, const struct mroce_arrival **arrivals)
{
    struct network_lane *lane = lane_of(driver);
    struct mroce_address destination;
    unsigned count = 0;

    lane->nic->receive_calls++;
    pthread_mutex_lock(&lane->network->mutex);
    lane->released = lane->taken;
    while (count < BURST && lane->taken != lane->added) {
        const struct parcel *parcel = &lane->inbox[lane->taken++ % INBOX];
        struct mroce_arrival *arrival = &lane->arrivals[count];

        count += mroce_envelope_read(parcel->bytes, parcel->length, MROCE_ENCAP_UDP, MROCE_UDP_PORT,
                                     arrival, &destination);
        arrival->port = parcel->port;
    }
    pthread_mutex_unlock(&lane->network->mutex);
    *arrivals = lane->arrivals;
    return count;
}

static bool arm(struct mroce_driver *driver, bool armed)
{
    struct network_lane *lane = lane_of(driver);

    lane->nic->arm_calls++;
    pthread_mutex_lock(&lane->network->mutex);
    lane->armed = armed;
    pthread_mutex_unlock(&lane->network->mutex);
    return !lane->nic->cannot_interrupt;
}

static void close_lane(struct mroce_driver *driver)
{
    struct network_lane *lane = lane_of(driver);

    pthread_mutex_lock(&lane->network->mutex);
    for (unsigned i = 0; i < NETWORK_LANES; i++) {
        if (lane->nic->lanes[i] == lane)
            lane->nic->lanes[i] = NULL;
    }
    pthread_mutex_unlock(&lane->network->mutex);
    if (driver->epoll_fd >= 0) {
        close(lane->doorbell);
        close(driver->epoll_fd);
    }
    free(lane);
}

static const struct mroce_driver_ops ops = {now,   open_link, close_link, reserve,   transmit,
                                            flush, receive,   arm,        close_lane};

static struct network_lane *open_lane(struct network *network, struct network_nic *nic,
                                      bool sleepable)
{
    struct network_lane *lane = calloc(1, sizeof(*lane));

    ck_assert_ptr_nonnull(lane);
    lane->driver = (struct mroce_driver){&ops, &nic->nic, -1};
    lane->network = network;
    lane->nic = nic;
    for (unsigned i = 0; i < BURST; i++)
        lane->frames[i].bytes = lane->buffers[i];
    if (sleepable) {
        lane->driver.epoll_fd = epoll_create1(0);
        lane->doorbell = eventfd(0, EFD_NONBLOCK);
        ck_assert_int_eq(epoll_ctl(lane->driver.epoll_fd, EPOLL_CTL_ADD, lane->doorbell,
                                   &(struct epoll_event){.events = EPOLLIN | EPOLLET}),
                         0);
    }
    return lane;
}

void network_plug(struct network *network, unsigned host, const struct mroce_driver_config *config,
                  bool sleepable, struct mroce_driver **lanes)
{
    struct network_nic *nic = &network->nics[host];

    nic->nic.port_count = config->port_count;
    nic->nic.udp_port = MROCE_UDP_PORT;
    nic->nic.mtu = config->mtu;
    nic->nic.numa_node = 0;
    nic->nic.ports_up = (uint16_t)((1U << config->port_count) - 1);
    for (unsigned port = 0; port < config->port_count; port++)
        nic->nic.addresses[port] = network_address(host, port);
    nic->lane_count = config->lane_count;
    for (unsigned i = 0; i < config->lane_count; i++) {
        nic->lanes[i] = open_lane(network, nic, sleepable);
        lanes[i] = &nic->lanes[i]->driver;
    }
}

void network_delay_links(struct network *network, unsigned host, unsigned refusals)
{
    struct network_nic *nic = &network->nics[host];

    nic->stopped_clock = now(&nic->lanes[0]->driver);
    nic->refusals = refusals;
}

void network_set_ports(struct network *network, unsigned host, uint16_t up)
{
    struct network_nic *nic = &network->nics[host];

    nic->nic.ports_up = up;
    for (unsigned i = 0; i < nic->lane_count; i++)
        eventfd_write(nic->lanes[i]->doorbell, 1);
}
