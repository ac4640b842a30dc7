#include "transport/turn.h"

#include "transport/data_packet.h"
#include "transport/qp.h"

enum {
    TAG_TURN_PACKETS = 16,
};

enum source {
    FROM_REFUSED,
    FROM_RESPONSES,
    FROM_REQUESTS,
};

struct candidate {
    struct mroce_message *message;
    uint32_t index;
    enum source source;
};

bool mroce_tag_can_batch(const struct mroce_tag *tag)
{
    const struct mroce_connection *connection = &tag->qp->connection;
    return connection->busy_flows && connection->window.cc.backlog < MROCE_TURN_PACKETS;
}

static bool pacer_allows(struct mroce_qp *qp)
{
    struct mroce_window *window = &qp->connection.window;

    window->awaits_pacer = window->pace_at > qp->transport->now;
    if (window->awaits_pacer)
        mroce_qp_wake_at(qp, window->pace_at);
    return !window->awaits_pacer;
}

static uint8_t *reserve_on(struct mroce_qp *qp, const struct mroce_flow *flow,
                           struct mroce_turn *turn)
{
    struct mroce_route *route = mroce_flow_route(qp, flow);
    uint8_t *bytes = route == turn->full ? NULL : mroce_reserve(qp->transport, route);

    if (!bytes)
        turn->full = route;
    return bytes;
}

/* The oldest lost packet that may go now, or NULL. */
static struct mroce_sent *next_repair(const struct mroce_qp *qp, struct mroce_flow *flow,
                                      uint16_t *fsn)
{
    if (!flow->lost || (!flow->forced && flow->cc.in_flight >= MROCE_MAX(flow->cc.fwnd, 1)))
        return NULL;
    if (mroce_before(flow->repair, flow->una))
        flow->repair = flow->una;
    while (mroce_flow_entry(flow, flow->repair)->state != MROCE_SENT_LOST)
        flow->repair++;
    for (*fsn = flow->repair; *fsn != flow->next; ++*fsn) {
        struct mroce_sent *entry = mroce_flow_entry(flow, *fsn);
        if (entry->state == MROCE_SENT_LOST && !mroce_rnr_holds(qp, entry->message))
            return entry;
    }
    return NULL;
}

static void repair(struct mroce_qp *qp, struct mroce_flow *flow, struct mroce_turn *turn)
{
    struct mroce_data_packet data = {};

    for (struct mroce_sent *entry; (entry = next_repair(qp, flow, &data.fsn));) {
        uint8_t *bytes = turn->budget && pacer_allows(qp) ? reserve_on(qp, flow, turn) : NULL;

        if (!bytes)
            return;
        turn->budget--;
        data.message = entry->message;
        data.index = entry->index;
        data.flags = MROCE_FLAG_ACK_REQUEST | MROCE_FLAG_RETRANSMISSION |
                     (entry->timed_out ? MROCE_FLAG_TIMEOUT : 0);
        if (mroce_data_packet_send(qp, flow, data, bytes)) {
            mroce_flow_retrack(qp, flow, entry);
        } else if (entry->message->flags & MROCE_MESSAGE_IS_RESPONSE) {
            /* Memory goes once its reader has finished, so only the ack was lost. */
            mroce_flow_deliver(qp, flow, entry);
            mroce_flow_advance(qp, flow);
        } else {
            mroce_review(qp->transport);
        }
    }
    mroce_bitmap_clear(qp->connection.repairing_flows, flow->id);
}

static bool next_request(struct mroce_tag *tag, struct candidate *next)
{
    struct mroce_rnr *rnr = &tag->rnr;

    if (mroce_unlikely(tag->qp->connection.held_until))
        return false;
    if (mroce_unlikely(rnr->count)) {
        *next = (struct candidate){rnr->heap->message, rnr->heap->index, FROM_REFUSED};
        return rnr->state == MROCE_RNR_CLEAR || rnr->state == MROCE_RNR_PROBE_DUE;
    }
    if (mroce_unlikely(rnr->state != MROCE_RNR_CLEAR))
        return false;
    next->message = mroce_send_queue_next(tag);
    next->index = tag->sends.index;
    next->source = FROM_REQUESTS;
    return next->message;
}

static bool next_of_tag(struct mroce_tag *tag, struct candidate *next)
{
    const struct mroce_rnr *rnr = &tag->rnr;
    struct mroce_message *response = mroce_response_next(tag);

    if (mroce_unlikely(rnr->count) && rnr->heap->message->flags & MROCE_MESSAGE_IS_RESPONSE) {
        *next = (struct candidate){rnr->heap->message, rnr->heap->index, FROM_REFUSED};
        return true;
    }
    if ((!response || tag->responded_last) && next_request(tag, next))
        return true;
    *next = (struct candidate){response, tag->response_index, FROM_RESPONSES};
    return response;
}

/* Tags with nothing to send leave the list as they are met. */
static bool next_of_qp(struct mroce_qp *qp, struct candidate *next)
{
    while (!mroce_list_is_empty(&qp->sending)) {
        struct mroce_tag *tag = mroce_owner_of(qp->sending.next, struct mroce_tag, turn_node);

        if (next_of_tag(tag, next))
            return true;
        mroce_list_remove(&tag->turn_node);
        tag->stalled = tag->sends.cursor != tag->sends.tail;
        if (tag->stalled)
            mroce_list_append(&qp->stalled, &tag->turn_node);
    }
    return false;
}

/* Moves `current_flow` round to the next that has window and room on its link. */
static uint8_t *rotate_flows(struct mroce_qp *qp, struct mroce_turn *turn)
{
    struct mroce_connection *connection = &qp->connection;
    unsigned id = connection->current_flow;

    for (unsigned left = connection->flow_count; left; left--) {
        id = mroce_bitmap_next(connection->open_flows, id + 1);
        if (id == MROCE_BITMAP_BITS &&
            (id = mroce_bitmap_next(connection->open_flows, 0)) == MROCE_BITMAP_BITS)
            break;
        if (!mroce_flow_is_open(&connection->flows[id])) {
            mroce_bitmap_clear(connection->open_flows, id);
            continue;
        }
        uint8_t *bytes = reserve_on(qp, &connection->flows[id], turn);
        if (bytes) {
            connection->current_flow = (uint8_t)id;
            connection->burst_left = (uint16_t)qp->profile->flow_burst;
            return bytes;
        }
        if (connection->paths.count == 1)
            break;
    }
    return NULL;
}

/* Returns a buffer on the link of `current_flow`, or NULL. */
static uint8_t *choose_flow(struct mroce_qp *qp, struct mroce_turn *turn)
{
    struct mroce_connection *connection = &qp->connection;
    const struct mroce_flow *flow = &connection->flows[connection->current_flow];
    uint8_t *bytes =
        connection->burst_left && mroce_flow_is_open(flow) ? reserve_on(qp, flow, turn) : NULL;

    if (bytes || (bytes = rotate_flows(qp, turn)))
        return bytes;
    /* In fast start, one full link must not keep the flows of the others from opening. */
    for (unsigned tries = connection->paths.count - (turn->full != NULL);
         tries && !bytes && connection->window.fast_start; tries--) {
        mroce_window_open_fast(qp);
        bytes = rotate_flows(qp, turn);
    }
    return bytes;
}

/* How many packets may go before one must ask for an ack (section 4.2.1). */
static unsigned packets_before_ack(const struct mroce_qp *qp, const struct mroce_flow *flow,
                                   const struct candidate *next, const struct mroce_turn *turn)
{
    const struct mroce_connection *connection = &qp->connection;
    uint32_t left = next->message->packets - next->index;
    uint16_t span = flow->next - flow->peer_next;

    if (left == 1 || next->source == FROM_REFUSED || flow->cc.fwnd < qp->profile->ack_window ||
        !flow->cc.in_flight || connection->paths.count > 1 || connection->window.cc.pace_gbps > 0 ||
        span >= MROCE_FLOW_SPAN)
        return 0;
    left = MROCE_MIN(left, (uint32_t)(flow->cc.fwnd - flow->cc.in_flight));
    left = MROCE_MIN(left, (uint32_t)(MROCE_FLOW_SPAN - span));
    left = MROCE_MIN(left, turn->budget);
    return MROCE_MIN(left, connection->burst_left) - 1;
}

static unsigned left_of_tag_turn(const struct mroce_tag *tag)
{
    return TAG_TURN_PACKETS - tag->sent_in_turn % TAG_TURN_PACKETS;
}

static void consume(struct mroce_qp *qp, const struct candidate *next, struct mroce_sent *entry,
                    unsigned count)
{
    struct mroce_tag *tag = next->message->tag;

    qp->connection.window.cc.backlog -= count;
    if (next->source == FROM_REQUESTS)
        mroce_send_queue_advance(tag, count);
    else if (next->source == FROM_RESPONSES)
        mroce_response_advance(tag, count);
    else
        entry->is_probe = mroce_rnr_pop(tag);
    tag->responded_last = next->source == FROM_RESPONSES;
    if (qp->tag_count > 1 && (tag->sent_in_turn += count) % TAG_TURN_PACKETS == 0)
        mroce_list_move(&qp->sending, &tag->turn_node);
}

/*
 * Sends one packet that asks for an ack, or a run of packets that do not. With all of it inlined,
 * the packet's header stays in registers.
 */
[[gnu::flatten]] static bool send_new(struct mroce_qp *qp, struct mroce_turn *turn)
{
    struct candidate next;
    uint8_t *bytes = next_of_qp(qp, &next) && pacer_allows(qp) ? choose_flow(qp, turn) : NULL;
    struct mroce_flow *flow = &qp->connection.flows[qp->connection.current_flow];

    if (!bytes || !mroce_flow_prepare(qp, flow))
        return false;

    unsigned run = packets_before_ack(qp, flow, &next, turn);
    struct mroce_data_packet data = {
        .message = next.message,
        .index = next.index,
        .fsn = flow->next,
        .flags = run ? 0 : MROCE_FLAG_ACK_REQUEST,
        .followers = run ? MROCE_MIN(run, left_of_tag_turn(next.message->tag)) - 1 : 0,
    };
    unsigned sent = mroce_data_packet_send(qp, flow, data, bytes);

    turn->budget -= MROCE_MAX(sent, 1);
    qp->connection.burst_left -= MROCE_MAX(sent, 1);
    if (!sent) {
        mroce_flow_advance(qp, flow);
        mroce_review(qp->transport);
        return true;
    }
    if (next.message->flags & MROCE_MESSAGE_GETS_RESPONSE) {
        next.message->request_flow = flow->id;
        next.message->request_fsn = flow->next;
    }
    consume(qp, &next, mroce_flow_track(qp, flow, next.message, next.index, sent), sent);
    return true;
}

void mroce_turn_take(struct mroce_qp *qp, struct mroce_turn *turn)
{
    mroce_window_begin_turn(qp);
    if (mroce_unlikely(!mroce_bitmap_is_empty(qp->connection.repairing_flows)))
        mroce_bitmap_for_each (id, qp->connection.repairing_flows)
            repair(qp, &qp->connection.flows[id], turn);
    while (turn->budget && send_new(qp, turn))
        continue;
    /* A link that was full is beside the point once there is nothing left for it. */
    if (mroce_list_is_empty(&qp->sending) && mroce_bitmap_is_empty(qp->connection.repairing_flows))
        turn->full = NULL;
}
