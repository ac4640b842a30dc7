#include "coll/graph.h"

#include <stdlib.h>

enum direction {
    OUT,
    IN,
    DIRECTIONS,
};

/* The messages so far, to or from one peer. Both ends count alike, so they agree on parcels. */
struct mroce_traffic {
    uint32_t parcels, parcel_bytes;
    uint32_t after_last_bulk; /* that node's index plus one */
};

/* A use of memory that a later node may have to wait for. */
struct mroce_coll_access {
    struct mroce_span span;
    uint32_t node;
    bool writes;
};

int mroce_builder_begin(struct mroce_builder *builder)
{
    struct mroce_graph *graph = builder->graph;

    graph->node_count = graph->edge_count = 0;
    graph->scratch_bytes = 0;
    builder->traffic = calloc(builder->topology->size, DIRECTIONS * sizeof(*builder->traffic));
    return builder->traffic ? 0 : mroce_coll_cannot("compile the collective");
}

int mroce_builder_end(struct mroce_builder *builder)
{
    free(builder->traffic);
    free(builder->accesses);
    return builder->out_of_memory ? mroce_coll_check(ENOMEM, "compile the collective") : 0;
}

void mroce_graph_free(struct mroce_graph *graph)
{
    free(graph->nodes);
    free(graph->edges);
    *graph = (struct mroce_graph){};
}

/* Returns the array, with room for one more unless the builder is then out of memory. */
static void *with_room(struct mroce_builder *builder, void *array, uint32_t count,
                       uint32_t *capacity, size_t size)
{
    if (count < *capacity)
        return array;
    void *grown = reallocarray(array, 2 * (size_t)count + 8, size);
    if (!grown) {
        builder->out_of_memory = true;
        return array;
    }
    *capacity = 2 * count + 8;
    return grown;
}

/* Makes the newest node wait for `earlier`. */
static void follow(struct mroce_builder *builder, uint32_t earlier)
{
    struct mroce_graph *graph = builder->graph;
    struct mroce_node *node = &graph->nodes[earlier];
    uint32_t newest = graph->node_count - 1;
    bool has_edges = node->first_edge != MROCE_NO_EDGE;

    if (earlier == newest || (has_edges && graph->edges[node->last_edge].successor == newest))
        return;
    graph->edges = with_room(builder, graph->edges, graph->edge_count, &graph->edge_capacity,
                             sizeof(*graph->edges));
    if (builder->out_of_memory)
        return;
    graph->edges[graph->edge_count] = (struct mroce_edge){newest, MROCE_NO_EDGE};
    *(has_edges ? &graph->edges[node->last_edge].next : &node->first_edge) = graph->edge_count;
    node->last_edge = graph->edge_count++;
    graph->nodes[newest].predecessors++;
}

static bool overlaps(struct mroce_span a, struct mroce_span b)
{
    return a.buffer == b.buffer && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

static bool covers(struct mroce_span outer, struct mroce_span inner)
{
    return outer.offset <= inner.offset && inner.offset + inner.bytes <= outer.offset + outer.bytes;
}

static void touch(struct mroce_builder *builder, struct mroce_span span, bool writes)
{
    if (!span.bytes || span.buffer == MROCE_BUFFER_INPUT)
        return;
    for (uint32_t i = builder->access_count; i-- > 0;) {
        struct mroce_coll_access *earlier = &builder->accesses[i];

        if (!(writes || earlier->writes) || !overlaps(span, earlier->span))
            continue;
        follow(builder, earlier->node);
        /* Whatever would wait for that use now waits for this one. */
        if (writes && covers(span, earlier->span))
            *earlier = builder->accesses[--builder->access_count];
    }
    builder->accesses = with_room(builder, builder->accesses, builder->access_count,
                                  &builder->access_capacity, sizeof(*builder->accesses));
    if (!builder->out_of_memory)
        builder->accesses[builder->access_count++] =
            (struct mroce_coll_access){span, builder->graph->node_count - 1, writes};
}

static bool add(struct mroce_builder *builder, struct mroce_node node)
{
    struct mroce_graph *graph = builder->graph;

    graph->nodes =
        with_room(builder, graph->nodes, graph->node_count, &graph->node_capacity, sizeof(node));
    if (builder->out_of_memory)
        return false;
    node.first_edge = MROCE_NO_EDGE;
    graph->nodes[graph->node_count++] = node;
    touch(builder, node.from, node.action == MROCE_RECEIVE_PARCEL);
    touch(builder, node.other, false);
    touch(builder, node.to, true);
    return true;
}

static struct mroce_traffic *traffic_of(struct mroce_builder *builder, unsigned peer,
                                        enum direction direction)
{
    return &builder->traffic[peer * DIRECTIONS + direction];
}

/* Gives the node a place in the parcel area, if one is left. */
static bool pack(struct mroce_builder *builder, struct mroce_node *node, enum direction direction,
                 size_t bytes)
{
    struct mroce_traffic *traffic = traffic_of(builder, node->peer, direction);
    size_t room = mroce_round_up(bytes + sizeof(uint64_t), MROCE_COLL_LINE);

    if (traffic->parcels == MROCE_MAX_PARCELS ||
        room > builder->parcel_area - traffic->parcel_bytes)
        return false;
    node->ordinal = (uint16_t)traffic->parcels++;
    node->parcel_at = traffic->parcel_bytes;
    traffic->parcel_bytes += room;
    return true;
}

/* A lane has one bulk message to a peer, and one from it, under way at a time. */
static void add_bulk(struct mroce_builder *builder, struct mroce_node node,
                     struct mroce_traffic *traffic)
{
    if (!add(builder, node))
        return;
    if (traffic->after_last_bulk)
        follow(builder, traffic->after_last_bulk - 1);
    traffic->after_last_bulk = builder->graph->node_count;
}

struct mroce_span mroce_graph_scratch(struct mroce_builder *builder, size_t bytes)
{
    struct mroce_span span = {builder->graph->scratch_bytes, (uint32_t)bytes, MROCE_BUFFER_SCRATCH};

    builder->graph->scratch_bytes += mroce_round_up(bytes, MROCE_COLL_LINE);
    return span;
}

void mroce_graph_send(struct mroce_builder *builder, unsigned peer, struct mroce_span from)
{
    struct mroce_node node = {MROCE_SEND_PARCEL, (uint16_t)peer, .from = from};

    if (!from.bytes)
        return;
    if (pack(builder, &node, OUT, from.bytes)) {
        add(builder, node);
    } else {
        node.action = MROCE_SEND_BULK;
        add_bulk(builder, node, traffic_of(builder, peer, OUT));
    }
}

static struct mroce_span receive(struct mroce_builder *builder, unsigned peer, struct mroce_span to,
                                 bool may_stay_in_parcel)
{
    const struct mroce_topology *topology = builder->topology;
    struct mroce_node node = {MROCE_RECEIVE_PARCEL, (uint16_t)peer, .to = to};

    if (!to.bytes)
        return to;
    if (!pack(builder, &node, IN, to.bytes)) {
        node.action = MROCE_RECEIVE_BULK;
        add_bulk(builder, node,
                 traffic_of(builder, builder->receives_in_turn ? topology->rank : peer, IN));
        return to;
    }
    size_t mailbox = topology->members[peer] * mroce_mailbox_size(builder->parcel_area);
    node.from = (struct mroce_span){mailbox + node.parcel_at, to.bytes, MROCE_BUFFER_PARCELS};
    if (may_stay_in_parcel)
        node.to.bytes = 0;
    add(builder, node);
    return may_stay_in_parcel ? node.from : to;
}

void mroce_graph_receive(struct mroce_builder *builder, unsigned peer, struct mroce_span to)
{
    receive(builder, peer, to, false);
}

struct mroce_span mroce_graph_fetch(struct mroce_builder *builder, unsigned peer,
                                    struct mroce_span room)
{
    return receive(builder, peer, room, true);
}

void mroce_graph_copy(struct mroce_builder *builder, struct mroce_span to, struct mroce_span from)
{
    if (to.bytes && !mroce_span_same(to, from))
        add(builder, (struct mroce_node){MROCE_COPY, .to = to, .from = from});
}

void mroce_graph_combine(struct mroce_builder *builder, struct mroce_span to, struct mroce_span a,
                         struct mroce_span b)
{
    if (to.bytes)
        add(builder, (struct mroce_node){MROCE_COMBINE, .to = to, .from = a, .other = b});
}

void mroce_graph_conclude(struct mroce_builder *builder, struct mroce_span sum)
{
    if (sum.bytes && builder->averages)
        add(builder, (struct mroce_node){MROCE_DIVIDE, .to = sum});
}
