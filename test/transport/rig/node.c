#include "rig/node.h"

#include "engine/settings.h"

#include <errno.h>

enum {
    ID_BYTE = 13,
    PORT_BYTE = 15,
    STALE = 0xee, /* fills a fresh buffer, so that a byte left unwritten shows */
    STALE_SIZE = 128,
};

struct link {
    unsigned port;
    struct mroce_address remote;
};

struct mroce_address node_address(unsigned id, unsigned port)
{
    return (struct mroce_address){
        {0xfd, [ID_BYTE - 1] = (uint8_t)(id >> 8), (uint8_t)id, [PORT_BYTE] = (uint8_t)port}};
}

unsigned node_port_of(const struct mroce_address *address)
{
    return address->bytes[PORT_BYTE];
}

static void *open_link(struct mroce_host *host, unsigned port, const struct mroce_address *remote)
{
    struct node *node = (struct node *)host;

    require(port < node->config.port_count, "link from port %u", port);
    if (node->link_error) {
        errno = node->link_error;
        return NULL;
    }
    struct link *link = allocate(sizeof(*link));
    *link = (struct link){port, *remote};
    node->open_links++;
    return link;
}

static void close_link(struct mroce_host *host, void *link)
{
    ((struct node *)host)->open_links--;
    free(link);
}

static uint8_t *reserve(struct mroce_host *host, void *opaque)
{
    struct node *node = (struct node *)host;
    const struct link *link = opaque;

    if (!node->room[link->port])
        return NULL;
    node->reserved->port = link->port;
    node->reserved->remote = link->remote;
    memset(node->reserved->bytes, STALE, STALE_SIZE);
    return node->reserved->bytes;
}

static void commit(struct mroce_host *host, size_t size, struct mroce_marks marks)
{
    struct node *node = (struct node *)host;
    struct frame *frame = malloc(sizeof(*frame) + size);

    require(frame && size <= node->config.mtu + MROCE_PACKET_OVERHEAD, "packet of %zu", size);
    memcpy(frame, node->reserved, sizeof(*frame) + size);
    frame->size = size;
    frame->marks = marks;
    node->room[frame->port]--;
    STAILQ_INSERT_TAIL(&node->outbox, frame, next);
}

static void complete(struct mroce_host *, void *owner, bool is_receive, const struct ibv_wc *wc)
{
    struct endpoint *endpoint = owner;
    struct completions *queue = is_receive ? &endpoint->receives : &endpoint->sends;
    struct completion *completion = allocate(sizeof(*completion));

    completion->wc = *wc;
    STAILQ_INSERT_TAIL(queue, completion, next);
}

static void event(struct mroce_host *, void *owner, enum ibv_event_type type)
{
    struct endpoint *endpoint = owner;

    endpoint->event = type;
    endpoint->event_count++;
}

static void failed(struct mroce_host *, void *owner, const char *cause)
{
    struct endpoint *endpoint = owner;

    snprintf(endpoint->cause, sizeof(endpoint->cause), "%s", cause ? cause : "");
    endpoint->failure_count++;
}

static void echoed(struct mroce_host *host, const struct mroce_arrival *,
                   const struct mroce_packet *response, uint32_t rtt_ns)
{
    struct node *node = (struct node *)host;

    node->echo = *response;
    node->echo.payload = NULL;
    node->echo_rtt_ns = rtt_ns;
    node->echo_count++;
}

static unsigned resolve(struct mroce_host *, const struct ibv_ah *ah, struct mroce_address *remote)
{
    *remote = node_address(ah->handle, 0);
    return 0;
}

static bool fetch(void *to, const void *from, size_t size)
{
    return memcpy(to, from, size);
}

static const struct mroce_settings *default_settings(void)
{
    static struct mroce_settings settings;

    if (!settings.profile.tx_flows)
        mroce_settings_init(&settings);
    return &settings;
}

void node_init(struct node *node, unsigned id)
{
    *node = (struct node){
        .host = {open_link, close_link, reserve, commit, fetch, complete, event, failed, echoed,
                 resolve},
        .id = id,
        .config = {.host = &node->host,
                   .regions = &node->regions,
                   .profile = &node->profile,
                   .mtu = MROCE_MTU_MAX,
                   .port_count = 1,
                   .hold_packets = default_settings()->hold_packets,
                   .lane_count = 1,
                   .seed = id},
        .profile = default_settings()->profile,
        .tag_attr.cap = {.max_send_wr = 64,
                         .max_recv_wr = 64,
                         .max_send_sge = 4,
                         .max_recv_sge = 4,
                         .max_inline_data = 64},
        .attr = {.path_mtu = IBV_MTU_256,
                 .qp_access_flags = FULL_ACCESS,
                 .timeout = 14,
                 .retry_cnt = 7,
                 .rnr_retry = 7,
                 .min_rnr_timer = 1,
                 .max_rd_atomic = 16,
                 .max_dest_rd_atomic = 16},
        .memory_size = 1 << 18,
        .access = FULL_ACCESS,
    };
    for (unsigned port = 0; port < MROCE_MAX_PORTS; port++) {
        node->config.addresses[port] = node_address(id, port);
        node->room[port] = UINT_MAX;
    }
    STAILQ_INIT(&node->outbox);
}

void node_register(struct node *node, struct mroce_region *region, size_t offset, size_t length,
                   uint32_t access)
{
    *region = (struct mroce_region){.access = access,
                                    .pd = &node->pd,
                                    .iova = BASE + offset,
                                    .length = length,
                                    .memory = node->memory + offset};
    require_ok(mroce_regions_add(&node->regions, region));
}

void node_start(struct node *node)
{
    require_ok(mroce_id_table_init(&node->regions.table, node->config.seed));
    node->memory = allocate(node->memory_size);
    node->reserved = allocate(sizeof(struct frame) + node->config.mtu + MROCE_PACKET_OVERHEAD);
    node_register(node, &node->region, 0, node->memory_size, node->access);
    node->transport = mroce_transport_create(&node->config);
    require(node->transport, "no transport");
}

struct endpoint *node_add_endpoint(struct node *node)
{
    struct endpoint *endpoint = allocate(sizeof(*endpoint));

    endpoint->node = node;
    STAILQ_INIT(&endpoint->sends);
    STAILQ_INIT(&endpoint->receives);
    SLIST_INSERT_HEAD(&node->endpoints, endpoint, next);
    return endpoint;
}

static void free_completions(struct completions *queue)
{
    for (struct completion *completion; (completion = STAILQ_FIRST(queue)); free(completion))
        STAILQ_REMOVE_HEAD(queue, next);
}

void node_stop(struct node *node)
{
    /* Newest first, so that tags go before their shared queues. */
    for (struct endpoint *endpoint; (endpoint = SLIST_FIRST(&node->endpoints)); free(endpoint)) {
        SLIST_REMOVE_HEAD(&node->endpoints, next);
        if (endpoint->tag)
            mroce_tag_destroy(endpoint->tag);
        if (endpoint->owns_shared)
            mroce_shared_queue_destroy(endpoint->shared);
        free_completions(&endpoint->sends);
        free_completions(&endpoint->receives);
    }
    mroce_transport_destroy(node->transport);
    require(node->open_links == 0, "%u links left open", node->open_links);
    node_drop_frames(node);
    mroce_id_table_free(&node->regions.table);
    free(node->reserved);
    free(node->memory);
}

struct frame *node_take_frame(struct node *node)
{
    struct frame *frame = STAILQ_FIRST(&node->outbox);

    if (frame)
        STAILQ_REMOVE_HEAD(&node->outbox, next);
    return frame;
}

void node_drop_frames(struct node *node)
{
    while (!STAILQ_EMPTY(&node->outbox))
        free(node_take_frame(node));
}

struct mroce_device_counters node_counters(const struct node *node)
{
    struct mroce_device_counters counters = {};

    mroce_transport_count(node->transport, &counters);
    return counters;
}
