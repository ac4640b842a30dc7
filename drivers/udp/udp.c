/* Opening and closing the UDP driver, and its housekeeping. */
#include "udp/udp.h"

#include "clock.h"
#include "failure.h"
#include "udp/lane.h"
#include "udp/lookup.h"
#include "wire/ip.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_SOURCE_SOCKETS = 1024,
    DESCRIPTOR_SHARE = 8, /* we take an eighth of the program's descriptors at most */
    RETRY_NS = 50000,
    CLOSING_NS = 20000000,
    PORT_CHECK_NS = 20000000,
};

static uint64_t udp_now(struct mroce_driver *)
{
    return mroce_clock_ns(CLOCK_MONOTONIC);
}

static uint16_t all_ports(const struct mroce_nic *nic)
{
    return (uint16_t)((1U << nic->port_count) - 1);
}

/* Running out of descriptors to ask with must not take every plane down. */
static bool may_be_up(unsigned index)
{
    struct mroce_interface interface;

    return !mroce_interface_read(index, &interface) || interface.has_carrier;
}

/* A sleeping lane has no use for the news of a failure, so only a recovery is waited for. */
static uint64_t check_ports(struct mroce_udp_lane *lane, uint64_t now)
{
    struct mroce_udp_nic *nic = mroce_udp_nic_of(lane);

    if (now >= lane->next_port_check) {
        uint16_t up = 0;

        for (unsigned port = 0; port < nic->base.port_count; port++)
            up |= may_be_up(nic->interfaces[port]) << port;
        nic->base.ports_up = up;
        lane->next_port_check = now + PORT_CHECK_NS;
    }
    if (lane->ports_reported != nic->base.ports_up) {
        lane->ports_reported = nic->base.ports_up;
        return now;
    }
    return lane->ports_reported == all_ports(&nic->base) ? UINT64_MAX : lane->next_port_check;
}

/* Asks for another call at once when there is news, lest the engine sleep on work it could do. */
static uint64_t udp_flush(struct mroce_driver *driver, uint64_t now)
{
    struct mroce_udp_lane *lane = (struct mroce_udp_lane *)driver;
    uint64_t deadline = driver->nic->port_count > 1 ? check_ports(lane, now) : UINT64_MAX;

    if (mroce_udp_retry(lane, false))
        return now;
    return LIST_EMPTY(&lane->blocked) ? deadline : MROCE_MIN(deadline, now + RETRY_NS);
}

static bool watch(const struct mroce_udp_lane *lane, unsigned port, int operation)
{
    struct epoll_event event = {.events = EPOLLET | (lane->is_armed ? EPOLLIN : 0)};

    return epoll_ctl(lane->driver.epoll_fd, operation, lane->ports[port].receive_fd, &event) == 0;
}

static bool udp_arm(struct mroce_driver *driver, bool armed)
{
    struct mroce_udp_lane *lane = (struct mroce_udp_lane *)driver;

    if (lane->is_armed == armed)
        return true;
    lane->is_armed = armed;
    for (unsigned port = 0; port < driver->nic->port_count; port++)
        watch(lane, port, EPOLL_CTL_MOD);
    return true;
}

/* It may be only partly open. */
static void destroy_lane(struct mroce_driver *driver)
{
    struct mroce_udp_lane *lane = (struct mroce_udp_lane *)driver;

    for (unsigned port = 0; port < driver->nic->port_count; port++) {
        if (lane->ports[port].receive_fd >= 0)
            close(lane->ports[port].receive_fd);
        if (lane->ports[port].sources)
            mroce_sources_close(lane->ports[port].sources);
    }
    if (driver->epoll_fd >= 0)
        close(driver->epoll_fd);
    free(lane->inbox);
    free(lane->batch);
    free(lane);
}

static void udp_close(struct mroce_driver *driver)
{
    struct mroce_udp_lane *lane = (struct mroce_udp_lane *)driver;
    struct mroce_udp_nic *nic = mroce_udp_nic_of(lane);
    uint64_t deadline = udp_now(driver) + CLOSING_NS;

    while (!LIST_EMPTY(&lane->blocked)) {
        nanosleep(&(struct timespec){.tv_nsec = RETRY_NS}, NULL);
        mroce_udp_retry(lane, udp_now(driver) >= deadline);
    }
    destroy_lane(driver);
    if (--nic->open_lanes == 0)
        free(nic);
}

static const struct mroce_driver_ops udp_ops = {
    .now = udp_now,
    .open_link = mroce_udp_open_link,
    .close_link = mroce_udp_close_link,
    .reserve = mroce_udp_reserve,
    .transmit = mroce_udp_transmit,
    .flush = udp_flush,
    .receive = mroce_udp_receive,
    .arm = udp_arm,
    .close = udp_close,
};

/* Returns `failure`. */
static int explain(int failure, const struct mroce_nic *nic, unsigned port,
                   char error[MROCE_ERROR_SIZE])
{
    char address[MROCE_ADDRESS_TEXT_SIZE];

    mroce_address_format(&nic->addresses[port], address);
    if (failure == EADDRINUSE)
        return mroce_failure(
            failure, error,
            "address %s is in use: another process has its UDP port %u (`ss -uap sport = %u` "
            "names it); give each process an address of its own",
            address, nic->udp_port, nic->udp_port);
    if (failure == EADDRNOTAVAIL)
        return mroce_failure(failure, error,
                             "address %s is not one of this host's; `ip address` lists them",
                             address);
    return mroce_failure(failure, error, "cannot use address %s with UDP port %u: %s", address,
                         nic->udp_port, strerror(failure));
}

static unsigned source_capacity(const struct mroce_udp_nic *nic)
{
    struct rlimit descriptors = {};

    getrlimit(RLIMIT_NOFILE, &descriptors);
    return (unsigned)MROCE_MIN(descriptors.rlim_cur / DESCRIPTOR_SHARE,
                               (rlim_t)MAX_SOURCE_SOCKETS) /
           (nic->lane_count * nic->base.port_count);
}

/* Returns false with errno. */
static bool open_port(struct mroce_udp_lane *lane, unsigned index)
{
    const struct mroce_udp_nic *nic = mroce_udp_nic_of(lane);
    const struct mroce_address *address = &nic->base.addresses[index];
    unsigned interface = nic->interfaces[index];
    union mroce_sockaddr name = mroce_sockaddr_make(address, nic->base.udp_port, interface);
    struct mroce_udp_port *port = &lane->ports[index];

    port->receive_fd = mroce_socket_open_receiver(&name, lane->index, nic->lane_count);
    if (port->receive_fd < 0 || !watch(lane, index, EPOLL_CTL_ADD))
        return false;
    port->sources = mroce_sources_open(address, interface, source_capacity(nic));
    return port->sources;
}

static int open_ports(struct mroce_udp_lane *lane, char error[MROCE_ERROR_SIZE])
{
    const struct mroce_nic *nic = lane->driver.nic;

    for (unsigned port = 0; port < nic->port_count; port++)
        lane->ports[port].receive_fd = -1;
    lane->driver.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (lane->driver.epoll_fd < 0)
        return explain(errno, nic, 0, error);
    lane->inbox = mroce_udp_inbox_create();
    if (!lane->inbox)
        return explain(ENOMEM, nic, 0, error);
    for (unsigned port = 0; port < nic->port_count; port++) {
        if (!open_port(lane, port))
            return explain(errno, nic, port, error);
    }
    return 0;
}

static int open_lanes(struct mroce_udp_nic *nic, struct mroce_driver **lanes,
                      char error[MROCE_ERROR_SIZE])
{
    unsigned count = 0;
    int failure = 0;

    do {
        struct mroce_udp_lane *lane = malloc(sizeof(*lane));

        if (!lane) {
            failure = explain(ENOMEM, &nic->base, 0, error);
            break;
        }
        *lane = (struct mroce_udp_lane){
            .driver = {&udp_ops, &nic->base}, .index = count, .ports_reported = nic->base.ports_up};
        lanes[count++] = &lane->driver;
        failure = open_ports(lane, error);
    } while (!failure && count < nic->lane_count);
    while (failure && count)
        destroy_lane(lanes[--count]);
    nic->open_lanes = count;
    return failure;
}

/* Lowers the NIC's MTU and speed to what this port has. */
static int survey_port(struct mroce_udp_nic *nic, unsigned port, char error[MROCE_ERROR_SIZE])
{
    const struct mroce_address *address = &nic->base.addresses[port];
    struct mroce_interface interface;
    uint32_t overhead =
        MROCE_PACKET_OVERHEAD + MROCE_UDP_SIZE + (uint32_t)mroce_ip_header_size(address);

    if (mroce_address_is_unset(address))
        return mroce_failure(
            EINVAL, error,
            "the udp driver needs one of this host's addresses, such as address=127.0.0.2");
    nic->interfaces[port] = mroce_interface_of(address);
    if (!nic->interfaces[port] || !mroce_interface_read(nic->interfaces[port], &interface))
        return explain(errno, &nic->base, port, error);
    if (interface.mtu < MROCE_MTU_LEAST + overhead)
        return mroce_failure(
            EMSGSIZE, error,
            "the MTU of %s is %u, and MetaRoCE needs %u: try `ip link set %s mtu 1500`",
            interface.name, interface.mtu, MROCE_MTU_LEAST + overhead, interface.name);
    while (nic->base.mtu + overhead > interface.mtu)
        nic->base.mtu /= 2;
    uint32_t gbps = mroce_interface_gbps(&interface);
    nic->base.port_gbps = MROCE_MIN(nic->base.port_gbps, gbps);
    return 0;
}

static int survey(struct mroce_udp_nic *nic, const struct mroce_driver_config *config,
                  char error[MROCE_ERROR_SIZE])
{
    nic->lane_count = config->lane_count;
    nic->base.port_count = config->port_count;
    nic->base.udp_port = config->udp_port;
    nic->base.mtu = config->mtu;
    nic->base.port_gbps = UINT32_MAX;
    nic->base.numa_node = -1;
    nic->base.ports_up = all_ports(&nic->base);
    for (unsigned port = 0; port < config->port_count; port++) {
        nic->base.addresses[port] = config->ports[port].address.address;
        int failure = survey_port(nic, port, error);
        if (failure)
            return failure;
    }
    if (config->link_gbps)
        nic->base.port_gbps = config->link_gbps;
    return 0;
}

int mroce_udp_open(const struct mroce_driver_config *config, struct mroce_driver **lanes,
                   char error[MROCE_ERROR_SIZE])
{
    if (config->encapsulation != MROCE_ENCAP_UDP)
        return mroce_failure(
            EINVAL, error,
            "the udp driver has only the udp encapsulation; the others need driver=dpdk");
    struct mroce_udp_nic *nic = calloc(1, sizeof(*nic));
    if (!nic)
        return mroce_failure(ENOMEM, error, "out of memory");
    int failure = survey(nic, config, error);
    if (!failure)
        failure = open_lanes(nic, lanes, error);
    if (failure)
        free(nic);
    return failure; /* NOLINT(clang-analyzer-unix.Malloc): the lanes own the NIC. */
}
