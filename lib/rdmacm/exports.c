/*
 * librdmacm's exports. Programs get our ids even for real devices; the real library's own, which
 * rsockets and our twins use, go back to it.
 */
#include "rdmacm/addressing.h"
#include "rdmacm/channel.h"
#include "rdmacm/connection.h"
#include "rdmacm/endpoint.h"
#include "rdmacm/lock.h"
#include "rdmacm/manager.h"
#include "rdmacm/ports.h"
#include "rdmacm/qp.h"
#include "rdmacm/real.h"
#include "verbs/devices.h"

#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <rdma/rsocket.h>
#include <stdlib.h>

static void start_afresh_in_child(void)
{
    mroce_cm_channels_disown();
    mroce_cm_connections_disown();
    mroce_cm_ports_disown();
    mroce_cm_devices_disown();
    mroce_cm_real_disown();
    mroce_cm_manager_disown();
    mroce_cm_unlock_in_child();
}

static void watch_forks(void)
{
    pthread_atfork(mroce_cm_lock, mroce_cm_unlock, start_afresh_in_child);
}

/* Takes the lock, unless the call is for the real library. `channel` may be NULL. */
static enum mroce_cm_origin enter(const struct rdma_event_channel *channel)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (mroce_cm_real_depth)
        return MROCE_CM_FOREIGN;
    pthread_once(&once, watch_forks);
    mroce_cm_lock();

    enum mroce_cm_origin origin = channel ? mroce_cm_channel_origin(channel) : MROCE_CM_OURS;
    if (origin == MROCE_CM_FOREIGN)
        mroce_cm_unlock();
    return origin;
}

static int leave(int error)
{
    mroce_cm_unlock();
    if (!error)
        return 0;
    errno = error;
    return -1;
}

/* The body of an export that returns 0 or -1. What a forked child inherited is left alone. */
#define DISPATCH(channel, real_call, our_call)                                                     \
    ({                                                                                             \
        enum mroce_cm_origin origin = enter(channel);                                              \
        origin == MROCE_CM_FOREIGN ? (real_call)                                                   \
                                   : leave(origin == MROCE_CM_OURS ? (our_call) : EIO);            \
    })

/* rdma_VERB(id, ...) is OURS(id, ...). */
#define ID_CALL_AS(verb, ours, parameters, ...)                                                    \
    MROCE_EXPORT int rdma_##verb parameters                                                        \
    {                                                                                              \
        return DISPATCH(id->channel, MROCE_CM_REAL(rdma_##verb, id __VA_OPT__(, ) __VA_ARGS__),    \
                        ours(mroce_cm_id_of(id) __VA_OPT__(, ) __VA_ARGS__));                      \
    }

#define ID_CALL(verb, parameters, ...)                                                             \
    ID_CALL_AS(verb, mroce_cm_##verb, parameters __VA_OPT__(, ) __VA_ARGS__)

#define ID_DESTRUCTOR(verb)                                                                        \
    MROCE_EXPORT void rdma_##verb(struct rdma_cm_id *id)                                           \
    {                                                                                              \
        DISPATCH(id->channel, (MROCE_CM_REAL_VOID(rdma_##verb, id), 0),                            \
                 mroce_cm_##verb(mroce_cm_id_of(id)));                                             \
    }

static int reject(struct mroce_cm_id *id, const void *data, uint8_t size)
{
    return id->backend ? id->backend->reject(id, data, size, false) : EINVAL;
}

static int reject_for_ece(struct mroce_cm_id *id, const void *data, uint8_t size)
{
    return id->backend ? id->backend->reject(id, data, size, true) : EINVAL;
}

static int establish(struct mroce_cm_id *id)
{
    return id->backend && !id->cm.qp ? id->backend->establish(id) : EINVAL;
}

static int init_qp_attr(struct mroce_cm_id *id, struct ibv_qp_attr *attr, int *mask)
{
    return id->backend ? id->backend->init_qp_attr(id, attr, mask) : EINVAL;
}

#define ID struct rdma_cm_id *id

// clang-format off
ID_CALL(destroy_id, (ID))
ID_CALL(migrate_id, (ID, struct rdma_event_channel *channel), channel)
ID_CALL(set_option, (ID, int level, int name, void *value, size_t size), level, name, value, size)
ID_CALL(bind_addr, (ID, struct sockaddr *address), address)
ID_CALL(resolve_addr, (ID, struct sockaddr *source, struct sockaddr *destination, int timeout_ms),
        source, destination, timeout_ms)
ID_CALL(resolve_route, (ID, int timeout_ms), timeout_ms)
ID_CALL(listen, (ID, int backlog), backlog)
ID_CALL(get_request, (ID, struct rdma_cm_id **requester), requester)

ID_CALL(create_qp, (ID, struct ibv_pd *pd, struct ibv_qp_init_attr *attr), pd, attr)
ID_CALL(create_qp_ex, (ID, struct ibv_qp_init_attr_ex *attr), attr)
ID_CALL(create_srq, (ID, struct ibv_pd *pd, struct ibv_srq_init_attr *attr), pd, attr)
ID_CALL(create_srq_ex, (ID, struct ibv_srq_init_attr_ex *attr), attr)
ID_CALL_AS(init_qp_attr, init_qp_attr, (ID, struct ibv_qp_attr *attr, int *mask), attr, mask)
ID_DESTRUCTOR(destroy_qp)
ID_DESTRUCTOR(destroy_srq)
ID_DESTRUCTOR(destroy_ep)

ID_CALL(connect, (ID, struct rdma_conn_param *param), param)
ID_CALL(accept, (ID, struct rdma_conn_param *param), param)
ID_CALL_AS(reject, reject, (ID, const void *data, uint8_t size), data, size)
ID_CALL_AS(reject_ece, reject_for_ece, (ID, const void *data, uint8_t size), data, size)
ID_CALL_AS(establish, establish, (ID))
ID_CALL_AS(notify, mroce_cm_notify_event, (ID, enum ibv_event_type event), event)
ID_CALL(disconnect, (ID))

ID_CALL(join_multicast, (ID, struct sockaddr *address, void *context), address, context)
ID_CALL(join_multicast_ex, (ID, struct rdma_cm_join_mc_attr_ex *attr, void *context), attr, context)
ID_CALL(leave_multicast, (ID, struct sockaddr *address), address)
ID_CALL(set_local_ece, (ID, struct ibv_ece *ece), ece)
ID_CALL(get_remote_ece, (ID, struct ibv_ece *ece), ece)

/* These read only public fields. */
MROCE_FORWARD(__be16, rdma_get_src_port, (ID), (id))
MROCE_FORWARD(__be16, rdma_get_dst_port, (ID), (id))
MROCE_FORWARD(const char *, rdma_event_str, (enum rdma_cm_event_type type), (type))
MROCE_FORWARD(void, rdma_freeaddrinfo, (struct rdma_addrinfo *info), (info))
// clang-format on

MROCE_EXPORT struct rdma_event_channel *rdma_create_event_channel(void)
{
    if (enter(NULL) == MROCE_CM_FOREIGN)
        return MROCE_CM_REAL(rdma_create_event_channel);

    struct rdma_event_channel *channel = mroce_cm_channel_create();
    leave(channel ? 0 : errno);
    return channel;
}

MROCE_EXPORT void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    DISPATCH(channel, (MROCE_CM_REAL_VOID(rdma_destroy_event_channel, channel), 0),
             (mroce_cm_channel_release(channel), 0));
}

MROCE_EXPORT int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    enum mroce_cm_origin origin = enter(channel);

    if (origin == MROCE_CM_FOREIGN)
        return MROCE_CM_REAL(rdma_get_cm_event, channel, event);
    if (origin == MROCE_CM_INHERITED)
        return leave(EIO);
    return leave(channel && event ? mroce_cm_get_event(channel, event) : EINVAL);
}

MROCE_EXPORT int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    /* A request's new id may have been destroyed already, but not its listener. */
    struct rdma_cm_id *owner = !event ? NULL : event->listen_id ? event->listen_id : event->id;

    return DISPATCH(owner ? owner->channel : NULL, MROCE_CM_REAL(rdma_ack_cm_event, event),
                    event ? (mroce_cm_ack_event(event), 0) : EINVAL);
}

MROCE_EXPORT int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id,
                                void *context, enum rdma_port_space port_space)
{
    return DISPATCH(channel, MROCE_CM_REAL(rdma_create_id, channel, id, context, port_space),
                    mroce_cm_create_id(channel, id, context, port_space));
}

MROCE_EXPORT int rdma_create_ep(struct rdma_cm_id **id, struct rdma_addrinfo *info,
                                struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    return DISPATCH(NULL, MROCE_CM_REAL(rdma_create_ep, id, info, pd, attr),
                    mroce_cm_create_ep(id, info, pd, attr));
}

/* The real library knows InfiniBand addresses too, but fails without a device. */
MROCE_EXPORT int rdma_getaddrinfo(const char *node, const char *service,
                                  const struct rdma_addrinfo *hints, struct rdma_addrinfo **result)
{
    if (enter(NULL) != MROCE_CM_FOREIGN) {
        bool has_real_devices = mroce_cm_real_has_devices();

        leave(0);
        if (!has_real_devices)
            return mroce_cm_getaddrinfo(node, service, hints, result);
    }
    return MROCE_CM_REAL(rdma_getaddrinfo, node, service, hints, result);
}

/* Both libraries keep their contexts open for good, so the list holds no reference. */
static struct ibv_context **list_contexts(int *count)
{
    struct mroce_cm_device *ours[MROCE_MAX_DEVICES];
    unsigned our_count = mroce_cm_device_open_all(ours);
    int cause = our_count ? 0 : errno;
    int real_count = 0;
    struct ibv_context **real =
        mroce_cm_real_has_devices() ? MROCE_CM_REAL(rdma_get_devices, &real_count) : NULL;
    struct ibv_context **list = calloc(our_count + real_count + 1, sizeof(void *));

    for (unsigned i = 0; list && i < our_count; i++)
        list[(*count)++] = ours[i]->context;
    for (int i = 0; list && real && i < real_count; i++)
        if (!mroce_device_settings(real[i]->device))
            list[(*count)++] = real[i];
    if (real)
        MROCE_CM_REAL_VOID(rdma_free_devices, real);
    if (*count)
        return list;
    errno = list ? cause : ENOMEM;
    free(list);
    return NULL;
}

MROCE_EXPORT struct ibv_context **rdma_get_devices(int *count)
{
    int found = 0;

    if (enter(NULL) == MROCE_CM_FOREIGN)
        return MROCE_CM_REAL(rdma_get_devices, count);

    struct ibv_context **list = list_contexts(&found);
    leave(list ? 0 : errno);
    if (count)
        *count = found;
    return list;
}

MROCE_EXPORT void rdma_free_devices(struct ibv_context **list)
{
    free(list);
}

/* rsockets reach into the real library's ids, so they get those, and real devices only. */
MROCE_EXPORT int rsocket(int domain, int type, int protocol)
{
    if (enter(NULL) != MROCE_CM_FOREIGN && leave(mroce_cm_real_has_devices() ? 0 : EOPNOTSUPP))
        return -1;
    return MROCE_CM_REAL(rsocket, domain, type, protocol);
}
