/*
 * Builds the graph for a slice of any collective.
 *
 * In the first slice, every rank hears from every other, at first or second hand. Mailboxes rely
 * on that, and so no rank succeeds in a call on which ranks disagree.
 */
#ifndef MROCE_COLL_ALGORITHMS_H
#define MROCE_COLL_ALGORITHMS_H

#include "coll/graph.h"
#include "coll/kinds.h"

/* All that a graph depends on, beside the topology. It has no padding. */
struct mroce_shape {
    size_t bytes;  /* of the slice; where each rank has a block, of one block's part in it */
    size_t stride; /* from one such block to the next */
    uint16_t root;
    uint8_t kind, algorithm;
    bool in_place, averages;
    bool is_first;
    bool cuts; /* DIRECT all-reduce shares out the work */
};

/* All-to-all-v's blocks, of which a slice is `shape.bytes` of each, from `offset` on. */
struct mroce_uneven {
    const size_t *input_counts, *output_counts;
    size_t element_size, offset;
};

/* `uneven` is NULL for other collectives. */
int mroce_algorithm_build(struct mroce_graph *graph, const struct mroce_topology *topology,
                          uint32_t parcel_area, const struct mroce_shape *shape,
                          const struct mroce_uneven *uneven);

#endif
