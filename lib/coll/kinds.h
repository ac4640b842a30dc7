/* What kinds of collective have in common. */
#ifndef MROCE_COLL_KINDS_H
#define MROCE_COLL_KINDS_H

#include <metaroce/coll.h>

/* Whether the larger buffer holds a block of `count` for each rank. */
static inline bool mroce_kind_has_blocks(enum mroce_collective_kind kind)
{
    return kind == MROCE_REDUCE_SCATTER || kind == MROCE_ALLGATHER || kind == MROCE_ALLTOALL;
}

static inline bool mroce_kind_reduces(enum mroce_collective_kind kind)
{
    return kind == MROCE_ALLREDUCE || kind == MROCE_REDUCE_SCATTER || kind == MROCE_REDUCE;
}

static inline bool mroce_kind_has_root(enum mroce_collective_kind kind)
{
    return kind == MROCE_BROADCAST || kind == MROCE_REDUCE;
}

#endif
