/* Completion queues, channels and asynchronous events. */
#include "engine/rig.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static struct ibv_comp_channel *channel;

static void connect_with_channel(struct side *side)
{
    rig_open("");
    channel = ibv_create_comp_channel(side->context);
    side->cq = ibv_create_cq(side->context, CQ_DEPTH, side, channel, 0);
    rig_connect(IBV_QPT_RC);
}

/* A QP in error completes each receive at once, which fills a queue with no traffic. */
static struct ibv_qp *make_flushing_qp(struct ibv_cq *cq)
{
    rig.b.cq = cq;
    struct ibv_qp *qp = make_qp(&rig.b, IBV_QPT_RC);
    assert_ok(move_qp(qp, connection_attr(&rig.b, qp), IBV_QPS_INIT, INIT_MASK));
    assert_ok(move_qp(qp, connection_attr(&rig.b, qp), IBV_QPS_ERR, IBV_QP_STATE));
    return qp;
}

static void flush_receives(struct ibv_qp *qp, uint64_t first, uint64_t count)
{
    for (uint64_t id = first; id < first + count; id++)
        assert_ok(post_receive(qp, id, 0, 8));
}

static void send_one(uint64_t id)
{
    assert_ok(post_receive(rig.b.qp, id, 0, 8));
    assert_ok(post(rig.a.qp, IBV_WR_SEND, id, 8, 0));
    expect_completion(rig.a.cq, id, IBV_WC_SUCCESS);
}

static void expect_cq_event(const struct side *side)
{
    struct ibv_cq *cq;
    void *context;

    assert_ok(ibv_get_cq_event(channel, &cq, &context));
    require(cq == side->cq && context == side);
    ibv_ack_cq_events(cq, 1);
}

START_TEST(each_request_for_notification_gives_one_event)
{
    struct ibv_cq *cq;
    void *context;

    connect_with_channel(&rig.b);
    assert_ok(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
    send_one(1);
    assert_ok(ibv_req_notify_cq(rig.b.cq, 0));
    ck_assert(!is_readable(channel->fd));
    send_one(2);
    send_one(3);
    ck_assert_int_eq(poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN}, 1, -1), 1);
    expect_cq_event(&rig.b);
    ck_assert(ibv_get_cq_event(channel, &cq, &context) == -1 && errno == EAGAIN);
    for (uint64_t id = 1; id <= 3; id++)
        expect_completion(rig.b.cq, id, IBV_WC_SUCCESS);
}
END_TEST

START_TEST(solicited_only_skips_successful_sends)
{
    connect_with_channel(&rig.a);
    assert_ok(ibv_req_notify_cq(rig.a.cq, 1));
    send_one(1);
    ck_assert(!is_readable(channel->fd));
    assert_ok(post(rig.a.qp, IBV_WR_RDMA_WRITE, 2, 8, BUFFER_SIZE));
    expect_cq_event(&rig.a);
    expect_completion(rig.a.cq, 2, IBV_WC_REM_ACCESS_ERR);
}
END_TEST

static void ignore(int)
{
}

START_TEST(a_signal_interrupts_the_wait_for_an_event)
{
    struct ibv_cq *cq;
    void *context;

    connect_with_channel(&rig.a);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    bool interrupted = ibv_get_cq_event(channel, &cq, &context) == -1 && errno == EINTR;
    setitimer(ITIMER_REAL, &(struct itimerval){}, NULL);
    ck_assert(interrupted);
}
END_TEST

static void *serve_events(void *unused)
{
    for (;;) {
        ibv_req_notify_cq(rig.b.cq, 0);
        expect_cq_event(&rig.b);
    }
    return unused;
}

START_TEST(a_cancelled_waiter_leaves_the_device_usable)
{
    connect_with_channel(&rig.b);
    for (uint64_t id = 0; id < 20; id++) {
        pthread_t waiter;

        assert_ok(pthread_create(&waiter, NULL, serve_events, NULL));
        assert_ok(pthread_cancel(waiter));
        send_one(id);
        assert_ok(pthread_join(waiter, NULL));
        expect_completion(rig.b.cq, id, IBV_WC_SUCCESS);
    }
}
END_TEST

static _Atomic bool destroyed;

static void *destroy_cq(void *cq)
{
    assert_ok(ibv_destroy_cq(cq));
    destroyed = true;
    return NULL;
}

START_TEST(destroying_a_cq_waits_for_delivered_events_and_drops_the_rest)
{
    struct ibv_cq *cq;
    void *context;
    pthread_t destroyer;

    connect_with_channel(&rig.b);
    struct ibv_qp *qp = make_flushing_qp(rig.b.cq);
    for (int i = 0; i < 2; i++) {
        assert_ok(ibv_req_notify_cq(rig.b.cq, 0));
        flush_receives(qp, 0, 1);
    }
    assert_ok(ibv_get_cq_event(channel, &cq, &context));
    assert_ok(ibv_destroy_qp(qp) || ibv_destroy_qp(rig.b.qp));
    assert_ok(pthread_create(&destroyer, NULL, destroy_cq, cq));
    while (is_readable(channel->fd))
        rig_wait();
    ck_assert(!destroyed);
    ibv_ack_cq_events(cq, 1);
    assert_ok(pthread_join(destroyer, NULL));
}
END_TEST

START_TEST(resizing_keeps_the_entries)
{
    rig_open("");
    struct ibv_cq *cq = ibv_create_cq(rig.b.context, 7, NULL, NULL, 0);
    struct ibv_qp *qp = make_flushing_qp(cq);

    flush_receives(qp, 0, 7);
    for (uint64_t id = 0; id < 4; id++)
        expect_completion(cq, id, IBV_WC_WR_FLUSH_ERR);
    flush_receives(qp, 7, 4);
    ck_assert_int_eq(ibv_resize_cq(cq, 6), EINVAL);
    assert_ok(ibv_resize_cq(cq, 100));
    ck_assert_int_ge(cq->cqe, 100);
    flush_receives(qp, 11, 50);
    for (uint64_t id = 4; id < 61; id++)
        expect_completion(cq, id, IBV_WC_WR_FLUSH_ERR);
}
END_TEST

START_TEST(destroying_a_qp_takes_its_completions_along)
{
    struct ibv_wc wc[8];

    rig_open("");
    struct ibv_qp *going = make_flushing_qp(rig.b.cq);
    struct ibv_qp *staying = make_flushing_qp(rig.b.cq);
    flush_receives(going, 0, 2);
    flush_receives(staying, 5, 1);
    flush_receives(going, 2, 1);
    assert_ok(ibv_destroy_qp(going));
    ck_assert_int_eq(ibv_poll_cq(rig.b.cq, 8, wc), 1);
    ck_assert_uint_eq(wc[0].wr_id, 5);
}
END_TEST

START_TEST(an_overflow_raises_events_and_fails_the_qp_alone)
{
    struct ibv_wc wc[QUEUE_DEPTH];

    rig_open("");
    capture_log();
    rig_connect(IBV_QPT_RC);
    struct ibv_qp *other = rig.a.qp;
    rig.a.cq = ibv_create_cq(rig.a.context, 3, NULL, NULL, 0);
    rig_connect(IBV_QPT_RC);
    for (uint64_t id = 0; id < 10; id++)
        assert_ok(post(rig.a.qp, IBV_WR_RDMA_WRITE, id, 8, 0));
    ck_assert_ptr_eq(expect_event(rig.a.context, IBV_EVENT_CQ_ERR).element.cq, rig.a.cq);
    ck_assert_ptr_eq(expect_event(rig.a.context, IBV_EVENT_QP_FATAL).element.qp, rig.a.qp);
    ck_assert_int_ge(ibv_poll_cq(rig.a.cq, QUEUE_DEPTH, wc), 3);
    ck_assert_int_lt(ibv_poll_cq(rig.a.cq, QUEUE_DEPTH, wc), 0);
    assert_contains(logged(), "overflowed");
    assert_ok(post(other, IBV_WR_RDMA_WRITE, 1, 8, 0));
    expect_completion(other->send_cq, 1, IBV_WC_SUCCESS);
}
END_TEST

START_TEST(an_extended_cq_shows_each_field)
{
    struct ibv_cq_init_attr_ex attr = {.cqe = 8, .wc_flags = IBV_WC_STANDARD_FLAGS};

    rig_open("");
    struct ibv_cq_ex *cq = ibv_create_cq_ex(rig.b.context, &attr);
    rig.b.cq = ibv_cq_ex_to_cq(cq);
    rig_connect(IBV_QPT_RC);
    ck_assert_int_eq(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}), ENOENT);
    assert_ok(post_receive(rig.b.qp, 5, 0, 100));
    assert_ok(post(rig.a.qp, IBV_WR_SEND_WITH_IMM, 77, 33, 0));
    expect_completion(rig.a.cq, 77, IBV_WC_SUCCESS);

    assert_ok(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}));
    ck_assert(cq->wr_id == 5 && cq->status == IBV_WC_SUCCESS);
    ck_assert_int_eq(ibv_wc_read_opcode(cq), IBV_WC_RECV);
    ck_assert_uint_eq(ibv_wc_read_byte_len(cq), 33);
    ck_assert_uint_eq(ibv_wc_read_imm_data(cq), 77);
    ck_assert_uint_eq(ibv_wc_read_qp_num(cq), rig.b.qp->qp_num);
    ck_assert_int_eq(ibv_next_poll(cq), ENOENT);
    ibv_end_poll(cq);
    attr.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
    assert_no_object(ibv_create_cq_ex(rig.b.context, &attr), EOPNOTSUPP);
}
END_TEST

START_TEST(a_cq_that_ignores_overruns_keeps_the_newest)
{
    struct ibv_cq_init_attr_ex attr = {.cqe = 3,
                                       .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
                                       .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN};
    struct ibv_wc wc[16];

    rig_open("");
    flush_receives(make_flushing_qp(ibv_cq_ex_to_cq(ibv_create_cq_ex(rig.b.context, &attr))), 0,
                   10);
    int count = ibv_poll_cq(rig.b.cq, 16, wc);
    ck_assert(count >= 3 && wc[count - 1].wr_id == 9);
    ck_assert(!is_readable(rig.b.context->async_fd));
}
END_TEST

START_TEST(a_shared_queue_reports_its_limit_and_its_last_request)
{
    struct ibv_srq_init_attr srq_attr = {.attr = {.max_wr = 4, .srq_limit = 2}};

    rig_open("");
    struct ibv_qp_init_attr_ex attr = qp_attr(&rig.b, IBV_QPT_RC);
    attr.srq = ibv_create_srq(rig.b.pd, &srq_attr);
    ck_assert_uint_eq(srq_attr.attr.max_sge, 1);
    ck_assert_uint_eq(srq_attr.attr.srq_limit, 2);
    rig.a.qp = make_qp(&rig.a, IBV_QPT_RC);
    rig.b.qp = ibv_create_qp_ex(rig.b.context, &attr);
    connect_qps(rig.a.qp, rig.b.qp);
    ck_assert_int_eq(
        ibv_modify_srq(attr.srq, &(struct ibv_srq_attr){.srq_limit = 99}, IBV_SRQ_LIMIT), EINVAL);
    assert_ok(post_receive(rig.b.qp, 1, 0, 8));
    assert_ok(ibv_modify_srq(attr.srq, &srq_attr.attr, IBV_SRQ_LIMIT));
    send_one(2);
    expect_completion(rig.b.cq, 1, IBV_WC_SUCCESS);
    ck_assert_ptr_eq(expect_event(rig.b.context, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq,
                     attr.srq);

    assert_ok(move_qp(rig.b.qp, (struct ibv_qp_attr){}, IBV_QPS_ERR, IBV_QP_STATE));
    ck_assert_ptr_eq(expect_event(rig.b.context, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp,
                     rig.b.qp);
    assert_ok(ibv_destroy_qp(rig.b.qp) || ibv_destroy_srq(attr.srq));
}
END_TEST

START_TEST(signals_fail_no_other_verb)
{
    rig_open("");
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (uint64_t id = 0; id < 1000; id++) {
        struct ibv_mr *mr = ibv_reg_mr(rig.a.pd, rig.a.buffer, BUFFER_SIZE, 0);

        rig_connect(IBV_QPT_RC);
        send_one(id);
        expect_completion(rig.b.cq, id, IBV_WC_SUCCESS);
        assert_ok(!mr || ibv_dereg_mr(mr) || ibv_destroy_qp(rig.a.qp) || ibv_destroy_qp(rig.b.qp));
    }
    setitimer(ITIMER_REAL, &(struct itimerval){}, NULL);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, rig_close);
    tcase_add_test(tests, each_request_for_notification_gives_one_event);
    tcase_add_test(tests, solicited_only_skips_successful_sends);
    tcase_add_test(tests, a_signal_interrupts_the_wait_for_an_event);
    tcase_add_test(tests, a_cancelled_waiter_leaves_the_device_usable);
    tcase_add_test(tests, destroying_a_cq_waits_for_delivered_events_and_drops_the_rest);
    tcase_add_test(tests, resizing_keeps_the_entries);
    tcase_add_test(tests, destroying_a_qp_takes_its_completions_along);
    tcase_add_test(tests, an_overflow_raises_events_and_fails_the_qp_alone);
    tcase_add_test(tests, an_extended_cq_shows_each_field);
    tcase_add_test(tests, a_cq_that_ignores_overruns_keeps_the_newest);
    tcase_add_test(tests, a_shared_queue_reports_its_limit_and_its_last_request);
    tcase_add_test(tests, signals_fail_no_other_verb);
}
