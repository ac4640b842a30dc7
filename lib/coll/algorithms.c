#include "coll/algorithms.h"

#include "coll/patterns.h"

struct slice {
    struct mroce_builder *builder;
    const struct mroce_topology *topology;
    const struct mroce_shape *shape;
    const struct mroce_uneven *uneven;
    struct mroce_team team; /* all ranks, in the order that suits the algorithm */
    struct mroce_span input, output;
};

static const struct {
    mroce_scatter_fn *scatter;
    mroce_gather_fn *gather;
} halves[] = {
    [MROCE_ALGORITHM_DIRECT] = {mroce_scatter_direct, mroce_gather_direct},
    [MROCE_ALGORITHM_DOUBLING] = {mroce_scatter_halving, mroce_gather_doubling},
    [MROCE_ALGORITHM_RING] = {mroce_scatter_ring, mroce_gather_ring},
    [MROCE_ALGORITHM_HALVING] = {mroce_scatter_halving, mroce_gather_doubling},
};

static void allreduce_in_halves(struct mroce_builder *builder, struct mroce_team team,
                                enum mroce_algorithm algorithm, struct mroce_span input,
                                struct mroce_span output)
{
    struct mroce_blocks blocks = mroce_blocks_cut(output, team.size);
    struct mroce_span share = mroce_block(blocks, team.me);

    halves[algorithm].scatter(builder, team, mroce_blocks_cut(input, team.size), &blocks, share);
    mroce_graph_conclude(builder, share);
    halves[algorithm].gather(builder, team, share, blocks);
}

/* Each group cuts the data alike, so in a larger group some ranks have no share. */
static void allreduce_two_level(const struct slice *slice)
{
    const struct mroce_topology *topology = slice->topology;
    struct mroce_team group = mroce_team_group(topology, topology->rank);
    struct mroce_blocks blocks = mroce_blocks_cut(slice->output, topology->smallest_group);
    struct mroce_span share = mroce_block(blocks, group.me);

    mroce_scatter_ring(slice->builder, group,
                       mroce_blocks_cut(slice->input, topology->smallest_group), &blocks, share);
    if (share.bytes)
        allreduce_in_halves(slice->builder, mroce_team_across(topology), MROCE_ALGORITHM_RING,
                            share, share);
    mroce_gather_ring(slice->builder, group, share, blocks);
}

static void allreduce(const struct slice *slice)
{
    enum mroce_algorithm algorithm = slice->shape->algorithm;

    if (algorithm == MROCE_ALGORITHM_TWO_LEVEL) {
        allreduce_two_level(slice);
    } else if (slice->shape->cuts) {
        allreduce_in_halves(slice->builder, slice->team, algorithm, slice->input, slice->output);
    } else {
        (algorithm == MROCE_ALGORITHM_DIRECT ? mroce_share_direct : mroce_share_doubling)(
            slice->builder, slice->team, slice->input, slice->output);
        mroce_graph_conclude(slice->builder, slice->output);
    }
}

static struct mroce_blocks block_for_each_rank(const struct slice *slice, struct mroce_span first)
{
    bool is_ring = slice->shape->algorithm == MROCE_ALGORITHM_RING;

    return (struct mroce_blocks){first, slice->shape->stride, SIZE_MAX,
                                 is_ring ? slice->team.ranks : NULL};
}

static void reduce_scatter(const struct slice *slice)
{
    struct mroce_blocks input = block_for_each_rank(slice, slice->input);
    struct mroce_span result =
        slice->shape->in_place ? mroce_block(input, slice->team.me) : slice->output;

    halves[slice->shape->algorithm].scatter(slice->builder, slice->team, input, NULL, result);
    mroce_graph_conclude(slice->builder, result);
}

static void allgather(const struct slice *slice)
{
    struct mroce_blocks output = block_for_each_rank(slice, slice->output);
    struct mroce_span own =
        slice->shape->in_place ? mroce_block(output, slice->team.me) : slice->input;

    halves[slice->shape->algorithm].gather(slice->builder, slice->team, own, output);
}

/* Sets each rank's part of `buffer`. `counts` is NULL if all blocks are alike. */
static void locate_blocks(const struct slice *slice, struct mroce_span buffer, const size_t *counts,
                          struct mroce_span *spans)
{
    size_t skipped = counts ? slice->uneven->offset : 0;
    size_t start = 0;

    for (unsigned rank = 0; rank < slice->team.size; rank++) {
        size_t bytes = counts ? counts[rank] * slice->uneven->element_size : slice->shape->stride;
        size_t left = bytes > skipped ? bytes - skipped : 0;

        spans[rank] = mroce_span_part(buffer, start + skipped, MROCE_MIN(left, buffer.bytes));
        start += bytes;
    }
}

static void alltoall(const struct slice *slice)
{
    struct mroce_builder *builder = slice->builder;
    const struct mroce_uneven *uneven = slice->uneven;
    struct mroce_team team = mroce_team_of_all(slice->topology);
    struct mroce_span inputs[MROCE_COLL_MAX_RANKS], outputs[MROCE_COLL_MAX_RANKS];

    locate_blocks(slice, slice->input, uneven ? uneven->input_counts : NULL, inputs);
    locate_blocks(slice, slice->output, uneven ? uneven->output_counts : NULL, outputs);
    builder->receives_in_turn = slice->shape->algorithm == MROCE_ALGORITHM_RING;
    for (int distance = 1; distance < (int)team.size; distance++) {
        unsigned peer = mroce_team_rank(team, distance);

        mroce_graph_send(builder, peer, inputs[peer]);
    }
    for (int distance = 1; distance < (int)team.size; distance++) {
        unsigned peer = mroce_team_rank(team, -distance);
        struct mroce_span to = outputs[peer];
        struct mroce_span room =
            slice->shape->in_place ? mroce_graph_scratch(builder, to.bytes) : to;

        mroce_graph_copy(builder, to, mroce_graph_fetch(builder, peer, room));
    }
    mroce_graph_copy(builder, outputs[team.me], inputs[team.me]);
}

static unsigned binomial_parent(unsigned index, unsigned root, unsigned size)
{
    unsigned distance = (index + size - root) % size;

    return ((distance & (distance - 1)) + root) % size;
}

/* The root leads its own group, and their first ranks lead the others. */
static unsigned two_level_parent(const struct mroce_topology *topology, unsigned rank,
                                 unsigned root)
{
    struct mroce_team group = mroce_team_group(topology, rank);
    unsigned home = topology->group_of[root];
    unsigned leader = topology->group_of[rank] == home ? topology->index_in_group[root] : 0;

    if (group.me != leader)
        return group.ranks[binomial_parent(group.me, leader, group.size)];
    unsigned above = binomial_parent(topology->group_of[rank], home, topology->group_count);
    return above == home ? root : topology->by_group[topology->group_starts[above]];
}

/* In the tree of a broadcast or a reduce, the parent of a member of the team. */
static unsigned parent_of(const struct slice *slice, int distance)
{
    unsigned rank = mroce_team_rank(slice->team, distance), root = slice->shape->root;

    if (rank == root)
        return MROCE_COLL_MAX_RANKS;
    switch (slice->shape->algorithm) {
    case MROCE_ALGORITHM_RING:
        return mroce_team_rank(slice->team, distance - 1);
    case MROCE_ALGORITHM_DOUBLING:
        return binomial_parent(rank, root, slice->team.size);
    case MROCE_ALGORITHM_TWO_LEVEL:
        return two_level_parent(slice->topology, rank, root);
    default:
        return root;
    }
}

static bool is_root(const struct slice *slice)
{
    return slice->topology->rank == slice->shape->root;
}

static void broadcast_down_tree(const struct slice *slice)
{
    struct mroce_span data = is_root(slice) ? slice->input : slice->output;

    if (!is_root(slice))
        mroce_graph_receive(slice->builder, parent_of(slice, 0), data);
    for (int distance = (int)slice->team.size - 1; distance > 0; distance--)
        if (parent_of(slice, distance) == slice->topology->rank)
            mroce_graph_send(slice->builder, mroce_team_rank(slice->team, distance), data);
    mroce_graph_copy(slice->builder, slice->output, data);
}

static void broadcast_in_halves(const struct slice *slice)
{
    struct mroce_team team = slice->team;
    struct mroce_blocks input = mroce_blocks_cut(slice->input, team.size);
    struct mroce_blocks output = mroce_blocks_cut(slice->output, team.size);
    struct mroce_span share = mroce_block(is_root(slice) ? input : output, team.me);

    if (!is_root(slice))
        mroce_graph_receive(slice->builder, slice->shape->root, share);
    for (unsigned rank = 0; is_root(slice) && rank < team.size; rank++)
        if (rank != team.me)
            mroce_graph_send(slice->builder, rank, mroce_block(input, rank));
    mroce_gather_doubling(slice->builder, team, share, output);
}

static void reduce_up_tree(const struct slice *slice)
{
    struct mroce_builder *builder = slice->builder;
    struct mroce_span sum = slice->input;
    struct mroce_span to = is_root(slice) ? slice->output : mroce_graph_scratch(builder, sum.bytes);

    for (int distance = 1; distance < (int)slice->team.size; distance++) {
        if (parent_of(slice, distance) == slice->topology->rank) {
            mroce_absorb(builder, mroce_team_rank(slice->team, distance), to, sum,
                         &(struct mroce_span){});
            sum = to;
        }
    }
    if (is_root(slice)) {
        mroce_graph_copy(builder, to, sum);
        mroce_graph_conclude(builder, to);
    } else {
        mroce_graph_send(builder, parent_of(slice, 0), sum);
    }
}

static void reduce_in_halves(const struct slice *slice)
{
    struct mroce_builder *builder = slice->builder;
    struct mroce_team team = slice->team;
    struct mroce_blocks sums = mroce_blocks_cut(
        is_root(slice) ? slice->output : mroce_graph_scratch(builder, slice->input.bytes),
        team.size);
    struct mroce_span share = mroce_block(sums, team.me);

    mroce_scatter_halving(builder, team, mroce_blocks_cut(slice->input, team.size), &sums, share);
    mroce_graph_conclude(builder, share);
    if (!is_root(slice))
        mroce_graph_send(builder, slice->shape->root, share);
    for (unsigned rank = 0; is_root(slice) && rank < team.size; rank++)
        if (rank != team.me)
            mroce_graph_receive(builder, rank, mroce_block(sums, rank));
}

/* Where the data does not pass between all ranks anyway, tokens do. */
static void synchronise(const struct slice *slice)
{
    const struct mroce_shape *shape = slice->shape;
    struct mroce_team team = mroce_team_of_all(slice->topology);
    bool is_rooted = mroce_kind_has_root(shape->kind);

    if (!shape->is_first || (shape->bytes && !is_rooted && !slice->uneven))
        return;
    struct mroce_span token = mroce_graph_scratch(slice->builder, 1);
    bool is_direct = shape->algorithm == MROCE_ALGORITHM_DIRECT;

    /* Only its two ranks can check an uneven count, and then all must hear that they did. */
    if (is_direct || slice->uneven)
        mroce_sync_direct(slice->builder, team, token);
    if (!is_direct || slice->uneven)
        mroce_sync_doubling(slice->builder, team, token);
}

static void move_data(const struct slice *slice)
{
    bool in_halves = slice->shape->algorithm == MROCE_ALGORITHM_HALVING;

    switch (slice->shape->kind) {
    case MROCE_ALLREDUCE:
        allreduce(slice);
        break;
    case MROCE_REDUCE_SCATTER:
        reduce_scatter(slice);
        break;
    case MROCE_ALLGATHER:
        allgather(slice);
        break;
    case MROCE_BROADCAST:
        (in_halves ? broadcast_in_halves : broadcast_down_tree)(slice);
        break;
    case MROCE_REDUCE:
        (in_halves ? reduce_in_halves : reduce_up_tree)(slice);
        break;
    default:
        alltoall(slice);
    }
}

int mroce_algorithm_build(struct mroce_graph *graph, const struct mroce_topology *topology,
                          uint32_t parcel_area, const struct mroce_shape *shape,
                          const struct mroce_uneven *uneven)
{
    struct mroce_builder builder = {.graph = graph,
                                    .topology = topology,
                                    .parcel_area = shape->is_first ? parcel_area : 0,
                                    .averages = shape->averages};
    bool is_ring = shape->algorithm == MROCE_ALGORITHM_RING;
    const struct slice slice = {
        .builder = &builder,
        .topology = topology,
        .shape = shape,
        .uneven = uneven,
        .team = is_ring ? mroce_team_ring(topology) : mroce_team_of_all(topology),
        .input = {0, (uint32_t)shape->bytes,
                  shape->in_place ? MROCE_BUFFER_OUTPUT : MROCE_BUFFER_INPUT},
        .output = {0, (uint32_t)shape->bytes, MROCE_BUFFER_OUTPUT},
    };
    int code = mroce_builder_begin(&builder);

    if (code)
        return code;
    synchronise(&slice);
    if (shape->bytes)
        move_data(&slice);
    return mroce_builder_end(&builder);
}
