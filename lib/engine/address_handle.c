#include "engine/address_handle.h"

#include "wire/ip.h"

#include <netinet/ip.h>
#include <stdlib.h>

enum {
    IPV6_VERSION = 6,
    TRAFFIC_CLASS_SHIFT = 20,
};

struct handle {
    struct ibv_ah verbs;
    struct mroce_object object;
    struct mroce_address remote;
    unsigned port;
};

const char *mroce_source_problem(const struct mroce_engine *engine, const struct ibv_ah_attr *attr)
{
    if (!mroce_engine_has_port(engine, attr->port_num))
        return "the device has no such port";
    if (attr->is_global && attr->grh.sgid_index != 0)
        return "the only GID index is 0";
    return NULL;
}

const char *mroce_destination_problem(const struct ibv_ah_attr *attr)
{
    struct mroce_address remote = mroce_address_of_gid(&attr->grh.dgid);

    if (!attr->is_global || mroce_address_is_unset(&remote))
        return "Ethernet needs a destination GID; tell the program to use GID index 0";
    if (!mroce_address_is_unicast(&remote))
        return "the destination must be one host: multicast is not supported";
    return NULL;
}

unsigned mroce_address_handle_resolve(struct mroce_host *, const struct ibv_ah *ah,
                                      struct mroce_address *remote)
{
    const struct handle *handle = mroce_owner_of(ah, struct handle, verbs);

    *remote = handle->remote;
    return handle->port;
}

static struct ibv_ah *create(struct ibv_pd *pd, const struct ibv_ah_attr *attr)
{
    if (mroce_source_problem(mroce_context_engine(pd->context), attr) ||
        mroce_destination_problem(attr))
        return mroce_no_object(EINVAL);
    struct handle *handle = malloc(sizeof(*handle));
    if (!handle)
        return NULL;
    *handle = (struct handle){
        .verbs = {.context = pd->context, .pd = pd},
        .remote = mroce_address_of_gid(&attr->grh.dgid),
        .port = attr->port_num - 1U,
    };
    int error = mroce_pd_add(pd, &handle->object, MROCE_OBJECT_AH, handle, &handle->verbs.handle);
    if (error) {
        free(handle);
        return mroce_no_object(error);
    }
    return &handle->verbs;
}

struct ibv_ah *mroce_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    struct mroce_engine *engine = mroce_context_engine(pd->context);

    if (!mroce_engine_enter(engine))
        return NULL;
    struct ibv_ah *ah = create(pd, attr);
    mroce_engine_leave(engine);
    return ah;
}

int mroce_destroy_ah(struct ibv_ah *ah)
{
    struct mroce_engine *engine = mroce_context_engine(ah->context);
    struct handle *handle = mroce_owner_of(ah, struct handle, verbs);

    if (!mroce_engine_enter(engine))
        return EIO;
    mroce_pd_remove(ah->pd, &handle->object);
    mroce_engine_leave(engine);
    free(handle);
    return 0;
}

/* As in RoCE v2, the GRH's place holds an IPv6 header, or ends with an IPv4 header. */
static bool read_route(const struct ibv_grh *grh, struct ibv_global_route *route)
{
    uint32_t first_word = be32toh(grh->version_tclass_flow);
    struct iphdr ipv4;

    if (first_word >> 28 == IPV6_VERSION) {
        route->dgid = grh->sgid;
        route->traffic_class = (uint8_t)(first_word >> TRAFFIC_CLASS_SHIFT);
        return true;
    }
    memcpy(&ipv4, (const char *)(grh + 1) - sizeof(ipv4), sizeof(ipv4));
    struct mroce_address source = mroce_address_from_ipv4(&ipv4.saddr);
    memcpy(route->dgid.raw, source.bytes, sizeof(source.bytes));
    route->traffic_class = ipv4.tos;
    return ipv4.version == IPVERSION;
}

int mroce_init_ah_from_wc(struct ibv_context *context, uint8_t port_num, struct ibv_wc *wc,
                          struct ibv_grh *grh, struct ibv_ah_attr *attr)
{
    union ibv_gid own;

    *attr = (struct ibv_ah_attr){.grh.hop_limit = UINT8_MAX, .is_global = 1, .port_num = port_num};
    if (mroce_query_gid(context, port_num, 0, &own) != 0)
        return -1;
    if (!(wc->wc_flags & IBV_WC_GRH) || !grh || !read_route(grh, &attr->grh)) {
        errno = EINVAL;
        return -1;
    }
    return 0;
}

struct ibv_ah *mroce_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh,
                                       uint8_t port_num)
{
    struct ibv_ah_attr attr;

    if (mroce_init_ah_from_wc(pd->context, port_num, wc, grh, &attr) != 0)
        return NULL;
    return mroce_create_ah(pd, &attr);
}
