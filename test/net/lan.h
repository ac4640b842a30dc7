/* Stations on one Ethernet segment, on virtual time. */
#ifndef MROCE_TEST_LAN_H
#define MROCE_TEST_LAN_H

#include "net/station.h"

constexpr uint64_t MILLISECOND = 1'000'000;
constexpr uint64_t SECOND = 1000 * MILLISECOND;

struct node {
    struct mroce_station *station; /* NULL when it has left */
    struct mroce_mac mac;
    unsigned sent, changes;
    uint8_t last[MROCE_STATION_FRAME_MAX]; /* the last frame that it sent */
    size_t last_length;
};

extern uint64_t lan_now;

/* The MAC is 02:00:00:00:00:`id`. The prefix is a /24 or a /64. `gateway` may be NULL. */
struct node *lan_join(uint8_t id, const char *address, const char *gateway, uint16_t vlan);
/* Joins, and waits out the probing. */
struct node *lan_settle(uint8_t id, const char *address, const char *gateway, uint16_t vlan);
void lan_leave(struct node *node);
void lan_clear(void);
/* Delivers frames and ticks each station when it asks, until `duration` has passed. */
void lan_run(uint64_t duration);

struct mroce_ip_route *lan_route(const struct node *node, const char *remote);

#endif
