/* Ethernet frames, and the ICMP and ICMPv6 messages in them, to structs and back. */
#ifndef MROCE_NET_FRAME_H
#define MROCE_NET_FRAME_H

#include "net/station.h"
#include "wire/ip.h"

enum {
    MROCE_ICMP_HEADER_SIZE = 8,
};

struct mroce_ethernet_frame {
    struct mroce_mac peer; /* the source of what we receive, the destination of what we send */
    uint16_t ethertype;
    const uint8_t *payload;
    size_t size;
};

struct mroce_icmp {
    struct mroce_mac peer;
    struct mroce_address source, destination;
    uint8_t hop_limit;
    bool alerts_routers; /* IPv6 only, and only when sending */
    uint8_t type, code;
    uint32_t parameter; /* the header's second word */
    const uint8_t *body;
    size_t body_size;
};

struct mroce_ip_header {
    struct mroce_address source, destination;
    uint8_t protocol, hop_limit;
    bool is_fragment;
    size_t size;       /* with options */
    size_t total_size; /* as claimed */
};

static inline bool mroce_mac_equal(const struct mroce_mac *a, const struct mroce_mac *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool mroce_mac_is_group(const struct mroce_mac *mac)
{
    return mac->bytes[0] & 1;
}

static inline struct mroce_mac mroce_mac_at(const uint8_t *at)
{
    struct mroce_mac mac;

    memcpy(mac.bytes, at, sizeof(mac.bytes));
    return mac;
}

static inline struct mroce_address mroce_ipv6_at(const uint8_t *at)
{
    struct mroce_address address;

    memcpy(address.bytes, at, sizeof(address.bytes));
    return address;
}

/* False unless another station sent it to this one, or to a group, on its VLAN. */
bool mroce_ethernet_read(const struct mroce_station_config *config, const uint8_t *frame,
                         size_t length, struct mroce_ethernet_frame *ethernet);
void mroce_ethernet_send(const struct mroce_station_config *config,
                         const struct mroce_ethernet_frame *ethernet);

/* False unless `bytes` hold a whole header of the station's family. */
bool mroce_ip_header_read(const struct mroce_station_config *config, const uint8_t *bytes,
                          size_t size, struct mroce_ip_header *header);

/* False unless it is a whole message of the station's family, with correct checksums. */
bool mroce_icmp_read(const struct mroce_station_config *config,
                     const struct mroce_ethernet_frame *ethernet, struct mroce_icmp *icmp);
/* Drops a message that does not fit MROCE_STATION_FRAME_MAX. */
void mroce_icmp_send(const struct mroce_station_config *config, const struct mroce_icmp *icmp);

#endif
