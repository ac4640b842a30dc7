/* Unreliable control packets: echo (8.7.1), and our datagrams for UD. */
#include "rig/peer.h"

#include <errno.h>

enum {
    QKEY = 0x11112222,
    GRH_SIZE = 40,
};

START_TEST(an_echo_is_answered_with_its_payload)
{
    node.profile.rx_flows = 64;
    start(IBV_QPT_RC);
    play("df000003 Q P 0000 beef 01020304 00 00 0008 0000 0000 a1a2a3a4 a5*4");
    expect("df000003 P Q 0001 beef 01020304 00 00 0040 0000 .... a1a2a3a4 a5*4");
    ck_assert_uint_eq(peer.taken->marks.entropy, peer.marks.entropy);
}
END_TEST

START_TEST(an_echo_response_reports_what_is_wrong)
{
    node.profile.rx_flows = 64;
    start(IBV_QPT_RC);
    play("df000000 00000001 P 0000 0001 00000000 00 00 0008 00000000");
    expect("df000000 P 00000001 0001 0001 00000000 00 01 0040 0000 ....");
    play("df000000 Q P 0000 0002 00000000 09 00 0008 00000000");
    expect("df000000 P Q 0001 0002 00000000 09 03 ~");
    play("df000040 Q P 0000 0003 00000000 00 00 0008 00000000");
    expect("df000040 P Q 0001 0003 00000000 00 06 ~");

    start_in_reset(IBV_QPT_RC);
    connect_qp(qp, PEER_ID + 1, PEER_QP);
    play("df000000 Q P 0000 0004 00000000 00 00 0008 00000000");
    expect("df000000 P Q 0001 0004 00000000 00 04 ~");
}
END_TEST

START_TEST(an_echo_measures_a_round_trip)
{
    struct mroce_echo echo = {.remote = node_address(PEER_ID, 0),
                              .destination_qp = PEER_QP,
                              .source_qp = 1,
                              .flow = 2,
                              .id = 0x0304,
                              .entropy = 0xc005,
                              .tag = 6,
                              .payload_size = 8};

    start(IBV_QPT_RC);
    require_ok(mroce_transport_echo(node.transport, &echo, peer.now));
    expect("df000002 P 00000001 0000 0304 3b9aca00 06 00 0001 0000 .... ..*8");
    ck_assert_uint_ne(taken_field(28, 4), 0xeeeeeeee); /* what the buffer held before */
    ck_assert_uint_eq(peer.taken->marks.entropy, 0xc005);
    peer.gap_ns = 7 * US;
    play("df000002 00000001 P 0001 0304 3b9aca00 06 03 0040 0000 0000 00*8");
    ck_assert_uint_eq(node.echo_count, 1);
    ck_assert_uint_eq(node.echo_rtt_ns, 7 * US);
    ck_assert_uint_eq(node.echo.control.echo.state, MROCE_ECHO_NO_TAG);
    expect_silence();

    node.room[0] = 0;
    ck_assert_int_eq(mroce_transport_echo(node.transport, &echo, peer.now), EAGAIN);
    echo.payload_size = node.config.mtu + 1;
    ck_assert_int_ne(mroce_transport_echo(node.transport, &echo, peer.now), 0);
}
END_TEST

START_TEST(echoes_are_answered_at_a_limited_rate)
{
    start(IBV_QPT_RC);
    peer.gap_ns = 0;
    for (int i = 0; i < 5000; i++)
        play("df000000 Q P 0000 0001 00000000 00 00 0008 00000000");
    ck_assert_uint_gt(node_counters(&node).replies_suppressed, 4500);
    discard_packets();
    peer.gap_ns = MS;
    play("df000000 Q P 0000 0001 00000000 00 00 0008 00000000");
    expect("df000000 P Q 0001 ~");
}
END_TEST

START_TEST(many_strangers_leave_few_links_open)
{
    start(IBV_QPT_RC);
    for (peer.id = 2; peer.id < 3000; peer.id++)
        play("df000000 Q P 0000 0001 00000000 00 00 0008 00000000");
    expect_count(replies_suppressed, 0);
    ck_assert_uint_lt(node.open_links, 300);
    discard_packets();
    post_packets(1, 1);
    expect_fsns("0");
}
END_TEST

START_TEST(an_echo_too_large_to_return_and_an_unknown_type_are_dropped)
{
    node.config.mtu = MTU;
    start(IBV_QPT_RC);
    play("df000000 Q P 0000 0001 00000000 00 00 0008 00000000 11*1024");
    play("df000000 Q P 1234 0001 00000000");
    expect_silence();
}
END_TEST

static void start_ud(void)
{
    node.attr.qkey = QKEY;
    node.config.mtu = MTU;
    start(IBV_QPT_UD);
}

static int post_datagram(uint32_t length, uint32_t qkey, uint32_t lkey)
{
    static struct ibv_ah ah;
    struct ibv_sge sge = {BASE, length, lkey};

    ah = handle_of_node(PEER_ID);
    return try_post_wr(qp, &(struct ibv_send_wr){.wr_id = 1,
                                                 .sg_list = &sge,
                                                 .num_sge = 1,
                                                 .opcode = IBV_WR_SEND_WITH_IMM,
                                                 .send_flags = IBV_SEND_SIGNALED,
                                                 .imm_data = htobe32(0x01020304),
                                                 .wr.ud = {&ah, PEER_QP, qkey}});
}

START_TEST(a_datagram_completes_as_it_leaves)
{
    start_ud();
    memset(node.memory, 0x11, 8);
    node.room[0] = 0;
    require_ok(post_datagram(5, 0x33334444, peer.key));
    expect_no_completion();
    node.room[0] = 8;
    expect("df000000 P Q 8001 ..*6 33334444 01020304 0005 0001 11*5 00*3");
    ck_assert_int_eq(expect_sent(1).opcode, IBV_WC_SEND);
    require_ok(post_datagram(0, 0x80000000, peer.key)); /* the high bit means the QP's own */
    expect("df000000 P Q 8001 ..*6 11112222 ~");
    pass_time(SECOND);
    expect_silence();
}
END_TEST

START_TEST(a_small_datagram_is_read_as_it_is_posted)
{
    start_ud();
    memset(node.memory, 0x11, 128);
    node.room[0] = 0;
    require_ok(post_datagram(128, QKEY, peer.key));
    memset(node.memory, 0x22, 128);
    node.room[0] = 8;
    expect("df000000 P Q 8001 ..*6 11112222 01020304 0080 0001 11*128");
    expect_sent(1);
}
END_TEST

START_TEST(ud_takes_only_sends_of_one_packet)
{
    start_ud();
    ck_assert_int_eq(try_post(qp, &(struct request){IBV_WR_RDMA_WRITE, .length = 4}), EINVAL);
    require_ok(post_datagram(MTU + 1, QKEY, peer.key));
    expect_completion(&qp->sends, 1, IBV_WC_LOC_LEN_ERR);
    expect_silence();
}
END_TEST

START_TEST(a_datagram_with_a_bad_lkey_is_not_sent)
{
    start_ud();
    require_ok(post_datagram(4, QKEY, peer.key ^ 1));
    expect_completion(&qp->sends, 1, IBV_WC_LOC_PROT_ERR);
    expect_silence();
}
END_TEST

START_TEST(a_datagram_for_a_link_that_stays_full_is_dropped_in_time)
{
    start_ud();
    node.room[0] = 0;
    require_ok(post_datagram(4, QKEY, peer.key));
    ck_assert_uint_le(wait_for_completion(&qp->sends), 5 * SECOND);
    expect_sent(1);
    expect_count(qps.datagrams_dropped, 1);
}
END_TEST

START_TEST(a_datagram_lands_behind_a_grh)
{
    start_ud();
    post_receive(qp, 1, 0, GRH_SIZE + 5);
    play("df000000 Q P 8001 00*6 11112222 01020304 0005 0001 11*5 00*3");
    struct ibv_wc wc = expect_received(1);
    ck_assert_uint_eq(wc.byte_len, GRH_SIZE + 5);
    ck_assert_uint_eq(wc.src_qp, PEER_QP);
    ck_assert_uint_eq(wc.wc_flags, IBV_WC_GRH | IBV_WC_WITH_IMM);
    expect_memory(0, "6. ..*7 fd 00*12 01 0000 fd 00*15 11*5 00");
    expect_silence();
}
END_TEST

START_TEST(a_datagram_with_no_receive_or_the_wrong_qkey_is_dropped)
{
    start_ud();
    play("df000000 Q P 8001 00*6 11112222 00000000 0004 0000 11*4");
    post_receive(qp, 1, 0, GRH_SIZE + 4);
    play("df000000 Q P 8001 00*6 11112223 00000000 0004 0000 11*4");
    expect_count(qps.datagrams_dropped, 2);
    expect_no_completion();
    expect_memory_untouched();
}
END_TEST

START_TEST(a_datagram_beyond_its_buffer_is_a_length_error)
{
    start_ud();
    post_receive(qp, 1, 0, GRH_SIZE + 3);
    play("df000000 Q P 8001 00*6 11112222 00000000 0004 0000 11*4");
    expect_completion(&qp->receives, 1, IBV_WC_LOC_LEN_ERR);
    expect_memory(GRH_SIZE + 3, "00");
}
END_TEST

START_TEST(one_qp_at_a_time_has_the_well_known_number)
{
    struct mroce_tag *tag;

    node.tag_attr.well_known = true;
    start_ud();
    ck_assert_int_eq(
        mroce_qp_create(node.transport, IBV_QPT_UD, &node.pd, &node.profile, &node.tag_attr, &tag),
        EBUSY);
    close_tag(qp);
    start_ud();
    post_receive(qp, 1, 0, GRH_SIZE);
    play("df000000 00000001 P 8001 00*6 11112222 00000000 0000 0000");
    expect_received(1);
}
END_TEST

START_TEST(datagrams_and_connected_traffic_do_not_mix)
{
    start_ud();
    post_receive(qp, 1, 0, 64);
    play_data(0xc4, "11*4", .fsn = 0);
    start(IBV_QPT_RC);
    post_receive(qp, 2, 0, 64);
    play("df000000 Q P 8001 00*6 11112222 00000000 0004 0000 11*4");
    expect_no_completion();
    expect_memory_untouched();
}
END_TEST

void add_tests(TCase *tests)
{
    add_peer_fixture(tests);
    tcase_add_test(tests, an_echo_is_answered_with_its_payload);
    tcase_add_test(tests, an_echo_response_reports_what_is_wrong);
    tcase_add_test(tests, an_echo_measures_a_round_trip);
    tcase_add_test(tests, echoes_are_answered_at_a_limited_rate);
    tcase_add_test(tests, many_strangers_leave_few_links_open);
    tcase_add_test(tests, an_echo_too_large_to_return_and_an_unknown_type_are_dropped);
    tcase_add_test(tests, a_datagram_completes_as_it_leaves);
    tcase_add_test(tests, ud_takes_only_sends_of_one_packet);
    tcase_add_test(tests, a_small_datagram_is_read_as_it_is_posted);
    tcase_add_test(tests, a_datagram_with_a_bad_lkey_is_not_sent);
    tcase_add_test(tests, a_datagram_for_a_link_that_stays_full_is_dropped_in_time);
    tcase_add_test(tests, a_datagram_lands_behind_a_grh);
    tcase_add_test(tests, a_datagram_with_no_receive_or_the_wrong_qkey_is_dropped);
    tcase_add_test(tests, a_datagram_beyond_its_buffer_is_a_length_error);
    tcase_add_test(tests, one_qp_at_a_time_has_the_well_known_number);
    tcase_add_test(tests, datagrams_and_connected_traffic_do_not_mix);
}
