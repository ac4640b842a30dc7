#include "sim/nic.h"

#include "wire/random.h"

#include <errno.h>
#include <stdlib.h>

enum {
    NETWORK = 10,  /* host H on plane P is 10.P.0.1 + H, */
    LOCAL_MAC = 2, /* and 02:00 followed by those four bytes */
    DSCP_CLASS_SHIFT = 3,
    TRAFFIC_CLASS_SHIFT = 5,
};

struct sim_nic {
    struct mroce_driver driver;
    struct mroce_nic nic;
    struct mroce_sim_nics *shared;
    struct mroce_sim_world *world;
    struct mroce_sim_socket *sockets; /* one for each plane */
    struct mroce_sim_event *poll;
    unsigned host;

    struct mroce_sim_frame *arrived; /* while `poll` fires */
    struct mroce_arrival arrival;
};

struct sim_link {
    struct mroce_link link;
    struct mroce_sim_port *out;
};

static struct sim_nic *nic_of(struct mroce_driver *driver)
{
    return (struct sim_nic *)driver;
}

static struct mroce_mac mac_of(unsigned host, unsigned plane)
{
    struct mroce_mac mac = {{LOCAL_MAC, 0, NETWORK, (uint8_t)plane}};

    mroce_store16(mac.bytes + 4, (uint16_t)(host + 1));
    return mac;
}

static struct mroce_address address_of(const struct sim_nic *self, unsigned host, unsigned plane)
{
    struct mroce_mac mac = mac_of(host, plane);

    return self->nic.encapsulation == MROCE_ENCAP_UDP ? mroce_address_from_ipv4(mac.bytes + 2)
                                                      : mroce_address_from_mac(&mac);
}

static unsigned host_of(const struct mroce_address *address)
{
    return mroce_load16(address->bytes + sizeof(address->bytes) - 2) - 1U;
}

static uint64_t sim_now(struct mroce_driver *driver)
{
    return mroce_sim_clock_ns(&nic_of(driver)->world->clock);
}

static struct mroce_link *sim_open_link(struct mroce_driver *driver, unsigned port,
                                        const struct mroce_address *remote)
{
    struct sim_nic *self = nic_of(driver);
    unsigned host = host_of(remote);
    const struct mroce_endpoints endpoints = {
        .encapsulation = self->nic.encapsulation,
        .source_mac = mac_of(self->host, port),
        .destination_mac = mac_of(host, port),
        .source = self->nic.addresses[port],
        .destination = address_of(self, host, port),
        .udp_port = self->nic.udp_port,
    };

    if (host >= self->shared->fabric->network->hosts ||
        !mroce_address_equal(remote, &endpoints.destination)) {
        errno = EHOSTUNREACH;
        return NULL;
    }
    struct sim_link *link = calloc(1, sizeof(*link));
    if (!link)
        return NULL;
    mroce_envelope_prepare(&link->link.envelope, &endpoints);
    link->out = self->sockets[port].out;
    return &link->link;
}

static void sim_close_link(struct mroce_driver *, struct mroce_link *link)
{
    free(link);
}

/*
 * The queue is counted in time, so that small frames fill it no sooner than they should. A full
 * port asks for a poll when one frame's time is left.
 */
static unsigned sim_reserve(struct mroce_driver *driver, struct mroce_link *link,
                            struct mroce_frame **frames)
{
    struct sim_nic *self = nic_of(driver);
    struct mroce_sim_port *out = ((struct sim_link *)link)->out;
    struct mroce_sim_clock *clock = &self->world->clock;

    mroce_sim_port_update(out);
    uint64_t frame_time = mroce_sim_port_duration(out, self->nic.mtu + MROCE_FRAME_OVERHEAD);
    uint64_t drained =
        MROCE_MAX(out->idle_from, clock->now) +
        mroce_sim_port_duration(out, out->waiting_bytes[false] + out->waiting_bytes[true]);
    uint64_t queued = (drained - clock->now) / frame_time;

    if (queued >= MROCE_SIM_NIC_BURST) {
        mroce_sim_clock_schedule(clock, self->poll, drained - frame_time);
        return 0;
    }
    unsigned room = MROCE_SIM_NIC_BURST - (unsigned)queued;
    for (unsigned i = 0; i < room; i++)
        self->shared->lent[i].bytes = self->shared->outgoing[i];
    *frames = self->shared->lent;
    return room;
}

static bool read_envelope(const struct sim_nic *self, const uint8_t *bytes, size_t length,
                          struct mroce_arrival *arrival, struct mroce_address *destination)
{
    return mroce_envelope_read(bytes, length, self->nic.encapsulation, self->nic.udp_port, arrival,
                               destination);
}

/* Reads the headers once, for every switch on the way. */
static bool classify(const struct sim_nic *self, struct mroce_sim_frame *frame)
{
    struct mroce_arrival headers;
    struct mroce_address destination;
    int urgent_dscp = self->shared->urgent_dscp;

    if (!read_envelope(self, frame->bytes, frame->length, &headers, &destination) ||
        host_of(&destination) >= self->shared->fabric->network->hosts)
        return false;
    frame->host = (uint16_t)host_of(&destination);
    frame->hash = (uint32_t)mroce_mix((uint64_t)host_of(&headers.source) << 32 |
                                      (uint64_t)frame->host << 16 | headers.marks.entropy);
    frame->urgent = urgent_dscp >= 0 && headers.marks.traffic_class >> TRAFFIC_CLASS_SHIFT ==
                                            urgent_dscp >> DSCP_CLASS_SHIFT;
    return true;
}

static void sim_transmit(struct mroce_driver *driver, struct mroce_link *link, unsigned count)
{
    struct sim_nic *self = nic_of(driver);
    const struct mroce_frame *lent = self->shared->lent;

    for (unsigned i = 0; i < count; i++) {
        struct mroce_sim_frame *frame =
            mroce_sim_frame_new(&self->world->pool, lent[i].bytes, lent[i].length);

        if (frame && classify(self, frame))
            mroce_sim_port_send(((struct sim_link *)link)->out, frame);
        else if (frame)
            mroce_sim_frame_free(&self->world->pool, frame);
    }
}

static uint64_t sim_flush(struct mroce_driver *, uint64_t)
{
    return UINT64_MAX;
}

static unsigned sim_receive(struct mroce_driver *driver, const struct mroce_arrival **arrivals)
{
    struct sim_nic *self = nic_of(driver);
    const struct mroce_sim_frame *frame = self->arrived;
    struct mroce_address destination;

    self->arrived = NULL;
    *arrivals = &self->arrival;
    return frame && read_envelope(self, mroce_sim_frame_bytes(frame, self->shared->incoming),
                                  frame->length, &self->arrival, &destination);
}

static bool sim_arm(struct mroce_driver *, bool)
{
    return true;
}

static void sim_close(struct mroce_driver *driver)
{
    free(driver);
}

static void accept_frame(struct mroce_sim_node *node, struct mroce_sim_frame *frame)
{
    struct mroce_sim_socket *socket = (struct mroce_sim_socket *)node;
    struct sim_nic *self = socket->owner;

    self->arrived = frame;
    self->arrival.port = (uint8_t)(socket - self->sockets);
    self->poll->fire(self->poll->owner);
    self->arrived = NULL;
    mroce_sim_frame_free(&self->world->pool, frame);
}

static uint16_t ports_with_carrier(const struct sim_nic *self)
{
    unsigned ports = 0;

    for (unsigned port = 0; port < self->nic.port_count; port++)
        ports |= (unsigned)(self->sockets[port].out->state != MROCE_SIM_DOWN) << port;
    return (uint16_t)ports;
}

static void check_carrier(void *owner)
{
    struct sim_nic *self = owner;
    uint16_t ports = ports_with_carrier(self);

    if (atomic_exchange(&self->nic.ports_up, ports) != ports)
        mroce_sim_clock_schedule(&self->world->clock, self->poll, 0);
}

static const struct mroce_driver_ops sim_ops = {
    .now = sim_now,
    .open_link = sim_open_link,
    .close_link = sim_close_link,
    .reserve = sim_reserve,
    .transmit = sim_transmit,
    .flush = sim_flush,
    .receive = sim_receive,
    .arm = sim_arm,
    .close = sim_close,
};

struct mroce_driver *mroce_sim_nic_open(struct mroce_sim_nics *nics, unsigned host,
                                        struct mroce_sim_event *poll)
{
    struct sim_nic *self = malloc(sizeof(*self));

    if (!self)
        return NULL;
    *self = (struct sim_nic){
        .driver = {.ops = &sim_ops, .nic = &self->nic, .epoll_fd = -1},
        .nic = {.port_count = nics->fabric->network->planes,
                .encapsulation = nics->config->encapsulation,
                .udp_port = nics->config->udp_port,
                .mtu = nics->config->mtu,
                .port_gbps = nics->fabric->network->link_gbps,
                .numa_node = -1},
        .shared = nics,
        .world = &nics->fabric->world,
        .sockets = mroce_sim_fabric_socket(nics->fabric, host, 0),
        .poll = poll,
        .host = host,
    };
    for (unsigned port = 0; port < self->nic.port_count; port++) {
        self->nic.addresses[port] = address_of(self, host, port);
        self->sockets[port].node.accept = accept_frame;
        self->sockets[port].owner = self;
        self->sockets[port].carrier_changed = check_carrier;
    }
    self->nic.ports_up = ports_with_carrier(self);
    return &self->driver;
}
