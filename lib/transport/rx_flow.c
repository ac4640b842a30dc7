#include "transport/ack.h"
#include "transport/qp.h"

static struct mroce_rx_flow *find_flow(struct mroce_rx_flows *rx, unsigned id)
{
    if (mroce_likely(id < rx->count))
        return &rx->all[id];
    if (!rx->receiver && !(rx->receiver = calloc(1, sizeof(*rx->receiver))))
        return NULL;

    unsigned count = mroce_ring_size(id + 1);
    struct mroce_rx_flow *all = realloc(rx->all, count * sizeof(*all));
    if (!all)
        return NULL;
    memset(all + rx->count, 0, (count - rx->count) * sizeof(*all));
    rx->all = all;
    rx->count = (uint16_t)count;
    return &all[id];
}

void mroce_rx_flows_free(struct mroce_qp *qp)
{
    for (unsigned id = 0; id < qp->connection.rx.count; id++) {
        struct mroce_rx_flow *flow = &qp->connection.rx.all[id];

        if (flow->route)
            mroce_route_release(&qp->transport->routes, flow->route);
        if (flow->window)
            mroce_pool_give(&qp->transport->sack_windows, flow->window);
    }
    free(qp->connection.rx.all);
    free(qp->connection.rx.receiver);
}

void mroce_rx_flows_cancel_hrnr(struct mroce_qp *qp)
{
    if (!qp->connection.rx.sent_hrnr)
        return;
    qp->connection.rx.sent_hrnr = false;
    qp->connection.rx.owes_qp_cancel = true;
    mroce_qp_schedule_acks(qp);
}

/* Sections 7.1.1 and 8.1.3: acks go back the way that the data came. */
static bool follow_source(struct mroce_routes *routes, struct mroce_rx_flow *flow,
                          const struct mroce_arrival *arrival)
{
    flow->entropy = arrival->marks.entropy;
    if (mroce_likely(flow->route &&
                     mroce_route_leads(flow->route, arrival->port, &arrival->source)))
        return true;

    struct mroce_route *route = mroce_route_acquire(routes, arrival->port, &arrival->source);
    if (!route)
        return false;
    if (flow->route)
        mroce_route_release(routes, flow->route);
    flow->route = route;
    return true;
}

static bool open_window(struct mroce_transport *transport, struct mroce_rx_flow *flow)
{
    if (flow->window)
        return true;
    flow->window = mroce_pool_take(&transport->sack_windows);
    if (flow->window)
        *flow->window = (struct mroce_sack_window){};
    return flow->window;
}

static void slide(struct mroce_rx_flow *flow, unsigned count)
{
    if (!count)
        return;
    flow->next += count;
    mroce_bitmap_shift(flow->window->received, count);
    mroce_bitmap_shift(flow->window->refused, count);
}

/* Moves over what the sender has given up (4.9), and then over what has arrived. */
static void advance(struct mroce_transport *transport, struct mroce_rx_flow *flow, unsigned cleared)
{
    slide(flow, cleared);
    slide(flow, mroce_bitmap_run(flow->window->received));
    if (mroce_bitmap_is_empty(flow->window->received) &&
        mroce_bitmap_is_empty(flow->window->refused)) {
        mroce_pool_give(&transport->sack_windows, flow->window);
        flow->window = NULL;
    }
}

static bool is_new(const struct mroce_rx_flow *flow, unsigned offset)
{
    return offset < MROCE_SACK_BITS &&
           !(flow->window && (mroce_bitmap_has(flow->window->received, offset) ||
                              mroce_bitmap_has(flow->window->refused, offset)));
}

static void record(struct mroce_qp *qp, struct mroce_rx_flow *flow,
                   const struct mroce_packet *packet, struct mroce_outcome outcome)
{
    uint16_t offset = packet->data.fsn - flow->next;
    uint16_t cleared = packet->data.una - flow->next;

    if (mroce_likely(!flow->window && outcome.disposition == MROCE_ACCEPTED)) {
        flow->next++;
        return;
    }
    if (!open_window(qp->transport, flow))
        return;
    if (outcome.disposition == MROCE_ACCEPTED) {
        mroce_bitmap_set(flow->window->received, offset);
    } else if (outcome.disposition == MROCE_REFUSED) {
        /* One ack has one backoff for all that it refuses. */
        if (!mroce_bitmap_has(qp->connection.rx.receiver->owed, packet->flow) ||
            outcome.status > flow->refusal)
            flow->refusal = outcome.status;
        mroce_bitmap_set(flow->window->refused, offset);
    }
    advance(qp->transport, flow,
            outcome.disposition != MROCE_DROPPED && cleared <= offset ? cleared : 0);
}

/* Every flow that a burst touches is acked once, asked or not: a sender cut short cannot ask. */
static void owe_ack(struct mroce_qp *qp, struct mroce_rx_flow *flow,
                    const struct mroce_arrival *arrival, const struct mroce_packet *packet)
{
    struct mroce_rx_flows *rx = &qp->connection.rx;

    if (mroce_unlikely(flow->tag != packet->data.tag) &&
        mroce_bitmap_has(rx->receiver->owed, packet->flow))
        mroce_bitmap_set(rx->receiver->unreported_tags, flow->tag);
    flow->tag = packet->data.tag;
    rx->latest = (uint8_t)packet->flow;
    mroce_bitmap_set(rx->receiver->owed, packet->flow);
    mroce_qp_schedule_acks(qp);
    if (mroce_unlikely((arrival->marks.traffic_class & MROCE_ECN_MASK) == MROCE_ECN_CE)) {
        qp->counters.marks_received++;
        flow->marked += flow->marked < MROCE_CNP_MAX;
        if (flow->marked == MROCE_CNP_MAX)
            mroce_ack_send(qp, packet->flow, flow->tag);
    }
}

static bool is_response(const struct mroce_packet *packet)
{
    return packet->opcode == MROCE_OP_READ_RESPONSE || packet->opcode == MROCE_OP_ATOMIC_RESPONSE;
}

static struct mroce_outcome deliver(struct mroce_qp *qp, const struct mroce_packet *packet)
{
    struct mroce_tag *tag = mroce_qp_tag(qp, packet->data.tag);

    if (is_response(packet))
        return mroce_response_receive(qp, tag, packet);
    if (mroce_unlikely(!tag))
        return mroce_refuse(mroce_qp_rnr_code(qp));
    return mroce_inbound_receive(tag, packet);
}

static void reject(struct mroce_transport *transport, const struct mroce_arrival *arrival,
                   struct mroce_packet offender, struct mroce_outcome outcome)
{
    offender.data.msn += outcome.ahead;
    mroce_nak_reply(transport, arrival, &offender, outcome.status, 0);
}

void mroce_rx_flow_receive(struct mroce_qp *qp, const struct mroce_arrival *arrival,
                           const struct mroce_packet *packet)
{
    struct mroce_transport *transport = qp->transport;
    struct mroce_rx_flow *flow = find_flow(&qp->connection.rx, packet->flow);
    bool retransmitted = packet->data.flags & MROCE_FLAG_RETRANSMISSION;

    if (!flow || !follow_source(&transport->routes, flow, arrival))
        return;
    flow->echo = packet->data.timestamp;

    uint16_t offset = packet->data.fsn - flow->next;
    if (mroce_unlikely(!is_new(flow, offset))) {
        qp->counters.out_of_window++;
        qp->counters.spurious_retransmissions += retransmitted;
        owe_ack(qp, flow, arrival, packet);
        return;
    }
    /* Nothing may be delivered that cannot then be remembered. */
    if (offset && !open_window(transport, flow))
        return;

    struct mroce_outcome outcome = deliver(qp, packet);
    record(qp, flow, packet, outcome);
    if (mroce_unlikely(outcome.disposition == MROCE_REJECTED))
        reject(transport, arrival, *packet, outcome);
    if (mroce_unlikely(outcome.disposition >= MROCE_REJECTED))
        return;
    if (outcome.disposition == MROCE_ACCEPTED) {
        qp->counters.packets_received++;
        qp->counters.bytes_received += packet->payload_size;
        qp->counters.necessary_retransmissions += retransmitted;
    }
    /* The peer's own requests do not show that our open packets get through. */
    qp->connection.watchdog.progressed |=
        outcome.status != MROCE_ACK_BRNR && (!qp->connection.busy_flows || is_response(packet));
    mroce_rate_hint_note(qp, packet->data.desired_gbps);
    owe_ack(qp, flow, arrival, packet);
}
