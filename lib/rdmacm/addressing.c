/*
 * An address goes to a device that is configured for it, then to a real device, and then to the
 * default fabric, which has all the machine's other addresses. The wildcard goes to all of them.
 */
#include "rdmacm/addressing.h"

#include "rdmacm/channel.h"
#include "rdmacm/native.h"
#include "rdmacm/ports.h"
#include "rdmacm/real.h"
#include "rdmacm/sockaddr.h"

enum {
    MAX_ACK_TIMEOUT = 31,
};

static bool is_bound(const struct mroce_cm_id *id)
{
    return id->cm.route.addr.src_addr.sa_family != AF_UNSPEC;
}

static bool is_on_fabric(const struct mroce_cm_device *device)
{
    return mroce_cm_is_default_fabric(device->settings, NULL);
}

static int bind_real(struct mroce_cm_id *id, struct sockaddr *address)
{
    id->backend = &mroce_cm_real_backend;

    int error = mroce_cm_real_bind_addr(id, address);
    if (error)
        id->backend = NULL;
    return error;
}

static int bind_port(struct mroce_cm_id *id, const struct sockaddr *address,
                     struct mroce_cm_device *fabric)
{
    mroce_cm_sockaddr_copy(&id->cm.route.addr.src_storage, address);

    int error = mroce_cm_port_bind(id, fabric);
    if (error)
        id->cm.route.addr.src_storage = (struct sockaddr_storage){};
    return error;
}

static int bind_wildcard(struct mroce_cm_id *id, struct sockaddr *address)
{
    struct mroce_cm_device *fabric = mroce_cm_device_find(mroce_cm_is_default_fabric, NULL);

    if (!fabric && errno != ENODEV)
        return errno;

    int error = bind_port(id, address, fabric);
    if (error || !id->real)
        return error;
    error = mroce_cm_real_bind_addr(id, &id->cm.route.addr.src_addr);
    if (error) {
        mroce_cm_port_release(id);
        id->cm.route.addr.src_storage = (struct sockaddr_storage){};
    }
    return error;
}

static int bind_native(struct mroce_cm_id *id, struct sockaddr *address,
                       struct mroce_cm_device *device)
{
    struct mroce_cm_endpoint endpoint = mroce_cm_endpoint_of(address);
    uint8_t port_num = mroce_cm_device_port_with(device, &endpoint.address);

    if (!port_num && !(is_on_fabric(device) && mroce_cm_sockaddr_is_local(address)))
        return is_on_fabric(device) && errno == EMFILE ? EMFILE : EADDRNOTAVAIL;

    int error = bind_port(id, address, is_on_fabric(device) ? device : NULL);
    if (!error)
        mroce_cm_native_attach(id, device, port_num ? port_num : 1);
    return error;
}

int mroce_cm_bind_addr(struct mroce_cm_id *id, struct sockaddr *address)
{
    if (!address || is_bound(id))
        return EINVAL;
    if (!mroce_cm_sockaddr_size(address))
        return id->real ? bind_real(id, address) : EAFNOSUPPORT;
    if (mroce_cm_sockaddr_is_wildcard(address))
        return bind_wildcard(id, address);

    struct mroce_cm_endpoint endpoint = mroce_cm_endpoint_of(address);
    struct mroce_cm_device *device = mroce_cm_device_find(mroce_cm_has_address, &endpoint.address);

    if (!device && errno == ENODEV) {
        if (mroce_cm_real_owns(address))
            return bind_real(id, address);
        device = mroce_cm_device_find(mroce_cm_is_default_fabric, NULL);
    }
    return device ? bind_native(id, address, device) : errno;
}

int mroce_cm_listen(struct mroce_cm_id *id, int backlog)
{
    struct sockaddr_in any = {.sin_family = AF_INET};
    int error = is_bound(id) ? 0 : bind_wildcard(id, (struct sockaddr *)&any);

    if (!error && (id->native.is_resolved || id->native.has_connected))
        error = EINVAL;
    if (!error && id->backend != &mroce_cm_real_backend)
        error = mroce_cm_native_listen(id, backlog);
    if (!error && id->backend != &mroce_cm_native_backend && id->real)
        error = mroce_cm_real_listen(id, backlog);
    return error;
}

static bool is_behind_real_device(const struct sockaddr *destination)
{
    struct sockaddr_storage source;

    return mroce_cm_real_has_devices() && mroce_cm_sockaddr_find_source(destination, &source) &&
           mroce_cm_real_owns((struct sockaddr *)&source);
}

/* NULL, with ENODEV, leaves it to a real device. */
static struct mroce_cm_device *find_device_towards(const struct sockaddr *destination)
{
    struct mroce_address address = mroce_cm_endpoint_of(destination).address;
    struct mroce_cm_device *device = mroce_cm_device_find(mroce_cm_has_neighbour, &address);

    if (device || errno != ENODEV)
        return device;
    if (is_behind_real_device(destination)) {
        errno = ENODEV;
        return NULL;
    }

    bool is_local = mroce_cm_sockaddr_is_local(destination);
    device =
        mroce_cm_device_find(is_local ? mroce_cm_is_default_fabric : mroce_cm_may_route, &address);
    if (device || errno != ENODEV)
        return device;
    return mroce_cm_device_find(is_local ? mroce_cm_may_route : mroce_cm_is_default_fabric,
                                &address);
}

/* An id that was not bound gets a port only to be told apart by, so it need not hold it. */
static void choose_source(struct mroce_cm_id *id, const struct mroce_address *destination)
{
    struct rdma_addr *addresses = &id->cm.route.addr;
    struct mroce_cm_endpoint source = {
        .address = id->native.is_local_peer
                       ? *destination
                       : mroce_cm_device_gid(id->native.device, id->cm.port_num),
        .port = is_bound(id) ? mroce_cm_endpoint_of(&addresses->src_addr).port
                             : mroce_cm_port_at_random(),
    };

    if (!is_bound(id) || mroce_cm_sockaddr_is_wildcard(&addresses->src_addr))
        mroce_cm_sockaddr_of(&addresses->src_storage, &source);
}

static int report(struct mroce_cm_id *id, enum rdma_cm_event_type type, int status)
{
    struct rdma_cm_event event = {.id = &id->cm, .event = type, .status = status};

    return mroce_cm_channel_report(&event) ? 0 : ENOMEM;
}

static int resolve_native(struct mroce_cm_id *id, const struct sockaddr *destination,
                          struct mroce_cm_device *device)
{
    struct rdma_addr *addresses = &id->cm.route.addr;
    struct mroce_address peer = mroce_cm_endpoint_of(destination).address;

    if (!id->backend)
        mroce_cm_native_attach(id, device, mroce_cm_device_port_towards(device, &peer));
    id->native.is_local_peer = is_on_fabric(device) && mroce_cm_sockaddr_is_local(destination);
    id->native.is_resolved = true;
    choose_source(id, &peer);
    mroce_cm_sockaddr_copy(&addresses->dst_storage, destination);
    memcpy(&addresses->addr.ibaddr.dgid, &peer, sizeof(peer));
    return report(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
}

static int resolve(struct mroce_cm_id *id, struct sockaddr *destination, int timeout_ms)
{
    struct mroce_cm_device *device = id->native.device;

    if (!id->backend && mroce_cm_sockaddr_size(destination)) {
        device = find_device_towards(destination);
        if (!device && errno != ENODEV)
            return errno;
    }
    if (device)
        return mroce_cm_sockaddr_size(destination) ? resolve_native(id, destination, device)
                                                   : EINVAL;
    if (!id->real)
        return report(id, RDMA_CM_EVENT_ADDR_ERROR, -ENODEV);
    mroce_cm_port_release(id);
    id->backend = &mroce_cm_real_backend;
    return mroce_cm_real_resolve_addr(id, destination, timeout_ms);
}

/* As with sockets, the wildcard stands for this machine. */
static void replace_wildcard(struct sockaddr_storage *copy, struct sockaddr **destination)
{
    if (!mroce_cm_sockaddr_size(*destination) || !mroce_cm_sockaddr_is_wildcard(*destination))
        return;

    struct mroce_cm_endpoint loopback = mroce_cm_endpoint_of(*destination);
    mroce_address_parse((*destination)->sa_family == AF_INET ? "127.0.0.1" : "::1",
                        &loopback.address);
    mroce_cm_sockaddr_of(copy, &loopback);
    *destination = (struct sockaddr *)copy;
}

int mroce_cm_resolve_addr(struct mroce_cm_id *id, struct sockaddr *source,
                          struct sockaddr *destination, int timeout_ms)
{
    struct sockaddr_storage loopback;
    int error = 0;

    if (!destination || id->native.is_resolved || id->native.has_connected || id->native.backlog)
        return EINVAL;
    if (source && source->sa_family != AF_UNSPEC && !is_bound(id))
        error = mroce_cm_bind_addr(id, source);
    replace_wildcard(&loopback, &destination);
    if (!error)
        error = resolve(id, destination, timeout_ms);
    return error ? error : mroce_cm_complete(id);
}

int mroce_cm_resolve_route(struct mroce_cm_id *id, int timeout_ms)
{
    int error = id->backend ? id->backend->resolve_route(id, timeout_ms) : EINVAL;

    return error ? error : mroce_cm_complete(id);
}

static int set_native_option(struct mroce_cm_native *native, int name, const void *value,
                             size_t size)
{
    bool is_byte = name == RDMA_OPTION_ID_TOS || name == RDMA_OPTION_ID_ACK_TIMEOUT;

    if (!value || size != (is_byte ? sizeof(uint8_t) : sizeof(int)))
        return EINVAL;
    switch (name) {
    case RDMA_OPTION_ID_TOS:
        native->traffic_class = *(const uint8_t *)value;
        return 0;
    case RDMA_OPTION_ID_ACK_TIMEOUT:
        if (*(const uint8_t *)value > MAX_ACK_TIMEOUT)
            return EINVAL;
        native->ack_timeout = *(const uint8_t *)value;
        return 0;
    case RDMA_OPTION_ID_AFONLY:
        native->ipv6_only = *(const int *)value;
        return 0;
    case RDMA_OPTION_ID_REUSEADDR: /* a port is free as soon as its id has gone */
        return 0;
    default:
        return ENOSYS;
    }
}

int mroce_cm_set_option(struct mroce_cm_id *id, int level, int name, void *value, size_t size)
{
    int error = ENOSYS;

    if (level == RDMA_OPTION_ID)
        error = set_native_option(&id->native, name, value, size);
    else if (level == RDMA_OPTION_IB && name == RDMA_OPTION_IB_PATH)
        error = EOPNOTSUPP;
    if (id->real && id->backend != &mroce_cm_native_backend)
        return mroce_cm_real_set_option(id, level, name, value, size);
    return error;
}
