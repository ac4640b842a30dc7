#include "rdmacm/native.h"

#include "rdmacm/channel.h"
#include "rdmacm/connection.h"
#include "rdmacm/hail.h"
#include "rdmacm/lock.h"
#include "rdmacm/ports.h"
#include "rdmacm/sockaddr.h"
#include "wire/bytes.h"

#include <stdlib.h>

enum {
    MAX_BACKLOG = 1024,
    DEFAULT_ACK_TIMEOUT = 17, /* 0.5 s */
    MIN_RNR_TIMER = 12,       /* 0.64 ms */
    DEFAULT_PKEY = 0xffff,
    PSN_MASK = 0xffffff,
};

void mroce_cm_native_init(struct mroce_cm_id *id)
{
    id->native.ack_timeout = DEFAULT_ACK_TIMEOUT;
}

void mroce_cm_native_attach(struct mroce_cm_id *id, struct mroce_cm_device *device,
                            uint8_t port_num)
{
    struct rdma_ib_addr *address = &id->cm.route.addr.addr.ibaddr;
    struct ibv_port_attr port = {};

    id->backend = &mroce_cm_native_backend;
    id->native.device = device;
    id->cm.verbs = device->context;
    id->cm.port_num = port_num;
    if (!id->cm.pd)
        id->cm.pd = device->pd;
    ibv_query_gid(device->context, port_num, 0, &address->sgid);
    ibv_query_port(device->context, port_num, &port);
    address->pkey = DEFAULT_PKEY;
    id->native.path = (struct ibv_sa_path_rec){
        .sgid = address->sgid, .reversible = true, .pkey = DEFAULT_PKEY, .mtu = port.active_mtu};
}

void mroce_cm_native_detach(struct mroce_cm_id *id)
{
    mroce_cm_port_release(id);
    if (id->native.connection)
        mroce_cm_connection_abandon(id->native.connection);
}

static void set_route(struct mroce_cm_id *id)
{
    id->native.path.dgid = id->cm.route.addr.addr.ibaddr.dgid;
    id->cm.route.path_rec = &id->native.path;
    id->cm.route.num_paths = 1;
}

static bool report_request(struct mroce_cm_id *listener, struct mroce_cm_id *id,
                           const struct mroce_cm_message *request, const struct ibv_ah_attr *from)
{
    id->native.traffic_class = listener->native.traffic_class;
    id->native.ack_timeout = listener->native.ack_timeout;
    mroce_cm_sockaddr_of(&id->cm.route.addr.src_storage, &request->destination);
    mroce_cm_sockaddr_of(&id->cm.route.addr.dst_storage, &request->source);
    set_route(id);

    struct mroce_cm_connection *connection = mroce_cm_connection_admit(id, request, from);
    if (!connection)
        return false;

    struct rdma_cm_event event =
        mroce_cm_connection_event(connection, RDMA_CM_EVENT_CONNECT_REQUEST, request);
    event.listen_id = &listener->cm;
    return mroce_cm_channel_report(&event);
}

static void take_request(struct mroce_cm_device *device, const struct mroce_cm_message *request,
                         const struct ibv_ah_attr *from)
{
    struct mroce_cm_id *listener = mroce_cm_find_listener(device, request);

    /* Past the backlog, the peer waits and asks again. */
    if (!listener || listener->queued_requests >= listener->native.backlog) {
        mroce_cm_answer(device, request, from, listener ? MROCE_CM_ALIVE : MROCE_CM_NO_LISTENER);
        return;
    }

    struct mroce_cm_id *id = mroce_cm_spawn(listener, &mroce_cm_native_backend);
    if (!id)
        return;
    mroce_cm_native_attach(id, device, from->port_num);
    if (report_request(listener, id, request, from))
        listener->queued_requests++;
    else
        mroce_cm_free_id(id);
}

static void read_mail(void *argument)
{
    struct mroce_cm_device *device = argument;
    struct mroce_cm_message message;
    struct ibv_ah_attr from;

    while (mroce_cm_mailbox_receive(device->mailbox, &message, &from))
        if (!mroce_cm_connections_receive(device, &message, &from))
            take_request(device, &message, &from);
}

static void end_connections(void)
{
    if (mroce_cm_is_locked_here()) /* a signal handler has called exit() */
        return;
    mroce_cm_lock();
    mroce_cm_connections_end();
    mroce_cm_unlock();
}

static int open_mailbox(struct mroce_cm_device *device)
{
    if (device->mailbox)
        return 0;

    int error = mroce_cm_connections_start();
    if (error)
        return error;
    device->mailbox = mroce_cm_mailbox_open(device->pd);
    if (!device->mailbox)
        return errno;
    /* Registered after the device has started, so that it runs before the device stops. */
    atexit(end_connections);
    device->mail_watcher = (struct mroce_cm_watcher){read_mail, device};
    return mroce_cm_manager_watch(mroce_cm_mailbox_fd(device->mailbox), &device->mail_watcher);
}

static void answer_hail(void *argument)
{
    const struct mroce_cm_native *listener = argument;
    struct mroce_cm_message hail;

    if (mroce_cm_hail_receive(listener->hail_fd, &hail)) {
        struct ibv_ah_attr way = mroce_cm_way_to(&hail.source.address, 1);

        mroce_cm_answer(listener->fabric, &hail, &way, MROCE_CM_ALIVE);
    }
}

int mroce_cm_native_listen(struct mroce_cm_id *id, int backlog)
{
    struct mroce_cm_device *devices[MROCE_MAX_DEVICES] = {id->native.device};
    unsigned count = id->native.device ? 1 : mroce_cm_device_open_all(devices);
    int error = count ? 0 : errno;

    for (unsigned i = 0; i < count && !error; i++)
        error = open_mailbox(devices[i]);
    if (!error && id->native.fabric && !id->native.backlog) {
        id->native.hail_watcher = (struct mroce_cm_watcher){answer_hail, &id->native};
        mroce_cm_hail_welcome(id->native.hail_fd);
        error = mroce_cm_manager_watch(id->native.hail_fd, &id->native.hail_watcher);
    }
    if (!error)
        id->native.backlog = backlog > 0 ? MROCE_MIN(backlog, MAX_BACKLOG) : MAX_BACKLOG;
    return error;
}

static int native_resolve_route(struct mroce_cm_id *id, int)
{
    struct rdma_cm_event event = {.id = &id->cm, .event = RDMA_CM_EVENT_ROUTE_RESOLVED};

    if (!id->native.is_resolved || id->cm.route.num_paths)
        return EINVAL;
    set_route(id);
    return mroce_cm_channel_report(&event) ? 0 : ENOMEM;
}

static bool set_private_data(struct mroce_cm_message *message, const void *data, uint8_t size)
{
    if (size > sizeof(message->private_data))
        return false;
    message->private_size = data ? size : 0;
    if (data)
        memcpy(message->private_data, data, size);
    return true;
}

static bool set_offer(struct mroce_cm_message *message, const struct mroce_cm_id *id,
                      const struct rdma_conn_param *param)
{
    message->offer = (struct mroce_cm_offer){
        .qp_num = param->qp_num,
        .mtu = id->native.path.mtu,
        .responder_resources = param->responder_resources,
        .initiator_depth = param->initiator_depth,
        .retry_count = param->retry_count,
        .rnr_retry_count = param->rnr_retry_count,
        .flow_control = param->flow_control,
        .srq = param->srq,
    };
    return set_private_data(message, param->private_data, param->private_data_len);
}

static int native_connect(struct mroce_cm_id *id, struct rdma_conn_param *param)
{
    if (!id->cm.route.num_paths || id->native.has_connected)
        return EINVAL;

    struct mroce_cm_message request = {
        .port_space = id->cm.ps,
        .source = mroce_cm_endpoint_of(&id->cm.route.addr.src_addr),
        .destination = mroce_cm_endpoint_of(&id->cm.route.addr.dst_addr),
    };
    if (!set_offer(&request, id, param))
        return EINVAL;
    arc4random_buf(&request.connection, sizeof(request.connection));

    int error = open_mailbox(id->native.device);
    if (error)
        return error;

    struct ibv_ah_attr way = mroce_cm_way_to(&request.destination.address, id->cm.port_num);
    return mroce_cm_connection_request(id, &request, id->native.is_local_peer ? NULL : &way)
               ? 0
               : ENOMEM;
}

static bool is_in(const struct mroce_cm_id *id, enum mroce_cm_state state)
{
    return id->native.connection && id->native.connection->state == state;
}

static int native_establish(struct mroce_cm_id *id)
{
    if (!is_in(id, MROCE_CM_REPLIED))
        return EINVAL;
    mroce_cm_connection_establish(id->native.connection);
    return 0;
}

static int native_accept(struct mroce_cm_id *id, struct rdma_conn_param *param)
{
    struct mroce_cm_connection *connection = id->native.connection;

    if (is_in(id, MROCE_CM_REPLIED))
        return native_establish(id);
    if (!is_in(id, MROCE_CM_REQUESTED) || !set_offer(&connection->message, id, param))
        return EINVAL;
    mroce_cm_connection_enter(connection, MROCE_CM_REPLYING);
    return 0;
}

static int native_reject(struct mroce_cm_id *id, const void *data, uint8_t size, bool for_ece)
{
    struct mroce_cm_connection *connection = id->native.connection;

    if (!(is_in(id, MROCE_CM_REQUESTED) || is_in(id, MROCE_CM_REPLIED)) ||
        !set_private_data(&connection->message, data, size))
        return EINVAL;
    connection->message.reason = for_ece ? MROCE_CM_REASON_ECE : MROCE_CM_REASON_PROGRAM;
    mroce_cm_connection_enter(connection, MROCE_CM_REJECTING);
    return 0;
}

/* After the peer has disconnected there is nothing left to do, and that is no error. */
static int native_disconnect(struct mroce_cm_id *id)
{
    if (!id->native.has_connected || mroce_cm_is_datagram(id))
        return EINVAL;
    if (is_in(id, MROCE_CM_ESTABLISHED) || is_in(id, MROCE_CM_REPLYING))
        mroce_cm_connection_enter(id->native.connection, MROCE_CM_DISCONNECTING);
    else if (id->is_synchronous && mroce_cm_channel_is_empty(id->cm.channel))
        return EINVAL; /* it would wait for an event that never comes */
    return 0;
}

static bool knows_peer(const struct mroce_cm_id *id)
{
    return id->native.connection && !is_in(id, MROCE_CM_REQUESTING);
}

static int describe_init(const struct mroce_cm_id *id, struct ibv_qp_attr *attr)
{
    const int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;

    attr->port_num = id->cm.port_num;
    if (mroce_cm_is_datagram(id)) {
        attr->qkey = RDMA_UDP_QKEY;
        return mask | IBV_QP_QKEY;
    }
    if (knows_peer(id)) {
        attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
        if (id->native.connection->peer.initiator_depth)
            attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    }
    return mask | IBV_QP_ACCESS_FLAGS;
}

static int describe_rtr(const struct mroce_cm_id *id, struct ibv_qp_attr *attr)
{
    const struct mroce_cm_offer *peer = &id->native.connection->peer;

    attr->ah_attr = id->native.connection->way;
    attr->path_mtu = MROCE_MIN(id->native.path.mtu, peer->mtu);
    attr->dest_qp_num = peer->qp_num;
    attr->rq_psn = id->native.connection->message.connection & PSN_MASK;
    attr->max_dest_rd_atomic = peer->initiator_depth;
    attr->min_rnr_timer = MIN_RNR_TIMER;
    return IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
}

/* The end that connects chooses the retry count for both. */
static int describe_rts(const struct mroce_cm_id *id, struct ibv_qp_attr *attr)
{
    const struct mroce_cm_connection *connection = id->native.connection;
    const struct mroce_cm_message *own = &connection->message;

    attr->sq_psn = own->connection & PSN_MASK;
    attr->timeout = id->native.ack_timeout;
    attr->retry_cnt = own->from_listener ? connection->peer.retry_count : own->offer.retry_count;
    attr->rnr_retry = connection->peer.rnr_retry_count;
    attr->max_rd_atomic = connection->peer.responder_resources;
    return IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
           IBV_QP_MAX_QP_RD_ATOMIC;
}

static int native_init_qp_attr(struct mroce_cm_id *id, struct ibv_qp_attr *attr, int *mask)
{
    enum ibv_qp_state state = attr->qp_state;
    bool is_later = state == IBV_QPS_RTR || state == IBV_QPS_RTS;

    *attr = (struct ibv_qp_attr){.qp_state = state};
    if (state == IBV_QPS_INIT)
        *mask = describe_init(id, attr);
    else if (is_later && mroce_cm_is_datagram(id))
        *mask = IBV_QP_STATE | (state == IBV_QPS_RTS ? IBV_QP_SQ_PSN : 0);
    else if (is_later && knows_peer(id))
        *mask = state == IBV_QPS_RTR ? describe_rtr(id, attr) : describe_rts(id, attr);
    else
        return EINVAL;
    return 0;
}

const struct mroce_cm_backend mroce_cm_native_backend = {
    .resolve_route = native_resolve_route,
    .connect = native_connect,
    .accept = native_accept,
    .reject = native_reject,
    .establish = native_establish,
    .disconnect = native_disconnect,
    .init_qp_attr = native_init_qp_attr,
};
