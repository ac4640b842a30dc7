#include "transport/qp.h"

#include <errno.h>

enum {
    /* In `vendor_err` of a flush: "Complete - flushed" of section 5.3.3, which Verbs lacks. */
    EXECUTED_BEFORE_FLUSH = 1,
};

int mroce_send_queue_init(struct mroce_send_queue *queue, const struct mroce_tag_attr *attr,
                          uint32_t room)
{
    size_t data = MROCE_MAX(attr->cap.max_send_sge * sizeof(struct ibv_sge),
                            (MROCE_MAX(attr->cap.max_inline_data, room) + 7UL) & ~7UL);
    uint32_t size = mroce_ring_size(attr->cap.max_send_wr);

    *queue = (struct mroce_send_queue){
        .stride = (uint32_t)(sizeof(struct mroce_message) + data),
        .mask = size - 1,
        .depth = attr->cap.max_send_wr,
        .max_inline = (uint16_t)attr->cap.max_inline_data,
        .max_sge = (uint8_t)attr->cap.max_send_sge,
        .signal_all = attr->signal_all,
    };
    if (!queue->depth)
        return 0;
    queue->slots = malloc((size_t)size * queue->stride);
    return queue->slots ? 0 : ENOMEM;
}

static bool is_done(const struct mroce_message *request)
{
    return !request->unsettled && !request->awaited;
}

static void report(struct mroce_message *request, enum ibv_wc_status status, uint32_t vendor_error)
{
    struct ibv_wc wc = {
        .wr_id = request->wr_id,
        .status = status,
        .opcode = request->completion,
        .vendor_err = vendor_error,
        .byte_len = status == IBV_WC_SUCCESS ? request->length : 0,
    };

    if (!(request->flags & MROCE_MESSAGE_REPORTED))
        mroce_tag_complete(request->tag, false, &wc);
    request->flags |= MROCE_MESSAGE_REPORTED;
}

static void ask_for_review(struct mroce_tag *tag)
{
    mroce_list_append(&tag->qp->transport->reviewing, &tag->review_node);
}

/* The peer acks an RC write that it only holds until earlier messages have landed. */
static bool may_be_held(const struct mroce_message *request)
{
    return request->completion == IBV_WC_RDMA_WRITE && mroce_qp_keeps_order(request->tag->qp);
}

bool mroce_request_may_hold_writes(const struct mroce_message *request)
{
    const struct mroce_send_queue *queue = &request->tag->sends;

    for (uint32_t at = queue->cursor + queue->started - 1;
         mroce_send_queue_at(queue, at) != request; at--)
        if (may_be_held(mroce_send_queue_at(queue, at)))
            return true;
    return false;
}

static bool may_complete_early(const struct mroce_message *request)
{
    return !request->status && !may_be_held(request) && request->flags & MROCE_MESSAGE_SIGNALLED &&
           !(request->flags & (MROCE_MESSAGE_COMPLETION_FENCED | MROCE_MESSAGE_ABANDONED));
}

void mroce_request_finish(struct mroce_message *request)
{
    struct mroce_tag *tag = request->tag;

    if (request->flags & MROCE_MESSAGE_GETS_RESPONSE)
        tag->qp->connection.reads_outstanding--;
    if (mroce_unlikely(tag->sends.unordered) && may_complete_early(request))
        report(request, IBV_WC_SUCCESS, 0);
    ask_for_review(tag);
}

void mroce_request_fail(struct mroce_message *request, enum ibv_wc_status status)
{
    if (!request->status)
        request->status = (uint8_t)status;
    request->tag->sends.failing = true;
    ask_for_review(request->tag);
}

static bool run_locally(const struct mroce_qp *qp, const struct mroce_message *request)
{
    struct mroce_regions *regions = qp->transport->config.regions;

    if (request->completion == IBV_WC_BIND_MW) {
        struct ibv_mw_bind_info range = {.addr = request->address,
                                         .length = request->bind.length,
                                         .mw_access_flags = request->bind.access};
        return mroce_regions_bind(regions, qp->pd, qp->number, request->rkey,
                                  request->bind.region_key, &range);
    }
    struct mroce_region *window = mroce_regions_find_revocable(regions, qp->number, request->rkey);
    if (window)
        mroce_region_unbind(window);
    return window;
}

static bool must_wait(const struct mroce_tag *tag, const struct mroce_message *request)
{
    const struct mroce_send_queue *queue = &tag->sends;
    const struct mroce_connection *connection = &tag->qp->connection;
    bool is_empty_write = request->completion == IBV_WC_RDMA_WRITE;
    unsigned max_reads =
        is_empty_write ? MROCE_MAX_READS : MROCE_MAX(connection->attr.max_reads, 1);

    if (request->flags & MROCE_MESSAGE_GETS_RESPONSE && connection->reads_outstanding >= max_reads)
        return true;
    if (queue->head == queue->cursor)
        return false;
    uint16_t open = queue->next_msn - mroce_send_queue_at(queue, queue->head)->msn;
    return request->flags & MROCE_MESSAGE_FENCED || open + request->pieces > MROCE_MESSAGE_WINDOW;
}

static enum ibv_wc_status check(const struct mroce_message *request)
{
    uint32_t access = request->flags & MROCE_MESSAGE_GETS_RESPONSE ? IBV_ACCESS_LOCAL_WRITE : 0;

    if (request->status)
        return request->status;
    if (request->flags & MROCE_MESSAGE_IS_LOCAL && !run_locally(request->tag->qp, request))
        return request->completion == IBV_WC_BIND_MW ? IBV_WC_MW_BIND_ERR : IBV_WC_LOC_QP_OP_ERR;
    /* A lone buffer that is only read is checked as it is copied. */
    if ((access || request->sge_count > 1) &&
        !mroce_scatter_is_valid(mroce_request_scatter(request), access))
        return IBV_WC_LOC_PROT_ERR;
    return IBV_WC_SUCCESS;
}

static bool start(struct mroce_tag *tag, struct mroce_message *request)
{
    struct mroce_send_queue *queue = &tag->sends;
    enum ibv_wc_status status = check(request);

    if (status) {
        mroce_request_fail(request, status);
        return false;
    }
    if (queue->head == queue->cursor)
        queue->cdmsn = queue->next_msn - 1;
    request->msn = queue->next_msn;
    request->csn = request->flags & MROCE_MESSAGE_TAKES_RECEIVE ? queue->next_csn++ : 0;
    queue->next_msn += request->pieces;
    queue->started = queue->has_sent = true;
    tag->qp->connection.reads_outstanding += (request->flags & MROCE_MESSAGE_GETS_RESPONSE) != 0;
    return true;
}

static void step_cursor(struct mroce_send_queue *queue)
{
    queue->cursor++;
    queue->index = 0;
    queue->started = false;
}

/* A read's immediate lets the peer reuse all that was read, so its last piece goes alone. */
static bool awaits_earlier_pieces(const struct mroce_tag *tag, const struct mroce_message *request)
{
    const struct mroce_send_queue *queue = &tag->sends;

    if (mroce_likely(request->opcode != MROCE_OP_READ_IMMEDIATE) || !queue->index ||
        queue->index + 1 < request->pieces)
        return false;
    uint32_t answered =
        mroce_packets_in(request->length, tag->qp->connection.attr.mtu_shift) - request->awaited;
    return queue->head != queue->cursor || answered < queue->index * MROCE_PIECE_PACKETS;
}

struct mroce_message *mroce_send_queue_next(struct mroce_tag *tag)
{
    struct mroce_send_queue *queue = &tag->sends;

    while (queue->cursor != queue->tail && !queue->failing) {
        struct mroce_message *request = mroce_send_queue_at(queue, queue->cursor);

        if (queue->started)
            return awaits_earlier_pieces(tag, request) ? NULL : request;
        if (must_wait(tag, request) || !start(tag, request))
            return NULL;
        if (request->packets)
            return request;
        step_cursor(queue);
        mroce_request_finish(request);
    }
    return NULL;
}

void mroce_send_queue_advance(struct mroce_tag *tag, unsigned count)
{
    struct mroce_send_queue *queue = &tag->sends;

    queue->backlog -= count;
    queue->index += count;
    if (queue->index == mroce_send_queue_at(queue, queue->cursor)->packets)
        step_cursor(queue);
}

struct mroce_message *mroce_send_queue_find(const struct mroce_send_queue *queue, uint16_t msn)
{
    uint32_t low = 0;
    uint32_t high = queue->cursor + queue->started - queue->head;

    if (!high)
        return NULL;
    uint16_t first = mroce_send_queue_at(queue, queue->head)->msn;
    uint16_t offset = msn - first;
    /* Most requests have one MSN each, so the first guess is usually right. */
    for (uint32_t at = MROCE_MIN(offset, high - 1); low < high; at = (low + high) / 2) {
        struct mroce_message *request = mroce_send_queue_at(queue, queue->head + at);

        if ((uint16_t)(msn - request->msn) < request->pieces)
            return request;
        if ((uint16_t)(request->msn - first) > offset)
            high = at;
        else
            low = at + 1;
    }
    return NULL;
}

/* Stops sending from the first failed request on, or all. Those before it still finish. */
static void abandon(struct mroce_tag *tag, bool all)
{
    struct mroce_send_queue *queue = &tag->sends;
    uint32_t end = queue->cursor + queue->started;
    bool any = false;

    for (uint32_t at = queue->head; at != end; at++) {
        struct mroce_message *request = mroce_send_queue_at(queue, at);

        all |= request->status != IBV_WC_SUCCESS;
        if (!all || request->flags & MROCE_MESSAGE_ABANDONED)
            continue;
        if (request->flags & MROCE_MESSAGE_GETS_RESPONSE && !is_done(request))
            tag->qp->connection.reads_outstanding--;
        request->flags |= MROCE_MESSAGE_ABANDONED;
        any = true;
    }
    tag->qp->connection.window.cc.backlog -= queue->backlog;
    queue->backlog = 0;
    if (any) {
        mroce_flows_settle(tag->qp, NULL);
        mroce_rnr_purge(tag);
    }
}

static void wake_stalled(struct mroce_qp *qp)
{
    mroce_list_for_each (node, &qp->stalled)
        mroce_tag_schedule(mroce_owner_of(node, struct mroce_tag, turn_node));
}

void mroce_send_queue_flush(struct mroce_tag *tag, bool reported)
{
    struct mroce_send_queue *queue = &tag->sends;

    abandon(tag, true);
    for (bool first = true; queue->head != queue->tail; queue->head++, first = false) {
        struct mroce_message *request = mroce_send_queue_at(queue, queue->head);
        bool executed = request->packets && is_done(request);

        if (tag->qp->type == IBV_QPT_UD && request->datagram.route)
            mroce_route_release(&tag->qp->transport->routes, request->datagram.route);
        if (reported && first && request->status && queue->failing)
            report(request, request->status, 0);
        else if (reported)
            report(request, IBV_WC_WR_FLUSH_ERR, executed ? EXECUTED_BEFORE_FLUSH : 0);
    }
    queue->cursor = queue->tail;
    queue->index = 0;
    queue->started = queue->failing = false;
    wake_stalled(tag->qp);
}

static const char *cause_of(enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_LOC_PROT_ERR:
        return "a buffer is outside its region; check the lkey, its range and its access flags";
    case IBV_WC_LOC_LEN_ERR:
        return "a request has the wrong length; an atomic needs 8 bytes, and UD at most the MTU";
    case IBV_WC_REM_ACCESS_ERR:
        return "the peer denied access; check the rkey, the range, and the access flags of its "
               "region and QP";
    case IBV_WC_REM_INV_REQ_ERR:
        return "the peer found a request invalid; check the size of its receives, an atomic's "
               "alignment, and that both ends have the same MTU";
    case IBV_WC_RNR_RETRY_EXC_ERR:
        return "the peer stayed not ready; check that it posts receives and has this tag, or raise "
               "rnr_retry";
    case IBV_WC_RESP_TIMEOUT_ERR:
        return "a request took longer than wqe_timeout; check the peer, or raise the setting";
    case IBV_WC_BAD_RESP_ERR:
        return "a response does not fit its request; check that both ends have the same MTU";
    case IBV_WC_MW_BIND_ERR:
    case IBV_WC_LOC_QP_OP_ERR:
        return "a memory window could not be bound or invalidated; check its state, its key and "
               "its region's access flags";
    default:
        return "the peer's QP is in error; look for the cause in its log";
    }
}

static void retire(struct mroce_tag *tag)
{
    struct mroce_send_queue *queue = &tag->sends;

    if (mroce_unlikely(queue->failing))
        abandon(tag, false);
    for (; queue->head != queue->tail; queue->head++) {
        struct mroce_message *request = mroce_send_queue_at(queue, queue->head);

        if (mroce_unlikely(request->status && queue->failing)) {
            mroce_tag_fail(tag, cause_of(request->status));
            return;
        }
        if (queue->head == queue->cursor || !is_done(request))
            break;
        if (request->flags & MROCE_MESSAGE_SIGNALLED)
            report(request, IBV_WC_SUCCESS, 0);
    }
    wake_stalled(tag->qp);
}

/*
 * RC programs count on a reply to imply room in the queue, since RoCE's acks are cumulative. Ours
 * are so only within a flow. With several tags, a CDMSN can be old enough to have wrapped.
 */
bool mroce_send_queue_reclaim(struct mroce_tag *tag)
{
    const struct mroce_send_queue *queue = &tag->sends;
    uint32_t head = queue->head;

    if (queue->head == queue->cursor || queue->failing || tag->qp->tag_count > 1 ||
        tag->qp->type == IBV_QPT_UD)
        return false;
    const struct mroce_message *oldest = mroce_send_queue_at(queue, queue->head);
    uint16_t delivered = queue->cdmsn + 1 - oldest->msn;

    if (oldest->flags & MROCE_MESSAGE_GETS_RESPONSE || delivered < oldest->pieces ||
        delivered > (uint16_t)(queue->next_msn - oldest->msn))
        return false;
    mroce_flows_settle(tag->qp, oldest);
    mroce_review(tag->qp->transport);
    return queue->head != head;
}

void mroce_review(struct mroce_transport *transport)
{
    for (struct mroce_list *node; (node = mroce_list_pop(&transport->reviewing));)
        retire(mroce_owner_of(node, struct mroce_tag, review_node));
}
