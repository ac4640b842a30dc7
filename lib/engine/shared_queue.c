#include "engine/shared_queue.h"

#include <stdlib.h>

static int attach(struct mroce_srq *srq, struct ibv_srq_attr *attr)
{
    struct ibv_pd *pd = srq->verbs.pd;
    uint32_t max_sge = MROCE_MAX(attr->max_sge, 1);
    struct mroce_lane *lane = mroce_engine_pick_lane(mroce_context_engine(pd->context));
    int error = mroce_pd_add(pd, &srq->object, MROCE_OBJECT_SRQ, srq, &srq->verbs.handle);

    if (error)
        return error;
    mroce_lane_enter(lane);
    srq->queue = mroce_shared_queue_create(lane->transport, pd, attr->max_wr, max_sge, srq);
    mroce_lane_leave(lane);
    if (!srq->queue) {
        mroce_pd_remove(pd, &srq->object);
        return ENOMEM;
    }
    attr->max_sge = max_sge;
    srq->lane = lane;
    lane->qp_count++;
    return 0;
}

struct ibv_srq *mroce_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
    struct mroce_engine *engine = mroce_context_engine(pd->context);

    if (attr->attr.max_wr < 1 ||
        !mroce_engine_allows_queue(engine, attr->attr.max_wr, attr->attr.max_sge))
        return mroce_no_object(EINVAL);
    struct mroce_srq *srq = calloc(1, sizeof(*srq));
    if (!srq)
        return NULL;
    srq->verbs = (struct ibv_srq){
        .context = pd->context,
        .srq_context = attr->srq_context,
        .pd = pd,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .cond = PTHREAD_COND_INITIALIZER,
    };
    int error = EIO;
    if (mroce_engine_enter(engine)) {
        error = attach(srq, &attr->attr);
        mroce_engine_leave(engine);
    }
    if (error) {
        free(srq);
        return mroce_no_object(error);
    }
    return &srq->verbs;
}

int mroce_modify_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attr, int mask)
{
    struct mroce_srq *srq = mroce_srq_of(verbs);
    struct ibv_srq_attr current;

    if (!mroce_lane_enter(srq->lane))
        return mroce_status(EIO);
    mroce_shared_queue_query(srq->queue, &current);
    uint32_t depth = mask & IBV_SRQ_MAX_WR ? attr->max_wr : current.max_wr;
    int error = EINVAL;
    if (!(mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) && depth >= 1 &&
        mroce_engine_allows_queue(srq->lane->engine, depth, current.max_sge) &&
        !(mask & IBV_SRQ_LIMIT && attr->srq_limit > depth))
        error = mroce_shared_queue_modify(srq->queue, attr, mask);
    mroce_lane_leave(srq->lane);
    return mroce_status(error);
}

int mroce_query_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attr)
{
    struct mroce_srq *srq = mroce_srq_of(verbs);

    if (!mroce_lane_enter(srq->lane))
        return mroce_status(EIO);
    mroce_shared_queue_query(srq->queue, attr);
    mroce_lane_leave(srq->lane);
    return 0;
}

int mroce_destroy_srq(struct ibv_srq *verbs)
{
    struct mroce_srq *srq = mroce_srq_of(verbs);
    struct mroce_engine *engine = mroce_context_engine(verbs->context);

    if (!mroce_engine_enter(engine))
        return EIO;
    bool in_use = srq->object.users > 0;
    if (!in_use) {
        mroce_lane_enter(srq->lane);
        mroce_shared_queue_destroy(srq->queue);
        mroce_lane_leave(srq->lane);
        srq->lane->qp_count--;
        mroce_pd_remove(verbs->pd, &srq->object);
    }
    mroce_engine_leave(engine);
    if (in_use)
        return mroce_status(EBUSY);
    mroce_context_retire(mroce_context_of(verbs->context), &srq->events,
                         MROCE_ACKNOWLEDGEMENTS(verbs, events_completed));
    free(srq);
    return 0;
}
