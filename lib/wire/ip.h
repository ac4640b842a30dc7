/* Facts about Ethernet, IP and UDP. */
#ifndef MROCE_WIRE_IP_H
#define MROCE_WIRE_IP_H

#include "wire/address.h"
#include "wire/bytes.h"

enum {
    MROCE_ETHERTYPE_OFFSET = 12,
    MROCE_ETHERNET_SIZE = 14,
    MROCE_VLAN_SIZE = 4,
    MROCE_IPV4_SIZE = 20,
    MROCE_IPV6_SIZE = 40,
    MROCE_UDP_SIZE = 8,

    MROCE_ETHERTYPE_IPV4 = 0x0800,
    MROCE_ETHERTYPE_VLAN = 0x8100,
    MROCE_ETHERTYPE_IPV6 = 0x86dd,
    MROCE_PROTOCOL_UDP = 17,
    MROCE_HOP_LIMIT = 64,
    MROCE_IPV4_DONT_FRAGMENT = 0x4000,
    MROCE_IPV4_FRAGMENT_MASK = 0x3fff,
};

/* Where the network header starts in a frame of at least MROCE_ETHERNET_SIZE bytes. */
static inline size_t mroce_network_offset(const uint8_t *frame)
{
    bool is_tagged = mroce_load16(frame + MROCE_ETHERTYPE_OFFSET) == MROCE_ETHERTYPE_VLAN;

    return MROCE_ETHERNET_SIZE + (is_tagged ? MROCE_VLAN_SIZE : 0);
}

/* The Internet checksum is the fold of its parts' sums. Only the last may have an odd size. */
static inline uint32_t mroce_checksum_sum(const uint8_t *bytes, size_t size)
{
    uint32_t sum = size % 2 ? (uint32_t)bytes[size - 1] << 8 : 0;

    for (size_t at = 0; at + 1 < size; at += 2)
        sum += mroce_load16(bytes + at);
    return sum;
}

static inline uint16_t mroce_checksum_fold(uint32_t sum)
{
    sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)~(sum + (sum >> 16));
}

static inline size_t mroce_ip_header_size(const struct mroce_address *address)
{
    return mroce_address_is_ipv4(address) ? MROCE_IPV4_SIZE : MROCE_IPV6_SIZE;
}

/* Whether it can be one host's: not unspecified, multicast or the IPv4 broadcast. */
static inline bool mroce_address_is_unicast(const struct mroce_address *address)
{
    uint8_t first = address->bytes[MROCE_IPV4_OFFSET];

    if (mroce_address_is_ipv4(address))
        return first != 0 && first != 255 && first >> 4 != 0xe;
    return address->bytes[0] != 0xff && !mroce_address_is_unset(address);
}

static inline bool mroce_address_can_reach(const struct mroce_address *local,
                                           const struct mroce_address *remote)
{
    return mroce_address_is_unicast(remote) &&
           mroce_address_is_ipv4(local) == mroce_address_is_ipv4(remote);
}

#endif
