/* What the DPDK module exports. */
#ifndef MROCE_DPDK_H
#define MROCE_DPDK_H

#include "driver.h"

/* Each port is an ethdev on an Ethernet network. */
[[gnu::visibility("default")]] mroce_driver_open_fn mroce_dpdk_open;

/* The default fabric, between one user's processes on one machine. */
[[gnu::visibility("default")]] mroce_driver_open_fn mroce_vdev_open;

#endif
