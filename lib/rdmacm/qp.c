#include "rdmacm/qp.h"

#include "rdmacm/lock.h"
#include "wire/bytes.h"

enum {
    MAX_RETRIES = 7,
};

/* Moves the QP to `state`. A listener's `accepted` overrides the read limits of the request. */
static int advance(struct mroce_cm_id *id, enum ibv_qp_state state,
                   const struct rdma_conn_param *accepted)
{
    struct ibv_qp_attr attr = {.qp_state = state};
    int mask;
    int error = id->backend->init_qp_attr(id, &attr, &mask);

    if (error)
        return error;
    if (accepted) {
        attr.max_dest_rd_atomic = accepted->responder_resources;
        attr.max_rd_atomic = accepted->initiator_depth;
    }
    return ibv_modify_qp(id->cm.qp, &attr, mask);
}

/* INIT comes again, as the access rights depend on the peer's offer. */
static int make_ready(struct mroce_cm_id *id, const struct rdma_conn_param *accepted)
{
    int error = advance(id, IBV_QPS_INIT, accepted);

    if (!error)
        error = advance(id, IBV_QPS_RTR, accepted);
    return error ? error : advance(id, IBV_QPS_RTS, accepted);
}

static int make_datagram_ready(struct mroce_cm_id *id)
{
    struct ibv_qp_attr rtr = {.qp_state = IBV_QPS_RTR};
    struct ibv_qp_attr rts = {.qp_state = IBV_QPS_RTS};
    int error = advance(id, IBV_QPS_INIT, NULL);

    if (!error)
        error = ibv_modify_qp(id->cm.qp, &rtr, IBV_QP_STATE);
    return error ? error : ibv_modify_qp(id->cm.qp, &rts, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

int mroce_cm_fail_qp(struct mroce_cm_id *id)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};

    return id->cm.qp ? ibv_modify_qp(id->cm.qp, &attr, IBV_QP_STATE) : 0;
}

/* Where the program names no CQ, the id makes one, with a channel. */
static int provide_cq(struct rdma_cm_id *id, struct ibv_cq **named, uint32_t size,
                      struct ibv_cq **own, struct ibv_comp_channel **channel)
{
    if (*named)
        return *own && *own != *named ? EINVAL : 0;
    if (!*own && size) {
        *channel = ibv_create_comp_channel(id->verbs);
        *own = *channel ? ibv_create_cq(id->verbs, (int)size, id, *channel, 0) : NULL;
        if (!*own)
            return errno;
    }
    *named = *own;
    return 0;
}

static void destroy_cq(struct ibv_cq **cq, struct ibv_comp_channel **channel)
{
    if (*cq)
        ibv_destroy_cq(*cq);
    if (*channel)
        ibv_destroy_comp_channel(*channel);
    *cq = NULL;
    *channel = NULL;
}

int mroce_cm_destroy_qp(struct mroce_cm_id *id)
{
    struct ibv_qp *qp = id->cm.qp;

    id->cm.qp = NULL;
    mroce_cm_unlock();
    if (qp)
        ibv_destroy_qp(qp);
    destroy_cq(&id->cm.send_cq, &id->cm.send_cq_channel);
    destroy_cq(&id->cm.recv_cq, &id->cm.recv_cq_channel);
    mroce_cm_lock();
    return 0;
}

static int create_qp(struct mroce_cm_id *id, struct ibv_qp_init_attr_ex *attr)
{
    struct rdma_cm_id *cm = &id->cm;
    int error =
        provide_cq(cm, &attr->send_cq, attr->cap.max_send_wr, &cm->send_cq, &cm->send_cq_channel);

    if (!error)
        error = provide_cq(cm, &attr->recv_cq, attr->cap.max_recv_wr, &cm->recv_cq,
                           &cm->recv_cq_channel);
    if (error)
        return error;
    if (!attr->srq)
        attr->srq = cm->srq;
    cm->qp = ibv_create_qp_ex(cm->verbs, attr);
    if (!cm->qp)
        return errno;
    return mroce_cm_is_datagram(id) ? make_datagram_ready(id) : advance(id, IBV_QPS_INIT, NULL);
}

int mroce_cm_create_qp_ex(struct mroce_cm_id *id, struct ibv_qp_init_attr_ex *attr)
{
    if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd)
        attr->pd = id->cm.pd;
    attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
    if (id->cm.qp || !attr->pd || attr->pd->context != id->cm.verbs)
        return EINVAL;

    int error = create_qp(id, attr);
    if (error)
        mroce_cm_destroy_qp(id);
    else
        id->cm.pd = attr->pd;
    return error;
}

/* Verbs lays out each extended attribute structure with the plain one at its start. */
int mroce_cm_create_qp(struct mroce_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    struct ibv_qp_init_attr_ex extended;

    memset(&extended, 0, sizeof(extended));
    memcpy(&extended, attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
    extended.comp_mask = IBV_QP_INIT_ATTR_PD;
    extended.pd = pd;

    int error = mroce_cm_create_qp_ex(id, &extended);
    if (!error)
        memcpy(attr, &extended, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
    return error;
}

int mroce_cm_create_srq_ex(struct mroce_cm_id *id, struct ibv_srq_init_attr_ex *attr)
{
    if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !attr->pd)
        attr->pd = id->cm.pd;
    attr->comp_mask |= IBV_SRQ_INIT_ATTR_PD;
    if (id->cm.srq || !attr->pd || attr->pd->context != id->cm.verbs)
        return EINVAL;
    id->cm.srq = ibv_create_srq_ex(id->cm.verbs, attr);
    return id->cm.srq ? 0 : errno;
}

int mroce_cm_create_srq(struct mroce_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
    struct ibv_srq_init_attr_ex extended = {
        .srq_context = attr->srq_context,
        .attr = attr->attr,
        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
        .srq_type = IBV_SRQT_BASIC,
        .pd = pd,
    };
    int error = mroce_cm_create_srq_ex(id, &extended);

    attr->attr = extended.attr;
    return error;
}

int mroce_cm_destroy_srq(struct mroce_cm_id *id)
{
    struct ibv_srq *srq = id->cm.srq;

    id->cm.srq = NULL;
    mroce_cm_unlock();
    if (srq)
        ibv_destroy_srq(srq);
    mroce_cm_lock();
    return 0;
}

static bool settle_limit(uint8_t *limit, int wanted, int most)
{
    if (*limit == RDMA_MAX_RESP_RES)
        *limit = MROCE_MIN(wanted, most);
    return *limit <= most;
}

/* Fills in what the program leaves to the library: the QP, and the read limits up to `wanted`'s. */
static int settle_param(const struct mroce_cm_id *id, const struct rdma_conn_param *given,
                        const struct ibv_qp_attr *wanted, struct rdma_conn_param *param)
{
    const struct rdma_conn_param unspecified = {
        .responder_resources = RDMA_MAX_RESP_RES,
        .initiator_depth = RDMA_MAX_INIT_DEPTH,
        .retry_count = MAX_RETRIES,
        .rnr_retry_count = MAX_RETRIES,
    };
    struct ibv_device_attr device;

    if (!id->cm.verbs)
        return EINVAL;
    *param = given ? *given : unspecified;
    if (!param->private_data)
        param->private_data_len = 0;
    param->retry_count = MROCE_MIN(param->retry_count, MAX_RETRIES);
    param->rnr_retry_count = MROCE_MIN(param->rnr_retry_count, MAX_RETRIES);
    if (id->cm.qp) {
        param->qp_num = id->cm.qp->qp_num;
        param->srq = id->cm.qp->srq != NULL;
    }
    if (mroce_cm_is_datagram(id))
        return 0;

    int error = ibv_query_device(id->cm.verbs, &device);
    if (error)
        return error;
    if (!settle_limit(&param->responder_resources, wanted->max_dest_rd_atomic,
                      device.max_qp_rd_atom) ||
        !settle_limit(&param->initiator_depth, wanted->max_rd_atomic, device.max_qp_init_rd_atom))
        return EINVAL;
    return 0;
}

int mroce_cm_connect(struct mroce_cm_id *id, struct rdma_conn_param *param)
{
    const struct ibv_qp_attr most = {.max_rd_atomic = RDMA_MAX_INIT_DEPTH - 1,
                                     .max_dest_rd_atomic = RDMA_MAX_RESP_RES - 1};
    struct rdma_conn_param settled;
    /* Looking up a datagram service takes no QP of ours. */
    bool lacks_qp = !param && !id->cm.qp && !mroce_cm_is_datagram(id);
    int error = lacks_qp ? EINVAL : settle_param(id, param, &most, &settled);

    if (!error)
        error = id->backend->connect(id, &settled);
    return error ? error : mroce_cm_complete(id);
}

int mroce_cm_finish_connecting(struct mroce_cm_id *id)
{
    int error = make_ready(id, NULL);

    if (!error)
        error = id->backend->establish(id);
    if (error) {
        mroce_cm_fail_qp(id);
        id->backend->reject(id, NULL, 0, false);
    }
    return error;
}

/* The read limits that the peer asked for. */
static int query_request(struct mroce_cm_id *id, struct ibv_qp_attr *wanted)
{
    struct ibv_qp_attr rtr = {.qp_state = IBV_QPS_RTR};
    struct ibv_qp_attr rts = {.qp_state = IBV_QPS_RTS};
    int mask;
    int error = id->backend->init_qp_attr(id, &rtr, &mask);

    if (!error)
        error = id->backend->init_qp_attr(id, &rts, &mask);
    wanted->max_dest_rd_atomic = rtr.max_dest_rd_atomic;
    wanted->max_rd_atomic = rts.max_rd_atomic;
    return error;
}

int mroce_cm_accept(struct mroce_cm_id *id, struct rdma_conn_param *param)
{
    bool is_connected = !mroce_cm_is_datagram(id);
    struct ibv_qp_attr wanted = {};
    struct rdma_conn_param settled;

    if (!id->backend || (!param && !id->cm.qp))
        return EINVAL;

    int error = is_connected ? query_request(id, &wanted) : 0;
    if (!error)
        error = settle_param(id, param, &wanted, &settled);
    if (!error && is_connected && id->cm.qp)
        error = make_ready(id, &settled);
    if (!error)
        error = id->backend->accept(id, &settled);
    if (error)
        return error;
    if (is_connected)
        return mroce_cm_complete(id);
    mroce_cm_release_event(id);
    return 0;
}

int mroce_cm_disconnect(struct mroce_cm_id *id)
{
    int error = id->backend ? mroce_cm_fail_qp(id) : EINVAL;

    if (!error)
        error = id->backend->disconnect(id);
    return error ? error : mroce_cm_complete(id);
}
