/*
 * Chooses an algorithm, and cuts a call into slices that run side by side on lanes. All slices but
 * the first have one shape, so two graphs serve a call of any size, and scratch is bounded.
 */
#ifndef MROCE_COLL_PLAN_H
#define MROCE_COLL_PLAN_H

#include "coll/algorithms.h"

enum {
    MROCE_SCRATCH_SIZE = 5 << 20, /* of a communicator */
    MROCE_CACHED_GRAPHS = 16,
};

/* Ranks that agree on the call agree on all of this, but for all-to-all-v's `slices`. */
struct mroce_plan {
    struct mroce_shape shape; /* of a full slice */
    size_t bytes;             /* of the data, or of its largest block */
    size_t slices;
    unsigned lanes;
    size_t lane_scratch;
};

enum mroce_algorithm mroce_plan_choose(const struct mroce_topology *topology,
                                       const struct mroce_collective *collective);
void mroce_plan_make(struct mroce_plan *plan, const struct mroce_topology *topology,
                     const struct mroce_collective *collective, bool in_place);

/* The graphs used most lately. */
struct mroce_graph_cache {
    struct mroce_cached_graph {
        struct mroce_shape shape;
        struct mroce_graph graph;
        uint64_t used_at;
    } entries[MROCE_CACHED_GRAPHS];
    uint64_t clock;
};

/* Finds or builds the graph. */
int mroce_graph_cache_get(struct mroce_graph_cache *cache, const struct mroce_topology *topology,
                          uint32_t parcel_area, const struct mroce_shape *shape,
                          const struct mroce_graph **graph);
void mroce_graph_cache_free(struct mroce_graph_cache *cache);

#endif
