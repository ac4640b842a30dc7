#include "coll/plan.h"

enum {
    FEW_RANKS = 4,         /* talking to all of them costs no more than a second step */
    SMALL = 16 << 10,      /* up to here, steps cost more than bytes */
    RING_PIECE = 32 << 10, /* from this much for each rank, a ring's many steps cost little */
    PIECE = 128 << 10,     /* the usual size of a message */
    MIN_LANES = 2,
};

static size_t bytes_of(const struct mroce_topology *topology,
                       const struct mroce_collective *collective)
{
    size_t count = collective->count;

    for (unsigned rank = 0; collective->kind == MROCE_ALLTOALLV && rank < topology->size; rank++)
        count = MROCE_MAX(
            count, MROCE_MAX(collective->input_counts[rank], collective->output_counts[rank]));
    return count * mroce_datatype_size(collective->type);
}

static enum mroce_algorithm best(const struct mroce_topology *topology,
                                 enum mroce_collective_kind kind, size_t bytes)
{
    size_t total = mroce_kind_has_blocks(kind) ? bytes * topology->size : bytes;
    bool is_rooted = mroce_kind_has_root(kind);
    bool is_large = total / topology->size >= RING_PIECE;
    bool is_grouped = topology->group_count > 1 && topology->smallest_group > 1;

    if (kind == MROCE_ALLTOALL || kind == MROCE_ALLTOALLV)
        return MROCE_ALGORITHM_DIRECT;
    if (is_grouped && (is_rooted ? !is_large : kind == MROCE_ALLREDUCE && total > SMALL))
        return MROCE_ALGORITHM_TWO_LEVEL;
    if (kind == MROCE_ALLREDUCE && total <= SMALL)
        return MROCE_ALGORITHM_DOUBLING;
    if (topology->size <= FEW_RANKS && !is_large)
        return MROCE_ALGORITHM_DIRECT;
    if (is_large)
        return MROCE_ALGORITHM_RING;
    return total <= SMALL || is_rooted ? MROCE_ALGORITHM_DOUBLING : MROCE_ALGORITHM_HALVING;
}

/* The algorithm that stands in where a collective has none of the name. */
static enum mroce_algorithm nearest(enum mroce_collective_kind kind, enum mroce_algorithm wanted)
{
    bool is_logarithmic = wanted == MROCE_ALGORITHM_DOUBLING || wanted == MROCE_ALGORITHM_HALVING;

    if (wanted == MROCE_ALGORITHM_DIRECT)
        return wanted;
    switch (kind) {
    case MROCE_REDUCE_SCATTER:
        return is_logarithmic ? MROCE_ALGORITHM_HALVING : MROCE_ALGORITHM_RING;
    case MROCE_ALLGATHER:
        return is_logarithmic ? MROCE_ALGORITHM_DOUBLING : MROCE_ALGORITHM_RING;
    case MROCE_ALLTOALL:
    case MROCE_ALLTOALLV:
        return wanted == MROCE_ALGORITHM_RING ? wanted : MROCE_ALGORITHM_DIRECT;
    case MROCE_BARRIER:
        return MROCE_ALGORITHM_DOUBLING;
    default:
        return wanted;
    }
}

enum mroce_algorithm mroce_plan_choose(const struct mroce_topology *topology,
                                       const struct mroce_collective *collective)
{
    enum mroce_algorithm wanted = collective->algorithm;
    size_t count = collective->kind == MROCE_BARRIER ? 0 : collective->count;

    if (wanted == MROCE_ALGORITHM_AUTO)
        wanted = best(topology, collective->kind, count * mroce_datatype_size(collective->type));
    return nearest(collective->kind, wanted);
}

static bool cuts(const struct mroce_shape *shape, size_t bytes, unsigned ranks)
{
    if (mroce_kind_has_root(shape->kind))
        return shape->algorithm == MROCE_ALGORITHM_HALVING;
    if (shape->kind != MROCE_ALLREDUCE || shape->algorithm == MROCE_ALGORITHM_DOUBLING)
        return false;
    return shape->algorithm != MROCE_ALGORITHM_DIRECT || (ranks > 2 && bytes > SMALL);
}

/* The most scratch that any rank's graph needs, in place or not, in messages of the usual size. */
static size_t scratch_pieces(const struct mroce_shape *shape, unsigned ranks)
{
    bool is_allreduce = shape->kind == MROCE_ALLREDUCE;

    if (shape->kind == MROCE_ALLGATHER || shape->kind == MROCE_BROADCAST)
        return 1;
    if (!mroce_kind_reduces(shape->kind))
        return ranks;
    switch (shape->algorithm) {
    case MROCE_ALGORITHM_RING:
        return is_allreduce ? 1 : 3;
    case MROCE_ALGORITHM_TWO_LEVEL:
        return is_allreduce ? 2 : ranks;
    case MROCE_ALGORITHM_DOUBLING:
        return is_allreduce ? 1 : ranks;
    case MROCE_ALGORITHM_HALVING:
        return 2 * (size_t)ranks;
    default:
        return ranks;
    }
}

/* Spreads the slices evenly over the lanes, so that no lane runs on alone at the end. */
static size_t even_slice(size_t bytes, size_t largest, unsigned lanes, size_t unit)
{
    size_t slices = mroce_divide_up(bytes, largest);

    if (slices > lanes)
        slices = mroce_round_up(slices, lanes);
    return mroce_round_up(mroce_divide_up(bytes, slices), unit);
}

void mroce_plan_make(struct mroce_plan *plan, const struct mroce_topology *topology,
                     const struct mroce_collective *collective, bool in_place)
{
    struct mroce_shape *shape = &plan->shape;

    plan->bytes = bytes_of(topology, collective);
    *shape = (struct mroce_shape){
        .stride = mroce_kind_has_blocks(collective->kind) ? plan->bytes : 0,
        .root = (uint16_t)collective->root,
        .kind = collective->kind,
        .algorithm = mroce_plan_choose(topology, collective),
        .in_place = in_place,
        .averages = collective->reduction == MROCE_AVERAGE,
    };
    shape->cuts = cuts(shape, plan->bytes, topology->size);

    size_t for_tokens = 2 * (size_t)topology->size * MROCE_COLL_LINE;
    size_t pieces = scratch_pieces(shape, topology->size);
    size_t piece = MROCE_MIN((MROCE_SCRATCH_SIZE / MIN_LANES - for_tokens) / pieces, PIECE);
    piece -= piece % MROCE_COLL_LINE;
    plan->lane_scratch = pieces * piece + for_tokens;
    plan->lanes = MROCE_MIN(MROCE_SCRATCH_SIZE / plan->lane_scratch, MROCE_COLL_LANES);

    size_t parts = !shape->cuts                                    ? 1
                   : shape->algorithm == MROCE_ALGORITHM_TWO_LEVEL ? topology->smallest_group
                                                                   : topology->size;
    shape->bytes = parts * piece;
    plan->slices = 1;
    if (plan->bytes <= shape->bytes)
        return;
    if (collective->kind != MROCE_ALLTOALLV)
        shape->bytes = even_slice(plan->bytes, shape->bytes, plan->lanes, parts * MROCE_COLL_LINE);
    plan->slices = mroce_divide_up(plan->bytes, shape->bytes);
}

int mroce_graph_cache_get(struct mroce_graph_cache *cache, const struct mroce_topology *topology,
                          uint32_t parcel_area, const struct mroce_shape *shape,
                          const struct mroce_graph **graph)
{
    struct mroce_cached_graph *oldest = cache->entries;

    for (struct mroce_cached_graph *entry = oldest; entry < cache->entries + MROCE_CACHED_GRAPHS;
         entry++) {
        if (entry->used_at && !memcmp(&entry->shape, shape, sizeof(*shape))) {
            entry->used_at = ++cache->clock;
            *graph = &entry->graph;
            return 0;
        }
        if (entry->used_at < oldest->used_at)
            oldest = entry;
    }
    int code = mroce_algorithm_build(&oldest->graph, topology, parcel_area, shape, NULL);
    oldest->shape = *shape;
    oldest->used_at = code ? 0 : ++cache->clock;
    *graph = &oldest->graph;
    return code;
}

void mroce_graph_cache_free(struct mroce_graph_cache *cache)
{
    for (unsigned i = 0; i < MROCE_CACHED_GRAPHS; i++)
        mroce_graph_free(&cache->entries[i].graph);
}
