/*
 * A station's routes, and the ageing of its neighbours. Only opening a route makes an entry, so
 * nothing on the network can make the table grow.
 */
#ifndef MROCE_NET_ROUTES_H
#define MROCE_NET_ROUTES_H

#include "net/discovery.h"

struct mroce_ip_routes;

/* Asks for nobody until mroce_ip_routes_ask_all(). `config` outlives it. NULL if memory runs out.
 */
struct mroce_ip_routes *mroce_ip_routes_create(const struct mroce_station_config *config,
                                               const struct mroce_discovery *discovery);
void mroce_ip_routes_destroy(struct mroce_ip_routes *routes);

/* As mroce_station_open_route() and mroce_station_close_route(). */
struct mroce_ip_route *mroce_ip_routes_open(struct mroce_ip_routes *routes,
                                            const struct mroce_address *remote, uint64_t now);
void mroce_ip_routes_close(struct mroce_ip_routes *routes, struct mroce_ip_route *route);

void mroce_ip_routes_ask_all(struct mroce_ip_routes *routes, uint64_t now);
void mroce_ip_routes_learn(struct mroce_ip_routes *routes, const struct mroce_address *neighbour,
                           const struct mroce_mac *mac, uint64_t now);
void mroce_ip_routes_limit_mtu(struct mroce_ip_routes *routes, const struct mroce_address *remote,
                               uint32_t mtu, uint64_t now);

/* Returns when to call it again. */
uint64_t mroce_ip_routes_tick(struct mroce_ip_routes *routes, uint64_t now);

#endif
