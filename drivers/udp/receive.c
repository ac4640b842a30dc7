/* The kernel hands over a run of like packets as one datagram (UDP GRO), which we cut up in place.
 */
#include "udp/lane.h"

#include <netinet/udp.h>
#include <stdlib.h>

enum {
    MAX_DATAGRAMS = 16,
    MAX_SEGMENTS = 128, /* the kernel's limit */
    DATAGRAM_BYTES = 1 << 16,
    BURST_BYTES = 128 << 10, /* enough to make a call worth it, and little enough to ack promptly */
};

struct datagram {
    union mroce_sockaddr source;
    struct iovec buffer;
    alignas(struct cmsghdr) char options[2 * CMSG_SPACE(sizeof(int))];
};

struct mroce_udp_inbox {
    unsigned wanted; /* datagrams in a burst, judged by the size of the last */
    unsigned next_port;
    unsigned arrival_count;
    struct mmsghdr messages[MAX_DATAGRAMS];
    struct datagram datagrams[MAX_DATAGRAMS];
    struct mroce_arrival arrivals[MAX_DATAGRAMS * MAX_SEGMENTS];
    alignas(MROCE_CACHE_LINE) uint8_t storage[MAX_DATAGRAMS][DATAGRAM_BYTES];
};

/* The kernel overwrites the lengths of each message that it fills. */
static void prepare_message(struct mroce_udp_inbox *inbox, unsigned index)
{
    struct datagram *datagram = &inbox->datagrams[index];

    datagram->buffer = (struct iovec){inbox->storage[index], DATAGRAM_BYTES};
    inbox->messages[index].msg_hdr = (struct msghdr){
        .msg_name = &datagram->source,
        .msg_namelen = sizeof(datagram->source),
        .msg_iov = &datagram->buffer,
        .msg_iovlen = 1,
        .msg_control = datagram->options,
        .msg_controllen = sizeof(datagram->options),
    };
}

struct mroce_udp_inbox *mroce_udp_inbox_create(void)
{
    struct mroce_udp_inbox *inbox = aligned_alloc(alignof(struct mroce_udp_inbox), sizeof(*inbox));

    if (!inbox)
        return NULL;
    inbox->wanted = MAX_DATAGRAMS;
    inbox->next_port = 0;
    for (unsigned i = 0; i < MAX_DATAGRAMS; i++)
        prepare_message(inbox, i);
    return inbox;
}

static int option_value(const struct cmsghdr *option)
{
    int value;

    memcpy(&value, CMSG_DATA(option), sizeof(value));
    return value;
}

static void read_options(struct msghdr *message, struct mroce_arrival *arrival)
{
    for (struct cmsghdr *option = CMSG_FIRSTHDR(message); option;
         option = CMSG_NXTHDR(message, option)) {
        if (option->cmsg_level == SOL_UDP && option->cmsg_type == UDP_GRO)
            arrival->size = (uint16_t)option_value(option);
        else if (option->cmsg_level == IPPROTO_IP && option->cmsg_type == IP_TOS)
            arrival->marks.traffic_class = *CMSG_DATA(option);
        else if (option->cmsg_level == IPPROTO_IPV6 && option->cmsg_type == IPV6_TCLASS)
            arrival->marks.traffic_class = (uint8_t)option_value(option);
    }
}

/* GRO can merge two QPs' packets if they share a source port. The stray is sent again. */
static bool is_for_lane(const struct mroce_udp_lane *lane, const struct mroce_arrival *arrival)
{
    unsigned lane_count = mroce_udp_nic_of(lane)->lane_count;

    return lane_count == 1 || arrival->size < MROCE_BASE_SIZE ||
           mroce_lane_of_qp(mroce_packet_destination_qp(arrival->packet), lane_count) ==
               lane->index;
}

static void split(const struct mroce_udp_lane *lane, unsigned port, unsigned index)
{
    struct mroce_udp_inbox *inbox = lane->inbox;
    const union mroce_sockaddr *source = &inbox->datagrams[index].source;
    size_t left = inbox->messages[index].msg_len;
    struct mroce_arrival arrival = {
        .packet = inbox->storage[index],
        .size = (uint16_t)left,
        .marks.entropy = ntohs(source->ipv4.sin_port), /* at the same offset in both families */
        .port = (uint8_t)port,
        .source = mroce_sockaddr_address(source),
    };

    read_options(&inbox->messages[index].msg_hdr, &arrival);
    for (unsigned i = 0; left && i < MAX_SEGMENTS; i++) {
        arrival.size = (uint16_t)MROCE_MIN(left, arrival.size);
        if (is_for_lane(lane, &arrival))
            inbox->arrivals[inbox->arrival_count++] = arrival;
        arrival.packet += arrival.size;
        left -= arrival.size;
    }
    prepare_message(inbox, index);
}

unsigned mroce_udp_receive(struct mroce_driver *driver, const struct mroce_arrival **arrivals)
{
    const struct mroce_udp_lane *lane = (struct mroce_udp_lane *)driver;
    struct mroce_udp_inbox *inbox = lane->inbox;
    unsigned port_count = driver->nic->port_count;
    unsigned used = 0;
    size_t bytes = 0;

    inbox->arrival_count = 0;
    for (unsigned i = 0; i < port_count && used < inbox->wanted; i++) {
        unsigned port = inbox->next_port;
        int count = recvmmsg(lane->ports[port].receive_fd, inbox->messages + used,
                             inbox->wanted - used, 0, NULL);

        for (; count > 0; count--, used++) {
            bytes += inbox->messages[used].msg_len;
            split(lane, port, used);
        }
        inbox->next_port = port + 1 < port_count ? port + 1 : 0;
    }
    if (bytes)
        inbox->wanted = (unsigned)MROCE_MIN(BURST_BYTES * used / bytes, (size_t)MAX_DATAGRAMS);
    *arrivals = inbox->arrivals;
    return inbox->arrival_count;
}
