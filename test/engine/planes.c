/* QPs over several planes. */
#include "engine/inspect.h"
#include "engine/rig.h"

enum {
    PLANES = 4,
    ALL_PLANES = (1 << PLANES) - 1,
};

static uint64_t frames_before[PLANES];

static void start_write(void)
{
    for (unsigned plane = 0; plane < PLANES; plane++)
        frames_before[plane] = rig.network.nics[0].frames_sent[plane];
    memset(rig.b.buffer, 0, BUFFER_SIZE);
    assert_ok(post(rig.a.qp, IBV_WR_RDMA_WRITE, 1, BUFFER_SIZE, 0));
}

/* Returns the planes that carried more of it than a probe or two. */
static unsigned finish_write(void)
{
    unsigned planes = 0;

    expect_completion(rig.a.cq, 1, IBV_WC_SUCCESS);
    require(holds_copy(&rig.b, 0, BUFFER_SIZE, &rig.a));
    for (unsigned plane = 0; plane < PLANES; plane++)
        planes |= (rig.network.nics[0].frames_sent[plane] > frames_before[plane] + 4) << plane;
    return planes;
}

static void write_until_carried_by(unsigned planes)
{
    do {
        rig_wait();
        start_write();
    } while (finish_write() != planes);
}

static uint64_t path_count(void)
{
    uint64_t count;

    assert_ok(mroce_query_qp_status(rig.a.qp, "path_count", &count));
    return count;
}

START_TEST(one_address_spreads_a_qp_over_every_plane)
{
    rig_open("planes=4");
    rig.a.qp = make_qp(&rig.a, IBV_QPT_RC);
    rig.b.qp = make_qp(&rig.b, IBV_QPT_RC);
    struct ibv_qp_attr attr = connection_attr(&rig.b, rig.b.qp);

    attr.ah_attr = vector_to(&rig.b, (unsigned)_i);
    bring_up(rig.a.qp, attr);
    bring_up(rig.b.qp, connection_attr(&rig.a, rig.a.qp));
    ck_assert_uint_eq(path_count(), PLANES);
    write_until_carried_by(ALL_PLANES);
}
END_TEST

enum failure {
    SENDERS_PORT_DOWN,
    RECEIVERS_PORT_DOWN,
    SILENT_LOSS,
    DRAINED,
    FAILURES,
};

static void set_failed(enum failure failure, unsigned plane, bool failed)
{
    uint16_t ports = (uint16_t)(failed << plane);

    if (failure == DRAINED)
        assert_ok(mroce_drain_port(rig.a.context, (uint8_t)(plane + 1), failed));
    else if (failure == SILENT_LOSS)
        rig.network.dead_planes = ports;
    else
        network_set_ports(&rig.network, failure == RECEIVERS_PORT_DOWN, ALL_PLANES & ~ports);
}

START_TEST(a_plane_fails_in_mid_transfer_unseen_and_carries_again_once_restored)
{
    rig_open("planes=4");
    rig_connect(IBV_QPT_RC);
    write_until_carried_by(ALL_PLANES);
    start_write();
    set_failed(_i, 2, true);
    finish_write();
    write_until_carried_by(ALL_PLANES & ~(1 << 2));
    set_failed(_i, 2, false);
    write_until_carried_by(ALL_PLANES);
}
END_TEST

START_TEST(the_last_port_cannot_be_drained)
{
    rig_open("planes=2");
    assert_ok(mroce_drain_port(rig.a.context, 1, true));
    ck_assert_int_eq(mroce_drain_port(rig.a.context, 2, true), EBUSY);
    ck_assert_int_eq(mroce_drain_port(rig.a.context, 3, true), EINVAL);
    ck_assert_int_eq(mroce_drain_port(rig.a.context, 0, true), EINVAL);
}
END_TEST

static struct ibv_qp_attr begin_by_hand(const char *settings)
{
    rig_open(settings);
    rig.a.qp = make_qp(&rig.a, IBV_QPT_DRIVER);
    rig.b.qp = make_qp(&rig.b, IBV_QPT_DRIVER);
    struct ibv_qp_attr attr = connection_attr(&rig.b, rig.b.qp);

    bring_up(rig.b.qp, connection_attr(&rig.a, rig.a.qp));
    assert_ok(move_qp(rig.a.qp, attr, IBV_QPS_INIT, INIT_MASK));
    return attr;
}

static void finish_by_hand(struct ibv_qp_attr attr)
{
    assert_ok(move_qp(rig.a.qp, attr, IBV_QPS_RTR, RTR_MASK & ~IBV_QP_AV));
    assert_ok(move_qp(rig.a.qp, attr, IBV_QPS_RTS, RTS_MASK));
}

static int add_vector(struct ibv_ah_attr vector)
{
    return ibv_modify_qp(rig.a.qp, &(struct ibv_qp_attr){.ah_attr = vector}, IBV_QP_AV);
}

START_TEST(address_vectors_in_init_add_pairs)
{
    struct ibv_qp_attr attr = begin_by_hand("planes=4");

    assert_ok(add_vector(vector_to(&rig.b, 1)) || add_vector(vector_to(&rig.b, 3)));
    assert_ok(add_vector(vector_to(&rig.b, 1)));
    finish_by_hand(attr);
    ck_assert_int_eq(add_vector(vector_to(&rig.b, 0)), EINVAL);
    ck_assert_uint_eq(path_count(), 2);
    write_until_carried_by(1 << 1 | 1 << 3);
}
END_TEST

static const struct {
    const char *settings;
    unsigned paths;
} wirings[] = {{"planes=2", 4}, {"planes=2 wiring=0,1", 2}, {"planes=2 wiring=0+1,1", 3}};

START_TEST(pools_give_the_pairs_that_are_wired)
{
    struct ibv_qp_attr attr = begin_by_hand(wirings[_i].settings);

    for (unsigned plane = 0; plane < 2; plane++) {
        struct ibv_ah_attr source = vector_to(&rig.b, plane);
        struct ibv_ah_attr destination = source;

        memset(&source.grh.dgid, 0xff, sizeof(source.grh.dgid));
        destination.port_num = destination.grh.sgid_index = MROCE_ANY_SOURCE;
        assert_ok(add_vector(source) || add_vector(destination));
    }
    ck_assert_int_eq(add_vector(vector_to(&rig.b, 0)), EINVAL);
    finish_by_hand(attr);
    ck_assert_uint_eq(path_count(), wirings[_i].paths);
    start_write();
    finish_write();
}
END_TEST

START_TEST(one_call_gives_all_pairs_or_none)
{
    struct ibv_qp_attr attr = begin_by_hand("planes=4");
    struct mroce_port_pair pairs[] = {
        {1, 1, vector_to(&rig.b, 0).grh.dgid},
        {3, 3, vector_to(&rig.b, 2).grh.dgid},
        {2, 2, vector_to(&rig.b, 1).grh.dgid},
        {5, 4, vector_to(&rig.b, 3).grh.dgid},
    };

    capture_log();
    ck_assert_int_eq(mroce_modify_qp_multi_port(rig.a.qp, pairs, 4), EINVAL);
    assert_contains(logged(), "no such port");
    assert_ok(mroce_modify_qp_multi_port(rig.a.qp, pairs, 2));
    finish_by_hand(attr);
    ck_assert_uint_eq(path_count(), 2);
    write_until_carried_by(1 << 0 | 1 << 2);
}
END_TEST

START_TEST(an_echo_tests_one_plane)
{
    struct mroce_echo echo = {.port = 1, .remote = network_address(1, 1)};
    struct mroce_echo_reply reply;

    rig_open("planes=2");
    assert_ok(mroce_engine_echo(rig.a.engine, &echo, 30000000000, &reply));
    ck_assert(mroce_address_equal(&reply.source, &echo.remote) && reply.rtt_ns > 0);
    rig.network.dead_planes = 1 << 1;
    ck_assert_int_eq(mroce_engine_echo(rig.a.engine, &echo, 2000000, &reply), ETIMEDOUT);
}
END_TEST

START_TEST(a_refused_move_to_rtr_forgets_its_address)
{
    struct ibv_qp_attr attr = begin_by_hand("planes=4");

    capture_log();
    assert_ok(add_vector(vector_to(&rig.b, 1)));
    attr.ah_attr.grh.dgid.raw[0] = 0xfd;
    ck_assert_int_eq(move_qp(rig.a.qp, attr, IBV_QPS_RTR, RTR_MASK), EAFNOSUPPORT);
    finish_by_hand(attr);
    write_until_carried_by(1 << 1);
}
END_TEST

START_TEST(refused_pairs_leave_a_qp_to_be_spread)
{
    struct ibv_qp_attr attr = begin_by_hand("planes=4");
    struct mroce_port_pair pair = {1, 0, attr.ah_attr.grh.dgid};

    ck_assert_int_eq(mroce_modify_qp_multi_port(rig.a.qp, &pair, 1), EINVAL);
    assert_ok(move_qp(rig.a.qp, attr, IBV_QPS_RTR, RTR_MASK));
    ck_assert_uint_eq(path_count(), PLANES);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, rig_close);
    tcase_add_loop_test(tests, one_address_spreads_a_qp_over_every_plane, 0, 2);
    tcase_add_loop_test(tests, a_plane_fails_in_mid_transfer_unseen_and_carries_again_once_restored,
                        0, FAILURES);
    tcase_add_test(tests, the_last_port_cannot_be_drained);
    tcase_add_test(tests, address_vectors_in_init_add_pairs);
    tcase_add_loop_test(tests, pools_give_the_pairs_that_are_wired, 0, MROCE_COUNT_OF(wirings));
    tcase_add_test(tests, one_call_gives_all_pairs_or_none);
    tcase_add_test(tests, an_echo_tests_one_plane);
    tcase_add_test(tests, a_refused_move_to_rtr_forgets_its_address);
    tcase_add_test(tests, refused_pairs_leave_a_qp_to_be_spread);
}
