#include "transport/datagram.h"

#include "transport/data_packet.h"
#include "transport/qp.h"

static void release_route(struct mroce_qp *qp, struct mroce_message *request)
{
    if (request->datagram.route)
        mroce_route_release(&qp->transport->routes, request->datagram.route);
    request->datagram.route = NULL;
}

void mroce_datagram_copy_if_small(struct mroce_message *request)
{
    uint8_t data[MROCE_SMALL_DATAGRAM];

    /* A bad key is left for its turn to report. */
    if (request->sge_count && request->length <= sizeof(data) &&
        mroce_gather(mroce_request_scatter(request), 0, request->length, data)) {
        memcpy(request->sges, data, request->length);
        request->sge_count = 0;
        request->flags |= MROCE_MESSAGE_INLINE;
    }
}

static bool send_datagram(struct mroce_qp *qp, struct mroce_message *request, uint8_t *bytes)
{
    struct mroce_packet packet = {
        .opcode = MROCE_OP_CONTROL,
        .destination_qp = request->datagram.qp_number,
        .source_qp = qp->number,
        .payload_size = request->length,
        .control = {.type = MROCE_CONTROL_DATAGRAM,
                    .timestamp = mroce_timestamp(qp->transport),
                    .datagram.qkey = request->datagram.qkey},
    };

    if (request->opcode == MROCE_OP_SEND_IMMEDIATE) {
        packet.control.datagram.has_immediate = true;
        packet.control.datagram.immediate = request->immediate;
    }
    /* One source port for the QP keeps its datagrams in order. */
    return mroce_message_commit(request, &packet, 0, bytes,
                                (uint16_t)qp->number | MROCE_ENTROPY_BASE);
}

void mroce_datagram_take_turn(struct mroce_qp *qp, struct mroce_turn *turn)
{
    struct mroce_tag *tag = mroce_qp_tag_from(qp, 0);

    for (struct mroce_message *request; turn->budget && (request = mroce_send_queue_next(tag));) {
        struct mroce_route *route = request->datagram.route;
        uint8_t *bytes = route ? mroce_reserve(qp->transport, route) : NULL;

        if (route && !bytes) {
            turn->full = route;
            return;
        }
        if (route && !send_datagram(qp, request, bytes))
            return;
        qp->counters.datagrams_dropped += !route;
        qp->connection.watchdog.progressed = true;
        qp->connection.window.cc.backlog--;
        turn->budget--;
        release_route(qp, request);
        mroce_send_queue_advance(tag, 1);
        request->unsettled = 0;
        mroce_request_finish(request);
    }
}

void mroce_datagram_drop_stuck(struct mroce_qp *qp)
{
    const struct mroce_send_queue *queue = &mroce_qp_tag_from(qp, 0)->sends;
    const struct mroce_route *stuck = mroce_send_queue_at(queue, queue->cursor)->datagram.route;

    mroce_list_move(&qp->transport->ready, &qp->turn_node);
    for (uint32_t at = queue->cursor; at != queue->tail; at++)
        if (mroce_send_queue_at(queue, at)->datagram.route == stuck)
            release_route(qp, mroce_send_queue_at(queue, at));
}

/* RoCE NICs say in a completion's `sl` which header the GRH holds, and UCX relies on it. */
enum {
    SL_IPV6 = 1,
    SL_IPV4 = 2,
};

/* As in RoCEv2, the GRH is the IP header; one of IPv4 fills its second half. */
static void make_grh(const struct mroce_transport *transport, const struct mroce_arrival *arrival,
                     uint8_t grh[sizeof(struct ibv_grh)])
{
    struct mroce_endpoints endpoints = {.source = arrival->source,
                                        .destination = transport->config.addresses[arrival->port]};
    size_t size = sizeof(struct ibv_grh) / (mroce_address_is_ipv4(&arrival->source) ? 2 : 1);
    struct mroce_envelope envelope;

    mroce_envelope_prepare(&envelope, &endpoints);
    mroce_envelope_close(&envelope, envelope.bytes, arrival->size, arrival->marks);
    memset(grh, 0, sizeof(struct ibv_grh));
    memcpy(grh + sizeof(struct ibv_grh) - size, envelope.bytes + envelope.network_offset, size);
}

static enum ibv_wc_status place(const struct mroce_tag *tag, const struct mroce_receive *receive,
                                const struct mroce_arrival *arrival,
                                const struct mroce_packet *packet)
{
    struct mroce_scatter buffer = mroce_receive_scatter(tag, receive);
    uint8_t grh[sizeof(struct ibv_grh)];

    if (receive->byte_len > receive->capacity)
        return IBV_WC_LOC_LEN_ERR;
    make_grh(tag->qp->transport, arrival, grh);
    return mroce_scatter(buffer, 0, sizeof(grh), grh) &&
                   mroce_scatter(buffer, sizeof(grh), packet->payload_size, packet->payload)
               ? IBV_WC_SUCCESS
               : IBV_WC_LOC_PROT_ERR;
}

void mroce_datagram_receive(struct mroce_qp *qp, const struct mroce_arrival *arrival,
                            const struct mroce_packet *packet)
{
    struct mroce_tag *tag = mroce_qp_tag_from(qp, 0);
    const struct mroce_control_header *control = &packet->control;
    bool welcome = qp->state >= IBV_QPS_RTR && !tag->in_error &&
                   control->datagram.qkey == qp->connection.attr.qkey;
    struct mroce_receive *receive =
        welcome ? mroce_receives_find(tag, tag->receives.head_csn) : NULL;

    if (!receive) {
        qp->counters.datagrams_dropped++;
        return;
    }
    receive->byte_len = (uint32_t)sizeof(struct ibv_grh) + packet->payload_size;
    receive->source_qp = packet->source_qp;
    receive->sl = mroce_address_is_ipv4(&arrival->source) ? SL_IPV4 : SL_IPV6;
    receive->immediate = control->datagram.immediate;
    receive->wc_flags = IBV_WC_GRH | (control->datagram.has_immediate ? IBV_WC_WITH_IMM : 0);
    receive->status = (uint8_t)place(tag, receive, arrival, packet);
    qp->counters.packets_received++;
    qp->counters.bytes_received += packet->payload_size;
    mroce_receives_release(tag, tag->receives.head_csn, UINT8_MAX);
}
