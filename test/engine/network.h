/* NICs in this process, joined through memory. Host h has the address 10.p.0.h on plane p. */
#ifndef MROCE_TEST_NETWORK_H
#define MROCE_TEST_NETWORK_H

#include "driver.h"

#include <pthread.h>

enum {
    NETWORK_HOSTS = 2,
    NETWORK_LANES = 2,
};

struct network_nic {
    struct mroce_nic nic;
    struct network_lane *lanes[NETWORK_LANES];
    unsigned lane_count;
    bool cannot_interrupt;
    _Atomic uint64_t stopped_clock; /* if not 0, the time */
    _Atomic unsigned refusals;      /* still to come; each moves that clock by 1 ms */
    _Atomic uint64_t arm_calls, receive_calls;
    _Atomic uint64_t frames_sent[MROCE_MAX_PORTS];
};

struct network {
    pthread_mutex_t mutex;
    struct network_nic nics[NETWORK_HOSTS];
    _Atomic uint16_t dead_planes; /* they lose every frame, though their ports stay up */
};

struct mroce_address network_address(unsigned host, unsigned plane);
/* Hosts are numbered from 0. Without `sleepable`, lanes have no descriptor. */
void network_plug(struct network *network, unsigned host, const struct mroce_driver_config *config,
                  bool sleepable, struct mroce_driver **lanes);
/* Stops the host's clock, and has its links refuse frames this many times before they are up. */
void network_delay_links(struct network *network, unsigned host, unsigned refusals);
void network_set_ports(struct network *network, unsigned host, uint16_t up);

#endif
