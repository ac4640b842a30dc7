#include "transport/data_packet.h"

#include "transport/qp.h"

/* Sets the RETH of the piece that starts at `offset`. Returns whether it is the last. */
static bool describe_piece(const struct mroce_qp *qp, const struct mroce_message *message,
                           uint32_t piece, struct mroce_data_header *header)
{
    uint32_t full = (uint32_t)MROCE_PIECE_PACKETS << qp->connection.attr.mtu_shift;
    bool is_last = piece + 1 == message->pieces;

    header->address = message->address + (uint64_t)piece * full;
    header->rkey = message->rkey;
    header->length = is_last ? message->length - piece * full : full;
    header->msn += piece;
    if (!is_last)
        header->csn = MROCE_CSN_CONTINUED;
    return is_last;
}

static void describe_send(const struct mroce_qp *qp, const struct mroce_message *message,
                          bool is_last, struct mroce_packet *packet)
{
    if (!is_last || (message->opcode == MROCE_OP_SEND_LAST && !qp->profile->send_last))
        packet->opcode = MROCE_OP_SEND;
    /* With Pad 0, a receiver silently cuts up to 3 bytes that do not fit (5.2.5). */
    if (is_last && packet->payload_size)
        packet->data.pad = 1;
}

/* Fills in what depends on the operation. */
static void describe(const struct mroce_qp *qp, const struct mroce_message *message, uint32_t index,
                     struct mroce_packet *packet)
{
    struct mroce_data_header *header = &packet->data;
    bool is_last = index + 1 == message->packets;

    switch (message->opcode) {
    case MROCE_OP_WRITE:
    case MROCE_OP_WRITE_IMMEDIATE_LAST:
        if (!describe_piece(qp, message, index >> MROCE_POSN_BITS, header))
            packet->opcode = MROCE_OP_WRITE;
        else if (!is_last && message->opcode != MROCE_OP_WRITE)
            packet->opcode = MROCE_OP_WRITE_IMMEDIATE;
        break;
    case MROCE_OP_READ:
    case MROCE_OP_READ_IMMEDIATE:
        header->posn = 0;
        if (!describe_piece(qp, message, index, header))
            packet->opcode = MROCE_OP_READ;
        return;
    case MROCE_OP_FETCH_ADD:
    case MROCE_OP_COMPARE_SWAP:
        describe_piece(qp, message, 0, header);
        header->operand = message->atomic.operand;
        header->compare = message->atomic.compare;
        return;
    case MROCE_OP_ATOMIC_RESPONSE:
        header->operand = message->original;
        header->csn = 0;
        return;
    case MROCE_OP_READ_RESPONSE:
        header->csn = 0;
        break;
    default:
        break;
    }
    packet->payload_size = mroce_packet_share(qp, message->length, index);
    if (message->completion == IBV_WC_SEND && !(message->flags & MROCE_MESSAGE_IS_RESPONSE))
        describe_send(qp, message, is_last, packet);
}

/* The payload where it lies in one piece. NULL if it does not, or if its key is bad. */
static const uint8_t *find_payload(const struct mroce_qp *qp, const struct mroce_message *message,
                                   uint32_t offset, uint32_t size)
{
    if (message->flags & MROCE_MESSAGE_INLINE)
        return (const uint8_t *)message->sges + offset;
    if (message->flags & MROCE_MESSAGE_IS_RESPONSE)
        return mroce_qp_resolve(qp, mroce_qp_region(qp, message->rkey), message->address + offset,
                                size, IBV_ACCESS_REMOTE_READ);
    return mroce_scatter_find(mroce_request_scatter(message), offset, size);
}

/* For a payload that cannot be copied and summed in one pass. */
static bool commit_in_two_passes(const struct mroce_message *message,
                                 const struct mroce_packet *packet, uint32_t offset, uint8_t *bytes,
                                 struct mroce_marks marks)
{
    struct mroce_transport *transport = message->tag->qp->transport;
    uint8_t *payload = mroce_packet_begin(packet, bytes);
    uint32_t size = packet->payload_size;

    if (message->flags & MROCE_MESSAGE_IS_RESPONSE
            ? !packet->payload || !transport->host->fetch(payload, packet->payload, size)
            : !mroce_gather(mroce_request_scatter(message), offset, size, payload))
        return false;
    size_t sealed =
        mroce_packet_seal(packet, bytes, payload + size, transport->config.encapsulation);
    transport->host->commit(transport->host, sealed, marks);
    return true;
}

bool mroce_message_commit(struct mroce_message *message, struct mroce_packet *packet,
                          uint32_t offset, uint8_t *bytes, uint16_t entropy)
{
    struct mroce_qp *qp = message->tag->qp;
    struct mroce_marks marks = mroce_qp_data_marks(qp, entropy);
    uint32_t size = packet->payload_size;
    bool is_response = message->flags & MROCE_MESSAGE_IS_RESPONSE;

    packet->payload = size ? find_payload(qp, message, offset, size) : NULL;
    packet->following = size ? message->length - offset - size : 0;
    if (mroce_unlikely(is_response && packet->data.flags & MROCE_FLAG_RETRANSMISSION && size)) {
        /* The reader may have finished and said so, and the program then freed the memory. */
        if (!commit_in_two_passes(message, packet, offset, bytes, marks))
            return false;
    } else if (packet->payload || !size) {
        mroce_commit(qp->transport, packet, bytes, marks);
    } else if (is_response) {
        mroce_response_fail(message);
        return false;
    } else if (!commit_in_two_passes(message, packet, offset, bytes, marks)) {
        mroce_request_fail(message, IBV_WC_LOC_PROT_ERR);
        return false;
    }
    qp->counters.packets_sent++;
    qp->counters.bytes_sent += size;
    return true;
}

/* Most of a long message goes this way: its packets differ only in where they stand. */
static unsigned send_followers(struct mroce_qp *qp, const struct mroce_flow *flow,
                               struct mroce_data_packet first, struct mroce_packet *packet)
{
    const struct mroce_route *route = mroce_flow_route(qp, flow);
    struct mroce_marks marks = mroce_qp_data_marks(qp, flow->entropy);
    uint32_t size = packet->payload_size;
    unsigned most = MROCE_MIN(first.followers, MROCE_PIECE_PACKETS - 1U - packet->data.posn);
    unsigned count = 0;

    if (!size || !most ||
        !(packet->payload = find_payload(qp, first.message, (first.index + 1) * size, most * size)))
        return 0;
    for (uint8_t *bytes; count < most && (bytes = mroce_reserve(qp->transport, route)); count++) {
        packet->data.fsn++;
        packet->data.posn++;
        packet->following -= size;
        mroce_commit(qp->transport, packet, bytes, marks);
        packet->payload += size;
    }
    qp->counters.packets_sent += count;
    qp->counters.bytes_sent += (uint64_t)count * size;
    return count;
}

unsigned mroce_data_packet_send(struct mroce_qp *qp, const struct mroce_flow *flow,
                                struct mroce_data_packet data, uint8_t *bytes)
{
    const struct mroce_window *window = &qp->connection.window;
    struct mroce_message *message = data.message;
    struct mroce_packet packet;

    packet.opcode = message->opcode;
    packet.flow = flow->id;
    packet.destination_qp = qp->connection.attr.remote_number;
    packet.source_qp = qp->number;
    packet.payload_size = 0;
    packet.data = (struct mroce_data_header){
        .fsn = data.fsn,
        .una = flow->una,
        .posn = (uint16_t)data.index,
        .csn = message->csn,
        .msn = message->msn,
        .tag = message->tag->number,
        .flags = data.flags,
        /* Section 8.2.1: zero tells the receiver that this transfer is ending. */
        .desired_gbps = window->cc.backlog > window->cc.qwnd ? window->desired_gbps : 0,
        .timestamp = mroce_timestamp(qp->transport),
        .immediate = message->immediate,
    };
    describe(qp, message, data.index, &packet);
    if (!mroce_message_commit(message, &packet, data.index << qp->connection.attr.mtu_shift, bytes,
                              flow->entropy))
        return 0;
    if (window->cc.pace_gbps > 0)
        mroce_window_pace(qp, MROCE_PACKET_OVERHEAD + packet.payload_size);
    return 1 + (data.followers ? send_followers(qp, flow, data, &packet) : 0);
}
