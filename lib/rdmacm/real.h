/*
 * The backend for real devices. While the machine has any, each id has a twin in the real library.
 * All twins share one channel, whose events are passed on to their ids.
 */
#ifndef MROCE_RDMACM_REAL_H
#define MROCE_RDMACM_REAL_H

#include "rdmacm/id.h"
#include "verbs/stand_in.h"

/* The real library calls its own exports, which are ours. While this is set, they go back. */
extern thread_local unsigned mroce_cm_real_depth;

#define MROCE_CM_REAL(name, ...)                                                                   \
    ({                                                                                             \
        mroce_cm_real_depth++;                                                                     \
        auto real_result = MROCE_REAL(name)(__VA_ARGS__);                                          \
        mroce_cm_real_depth--;                                                                     \
        real_result;                                                                               \
    })

#define MROCE_CM_REAL_VOID(name, ...)                                                              \
    (mroce_cm_real_depth++, MROCE_REAL(name)(__VA_ARGS__), (void)mroce_cm_real_depth--)

extern const struct mroce_cm_backend mroce_cm_real_backend;

bool mroce_cm_real_has_devices(void);
/* Gives the id its twin, if there are real devices. */
int mroce_cm_real_attach(struct mroce_cm_id *id);
void mroce_cm_real_detach(struct mroce_cm_id *id);
/* Whether this local address is a real device's. */
bool mroce_cm_real_owns(const struct sockaddr *address);
/* In a forked child. */
void mroce_cm_real_disown(void);

/* On the id's twin. */
int mroce_cm_real_bind_addr(struct mroce_cm_id *id, struct sockaddr *address);
int mroce_cm_real_resolve_addr(struct mroce_cm_id *id, struct sockaddr *destination,
                               int timeout_ms);
int mroce_cm_real_listen(struct mroce_cm_id *id, int backlog);
int mroce_cm_real_set_option(struct mroce_cm_id *id, int level, int name, void *value, size_t size);

/* Our handshake ends by itself, so only a real device needs telling. */
int mroce_cm_notify_event(struct mroce_cm_id *id, enum ibv_event_type event);

/* What only real devices can do. EOPNOTSUPP for an id on one of ours. */
int mroce_cm_join_multicast(struct mroce_cm_id *id, struct sockaddr *address, void *context);
int mroce_cm_join_multicast_ex(struct mroce_cm_id *id, struct rdma_cm_join_mc_attr_ex *attr,
                               void *context);
int mroce_cm_leave_multicast(struct mroce_cm_id *id, struct sockaddr *address);
int mroce_cm_set_local_ece(struct mroce_cm_id *id, struct ibv_ece *ece);
int mroce_cm_get_remote_ece(struct mroce_cm_id *id, struct ibv_ece *ece);

#endif
