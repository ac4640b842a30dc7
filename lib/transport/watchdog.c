#include "transport/datagram.h"
#include "transport/qp.h"

enum {
    TIMEOUT_UNIT_NS = 4096,
    WQE_CHECKS = 4, /* in one WQE timeout */
};

uint64_t mroce_watchdog_timeout(const struct mroce_qp *qp)
{
    uint8_t code = qp->connection.attr.timeout;

    return code ? MROCE_MAX((uint64_t)TIMEOUT_UNIT_NS << code, qp->profile->qp_timeout_min_ns)
                : qp->profile->qp_timeout_ns;
}

uint64_t mroce_watchdog_patience(const struct mroce_qp *qp)
{
    return mroce_watchdog_timeout(qp) * (qp->connection.attr.retry_count + 1U);
}

static uint64_t interval(const struct mroce_qp *qp)
{
    uint64_t timeout = mroce_watchdog_timeout(qp);
    uint64_t wqe_timeout = qp->profile->wqe_timeout_ns;

    return MROCE_MAX(wqe_timeout ? MROCE_MIN(timeout, wqe_timeout / WQE_CHECKS) : timeout, 1);
}

static bool is_sending(const struct mroce_connection *connection)
{
    return connection->busy_flows || connection->window.cc.backlog || connection->reads_outstanding;
}

static void check_wqe_timeout(struct mroce_tag *tag)
{
    struct mroce_send_queue *queue = &tag->sends;
    uint64_t now = tag->qp->transport->now;

    if (queue->head == queue->tail || queue->watched != queue->head || !queue->watched_at) {
        queue->watched = queue->head;
        queue->watched_at = queue->head == queue->tail ? 0 : now;
    } else if (now - queue->watched_at >= tag->qp->profile->wqe_timeout_ns) {
        mroce_request_fail(mroce_send_queue_at(queue, queue->head), IBV_WC_RESP_TIMEOUT_ERR);
    }
}

static void give_up(struct mroce_qp *qp)
{
    if (qp->type == IBV_QPT_UD) {
        mroce_datagram_drop_stuck(qp);
        return;
    }
    if (is_sending(&qp->connection)) {
        mroce_qp_fail(qp, IBV_WC_RETRY_EXC_ERR,
                      "the peer does not answer; check that it is running and reachable, that the "
                      "PSNs match, and that the path carries frames of the QP's MTU");
        return;
    }
    mroce_qp_for_each_tag (tag, qp) {
        if (!tag->inbound.count)
            continue;
        mroce_tag_raise(tag, IBV_EVENT_QP_FATAL);
        mroce_tag_fail(tag, "the peer fell silent in mid-message; check that it is running");
    }
}

static void check(struct mroce_qp *qp)
{
    struct mroce_watchdog *watchdog = &qp->connection.watchdog;
    /* While the peer says "not ready", the RNR limits apply instead. */
    bool excused = qp->connection.held_until || !mroce_list_is_empty(&qp->backing_off);

    watchdog->stalled_ns =
        watchdog->progressed || excused ? 0 : watchdog->stalled_ns + interval(qp);
    if (watchdog->stalled_ns >= mroce_watchdog_patience(qp)) {
        watchdog->stalled_ns = 0;
        give_up(qp);
    } else if (qp->profile->wqe_timeout_ns) {
        mroce_qp_for_each_tag (tag, qp)
            check_wqe_timeout(tag);
    }
}

void mroce_watchdog_run(struct mroce_qp *qp)
{
    struct mroce_watchdog *watchdog = &qp->connection.watchdog;
    uint64_t now = qp->transport->now;

    if (!is_sending(&qp->connection) && !qp->connection.inbound_messages) {
        *watchdog = (struct mroce_watchdog){};
        return;
    }
    if (watchdog->check_at <= now) {
        if (watchdog->check_at)
            check(qp);
        watchdog->progressed = false;
        watchdog->check_at = now + interval(qp);
    }
    mroce_qp_wake_at(qp, watchdog->check_at);
}
