#include "dpdk/vhost_ring.h"

#include <rte_eth_vhost.h>
#include <rte_vhost.h>

#include <stdlib.h>

enum {
    WRAP_BIT = 1 << 15, /* in a packed ring's position */
    HEADER_SIZE = sizeof(struct virtio_net_hdr_mrg_rxbuf),
};

struct mroce_vhost_ring {
    int device;
    struct rte_vhost_vring vring;
    struct rte_vhost_memory *memory;
};

struct mroce_vhost_ring *mroce_vhost_ring_open(uint16_t ethdev)
{
    struct mroce_vhost_ring *ring = malloc(sizeof(*ring));

    if (!ring)
        return NULL;
    ring->device = rte_eth_vhost_get_vid_from_port_id(ethdev);
    if (!rte_vhost_get_vhost_vring(ring->device, MROCE_RING_TO_VIRTIO, &ring->vring) &&
        !rte_vhost_get_mem_table(ring->device, &ring->memory))
        return ring;
    free(ring);
    return NULL;
}

void mroce_vhost_ring_close(struct mroce_vhost_ring *ring)
{
    if (ring)
        free(ring->memory);
    free(ring);
}

/* An available buffer is the port's to write, until it is marked as used. */
static bool is_available(const struct vring_packed_desc *descriptor, bool wrap)
{
    uint16_t flags = __atomic_load_n(&descriptor->flags, __ATOMIC_ACQUIRE);

    return (flags >> VRING_PACKED_DESC_F_AVAIL & 1) == wrap &&
           (flags >> VRING_PACKED_DESC_F_USED & 1) != wrap;
}

unsigned mroce_vhost_ring_locate(const struct mroce_vhost_ring *ring,
                                 const struct mroce_frame *frames, unsigned count,
                                 struct mroce_frame *places)
{
    uint16_t next, used;

    if (rte_vhost_get_vring_base(ring->device, MROCE_RING_TO_VIRTIO, &next, &used))
        return 0;
    bool wrap = next & WRAP_BIT;
    next &= WRAP_BIT - 1;
    for (unsigned i = 0; i < count; i++) {
        const struct vring_packed_desc *descriptor = &ring->vring.desc_packed[next];
        uint64_t size = frames[i].length;

        if (!is_available(descriptor, wrap) || descriptor->len < HEADER_SIZE + size)
            return i;
        places[i].bytes = (uint8_t *)rte_vhost_va_from_guest_pa(
            ring->memory, descriptor->addr + HEADER_SIZE, &size);
        places[i].length = (uint32_t)size;
        if (++next == ring->vring.size) {
            next = 0;
            wrap = !wrap;
        }
    }
    return count;
}
