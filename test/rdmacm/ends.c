#include "ends.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    TIMEOUT_MS = 2000,
    MAX_IDS = 64,
};

static struct rdma_cm_id *ids[MAX_IDS];
static unsigned id_count;

static struct rdma_cm_id *remember(struct rdma_cm_id *id)
{
    ck_assert_uint_lt(id_count, MAX_IDS);
    return ids[id_count++] = id;
}

void use_udp_driver(void)
{
    char port[8];

    snprintf(port, sizeof(port), "%d", 10000 + getpid() % 20000);
    setenv("METAROCE_DRIVER", "udp", 1);
    setenv("METAROCE_ADDRESS", UDP_ADDRESS, 1);
    setenv("METAROCE_UDP_PORT", port, 1);
}

struct sockaddr *address_of(const char *host, uint16_t port)
{
    static struct sockaddr_storage address;
    struct rdma_addrinfo *info;
    char service[8];

    snprintf(service, sizeof(service), "%u", port);
    ck_assert_int_eq(rdma_getaddrinfo(host, service, NULL, &info), 0);
    memcpy(&address, info->ai_dst_addr, info->ai_dst_len);
    rdma_freeaddrinfo(info);
    return (struct sockaddr *)&address;
}

uint16_t port_of(struct rdma_cm_id *id)
{
    return ntohs(rdma_get_src_port(id));
}

struct rdma_cm_id *new_id(enum rdma_port_space port_space)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_cm_id *id;

    ck_assert_ptr_nonnull(channel);
    ck_assert_int_eq(rdma_create_id(channel, &id, NULL, port_space), 0);
    return remember(id);
}

struct rdma_cm_id *new_listener(const char *host, enum rdma_port_space port_space)
{
    struct rdma_cm_id *id = new_id(port_space);

    ck_assert_int_eq(rdma_bind_addr(id, address_of(host, 0)), 0);
    ck_assert_int_eq(rdma_listen(id, 0), 0);
    return id;
}

struct rdma_cm_id *new_client(const char *host, uint16_t port, enum rdma_port_space port_space)
{
    struct rdma_cm_id *id = new_id(port_space);

    ck_assert_int_eq(rdma_resolve_addr(id, NULL, address_of(host, port), TIMEOUT_MS), 0);
    expect_event(id, RDMA_CM_EVENT_ADDR_RESOLVED);
    ck_assert_int_eq(rdma_resolve_route(id, TIMEOUT_MS), 0);
    expect_event(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
    add_qp(id);
    return id;
}

void add_qp(struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr attr = {
        .cap = {4, 4, 1, 1, 64}, .qp_type = id->qp_type, .sq_sig_all = 1};

    ck_assert_int_eq(rdma_create_qp(id, NULL, &attr), 0);
}

void destroy(struct rdma_cm_id *id)
{
    for (unsigned i = 0; i < id_count; i++)
        if (ids[i] == id)
            ids[i] = ids[--id_count];
    rdma_destroy_ep(id);
}

void destroy_the_rest(void)
{
    while (id_count)
        destroy(ids[0]);
}

struct rdma_cm_event expect_event(struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
    static uint8_t private_data[UINT8_MAX];
    struct rdma_cm_event *event;

    ck_assert_int_eq(rdma_get_cm_event(id->channel, &event), 0);
    ck_assert_str_eq(rdma_event_str(event->event), rdma_event_str(type));

    struct rdma_cm_event copy = *event;
    if (copy.listen_id)
        remember(copy.id);
    if (copy.param.conn.private_data_len)
        memcpy(private_data, copy.param.conn.private_data, copy.param.conn.private_data_len);
    else
        ck_assert_ptr_null(copy.param.conn.private_data);
    copy.param.conn.private_data = private_data;
    ck_assert_int_eq(rdma_ack_cm_event(event), 0);
    return copy;
}

struct rdma_cm_id *take_request(struct rdma_cm_id *listener)
{
    struct rdma_cm_id *id = expect_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST).id;

    ck_assert_int_eq(rdma_migrate_id(id, rdma_create_event_channel()), 0);
    add_qp(id);
    return id;
}

struct rdma_cm_id *connect_ends(struct rdma_cm_id *client, struct rdma_cm_id *listener)
{
    ck_assert_int_eq(rdma_connect(client, NULL), 0);

    struct rdma_cm_id *server = take_request(listener);
    ck_assert_int_eq(rdma_accept(server, NULL), 0);
    expect_event(client, RDMA_CM_EVENT_ESTABLISHED);
    expect_event(server, RDMA_CM_EVENT_ESTABLISHED);
    return server;
}

void assert_carries_a_send(struct rdma_cm_id *from, struct rdma_cm_id *to)
{
    char sent[] = "over the connection", received[sizeof(sent)] = "";
    struct ibv_mr *mr = rdma_reg_msgs(to, received, sizeof(received));
    struct ibv_wc wc;

    ck_assert_int_eq(rdma_post_recv(to, NULL, received, sizeof(received), mr), 0);
    ck_assert_int_eq(rdma_post_send(from, NULL, sent, sizeof(sent), NULL, IBV_SEND_INLINE), 0);
    ck_assert_int_eq(rdma_get_recv_comp(to, &wc), 1);
    ck_assert_int_eq(wc.status, IBV_WC_SUCCESS);
    ck_assert_str_eq(received, sent);
    ck_assert_int_eq(rdma_get_send_comp(from, &wc), 1);
    ck_assert_int_eq(wc.status, IBV_WC_SUCCESS);
    ck_assert_int_eq(rdma_dereg_mr(mr), 0);
}
