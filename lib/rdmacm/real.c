#include "rdmacm/real.h"

#include "rdmacm/channel.h"
#include "rdmacm/manager.h"
#include "rdmacm/sockaddr.h"
#include "verbs/devices.h"

#include <fcntl.h>

thread_local unsigned mroce_cm_real_depth;

static struct rdma_event_channel *twins_channel;
static bool has_looked;

/* Calls the real library on the id's twin, and gives an errno. */
#define ON_TWIN(name, id, ...)                                                                     \
    (MROCE_CM_REAL(name, (id)->real __VA_OPT__(, ) __VA_ARGS__) ? errno : mirror(id))

static bool is_real(const struct mroce_cm_id *id)
{
    return id->backend == &mroce_cm_real_backend;
}

static int mirror(struct mroce_cm_id *id)
{
    if (!is_real(id))
        return 0;
    id->cm.verbs = id->real->verbs;
    id->cm.route = id->real->route;
    id->cm.port_num = id->real->port_num;
    if (!id->cm.pd)
        id->cm.pd = id->real->pd;
    return 0;
}

static void pass_on_request(struct rdma_cm_event *event, struct rdma_cm_id **refused)
{
    struct mroce_cm_id *listener = event->listen_id->context;
    struct mroce_cm_id *id = mroce_cm_spawn(listener, &mroce_cm_real_backend);
    struct rdma_cm_event copy = *event;

    if (id) {
        copy.id = &id->cm;
        copy.listen_id = &listener->cm;
    }
    if (!id || !mroce_cm_channel_report(&copy)) {
        if (id)
            mroce_cm_free_id(id);
        *refused = event->id;
        return;
    }
    listener->queued_requests++;
    id->real = event->id;
    id->real->context = id;
    mirror(id);
}

static void pass_on(const struct rdma_cm_event *event)
{
    struct mroce_cm_id *id = event->id->context;
    struct rdma_cm_event copy = *event;

    mirror(id);
    copy.id = &id->cm;
    mroce_cm_channel_report(&copy);
}

static void pass_on_events(void *)
{
    struct rdma_cm_event *event;

    while (MROCE_CM_REAL(rdma_get_cm_event, twins_channel, &event) == 0) {
        struct rdma_cm_id *refused = NULL;

        if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
            pass_on_request(event, &refused);
        else
            pass_on(event);
        MROCE_CM_REAL(rdma_ack_cm_event, event);
        if (refused)
            MROCE_CM_REAL(rdma_destroy_id, refused);
    }
}

static bool lists_real_device(void)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    bool found = false;

    if (!list)
        return false;
    for (struct ibv_device **device = list; *device; device++)
        found |= !mroce_device_settings(*device);
    ibv_free_device_list(list);
    return found;
}

bool mroce_cm_real_has_devices(void)
{
    static const struct mroce_cm_watcher watcher = {.ready = pass_on_events};

    if (has_looked)
        return twins_channel;
    has_looked = true;
    if (!lists_real_device())
        return false;

    struct rdma_event_channel *channel = MROCE_CM_REAL(rdma_create_event_channel);
    if (!channel)
        return false;
    if (fcntl(channel->fd, F_SETFL, O_NONBLOCK) || mroce_cm_manager_watch(channel->fd, &watcher)) {
        MROCE_CM_REAL_VOID(rdma_destroy_event_channel, channel);
        return false;
    }
    twins_channel = channel;
    return true;
}

void mroce_cm_real_disown(void)
{
    twins_channel = NULL;
    has_looked = false;
}

int mroce_cm_real_attach(struct mroce_cm_id *id)
{
    if (!mroce_cm_real_has_devices())
        return 0;
    return MROCE_CM_REAL(rdma_create_id, twins_channel, &id->real, id, id->cm.ps) ? errno : 0;
}

void mroce_cm_real_detach(struct mroce_cm_id *id)
{
    if (id->real)
        MROCE_CM_REAL(rdma_destroy_id, id->real);
    id->real = NULL;
}

bool mroce_cm_real_owns(const struct sockaddr *address)
{
    struct sockaddr_storage any_port;
    struct rdma_cm_id *probe;

    if (!mroce_cm_real_has_devices() ||
        MROCE_CM_REAL(rdma_create_id, twins_channel, &probe, NULL, RDMA_PS_TCP))
        return false;
    mroce_cm_sockaddr_copy(&any_port, address);
    mroce_cm_sockaddr_set_port(&any_port, 0);

    bool owns = MROCE_CM_REAL(rdma_bind_addr, probe, (struct sockaddr *)&any_port) == 0 &&
                probe->verbs != NULL;
    MROCE_CM_REAL(rdma_destroy_id, probe);
    return owns;
}

int mroce_cm_real_bind_addr(struct mroce_cm_id *id, struct sockaddr *address)
{
    return ON_TWIN(rdma_bind_addr, id, address);
}

int mroce_cm_real_resolve_addr(struct mroce_cm_id *id, struct sockaddr *destination, int timeout_ms)
{
    return ON_TWIN(rdma_resolve_addr, id, NULL, destination, timeout_ms);
}

int mroce_cm_real_listen(struct mroce_cm_id *id, int backlog)
{
    return ON_TWIN(rdma_listen, id, backlog);
}

int mroce_cm_real_set_option(struct mroce_cm_id *id, int level, int name, void *value, size_t size)
{
    return ON_TWIN(rdma_set_option, id, level, name, value, size);
}

static int real_resolve_route(struct mroce_cm_id *id, int timeout_ms)
{
    return ON_TWIN(rdma_resolve_route, id, timeout_ms);
}

static int real_connect(struct mroce_cm_id *id, struct rdma_conn_param *param)
{
    return ON_TWIN(rdma_connect, id, param);
}

static int real_accept(struct mroce_cm_id *id, struct rdma_conn_param *param)
{
    return ON_TWIN(rdma_accept, id, param);
}

static int real_reject(struct mroce_cm_id *id, const void *data, uint8_t size, bool for_ece)
{
    return for_ece ? ON_TWIN(rdma_reject_ece, id, data, size)
                   : ON_TWIN(rdma_reject, id, data, size);
}

static int real_establish(struct mroce_cm_id *id)
{
    return ON_TWIN(rdma_establish, id);
}

static int real_disconnect(struct mroce_cm_id *id)
{
    return ON_TWIN(rdma_disconnect, id);
}

static int real_init_qp_attr(struct mroce_cm_id *id, struct ibv_qp_attr *attr, int *mask)
{
    /* The kernel adds bits of its own, which ibv_modify_qp() refuses. */
    const int kernel_bits = 0x7 << 21;
    int error = ON_TWIN(rdma_init_qp_attr, id, attr, mask);

    if (!error)
        *mask &= ~kernel_bits;
    return error;
}

const struct mroce_cm_backend mroce_cm_real_backend = {
    .resolve_route = real_resolve_route,
    .connect = real_connect,
    .accept = real_accept,
    .reject = real_reject,
    .establish = real_establish,
    .disconnect = real_disconnect,
    .init_qp_attr = real_init_qp_attr,
};

int mroce_cm_join_multicast_ex(struct mroce_cm_id *id, struct rdma_cm_join_mc_attr_ex *attr,
                               void *context)
{
    if (!is_real(id))
        return EOPNOTSUPP;
    id->real->qp = id->cm.qp; /* the real library attaches it to the group */

    int error = ON_TWIN(rdma_join_multicast_ex, id, attr, context);
    return error ? error : mroce_cm_complete(id);
}

int mroce_cm_join_multicast(struct mroce_cm_id *id, struct sockaddr *address, void *context)
{
    struct rdma_cm_join_mc_attr_ex attr = {
        .comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
        .join_flags = RDMA_MC_JOIN_FLAG_FULLMEMBER,
        .addr = address,
    };

    return mroce_cm_join_multicast_ex(id, &attr, context);
}

int mroce_cm_leave_multicast(struct mroce_cm_id *id, struct sockaddr *address)
{
    if (!is_real(id))
        return EOPNOTSUPP;
    id->real->qp = id->cm.qp;
    return ON_TWIN(rdma_leave_multicast, id, address);
}

int mroce_cm_notify_event(struct mroce_cm_id *id, enum ibv_event_type event)
{
    return is_real(id) ? ON_TWIN(rdma_notify, id, event) : 0;
}

int mroce_cm_set_local_ece(struct mroce_cm_id *id, struct ibv_ece *ece)
{
    return is_real(id) ? ON_TWIN(rdma_set_local_ece, id, ece) : EOPNOTSUPP;
}

int mroce_cm_get_remote_ece(struct mroce_cm_id *id, struct ibv_ece *ece)
{
    return is_real(id) ? ON_TWIN(rdma_get_remote_ece, id, ece) : EOPNOTSUPP;
}
