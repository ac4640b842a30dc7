#include "net/frame.h"

enum {
    MIN_FRAME_SIZE = 60,
    VLAN_ID_MASK = 0xfff,
    PROTOCOL_HOP_BY_HOP = 0,
    PROTOCOL_ICMP = 1,
    PROTOCOL_ICMPV6 = 58,
    EXTENSION_UNIT = 8,
};

static const uint8_t router_alert[EXTENSION_UNIT] = {PROTOCOL_ICMPV6, 0, 5, 2, 0, 0, 1, 0};

static bool is_ipv4(const struct mroce_station_config *config)
{
    return mroce_address_is_ipv4(&config->address.address);
}

static uint16_t ip_ethertype(const struct mroce_station_config *config)
{
    return is_ipv4(config) ? MROCE_ETHERTYPE_IPV4 : MROCE_ETHERTYPE_IPV6;
}

bool mroce_ethernet_read(const struct mroce_station_config *config, const uint8_t *frame,
                         size_t length, struct mroce_ethernet_frame *ethernet)
{
    if (length < MROCE_ETHERNET_SIZE + MROCE_VLAN_SIZE)
        return false;
    size_t at = mroce_network_offset(frame);
    unsigned vlan =
        at > MROCE_ETHERNET_SIZE ? mroce_load16(frame + MROCE_ETHERNET_SIZE) & VLAN_ID_MASK : 0;
    struct mroce_mac destination = mroce_mac_at(frame);

    *ethernet =
        (struct mroce_ethernet_frame){mroce_mac_at(frame + sizeof(destination)),
                                      mroce_load16(frame + at - 2), frame + at, length - at};
    return vlan == config->vlan &&
           (mroce_mac_is_group(&destination) || mroce_mac_equal(&destination, &config->mac)) &&
           !mroce_mac_is_group(&ethernet->peer) && !mroce_mac_equal(&ethernet->peer, &config->mac);
}

/* Returns where the payload goes. */
static uint8_t *begin_frame(const struct mroce_station_config *config, uint8_t *frame,
                            const struct mroce_mac *peer, uint16_t ethertype)
{
    uint8_t *at = frame + MROCE_ETHERTYPE_OFFSET;

    memset(frame, 0, MIN_FRAME_SIZE);
    memcpy(frame, peer, sizeof(*peer));
    memcpy(frame + sizeof(*peer), &config->mac, sizeof(config->mac));
    if (config->vlan) {
        mroce_store32(at, (uint32_t)MROCE_ETHERTYPE_VLAN << 16 | config->vlan);
        at += MROCE_VLAN_SIZE;
    }
    mroce_store16(at, ethertype);
    return at + 2;
}

static void send_frame(const struct mroce_station_config *config, const uint8_t *frame,
                       const uint8_t *end)
{
    config->send(config->context, frame, (size_t)MROCE_MAX(end - frame, MIN_FRAME_SIZE));
}

void mroce_ethernet_send(const struct mroce_station_config *config,
                         const struct mroce_ethernet_frame *ethernet)
{
    uint8_t frame[MROCE_STATION_FRAME_MAX];
    uint8_t *payload = begin_frame(config, frame, &ethernet->peer, ethernet->ethertype);

    send_frame(config, frame, mempcpy(payload, ethernet->payload, ethernet->size));
}

static bool read_ipv4(const uint8_t *bytes, size_t size, struct mroce_ip_header *header)
{
    if (size < MROCE_IPV4_SIZE || bytes[0] >> 4 != 4)
        return false;
    *header = (struct mroce_ip_header){
        .source = mroce_address_from_ipv4(bytes + 12),
        .destination = mroce_address_from_ipv4(bytes + 16),
        .protocol = bytes[9],
        .hop_limit = bytes[8],
        .is_fragment = mroce_load16(bytes + 6) & MROCE_IPV4_FRAGMENT_MASK,
        .size = (size_t)(bytes[0] & 0xf) * 4,
        .total_size = mroce_load16(bytes + 2),
    };
    return header->size >= MROCE_IPV4_SIZE;
}

static bool read_ipv6(const uint8_t *bytes, size_t size, struct mroce_ip_header *header)
{
    if (size < MROCE_IPV6_SIZE + EXTENSION_UNIT || bytes[0] >> 4 != 6)
        return false;
    *header = (struct mroce_ip_header){
        .source = mroce_ipv6_at(bytes + 8),
        .destination = mroce_ipv6_at(bytes + 24),
        .protocol = bytes[6],
        .hop_limit = bytes[7],
        .size = MROCE_IPV6_SIZE,
        .total_size = MROCE_IPV6_SIZE + (size_t)mroce_load16(bytes + 4),
    };
    if (header->protocol == PROTOCOL_HOP_BY_HOP) {
        header->protocol = bytes[MROCE_IPV6_SIZE];
        header->size += (bytes[MROCE_IPV6_SIZE + 1] + (size_t)1) * EXTENSION_UNIT;
    }
    return !mroce_address_is_ipv4(&header->source);
}

bool mroce_ip_header_read(const struct mroce_station_config *config, const uint8_t *bytes,
                          size_t size, struct mroce_ip_header *header)
{
    return (is_ipv4(config) ? read_ipv4 : read_ipv6)(bytes, size, header) && header->size <= size;
}

static uint16_t icmp_checksum(const struct mroce_station_config *config,
                              const struct mroce_icmp *icmp, const uint8_t *message)
{
    size_t size = MROCE_ICMP_HEADER_SIZE + icmp->body_size;
    uint32_t sum = mroce_checksum_sum(message, size);

    if (!is_ipv4(config))
        sum += mroce_checksum_sum(icmp->source.bytes, sizeof(icmp->source)) +
               mroce_checksum_sum(icmp->destination.bytes, sizeof(icmp->destination)) +
               (uint32_t)size + PROTOCOL_ICMPV6;
    return mroce_checksum_fold(sum);
}

bool mroce_icmp_read(const struct mroce_station_config *config,
                     const struct mroce_ethernet_frame *ethernet, struct mroce_icmp *icmp)
{
    struct mroce_ip_header ip;

    if (ethernet->ethertype != ip_ethertype(config) ||
        !mroce_ip_header_read(config, ethernet->payload, ethernet->size, &ip) || ip.is_fragment ||
        ip.protocol != (is_ipv4(config) ? PROTOCOL_ICMP : PROTOCOL_ICMPV6) ||
        ip.total_size > ethernet->size || ip.total_size < ip.size + MROCE_ICMP_HEADER_SIZE)
        return false;
    if (is_ipv4(config) && mroce_checksum_fold(mroce_checksum_sum(ethernet->payload, ip.size)))
        return false;
    const uint8_t *message = ethernet->payload + ip.size;

    *icmp = (struct mroce_icmp){
        .peer = ethernet->peer,
        .source = ip.source,
        .destination = ip.destination,
        .hop_limit = ip.hop_limit,
        .type = message[0],
        .code = message[1],
        .parameter = mroce_load32(message + 4),
        .body = message + MROCE_ICMP_HEADER_SIZE,
        .body_size = ip.total_size - ip.size - MROCE_ICMP_HEADER_SIZE,
    };
    return icmp_checksum(config, icmp, message) == 0;
}

/* These two return where the message goes. */
static uint8_t *write_ipv4(uint8_t *ip, const struct mroce_icmp *icmp, size_t size)
{
    mroce_store32(ip, 0x45U << 24 | (uint32_t)(MROCE_IPV4_SIZE + size));
    mroce_store32(ip + 4, MROCE_IPV4_DONT_FRAGMENT);
    mroce_store32(ip + 8, (uint32_t)icmp->hop_limit << 24 | PROTOCOL_ICMP << 16);
    memcpy(ip + 12, icmp->source.bytes + MROCE_IPV4_OFFSET, 4);
    memcpy(ip + 16, icmp->destination.bytes + MROCE_IPV4_OFFSET, 4);
    mroce_store16(ip + 10, mroce_checksum_fold(mroce_checksum_sum(ip, MROCE_IPV4_SIZE)));
    return ip + MROCE_IPV4_SIZE;
}

static uint8_t *write_ipv6(uint8_t *ip, const struct mroce_icmp *icmp, size_t size)
{
    size_t extension_size = icmp->alerts_routers ? sizeof(router_alert) : 0;

    mroce_store32(ip, 6U << 28);
    mroce_store16(ip + 4, (uint16_t)(extension_size + size));
    ip[6] = icmp->alerts_routers ? PROTOCOL_HOP_BY_HOP : PROTOCOL_ICMPV6;
    ip[7] = icmp->hop_limit;
    memcpy(ip + 8, &icmp->source, sizeof(icmp->source));
    memcpy(ip + 24, &icmp->destination, sizeof(icmp->destination));
    return mempcpy(ip + MROCE_IPV6_SIZE, router_alert, extension_size);
}

void mroce_icmp_send(const struct mroce_station_config *config, const struct mroce_icmp *icmp)
{
    uint8_t frame[MROCE_STATION_FRAME_MAX];
    size_t size = MROCE_ICMP_HEADER_SIZE + icmp->body_size;
    uint8_t *ip = begin_frame(config, frame, &icmp->peer, ip_ethertype(config));
    uint8_t *message = (is_ipv4(config) ? write_ipv4 : write_ipv6)(ip, icmp, size);

    if (size > sizeof(frame) - (size_t)(message - frame))
        return;
    mroce_store32(message, (uint32_t)icmp->type << 24 | (uint32_t)icmp->code << 16);
    mroce_store32(message + 4, icmp->parameter);
    memcpy(message + MROCE_ICMP_HEADER_SIZE, icmp->body, icmp->body_size);
    mroce_store16(message + 2, icmp_checksum(config, icmp, message));
    send_frame(config, frame, message + size);
}
