#include "wire/envelope.h"

#include "wire/ip.h"

enum {
    ESUN_SIZE = 4,

    /* ESUN: revision 2, label valid 1, class 3, ECN 2, label 16, TTL 4, user 2, reserved 2. */
    ESUN_LABEL_VALID = 1 << 29,
    ESUN_CLASS_SHIFT = 26,
    ESUN_ECN_SHIFT = 24,
    ESUN_LABEL_SHIFT = 8,
    ESUN_TTL = 7 << 4,
    PRECEDENCE_SHIFT = 5, /* a class of service is the DSCP's top three bits */
};

static size_t prepare_ip(struct mroce_envelope *envelope, const struct mroce_endpoints *endpoints)
{
    uint8_t *ip = envelope->bytes + envelope->network_offset;

    if (!mroce_address_is_ipv4(&endpoints->source)) {
        envelope->ethertype = MROCE_ETHERTYPE_IPV6;
        ip[6] = MROCE_PROTOCOL_UDP;
        ip[7] = MROCE_HOP_LIMIT;
        memcpy(ip + 8, endpoints->source.bytes, 16);
        memcpy(ip + 24, endpoints->destination.bytes, 16);
        return MROCE_IPV6_SIZE;
    }
    envelope->ethertype = MROCE_ETHERTYPE_IPV4;
    ip[0] = 0x45;
    mroce_store16(ip + 6, MROCE_IPV4_DONT_FRAGMENT);
    ip[8] = MROCE_HOP_LIMIT;
    ip[9] = MROCE_PROTOCOL_UDP;
    memcpy(ip + 12, endpoints->source.bytes + MROCE_IPV4_OFFSET, 4);
    memcpy(ip + 16, endpoints->destination.bytes + MROCE_IPV4_OFFSET, 4);
    envelope->partial_checksum = mroce_checksum_sum(ip, MROCE_IPV4_SIZE);
    return MROCE_IPV4_SIZE;
}

void mroce_envelope_prepare(struct mroce_envelope *envelope,
                            const struct mroce_endpoints *endpoints)
{
    size_t size = MROCE_ETHERNET_SIZE + (endpoints->vlan ? MROCE_VLAN_SIZE : 0);

    *envelope = (struct mroce_envelope){.network_offset = (uint8_t)size};
    memcpy(envelope->bytes, endpoints->destination_mac.bytes, sizeof(struct mroce_mac));
    memcpy(envelope->bytes + 6, endpoints->source_mac.bytes, sizeof(struct mroce_mac));
    if (endpoints->vlan)
        mroce_store32(envelope->bytes + MROCE_ETHERTYPE_OFFSET,
                      (uint32_t)MROCE_ETHERTYPE_VLAN << 16 | endpoints->vlan);
    switch (endpoints->encapsulation) {
    case MROCE_ENCAP_UDP:
        size += prepare_ip(envelope, endpoints);
        mroce_store16(envelope->bytes + size + 2, endpoints->udp_port);
        size += MROCE_UDP_SIZE;
        break;
    case MROCE_ENCAP_ETHERNET:
        envelope->ethertype = MROCE_ETHERTYPE_DIRECT;
        break;
    case MROCE_ENCAP_ESUN:
        envelope->ethertype = MROCE_ETHERTYPE_ESUN;
        size += ESUN_SIZE;
        break;
    }
    mroce_store16(envelope->bytes + envelope->network_offset - 2, envelope->ethertype);
    envelope->size = (uint8_t)size;
}

static void close_udp(uint8_t *udp, uint16_t length, struct mroce_marks marks)
{
    mroce_store16(udp, marks.entropy);
    mroce_store16(udp + 4, length);
}

size_t mroce_envelope_close(const struct mroce_envelope *envelope, uint8_t *frame, size_t size,
                            struct mroce_marks marks)
{
    uint8_t *network = frame + envelope->network_offset;
    uint32_t class = marks.traffic_class;
    uint16_t udp_length = (uint16_t)(MROCE_UDP_SIZE + size);

    if (envelope->network_offset > MROCE_ETHERNET_SIZE)
        frame[MROCE_ETHERNET_SIZE] |= class >> PRECEDENCE_SHIFT << PRECEDENCE_SHIFT;
    switch (envelope->ethertype) {
    case MROCE_ETHERTYPE_IPV6:
        mroce_store32(network, 6U << 28 | class << 20);
        mroce_store16(network + 4, udp_length);
        close_udp(network + MROCE_IPV6_SIZE, udp_length, marks);
        break;
    case MROCE_ETHERTYPE_IPV4:
        network[1] = marks.traffic_class;
        mroce_store16(network + 2, MROCE_IPV4_SIZE + udp_length);
        mroce_store16(network + 10, mroce_checksum_fold(envelope->partial_checksum + class +
                                                        MROCE_IPV4_SIZE + udp_length));
        close_udp(network + MROCE_IPV4_SIZE, udp_length, marks);
        break;
    case MROCE_ETHERTYPE_ESUN:
        mroce_store32(network, ESUN_LABEL_VALID | class >> PRECEDENCE_SHIFT << ESUN_CLASS_SHIFT |
                                   (class & MROCE_ECN_MASK) << ESUN_ECN_SHIFT |
                                   (uint32_t)marks.entropy << ESUN_LABEL_SHIFT | ESUN_TTL);
        break;
    default:
        break;
    }
    return envelope->size + size;
}

/* Returns the IP header's size, or 0 unless a whole UDP datagram follows it. */
static size_t read_ip(uint16_t ethertype, const uint8_t *ip, size_t length,
                      struct mroce_arrival *arrival, struct mroce_address *destination)
{
    if (ethertype == MROCE_ETHERTYPE_IPV6 && length >= MROCE_IPV6_SIZE &&
        ip[6] == MROCE_PROTOCOL_UDP) {
        arrival->marks.traffic_class = (uint8_t)(mroce_load16(ip) >> 4);
        memcpy(arrival->source.bytes, ip + 8, 16);
        memcpy(destination->bytes, ip + 24, 16);
        return MROCE_IPV6_SIZE;
    }
    if (ethertype != MROCE_ETHERTYPE_IPV4 || length < MROCE_IPV4_SIZE ||
        ip[9] != MROCE_PROTOCOL_UDP || mroce_load16(ip + 6) & MROCE_IPV4_FRAGMENT_MASK)
        return 0;
    arrival->marks.traffic_class = ip[1];
    arrival->source = mroce_address_from_ipv4(ip + 12);
    *destination = mroce_address_from_ipv4(ip + 16);
    size_t size = (size_t)(ip[0] & 0xf) * 4;
    return size >= MROCE_IPV4_SIZE ? size : 0;
}

static bool read_udp(const uint8_t *udp, size_t length, uint16_t udp_port,
                     struct mroce_arrival *arrival)
{
    uint16_t udp_length = mroce_load16(udp + 4);

    arrival->marks.entropy = mroce_load16(udp);
    arrival->packet = udp + MROCE_UDP_SIZE;
    arrival->size = udp_length - MROCE_UDP_SIZE;
    return mroce_load16(udp + 2) == udp_port && udp_length >= MROCE_UDP_SIZE &&
           udp_length <= length;
}

static struct mroce_address address_of_mac_at(const uint8_t *at)
{
    struct mroce_mac mac;

    memcpy(mac.bytes, at, sizeof(mac.bytes));
    return mroce_address_from_mac(&mac);
}

bool mroce_envelope_read(const uint8_t *frame, size_t length,
                         enum mroce_encapsulation encapsulation, uint16_t udp_port,
                         struct mroce_arrival *arrival, struct mroce_address *destination)
{
    if (length < MROCE_ETHERNET_SIZE + MROCE_VLAN_SIZE + ESUN_SIZE || length > UINT16_MAX)
        return false;
    size_t at = mroce_network_offset(frame);
    uint16_t ethertype = mroce_load16(frame + at - 2);

    if (encapsulation == MROCE_ENCAP_UDP) {
        size_t ip_size = read_ip(ethertype, frame + at, length - at, arrival, destination);
        at += ip_size;
        return ip_size && at + MROCE_UDP_SIZE <= length &&
               read_udp(frame + at, length - at, udp_port, arrival);
    }
    arrival->marks = (struct mroce_marks){};
    if (encapsulation == MROCE_ENCAP_ESUN) {
        uint32_t esun = mroce_load32(frame + at);
        arrival->marks.entropy = (uint16_t)(esun >> ESUN_LABEL_SHIFT);
        arrival->marks.traffic_class = (uint8_t)(esun >> ESUN_CLASS_SHIFT << PRECEDENCE_SHIFT |
                                                 (esun >> ESUN_ECN_SHIFT & MROCE_ECN_MASK));
        at += ESUN_SIZE;
    }
    *destination = address_of_mac_at(frame);
    arrival->source = address_of_mac_at(frame + 6);
    arrival->packet = frame + at;
    arrival->size = (uint16_t)(length - at);
    return ethertype ==
           (encapsulation == MROCE_ENCAP_ESUN ? MROCE_ETHERTYPE_ESUN : MROCE_ETHERTYPE_DIRECT);
}

static bool mark_bits(uint8_t *byte, unsigned shift)
{
    if (!(*byte >> shift & MROCE_ECN_MASK))
        return false;
    *byte |= MROCE_ECN_CE << shift;
    return true;
}

bool mroce_envelope_mark_congestion(uint8_t *frame)
{
    uint8_t *network = frame + mroce_network_offset(frame);

    switch (mroce_load16(network - 2)) {
    case MROCE_ETHERTYPE_IPV6:
        return mark_bits(network + 1, 4);
    case MROCE_ETHERTYPE_ESUN:
        return mark_bits(network, 0);
    case MROCE_ETHERTYPE_IPV4:
        if (!mark_bits(network + 1, 0))
            return false;
        mroce_store16(network + 10, 0);
        mroce_store16(network + 10,
                      mroce_checksum_fold(mroce_checksum_sum(network, MROCE_IPV4_SIZE)));
        return true;
    default:
        return false;
    }
}
