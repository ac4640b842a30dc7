#include "transport/qp.h"

enum {
    QUARTER_MASK = 0x3fff,
    MAX_BACKOFF_SHIFT = 20,
};

bool mroce_flows_extend(struct mroce_qp *qp, unsigned id)
{
    struct mroce_connection *connection = &qp->connection;

    if (id < connection->flow_count)
        return true;
    uint16_t count = (uint16_t)MROCE_MIN(mroce_ring_size(id + 1), connection->flow_limit);
    struct mroce_flow *flows = realloc(connection->flows, count * sizeof(*flows));
    if (!flows)
        return false;
    connection->flows = flows;
    for (; connection->flow_count < count; connection->flow_count++) {
        struct mroce_flow *flow = &flows[connection->flow_count];
        *flow = (struct mroce_flow){.id = (uint8_t)connection->flow_count,
                                    .entropy = mroce_next_entropy(qp->transport)};
        mroce_paths_assign(qp, flow);
    }
    return true;
}

void mroce_flows_free(struct mroce_qp *qp)
{
    for (unsigned id = 0; id < qp->connection.flow_count; id++)
        if (qp->connection.flows[id].tracker)
            mroce_pool_give(&qp->transport->trackers, qp->connection.flows[id].tracker);
    free(qp->connection.flows);
}

bool mroce_flow_prepare(struct mroce_qp *qp, struct mroce_flow *flow)
{
    if (flow->tracker)
        return true;
    flow->tracker = mroce_pool_take(&qp->transport->trackers);
    flow->origin = flow->next;
    qp->connection.busy_flows += flow->tracker != NULL;
    return flow->tracker;
}

void mroce_flow_restart_timer(struct mroce_qp *qp, struct mroce_flow *flow)
{
    const struct mroce_profile *profile = qp->profile;
    uint64_t rto = flow->rto_ns ? flow->rto_ns : qp->connection.rto_ns;

    if (mroce_unlikely(flow->timeouts > profile->rto_linear)) {
        rto <<= MROCE_MIN(flow->timeouts - profile->rto_linear, (uint32_t)MAX_BACKOFF_SHIFT);
        rto = MROCE_MIN(rto, profile->rto_max_ns);
    }
    flow->sent_at = qp->transport->now;
    flow->deadline = flow->sent_at + rto;
    mroce_qp_watch_flow(qp, flow);
}

static void launch(struct mroce_qp *qp, struct mroce_flow *flow, unsigned count)
{
    flow->cc.in_flight += count;
    flow->limited = flow->cc.in_flight >= flow->cc.fwnd;
    flow->packets_sent += count;
    qp->connection.window.cc.in_flight += count;
    mroce_flow_restart_timer(qp, flow);
}

struct mroce_sent *mroce_flow_track(struct mroce_qp *qp, struct mroce_flow *flow,
                                    struct mroce_message *message, uint32_t index, unsigned count)
{
    uint32_t timestamp = mroce_timestamp(qp->transport);
    struct mroce_sent *entry = NULL;

    if (mroce_unlikely((-(unsigned)flow->next & QUARTER_MASK) < count)) {
        flow->quarter_at[0] = flow->packets_sent ? flow->quarter_at[1] : qp->transport->now;
        flow->quarter_at[1] = qp->transport->now;
        qp->counters.flows_used += !flow->packets_sent;
    }
    for (unsigned i = 0; i < count; i++) {
        entry = mroce_flow_entry(flow, flow->next++);
        *entry =
            (struct mroce_sent){.message = message, .timestamp = timestamp, .index = index + i};
    }
    launch(qp, flow, count);
    return entry;
}

static void leave_state(struct mroce_qp *qp, struct mroce_flow *flow,
                        const struct mroce_sent *entry)
{
    if (entry->state == MROCE_SENT_IN_FLIGHT) {
        flow->cc.in_flight--;
        qp->connection.window.cc.in_flight--;
    } else {
        flow->lost--;
        flow->forced = MROCE_MIN(flow->forced, flow->lost);
    }
}

void mroce_flow_retrack(struct mroce_qp *qp, struct mroce_flow *flow, struct mroce_sent *entry)
{
    struct mroce_cc_tally *total = &qp->connection.window.cc.tally;

    flow->forced -= flow->forced > 0;
    leave_state(qp, flow, entry);
    entry->state = MROCE_SENT_IN_FLIGHT;
    entry->retransmitted = true;
    entry->timestamp = mroce_timestamp(qp->transport);
    launch(qp, flow, 1);

    flow->retransmissions++;
    flow->cc.tally.retransmitted++;
    flow->cc.tally.timed_out += entry->timed_out;
    total->retransmitted++;
    total->timed_out += entry->timed_out;
    qp->counters.retransmissions++;
    qp->counters.retransmissions_by_timeout += entry->timed_out;
    qp->counters.retransmissions_by_sack += !entry->timed_out;
}

void mroce_flow_mark_lost(struct mroce_qp *qp, struct mroce_flow *flow, uint16_t fsn)
{
    struct mroce_sent *entry = mroce_flow_entry(flow, fsn);

    leave_state(qp, flow, entry);
    entry->state = MROCE_SENT_LOST;
    if (!flow->lost++ || mroce_before(fsn, flow->repair))
        flow->repair = fsn;
    mroce_bitmap_set(qp->connection.repairing_flows, flow->id);
}

void mroce_flow_deliver(struct mroce_qp *qp, struct mroce_flow *flow, struct mroce_sent *entry)
{
    struct mroce_message *message = entry->message;

    leave_state(qp, flow, entry);
    entry->state = MROCE_SENT_DELIVERED;
    if (mroce_unlikely(message->tag->rnr.state != MROCE_RNR_CLEAR))
        mroce_rnr_note_delivery(entry);
    if (--message->unsettled)
        return;
    if (message->flags & MROCE_MESSAGE_IS_RESPONSE)
        mroce_response_finish(message);
    else if (!message->awaited)
        mroce_request_finish(message);
}

void mroce_flow_skip(struct mroce_qp *qp, struct mroce_flow *flow, struct mroce_sent *entry)
{
    leave_state(qp, flow, entry);
    entry->state = MROCE_SENT_SKIPPED;
}

void mroce_flow_advance(struct mroce_qp *qp, struct mroce_flow *flow)
{
    for (; flow->una != flow->next; flow->una++) {
        const struct mroce_sent *entry = mroce_flow_entry(flow, flow->una);
        if (mroce_sent_is_open(entry))
            break;
        flow->peer_next += flow->peer_next == flow->una && entry->state == MROCE_SENT_DELIVERED;
    }
    if (flow->una == flow->next && flow->tracker) {
        mroce_pool_give(&qp->transport->trackers, flow->tracker);
        flow->tracker = NULL;
        flow->recovering = false;
        qp->connection.busy_flows--;
    }
    mroce_bitmap_set(qp->connection.open_flows, flow->id);
    if (flow->lost)
        mroce_bitmap_set(qp->connection.repairing_flows, flow->id);
    if (flow->lost || !mroce_list_is_empty(&qp->sending))
        mroce_qp_schedule(qp);
}

void mroce_flows_settle(struct mroce_qp *qp, const struct mroce_message *delivered)
{
    for (unsigned id = 0; id < qp->connection.flow_count; id++) {
        struct mroce_flow *flow = &qp->connection.flows[id];

        for (uint16_t fsn = flow->una; fsn != flow->next; fsn++) {
            struct mroce_sent *entry = mroce_flow_entry(flow, fsn);

            if (!mroce_sent_is_open(entry))
                continue;
            if (entry->message == delivered)
                mroce_flow_deliver(qp, flow, entry);
            else if (entry->message->flags & MROCE_MESSAGE_ABANDONED)
                mroce_flow_skip(qp, flow, entry);
        }
        mroce_flow_advance(qp, flow);
    }
}

void mroce_flow_change_entropy(struct mroce_qp *qp, struct mroce_flow *flow)
{
    uint16_t old = flow->entropy;

    while (flow->entropy == old)
        flow->entropy = mroce_next_entropy(qp->transport);
    qp->counters.entropy_changes++;
}
