/* Handshakes with both ends in one process. */
#include "ends.h"

#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    REASON_NO_LISTENER = 8,
    REASON_PROGRAM = 28,
    EPHEMERAL_PORTS = 32768,
    SETTLE_US = 50 * 1000,
};

static struct rdma_cm_id *listener, *client;

static void prepare(enum rdma_port_space port_space)
{
    use_udp_driver();
    listener = new_listener(UDP_ADDRESS, port_space);
    client = new_client(UDP_ADDRESS, port_of(listener), port_space);
}

static struct ibv_qp_attr query(struct rdma_cm_id *id)
{
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr init;

    ck_assert_int_eq(ibv_query_qp(id->qp, &attr, IBV_QP_STATE, &init), 0);
    return attr;
}

START_TEST(private_data_and_limits_reach_the_peer)
{
    struct rdma_conn_param ask = {"hello", 6, 2, 8, .retry_count = 5, .rnr_retry_count = 3};
    struct rdma_conn_param grant = {"welcome", 8, 4, 1, .rnr_retry_count = 6};

    prepare(RDMA_PS_TCP);
    ck_assert_int_eq(rdma_connect(client, &ask), 0);

    struct rdma_cm_event request = expect_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST);
    struct rdma_cm_id *server = request.id;
    ck_assert_ptr_eq(request.listen_id, listener);
    ck_assert_str_eq(request.param.conn.private_data, "hello");
    ck_assert_uint_eq(request.param.conn.responder_resources, 8);
    ck_assert_uint_eq(request.param.conn.initiator_depth, 2);
    ck_assert_uint_eq(rdma_get_dst_port(server), rdma_get_src_port(client));
    add_qp(server);
    ck_assert_int_eq(rdma_accept(server, &grant), 0);
    ck_assert_str_eq(expect_event(client, RDMA_CM_EVENT_ESTABLISHED).param.conn.private_data,
                     "welcome");
    expect_event(server, RDMA_CM_EVENT_ESTABLISHED);

    ck_assert_uint_eq(query(client).max_rd_atomic, 4);
    ck_assert_uint_eq(query(client).rnr_retry, 6);
    ck_assert_uint_eq(query(server).max_dest_rd_atomic, 4);
    ck_assert_uint_eq(query(server).retry_cnt, 5);
    ck_assert_uint_eq(query(server).rnr_retry, 3);
    assert_carries_a_send(client, server);
    assert_carries_a_send(server, client);
}
END_TEST

START_TEST(too_much_private_data_is_refused)
{
    static const char data[197];

    setenv("METAROCE_MTU", "256", 1);
    prepare(RDMA_PS_TCP);
    assert_fails(rdma_connect(client, &(struct rdma_conn_param){data, .private_data_len = 197}),
                 EINVAL);
    ck_assert_int_eq(rdma_connect(client, &(struct rdma_conn_param){data, .private_data_len = 196}),
                     0);
    ck_assert_uint_eq(
        expect_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST).param.conn.private_data_len, 196);
}
END_TEST

START_TEST(a_rejection_carries_its_data_even_if_the_id_goes_at_once)
{
    prepare(RDMA_PS_TCP);
    ck_assert_int_eq(rdma_connect(client, NULL), 0);

    struct rdma_cm_id *server = take_request(listener);
    ck_assert_int_eq(rdma_reject(server, "busy", 5), 0);
    destroy(server);

    struct rdma_cm_event event = expect_event(client, RDMA_CM_EVENT_REJECTED);
    ck_assert_int_eq(event.status, REASON_PROGRAM);
    ck_assert_str_eq(event.param.conn.private_data, "busy");
    ck_assert_int_eq(query(client).qp_state, IBV_QPS_ERR);
}
END_TEST

START_TEST(a_port_without_a_listener_rejects)
{
    prepare(RDMA_PS_TCP);
    destroy(listener);
    ck_assert_int_eq(rdma_connect(client, NULL), 0);
    ck_assert_int_eq(expect_event(client, RDMA_CM_EVENT_REJECTED).status, REASON_NO_LISTENER);
}
END_TEST

START_TEST(unseen_requests_go_with_their_listener)
{
    prepare(RDMA_PS_TCP);
    ck_assert_int_eq(rdma_connect(client, NULL), 0);
    ck_assert_int_eq(poll(&(struct pollfd){listener->channel->fd, .events = POLLIN}, 1, -1), 1);

    struct rdma_event_channel *channel = listener->channel;
    destroy(listener);
    ck_assert_int_eq(poll(&(struct pollfd){channel->fd, .events = POLLIN}, 1, 0), 0);
    ck_assert_int_eq(expect_event(client, RDMA_CM_EVENT_REJECTED).status, REASON_PROGRAM);
}
END_TEST

START_TEST(a_client_that_gives_up_withdraws_its_request)
{
    prepare(RDMA_PS_TCP);
    ck_assert_int_eq(rdma_connect(client, NULL), 0);

    struct rdma_cm_id *server = take_request(listener);
    destroy(client);
    expect_event(server, RDMA_CM_EVENT_REJECTED);
    assert_fails(rdma_accept(server, NULL), EINVAL);
}
END_TEST

START_TEST(requests_past_the_backlog_wait_their_turn)
{
    prepare(RDMA_PS_TCP);
    ck_assert_int_eq(rdma_listen(listener, 1), 0);
    for (int i = 0; i < 8; i++)
        ck_assert_int_eq(
            rdma_connect(new_client(UDP_ADDRESS, port_of(listener), RDMA_PS_TCP), NULL), 0);
    for (int i = 0; i < 8; i++)
        take_request(listener);
}
END_TEST

START_TEST(both_ends_hear_of_a_disconnection_once)
{
    prepare(RDMA_PS_TCP);

    struct rdma_cm_id *server = connect_ends(client, listener);
    ck_assert_int_eq(rdma_disconnect(client), 0);
    ck_assert_int_eq(query(client).qp_state, IBV_QPS_ERR);
    expect_event(client, RDMA_CM_EVENT_DISCONNECTED);
    expect_event(server, RDMA_CM_EVENT_DISCONNECTED);
    ck_assert_int_eq(rdma_disconnect(server), 0);
    expect_event(client, RDMA_CM_EVENT_TIMEWAIT_EXIT);
    expect_event(server, RDMA_CM_EVENT_TIMEWAIT_EXIT);
}
END_TEST

START_TEST(handshakes_survive_lost_repeated_and_late_messages)
{
    setenv("METAROCE_FAULTS", "loss=20%,duplicate=20%,reorder=20%,seed=1", 1);
    use_udp_driver();
    listener = new_listener(UDP_ADDRESS, RDMA_PS_TCP);
    for (int i = 0; i < 20; i++) {
        client = new_client(UDP_ADDRESS, port_of(listener), RDMA_PS_TCP);

        struct rdma_cm_id *server = connect_ends(client, listener);
        assert_carries_a_send(client, server);
        destroy(i % 2 ? client : server);
        expect_event(i % 2 ? server : client, RDMA_CM_EVENT_DISCONNECTED);
        destroy(i % 2 ? server : client);
    }

    struct rdma_cm_event *event;
    ck_assert_int_eq(fcntl(listener->channel->fd, F_SETFL, O_NONBLOCK), 0);
    assert_fails(rdma_get_cm_event(listener->channel, &event), EAGAIN);
}
END_TEST

START_TEST(a_datagram_client_learns_the_way_to_the_servers_qp)
{
    char sent[] = "datagram", received[sizeof(struct ibv_grh) + sizeof(sent)];
    struct ibv_wc wc;

    prepare(RDMA_PS_UDP);
    ck_assert_int_eq(rdma_connect(client, NULL), 0);

    struct rdma_cm_id *server = take_request(listener);
    struct ibv_mr *mr = rdma_reg_msgs(server, received, sizeof(received));
    ck_assert_int_eq(rdma_post_recv(server, NULL, received, sizeof(received), mr), 0);
    ck_assert_int_eq(rdma_accept(server, NULL), 0);

    struct rdma_ud_param way = expect_event(client, RDMA_CM_EVENT_ESTABLISHED).param.ud;
    struct ibv_ah *ah = ibv_create_ah(client->pd, &way.ah_attr);
    ck_assert_int_eq(
        rdma_post_ud_send(client, NULL, sent, sizeof(sent), NULL, IBV_SEND_INLINE, ah, way.qp_num),
        0);
    ck_assert_int_eq(rdma_get_recv_comp(server, &wc), 1);
    ck_assert_str_eq(received + sizeof(struct ibv_grh), sent);
}
END_TEST

START_TEST(malformed_datagrams_leave_the_listener_working)
{
    const uint32_t managers_qp = 1, managers_qkey = 0x4d52434d;
    static uint8_t junk[1024] = {1};

    prepare(RDMA_PS_TCP);

    struct rdma_cm_id *sender = new_client(UDP_ADDRESS, 1, RDMA_PS_UDP);
    struct ibv_mr *mr = rdma_reg_msgs(sender, junk, sizeof(junk));
    struct ibv_ah *ah = ibv_create_ah(
        sender->pd, &(struct ibv_ah_attr){.grh.dgid = sender->route.addr.addr.ibaddr.dgid,
                                          .is_global = true,
                                          .port_num = 1});
    for (uint32_t size = 0; size <= sizeof(junk); size++) {
        struct ibv_sge sge = {(uintptr_t)junk, size, mr->lkey};
        struct ibv_send_wr wr = {.sg_list = &sge,
                                 .num_sge = 1,
                                 .opcode = IBV_WR_SEND,
                                 .wr.ud = {ah, managers_qp, managers_qkey}};
        struct ibv_send_wr *bad;
        struct ibv_wc wc;

        ck_assert_int_eq(ibv_post_send(sender->qp, &wr, &bad), 0);
        ck_assert_int_eq(rdma_get_send_comp(sender, &wc), 1);
    }
    assert_carries_a_send(client, connect_ends(client, listener));
}
END_TEST

static struct rdma_cm_id *new_endpoint(const char *port, int flags)
{
    struct ibv_qp_init_attr attr = {.cap = {4, 4, 1, 1, 64}, .sq_sig_all = 1};
    struct rdma_addrinfo hints = {.ai_flags = flags}, *info;
    struct rdma_cm_id *id;

    ck_assert_int_eq(rdma_getaddrinfo(UDP_ADDRESS, port, &hints, &info), 0);
    ck_assert_int_eq(rdma_create_ep(&id, info, NULL, &attr), 0);
    rdma_freeaddrinfo(info);
    return id;
}

static void *reject_then_accept(void *)
{
    struct rdma_cm_id *server;

    ck_assert_int_eq(rdma_get_request(listener, &server), 0);
    ck_assert_int_eq(rdma_reject(server, NULL, 0), 0);
    rdma_destroy_ep(server);
    ck_assert_int_eq(rdma_get_request(listener, &server), 0);
    ck_assert_int_eq(rdma_accept(server, NULL), 0);
    return server;
}

START_TEST(synchronous_calls_wait_for_their_outcome)
{
    pthread_t thread;
    void *server;

    use_udp_driver();
    listener = new_endpoint("7471", RAI_PASSIVE);
    ck_assert_int_eq(rdma_listen(listener, 0), 0);
    ck_assert_int_eq(pthread_create(&thread, NULL, reject_then_accept, NULL), 0);
    client = new_endpoint("7471", 0);
    assert_fails(rdma_connect(client, NULL), ECONNREFUSED);
    assert_fails(rdma_disconnect(client), EINVAL);
    rdma_destroy_ep(client);
    client = new_endpoint("7471", 0);
    ck_assert_int_eq(rdma_connect(client, NULL), 0);
    ck_assert_int_eq(pthread_join(thread, &server), 0);
    assert_carries_a_send(client, server);
    ck_assert_int_eq(rdma_disconnect(client), 0);
    ck_assert_int_eq(rdma_disconnect(server), 0);
    rdma_destroy_ep(client);
    rdma_destroy_ep(server);
    rdma_destroy_ep(listener);
}
END_TEST

START_TEST(calls_out_of_order_are_refused)
{
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    struct rdma_conn_param param = {};

    assert_fails(rdma_resolve_route(id, 1), EINVAL);
    assert_fails(rdma_connect(id, &param), EINVAL);
    assert_fails(rdma_accept(id, &param), EINVAL);
    assert_fails(rdma_reject(id, NULL, 0), EINVAL);
    assert_fails(rdma_disconnect(id), EINVAL);
    assert_fails(rdma_create_qp(id, NULL, &(struct ibv_qp_init_attr){}), EINVAL);

    prepare(RDMA_PS_TCP);
    assert_fails(rdma_listen(client, 0), EINVAL);
    assert_fails(rdma_connect(listener, &param), EINVAL);
    assert_fails(rdma_join_multicast(client, address_of("239.0.0.1", 0), NULL), EOPNOTSUPP);
    ck_assert_int_eq(rdma_connect(client, NULL), 0);
    assert_fails(rdma_connect(client, NULL), EINVAL);
}
END_TEST

START_TEST(ids_may_outlive_their_channel)
{
    prepare(RDMA_PS_TCP);

    struct rdma_cm_id *server = connect_ends(client, listener);
    rdma_destroy_event_channel(server->channel);
    ck_assert_int_eq(rdma_disconnect(client), 0);
    expect_event(client, RDMA_CM_EVENT_DISCONNECTED);
    ck_assert_int_eq(rdma_disconnect(server), 0);
}
END_TEST

static void *get_event(void *channel)
{
    struct rdma_cm_event *event;

    rdma_get_cm_event(channel, &event);
    return NULL;
}

START_TEST(a_thread_goes_on_waiting_on_a_destroyed_channel)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    pthread_t threads[2];

    ck_assert_int_eq(pthread_create(&threads[0], NULL, get_event, channel), 0);
    usleep(SETTLE_US);
    rdma_destroy_event_channel(channel);
    ck_assert_int_eq(pthread_create(&threads[1], NULL, get_event, channel), 0);
    usleep(SETTLE_US);
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(pthread_tryjoin_np(threads[i], NULL), EBUSY);
}
END_TEST

START_TEST(a_destroyed_channel_refuses_calls_until_its_memory_serves_the_next)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_cm_event *event;
    struct rdma_cm_id *id;
    int fd = channel->fd;

    ck_assert_int_eq(fcntl(fd, F_SETFL, O_NONBLOCK), 0);
    rdma_destroy_event_channel(channel);
    assert_fails(fcntl(fd, F_GETFL), EBADF);
    assert_fails(rdma_get_cm_event(channel, &event), EBADF);
    assert_fails(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP), EIO);
    ck_assert_ptr_eq(rdma_create_event_channel(), channel);
}
END_TEST

START_TEST(ports_run_out_and_come_back)
{
    static struct rdma_cm_id *ids[EPHEMERAL_PORTS + 1];
    int bound = 0;

    use_udp_driver();

    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct sockaddr *any_port = address_of(UDP_ADDRESS, 0);
    while (bound <= EPHEMERAL_PORTS && !rdma_create_id(channel, &ids[bound], NULL, RDMA_PS_TCP) &&
           !rdma_bind_addr(ids[bound], any_port))
        bound++;
    ck_assert_int_eq(errno, EADDRNOTAVAIL);
    ck_assert_int_eq(bound, EPHEMERAL_PORTS);

    uint16_t freed = port_of(ids[0]);
    ck_assert_int_eq(rdma_destroy_id(ids[0]), 0);
    ck_assert_int_eq(rdma_bind_addr(ids[bound], any_port), 0);
    ck_assert_uint_eq(port_of(ids[bound]), freed);
    while (bound)
        rdma_destroy_id(ids[bound--]);
}
END_TEST

static void *destroy_qp(void *id)
{
    rdma_destroy_qp(id);
    return NULL;
}

START_TEST(a_qp_that_waits_to_be_destroyed_holds_up_no_other_call)
{
    pthread_t thread;
    struct ibv_cq *cq;
    void *context;

    prepare(RDMA_PS_TCP);
    connect_ends(client, listener);
    ck_assert_int_eq(ibv_req_notify_cq(client->recv_cq, 0), 0);
    ck_assert_int_eq(rdma_post_recvv(client, NULL, NULL, 0), 0);
    ck_assert_int_eq(rdma_disconnect(client), 0);
    ck_assert_int_eq(ibv_get_cq_event(client->recv_cq_channel, &cq, &context), 0);
    ck_assert_int_eq(pthread_create(&thread, NULL, destroy_qp, client), 0);
    while (__atomic_load_n(&client->qp, __ATOMIC_RELAXED))
        sched_yield();
    ck_assert_int_eq(rdma_listen(listener, 1), 0);
    ibv_ack_cq_events(cq, 1);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
}
END_TEST

START_TEST(only_a_datagram_client_needs_neither_qp_nor_parameters)
{
    prepare(RDMA_PS_TCP);
    rdma_destroy_qp(client);
    assert_fails(rdma_connect(client, NULL), EINVAL);

    prepare(RDMA_PS_UDP);
    rdma_destroy_qp(client);
    ck_assert_int_eq(rdma_connect(client, NULL), 0);

    struct rdma_cm_id *server = expect_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST).id;
    assert_fails(rdma_accept(server, NULL), EINVAL);
    add_qp(server);
    ck_assert_int_eq(rdma_accept(server, NULL), 0);
    ck_assert_uint_eq(expect_event(client, RDMA_CM_EVENT_ESTABLISHED).param.ud.qp_num,
                      server->qp->qp_num);
}
END_TEST

START_TEST(options_reach_the_qp_or_are_refused)
{
    uint8_t timeout = 19;

    prepare(RDMA_PS_TCP);
    assert_fails(rdma_set_option(client, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &timeout, 0),
                 EOPNOTSUPP);
    assert_fails(rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 0),
                 EINVAL);
    ck_assert_int_eq(
        rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1), 0);
    connect_ends(client, listener);
    ck_assert_uint_eq(query(client).timeout, timeout);
}
END_TEST

START_TEST(a_qp_type_must_suit_its_port_space)
{
    struct rdma_addrinfo hints = {.ai_qp_type = IBV_QPT_UD, .ai_port_space = RDMA_PS_TCP}, *info;

    ck_assert_int_eq(rdma_getaddrinfo(UDP_ADDRESS, "1", &hints, &info), EAI_SOCKTYPE);
    hints.ai_port_space = RDMA_PS_IB;
    ck_assert_int_eq(rdma_getaddrinfo(UDP_ADDRESS, "1", &hints, &info), 0);
    rdma_freeaddrinfo(info);
}
END_TEST

START_TEST(listing_fails_if_no_device_opens)
{
    int count = -1;

    setenv("METAROCE_MTU", "1000", 1);
    ck_assert_ptr_null(rdma_get_devices(&count));
    ck_assert_int_eq(errno, EINVAL);
    ck_assert_int_eq(count, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, destroy_the_rest);
    tcase_add_test(tests, private_data_and_limits_reach_the_peer);
    tcase_add_test(tests, too_much_private_data_is_refused);
    tcase_add_test(tests, a_rejection_carries_its_data_even_if_the_id_goes_at_once);
    tcase_add_test(tests, a_port_without_a_listener_rejects);
    tcase_add_test(tests, unseen_requests_go_with_their_listener);
    tcase_add_test(tests, a_client_that_gives_up_withdraws_its_request);
    tcase_add_test(tests, requests_past_the_backlog_wait_their_turn);
    tcase_add_test(tests, both_ends_hear_of_a_disconnection_once);
    tcase_add_test(tests, handshakes_survive_lost_repeated_and_late_messages);
    tcase_add_test(tests, a_datagram_client_learns_the_way_to_the_servers_qp);
    tcase_add_test(tests, malformed_datagrams_leave_the_listener_working);
    tcase_add_test(tests, synchronous_calls_wait_for_their_outcome);
    tcase_add_test(tests, calls_out_of_order_are_refused);
    tcase_add_test(tests, ids_may_outlive_their_channel);
    tcase_add_test(tests, a_thread_goes_on_waiting_on_a_destroyed_channel);
    tcase_add_test(tests, a_destroyed_channel_refuses_calls_until_its_memory_serves_the_next);
    tcase_add_test(tests, ports_run_out_and_come_back);
    tcase_add_test(tests, a_qp_that_waits_to_be_destroyed_holds_up_no_other_call);
    tcase_add_test(tests, only_a_datagram_client_needs_neither_qp_nor_parameters);
    tcase_add_test(tests, options_reach_the_qp_or_are_refused);
    tcase_add_test(tests, a_qp_type_must_suit_its_port_space);
    tcase_add_test(tests, listing_fails_if_no_device_opens);
}
