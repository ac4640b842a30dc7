/* What the device and its ports say about themselves. */
#include "engine/device.h"
#include "wire/random.h"

#include <stdio.h>
#include <unistd.h>

enum {
    NO_VENDOR = 0xffffff,
    DEFAULT_PKEY = 0xffff,
    NOMINAL_GBPS = 100, /* reported where there is no true link speed */
    PHYSICAL_STATE_DISABLED = 3,
    PHYSICAL_STATE_UP = 5,
    ACK_DELAY_CODE = 9, /* 2 ms: the longest that a packet waits for the progress thread */
    GUID_LOCAL_BIT = 0x02,
};

__be64 mroce_device_guid(const char *name)
{
    char identity[HOST_NAME_MAX + IBV_SYSFS_NAME_MAX + 2];
    char host[HOST_NAME_MAX + 1] = "";
    uint64_t hash = 0;

    gethostname(host, sizeof(host) - 1);
    snprintf(identity, sizeof(identity), "%s/%s", host, name);
    for (const char *letter = identity; *letter; letter++)
        hash = mroce_mix(hash ^ (uint8_t)*letter);
    return htobe64((uint64_t)GUID_LOCAL_BIT << 56 | hash >> 8);
}

int mroce_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
    const struct mroce_engine *engine = mroce_context_engine(context);

    if (mroce_engine_is_inherited(engine))
        return mroce_status(EIO);
    __be64 guid = mroce_device_guid(engine->settings->name);
    *attr = (struct ibv_device_attr){
        .fw_ver = "1.0", /* of the specification */
        .node_guid = guid,
        .sys_image_guid = guid,
        .max_mr_size = UINT64_MAX,
        .page_size_cap = ~((uint64_t)getpagesize() - 1),
        .vendor_id = NO_VENDOR,
        .vendor_part_id = MROCE_UDP_PORT,
        .device_cap_flags = IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_PORT_ACTIVE_EVENT |
                            IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |
                            IBV_DEVICE_SRQ_RESIZE,
        .max_qp = (int)mroce_object_limit(MROCE_OBJECT_QP),
        .max_cq = (int)mroce_object_limit(MROCE_OBJECT_CQ),
        .max_mr = (int)mroce_object_limit(MROCE_OBJECT_MR),
        .max_pd = (int)mroce_object_limit(MROCE_OBJECT_PD),
        .max_ah = (int)mroce_object_limit(MROCE_OBJECT_AH),
        .max_srq = (int)mroce_object_limit(MROCE_OBJECT_SRQ),
        .max_qp_wr = MROCE_MAX_QUEUE_DEPTH,
        .max_srq_wr = MROCE_MAX_QUEUE_DEPTH,
        .max_sge = MROCE_MAX_SGE,
        .max_sge_rd = MROCE_MAX_SGE,
        .max_srq_sge = MROCE_MAX_SGE,
        .max_cqe = MROCE_MAX_CQE,
        .max_qp_rd_atom = MROCE_MAX_READS,
        .max_qp_init_rd_atom = MROCE_MAX_READS,
        .max_res_rd_atom = MROCE_MAX_READS * MROCE_MAX_QPS,
        .atomic_cap = IBV_ATOMIC_HCA,
        .max_pkeys = 1,
        .local_ca_ack_delay = ACK_DELAY_CODE,
        .phys_port_cnt = (uint8_t)engine->nic->port_count,
    };
    if (mroce_engine_has_windows(engine)) {
        attr->device_cap_flags |=
            IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS;
        attr->max_mw = (int)mroce_object_limit(MROCE_OBJECT_MW);
    }
    return 0;
}

/* The caller's struct may be from an older or a newer rdma-core than ours. */
static void copy_versioned(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, MROCE_MIN(their_size, our_size));
}

static int query_device_ex(struct ibv_context *context,
                           const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *attr, size_t size)
{
    struct ibv_device_attr_ex full = {};

    if ((input && input->comp_mask) || size < sizeof(full.orig_attr))
        return mroce_status(EINVAL);
    int error = mroce_query_device(context, &full.orig_attr);
    full.device_cap_flags_ex = full.orig_attr.device_cap_flags;
    full.phys_port_cnt_ex = full.orig_attr.phys_port_cnt;
    copy_versioned(attr, size, &full, sizeof(full));
    return error;
}

/* The fastest InfiniBand width and speed that the port reaches. */
static void describe_rate(uint32_t gbps, struct ibv_port_attr *attr)
{
    static const struct {
        uint16_t gbps;
        uint8_t width, speed;
    } rates[] = {{0, 1, 1},    {10, 1, 4},   {25, 1, 32},   {40, 2, 4},   {50, 1, 64},
                 {100, 2, 32}, {200, 2, 64}, {400, 2, 128}, {800, 4, 128}};

    for (size_t i = 0; i < MROCE_COUNT_OF(rates) && rates[i].gbps <= gbps; i++) {
        attr->active_width = rates[i].width;
        attr->active_speed = rates[i].speed;
    }
}

static int check_port(const struct mroce_engine *engine, uint32_t port_num)
{
    if (mroce_engine_is_inherited(engine))
        return mroce_status(EIO);
    return mroce_status(mroce_engine_has_port(engine, port_num) ? 0 : EINVAL);
}

static int query_port(struct ibv_context *context, uint8_t port_num, struct ibv_port_attr *attr,
                      size_t size)
{
    const struct mroce_engine *engine = mroce_context_engine(context);
    int error = check_port(engine, port_num);

    if (error)
        return error;
    bool up = engine->nic->ports_up >> (port_num - 1) & 1;
    enum ibv_mtu mtu = IBV_MTU_256 + __builtin_ctz(engine->mtu / mroce_mtu_bytes(IBV_MTU_256));
    struct ibv_port_attr full = {
        .state = up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
        .phys_state = up ? PHYSICAL_STATE_UP : PHYSICAL_STATE_DISABLED,
        .max_mtu = MROCE_MAX(mtu, IBV_MTU_4096),
        .active_mtu = mtu,
        .gid_tbl_len = MROCE_GID_TABLE_SIZE,
        .port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS,
        .max_msg_sz = MROCE_MAX_MESSAGE,
        .pkey_tbl_len = 1,
        .max_vl_num = 1,
        .link_layer = IBV_LINK_LAYER_ETHERNET,
        .flags = IBV_QPF_GRH_REQUIRED,
    };
    describe_rate(engine->nic->port_gbps ? engine->nic->port_gbps : NOMINAL_GBPS, &full);
    copy_versioned(attr, size, &full, sizeof(full));
    return 0;
}

int mroce_query_port(struct ibv_context *context, uint8_t port_num,
                     struct _compat_ibv_port_attr *attr)
{
    return query_port(context, port_num, (struct ibv_port_attr *)attr,
                      offsetof(struct ibv_port_attr, flags));
}

int mroce_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t index,
                       struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    const struct mroce_engine *engine = mroce_context_engine(context);
    struct ibv_gid_entry full = {.port_num = port_num, .gid_type = IBV_GID_TYPE_ROCE_V2};
    int error = check_port(engine, port_num);

    if (error)
        return error;
    if (flags || entry_size < sizeof(full) || index >= MROCE_GID_TABLE_SIZE)
        return mroce_status(EINVAL);
    if (index > 0)
        return mroce_status(ENODATA);
    memcpy(&full.gid, &engine->nic->addresses[port_num - 1], sizeof(full.gid));
    copy_versioned(entry, entry_size, &full, sizeof(full));
    return 0;
}

int mroce_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
    struct ibv_gid_entry entry = {};
    int error = mroce_query_gid_ex(context, port_num, (uint32_t)index, &entry, 0, sizeof(entry));

    if (error && error != ENODATA)
        return -1;
    *gid = entry.gid;
    return 0;
}

ssize_t mroce_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                              size_t max_entries, uint32_t flags, size_t entry_size)
{
    const struct mroce_engine *engine = mroce_context_engine(context);
    int error = check_port(engine, 1);

    if (error)
        return -error;
    if (max_entries < engine->nic->port_count)
        return -EINVAL;
    for (unsigned port = 0; port < engine->nic->port_count && !error; port++) {
        void *entry = (char *)entries + port * entry_size;
        error = mroce_query_gid_ex(context, port + 1, 0, entry, flags, entry_size);
    }
    return error ? -error : (ssize_t)engine->nic->port_count;
}

int mroce_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    if (check_port(mroce_context_engine(context), port_num) || mroce_status(index ? EINVAL : 0))
        return -1;
    *pkey = htobe16(DEFAULT_PKEY);
    return 0;
}

int mroce_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
    __be16 ours;

    if (mroce_query_pkey(context, port_num, 0, &ours) || mroce_status(pkey == ours ? 0 : ENOENT))
        return -1;
    return 0;
}

void mroce_install_query_ops(struct verbs_context *verbs)
{
    verbs->context.ops._compat_query_device = mroce_query_device;
    verbs->context.ops._compat_query_port = mroce_query_port;
    verbs->query_device_ex = query_device_ex;
    verbs->query_port = query_port;
}
