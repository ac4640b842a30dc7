/* Looks into the packed ring that a vhost port transmits on, to see where its frames will land. */
#ifndef MROCE_DPDK_VHOST_RING_H
#define MROCE_DPDK_VHOST_RING_H

#include "driver.h"

enum {
    MROCE_RING_TO_VIRTIO,
    MROCE_RING_TO_VHOST,
};

struct mroce_vhost_ring;

/* For a port that is up, and whose memory table will not change. NULL when memory runs out. */
struct mroce_vhost_ring *mroce_vhost_ring_open(uint16_t ethdev);
void mroce_vhost_ring_close(struct mroce_vhost_ring *ring);

/* Finds the part of the peer's memory that each frame will fill. Returns how many have room. */
unsigned mroce_vhost_ring_locate(const struct mroce_vhost_ring *ring,
                                 const struct mroce_frame *frames, unsigned count,
                                 struct mroce_frame *places);

#endif
