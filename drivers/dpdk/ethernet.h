/* `driver=dpdk`: ports on Ethernet networks, one for each plane. */
#ifndef MROCE_DPDK_ETHERNET_H
#define MROCE_DPDK_ETHERNET_H

#include "dpdk/adapter.h"
#include "dpdk/port.h"
#include "net/station.h"

struct mroce_plane {
    struct mroce_ethernet *ethernet;
    struct mroce_port port;
    int claim;                     /* keeps this machine's other processes off the address */
    struct mroce_station *station; /* NULL unless the encapsulation is UDP */
};

struct mroce_ethernet {
    struct mroce_adapter adapter;
    unsigned plane_count;
    struct mroce_plane planes[MROCE_MAX_PORTS];

    pthread_mutex_t station_lock;
    struct mroce_dpdk_lane *speaker; /* holds the lock, and sends what the stations say */
    uint16_t ports_announced;

    bool has_monitor;
    pthread_t monitor;
    int monitor_stop;
};

/* neighbours.c */
extern const struct mroce_network_ops mroce_ethernet_ops;
/* Fails if another host has one of the addresses. */
int mroce_ethernet_start_stations(struct mroce_ethernet *ethernet,
                                  const struct mroce_driver_config *config,
                                  char error[MROCE_ERROR_SIZE]);

/* ethernet.c */
void mroce_ethernet_close(struct mroce_adapter *adapter);

#endif
