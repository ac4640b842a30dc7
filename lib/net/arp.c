#include "net/discovery.h"

enum {
    ETHERTYPE_ARP = 0x0806,
    ARP_REQUEST = 1,
    ARP_REPLY = 2,

    OPERATION = 6,
    SENDER_MAC = 8,
    SENDER_IP = 14,
    TARGET_MAC = 18,
    TARGET_IP = 24,
    ARP_SIZE = 28,
    IP_SIZE = 4,
};

static const uint8_t ipv4_over_ethernet[OPERATION] = {0, 1, 0x08, 0, 6, IP_SIZE};
static const struct mroce_mac broadcast = {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};

bool mroce_arp_read(const struct mroce_ethernet_frame *ethernet,
                    struct mroce_discovery_message *message)
{
    const uint8_t *arp = ethernet->payload;

    if (ethernet->ethertype != ETHERTYPE_ARP || ethernet->size < ARP_SIZE ||
        memcmp(arp, ipv4_over_ethernet, sizeof(ipv4_over_ethernet)) != 0)
        return false;
    uint16_t operation = mroce_load16(arp + OPERATION);

    *message = (struct mroce_discovery_message){.mac = mroce_mac_at(arp + SENDER_MAC)};
    if (mroce_load32(arp + SENDER_IP))
        message->sender = mroce_address_from_ipv4(arp + SENDER_IP);
    if (operation == ARP_REQUEST)
        message->wanted = mroce_address_from_ipv4(arp + TARGET_IP);
    return operation == ARP_REQUEST || operation == ARP_REPLY;
}

static void send_arp(const struct mroce_station_config *config, uint16_t operation,
                     const struct mroce_address *sender, const struct mroce_address *target,
                     const struct mroce_mac *peer)
{
    uint8_t arp[ARP_SIZE] = {};

    memcpy(arp, ipv4_over_ethernet, sizeof(ipv4_over_ethernet));
    mroce_store16(arp + OPERATION, operation);
    memcpy(arp + SENDER_MAC, &config->mac, sizeof(config->mac));
    memcpy(arp + SENDER_IP, sender->bytes + MROCE_IPV4_OFFSET, IP_SIZE);
    if (operation == ARP_REPLY)
        memcpy(arp + TARGET_MAC, peer, sizeof(*peer));
    memcpy(arp + TARGET_IP, target->bytes + MROCE_IPV4_OFFSET, IP_SIZE);
    mroce_ethernet_send(config,
                        &(struct mroce_ethernet_frame){*peer, ETHERTYPE_ARP, arp, sizeof(arp)});
}

static void probe(const struct mroce_station_config *config)
{
    send_arp(config, ARP_REQUEST, &(struct mroce_address){{}}, &config->address.address,
             &broadcast);
}

static void ask(const struct mroce_station_config *config, const struct mroce_address *wanted)
{
    send_arp(config, ARP_REQUEST, &config->address.address, wanted, &broadcast);
}

static void announce(const struct mroce_station_config *config)
{
    ask(config, &config->address.address);
}

static void answer(const struct mroce_station_config *config,
                   const struct mroce_discovery_message *question)
{
    send_arp(config, ARP_REPLY, &config->address.address, &question->sender, &question->mac);
}

const struct mroce_discovery mroce_arp = {probe, announce, ask, answer};
