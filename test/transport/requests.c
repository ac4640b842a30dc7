/* What each work request puts on the wire, and when it completes (chapters 2, 3 and 8). */
#include "rig/peer.h"

#include <errno.h>
#include <malloc.h>

#define IMMEDIATE htobe32(0x01020304)

static void start_with_data(enum ibv_qp_type type)
{
    start(type);
    memset(node.memory, 0x11, MTU);
    memset(node.memory + MTU, 0x22, MTU);
}

START_TEST(a_write_repeats_its_reth_and_ends_with_its_immediate)
{
    node.attr.sq_psn = 0x00120345;
    start_with_data(IBV_QPT_RC);
    post(qp, IBV_WR_RDMA_WRITE_WITH_IMM, 1, .length = MTU + 5, .remote_offset = 0x40,
         .rkey = 0xabcdef01, .immediate = IMMEDIATE);
    expect("c7000000 P Q 0000 0000 00 80 0000 0012 0345 ........ 3b9aca00"
           "0000000000010040 abcdef01 00000105 11*256");
    ck_assert_uint_eq(peer.taken->marks.traffic_class, 24 << 2 | MROCE_ECN_ECT0);
    expect("c2000000 P Q 0001 0000 00 83 0001 0012 0345 00000000 3b9aca00"
           "0000000000010040 abcdef01 00000105 01020304 22*5 000000");
    play_ack(0);
    expect_no_completion();
    play_ack(1);
    struct ibv_wc wc = expect_sent(1);
    ck_assert_int_eq(wc.opcode, IBV_WC_RDMA_WRITE);
    ck_assert_uint_eq(wc.qp_num, peer.q);
}
END_TEST

START_TEST(only_messages_that_take_a_receive_advance_the_csn)
{
    node.attr.sq_psn = 0xffffffff;
    start(IBV_QPT_RC);
    post(qp, IBV_WR_SEND, .length = 0);
    post(qp, IBV_WR_RDMA_WRITE, .length = 4);
    post(qp, IBV_WR_RDMA_WRITE_WITH_IMM, .rkey = peer.key, .immediate = IMMEDIATE);
    post(qp, IBV_WR_SEND_WITH_IMM, .immediate = IMMEDIATE);
    post(qp, IBV_WR_SEND_WITH_INV, .immediate = 0x0a0b0c0d);
    expect_data(0xc4, "", .fsn = 0, .csn = 0xffff, .msn = 0xffff);
    expect_data(0xc6, "~", .fsn = 1, .csn = 0, .msn = 0);
    expect_data(0xc2, reth(0, 0, "01020304"), .fsn = 2, .csn = 0, .msn = 1);
    expect_data(0xc1, "01020304", .fsn = 3, .csn = 1, .msn = 2);
    expect_data(0xc3, "0a0b0c0d", .fsn = 4, .csn = 2, .msn = 3);
}
END_TEST

START_TEST(a_send_ends_with_send_last_and_an_authoritative_pad)
{
    start_with_data(IBV_QPT_RC);
    post(qp, IBV_WR_SEND, 1, .length = 2 * MTU);
    expect_data(0xc0, "11*256", .fsn = 0);
    expect_data(0xc4, "22*256 00*4", .fsn = 1, .posn = 1, .pad = 4);
}
END_TEST

START_TEST(send_last_can_be_turned_off)
{
    node.profile.send_last = false;
    start_with_data(IBV_QPT_RC);
    post(qp, IBV_WR_SEND, 1, .length = 3);
    expect_data(0xc0, "11*3 00", .pad = 1);
    post_receive(qp, 2, 0, MTU);
    play_data(0xc0, "33*256", .fsn = 0);
    ck_assert_uint_eq(expect_received(2).byte_len, MTU);
}
END_TEST

START_TEST(a_plain_send_ends_only_with_a_short_packet)
{
    start(IBV_QPT_RC);
    post_receive(qp, 1, 0, 4 * MTU);
    post_receive(qp, 2, 0, MTU);
    play_data(0xc0, "11*256", .fsn = 0);
    expect_no_completion();
    play_data(0xc0, "22*8", .fsn = 1, .posn = 1);
    ck_assert_uint_eq(expect_received(1).byte_len, MTU + 8);
    play_data(0xc0, "33*256", .fsn = 2, .csn = 1, .msn = 1);
    expect_no_completion();
}
END_TEST

START_TEST(a_read_completes_when_all_of_its_response_has_come)
{
    start(IBV_QPT_RC);
    post(qp, IBV_WR_RDMA_READ, 1, .length = MTU + 4, .rkey = peer.key);
    expect_data(0xcc, reth(0, MTU + 4, ""), .fsn = 0);
    play_ack(0);
    play_data(0xcf, "22*4", .flow = 1, .posn = 1);
    expect_no_completion();
    play_data(0xcf, "11*256", .flow = 0);
    ck_assert_uint_eq(expect_sent(1).byte_len, MTU + 4);
    expect_memory(0, "11*256 22*4 00");
}
END_TEST

START_TEST(a_response_that_beats_the_ack_settles_its_request)
{
    start(IBV_QPT_RC);
    post(qp, IBV_WR_RDMA_READ, 1, .length = 4);
    expect_fsns("0");
    play_data(0xcf, "11*4", .fsn = 0);
    expect_ack(0, NONE);
    expect_sent(1);
    pass_time(10 * SECOND);
    expect_silence();
    play_ack(0);
    expect_no_completion();
}
END_TEST

START_TEST(reads_complete_in_order_however_they_are_answered)
{
    start(IBV_QPT_RC);
    post(qp, IBV_WR_RDMA_READ, 1, .length = 4);
    post(qp, IBV_WR_RDMA_READ, 2, .offset = 4, .length = 4);
    expect_fsns("0 1");
    play_data(0xcf, "22*4", .fsn = 0, .msn = 1);
    expect_no_completion();
    play_data(0xcf, "11*4", .fsn = 1, .msn = 0);
    expect_sent(1);
    expect_sent(2);
}
END_TEST

START_TEST(max_rd_atomic_bounds_reads_and_atomics)
{
    node.attr.max_rd_atomic = 1;
    start(IBV_QPT_RC);
    post(qp, IBV_WR_RDMA_READ, 1, .length = 4);
    post(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, 2, .length = 8);
    expect_fsns("0");
    play_ack(0);
    expect_fsns("");
    play_data(0xcf, "11*4", .fsn = 0);
    expect_fsns("1");
}
END_TEST

START_TEST(atomics_carry_their_operands_and_return_host_order)
{
    start(IBV_QPT_RC);
    post(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, .length = 8, .rkey = peer.key, .compare_add = 5,
         .swap = 9);
    post(qp, IBV_WR_ATOMIC_CMP_AND_SWP, 2, .length = 8, .rkey = peer.key, .compare_add = 6,
         .swap = 7);
    expect_data(0xd4, atomic_eth(0, 5, 0), .fsn = 0);
    expect_data(0xd5, atomic_eth(0, 7, 6), .fsn = 1, .msn = 1);
    play_data(0xd2, "0102030405060708", .fsn = 0);
    expect_sent(1);
    ck_assert_uint_eq(*(uint64_t *)node.memory, 0x0102030405060708);
}
END_TEST

START_TEST(an_empty_write_travels_as_an_empty_read)
{
    node.attr.max_rd_atomic = 0;
    start(IBV_QPT_RC);
    post(qp, IBV_WR_RDMA_WRITE, 1, .length = 0);
    expect_data(0xcc, "..*12 00000000", .fsn = 0);
    play_data(0xcf, "", .fsn = 0);
    ck_assert_int_eq(expect_sent(1).opcode, IBV_WC_RDMA_WRITE);
}
END_TEST

START_TEST(a_read_with_immediate_completes_at_the_responder_once_acked)
{
    start(IBV_QPT_DRIVER);
    post(qp, MROCE_WR_READ_WITH_IMM, 1, .length = 4, .rkey = peer.key, .immediate = IMMEDIATE);
    expect_data(0xcd, reth(0, 4, "01020304"), .fsn = 0);
    post_receive(qp, 2, 0, 0);
    play_data(0xcd, reth(0, 4, "01020304"), .fsn = 0);
    expect_data(0xcf, "00*4", .fsn = 1);
    expect_no_completion();
    play_ack(1);
    ck_assert_uint_eq(expect_received(2).imm_data, IMMEDIATE);
}
END_TEST

START_TEST(a_fence_holds_its_request_and_those_after_it)
{
    start(IBV_QPT_DRIVER);
    post_packets(1, 1);
    post(qp, IBV_WR_RDMA_WRITE, 2, .length = 4, .flags = IBV_SEND_FENCE);
    post_packets(3, 1);
    expect_fsns("0");
    play_ack(0);
    expect_fsns("1 2");
}
END_TEST

START_TEST(an_unsignalled_request_completes_silently_unless_all_are_signalled)
{
    node.tag_attr.signal_all = _i;
    start(IBV_QPT_RC);
    post(qp, IBV_WR_RDMA_WRITE, 1, .length = 4, .unsignalled = true);
    post_packets(2, 1);
    discard_packets();
    play_ack(1);
    if (_i)
        expect_sent(1);
    expect_sent(2);
}
END_TEST

START_TEST(an_ack_is_requested_at_the_start_on_short_packets_and_at_the_end)
{
    static const bool requested[] = {true, false, false, false, true, false, false, true};

    start(IBV_QPT_RC);
    post_packets(0, 32);
    ack_more(0, 32, US);
    post(qp, IBV_WR_RDMA_WRITE, 1, .length = 4 * MTU + 1);
    post_packets(2, 3);
    for (size_t i = 0; i < MROCE_COUNT_OF(requested); i++) {
        ck_assert(take_data());
        ck_assert_int_eq(taken_flags() == A_BIT, requested[i]);
    }
}
END_TEST

START_TEST(a_traffic_class_from_verbs_replaces_the_default)
{
    node.attr.ah_attr.grh.traffic_class = 10 << 2;
    start(IBV_QPT_RC);
    post_packets(1, 1);
    ck_assert(take_data());
    ck_assert_uint_eq(peer.taken->marks.traffic_class, 10 << 2 | MROCE_ECN_ECT0);
}
END_TEST

START_TEST(posts_may_be_batched_only_while_an_ack_is_due)
{
    start(IBV_QPT_RC);
    post_packets(1, 1);
    ck_assert(!mroce_tag_can_batch(qp->tag));
    discard_packets();
    post_packets(2, 1);
    ck_assert(mroce_tag_can_batch(qp->tag));
}
END_TEST

START_TEST(a_full_queue_refuses_the_first_request_that_does_not_fit)
{
    struct ibv_send_wr second = {.opcode = IBV_WR_SEND};
    struct ibv_send_wr first = {.opcode = IBV_WR_SEND, .next = &second};
    struct ibv_send_wr *bad;

    node.tag_attr.cap.max_send_wr = node.tag_attr.cap.max_recv_wr = 4;
    start(IBV_QPT_RC);
    for (unsigned id = 0; id < 4; id++)
        post_receive(qp, id, 0, 8);
    ck_assert_int_eq(try_post_receive(qp, &(struct ibv_recv_wr){}), ENOMEM);
    while (mroce_tag_find_send_room(qp->tag, 2))
        post_packets(0, 1);
    ck_assert_int_eq(mroce_tag_post_send(qp->tag, &first, &bad), ENOMEM);
    ck_assert_ptr_eq(bad, &second);
    expect_fsns("0 1 2 3");
}
END_TEST

START_TEST(a_request_that_cannot_be_carried_is_refused_at_once)
{
    static const struct request requests[] = {
        {IBV_WR_TSO, .length = 4},
        {IBV_WR_SEND, .length = 65536 * MTU + 1},
        {IBV_WR_RDMA_WRITE, .length = MROCE_MAX_MESSAGE + 1},
        {IBV_WR_SEND, .length = 65, .flags = IBV_SEND_INLINE},
    };
    struct ibv_sge pieces[5] = {};

    start_in_reset(IBV_QPT_RC);
    ck_assert_int_eq(try_post(qp, &(struct request){IBV_WR_SEND, .length = 4}), EINVAL);
    connect_to_peer();
    for (size_t i = 0; i < MROCE_COUNT_OF(requests); i++)
        ck_assert_msg(try_post(qp, &requests[i]) == EINVAL, "request %zu", i);
    ck_assert_int_eq(try_post_wr(qp, &(struct ibv_send_wr){.sg_list = pieces, .num_sge = 5}),
                     EINVAL);
    ck_assert_int_eq(try_post_receive(qp, &(struct ibv_recv_wr){.sg_list = pieces, .num_sge = 5}),
                     EINVAL);
    expect_silence();
    expect_state(qp, IBV_QPS_RTS);
}
END_TEST

START_TEST(uc_has_no_reads_or_atomics)
{
    start(IBV_QPT_UC);
    ck_assert_int_eq(try_post(qp, &(struct request){IBV_WR_RDMA_READ, .length = 8}), EINVAL);
    ck_assert_int_eq(try_post(qp, &(struct request){IBV_WR_ATOMIC_CMP_AND_SWP, .length = 8}),
                     EINVAL);
}
END_TEST

START_TEST(queues_of_no_depth_take_nothing_and_an_idle_qp_is_small)
{
    enum {
        QPS = 1000,
        BUDGET = 1500, /* the transport's part of 2 KiB a QP */
    };

    node.tag_attr.cap.max_send_wr = node.tag_attr.cap.max_recv_wr = 0;
    start(IBV_QPT_RC);
    size_t before = mallinfo2().uordblks;
    for (int i = 0; i < QPS; i++)
        start(IBV_QPT_RC);
    ck_assert_uint_le((mallinfo2().uordblks - before) / QPS, BUDGET + sizeof(struct endpoint) + 16);
    ck_assert_int_eq(try_post(qp, &(struct request){.opcode = IBV_WR_SEND}), ENOMEM);
    ck_assert_int_eq(try_post_receive(qp, &(struct ibv_recv_wr){}), ENOMEM);
}
END_TEST

void add_tests(TCase *tests)
{
    add_peer_fixture(tests);
    tcase_add_test(tests, queues_of_no_depth_take_nothing_and_an_idle_qp_is_small);
    tcase_add_test(tests, a_write_repeats_its_reth_and_ends_with_its_immediate);
    tcase_add_test(tests, only_messages_that_take_a_receive_advance_the_csn);
    tcase_add_test(tests, a_send_ends_with_send_last_and_an_authoritative_pad);
    tcase_add_test(tests, send_last_can_be_turned_off);
    tcase_add_test(tests, a_plain_send_ends_only_with_a_short_packet);
    tcase_add_test(tests, a_read_completes_when_all_of_its_response_has_come);
    tcase_add_test(tests, a_response_that_beats_the_ack_settles_its_request);
    tcase_add_test(tests, reads_complete_in_order_however_they_are_answered);
    tcase_add_test(tests, max_rd_atomic_bounds_reads_and_atomics);
    tcase_add_test(tests, atomics_carry_their_operands_and_return_host_order);
    tcase_add_test(tests, an_empty_write_travels_as_an_empty_read);
    tcase_add_test(tests, a_read_with_immediate_completes_at_the_responder_once_acked);
    tcase_add_test(tests, a_fence_holds_its_request_and_those_after_it);
    tcase_add_loop_test(tests, an_unsignalled_request_completes_silently_unless_all_are_signalled,
                        0, 2);
    tcase_add_test(tests, an_ack_is_requested_at_the_start_on_short_packets_and_at_the_end);
    tcase_add_test(tests, a_traffic_class_from_verbs_replaces_the_default);
    tcase_add_test(tests, posts_may_be_batched_only_while_an_ack_is_due);
    tcase_add_test(tests, a_full_queue_refuses_the_first_request_that_does_not_fit);
    tcase_add_test(tests, a_request_that_cannot_be_carried_is_refused_at_once);
    tcase_add_test(tests, uc_has_no_reads_or_atomics);
}
