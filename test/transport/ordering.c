/* When data shows and completions come: chapter 3, and the order that RC programs rely on. */
#include "rig/peer.h"

#define write_word(serial, offset, bytes)                                                          \
    play_data(0xc6, reth(offset, 4, bytes), .fsn = (serial), .msn = (serial))

static void start_relaxed(void)
{
    node.access |= IBV_ACCESS_RELAXED_ORDERING;
    start(IBV_QPT_RC);
}

static void start_unordered(enum ibv_qp_type type, bool sends, bool receives)
{
    start_in_reset(type);
    mroce_tag_set_unordered(qp->tag, sends, receives);
    connect_to_peer();
}

START_TEST(on_rc_a_flag_is_never_seen_before_its_data)
{
    start(IBV_QPT_RC);
    write_word(1, 4, "ff*4");
    expect_sack(NONE, 0x2, 1);
    expect_memory_untouched();
    write_word(0, 0, "11*4");
    expect_ack(1, 1);
    expect_memory(0, "11*4 ff*4");
    expect_count(qps.packets_held, 1);
}
END_TEST

START_TEST(on_rc_the_last_packet_of_a_write_shows_last)
{
    start(IBV_QPT_RC);
    play_data(0xc6, reth(0, 3 * MTU, "33*256"), .fsn = 2, .posn = 2);
    play_data(0xc6, reth(0, 3 * MTU, "22*256"), .fsn = 1, .posn = 1);
    expect_memory(2UL * MTU, "00*256");
    play_data(0xc6, reth(0, 3 * MTU, "11*256"), .fsn = 0);
    expect_memory(0, "11*256 22*256 33*256");
}
END_TEST

START_TEST(on_rc_the_later_of_overlapping_writes_wins)
{
    start(IBV_QPT_RC);
    write_word(2, 2, "33*4");
    write_word(1, 1, "22*4");
    write_word(0, 0, "11*4");
    expect_memory(0, "11 22 33*4");
}
END_TEST

START_TEST(on_rc_a_read_sees_the_write_before_it)
{
    if (_i)
        start_relaxed();
    else
        start(IBV_QPT_RC);
    play_data(0xcc, reth(0, 4, ""), .fsn = 1, .msn = 1);
    ck_assert(!take_data());
    write_word(0, 0, "11*4");
    expect_data(0xcf, "11*4", .msn = 1);
}
END_TEST

START_TEST(in_order_traffic_is_never_held)
{
    start(IBV_QPT_RC);
    play_data(0xc6, reth(0, 2 * MTU, "11*256"), .fsn = 0);
    play_data(0xc6, reth(0, 2 * MTU, "22*256"), .fsn = 1, .posn = 1);
    play_data(0xc6, reth(0, 4, "33*4"), .fsn = 2, .msn = 1);
    expect_memory(0, "33*4 11*252 22*256");
    expect_count(qps.packets_held, 0);
}
END_TEST

START_TEST(without_rc_order_later_packets_land_before_a_hole_is_filled)
{
    if (_i)
        start_relaxed();
    else
        start(IBV_QPT_DRIVER);
    play_data(0xc6, reth(0, 2 * MTU, "22*256"), .fsn = 1, .posn = 1);
    play_data(0xc6, reth(2UL * MTU, 4, "33*4"), .fsn = 2, .msn = 1);
    expect_memory(0, "00*256 22*256 33*4");
}
END_TEST

START_TEST(a_full_hold_pool_refuses_and_keeps_a_slot_for_the_oldest_message)
{
    node.config.hold_packets = 2;
    start(IBV_QPT_RC);
    for (uint16_t serial = 1; serial <= 3; serial++) {
        discard_packets();
        play_data(0xc6, reth(0, 4, "ff*4"), .fsn = serial + 1, .msn = serial);
    }
    expect("d1000000 P Q 00 00 ffff 0004 40 00 ffff ~");
    play_data(0xc6, reth(0, 2 * MTU, "22*256"), .fsn = 1, .posn = 1);
    play_data(0xc6, reth(0, 2 * MTU, "11*256"), .fsn = 0);
    expect_memory(0, "ff*4 11*252 22*256");
}
END_TEST

START_TEST(an_atomic_waits_for_earlier_messages_and_runs_once)
{
    start(IBV_QPT_DRIVER);
    play_data(0xd4, atomic_eth(0, 2, 0), .fsn = 1, .msn = 1);
    expect_memory_untouched();
    play_data(0xc6, reth(0, 8, "01*8"), .fsn = 0);
    play_data(0xd4, atomic_eth(0, 2, 0), .fsn = 1, .msn = 1);
    play_data(0xd5, atomic_eth(0, 9, 0), .fsn = 2, .msn = 2);
    play_data(0xd5, atomic_eth(0, 7, 0x0101010101010103), .fsn = 3, .msn = 3);
    expect_data(0xd2, "01*8", .fsn = 0, .msn = 1);
    expect_data(0xd2, "01*7 03", .fsn = 1, .msn = 2);
    expect_data(0xd2, "01*7 03", .fsn = 2, .msn = 3);
    ck_assert_uint_eq(*(uint64_t *)node.memory, 7);
}
END_TEST

START_TEST(a_receive_completes_after_the_writes_before_it)
{
    start(IBV_QPT_DRIVER);
    post_receive(qp, 1, 0, 0);
    play_data(0xc2, reth(4, 4, "0a0b0c0d 22*4"), .fsn = 1, .msn = 1);
    expect_no_completion();
    write_word(0, 0, "11*4");
    struct ibv_wc wc = expect_received(1);
    ck_assert_int_eq(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
    ck_assert_uint_eq(be32toh(wc.imm_data), 0x0a0b0c0d);
}
END_TEST

START_TEST(reordered_sends_find_their_own_receives)
{
    const bool unordered = _i;

    start_unordered(IBV_QPT_DRIVER, false, unordered);
    post_receive(qp, 0, 0, 4);
    post_receive(qp, 1, 4, 4);
    play_data(0xc4, "22*4", .fsn = 1, .csn = 1, .msn = 1);
    play_data(0xc4, "11*4", .fsn = 0);
    expect_received(unordered);
    expect_received(!unordered);
    expect_memory(0, "11*4 22*4");
}
END_TEST

START_TEST(a_receive_that_completes_early_makes_room_for_another)
{
    node.tag_attr.cap.max_recv_wr = 2;
    start_unordered(IBV_QPT_DRIVER, false, true);
    post_receive(qp, 0, 0, 4);
    for (uint16_t serial = 1; serial < 20; serial++) {
        post_receive(qp, serial, 0, 4);
        play_data(0xc4, "", .fsn = serial, .csn = serial, .msn = serial);
        expect_received(serial);
    }
    play_data(0xc4, "", .fsn = 0);
    expect_received(0);
    expect_no_completion();
}
END_TEST

START_TEST(a_completion_fence_holds_only_its_own_receive)
{
    struct ibv_recv_wr *bad;

    start_unordered(IBV_QPT_DRIVER, false, true);
    for (unsigned id = 0; id < 3; id++)
        require_ok(
            mroce_tag_post_receive(qp->tag, &(struct ibv_recv_wr){.wr_id = id}, &bad, id == 1));
    play_data(0xc4, "", .fsn = 1, .csn = 1, .msn = 1);
    play_data(0xc4, "", .fsn = 2, .csn = 2, .msn = 2);
    play_data(0xc4, "", .fsn = 0);
    expect_received(2);
    expect_received(0);
    expect_received(1);
}
END_TEST

/* Of three requests of one packet each, the first is acked last. */
static void expect_only_the_second_to_wait_for_the_first(void)
{
    discard_packets();
    play_sack(NONE, 0x6, 2);
    expect_sent(2);
    expect_no_completion();
    play_ack(2);
    expect_sent(0);
    expect_sent(1);
    expect_no_completion();
}

START_TEST(a_completion_fence_holds_only_its_own_send)
{
    start_unordered(IBV_QPT_DRIVER, true, false);
    for (unsigned id = 0; id < 3; id++)
        post(qp, IBV_WR_SEND, id, .flags = id == 1 ? MROCE_SEND_COMPLETION_FENCE : 0);
    expect_only_the_second_to_wait_for_the_first();
}
END_TEST

START_TEST(on_rc_a_write_that_may_be_held_does_not_complete_early)
{
    start_unordered(IBV_QPT_RC, true, false);
    post_packets(0, 1);
    post_packets(1, 1);
    post(qp, IBV_WR_SEND, 2, .length = 0);
    expect_only_the_second_to_wait_for_the_first();
}
END_TEST

START_TEST(a_write_has_only_one_last_packet_held)
{
    start(IBV_QPT_RC);
    play_data(0xc6, reth(0, 3 * MTU, "33*256"), .fsn = 1, .posn = 2);
    discard_packets();
    play_data(0xc6, reth(0, 3 * MTU, "33*256"), .fsn = 2, .posn = 2);
    expect_nak(0x61, 2, 0);
    expect_count(qps.packets_held, 1);
}
END_TEST

void add_tests(TCase *tests)
{
    add_peer_fixture(tests);
    tcase_add_test(tests, on_rc_a_flag_is_never_seen_before_its_data);
    tcase_add_test(tests, on_rc_the_last_packet_of_a_write_shows_last);
    tcase_add_test(tests, on_rc_the_later_of_overlapping_writes_wins);
    tcase_add_loop_test(tests, on_rc_a_read_sees_the_write_before_it, 0, 2);
    tcase_add_test(tests, in_order_traffic_is_never_held);
    tcase_add_loop_test(tests, without_rc_order_later_packets_land_before_a_hole_is_filled, 0, 2);
    tcase_add_test(tests, a_full_hold_pool_refuses_and_keeps_a_slot_for_the_oldest_message);
    tcase_add_test(tests, an_atomic_waits_for_earlier_messages_and_runs_once);
    tcase_add_test(tests, a_receive_completes_after_the_writes_before_it);
    tcase_add_loop_test(tests, reordered_sends_find_their_own_receives, 0, 2);
    tcase_add_test(tests, a_receive_that_completes_early_makes_room_for_another);
    tcase_add_test(tests, a_completion_fence_holds_only_its_own_receive);
    tcase_add_test(tests, a_completion_fence_holds_only_its_own_send);
    tcase_add_test(tests, on_rc_a_write_that_may_be_held_does_not_complete_early);
    tcase_add_test(tests, a_write_has_only_one_last_packet_held);
}
