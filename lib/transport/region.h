/*
 * Memory regions and windows, by key. A key is a table identifier above one byte that a window's
 * owner chooses. Every access looks its key up again, so a region that is gone is never touched.
 */
#ifndef MROCE_TRANSPORT_REGION_H
#define MROCE_TRANSPORT_REGION_H

#include "transport/id_table.h"

#include <infiniband/verbs.h>

enum {
    MROCE_MAX_REGIONS = 1 << 20,
    MROCE_KEY_SHIFT = 8,
    /* Beside the IBV_ACCESS_ flags: the key may be used as an lkey. */
    MROCE_ACCESS_LOCAL = 1 << 30,
};

enum mroce_region_kind {
    MROCE_REGION_MEMORY,
    MROCE_REGION_WINDOW_1,
    MROCE_REGION_WINDOW_2,
};

/* The caller owns it and sets the first six fields; for a window, `kind` and `pd` alone. */
struct mroce_region {
    enum mroce_region_kind kind;
    uint32_t access;
    const struct ibv_pd *pd;
    uint64_t iova, length;
    uint8_t *memory;

    uint32_t key;
    uint32_t qp_number;          /* a type 2 window serves this QP alone; 0 for any */
    _Atomic uint32_t windows;    /* bound to this region, by any lane */
    struct mroce_region *parent; /* of a bound window */
};

/* One for a device, shared by its lanes: add and remove only while none of them runs. */
struct mroce_regions {
    struct mroce_id_table table;
};

/* Sets `key`, and grants a memory region MROCE_ACCESS_LOCAL. Returns 0 or ENOMEM. */
int mroce_regions_add(struct mroce_regions *regions, struct mroce_region *region);
/* Returns 0, or EBUSY while a window is bound to the region. */
int mroce_regions_remove(struct mroce_regions *regions, struct mroce_region *region);

static inline struct mroce_region *mroce_regions_find(const struct mroce_regions *regions,
                                                      uint32_t key)
{
    struct mroce_region *region = mroce_id_table_find(&regions->table, key >> MROCE_KEY_SHIFT);
    return region && region->key == key ? region : NULL;
}

/* The memory behind a range, or NULL unless the region holds all of it and grants `access`. */
static inline uint8_t *mroce_region_resolve(const struct mroce_region *region,
                                            const struct ibv_pd *pd, uint64_t address,
                                            uint64_t length, uint32_t access)
{
    if (!region || region->pd != pd || (region->access & access) != access)
        return NULL;
    uint64_t offset = address - region->iova;
    if (offset > region->length || length > region->length - offset)
        return NULL;
    return region->memory + offset;
}

/* Binds the window that has `key`'s identifier, and gives it that key. */
bool mroce_regions_bind(struct mroce_regions *regions, const struct ibv_pd *pd, uint32_t qp_number,
                        uint32_t key, uint32_t region_key, const struct ibv_mw_bind_info *range);

/* The bound type 2 window that this QP may invalidate under `key`, or NULL. */
struct mroce_region *mroce_regions_find_revocable(const struct mroce_regions *regions,
                                                  uint32_t qp_number, uint32_t key);
void mroce_region_unbind(struct mroce_region *window);

#endif
