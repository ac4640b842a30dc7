/* ARP (RFC 826, 5227) and IPv6 neighbour discovery (RFC 4861, 4862), as one conversation. */
#ifndef MROCE_NET_DISCOVERY_H
#define MROCE_NET_DISCOVERY_H

#include "net/frame.h"

enum {
    MROCE_NDP_GROUPS = 2,
};

/* "I am `sender`, at `mac`", and perhaps "who has `wanted`?" */
struct mroce_discovery_message {
    struct mroce_address sender; /* unset in a probe, whose sender has no address yet */
    struct mroce_mac mac;
    struct mroce_address wanted; /* unset if it asks nothing */
};

struct mroce_discovery {
    /* Asks whether anyone has our own address. */
    void (*probe)(const struct mroce_station_config *config);
    void (*announce)(const struct mroce_station_config *config);
    void (*ask)(const struct mroce_station_config *config, const struct mroce_address *wanted);
    void (*answer)(const struct mroce_station_config *config,
                   const struct mroce_discovery_message *question);
};

extern const struct mroce_discovery mroce_arp, mroce_ndp;

bool mroce_arp_read(const struct mroce_ethernet_frame *ethernet,
                    struct mroce_discovery_message *message);
bool mroce_ndp_read(const struct mroce_icmp *icmp, struct mroce_discovery_message *message);

/* The multicasts that a station with this IPv6 address must receive. */
void mroce_ndp_groups(const struct mroce_address *address,
                      struct mroce_mac groups[MROCE_NDP_GROUPS]);

/* Switches that snoop MLD pass solicitations only to ports that have reported their group. */
bool mroce_mld_is_query(const struct mroce_station_config *config, const struct mroce_icmp *icmp);
void mroce_mld_report(const struct mroce_station_config *config);

#endif
