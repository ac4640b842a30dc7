/* Work requests into the transport, and what it reports back. */
#include "engine/address_handle.h"
#include "engine/queue_pair.h"
#include "engine/shared_queue.h"

#include <stdio.h>

enum {
    PHRASE_SIZE = 128,
};

/* While callers poll, their next poll transmits. So only then may a post leave it to later. */
static bool is_polled(const struct mroce_lane *lane)
{
    return atomic_load_explicit(&lane->progress.mode, memory_order_relaxed) == MROCE_CALLERS_POLL;
}

/* A request may have been refused for a list that cannot be read. */
[[gnu::cold, gnu::noinline]] static void log_excess_length(const struct mroce_queue_pair *qp,
                                                           const struct ibv_send_wr *wr)
{
    if (wr->sg_list && (uint32_t)wr->num_sge <= qp->cap.max_send_sge)
        mroce_queue_pair_allows_length(qp, wr);
}

inline int mroce_queue_pair_post(struct mroce_queue_pair *qp, struct ibv_send_wr *wr,
                                 struct ibv_send_wr **bad, uint32_t all_or_none)
{
    struct mroce_lane *lane = qp->lane;
    int error = ENOMEM;

    if (!mroce_lane_enter(lane)) {
        *bad = wr;
        return EIO;
    }
    if (!all_or_none || mroce_tag_find_send_room(qp->tag, all_or_none))
        error = mroce_tag_post_send(qp->tag, wr, bad);
    if (is_polled(lane) && mroce_tag_can_batch(qp->tag))
        lane->transport_due = 0;
    else
        mroce_progress_send(lane);
    mroce_lane_leave(lane);
    if (mroce_unlikely(error == EINVAL))
        log_excess_length(qp, *bad);
    return mroce_status(error);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    return mroce_queue_pair_post(mroce_queue_pair_of(qp), wr, bad, 0);
}

/* A new receive seldom gives anything to send: only an RNR-Cancel. */
static int leave_after_receives(struct mroce_lane *lane, int error)
{
    if (mroce_unlikely(mroce_transport_deadline(lane->transport) < lane->transport_due))
        mroce_progress_send(lane);
    mroce_lane_leave(lane);
    return mroce_status(error);
}

static int post_to_tag(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad,
                       bool fenced)
{
    struct mroce_queue_pair *qp = mroce_queue_pair_of(verbs);

    if (!mroce_lane_enter(qp->lane)) {
        *bad = wr;
        return EIO;
    }
    return leave_after_receives(qp->lane, mroce_tag_post_receive(qp->tag, wr, bad, fenced));
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    return post_to_tag(qp, wr, bad, false);
}

int mroce_post_fenced_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    if (mroce_context_is_ours(qp->context))
        return post_to_tag(qp, wr, bad, true);
    *bad = wr;
    return EOPNOTSUPP;
}

static int post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    struct mroce_srq *srq = mroce_srq_of(verbs);

    if (!mroce_lane_enter(srq->lane)) {
        *bad = wr;
        return EIO;
    }
    return leave_after_receives(srq->lane, mroce_shared_queue_post(srq->queue, wr, bad));
}

void mroce_install_post_ops(struct verbs_context *verbs)
{
    verbs->context.ops.post_send = post_send;
    verbs->context.ops.post_recv = post_recv;
    verbs->context.ops.post_srq_recv = post_srq_recv;
}

void mroce_queue_pair_complete(struct mroce_host *host, void *owner, bool is_receive,
                               const struct ibv_wc *wc)
{
    struct mroce_lane *lane = mroce_lane_of_host(host);
    struct mroce_queue_pair *qp = owner;
    struct mroce_cq *cq = mroce_cq_of(is_receive ? qp->verbs.recv_cq : qp->verbs.send_cq);

    if (mroce_unlikely(!mroce_cq_add(cq, lane, wc, is_receive)) && !qp->overflowed) {
        qp->overflowed = true;
        SLIST_INSERT_HEAD(&lane->overflowed, qp, next_overflowed);
    }
}

void mroce_queue_pairs_fail_overflowed(struct mroce_lane *lane)
{
    while (!SLIST_EMPTY(&lane->overflowed)) {
        struct mroce_queue_pair *qp = SLIST_FIRST(&lane->overflowed);

        SLIST_REMOVE_HEAD(&lane->overflowed, next_overflowed);
        if (mroce_tag_state(qp->tag) != IBV_QPS_ERR) {
            mroce_queue_pair_event(&lane->host, qp, IBV_EVENT_QP_FATAL);
            mroce_tag_fail(qp->tag, "its completion queue overflowed; make the CQ as deep as "
                                    "the work queues that use it");
        }
        qp->overflowed = false;
    }
}

void mroce_queue_pair_event(struct mroce_host *host, void *owner, enum ibv_event_type type)
{
    struct ibv_async_event event = {.event_type = type};
    struct mroce_event_source *source;
    struct ibv_context *context;

    if (type == IBV_EVENT_SRQ_LIMIT_REACHED || type == IBV_EVENT_SRQ_ERR) {
        struct mroce_srq *srq = owner;
        event.element.srq = &srq->verbs;
        source = &srq->events;
        context = srq->verbs.context;
    } else {
        struct mroce_queue_pair *qp = owner;
        event.element.qp = &qp->verbs;
        source = &qp->events;
        context = qp->verbs.context;
    }
    mroce_lane_raise(mroce_lane_of_host(host), &mroce_context_of(context)->events, source, event);
}

void mroce_queue_pair_failed(struct mroce_host *host, void *owner, const char *cause)
{
    struct mroce_lane *lane = mroce_lane_of_host(host);
    const struct mroce_queue_pair *qp = owner;
    struct mroce_verbs_connection *connection = qp->connection;
    struct mroce_address address = mroce_address_of_gid(&connection->attr.ah_attr.grh.dgid);
    char text[MROCE_ADDRESS_TEXT_SIZE];
    char peer[PHRASE_SIZE] = "";
    char hint[PHRASE_SIZE] = "";

    /* Tags that fail together make one line. */
    if (!cause || connection->failed_at == lane->now + 1)
        return;
    connection->failed_at = lane->now + 1;
    if (!mroce_address_is_unset(&address))
        snprintf(peer, sizeof(peer), ", connected to QP %#x at %s,", connection->attr.dest_qp_num,
                 mroce_address_format(&address, text));
    if (lane->small_path_mtu)
        snprintf(hint, sizeof(hint),
                 "; a path has an MTU of only %u: raise it, or lower the mtu setting",
                 lane->small_path_mtu);
    lane->small_path_mtu = 0;
    mroce_engine_log(lane->engine, "QP %#x%s failed: %s%s", qp->verbs.qp_num, peer, cause, hint);
}
