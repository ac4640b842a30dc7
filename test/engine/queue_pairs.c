/* QPs of every type: their states, tags, options and ways of posting. */
#include "engine/rig.h"

static enum ibv_qp_state state_of(struct ibv_qp *qp)
{
    struct ibv_qp_attr attr;

    assert_ok(ibv_query_qp(qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){}));
    return attr.qp_state;
}

static uint64_t status_of(struct ibv_qp *qp, const char *name)
{
    uint64_t value;

    assert_ok(mroce_query_qp_status(qp, name, &value));
    return value;
}

static void send_and_check(struct ibv_qp *from, struct ibv_qp *to, uint32_t length)
{
    memset(rig.b.buffer, 0, length);
    assert_ok(post_receive(to, 1, 0, length));
    assert_ok(post(from, IBV_WR_SEND, 2, length, 0));
    require(expect_completion(from->send_cq, 2, IBV_WC_SUCCESS).qp_num == from->qp_num);
    struct ibv_wc wc = expect_completion(to->recv_cq, 1, IBV_WC_SUCCESS);
    require(wc.qp_num == to->qp_num && wc.byte_len == length);
    require(holds_copy(&rig.b, 0, length, &rig.a));
}

static const enum ibv_qp_type connected_types[] = {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_DRIVER};

START_TEST(connected_qps_work_again_after_a_reset)
{
    rig_open("");
    rig_connect(connected_types[_i]);
    send_and_check(rig.a.qp, rig.b.qp, 100000);
    assert_ok(post_receive(rig.b.qp, 3, 0, 8));
    assert_ok(move_qp(rig.b.qp, (struct ibv_qp_attr){}, IBV_QPS_ERR, IBV_QP_STATE));
    expect_completion(rig.b.cq, 3, IBV_WC_WR_FLUSH_ERR);
    assert_ok(move_qp(rig.a.qp, (struct ibv_qp_attr){}, IBV_QPS_RESET, IBV_QP_STATE));
    assert_ok(move_qp(rig.b.qp, (struct ibv_qp_attr){}, IBV_QPS_RESET, IBV_QP_STATE));
    connect_qps(rig.a.qp, rig.b.qp);
    send_and_check(rig.a.qp, rig.b.qp, 100000);
}
END_TEST

START_TEST(transitions_take_exactly_their_attributes)
{
    rig_open("");
    struct ibv_qp *qp = make_qp(&rig.a, IBV_QPT_RC);
    struct ibv_qp_attr attr = connection_attr(&rig.a, qp);
    const struct {
        enum ibv_qp_state state;
        int mask;
    } steps[] = {{IBV_QPS_INIT, INIT_MASK}, {IBV_QPS_RTR, RTR_MASK}, {IBV_QPS_RTS, RTS_MASK}};

    ck_assert_int_eq(move_qp(qp, attr, IBV_QPS_RTR, RTR_MASK), EINVAL);
    for (size_t i = 0; i < MROCE_COUNT_OF(steps); i++) {
        for (int flag = IBV_QP_CUR_STATE; flag <= IBV_QP_DEST_QPN; flag <<= 1) {
            if (steps[i].mask & flag)
                ck_assert_int_eq(move_qp(qp, attr, steps[i].state, steps[i].mask & ~flag), EINVAL);
        }
        ck_assert_int_eq(move_qp(qp, attr, steps[i].state, steps[i].mask | IBV_QP_QKEY), EINVAL);
        assert_ok(move_qp(qp, attr, steps[i].state, steps[i].mask));
        ck_assert_int_eq(state_of(qp), steps[i].state);
    }
    ck_assert_int_eq(move_qp(qp, attr, IBV_QPS_SQD, IBV_QP_STATE), EOPNOTSUPP);

    struct ibv_qp_attr kept;
    struct ibv_qp_init_attr init;
    assert_ok(ibv_query_qp(qp, &kept, RTR_MASK | RTS_MASK, &init));
    ck_assert(kept.dest_qp_num == qp->qp_num && kept.sq_psn == attr.sq_psn &&
              kept.timeout == attr.timeout && init.cap.max_send_wr == QUEUE_DEPTH);
    ck_assert_mem_eq(&kept.ah_attr.grh.dgid, &attr.ah_attr.grh.dgid, sizeof(union ibv_gid));
    assert_ok(move_qp(qp, attr, IBV_QPS_RESET, IBV_QP_STATE));
    assert_ok(ibv_query_qp(qp, &kept, RTR_MASK | RTS_MASK, &init));
    ck_assert(kept.dest_qp_num == 0 && kept.sq_psn == 0 && kept.rq_psn == 0);
}
END_TEST

START_TEST(a_refused_connection_says_why_and_can_be_retried)
{
    rig_open("mtu=1024");
    capture_log();
    struct ibv_qp *qp = make_qp(&rig.a, IBV_QPT_RC);
    struct ibv_qp_attr attr = connection_attr(&rig.a, qp);

    assert_ok(move_qp(qp, attr, IBV_QPS_INIT, INIT_MASK));
    ck_assert_int_eq(move_qp(qp, attr, IBV_QPS_RTR, RTR_MASK), EINVAL);
    assert_contains(logged(), "the device carries 1024");
    attr.path_mtu = IBV_MTU_1024;
    attr.ah_attr.is_global = 0;
    ck_assert_int_eq(move_qp(qp, attr, IBV_QPS_RTR, RTR_MASK), EINVAL);
    assert_contains(logged(), "GID index 0");
    attr.ah_attr.is_global = 1;
    attr.ah_attr.grh.dgid.raw[0] = 0xfd;
    ck_assert_int_eq(move_qp(qp, attr, IBV_QPS_RTR, RTR_MASK), EAFNOSUPPORT);
    assert_contains(logged(), "has no way to fd00:");
    attr.ah_attr = vector_to(&rig.a, 0);
    assert_ok(move_qp(qp, attr, IBV_QPS_RTR, RTR_MASK));
    ck_assert_uint_eq(status_of(qp, "path_count"), 1);
}
END_TEST

START_TEST(capacities_past_the_limits_are_refused)
{
    struct ibv_device_attr device;

    rig_open("");
    capture_log();
    assert_ok(ibv_query_device(rig.a.context, &device));
    struct ibv_qp_init_attr_ex attr = qp_attr(&rig.a, IBV_QPT_RC);
    attr.cap = (struct ibv_qp_cap){};
    require(ibv_create_qp_ex(rig.a.context, &attr));
    attr.cap.max_send_wr = (uint32_t)device.max_qp_wr;
    require(ibv_create_qp_ex(rig.a.context, &attr));
    attr.cap.max_send_wr++;
    assert_no_object(ibv_create_qp_ex(rig.a.context, &attr), EINVAL);
    assert_contains(logged(), "32769 requests in a work queue are past the limit of 32768");
    attr = qp_attr(&rig.a, IBV_QPT_RAW_PACKET);
    assert_no_object(ibv_create_qp_ex(rig.a.context, &attr), EOPNOTSUPP);
    attr = qp_attr(&rig.a, IBV_QPT_RC);
    attr.recv_cq = rig.b.cq;
    assert_no_object(ibv_create_qp_ex(rig.a.context, &attr), EINVAL);
}
END_TEST

START_TEST(a_failed_qp_logs_one_line_with_its_peer)
{
    rig_open("qp_timeout_min=1ms");
    capture_log();
    struct ibv_qp *qp = make_qp(&rig.a, IBV_QPT_RC);
    struct ibv_qp_attr attr = connection_attr(&rig.b, qp);

    attr.timeout = 1;
    bring_up(qp, attr);
    rig.network.dead_planes = 1;
    assert_ok(post(qp, IBV_WR_RDMA_WRITE, 1, 8, 0) || post(qp, IBV_WR_RDMA_WRITE, 2, 8, 0));
    expect_completion(rig.a.cq, 1, IBV_WC_RETRY_EXC_ERR);
    expect_completion(rig.a.cq, 2, IBV_WC_WR_FLUSH_ERR);
    ck_assert_int_eq(state_of(qp), IBV_QPS_ERR);
    assert_contains(logged(), "at 10.0.0.2, failed: ");
    ck_assert_str_eq(strchr(logged(), '\n'), "\n");
}
END_TEST

START_TEST(a_datagram_can_be_answered_from_its_completion)
{
    struct ibv_ah_attr vector;
    struct ibv_ah_attr back;
    struct ibv_send_wr *bad;

    rig_open("");
    rig_connect(IBV_QPT_UD);
    vector = vector_to(&rig.b, 0);
    struct ibv_sge sge = sge_of(&rig.a, 0, 500);
    struct ibv_send_wr wr = {.sg_list = &sge,
                             .num_sge = 1,
                             .opcode = IBV_WR_SEND,
                             .wr.ud = {ibv_create_ah(rig.a.pd, &vector), rig.b.qp->qp_num, QKEY}};
    assert_ok(post_receive(rig.b.qp, 1, 0, 1000) || ibv_post_send(rig.a.qp, &wr, &bad));

    struct ibv_wc wc = expect_completion(rig.b.cq, 1, IBV_WC_SUCCESS);
    ck_assert(wc.byte_len == sizeof(struct ibv_grh) + 500 && wc.src_qp == rig.a.qp->qp_num);
    ck_assert(holds_copy(&rig.b, sizeof(struct ibv_grh), 500, &rig.a));
    assert_ok(ibv_init_ah_from_wc(rig.b.context, 1, &wc, (void *)rig.b.buffer, &back));
    vector = vector_to(&rig.a, 0);
    ck_assert_mem_eq(&back.grh.dgid, &vector.grh.dgid, sizeof(union ibv_gid));
    vector.is_global = 0;
    assert_no_object(ibv_create_ah(rig.a.pd, &vector), EINVAL);
}
END_TEST

static struct ibv_qp *add_tag(const struct side *side, uint8_t number)
{
    struct ibv_qp_init_attr_ex attr = qp_attr(side, IBV_QPT_DRIVER);

    attr.send_cq = attr.recv_cq = ibv_create_cq(side->context, 8, NULL, NULL, 0);
    return mroce_create_tag(side->qp, number, &attr);
}

START_TEST(tags_move_with_their_qp_and_fail_alone)
{
    struct ibv_qp_attr psns = {.sq_psn = 0xfffe, .rq_psn = 0xfffe};

    rig_open("");
    rig.a.qp = make_qp(&rig.a, IBV_QPT_DRIVER);
    rig.b.qp = make_qp(&rig.b, IBV_QPT_DRIVER);
    struct ibv_qp *from = add_tag(&rig.a, 200);
    struct ibv_qp *to = add_tag(&rig.b, 200);
    ck_assert_uint_eq(from->qp_num, 200U << 24 | rig.a.qp->qp_num);
    assert_no_object(add_tag(&rig.a, 200), EEXIST);
    assert_ok(ibv_modify_qp(from, &psns, IBV_QP_SQ_PSN) || ibv_modify_qp(to, &psns, IBV_QP_RQ_PSN));
    connect_qps(rig.a.qp, rig.b.qp);
    assert_no_object(add_tag(&rig.a, 1), EINVAL);
    ck_assert_int_eq(ibv_modify_qp(from, &psns, IBV_QP_SQ_PSN), EINVAL);
    ck_assert(from->state == IBV_QPS_RTS && status_of(from, "tag_count") == 2);
    for (int i = 0; i < 4; i++)
        send_and_check(from, to, 5000);

    assert_ok(move_qp(from, psns, IBV_QPS_ERR, IBV_QP_STATE));
    ck_assert(state_of(from) == IBV_QPS_ERR && state_of(rig.a.qp) == IBV_QPS_RTS);
    send_and_check(rig.a.qp, rig.b.qp, 5000);
}
END_TEST

START_TEST(a_qp_lasts_as_long_as_any_tag)
{
    rig_open("");
    rig.a.qp = make_qp(&rig.a, IBV_QPT_DRIVER);
    rig.b.qp = make_qp(&rig.b, IBV_QPT_DRIVER);
    struct ibv_qp *from = add_tag(&rig.a, 1);
    struct ibv_qp *to = add_tag(&rig.b, 1);
    struct ibv_qp_attr to_b = connection_attr(&rig.b, rig.b.qp);
    struct ibv_qp_attr to_a = connection_attr(&rig.a, rig.a.qp);

    assert_ok(ibv_destroy_qp(rig.a.qp) || ibv_destroy_qp(rig.b.qp));
    bring_up(from, to_b);
    bring_up(to, to_a);
    send_and_check(from, to, 100);
}
END_TEST

START_TEST(options_go_on_top_of_the_destinations_profile)
{
    char error[200];

    rig.stepped = true;
    rig_open("tx_flows=2 fast_start_burst=1 initial_qwnd=20");
    struct mroce_prefix_profile *far = &rig.a.settings.profiles[rig.a.settings.profile_count++];
    far->destination = (struct mroce_prefix){network_address(1, 0), 128};
    far->profile = rig.a.settings.profile;
    far->profile.tx_flows = 5;
    far->profile.initial_qwnd = 11;
    struct ibv_qp *near = make_qp(&rig.a, IBV_QPT_RC);
    struct ibv_qp *plain = make_qp(&rig.a, IBV_QPT_RC);
    struct ibv_qp *tuned = make_qp(&rig.a, IBV_QPT_RC);

    assert_ok(mroce_set_qp_option(tuned, "tx_flows", "3", NULL, 0));
    ck_assert_int_eq(mroce_set_qp_option(tuned, "tx_flows", "0", error, sizeof(error)), EINVAL);
    assert_contains(error, "tx_flows");
    bring_up(near, connection_attr(&rig.a, near));
    bring_up(plain, connection_attr(&rig.b, plain));
    bring_up(tuned, connection_attr(&rig.b, tuned));
    assert_ok(post(near, IBV_WR_SEND, 0, BUFFER_SIZE, 0) ||
              post(plain, IBV_WR_SEND, 0, BUFFER_SIZE, 0) ||
              post(tuned, IBV_WR_SEND, 0, BUFFER_SIZE, 0));
    mroce_engine_step(rig.a.engine);
    ck_assert_uint_eq(status_of(near, "flow_count"), 2);
    ck_assert_uint_eq(status_of(plain, "flow_count"), 5);
    ck_assert_uint_eq(status_of(tuned, "flow_count"), 3);
    ck_assert_uint_eq(status_of(tuned, "qwnd"), 11);
    ck_assert_int_eq(mroce_set_qp_option(tuned, "tx_flows", "4", error, sizeof(error)), EINVAL);
    assert_contains(error, "before RTR");
}
END_TEST

START_TEST(reads_with_immediate_work_at_mtu_8192)
{
    struct ibv_port_attr port;

    rig_open("mtu=8192");
    assert_ok(ibv_query_port(rig.a.context, 1, &port));
    struct ibv_qp *from = make_qp(&rig.a, IBV_QPT_DRIVER);
    struct ibv_qp *to = make_qp(&rig.b, IBV_QPT_DRIVER);
    struct ibv_qp_attr to_b = connection_attr(&rig.b, to);
    struct ibv_qp_attr to_a = connection_attr(&rig.a, from);

    to_a.path_mtu = to_b.path_mtu = port.active_mtu;
    assert_ok(mroce_set_unordered_completion(to, true, true));
    bring_up(from, to_b);
    bring_up(to, to_a);
    ck_assert_int_eq(mroce_set_unordered_completion(to, true, true), EINVAL);
    assert_ok(
        mroce_post_fenced_recv(to, &(struct ibv_recv_wr){.wr_id = 1}, &(struct ibv_recv_wr *){}));
    assert_ok(post(from, MROCE_WR_READ_WITH_IMM, 2, 4 * 8192, 0));
    expect_completion(rig.a.cq, 2, IBV_WC_SUCCESS);
    struct ibv_wc wc = expect_completion(rig.b.cq, 1, IBV_WC_SUCCESS);
    ck_assert(wc.opcode == MROCE_WC_RECV_READ_WITH_IMM && wc.imm_data == 2);
    ck_assert(holds_copy(&rig.a, 0, (size_t)4 * 8192, &rig.b));
    ck_assert_uint_eq(counter(&rig.a, "packets_received"), 4);
}
END_TEST

static struct ibv_qp_ex *connect_extended(void)
{
    rig_open("");
    struct ibv_qp_init_attr_ex attr = qp_attr(&rig.a, IBV_QPT_RC);

    attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attr.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    rig.a.qp = ibv_create_qp_ex(rig.a.context, &attr);
    rig.b.qp = make_qp(&rig.b, IBV_QPT_RC);
    connect_qps(rig.a.qp, rig.b.qp);
    return ibv_qp_to_qp_ex(rig.a.qp);
}

static void build_write(struct ibv_qp_ex *qp, uint64_t value)
{
    qp->wr_id = value;
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_rdma_write(qp, rig.b.mr->rkey, (uintptr_t)rig.b.buffer);
    ibv_wr_set_inline_data(qp, &value, sizeof(value));
}

START_TEST(a_batch_posts_in_order_with_its_inline_data_copied)
{
    struct ibv_qp_ex *qp = connect_extended();

    ibv_wr_start(qp);
    build_write(qp, 40);
    qp->wr_id = 41;
    ibv_wr_atomic_fetch_add(qp, rig.b.mr->rkey, (uintptr_t)rig.b.buffer, 2);
    ibv_wr_set_sge(qp, rig.a.mr->lkey, (uintptr_t)rig.a.buffer, 8);
    assert_ok(ibv_wr_complete(qp));
    expect_completion(rig.a.cq, 40, IBV_WC_SUCCESS);
    expect_completion(rig.a.cq, 41, IBV_WC_SUCCESS);
    ck_assert_mem_eq(rig.a.buffer, &(uint64_t){40}, 8);
    ck_assert_mem_eq(rig.b.buffer, &(uint64_t){42}, 8);
}
END_TEST

START_TEST(a_batch_that_fails_posts_nothing)
{
    struct ibv_qp_ex *qp = connect_extended();

    ibv_wr_start(qp);
    build_write(qp, 1);
    ibv_wr_abort(qp);
    ibv_wr_start(qp);
    build_write(qp, 2);
    ibv_wr_send(qp);
    ck_assert_int_eq(ibv_wr_complete(qp), EOPNOTSUPP);
    ibv_wr_start(qp);
    build_write(qp, 3);
    ibv_wr_set_inline_data(qp, rig.a.buffer, 65);
    ck_assert_int_eq(ibv_wr_complete(qp), EINVAL);
    capture_log();
    ibv_wr_start(qp);
    build_write(qp, 3);
    ibv_wr_rdma_write(qp, rig.b.mr->rkey, (uintptr_t)rig.b.buffer);
    ibv_wr_set_sge(qp, rig.a.mr->lkey, (uintptr_t)rig.a.buffer, (1U << 31) + 1);
    ck_assert_int_eq(ibv_wr_complete(qp), EINVAL);
    assert_contains(logged(), "past the limit of 2147483648");
    ibv_wr_start(qp);
    for (int i = 0; i < 2 * QUEUE_DEPTH; i++)
        build_write(qp, 4);
    ck_assert_int_eq(ibv_wr_complete(qp), ENOMEM);

    assert_ok(post(rig.a.qp, IBV_WR_RDMA_WRITE, 5, 8, 0));
    expect_completion(rig.a.cq, 5, IBV_WC_SUCCESS);
}
END_TEST

START_TEST(options_that_conflict_are_refused_at_rtr)
{
    rig_open("");
    capture_log();
    struct ibv_qp *qp = make_qp(&rig.a, IBV_QPT_RC);
    struct ibv_qp_attr attr = connection_attr(&rig.a, qp);

    assert_ok(mroce_set_qp_option(qp, "rto_min", "500ms", NULL, 0));
    assert_ok(move_qp(qp, attr, IBV_QPS_INIT, INIT_MASK));
    ck_assert_int_eq(move_qp(qp, attr, IBV_QPS_RTR, RTR_MASK), EINVAL);
    assert_contains(logged(), "rto_min is above rto_max");
    assert_ok(mroce_set_qp_option(qp, "rto_max", "1s", NULL, 0));
    assert_ok(move_qp(qp, attr, IBV_QPS_RTR, RTR_MASK));
}
END_TEST

static const struct {
    unsigned up_after_ms, waited_ms;
} slow_links[] = {{10, 10}, {1000, 25}};

START_TEST(the_move_to_rtr_waits_a_while_for_a_new_link)
{
    rig_open("");
    struct ibv_qp *qp = make_qp(&rig.a, IBV_QPT_RC);
    struct ibv_qp_attr attr = connection_attr(&rig.b, qp);

    assert_ok(move_qp(qp, attr, IBV_QPS_INIT, INIT_MASK));
    network_delay_links(&rig.network, rig.a.host, slow_links[_i].up_after_ms);
    assert_ok(move_qp(qp, attr, IBV_QPS_RTR, RTR_MASK));
    assert_ok(move_qp(qp, attr, IBV_QPS_RTS, RTS_MASK));
    ck_assert_uint_eq(slow_links[_i].up_after_ms - rig.network.nics[rig.a.host].refusals,
                      slow_links[_i].waited_ms);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, rig_close);
    tcase_add_loop_test(tests, connected_qps_work_again_after_a_reset, 0,
                        MROCE_COUNT_OF(connected_types));
    tcase_add_test(tests, transitions_take_exactly_their_attributes);
    tcase_add_test(tests, a_refused_connection_says_why_and_can_be_retried);
    tcase_add_test(tests, capacities_past_the_limits_are_refused);
    tcase_add_test(tests, a_failed_qp_logs_one_line_with_its_peer);
    tcase_add_test(tests, a_datagram_can_be_answered_from_its_completion);
    tcase_add_test(tests, tags_move_with_their_qp_and_fail_alone);
    tcase_add_test(tests, a_qp_lasts_as_long_as_any_tag);
    tcase_add_test(tests, options_go_on_top_of_the_destinations_profile);
    tcase_add_test(tests, reads_with_immediate_work_at_mtu_8192);
    tcase_add_test(tests, a_batch_posts_in_order_with_its_inline_data_copied);
    tcase_add_test(tests, a_batch_that_fails_posts_nothing);
    tcase_add_test(tests, options_that_conflict_are_refused_at_rtr);
    tcase_add_loop_test(tests, the_move_to_rtr_waits_a_while_for_a_new_link, 0,
                        MROCE_COUNT_OF(slow_links));
}
