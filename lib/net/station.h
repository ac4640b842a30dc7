/*
 * One Ethernet port as an IP host: ARP, IPv6 neighbour discovery, a gateway and ICMP.
 *
 * A station does no I/O and reads no clock. Calls on it, bar mroce_ip_route_status, come from one
 * thread at a time. Only the UDP encapsulation needs one: in the others a GID spells out its MAC.
 */
#ifndef MROCE_NET_STATION_H
#define MROCE_NET_STATION_H

#include "wire/address.h"

#include <stdatomic.h>
#include <stddef.h>

enum {
    MROCE_STATION_MAX_ROUTES = 65536,
    MROCE_STATION_FRAME_MAX = 9216,
};

struct mroce_station_config {
    struct mroce_prefix address;
    struct mroce_address gateway; /* unset: every address is sought on the link */
    struct mroce_mac mac;
    uint16_t vlan; /* 0 for none */
    uint16_t udp_port;

    /* Neither callback may call the station. */
    void *context;
    /* Sends a copy of a frame, or drops it. Only the answer to a large ping exceeds 128 bytes. */
    void (*send)(void *context, const uint8_t *frame, size_t length);
    /* The station's state or the status of some route has changed. May be NULL. */
    void (*changed)(void *context);
};

enum mroce_station_state {
    MROCE_STATION_PROBING,  /* asking whether the address is free, for 30 ms */
    MROCE_STATION_READY,    /* nobody objected */
    MROCE_STATION_CONFLICT, /* another station has the address; this one stays silent for good */
};

enum mroce_ip_route_state {
    MROCE_IP_ROUTE_RESOLVING,   /* hold frames back; lasts a second at most */
    MROCE_IP_ROUTE_READY,       /* send frames to `mac` */
    MROCE_IP_ROUTE_UNREACHABLE, /* discard frames; the station keeps asking */
};

struct mroce_ip_route_status {
    struct mroce_mac mac;   /* the next hop's */
    uint16_t state : 2;     /* enum mroce_ip_route_state */
    uint16_t path_mtu : 14; /* the IP MTU in a router's recent "packet too big", or 0 */
};

/* The way to one remote address, shared by all who opened it. */
struct mroce_ip_route {
    _Atomic struct mroce_ip_route_status status;
};

/* One load, safe from any thread while the route is open. */
static inline struct mroce_ip_route_status mroce_ip_route_status(struct mroce_ip_route *route)
{
    return atomic_load_explicit(&route->status, memory_order_relaxed);
}

struct mroce_station;

/* Returns NULL when memory runs out. Probing begins at the first tick. */
struct mroce_station *mroce_station_create(const struct mroce_station_config *config);
/* Frees the routes still open too. */
void mroce_station_destroy(struct mroce_station *station);

/*
 * Takes any frame that is not MetaRoCE, whatever its bytes. The port must let broadcasts and IPv6
 * multicasts in.
 */
void mroce_station_input(struct mroce_station *station, const uint8_t *frame, size_t length,
                         uint64_t now);

/*
 * Sends what is due and returns when to call it again, or UINT64_MAX. Any other call may bring that
 * time forward, so tick after it. An early tick costs next to nothing.
 */
uint64_t mroce_station_tick(struct mroce_station *station, uint64_t now);

/* The port's link has come back: announces the address and asks for missing neighbours at once. */
void mroce_station_link_up(struct mroce_station *station, uint64_t now);

/* On a conflict, `rival` (which may be NULL) receives the other station's MAC. */
enum mroce_station_state mroce_station_state(const struct mroce_station *station,
                                             struct mroce_mac *rival);

/*
 * Returns NULL with errno: ENETUNREACH for an address of the other family or of no single station,
 * ENOBUFS past MROCE_STATION_MAX_ROUTES addresses, or ENOMEM.
 */
struct mroce_ip_route *mroce_station_open_route(struct mroce_station *station,
                                                const struct mroce_address *remote, uint64_t now);
void mroce_station_close_route(struct mroce_station *station, struct mroce_ip_route *route);

#endif
