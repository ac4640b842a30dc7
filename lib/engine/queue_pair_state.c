/* ibv_modify_qp() and ibv_query_qp(), and the extensions that set a QP up. */
#include "engine/address_handle.h"
#include "engine/pairing.h"
#include "engine/queue_pair.h"
#include "engine/transition.h"

#include <argz.h>
#include <envz.h>
#include <stdio.h>
#include <stdlib.h>

#define TAG_ATTRIBUTES (IBV_QP_SQ_PSN | IBV_QP_RQ_PSN)

static void remember(struct mroce_queue_pair *qp, const struct ibv_qp_attr *attr, int mask)
{
    struct ibv_qp_attr *kept = &qp->connection->attr;

#define KEEP(holder, flag, field) ((holder)->field = mask & (flag) ? attr->field : (holder)->field)
    KEEP(qp, IBV_QP_SQ_PSN, sq_psn);
    KEEP(qp, IBV_QP_RQ_PSN, rq_psn);
    KEEP(kept, IBV_QP_ACCESS_FLAGS, qp_access_flags);
    KEEP(kept, IBV_QP_PORT, port_num);
    KEEP(kept, IBV_QP_QKEY, qkey);
    KEEP(kept, IBV_QP_AV, ah_attr);
    KEEP(kept, IBV_QP_PATH_MTU, path_mtu);
    KEEP(kept, IBV_QP_TIMEOUT, timeout);
    KEEP(kept, IBV_QP_RETRY_CNT, retry_cnt);
    KEEP(kept, IBV_QP_RNR_RETRY, rnr_retry);
    KEEP(kept, IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
    KEEP(kept, IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    KEEP(kept, IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
    KEEP(kept, IBV_QP_DEST_QPN, dest_qp_num);
#undef KEEP
}

static void configure(struct mroce_queue_pair *qp, const struct ibv_qp_attr *attr, int mask)
{
    mroce_tag_configure(qp->tag, attr, mask);
    remember(qp, attr, mask);
}

static bool apply_options(struct mroce_verbs_connection *connection, char error[MROCE_ERROR_SIZE])
{
    char key[MROCE_ERROR_SIZE];

    for (char *option = connection->options; option;
         option = argz_next(connection->options, connection->options_size, option)) {
        const char *value = strchr(option, '=') + 1;

        snprintf(key, sizeof(key), "%.*s", (int)(value - option - 1), option);
        if (!mroce_profile_set(connection->profile, key, value, error))
            return false;
    }
    return mroce_profile_check(connection->profile, error);
}

/* The QP's own options go on top of the profile of its destination (10.2). */
static int choose_profile(struct mroce_verbs_connection *connection,
                          const struct mroce_engine *engine, const struct mroce_profile *base)
{
    char error[MROCE_ERROR_SIZE];

    if (!connection->options) {
        mroce_qp_set_profile(connection->qp, base);
        return 0;
    }
    *connection->profile = *base;
    if (!apply_options(connection, error)) {
        mroce_engine_log(engine, "QP %#x's options are refused: %s", connection->number, error);
        return EINVAL;
    }
    mroce_qp_set_profile(connection->qp, connection->profile);
    return 0;
}

static void forget_pairing(struct mroce_verbs_connection *connection)
{
    free(connection->pairing);
    connection->pairing = NULL;
}

/* A call that fails must change nothing, so it works on a copy of the pairing. */
static int conclude_trial(struct mroce_verbs_connection *connection, struct mroce_pairing *trial,
                          int error)
{
    free(error ? trial : connection->pairing);
    if (!error)
        connection->pairing = trial;
    return error;
}

static int open_paths(struct mroce_verbs_connection *connection, const struct mroce_engine *engine,
                      const struct mroce_pairing *pairing)
{
    const struct mroce_address *destination = mroce_pairing_destination(pairing);
    char text[MROCE_ADDRESS_TEXT_SIZE];

    if (!destination)
        return EINVAL;
    int error =
        choose_profile(connection, engine, mroce_settings_profile(engine->settings, destination));
    if (error)
        return error;
    error = mroce_pairing_apply(pairing, engine, connection->qp);
    if (error)
        mroce_engine_log(engine, "QP %#x has no way to %s: %s; check address, gateway and wiring",
                         connection->number, mroce_address_format(destination, text),
                         strerror(error));
    return error;
}

/* A program that names its only address on the way to RTR knows nothing of planes. */
static int connect_paths(struct mroce_queue_pair *qp, const struct ibv_qp_attr *attr, int mask)
{
    struct mroce_verbs_connection *connection = qp->connection;
    const struct mroce_engine *engine = qp->lane->engine;
    struct mroce_pairing *trial;
    int error = mroce_pairing_copy(&trial, connection->pairing);

    if (!error && mask & IBV_QP_AV)
        error = trial ? mroce_pairing_add_vector(&trial, engine, &attr->ah_attr)
                      : mroce_pairing_spread(&trial, engine, &attr->ah_attr);
    if (!error)
        error = open_paths(connection, engine, trial);
    return conclude_trial(connection, trial, error);
}

/* Queries and failure messages name the first destination, however it was given. */
static void settle_destination(struct mroce_verbs_connection *connection)
{
    memcpy(connection->attr.ah_attr.grh.dgid.raw, mroce_pairing_destination(connection->pairing),
           sizeof(union ibv_gid));
    connection->attr.ah_attr.is_global = 1;
    forget_pairing(connection);
}

static int take_addresses(struct mroce_queue_pair *qp, const struct ibv_qp_attr *attr, int mask,
                          bool connects)
{
    const struct mroce_engine *engine = qp->lane->engine;

    if (qp->verbs.qp_type == IBV_QPT_UD)
        return connects ? choose_profile(qp->connection, engine, &engine->settings->profile) : 0;
    if (connects)
        return connect_paths(qp, attr, mask);
    if (mask & IBV_QP_AV)
        return mroce_pairing_add_vector(&qp->connection->pairing, engine, &attr->ah_attr);
    return 0;
}

static int move(struct mroce_verbs_connection *connection, enum ibv_qp_state state)
{
    int error = mroce_qp_set_state(connection->qp, state);

    if (error)
        return error;
    if (state == IBV_QPS_RESET) {
        connection->attr = (struct ibv_qp_attr){};
        forget_pairing(connection);
    } else if (state == IBV_QPS_RTR && connection->pairing) {
        settle_destination(connection);
    }
    connection->attr.qp_state = state;
    for (struct mroce_queue_pair *tag = LIST_FIRST(&connection->tags); tag;
         tag = LIST_NEXT(tag, sibling)) {
        tag->verbs.state = mroce_tag_state(tag->tag);
        if (state == IBV_QPS_RESET) {
            tag->sq_psn = tag->rq_psn = 0;
            mroce_queue_pair_purge(tag);
        }
    }
    return 0;
}

/* Each tag takes its own sequence numbers, before the state that uses them (10.3). */
static int configure_tag(struct mroce_queue_pair *qp, const struct ibv_qp_attr *attr, int mask)
{
    bool before_rtr = mroce_connection_is_before_rtr(qp->connection);
    bool before_rts = before_rtr || qp->connection->attr.qp_state == IBV_QPS_RTR;

    if ((mask & IBV_QP_RQ_PSN && !before_rtr) || (mask & IBV_QP_SQ_PSN && !before_rts))
        return EINVAL;
    configure(qp, attr, mask & TAG_ATTRIBUTES);
    return 0;
}

/* A further tag causes no transition of its QP, but may fail by itself (10.6.3). */
static int modify_further_tag(struct mroce_queue_pair *qp, const struct ibv_qp_attr *attr, int mask)
{
    if (!(mask & IBV_QP_STATE) || attr->qp_state != IBV_QPS_ERR)
        return configure_tag(qp, attr, mask);
    mroce_tag_fail(qp->tag, NULL);
    qp->verbs.state = IBV_QPS_ERR;
    return 0;
}

static int modify(struct mroce_queue_pair *qp, const struct ibv_qp_attr *attr, int mask)
{
    enum ibv_qp_state from = mroce_tag_state(qp->tag);
    enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : from;

    if (mroce_tag_number(&qp->verbs) != 0 && qp->connection->has_first_tag)
        return modify_further_tag(qp, attr, mask);
    if (!(mask & ~TAG_ATTRIBUTES))
        return configure_tag(qp, attr, mask);

    int error = mroce_transition_check(qp->lane->engine, qp->verbs.qp_type, from, attr, mask);
    if (!error)
        error = take_addresses(qp, attr, mask, to == IBV_QPS_RTR);
    if (error)
        return error;
    configure(qp, attr, mask);
    bool moves =
        mask & IBV_QP_STATE && (to != qp->connection->attr.qp_state || to == IBV_QPS_RESET);
    return moves ? move(qp->connection, to) : 0;
}

int mroce_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask)
{
    struct mroce_queue_pair *qp = mroce_queue_pair_of(verbs);

    if (!mroce_queue_pair_enter(qp))
        return EIO;
    /* What was posted earlier leaves under the old state, as it would from a NIC. */
    mroce_lane_transmit(qp->lane);
    int error = modify(qp, attr, mask);
    mroce_progress_send(qp->lane);
    mroce_queue_pair_leave(qp);
    /* As RoCE resolves its neighbour here, so that the first message is as fast as the rest. */
    if (!error && mask & IBV_QP_AV)
        mroce_lane_await_link(qp->lane);
    return mroce_status(error);
}

int mroce_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask,
                   struct ibv_qp_init_attr *init_attr)
{
    struct mroce_queue_pair *qp = mroce_queue_pair_of(verbs);

    (void)mask; /* only a hint */
    if (!mroce_lane_enter(qp->lane))
        return mroce_status(EIO);
    *attr = qp->connection->attr;
    attr->qp_state = attr->cur_qp_state = verbs->state = mroce_tag_state(qp->tag);
    attr->sq_psn = qp->sq_psn;
    attr->rq_psn = qp->rq_psn;
    attr->cap = qp->cap;
    mroce_lane_leave(qp->lane);
    if (init_attr) {
        *init_attr = (struct ibv_qp_init_attr){
            .qp_context = verbs->qp_context,
            .send_cq = verbs->send_cq,
            .recv_cq = verbs->recv_cq,
            .srq = verbs->srq,
            .cap = qp->cap,
            .qp_type = verbs->qp_type,
            .sq_sig_all = qp->signal_all,
        };
    }
    return 0;
}

/* Even on RC only a write's last bytes are sure to show last, not every byte in turn. */
int mroce_query_qp_data_in_order(struct ibv_qp *, enum ibv_wr_opcode, uint32_t)
{
    return 0;
}

/* Returns 0 inside the QP, if it is ours and not yet in RTR. */
static int enter_before_rtr(struct ibv_qp *verbs)
{
    struct mroce_queue_pair *qp = mroce_queue_pair_of(verbs);

    if (!mroce_context_is_ours(verbs->context))
        return EOPNOTSUPP;
    if (!mroce_queue_pair_enter(qp))
        return EIO;
    if (mroce_connection_is_before_rtr(qp->connection))
        return 0;
    mroce_queue_pair_leave(qp);
    return EINVAL;
}

static int add_option(struct mroce_queue_pair *qp, const char *key, const char *value,
                      char error[MROCE_ERROR_SIZE])
{
    struct mroce_verbs_connection *connection = qp->connection;
    struct mroce_profile trial = qp->lane->engine->settings->profile;

    if (!mroce_profile_set(&trial, key, value, error))
        return EINVAL;
    if (!connection->profile)
        connection->profile = malloc(sizeof(*connection->profile));
    if (!connection->profile)
        return ENOMEM;
    return envz_add(&connection->options, &connection->options_size, key, value);
}

int mroce_set_qp_option(struct ibv_qp *verbs, const char *key, const char *value, char *error,
                        size_t error_size)
{
    char cause[MROCE_ERROR_SIZE] = "options can be set only before RTR";
    int status = enter_before_rtr(verbs);

    if (!status) {
        status = add_option(mroce_queue_pair_of(verbs), key, value, cause);
        mroce_queue_pair_leave(mroce_queue_pair_of(verbs));
    }
    if (status && error)
        snprintf(error, error_size, "%s", status == EINVAL ? cause : strerror(status));
    return status;
}

int mroce_set_unordered_completion(struct ibv_qp *verbs, bool sends, bool receives)
{
    struct mroce_queue_pair *qp = mroce_queue_pair_of(verbs);
    int error = enter_before_rtr(verbs);

    if (error)
        return error;
    mroce_tag_set_unordered(qp->tag, sends, receives);
    mroce_queue_pair_leave(qp);
    return 0;
}

static int add_pairs(struct mroce_queue_pair *qp, const struct mroce_port_pair *pairs,
                     unsigned count)
{
    struct mroce_pairing *trial;
    int error = mroce_pairing_copy(&trial, qp->connection->pairing);

    if (!error)
        error = mroce_pairing_add_pairs(&trial, qp->lane->engine, pairs, count);
    return conclude_trial(qp->connection, trial, error);
}

int mroce_modify_qp_multi_port(struct ibv_qp *verbs, const struct mroce_port_pair *pairs,
                               unsigned count)
{
    struct mroce_queue_pair *qp = mroce_queue_pair_of(verbs);
    int error = enter_before_rtr(verbs);

    if (error)
        return error;
    error = EINVAL;
    if (qp->connection->attr.qp_state == IBV_QPS_INIT && verbs->qp_type != IBV_QPT_UD)
        error = add_pairs(qp, pairs, count);
    mroce_queue_pair_leave(qp);
    return error;
}
