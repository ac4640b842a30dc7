#include "coll/patterns.h"

/* The blocks of `count` members from `member` on, which must lie end to end. */
static struct mroce_span blocks_from(struct mroce_blocks blocks, unsigned member, unsigned count)
{
    size_t start = (blocks.order ? blocks.order[member] : member) * blocks.stride;
    size_t left = start < blocks.extent ? blocks.extent - start : 0;

    return mroce_span_part(blocks.first, start,
                           MROCE_MIN(left, (size_t)count * blocks.first.bytes));
}

struct mroce_span mroce_block(struct mroce_blocks blocks, unsigned member)
{
    return blocks_from(blocks, member, 1);
}

struct mroce_blocks mroce_blocks_cut(struct mroce_span span, unsigned count)
{
    size_t each = mroce_round_up(mroce_divide_up(span.bytes, count), MROCE_COLL_LINE);

    return (struct mroce_blocks){mroce_span_part(span, 0, each), each, span.bytes, NULL};
}

static struct mroce_span block_at(struct mroce_blocks blocks, struct mroce_team team, int distance)
{
    return mroce_block(blocks, mroce_team_index(team, distance));
}

/* How many of the `wanted` blocks from `distance` on can go as one message. */
static int run_length(struct mroce_blocks blocks, struct mroce_team team, int distance, int wanted)
{
    if (blocks.order || blocks.stride != blocks.first.bytes)
        return 1;
    return MROCE_MIN(wanted, (int)(team.size - mroce_team_index(team, distance)));
}

static struct mroce_span run_at(struct mroce_blocks blocks, struct mroce_team team, int distance,
                                int length)
{
    return blocks_from(blocks, mroce_team_index(team, distance), (unsigned)length);
}

static unsigned power_of_two_up_to(unsigned limit)
{
    return 1U << (31 - __builtin_clz(limit));
}

/* The start of `room`, which is made anew only when it is too small. */
static struct mroce_span reuse(struct mroce_builder *builder, struct mroce_span *room, size_t bytes)
{
    if (room->bytes < bytes)
        *room = mroce_graph_scratch(builder, bytes);
    return mroce_span_part(*room, 0, bytes);
}

void mroce_absorb(struct mroce_builder *builder, unsigned peer, struct mroce_span to,
                  struct mroce_span own, struct mroce_span *room)
{
    struct mroce_span landing = mroce_span_same(to, own) ? reuse(builder, room, to.bytes) : to;

    mroce_graph_combine(builder, to, own, mroce_graph_fetch(builder, peer, landing));
}

void mroce_scatter_direct(struct mroce_builder *builder, struct mroce_team team,
                          struct mroce_blocks input, const struct mroce_blocks *,
                          struct mroce_span result)
{
    struct mroce_span sum = block_at(input, team, 0);

    for (int distance = 1; distance < (int)team.size; distance++)
        mroce_graph_send(builder, mroce_team_rank(team, distance), block_at(input, team, distance));
    for (int distance = 1; distance < (int)team.size; distance++, sum = result)
        mroce_absorb(builder, mroce_team_rank(team, -distance), result, sum,
                     &(struct mroce_span){});
    mroce_graph_copy(builder, result, sum);
}

void mroce_scatter_ring(struct mroce_builder *builder, struct mroce_team team,
                        struct mroce_blocks input, const struct mroce_blocks *work,
                        struct mroce_span result)
{
    struct mroce_span sum = block_at(input, team, -1);
    struct mroce_span room = mroce_graph_scratch(builder, input.first.bytes);
    struct mroce_span sums[2] = {{}};

    for (int back = 2; back <= (int)team.size; back++) {
        struct mroce_span own = block_at(input, team, -back);

        mroce_graph_send(builder, mroce_team_rank(team, 1), sum);
        if (back == (int)team.size)
            sum = result;
        else if (work)
            sum = block_at(*work, team, -back);
        else
            sum = mroce_span_part(reuse(builder, &sums[back % 2], room.bytes), 0, own.bytes);
        mroce_absorb(builder, mroce_team_rank(team, -1), sum, own, &room);
    }
    mroce_graph_copy(builder, result, sum);
}

/*
 * We hold partial sums for the `held` members from us on. Each step hands the far ones to the
 * member at which they start, and takes in as many for the near ones. Any size works unpadded.
 */
void mroce_scatter_halving(struct mroce_builder *builder, struct mroce_team team,
                           struct mroce_blocks input, const struct mroce_blocks *work,
                           struct mroce_span result)
{
    size_t each = input.first.bytes;
    struct mroce_blocks sums = input, next = {input.first, each, input.extent, input.order};
    struct mroce_span room = {};

    if (work)
        next = *work;
    else
        next.first = mroce_span_part(mroce_graph_scratch(builder, team.size * each), 0, each);
    for (int held = (int)team.size, kept; held > 1; held = kept, sums = next) {
        kept = (int)power_of_two_up_to((unsigned)held - 1);
        for (int at = kept, length; at < held; at += length) {
            length = run_length(input, team, at, held - at);
            mroce_graph_send(builder, mroce_team_rank(team, kept), run_at(sums, team, at, length));
        }
        for (int at = 0, length; at < held - kept; at += length) {
            length = run_length(input, team, at, held - kept - at);
            mroce_absorb(builder, mroce_team_rank(team, -kept),
                         kept == 1 ? result : run_at(next, team, at, length),
                         run_at(sums, team, at, length), &room);
        }
        for (int at = held - kept; at < kept; at++)
            mroce_graph_copy(builder, block_at(next, team, at), block_at(sums, team, at));
    }
    if (team.size == 1)
        mroce_graph_copy(builder, result, mroce_block(input, 0));
}

void mroce_gather_direct(struct mroce_builder *builder, struct mroce_team team,
                         struct mroce_span own, struct mroce_blocks output)
{
    for (int distance = 1; distance < (int)team.size; distance++) {
        mroce_graph_send(builder, mroce_team_rank(team, distance), own);
        mroce_graph_receive(builder, mroce_team_rank(team, -distance),
                            block_at(output, team, -distance));
    }
    mroce_graph_copy(builder, block_at(output, team, 0), own);
}

void mroce_gather_ring(struct mroce_builder *builder, struct mroce_team team, struct mroce_span own,
                       struct mroce_blocks output)
{
    struct mroce_span latest = own;

    for (int back = 1; back < (int)team.size; back++) {
        mroce_graph_send(builder, mroce_team_rank(team, 1), latest);
        latest = block_at(output, team, -back);
        mroce_graph_receive(builder, mroce_team_rank(team, -1), latest);
    }
    mroce_graph_copy(builder, block_at(output, team, 0), own);
}

/* mroce_scatter_halving(), backwards. */
void mroce_gather_doubling(struct mroce_builder *builder, struct mroce_team team,
                           struct mroce_span own, struct mroce_blocks output)
{
    mroce_graph_copy(builder, block_at(output, team, 0), own);
    for (int held = 1; held < (int)team.size; held *= 2) {
        int gained = MROCE_MIN(held, (int)team.size - held);

        for (int at = 0, length; at < gained; at += length) {
            length = run_length(output, team, at, gained - at);
            mroce_graph_send(builder, mroce_team_rank(team, -held),
                             run_at(output, team, at, length));
        }
        for (int at = held, length; at < held + gained; at += length) {
            length = run_length(output, team, at, held + gained - at);
            mroce_graph_receive(builder, mroce_team_rank(team, held),
                                run_at(output, team, at, length));
        }
    }
}

void mroce_share_direct(struct mroce_builder *builder, struct mroce_team team,
                        struct mroce_span input, struct mroce_span output)
{
    struct mroce_span sum = input;

    for (int distance = 1; distance < (int)team.size; distance++)
        mroce_graph_send(builder, mroce_team_rank(team, distance), input);
    for (unsigned member = 0; member < team.size; member++) {
        struct mroce_span part = input, to = output;

        if (member != team.me)
            part = mroce_graph_fetch(builder, team.ranks[member],
                                     mroce_graph_scratch(builder, input.bytes));
        /* Until our own part is in, the output may be the input. */
        if (member < team.me)
            to = sum;
        if (member > 0)
            mroce_graph_combine(builder, to, sum, part);
        sum = member > 0 ? to : part;
    }
    mroce_graph_copy(builder, output, sum);
}

/* Members past the largest power of two hand their data to a partner, and get the result back. */
void mroce_share_doubling(struct mroce_builder *builder, struct mroce_team team,
                          struct mroce_span input, struct mroce_span output)
{
    unsigned core = power_of_two_up_to(team.size);
    unsigned partner = team.me ^ core;
    struct mroce_span sum = input, room = mroce_graph_scratch(builder, input.bytes);

    if (team.me >= core) {
        mroce_graph_send(builder, team.ranks[partner], input);
        mroce_graph_receive(builder, team.ranks[partner], output);
        return;
    }
    if (partner < team.size) {
        mroce_absorb(builder, team.ranks[partner], output, input, &room);
        sum = output;
    }
    for (unsigned bit = 1; bit < core; bit *= 2, sum = output) {
        mroce_graph_send(builder, team.ranks[team.me ^ bit], sum);
        struct mroce_span theirs = mroce_graph_fetch(builder, team.ranks[team.me ^ bit], room);
        if (team.me & bit)
            mroce_graph_combine(builder, output, theirs, sum);
        else
            mroce_graph_combine(builder, output, sum, theirs);
    }
    mroce_graph_copy(builder, output, sum);
    if (partner < team.size)
        mroce_graph_send(builder, team.ranks[partner], output);
}

/* Whatever sends `token` afterwards waits for this. */
static void await_token(struct mroce_builder *builder, unsigned peer, struct mroce_span token)
{
    struct mroce_span room = mroce_graph_scratch(builder, token.bytes);

    mroce_graph_copy(builder, token, mroce_graph_fetch(builder, peer, room));
}

void mroce_sync_direct(struct mroce_builder *builder, struct mroce_team team,
                       struct mroce_span token)
{
    for (int distance = 1; distance < (int)team.size; distance++)
        mroce_graph_send(builder, mroce_team_rank(team, distance), token);
    for (int distance = 1; distance < (int)team.size; distance++)
        await_token(builder, mroce_team_rank(team, -distance), token);
}

void mroce_sync_doubling(struct mroce_builder *builder, struct mroce_team team,
                         struct mroce_span token)
{
    for (int distance = 1; distance < (int)team.size; distance *= 2) {
        mroce_graph_send(builder, mroce_team_rank(team, distance), token);
        await_token(builder, mroce_team_rank(team, -distance), token);
    }
}
