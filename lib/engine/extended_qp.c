/* The ibv_wr_*() calls build a list of ordinary work requests, which ibv_wr_complete() posts. */
#include "engine/queue_pair.h"

#include <stdlib.h>

#define DATAGRAM_OPERATIONS (IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM)
#define UNRELIABLE_OPERATIONS                                                                      \
    (DATAGRAM_OPERATIONS | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |        \
     IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_SEND_WITH_INV)
#define RELIABLE_OPERATIONS                                                                        \
    (UNRELIABLE_OPERATIONS | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |        \
     IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)

/* A request, followed by its scatter list and its inline data. */
struct slot {
    struct ibv_send_wr wr;
    struct ibv_sge sges[];
};

struct mroce_batch {
    struct mroce_lock lock; /* from ibv_wr_start() to its end */
    uint64_t operations;
    uint32_t count;
    int error;
    size_t stride;
    struct slot *current;
    /* One more than the send queue holds: requests that do not fit are built there, and lost. */
    alignas(struct slot) uint8_t slots[];
};

static struct mroce_queue_pair *qp_of(struct ibv_qp_ex *extended)
{
    return mroce_queue_pair_of(&extended->qp_base);
}

static void fail(struct mroce_batch *batch, int error)
{
    if (!batch->error)
        batch->error = error;
}

static struct slot *slot_at(struct mroce_batch *batch, uint32_t index)
{
    return (struct slot *)(void *)(batch->slots + index * batch->stride);
}

/* Each IBV_QP_EX_WITH_ flag is the bit that its opcode numbers. */
static struct ibv_send_wr *begin(struct ibv_qp_ex *extended, enum ibv_wr_opcode opcode)
{
    struct mroce_queue_pair *qp = qp_of(extended);
    struct mroce_batch *batch = qp->batch;
    struct slot *slot = slot_at(batch, batch->count);

    if (!(batch->operations >> opcode & 1))
        fail(batch, EOPNOTSUPP);
    if (batch->count == qp->cap.max_send_wr)
        fail(batch, ENOMEM);
    else if (batch->count++)
        batch->current->wr.next = &slot->wr;
    batch->current = slot;
    slot->wr = (struct ibv_send_wr){
        .wr_id = extended->wr_id,
        .sg_list = slot->sges,
        .opcode = opcode,
        .send_flags = extended->wr_flags & ~(unsigned)IBV_SEND_INLINE,
    };
    return &slot->wr;
}

static struct ibv_send_wr *begin_rdma(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode,
                                      uint32_t rkey, uint64_t address)
{
    struct ibv_send_wr *wr = begin(qp, opcode);

    wr->wr.rdma.rkey = rkey;
    wr->wr.rdma.remote_addr = address;
    return wr;
}

static struct ibv_send_wr *begin_atomic(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode,
                                        uint32_t rkey, uint64_t address, uint64_t compare_add)
{
    struct ibv_send_wr *wr = begin(qp, opcode);

    wr->wr.atomic.rkey = rkey;
    wr->wr.atomic.remote_addr = address;
    wr->wr.atomic.compare_add = compare_add;
    return wr;
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address,
                              uint64_t compare, uint64_t swap)
{
    begin_atomic(qp, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, address, compare)->wr.atomic.swap = swap;
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t add)
{
    begin_atomic(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, address, add);
}

static void wr_bind_mw(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t rkey,
                       const struct ibv_mw_bind_info *info)
{
    struct ibv_send_wr *wr = begin(qp, IBV_WR_BIND_MW);

    wr->bind_mw.mw = mw;
    wr->bind_mw.rkey = rkey;
    wr->bind_mw.bind_info = *info;
}

static void wr_local_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
    begin(qp, IBV_WR_LOCAL_INV)->invalidate_rkey = rkey;
}

static void wr_rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
    begin_rdma(qp, IBV_WR_RDMA_READ, rkey, address);
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
    begin_rdma(qp, IBV_WR_RDMA_WRITE, rkey, address);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address,
                              __be32 immediate)
{
    begin_rdma(qp, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, address)->imm_data = immediate;
}

static void wr_send(struct ibv_qp_ex *qp)
{
    begin(qp, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *qp, __be32 immediate)
{
    begin(qp, IBV_WR_SEND_WITH_IMM)->imm_data = immediate;
}

static void wr_send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
    begin(qp, IBV_WR_SEND_WITH_INV)->invalidate_rkey = rkey;
}

static void wr_send_tso(struct ibv_qp_ex *qp, void *, uint16_t, uint16_t)
{
    begin(qp, IBV_WR_TSO);
}

static void wr_atomic_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, const void *)
{
    begin_rdma(qp, IBV_WR_ATOMIC_WRITE, rkey, address);
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *qp, uint32_t)
{
    fail(qp_of(qp)->batch, EOPNOTSUPP);
}

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t remote_qpn,
                           uint32_t remote_qkey)
{
    struct ibv_send_wr *wr = &qp_of(qp)->batch->current->wr;

    wr->wr.ud.ah = ah;
    wr->wr.ud.remote_qpn = remote_qpn;
    wr->wr.ud.remote_qkey = remote_qkey;
}

static void wr_set_sge_list(struct ibv_qp_ex *extended, size_t count, const struct ibv_sge *sges)
{
    struct mroce_queue_pair *qp = qp_of(extended);
    struct slot *slot = qp->batch->current;

    if (count > qp->cap.max_send_sge) {
        fail(qp->batch, EINVAL);
        return;
    }
    for (size_t i = 0; i < count; i++)
        slot->sges[i] = sges[i];
    slot->wr.num_sge = (int)count;
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address, uint32_t length)
{
    wr_set_sge_list(qp, 1, &(struct ibv_sge){address, length, lkey});
}

static void wr_set_inline_data_list(struct ibv_qp_ex *extended, size_t count,
                                    const struct ibv_data_buf *buffers)
{
    struct mroce_queue_pair *qp = qp_of(extended);
    struct slot *slot = qp->batch->current;
    uint8_t *data = (uint8_t *)(slot->sges + qp->cap.max_send_sge);
    size_t length = 0;

    for (const struct ibv_data_buf *buffer = buffers; buffer < buffers + count; buffer++) {
        if (buffer->length > qp->cap.max_inline_data - length) {
            fail(qp->batch, EINVAL);
            return;
        }
        if (buffer->length)
            memcpy(data + length, buffer->addr, buffer->length);
        length += buffer->length;
    }
    wr_set_sge(extended, 0, (uintptr_t)data, (uint32_t)length);
    slot->wr.send_flags |= IBV_SEND_INLINE;
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *address, size_t length)
{
    wr_set_inline_data_list(qp, 1, &(struct ibv_data_buf){address, length});
}

static void wr_start(struct ibv_qp_ex *qp)
{
    struct mroce_batch *batch = qp_of(qp)->batch;

    mroce_lock_take(&batch->lock);
    batch->count = 0;
    batch->error = 0;
    batch->current = slot_at(batch, 0);
}

static void wr_abort(struct ibv_qp_ex *qp)
{
    mroce_lock_release(&qp_of(qp)->batch->lock);
}

/* A refusal by the transport would leave the requests before that one posted. */
static int check_requests(const struct mroce_queue_pair *qp, const struct ibv_send_wr *wr)
{
    for (; wr; wr = wr->next) {
        if ((qp->verbs.qp_type == IBV_QPT_UD && !wr->wr.ud.ah) ||
            (wr->opcode == IBV_WR_BIND_MW && !wr->bind_mw.mw) ||
            !mroce_queue_pair_allows_length(qp, wr))
            return EINVAL;
    }
    return 0;
}

static int wr_complete(struct ibv_qp_ex *extended)
{
    struct mroce_queue_pair *qp = qp_of(extended);
    struct mroce_batch *batch = qp->batch;
    struct ibv_send_wr *bad;
    int error = batch->error;

    if (!error && batch->count > 1)
        error = check_requests(qp, &slot_at(batch, 0)->wr);
    if (!error && batch->count)
        error = mroce_queue_pair_post(qp, &slot_at(batch, 0)->wr, &bad, batch->count);
    mroce_lock_release(&batch->lock);
    return mroce_status(error);
}

static void install(struct ibv_qp_ex *qp)
{
    qp->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
    qp->wr_atomic_fetch_add = wr_atomic_fetch_add;
    qp->wr_bind_mw = wr_bind_mw;
    qp->wr_local_inv = wr_local_inv;
    qp->wr_rdma_read = wr_rdma_read;
    qp->wr_rdma_write = wr_rdma_write;
    qp->wr_rdma_write_imm = wr_rdma_write_imm;
    qp->wr_send = wr_send;
    qp->wr_send_imm = wr_send_imm;
    qp->wr_send_inv = wr_send_inv;
    qp->wr_send_tso = wr_send_tso;
    qp->wr_atomic_write = wr_atomic_write;
    qp->wr_set_ud_addr = wr_set_ud_addr;
    qp->wr_set_xrc_srqn = wr_set_xrc_srqn;
    qp->wr_set_inline_data = wr_set_inline_data;
    qp->wr_set_inline_data_list = wr_set_inline_data_list;
    qp->wr_set_sge = wr_set_sge;
    qp->wr_set_sge_list = wr_set_sge_list;
    qp->wr_start = wr_start;
    qp->wr_complete = wr_complete;
    qp->wr_abort = wr_abort;
}

static uint64_t operations_of(enum ibv_qp_type type)
{
    if (type == IBV_QPT_UD)
        return DATAGRAM_OPERATIONS;
    return type == IBV_QPT_UC ? UNRELIABLE_OPERATIONS : RELIABLE_OPERATIONS;
}

int mroce_batch_create(struct mroce_queue_pair *qp, uint64_t operations)
{
    const size_t alignment = alignof(struct slot);
    size_t stride = sizeof(struct slot) + qp->cap.max_send_sge * sizeof(struct ibv_sge) +
                    (qp->cap.max_inline_data + alignment - 1) / alignment * alignment;

    if (operations & ~operations_of(qp->verbs.qp_type))
        return EOPNOTSUPP;
    qp->batch = malloc(sizeof(*qp->batch) + (qp->cap.max_send_wr + 1) * stride);
    if (!qp->batch)
        return ENOMEM;
    *qp->batch = (struct mroce_batch){.operations = operations, .stride = stride};
    install(mroce_qp_to_qp_ex(&qp->verbs));
    return 0;
}

struct ibv_qp_ex *mroce_qp_to_qp_ex(struct ibv_qp *verbs)
{
    return mroce_queue_pair_of(verbs)->batch ? (struct ibv_qp_ex *)verbs : NULL;
}
