#include "rdmacm/endpoint.h"

#include "rdmacm/addressing.h"
#include "rdmacm/qp.h"

#include <netdb.h>
#include <stdlib.h>

enum {
    RESOLVE_TIMEOUT_MS = 2000,
};

static void *duplicate(const void *bytes, size_t size)
{
    void *copy = malloc(size);

    return copy ? memcpy(copy, bytes, size) : NULL;
}

/* Leaves an address that is set already, or that has no size. False without memory. */
static bool set_address(struct sockaddr **field, socklen_t *field_size,
                        const struct sockaddr *address, socklen_t size)
{
    if (*field || !size)
        return true;
    *field = duplicate(address, size);
    *field_size = size;
    return *field;
}

static int protocol_of(int port_space)
{
    if (port_space == RDMA_PS_TCP)
        return IPPROTO_TCP;
    return port_space == RDMA_PS_UDP || port_space == RDMA_PS_IPOIB ? IPPROTO_UDP : 0;
}

/* Returns 0 or an EAI_ code. */
static int look_up(const char *node, const char *service, struct rdma_addrinfo *info)
{
    bool is_passive = info->ai_flags & RAI_PASSIVE;
    struct addrinfo wanted = {
        .ai_flags =
            (is_passive ? AI_PASSIVE : 0) | (info->ai_flags & RAI_NUMERICHOST ? AI_NUMERICHOST : 0),
        .ai_family = info->ai_family,
        .ai_socktype = info->ai_qp_type == IBV_QPT_UD ? SOCK_DGRAM : SOCK_STREAM,
        .ai_protocol = protocol_of(info->ai_port_space),
    };
    struct addrinfo *found;
    int status = getaddrinfo(node, service, &wanted, &found);

    if (status)
        return status;
    info->ai_family = found->ai_family;
    if (!set_address(is_passive ? &info->ai_src_addr : &info->ai_dst_addr,
                     is_passive ? &info->ai_src_len : &info->ai_dst_len, found->ai_addr,
                     found->ai_addrlen))
        status = EAI_MEMORY;
    freeaddrinfo(found);
    return status;
}

static void choose_service(const struct rdma_addrinfo *hints, struct rdma_addrinfo *info)
{
    bool is_datagram =
        hints->ai_qp_type == IBV_QPT_UD || protocol_of(hints->ai_port_space) == IPPROTO_UDP;

    info->ai_flags = hints->ai_flags;
    info->ai_family = hints->ai_family;
    info->ai_qp_type = is_datagram ? IBV_QPT_UD : IBV_QPT_RC;
    info->ai_port_space = is_datagram ? RDMA_PS_UDP : RDMA_PS_TCP;
    if (hints->ai_qp_type)
        info->ai_qp_type = hints->ai_qp_type;
    if (hints->ai_port_space)
        info->ai_port_space = hints->ai_port_space;
}

int mroce_cm_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints,
                         struct rdma_addrinfo **result)
{
    static const struct rdma_addrinfo no_hints;

    if (!node && !service && !hints) {
        errno = EINVAL;
        return -1;
    }

    struct rdma_addrinfo *info = calloc(1, sizeof(*info));
    if (!info)
        return -1;
    hints = hints ? hints : &no_hints;
    choose_service(hints, info);

    int status = 0;
    if (node || service)
        status = look_up(node, service, info);
    else if (!set_address(&info->ai_dst_addr, &info->ai_dst_len, hints->ai_dst_addr,
                          hints->ai_dst_len))
        status = -1;
    if (!status &&
        !set_address(&info->ai_src_addr, &info->ai_src_len, hints->ai_src_addr, hints->ai_src_len))
        status = -1;
    if (status)
        rdma_freeaddrinfo(info);
    else
        *result = info;
    return status; // NOLINT(clang-analyzer-unix.Malloc): it does not know rdma_freeaddrinfo
}

static int prepare_listener(struct mroce_cm_id *id, struct rdma_addrinfo *info, struct ibv_pd *pd,
                            const struct ibv_qp_init_attr *attr)
{
    if (pd)
        id->cm.pd = pd;
    if (attr) {
        id->request_qp_attr = duplicate(attr, sizeof(*attr));
        if (!id->request_qp_attr)
            return ENOMEM;
    }
    return mroce_cm_bind_addr(id, info->ai_src_addr);
}

static int prepare_connector(struct mroce_cm_id *id, struct rdma_addrinfo *info, struct ibv_pd *pd,
                             struct ibv_qp_init_attr *attr)
{
    int error = mroce_cm_resolve_addr(id, info->ai_src_addr, info->ai_dst_addr, RESOLVE_TIMEOUT_MS);

    if (!error)
        error = mroce_cm_resolve_route(id, RESOLVE_TIMEOUT_MS);
    return error || !attr ? error : mroce_cm_create_qp(id, pd, attr);
}

int mroce_cm_create_ep(struct rdma_cm_id **created, struct rdma_addrinfo *info, struct ibv_pd *pd,
                       struct ibv_qp_init_attr *attr)
{
    struct rdma_cm_id *cm;
    int error = mroce_cm_create_id(NULL, &cm, NULL, info->ai_port_space);

    if (error)
        return error;
    if (info->ai_qp_type)
        cm->qp_type = info->ai_qp_type;
    if (attr)
        attr->qp_type = cm->qp_type;

    struct mroce_cm_id *id = mroce_cm_id_of(cm);
    error = info->ai_flags & RAI_PASSIVE ? prepare_listener(id, info, pd, attr)
                                         : prepare_connector(id, info, pd, attr);
    if (error)
        mroce_cm_destroy_ep(id);
    else
        *created = cm;
    return error;
}

int mroce_cm_destroy_ep(struct mroce_cm_id *id)
{
    mroce_cm_destroy_qp(id);
    mroce_cm_destroy_srq(id);
    return mroce_cm_destroy_id(id);
}

int mroce_cm_get_request(struct mroce_cm_id *listener, struct rdma_cm_id **requester)
{
    if (!listener->is_synchronous)
        return EINVAL;

    int error = mroce_cm_complete(listener);
    if (error)
        return error;
    if (listener->cm.event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
        return EINVAL;

    struct mroce_cm_id *id = mroce_cm_id_of(listener->cm.event->id);
    id->cm.event = listener->cm.event;
    listener->cm.event = NULL;
    if (listener->request_qp_attr) {
        struct ibv_qp_init_attr attr = *listener->request_qp_attr;

        error = mroce_cm_create_qp(id, listener->cm.pd, &attr);
    }
    if (error)
        mroce_cm_destroy_id(id);
    else
        *requester = &id->cm;
    return error;
}
