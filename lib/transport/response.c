#include "transport/ack.h"
#include "transport/qp.h"

static struct mroce_message *response_of(struct mroce_list *node)
{
    return mroce_owner_of(node, struct mroce_message, response_node);
}

struct mroce_message *mroce_response_create(struct mroce_tag *tag,
                                            const struct mroce_inbound *request)
{
    struct mroce_qp *qp = tag->qp;
    struct mroce_message *response = mroce_pool_take(&qp->transport->responses);
    bool is_read = request->kind == MROCE_INBOUND_READ;
    uint32_t packets = mroce_packets_in(request->length, qp->connection.attr.mtu_shift);

    if (!response)
        return NULL;
    *response = (struct mroce_message){
        .tag = tag,
        .address = request->address,
        .rkey = request->rkey,
        .length = is_read ? request->length : 0,
        .packets = packets,
        .unsettled = packets,
        .msn = request->msn,
        .csn = request->csn,
        .flags =
            MROCE_MESSAGE_IS_RESPONSE | (request->takes_receive ? MROCE_MESSAGE_TAKES_RECEIVE : 0),
        .opcode = is_read ? MROCE_OP_READ_RESPONSE : MROCE_OP_ATOMIC_RESPONSE,
        .request_flow = request->flow,
        .request_fsn = request->fsn,
    };
    mroce_list_append(&tag->unsent_responses, &response->response_node);
    qp->connection.responses++;
    qp->connection.window.cc.backlog += packets;
    mroce_tag_schedule(tag);
    return response;
}

struct mroce_message *mroce_response_next(const struct mroce_tag *tag)
{
    return mroce_list_is_empty(&tag->unsent_responses) ? NULL
                                                       : response_of(tag->unsent_responses.next);
}

void mroce_response_advance(struct mroce_tag *tag, unsigned count)
{
    struct mroce_message *response = response_of(tag->unsent_responses.next);

    tag->response_index += count;
    if (tag->response_index < response->packets)
        return;
    tag->response_index = 0;
    mroce_list_move(&tag->sent_responses, &response->response_node);
}

static void discard(struct mroce_message *response)
{
    struct mroce_qp *qp = response->tag->qp;

    mroce_list_remove(&response->response_node);
    mroce_pool_give(&qp->transport->responses, response);
    if (--qp->connection.responses <= MROCE_MAX_READS)
        mroce_rx_flows_cancel_hrnr(qp);
}

void mroce_response_finish(struct mroce_message *response)
{
    if (response->flags & MROCE_MESSAGE_TAKES_RECEIVE && !response->tag->in_error)
        mroce_receives_release(response->tag, response->csn, MROCE_WAIT_DATA);
    discard(response);
}

static void discard_abandoned(struct mroce_tag *tag)
{
    mroce_flows_settle(tag->qp, NULL);
    mroce_rnr_purge(tag);
    mroce_list_for_each (node, &tag->unsent_responses) {
        struct mroce_message *response = response_of(node);

        if (!(response->flags & MROCE_MESSAGE_ABANDONED))
            continue;
        tag->qp->connection.window.cc.backlog -= response->packets;
        if (node == tag->unsent_responses.next) {
            tag->qp->connection.window.cc.backlog += tag->response_index;
            tag->response_index = 0;
        }
        discard(response);
    }
    mroce_list_for_each (node, &tag->sent_responses)
        if (response_of(node)->flags & MROCE_MESSAGE_ABANDONED)
            discard(response_of(node));
}

void mroce_response_fail(struct mroce_message *response)
{
    struct mroce_tag *tag = response->tag;

    mroce_nak_message(tag, response->request_flow, response->request_fsn, response->msn,
                      MROCE_NAK_ACCESS);
    response->flags |= MROCE_MESSAGE_ABANDONED;
    discard_abandoned(tag);
    if (!tag->in_error)
        mroce_tag_raise(tag, IBV_EVENT_QP_ACCESS_ERR);
    mroce_tag_fail(tag, "a region was deregistered while the peer was reading it");
}

void mroce_responses_clear(struct mroce_tag *tag)
{
    if (mroce_list_is_empty(&tag->unsent_responses) && mroce_list_is_empty(&tag->sent_responses))
        return;
    mroce_list_for_each (node, &tag->unsent_responses)
        response_of(node)->flags |= MROCE_MESSAGE_ABANDONED;
    mroce_list_for_each (node, &tag->sent_responses)
        response_of(node)->flags |= MROCE_MESSAGE_ABANDONED;
    discard_abandoned(tag);
}

static enum ibv_wc_status place(const struct mroce_message *request,
                                const struct mroce_packet *packet)
{
    const struct mroce_qp *qp = request->tag->qp;
    unsigned shift = qp->connection.attr.mtu_shift;
    uint32_t index = (uint32_t)(uint16_t)(packet->data.msn - request->msn) << MROCE_POSN_BITS |
                     packet->data.posn;
    const uint8_t *data = packet->payload;

    if (index >= mroce_packets_in(request->length, shift))
        return IBV_WC_BAD_RESP_ERR;
    uint32_t size = mroce_packet_share(qp, request->length, index);
    if (packet->opcode == MROCE_OP_ATOMIC_RESPONSE)
        data = (const uint8_t *)&packet->data.operand;
    else if (mroce_payload_within(qp, packet, size) != size)
        return IBV_WC_BAD_RESP_ERR;
    return mroce_scatter(mroce_request_scatter(request), index << shift, size, data)
               ? IBV_WC_SUCCESS
               : IBV_WC_LOC_PROT_ERR;
}

/* Section 4.2.1: a response shows that its request arrived, whatever became of the ack. */
static void settle_request(struct mroce_qp *qp, const struct mroce_message *request)
{
    struct mroce_flow *flow = &qp->connection.flows[request->request_flow];

    if (!mroce_flow_tracks(flow, request->request_fsn))
        return;
    struct mroce_sent *entry = mroce_flow_entry(flow, request->request_fsn);
    /* A write held behind it may have failed, which only the ack or a NAK can tell. */
    if (entry->message == request && mroce_sent_is_open(entry) &&
        !mroce_request_may_hold_writes(request)) {
        mroce_flow_deliver(qp, flow, entry);
        mroce_flow_advance(qp, flow);
    }
}

static bool answers(const struct mroce_message *request, const struct mroce_packet *packet)
{
    bool wants_atomic = request->opcode >= MROCE_OP_FETCH_ADD;
    return request->awaited && wants_atomic == (packet->opcode == MROCE_OP_ATOMIC_RESPONSE);
}

struct mroce_outcome mroce_response_receive(struct mroce_qp *qp, struct mroce_tag *tag,
                                            const struct mroce_packet *packet)
{
    struct mroce_message *request =
        tag ? mroce_send_queue_find(&tag->sends, packet->data.msn) : NULL;

    /* Unacked, it would be resent until the peer gave up on the QP's other tags too. */
    if (!tag || tag->in_error || (request && request->flags & MROCE_MESSAGE_ABANDONED))
        return mroce_accept();
    if (!request || !answers(request, packet) || mroce_send_queue_is_unsent(&tag->sends, request)) {
        qp->counters.stray_responses++;
        return mroce_drop();
    }
    enum ibv_wc_status status = place(request, packet);
    if (status) {
        mroce_request_fail(request, status);
        return mroce_accept();
    }
    if (request->unsettled && request->pieces == 1)
        settle_request(qp, request);
    else if (request->unsettled)
        mroce_tag_schedule(tag); /* its last piece may be waiting for this */
    if (!--request->awaited && !request->unsettled)
        mroce_request_finish(request);
    return mroce_accept();
}
