#include "coll/device.h"

enum {
    ACK_TIMEOUT = 18, /* 4.096 us << 18 is a second */
    RETRIES = 7,
    RNR_RETRY_FOREVER = 7,
    RNR_TIMER = 1, /* 10 us */
    HOP_LIMIT = 64,
};

static int open_context(struct mroce_coll_device *device, const char *name)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    int code = 0;

    if (!list)
        return mroce_coll_cannot("list the Verbs devices");
    struct ibv_device **found = list;
    while (*found && name && strcmp(ibv_get_device_name(*found), name) != 0)
        found++;
    if (*found)
        device->context = ibv_open_device(*found);
    if (!*found)
        code = mroce_coll_fail(ENODEV, "there is no Verbs device %s", name ? name : "at all");
    else if (!device->context)
        code = mroce_coll_cannot("open the device");
    ibv_free_device_list(list);
    device->owns_context = true;
    return code;
}

/* RoCE v2 is routable; of its addresses, the link-local ones are the last resort. */
static int gid_merit(const struct ibv_gid_entry *entry)
{
    bool link_local = entry->gid.raw[0] == 0xfe && entry->gid.raw[1] == 0x80;

    return 1 + 2 * (entry->gid_type == IBV_GID_TYPE_ROCE_V2) + !link_local;
}

static void choose_gid(struct mroce_coll_device *device, int table_length)
{
    int best = 0;

    for (int i = 0; i < MROCE_MIN(table_length, UINT8_MAX); i++) {
        struct ibv_gid_entry entry;

        if (!ibv_query_gid_ex(device->context, device->port, i, &entry, 0) &&
            gid_merit(&entry) > best) {
            best = gid_merit(&entry);
            device->gid_index = (uint8_t)i;
        }
    }
}

/* Another device's ports are not planes: use its first active one. */
static int describe_first_port(struct mroce_coll_device *device, unsigned port_count)
{
    struct ibv_port_attr port = {};

    do {
        if (device->port++ == port_count)
            return mroce_coll_fail(ENETDOWN, "no port of the device is active");
        if (ibv_query_port(device->context, device->port, &port))
            return mroce_coll_cannot("query a port");
    } while (!device->ports.is_metaroce && port.state != IBV_PORT_ACTIVE);
    device->is_ethernet = port.link_layer == IBV_LINK_LAYER_ETHERNET;
    device->ports.lid = port.lid;
    device->ports.mtu = (uint8_t)port.active_mtu;
    choose_gid(device, port.gid_tbl_len);
    return 0;
}

static int describe(struct mroce_coll_device *device)
{
    struct mroce_ports *ports = &device->ports;
    struct ibv_device_attr attr;
    int code = mroce_coll_check(ibv_query_device(device->context, &attr), "query the device");

    if (code)
        return code;
    ports->is_metaroce = mroce_context_is_ours(device->context);
    ports->count = ports->is_metaroce ? attr.phys_port_cnt : 1;
    ports->reads =
        (uint8_t)MROCE_MIN(MROCE_MIN(attr.max_qp_rd_atom, attr.max_qp_init_rd_atom), UINT8_MAX);
    code = describe_first_port(device, attr.phys_port_cnt);
    for (unsigned i = 0; i < ports->count && !code; i++)
        if (ibv_query_gid(device->context, device->port + i, device->gid_index, &ports->gids[i]))
            code = mroce_coll_cannot("query a GID");
    return code;
}

int mroce_device_open(struct mroce_coll_device *device, struct ibv_context *context,
                      const char *name)
{
    *device = (struct mroce_coll_device){.context = context};
    int code = context ? 0 : open_context(device, name);

    if (code)
        return code;
    device->pd = ibv_alloc_pd(device->context);
    return device->pd ? describe(device) : mroce_coll_cannot("allocate a protection domain");
}

void mroce_device_close(struct mroce_coll_device *device)
{
    if (device->pd)
        ibv_dealloc_pd(device->pd);
    if (device->context && device->owns_context)
        ibv_close_device(device->context);
    *device = (struct mroce_coll_device){};
}

int mroce_device_create_qp(const struct mroce_coll_device *device, struct ibv_qp_init_attr_ex attr,
                           struct ibv_qp *first, uint8_t number, struct ibv_qp **qp)
{
    attr.comp_mask |= IBV_QP_INIT_ATTR_PD;
    attr.pd = device->pd;
    *qp = first ? mroce_create_tag(first, number, &attr) : ibv_create_qp_ex(device->context, &attr);
    return *qp ? 0 : mroce_coll_cannot(first ? "create a tag" : "create a QP");
}

static int initialise(const struct mroce_coll_device *device, struct ibv_qp *qp, unsigned access)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT, .port_num = device->port, .qp_access_flags = access};

    return ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

static int add_planes(const struct mroce_coll_device *device, struct ibv_qp *qp,
                      const struct mroce_ports *remote, unsigned planes)
{
    struct mroce_port_pair pairs[MROCE_MAX_PORTS];

    for (unsigned i = 0; i < planes; i++)
        pairs[i] = (struct mroce_port_pair){device->port + i, i + 1, remote->gids[i]};
    return mroce_modify_qp_multi_port(qp, pairs, planes);
}

static int get_ready_to_receive(const struct mroce_coll_device *device, struct ibv_qp *qp,
                                const struct mroce_ports *remote, uint32_t remote_qp)
{
    unsigned planes = MROCE_MIN(device->ports.count, remote->count);
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = MROCE_MIN(device->ports.mtu, remote->mtu),
        .dest_qp_num = remote_qp,
        .max_dest_rd_atomic = MROCE_MIN(device->ports.reads, remote->reads),
        .min_rnr_timer = RNR_TIMER,
        .ah_attr = {.grh = {remote->gids[0], .sgid_index = device->gid_index,
                            .hop_limit = HOP_LIMIT},
                    .dlid = remote->lid,
                    .is_global = device->is_ethernet,
                    .port_num = device->port},
    };
    int mask = IBV_QP_STATE | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;

    if (device->ports.count == 1)
        return ibv_modify_qp(qp, &attr, mask | IBV_QP_AV);
    int code = add_planes(device, qp, remote, planes);
    return code ? code : ibv_modify_qp(qp, &attr, mask);
}

static int get_ready_to_send(const struct mroce_coll_device *device, struct ibv_qp *qp,
                             const struct mroce_ports *remote)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTS,
        .timeout = ACK_TIMEOUT,
        .retry_cnt = RETRIES,
        .rnr_retry = RNR_RETRY_FOREVER,
        .max_rd_atomic = MROCE_MIN(device->ports.reads, remote->reads),
    };

    return ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

int mroce_device_connect(const struct mroce_coll_device *device, struct ibv_qp *qp, unsigned access,
                         const struct mroce_ports *remote, uint32_t remote_qp)
{
    if (remote->is_metaroce != device->ports.is_metaroce)
        return mroce_coll_fail(EPROTO, "only one end's device speaks MetaRoCE");
    int code = initialise(device, qp, access);
    if (!code)
        code = get_ready_to_receive(device, qp, remote, remote_qp);
    if (!code)
        code = get_ready_to_send(device, qp, remote);
    return mroce_coll_check(code, "connect a QP");
}
