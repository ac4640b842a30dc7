/* Addresses, ports and other processes on the default fabric. */
#include "ends.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NOBODY = 65534,
    STOPPED_PEERS = 5,
    MORE_THAN_A_LINK_HOLDS = 8192,
};

struct server {
    pid_t process;
    uint16_t port;
    char gid[INET6_ADDRSTRLEN];
};

[[noreturn]] static void serve_one(const char *host, int pipe_fd, bool stays)
{
    struct rdma_cm_id *listener = new_listener(host, RDMA_PS_TCP);
    struct ibv_context **devices = rdma_get_devices(NULL);
    struct server server = {.process = getpid(), .port = port_of(listener)};
    union ibv_gid gid;

    ck_assert_int_eq(ibv_query_gid(devices[0], 1, 0, &gid), 0);
    rdma_free_devices(devices);
    inet_ntop(AF_INET6, &gid, server.gid, sizeof(server.gid));
    ck_assert_int_eq(write(pipe_fd, &server, sizeof(server)), sizeof(server));

    struct rdma_cm_id *id = take_request(listener);
    ck_assert_int_eq(rdma_accept(id, NULL), 0);
    expect_event(id, RDMA_CM_EVENT_ESTABLISHED);
    if (stays)
        expect_event(id, RDMA_CM_EVENT_DISCONNECTED);
    exit(EXIT_SUCCESS);
}

/* Accepts one connection in a child, which exits at once or when that ends. */
static struct server start_server(const char *host, bool stays)
{
    struct server server;
    int ends[2];

    ck_assert_int_eq(pipe(ends), 0);
    if (check_fork() == 0)
        serve_one(host, ends[1], stays);
    close(ends[1]);
    ck_assert_int_eq(read(ends[0], &server, sizeof(server)), sizeof(server));
    return server;
}

static struct rdma_cm_id *connect_to(const char *host, uint16_t port,
                                     enum rdma_cm_event_type outcome)
{
    struct rdma_cm_id *client = new_client(host, port, RDMA_PS_TCP);

    ck_assert_int_eq(rdma_connect(client, NULL), 0);
    expect_event(client, outcome);
    return client;
}

static void assert_exits(const struct server *server)
{
    int status;

    ck_assert_int_eq(waitpid(server->process, &status, 0), server->process);
    ck_assert_int_eq(status, 0);
}

START_TEST(a_wildcard_listener_answers_on_local_addresses_and_its_devices)
{
    struct server server = start_server("0.0.0.0", true);
    const char *const hosts[] = {"127.0.0.1", "127.1.2.3", "0.0.0.0", server.gid};

    destroy(connect_to(hosts[_i], server.port, RDMA_CM_EVENT_ESTABLISHED));
    assert_exits(&server);
}
END_TEST

START_TEST(a_listener_answers_only_on_its_own_address)
{
    struct server server = start_server("127.0.0.2", true);

    connect_to("127.0.0.1", server.port, RDMA_CM_EVENT_REJECTED);
    destroy(connect_to("127.0.0.2", server.port, RDMA_CM_EVENT_ESTABLISHED));
    assert_exits(&server);
}
END_TEST

START_TEST(a_port_has_one_holder_until_that_goes)
{
    struct server server = start_server("0.0.0.0", false);
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP), *other = new_id(RDMA_PS_TCP);

    assert_fails(rdma_bind_addr(id, address_of("127.0.0.1", server.port)), EADDRINUSE);
    ck_assert_int_eq(rdma_bind_addr(new_id(RDMA_PS_UDP), address_of("0.0.0.0", server.port)), 0);
    kill(server.process, SIGKILL);
    waitpid(server.process, NULL, 0);
    ck_assert_int_eq(rdma_bind_addr(id, address_of("127.0.0.1", server.port)), 0);
    assert_fails(rdma_bind_addr(other, address_of("0.0.0.0", server.port)), EADDRINUSE);
    destroy(id);
    ck_assert_int_eq(rdma_bind_addr(other, address_of("0.0.0.0", server.port)), 0);
}
END_TEST

START_TEST(another_machines_address_cannot_be_bound)
{
    assert_fails(rdma_bind_addr(new_id(RDMA_PS_TCP), address_of("203.0.113.9", 0)), EADDRNOTAVAIL);
}
END_TEST

START_TEST(a_client_may_connect_just_before_the_server_listens)
{
    struct rdma_cm_id *listener = new_listener("0.0.0.0", RDMA_PS_TCP);
    uint16_t port = port_of(listener);

    destroy(listener);
    ck_assert_int_eq(rdma_connect(new_client("127.0.0.1", port, RDMA_PS_TCP), NULL), 0);
    listener = new_id(RDMA_PS_TCP);
    ck_assert_int_eq(rdma_bind_addr(listener, address_of("0.0.0.0", port)), 0);
    ck_assert_int_eq(rdma_listen(listener, 0), 0);
    take_request(listener);
}
END_TEST

START_TEST(a_peer_that_exits_or_is_killed_disconnects)
{
    bool is_killed = _i;
    struct server server = start_server("0.0.0.0", is_killed);
    struct rdma_cm_id *client = connect_to("127.0.0.1", server.port, RDMA_CM_EVENT_ESTABLISHED);

    if (is_killed)
        kill(server.process, SIGKILL);
    expect_event(client, RDMA_CM_EVENT_DISCONNECTED);
    waitpid(server.process, NULL, 0);
}
END_TEST

START_TEST(another_user_finds_no_listener)
{
    struct server server = start_server("0.0.0.0", true);

    /* The device's driver is loaded first, as that user may not read this build. */
    rdma_free_devices(rdma_get_devices(NULL));
    ck_assert_int_eq(seteuid(NOBODY), 0);
    connect_to("127.0.0.1", server.port, RDMA_CM_EVENT_REJECTED);
    ck_assert_int_eq(seteuid(0), 0);
    destroy(connect_to("127.0.0.1", server.port, RDMA_CM_EVENT_ESTABLISHED));
    assert_exits(&server);
}
END_TEST

START_TEST(a_forked_child_cannot_touch_its_parents_connection)
{
    struct rdma_cm_id *listener = new_listener("127.0.0.1", RDMA_PS_TCP);
    struct rdma_cm_id *client = new_client("127.0.0.1", port_of(listener), RDMA_PS_TCP);
    struct rdma_cm_id *server = connect_ends(client, listener);
    struct server child = {.process = check_fork()};

    if (child.process == 0) {
        assert_fails(rdma_disconnect(client), EIO);
        destroy(server);
        exit(EXIT_SUCCESS);
    }
    assert_exits(&child);
    assert_carries_a_send(client, server);
    ck_assert_int_eq(rdma_disconnect(server), 0);
    expect_event(client, RDMA_CM_EVENT_DISCONNECTED);
}
END_TEST

START_TEST(a_port_that_is_only_bound_rejects)
{
    struct rdma_cm_id *bound = new_id(RDMA_PS_TCP);

    ck_assert_int_eq(rdma_bind_addr(bound, address_of("0.0.0.0", 0)), 0);
    connect_to("127.0.0.1", port_of(bound), RDMA_CM_EVENT_REJECTED);
}
END_TEST

static void fill_link_to(const struct rdma_cm_id *peer)
{
    struct rdma_cm_id *sender = new_id(RDMA_PS_UDP);
    struct ibv_qp_init_attr attr = {.cap = {MORE_THAN_A_LINK_HOLDS, 1}, .qp_type = IBV_QPT_UD};
    struct ibv_ah_attr way = {
        .grh.dgid = peer->route.addr.addr.ibaddr.dgid, .is_global = true, .port_num = 1};

    ck_assert_int_eq(rdma_bind_addr(sender, address_of("127.0.0.1", 0)), 0);
    ck_assert_int_eq(rdma_create_qp(sender, NULL, &attr), 0);

    struct ibv_send_wr wr = {.opcode = IBV_WR_SEND, .wr.ud.ah = ibv_create_ah(sender->pd, &way)};
    struct ibv_send_wr *bad;
    while (ibv_post_send(sender->qp, &wr, &bad) == 0)
        continue;
}

START_TEST(stopped_peers_disconnect_and_take_no_other_along)
{
    struct server servers[1 + STOPPED_PEERS];
    struct rdma_cm_id *clients[1 + STOPPED_PEERS];

    for (int i = 0; i <= STOPPED_PEERS; i++)
        servers[i] = start_server("0.0.0.0", true);
    for (int i = 0; i <= STOPPED_PEERS; i++)
        clients[i] = connect_to("127.0.0.1", servers[i].port, RDMA_CM_EVENT_ESTABLISHED);
    for (int i = 1; i <= STOPPED_PEERS; i++) {
        kill(servers[i].process, SIGSTOP);
        waitpid(servers[i].process, NULL, WUNTRACED);
        fill_link_to(clients[i]);
    }
    for (int i = 1; i <= STOPPED_PEERS; i++)
        expect_event(clients[i], RDMA_CM_EVENT_DISCONNECTED);

    sleep(1);
    pid_t disconnected = waitpid(servers[0].process, NULL, WNOHANG);
    for (int i = !!disconnected; i <= STOPPED_PEERS; i++)
        kill(servers[i].process, SIGKILL);
    ck_assert_int_eq(disconnected, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, destroy_the_rest);
    tcase_add_loop_test(tests, a_wildcard_listener_answers_on_local_addresses_and_its_devices, 0,
                        4);
    tcase_add_test(tests, a_listener_answers_only_on_its_own_address);
    tcase_add_test(tests, a_port_has_one_holder_until_that_goes);
    tcase_add_test(tests, another_machines_address_cannot_be_bound);
    tcase_add_test(tests, a_client_may_connect_just_before_the_server_listens);
    tcase_add_loop_test(tests, a_peer_that_exits_or_is_killed_disconnects, 0, 2);
    if (geteuid() == 0)
        tcase_add_test(tests, another_user_finds_no_listener);
    tcase_add_test(tests, a_forked_child_cannot_touch_its_parents_connection);
    tcase_add_test(tests, a_port_that_is_only_bound_rejects);
    tcase_add_test(tests, stopped_peers_disconnect_and_take_no_other_along);
}
