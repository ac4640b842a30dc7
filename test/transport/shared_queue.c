/* Shared receive queues (3.4.1, 4.10.1, 5.3.4). */
#include "rig/peer.h"

#include <errno.h>

static struct endpoint *shared, *other;

/* Tags 0 and 1 draw on a queue of 4. Receive N is 4 bytes at 4 x N. */
static void start_with_receives(unsigned count)
{
    node_start(&node);
    shared = open_shared_queue(&node, 4);
    qp = open_qp(&node, IBV_QPT_DRIVER, shared);
    other = open_tag(qp, 1, shared);
    connect_to_peer();
    for (unsigned id = 0; id < count; id++)
        post_receive(shared, id, 4 * id, 4);
}

static int modify(struct ibv_srq_attr attr, int mask)
{
    return mroce_shared_queue_modify(shared->shared, &attr, mask);
}

static struct ibv_srq_attr query(void)
{
    struct ibv_srq_attr attr;

    mroce_shared_queue_query(shared->shared, &attr);
    return attr;
}

START_TEST(tags_take_buffers_in_the_order_that_messages_arrive)
{
    start_with_receives(2);
    play_data(0xc4, "11*4", .fsn = 0, .tag = 1);
    play_data(0xc4, "22*4", .fsn = 1);
    expect_completion(&other->receives, 0, IBV_WC_SUCCESS);
    expect_received(1);
    expect_memory(0, "11*4 22*4");
}
END_TEST

START_TEST(a_later_message_takes_the_earlier_buffer_and_completes_in_its_turn)
{
    start_with_receives(2);
    play_data(0xc4, "22*4", .fsn = 1, .csn = 1, .msn = 1);
    play_data(0xc4, "33*4", .fsn = 2, .tag = 1); /* must not get the one kept for CSN 0 */
    play_data(0xc4, "11*4", .fsn = 0);
    expect_received(1);
    expect_received(0);
    expect_no_completion();
    expect_memory(0, "22*4 11*4");
}
END_TEST

START_TEST(a_later_csn_does_not_take_the_last_buffer)
{
    start_with_receives(1);
    play_data(0xc4, "22*4", .fsn = 1, .csn = 1, .msn = 1);
    expect_brnr(NONE, 0, 0x2, 1);
    play_data(0xc4, "11*4", .fsn = 0);
    expect_received(0);
    expect_memory(0, "11*4");
}
END_TEST

START_TEST(a_cancel_names_only_the_next_csn)
{
    start_with_receives(0);
    play_data(0xc4, "11*4", .tag = 1);
    expect_brnr(NONE, 0, 0x1, 0);
    for (unsigned id = 0; id < 3; id++)
        post_receive(shared, id, 0, 4);
    expect("d0000000 P Q ff 01 0000 0000 ....");
    expect_silence();
}
END_TEST

START_TEST(a_qp_in_error_flushes_what_it_drew_and_leaves_the_rest)
{
    struct ibv_wc wc;

    start_with_receives(3);
    play_data(0xc4, "22*4", .fsn = 1, .csn = 1, .msn = 1);
    set_state(qp, IBV_QPS_ERR);
    for (int drawn = 0; drawn < 2; drawn++)
        ck_assert(take_completion(&qp->receives, &wc) && wc.status == IBV_WC_WR_FLUSH_ERR);
    expect_no_completion();
    ck_assert_int_eq(qp->event, IBV_EVENT_QP_LAST_WQE_REACHED);

    qp = open_qp(&node, IBV_QPT_RC, shared);
    connect_to_peer();
    play_data(0xc4, "33*4", .fsn = 0);
    expect_received(2);
}
END_TEST

START_TEST(the_limit_event_comes_once_for_each_arming)
{
    start_with_receives(4);
    require_ok(modify((struct ibv_srq_attr){.srq_limit = 3}, IBV_SRQ_LIMIT));
    ck_assert_uint_eq(query().srq_limit, 3);
    for (uint16_t serial = 0; serial < 4; serial++) {
        play_data(0xc4, "", .fsn = serial, .csn = serial, .msn = serial);
        ck_assert_uint_eq(shared->event_count, serial >= 1);
    }
    ck_assert_int_eq(shared->event, IBV_EVENT_SRQ_LIMIT_REACHED);
    ck_assert_uint_eq(query().srq_limit, 0);
}
END_TEST

START_TEST(resizing_keeps_the_receives)
{
    start_with_receives(4);
    ck_assert_int_eq(try_post_receive(shared, &(struct ibv_recv_wr){}), ENOMEM);
    ck_assert_int_eq(modify((struct ibv_srq_attr){.max_wr = 3}, IBV_SRQ_MAX_WR), EINVAL);
    ck_assert_int_eq(modify((struct ibv_srq_attr){.srq_limit = 5}, IBV_SRQ_LIMIT), EINVAL);
    play_data(0xc4, "22*4", .fsn = 1, .csn = 1, .msn = 1);
    require_ok(modify((struct ibv_srq_attr){.max_wr = 64}, IBV_SRQ_MAX_WR));
    ck_assert_uint_eq(query().max_wr, 64);
    post_receive(shared, 4, 16, 4);
    play_data(0xc4, "11*4", .fsn = 0);
    for (uint16_t serial = 2; serial < 5; serial++)
        play_data(0xc4, "33*4", .fsn = serial, .csn = serial, .msn = serial);
    expect_memory(0, "22*4 11*4 33*12");
}
END_TEST

START_TEST(a_tag_on_a_shared_queue_takes_no_receives_of_its_own)
{
    struct ibv_recv_wr *bad;

    start_with_receives(0);
    ck_assert_int_eq(mroce_tag_post_receive(qp->tag, &(struct ibv_recv_wr){}, &bad, false), EINVAL);
}
END_TEST

void add_tests(TCase *tests)
{
    add_peer_fixture(tests);
    tcase_add_test(tests, tags_take_buffers_in_the_order_that_messages_arrive);
    tcase_add_test(tests, a_later_message_takes_the_earlier_buffer_and_completes_in_its_turn);
    tcase_add_test(tests, a_later_csn_does_not_take_the_last_buffer);
    tcase_add_test(tests, a_cancel_names_only_the_next_csn);
    tcase_add_test(tests, a_qp_in_error_flushes_what_it_drew_and_leaves_the_rest);
    tcase_add_test(tests, the_limit_event_comes_once_for_each_arming);
    tcase_add_test(tests, resizing_keeps_the_receives);
    tcase_add_test(tests, a_tag_on_a_shared_queue_takes_no_receives_of_its_own);
}
