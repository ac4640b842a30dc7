/* Turns Verbs send requests into messages on a tag's send queue. */
#include "transport/datagram.h"
#include "transport/qp.h"

#include <errno.h>

enum {
    RC = 1 << 0, /* and IBV_QPT_DRIVER */
    UC = 1 << 1,
    UD = 1 << 2,
    TAKES = MROCE_MESSAGE_TAKES_RECEIVE,
    GETS = MROCE_MESSAGE_GETS_RESPONSE,
    LOCAL = MROCE_MESSAGE_IS_LOCAL,
};

struct operation {
    uint8_t opcode, completion, types;
    uint16_t flags;
};

static const struct operation operations[] = {
    [IBV_WR_RDMA_WRITE] = {MROCE_OP_WRITE, IBV_WC_RDMA_WRITE, RC | UC, 0},
    [IBV_WR_RDMA_WRITE_WITH_IMM] = {MROCE_OP_WRITE_IMMEDIATE_LAST, IBV_WC_RDMA_WRITE, RC | UC,
                                    TAKES},
    [IBV_WR_SEND] = {MROCE_OP_SEND_LAST, IBV_WC_SEND, RC | UC | UD, TAKES},
    [IBV_WR_SEND_WITH_IMM] = {MROCE_OP_SEND_IMMEDIATE, IBV_WC_SEND, RC | UC | UD, TAKES},
    [IBV_WR_SEND_WITH_INV] = {MROCE_OP_SEND_INVALIDATE, IBV_WC_SEND, RC | UC, TAKES},
    [IBV_WR_RDMA_READ] = {MROCE_OP_READ, IBV_WC_RDMA_READ, RC, GETS},
    [MROCE_WR_READ_WITH_IMM] = {MROCE_OP_READ_IMMEDIATE, IBV_WC_RDMA_READ, RC, GETS | TAKES},
    [IBV_WR_ATOMIC_CMP_AND_SWP] = {MROCE_OP_COMPARE_SWAP, IBV_WC_COMP_SWAP, RC, GETS},
    [IBV_WR_ATOMIC_FETCH_AND_ADD] = {MROCE_OP_FETCH_ADD, IBV_WC_FETCH_ADD, RC, GETS},
    [IBV_WR_LOCAL_INV] = {0, IBV_WC_LOCAL_INV, RC | UC, LOCAL},
    [IBV_WR_BIND_MW] = {0, IBV_WC_BIND_MW, RC | UC, LOCAL},
};

static const struct operation *find_operation(const struct mroce_qp *qp, enum ibv_wr_opcode opcode)
{
    unsigned type = qp->type == IBV_QPT_UD ? UD : qp->type == IBV_QPT_UC ? UC : RC;

    return (unsigned)opcode < MROCE_COUNT_OF(operations) && operations[opcode].types & type
               ? &operations[opcode]
               : NULL;
}

static uint16_t flags_of(const struct mroce_send_queue *queue, unsigned asked)
{
    return (asked & IBV_SEND_SIGNALED || queue->signal_all ? MROCE_MESSAGE_SIGNALLED : 0) |
           (asked & IBV_SEND_FENCE ? MROCE_MESSAGE_FENCED : 0) |
           (asked & MROCE_SEND_COMPLETION_FENCE ? MROCE_MESSAGE_COMPLETION_FENCED : 0);
}

static int take_data(const struct mroce_send_queue *queue, struct mroce_message *message,
                     const struct ibv_send_wr *wr)
{
    bool is_inline = wr->send_flags & IBV_SEND_INLINE && !(message->flags & GETS);

    if (wr->num_sge < 0 || (!is_inline && wr->num_sge > queue->max_sge))
        return EINVAL;
    uint64_t length = mroce_scatter_length(wr->sg_list, wr->num_sge);
    if (length > (is_inline ? queue->max_inline : MROCE_MAX_MESSAGE))
        return EINVAL;
    message->length = (uint32_t)length;
    if (!is_inline) {
        message->sge_count = (uint8_t)wr->num_sge;
        for (int i = 0; i < wr->num_sge; i++)
            message->sges[i] = wr->sg_list[i];
        return 0;
    }
    uint8_t *data = (uint8_t *)message->sges;
    message->flags |= MROCE_MESSAGE_INLINE;
    for (const struct ibv_sge *sge = wr->sg_list; length; length -= sge->length, sge++)
        if (sge->length) /* NOLINTNEXTLINE(performance-no-int-to-ptr): Verbs passes it so */
            data = mempcpy(data, (const void *)(uintptr_t)sge->addr, sge->length);
    return 0;
}

static void take_atomic(struct mroce_message *message, const struct ibv_send_wr *wr)
{
    bool swaps = message->opcode == MROCE_OP_COMPARE_SWAP;

    message->address = wr->wr.atomic.remote_addr;
    message->rkey = wr->wr.atomic.rkey;
    message->atomic.operand = swaps ? wr->wr.atomic.swap : wr->wr.atomic.compare_add;
    message->atomic.compare = swaps ? wr->wr.atomic.compare_add : 0;
    if (message->length < sizeof(uint64_t))
        message->status = IBV_WC_LOC_LEN_ERR;
    message->length = sizeof(uint64_t);
}

static int take_local(struct mroce_message *message, const struct ibv_send_wr *wr)
{
    const struct ibv_mw_bind_info *range = &wr->bind_mw.bind_info;

    if (wr->opcode == IBV_WR_LOCAL_INV) {
        message->rkey = wr->invalidate_rkey;
        return 0;
    }
    if (!wr->bind_mw.mw)
        return EINVAL;
    message->rkey =
        (wr->bind_mw.mw->rkey >> MROCE_KEY_SHIFT << MROCE_KEY_SHIFT) | (uint8_t)wr->bind_mw.rkey;
    message->address = range->addr;
    message->bind.length = range->length;
    message->bind.region_key = range->mr ? range->mr->lkey : 0;
    message->bind.access = range->mw_access_flags;
    return 0;
}

static int take_destination(struct mroce_qp *qp, struct mroce_message *message,
                            const struct ibv_send_wr *wr)
{
    struct mroce_transport *transport = qp->transport;
    struct mroce_address remote;

    if (!wr->wr.ud.ah)
        return EINVAL;
    unsigned port = transport->host->resolve(transport->host, wr->wr.ud.ah, &remote);
    /* A datagram with no way there is dropped when its turn comes. */
    message->datagram.route = mroce_route_acquire(&transport->routes, port, &remote);
    message->datagram.qp_number = wr->wr.ud.remote_qpn;
    message->datagram.qkey =
        (int32_t)wr->wr.ud.remote_qkey < 0 ? qp->connection.attr.qkey : wr->wr.ud.remote_qkey;
    message->packets = 1;
    if (message->length > mroce_qp_mtu(qp))
        message->status = IBV_WC_LOC_LEN_ERR;
    mroce_datagram_copy_if_small(message);
    return 0;
}

static int count_packets(const struct mroce_qp *qp, struct mroce_message *message)
{
    uint32_t packets = mroce_packets_in(message->length, qp->connection.attr.mtu_shift);

    message->pieces = (uint8_t)mroce_packets_in(packets, MROCE_POSN_BITS);
    message->packets = message->flags & GETS ? message->pieces : packets;
    message->awaited = message->flags & GETS ? packets : 0;
    return message->completion == IBV_WC_SEND && message->pieces > 1 ? EINVAL : 0;
}

static int describe(struct mroce_tag *tag, struct mroce_message *message,
                    const struct ibv_send_wr *wr)
{
    const struct operation *operation = find_operation(tag->qp, wr->opcode);

    if (!operation)
        return EINVAL;
    message->tag = tag;
    message->wr_id = wr->wr_id;
    message->address = wr->wr.rdma.remote_addr;
    message->rkey = wr->wr.rdma.rkey;
    message->immediate = wr->imm_data;
    message->length = message->packets = message->awaited = 0;
    message->flags = operation->flags | flags_of(&tag->sends, wr->send_flags);
    message->opcode = operation->opcode;
    message->completion = operation->completion;
    message->status = message->sge_count = message->pieces = 0;
    if (message->flags & LOCAL)
        return take_local(message, wr);

    int error = take_data(&tag->sends, message, wr);
    if (error)
        return error;
    if (tag->qp->type == IBV_QPT_UD)
        return take_destination(tag->qp, message, wr);
    if (message->opcode >= MROCE_OP_FETCH_ADD) {
        take_atomic(message, wr);
    } else if (message->opcode == MROCE_OP_WRITE && !message->length) {
        /* The wire forbids an empty write (8.2.3); an empty read has the same effect. */
        message->opcode = MROCE_OP_READ;
        message->flags |= GETS;
    }
    return count_packets(tag->qp, message);
}

bool mroce_tag_find_send_room(struct mroce_tag *tag, uint32_t count)
{
    const struct mroce_send_queue *queue = &tag->sends;

    while (mroce_unlikely(queue->depth - (queue->tail - queue->head) < count))
        if (!mroce_send_queue_reclaim(tag))
            return false;
    return true;
}

static int post(struct mroce_tag *tag, const struct ibv_send_wr *wr)
{
    struct mroce_send_queue *queue = &tag->sends;

    if (tag->qp->state < IBV_QPS_RTS && !tag->in_error)
        return EINVAL;
    if (!mroce_tag_find_send_room(tag, 1))
        return ENOMEM;

    struct mroce_message *message = mroce_send_queue_at(queue, queue->tail);
    int error = describe(tag, message, wr);
    if (error)
        return error;
    message->unsettled = message->packets;
    queue->tail++;
    queue->backlog += message->packets;
    tag->qp->connection.window.cc.backlog += message->packets;
    if (mroce_unlikely(tag->in_error))
        mroce_send_queue_flush(tag, true);
    else
        mroce_tag_schedule(tag);
    return 0;
}

int mroce_tag_post_send(struct mroce_tag *tag, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    for (; wr; wr = wr->next) {
        int error = post(tag, wr);
        if (error) {
            *bad = wr;
            return error;
        }
    }
    return 0;
}
