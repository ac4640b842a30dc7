/*
 * The one interface between the engine and a network.
 *
 * A driver is one lane of a NIC: a transmit and a receive queue on every port. Calls on a lane
 * come from one thread at a time, though not always the same one, and none of them blocks.
 */
#ifndef MROCE_DRIVER_H
#define MROCE_DRIVER_H

#include "wire/envelope.h"
#include "wire/packet.h"

#include <stdatomic.h>

enum {
    MROCE_MAX_LANES = 16,
    MROCE_MTU_LEAST = 256,
    MROCE_ERROR_SIZE = 512,
    MROCE_FRAME_OVERHEAD = MROCE_ENVELOPE_MAX + MROCE_PACKET_OVERHEAD,
};

struct mroce_port_config {
    struct mroce_prefix address;
    struct mroce_address gateway; /* unset for none */
    uint16_t vlan;
    char device[256]; /* a PCI address or vdev arguments */
};

struct mroce_driver_config {
    unsigned port_count;
    struct mroce_port_config ports[MROCE_MAX_PORTS];
    enum mroce_encapsulation encapsulation;
    uint16_t udp_port;
    uint32_t mtu;       /* the largest RDMA MTU wanted */
    uint32_t link_gbps; /* overrides what the ports report; 0 does not */
    unsigned lane_count;
    char eal[512]; /* further arguments for DPDK's EAL */
};

/* What all lanes share. Only `ports_up` changes after opening. */
struct mroce_nic {
    unsigned port_count;
    struct mroce_address addresses[MROCE_MAX_PORTS];
    enum mroce_encapsulation encapsulation;
    uint16_t udp_port;
    uint32_t mtu;       /* the largest RDMA MTU that every port carries */
    uint32_t port_gbps; /* 0 where there is no true link speed */
    int numa_node;      /* -1 for any */
    _Atomic uint16_t ports_up;
};

/* The way from one local port to one remote address. Drivers extend it. */
struct mroce_link {
    struct mroce_envelope envelope;
    uint32_t path_mtu; /* the IP MTU of a path that has refused a frame as too big, or 0 */
};

/* A transmit buffer of at least the NIC's `mtu` + MROCE_FRAME_OVERHEAD bytes. */
struct mroce_frame {
    uint8_t *bytes;
    uint32_t length;
};

/*
 * Call before filling frames[next]. The start of a later one may be in another core's cache, and a
 * CPU drops prefetches that come all at once. A lone packet and its ack would only wait for them.
 */
static inline void mroce_frames_look_ahead(const struct mroce_frame *frames, unsigned next,
                                           unsigned lent)
{
    constexpr unsigned first = 2;
    constexpr unsigned ahead = 4;

    if (next < first || next + ahead >= lent)
        return;
    __builtin_prefetch(frames[next + ahead].bytes, 1);
    __builtin_prefetch(frames[next + ahead].bytes + MROCE_CACHE_LINE, 1);
}

struct mroce_driver;

struct mroce_driver_ops {
    /* Nanoseconds that never go back. Safe from any thread at any time. */
    uint64_t (*now)(struct mroce_driver *driver);

    /*
     * Returns at once, while the way may still be being found. NULL, with errno, means that it
     * never can be. A link to one of the NIC's own addresses delivers to the NIC.
     */
    struct mroce_link *(*open_link)(struct mroce_driver *driver, unsigned port,
                                    const struct mroce_address *remote);
    /* Frames already transmitted on the link still leave. */
    void (*close_link)(struct mroce_driver *driver, struct mroce_link *link);

    /*
     * Lends empty frames that the link is sure to accept, until the next call on this lane. None
     * is back-pressure: the link is full or still coming up. A link whose peer is gone lends
     * frames and discards them.
     */
    unsigned (*reserve)(struct mroce_driver *driver, struct mroce_link *link,
                        struct mroce_frame **frames);
    /* Takes the first `count` of the frames just lent. They may wait for `flush`. */
    void (*transmit)(struct mroce_driver *driver, struct mroce_link *link, unsigned count);
    /*
     * Pushes waiting frames out and does the driver's housekeeping. Returns when to call it again
     * at the latest, or UINT64_MAX. With nothing to do it costs next to nothing.
     * After `reserve` has lent nothing, it returns `now` once there is room again.
     */
    uint64_t (*flush)(struct mroce_driver *driver, uint64_t now);

    /*
     * A burst of packets for this lane's QPs (mroce_lane_of_qp), valid until the next `receive`.
     * Every other call may be made while they are in use.
     */
    unsigned (*receive)(struct mroce_driver *driver, const struct mroce_arrival **arrivals);

    /*
     * While armed, an arrival makes `epoll_fd` ready; packets that came earlier may not, so call
     * `receive` after arming. Returns false if some port cannot interrupt and must be polled.
     */
    bool (*arm)(struct mroce_driver *driver, bool armed);

    /* Sends what it still holds, within a short bound. The last lane to close frees the NIC. */
    void (*close)(struct mroce_driver *driver);
};

struct mroce_driver {
    const struct mroce_driver_ops *ops;
    struct mroce_nic *nic;
    /*
     * An epoll set of edge-triggered descriptors that need no reading, or -1 on virtual time. The
     * engine sleeps on it and may add its own. It is also made ready when a link comes up or
     * `ports_up` changes, armed or not.
     */
    int epoll_fd;
};

/* Fills `config->lane_count` lanes. Returns 0, or an errno with the cause and its cure in `error`.
 */
typedef int mroce_driver_open_fn(const struct mroce_driver_config *config,
                                 struct mroce_driver **lanes, char error[MROCE_ERROR_SIZE]);

#endif
