/* Counters and status by name, so that the installed header fixes no layout. */
#include "engine/inspect.h"
#include "engine/queue_pair.h"

struct field {
    const char *name;
    uint16_t offset, size;
};

#define FIELD(type, name) {#name, offsetof(type, name), sizeof(((type *)NULL)->name)}
#define QP_COUNTER(name, help) FIELD(struct mroce_qp_counters, name),
#define DEVICE_COUNTER(name, help) FIELD(struct mroce_device_counters, name),
#define QP_FIELD(name) FIELD(struct mroce_qp_status, name)
#define FLOW_FIELD(name) FIELD(struct mroce_flow_status, name)

enum {
    QP_COUNTER_COUNT = sizeof(struct mroce_qp_counters) / sizeof(uint64_t),
};

static_assert(offsetof(struct mroce_device_counters, qps) == 0, "one table serves both");
static const struct field counters[] = {MROCE_QP_COUNTERS(QP_COUNTER)
                                            MROCE_DEVICE_COUNTERS(DEVICE_COUNTER)};

static const struct field qp_fields[] = {
    QP_FIELD(tag_count), QP_FIELD(path_count), QP_FIELD(flow_count),
    QP_FIELD(mtu),       QP_FIELD(qwnd),       QP_FIELD(qwnd_max),
    QP_FIELD(in_flight), QP_FIELD(srtt_ns),    QP_FIELD(rate_hint_gbps),
};

static const struct field flow_fields[] = {
    FLOW_FIELD(local_port),   FLOW_FIELD(remote_port),
    FLOW_FIELD(entropy),      FLOW_FIELD(fwnd),
    FLOW_FIELD(in_flight),    FLOW_FIELD(una),
    FLOW_FIELD(next),         FLOW_FIELD(srtt_ns),
    FLOW_FIELD(packets_sent), FLOW_FIELD(retransmissions),
    FLOW_FIELD(marks),
};

static uint64_t load(const void *place, size_t size)
{
    switch (size) {
    case sizeof(uint8_t):
        return *(const uint8_t *)place;
    case sizeof(uint16_t):
        return *(const uint16_t *)place;
    case sizeof(uint32_t):
        return *(const uint32_t *)place;
    default:
        return *(const uint64_t *)place;
    }
}

static int look_up(const void *record, const struct field *fields, size_t count, const char *name,
                   uint64_t *value)
{
    for (const struct field *field = fields; field < fields + count; field++) {
        if (strcmp(field->name, name) == 0) {
            *value = load((const char *)record + field->offset, field->size);
            return 0;
        }
    }
    return ENOENT;
}

const char *mroce_counter_name(unsigned index, bool per_qp)
{
    return index < (per_qp ? QP_COUNTER_COUNT : MROCE_COUNT_OF(counters)) ? counters[index].name
                                                                          : NULL;
}

int mroce_query_counter(struct ibv_context *context, const char *name, uint64_t *value)
{
    struct mroce_device_counters sum;

    if (!mroce_context_is_ours(context))
        return EOPNOTSUPP;
    if (mroce_engine_is_inherited(mroce_context_engine(context)))
        return EIO;
    mroce_engine_count(mroce_context_engine(context), &sum);
    return look_up(&sum, counters, MROCE_COUNT_OF(counters), name, value);
}

/* `flow_status` may be NULL. */
static int read_status(struct ibv_qp *verbs, struct mroce_qp_status *status, unsigned flow,
                       struct mroce_flow_status *flow_status)
{
    struct mroce_queue_pair *qp = mroce_queue_pair_of(verbs);

    if (!mroce_context_is_ours(verbs->context))
        return EOPNOTSUPP;
    if (!mroce_lane_enter(qp->lane))
        return EIO;
    mroce_qp_status(qp->connection->qp, status);
    int error = flow_status && flow >= status->flow_count ? ERANGE : 0;
    if (flow_status && !error)
        mroce_flow_status(qp->connection->qp, flow, flow_status);
    mroce_lane_leave(qp->lane);
    return error;
}

int mroce_query_qp_counter(struct ibv_qp *qp, const char *name, uint64_t *value)
{
    struct mroce_qp_status status;
    int error = read_status(qp, &status, 0, NULL);

    return error ? error : look_up(&status.counters, counters, QP_COUNTER_COUNT, name, value);
}

int mroce_query_qp_status(struct ibv_qp *qp, const char *name, uint64_t *value)
{
    struct mroce_qp_status status;
    int error = read_status(qp, &status, 0, NULL);

    return error ? error : look_up(&status, qp_fields, MROCE_COUNT_OF(qp_fields), name, value);
}

int mroce_query_flow_status(struct ibv_qp *qp, unsigned flow, const char *name, uint64_t *value)
{
    struct mroce_qp_status qp_status;
    struct mroce_flow_status status;
    int error = read_status(qp, &qp_status, flow, &status);

    return error ? error : look_up(&status, flow_fields, MROCE_COUNT_OF(flow_fields), name, value);
}
