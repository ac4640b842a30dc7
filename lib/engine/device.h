/*
 * The inside of an engine, its contexts, and what all Verbs objects have in common.
 *
 * Locks are taken in this order: the engine's control lock, lanes by index, a CQ, an event queue.
 * Verbs that create, change or destroy hold the control lock; those on the data path never do.
 */
#ifndef MROCE_ENGINE_DEVICE_H
#define MROCE_ENGINE_DEVICE_H

#include "engine/engine.h"
#include "engine/lane.h"
#include "engine/verbs.h"

enum {
    MROCE_MAX_CQE = (1 << 22) - 1,
    MROCE_GID_TABLE_SIZE = 2, /* as on other devices, the table has room to spare */
};

/* An object uses only those of later kinds. */
enum mroce_object_kind {
    MROCE_OBJECT_QP,
    MROCE_OBJECT_SRQ,
    MROCE_OBJECT_CQ,
    MROCE_OBJECT_CHANNEL,
    MROCE_OBJECT_AH,
    MROCE_OBJECT_MW,
    MROCE_OBJECT_MR,
    MROCE_OBJECT_PD,
    MROCE_OBJECT_KINDS,
};

/* Under the control lock. */
struct mroce_object {
    LIST_ENTRY(mroce_object) link;
    void *verbs; /* the ibv_ struct */
    enum mroce_object_kind kind;
    unsigned users; /* objects that depend on this one */
};

struct mroce_context {
    struct mroce_engine *engine;
    LIST_ENTRY(mroce_context) link;
    LIST_HEAD(, mroce_object) objects[MROCE_OBJECT_KINDS];
    struct mroce_event_queue events;
    bool closing; /* nobody is left to acknowledge events */
    struct verbs_context verbs;
};

/* A threaded engine lies in memory that a forked child sees as zeros. */
struct mroce_engine {
    const struct mroce_settings *settings;
    struct mroce_nic *nic;
    bool stepped;
    int numa_node; /* where to put queues; -1 for anywhere */
    uint32_t mtu;
    struct mroce_lane *polled_lane; /* the one that ibv_poll_cq() runs, if any */
    struct mroce_monitor *monitor;
    int mappings; /* for mroce_mappings_check(); -1 on a stepped engine */

    pthread_mutex_t control;
    LIST_HEAD(, mroce_context) contexts; /* guarded by lane 0 instead */
    struct mroce_regions regions;        /* changed inside all lanes as well */
    void *connections;                   /* a tsearch() tree, by QP number */
    unsigned object_counts[MROCE_OBJECT_KINDS];
    uint32_t last_handle;
    _Atomic uint16_t drained;

    unsigned lane_count;
    alignas(MROCE_CACHE_LINE) struct mroce_lane_report lane_reports[MROCE_MAX_LANES];
    struct mroce_lane lanes[];
};

/* Takes the control lock. In a forked child, returns false with errno EIO. */
bool mroce_engine_enter(struct mroce_engine *engine);
void mroce_engine_leave(struct mroce_engine *engine);
void mroce_engine_enter_lanes(struct mroce_engine *engine);
void mroce_engine_leave_lanes(struct mroce_engine *engine);
/* The lane with the fewest QPs and SRQs. */
struct mroce_lane *mroce_engine_pick_lane(struct mroce_engine *engine);

/* Uninitialised memory near the poll threads. */
void *mroce_engine_allocate(const struct mroce_engine *engine, size_t size);
void mroce_engine_free(const struct mroce_engine *engine, void *memory, size_t size);

/* One line on stderr, after the device's name. */
[[gnu::format(printf, 2, 3)]] void mroce_engine_log(const struct mroce_engine *engine,
                                                    const char *format, ...);

/* Whether `count` is within `limit`. If not, logs both, with `what` they count. */
bool mroce_engine_allows(const struct mroce_engine *engine, uint64_t count, uint64_t limit,
                         const char *what);
/* The same for both limits of a work queue. */
bool mroce_engine_allows_queue(const struct mroce_engine *engine, uint32_t depth, uint32_t sges);

/* A bind changes a window inside one lane, while another lane could be using it. */
static inline bool mroce_engine_has_windows(const struct mroce_engine *engine)
{
    return engine->lane_count <= 1;
}

static inline bool mroce_engine_has_port(const struct mroce_engine *engine, uint32_t port_num)
{
    return port_num >= 1 && port_num <= engine->nic->port_count;
}

static inline uint32_t mroce_mtu_bytes(enum ibv_mtu mtu)
{
    return UINT32_C(256) << (mtu - IBV_MTU_256);
}

static inline struct mroce_context *mroce_context_of(const struct ibv_context *context)
{
    return mroce_owner_of(context, struct mroce_context, verbs.context);
}

/* Inside lane 0. */
void mroce_contexts_report_ports(struct mroce_engine *engine, uint16_t changed, uint16_t up);
/* Drops an object's asynchronous events, and waits until those delivered are acknowledged. */
void mroce_context_retire(struct mroce_context *context, struct mroce_event_source *source,
                          struct mroce_acknowledgements acknowledgements);

unsigned mroce_object_limit(enum mroce_object_kind kind);
/* Under the control lock. Returns 0, or ENOMEM at the device's limit. `handle` may be NULL. */
int mroce_object_add(struct ibv_context *context, struct mroce_object *object,
                     enum mroce_object_kind kind, void *verbs, uint32_t *handle);
/* Under the control lock. Returns 0, or EBUSY while it has users. */
int mroce_object_remove(struct ibv_context *context, struct mroce_object *object);

struct mroce_domain {
    struct ibv_pd verbs;
    struct mroce_object object;
};

static inline struct mroce_object *mroce_pd_object(struct ibv_pd *pd)
{
    return &mroce_owner_of(pd, struct mroce_domain, verbs)->object;
}

/* As mroce_object_add() and _remove(), for an object that is a user of `pd`. */
int mroce_pd_add(struct ibv_pd *pd, struct mroce_object *object, enum mroce_object_kind kind,
                 void *verbs, uint32_t *handle);
void mroce_pd_remove(struct ibv_pd *pd, struct mroce_object *object);

/* Verbs report a failure in errno too: these set it, for a verb's `return`. */

static inline int mroce_status(int error)
{
    if (error)
        errno = error;
    return error;
}

static inline void *mroce_no_object(int error)
{
    errno = error;
    return NULL;
}

/* Each file fills in the entries of a context's tables that it implements. */
void mroce_install_query_ops(struct verbs_context *verbs);
void mroce_install_window_ops(struct verbs_context *verbs);
void mroce_install_cq_ops(struct verbs_context *verbs);
void mroce_install_extended_cq_ops(struct verbs_context *verbs);
void mroce_install_post_ops(struct verbs_context *verbs);
void mroce_install_qp_ops(struct verbs_context *verbs);

#endif
