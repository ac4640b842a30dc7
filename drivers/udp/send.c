/*
 * Frames are built whole, as for any driver, but the kernel writes the outer headers: an envelope
 * only tells us the marks. Each run of like packets leaves in one system call (UDP GSO).
 */
#include "udp/lane.h"

#include "wire/ip.h"

#include <errno.h>
#include <netinet/udp.h>
#include <stdlib.h>

enum {
    BATCH_FRAMES = 64, /* also the most segments that every kernel takes */
    RUN_BYTES_MAX = UINT16_MAX - MROCE_IPV6_SIZE - MROCE_UDP_SIZE,
};

struct mroce_udp_batch {
    unsigned sent, count;
    struct mroce_frame frames[BATCH_FRAMES];
    alignas(MROCE_CACHE_LINE) uint8_t storage[];
};

struct mroce_udp_link {
    struct mroce_link base;
    union mroce_sockaddr remote;
    unsigned port;
    bool lacks_gso, is_closed;
    struct mroce_udp_batch *backlog; /* while a socket is full; the link is then in `blocked` */
    LIST_ENTRY(mroce_udp_link) entry;
};

struct run {
    struct mroce_marks marks;
    unsigned count;
    struct iovec packets[BATCH_FRAMES];
};

static struct mroce_udp_batch *create_batch(uint32_t mtu)
{
    size_t stride =
        (mtu + MROCE_FRAME_OVERHEAD + MROCE_CACHE_LINE - 1) / MROCE_CACHE_LINE * MROCE_CACHE_LINE;
    struct mroce_udp_batch *batch =
        aligned_alloc(MROCE_CACHE_LINE, sizeof(*batch) + BATCH_FRAMES * stride);

    for (size_t i = 0; batch && i < BATCH_FRAMES; i++)
        batch->frames[i].bytes = batch->storage + i * stride;
    return batch;
}

static struct mroce_arrival unwrap(const struct mroce_frame *frame, uint16_t udp_port)
{
    struct mroce_arrival packet = {};
    struct mroce_address destination;

    mroce_envelope_read(frame->bytes, frame->length, MROCE_ENCAP_UDP, udp_port, &packet,
                        &destination);
    return packet;
}

/* A run may reach the peer's sockets in one piece, so it must be for one lane. */
static bool goes_the_same_way(const struct mroce_arrival *a, const struct mroce_arrival *b)
{
    return a->marks.entropy == b->marks.entropy &&
           a->marks.traffic_class == b->marks.traffic_class &&
           mroce_lane_of_qp(mroce_packet_destination_qp(a->packet), MROCE_MAX_LANES) ==
               mroce_lane_of_qp(mroce_packet_destination_qp(b->packet), MROCE_MAX_LANES);
}

/* All packets of a run have one size, but the last may be shorter. */
static void gather(const struct mroce_frame *frames, unsigned count, uint16_t udp_port,
                   struct run *run)
{
    const struct mroce_arrival first = unwrap(frames, udp_port);
    size_t total = first.size;

    run->marks = first.marks;
    run->packets[0] = (struct iovec){(void *)first.packet, first.size};
    for (run->count = 1; run->count < count;) {
        const struct mroce_arrival next = unwrap(&frames[run->count], udp_port);

        total += next.size;
        if (next.size > first.size || total > RUN_BYTES_MAX || !goes_the_same_way(&first, &next))
            return;
        run->packets[run->count++] = (struct iovec){(void *)next.packet, next.size};
        if (next.size < first.size)
            return;
    }
}

static void add_option(struct msghdr *message, int level, int type, const void *value, size_t size)
{
    struct cmsghdr *option = (void *)((char *)message->msg_control + message->msg_controllen);

    *option = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(CMSG_DATA(option), value, size);
    message->msg_controllen += CMSG_SPACE(size);
}

/* Returns 0 or an errno. */
static int send_run(int fd, struct mroce_udp_link *link, struct run *run)
{
    alignas(struct cmsghdr) char options[CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(uint16_t))] = {
        0};
    int traffic_class = run->marks.traffic_class;
    uint16_t segment_size = (uint16_t)run->packets[0].iov_len;
    struct msghdr message = {
        .msg_name = &link->remote,
        .msg_namelen = sizeof(link->remote),
        .msg_iov = run->packets,
        .msg_iovlen = run->count,
        .msg_control = options,
    };

    if (mroce_sockaddr_is_ipv4(&link->remote))
        add_option(&message, IPPROTO_IP, IP_TOS, &traffic_class, sizeof(traffic_class));
    else
        add_option(&message, IPPROTO_IPV6, IPV6_TCLASS, &traffic_class, sizeof(traffic_class));
    if (run->count > 1)
        add_option(&message, SOL_UDP, UDP_SEGMENT, &segment_size, sizeof(segment_size));
    return sendmsg(fd, &message, 0) < 0 ? errno : 0;
}

static void note_path_mtu(const struct mroce_udp_lane *lane, struct mroce_udp_link *link)
{
    const struct mroce_udp_nic *nic = mroce_udp_nic_of(lane);
    union mroce_sockaddr local =
        mroce_sockaddr_make(&nic->base.addresses[link->port], 0, nic->interfaces[link->port]);

    link->base.path_mtu = mroce_socket_path_mtu(&local, &link->remote);
}

/* Returns false if the socket is full. Any other failure is a loss, as on a wire. */
static bool deliver(const struct mroce_udp_lane *lane, struct mroce_udp_link *link, struct run *run,
                    uint64_t now)
{
    int fd = mroce_sources_get(lane->ports[link->port].sources, run->marks.entropy, now);
    int failure = send_run(fd, link, run);

    /* Either the route cannot segment, as with no checksum offload, or a segment is too big. */
    if (run->count > 1 && (failure == EIO || failure == EINVAL)) {
        run->count = 1;
        failure = send_run(fd, link, run);
        link->lacks_gso = !failure;
    }
    if (failure == EMSGSIZE)
        note_path_mtu(lane, link);
    return failure != EAGAIN;
}

/* Returns whether the whole batch has left. */
static bool send_batch(struct mroce_udp_lane *lane, struct mroce_udp_link *link,
                       struct mroce_udp_batch *batch)
{
    uint64_t now = lane->driver.ops->now(&lane->driver);
    struct run run;

    for (; batch->sent < batch->count; batch->sent += run.count) {
        gather(batch->frames + batch->sent, link->lacks_gso ? 1 : batch->count - batch->sent,
               lane->driver.nic->udp_port, &run);
        if (!deliver(lane, link, &run, now))
            return false;
    }
    return true;
}

struct mroce_link *mroce_udp_open_link(struct mroce_driver *driver, unsigned port,
                                       const struct mroce_address *remote)
{
    const struct mroce_udp_nic *nic = mroce_udp_nic_of((struct mroce_udp_lane *)driver);
    const struct mroce_endpoints endpoints = {
        .source = nic->base.addresses[port],
        .destination = *remote,
        .udp_port = nic->base.udp_port,
    };

    if (!mroce_address_can_reach(&endpoints.source, remote)) {
        errno = ENETUNREACH;
        return NULL;
    }
    struct mroce_udp_link *link = calloc(1, sizeof(*link));
    if (!link)
        return NULL;
    mroce_envelope_prepare(&link->base.envelope, &endpoints);
    link->remote = mroce_sockaddr_make(remote, endpoints.udp_port, nic->interfaces[port]);
    link->port = port;
    return &link->base;
}

void mroce_udp_close_link(struct mroce_driver *, struct mroce_link *base)
{
    struct mroce_udp_link *link = (struct mroce_udp_link *)base;

    link->is_closed = true;
    if (!link->backlog)
        free(link);
}

static void unblock(struct mroce_udp_link *link)
{
    LIST_REMOVE(link, entry);
    free(link->backlog);
    link->backlog = NULL;
}

unsigned mroce_udp_reserve(struct mroce_driver *driver, struct mroce_link *base,
                           struct mroce_frame **frames)
{
    struct mroce_udp_lane *lane = (struct mroce_udp_lane *)driver;

    if (((struct mroce_udp_link *)base)->backlog)
        return 0;
    if (!lane->batch)
        lane->batch = create_batch(driver->nic->mtu);
    if (!lane->batch)
        return 0;
    *frames = lane->batch->frames;
    return BATCH_FRAMES;
}

void mroce_udp_transmit(struct mroce_driver *driver, struct mroce_link *base, unsigned count)
{
    struct mroce_udp_lane *lane = (struct mroce_udp_lane *)driver;
    struct mroce_udp_link *link = (struct mroce_udp_link *)base;

    if (!count)
        return;
    lane->batch->sent = 0;
    lane->batch->count = count;
    if (send_batch(lane, link, lane->batch))
        return;
    /* The link keeps the batch, and other links get a new one. */
    link->backlog = lane->batch;
    lane->batch = NULL;
    LIST_INSERT_HEAD(&lane->blocked, link, entry);
}

bool mroce_udp_retry(struct mroce_udp_lane *lane, bool is_last_chance)
{
    struct mroce_udp_link *next;
    bool has_room = false;

    for (struct mroce_udp_link *link = LIST_FIRST(&lane->blocked); link; link = next) {
        next = LIST_NEXT(link, entry);
        if (!send_batch(lane, link, link->backlog) && !is_last_chance)
            continue;
        unblock(link);
        has_room = true;
        if (link->is_closed)
            free(link);
    }
    return has_room;
}
