/* Which acks the node takes, and the six grounds for discarding one (4.2.3, 8.5). */
#include "rig/peer.h"

#include <errno.h>

/* FSNs and MSNs 0 to 3 go out, and 0 and 1 are acked. */
static void send_four(void)
{
    start(IBV_QPT_RC);
    for (unsigned id = 0; id < 4; id++)
        post_packets(id, 1);
    expect_fsns("0 1 2 3");
    play("d1000000 Q P 00 00 0001 0001 00 00 0001 0000 0000 0000 T");
    expect_sent(0);
    expect_sent(1);
}

/* Each discarded ack carries 15 marks and a rate hint, which must not be applied either. */
static void expect_nothing_applied(void)
{
    expect_no_completion();
    ck_assert_uint_eq(flow_status(qp, 0).una, 2);
    ck_assert_uint_eq(qp_status(qp).srtt_ns, US);
    ck_assert_uint_eq(qp_status(qp).rate_hint_gbps, 0);
    expect_count(qps.marks_reported, 0);
    expect_state(qp, IBV_QPS_RTS);
}

START_TEST(an_ack_with_a_max_fsn_before_una_is_stale)
{
    send_four();
    play("d1000000 Q P 0f 00 0001 0001 00 00 0001 0000 0000 0001 T");
    expect_nothing_applied();
}
END_TEST

START_TEST(an_ack_of_a_cumulative_fsn_never_sent_is_discarded)
{
    send_four();
    play("d1000000 Q P 0f 00 0004 0004 00 00 0001 0000 0000 0001 T");
    expect_nothing_applied();
    expect_count(qps.acks_beyond_sent, 1);
}
END_TEST

START_TEST(an_ack_of_a_max_fsn_never_sent_is_discarded)
{
    send_four();
    play("d1000000 Q P 0f 00 0002 0004 01 00 0001 0000 0000 0001 T 00000002 00*28");
    expect_nothing_applied();
    expect_count(qps.acks_beyond_sent, 1);
}
END_TEST

START_TEST(an_ack_of_a_cdmsn_never_sent_is_discarded)
{
    send_four();
    play("d1000000 Q P 0f 00 0003 0003 00 00 0004 0000 0000 0001 T");
    expect_nothing_applied();
    expect_count(qps.acks_beyond_msn, 1);
}
END_TEST

START_TEST(an_ack_with_its_max_fsn_before_its_cumulative_fsn_is_discarded)
{
    send_four();
    play("d1000000 Q P 0f 00 0003 0002 00 00 0001 0000 0000 0001 T");
    expect_nothing_applied();
    expect_count(qps.acks_inverted, 1);
}
END_TEST

START_TEST(an_ack_older_than_twice_the_maximum_rto_is_discarded)
{
    send_four();
    peer.timestamp -= 2 * node.profile.rto_max_ns;
    play("d1000000 Q P 0f 00 0003 0003 00 00 0001 0000 0000 0001 T");
    expect_nothing_applied();
    expect_count(qps.acks_too_old, 1);
}
END_TEST

START_TEST(the_strict_rule_discards_an_ack_older_than_max_ack_age)
{
    node.profile.strict_ack_age = true;
    send_four();
    pass_time(100 * US); /* 64 x (1 us + 0.5 us) is 96 us */
    play("d1000000 Q P 0f 00 0003 0003 00 00 0001 0000 0000 0001 T");
    expect_nothing_applied();
    expect_count(qps.acks_too_old, 1);
}
END_TEST

START_TEST(by_default_a_jump_in_delay_discards_no_ack)
{
    send_four();
    pass_time(500 * US);
    play_ack(3);
    expect_sent(2);
    expect_sent(3);
}
END_TEST

START_TEST(an_ack_from_before_the_flow_wrapped_is_discarded)
{
    start(IBV_QPT_RC);
    post_packets(0, 1);
    ck_assert(take_data());
    uint32_t first_timestamp = peer.timestamp;
    play_ack(0);
    for (unsigned sent = 1; sent <= 65536; sent += 16) {
        post(qp, IBV_WR_RDMA_WRITE, .length = 16 * MTU);
        while (take_data() && sent + 16 <= 65536) {
            if (STAILQ_EMPTY(&node.outbox))
                play_ack((uint16_t)taken_fsn());
        }
    }
    discard_packets();
    uint16_t una = flow_status(qp, 0).una;
    peer.timestamp = first_timestamp;
    play_ack(una);
    ck_assert_uint_eq(flow_status(qp, 0).una, una);
    expect_count(qps.acks_too_old, 1);
}
END_TEST

START_TEST(an_ack_from_before_a_reset_is_discarded)
{
    send_four();
    set_state(qp, IBV_QPS_RESET);
    connect_to_peer();
    post_packets(4, 1);
    play_ack(0);
    expect_no_completion();
    expect_count(qps.acks_too_old, 1);
}
END_TEST

START_TEST(the_cdmsn_of_a_tag_that_the_node_lacks_is_not_checked)
{
    send_four();
    play("d1000000 Q P 00 07 0002 0002 00 00 1234 0000 0000 0000 T");
    expect_sent(2);
}
END_TEST

START_TEST(an_abbreviated_vector_is_used)
{
    send_four();
    play("d1000000 Q P 00 00 0001 0003 01 00 0001 0000 0000 0000 T 00000002");
    expect_fsns("R2");
}
END_TEST

START_TEST(a_vector_may_have_its_first_bit_set)
{
    send_four();
    play_sack(1, 0x3, 3);
    expect_sent(2);
    expect_sent(3);
    expect_silence();
}
END_TEST

START_TEST(a_brnr_without_its_vectors_still_acks_cumulatively)
{
    send_four();
    play("d1000000 Q P 00 00 0002 0003 41 00 0001 0000 0000 0000 T ffffffff");
    expect_sent(2);
    expect_no_completion();
    expect_count(qps.brnr_bits_received, 0);
}
END_TEST

START_TEST(a_vector_on_an_in_order_ack_is_ignored)
{
    send_four();
    play("d1ff0000 Q P f0 00 0002 0002 00 ff 0001 0000 ffff 0000 T ff*64");
    expect_sent(2);
    expect_no_completion();
}
END_TEST

START_TEST(bits_beyond_what_was_sent_ack_nothing)
{
    send_four();
    play("d1000000 Q P 00 00 0001 0003 01 00 0001 0000 0000 0000 T fffffffe ff*28");
    post_packets(4, 1);
    expect_fsns("R2 4");
    play_ack(3);
    expect_sent(2);
    expect_sent(3);
    expect_no_completion();
}
END_TEST

START_TEST(an_ack_for_an_unknown_flow_or_from_another_qp_changes_nothing)
{
    send_four();
    play("d1000fff Q P 0f 00 0003 0003 00 00 0001 0000 0000 0001 T");
    play("d1000000 Q 000000a1 0f 00 0003 0003 00 00 0001 0000 0000 0001 T");
    expect_nothing_applied();
    expect_silence();
    expect_count(qps.source_qp_mismatches, 1);
}
END_TEST

/* FSN 0 of flow 0 is never acked; flow 1's ack has a CDMSN before that message, or covering it. */
START_TEST(a_full_send_queue_takes_the_cdmsn_for_a_lost_ack)
{
    const bool covered = _i & 1, as_batch = _i & 2;

    node.profile.tx_flows = 2;
    node.profile.fast_start_burst = node.profile.flow_burst = 1;
    node.tag_attr.cap.max_send_wr = 2;
    start(IBV_QPT_RC);
    for (unsigned flow = 0; flow < 2; flow++) {
        post_packets(flow, 1);
        ck_assert(take_data());
        ck_assert_uint_eq(taken_flow(), flow);
    }
    play("d1000001 Q P 00 00 0000 0000 00 00 %04x 0000 0000 0000 T", covered ? 1 : UINT16_MAX);
    expect_no_completion();

    struct request next = {.opcode = IBV_WR_SEND, .length = 4};
    if (as_batch)
        ck_assert_int_eq(mroce_tag_find_send_room(qp->tag, 2), covered);
    else
        ck_assert_int_eq(try_post(qp, &next), covered ? 0 : ENOMEM);
    for (unsigned id = 0; covered && id < 2; id++)
        expect_sent(id);
    expect_no_completion();
}
END_TEST

void add_tests(TCase *tests)
{
    add_peer_fixture(tests);
    tcase_add_test(tests, an_ack_with_a_max_fsn_before_una_is_stale);
    tcase_add_test(tests, an_ack_of_a_cumulative_fsn_never_sent_is_discarded);
    tcase_add_test(tests, an_ack_of_a_max_fsn_never_sent_is_discarded);
    tcase_add_test(tests, an_ack_of_a_cdmsn_never_sent_is_discarded);
    tcase_add_test(tests, an_ack_with_its_max_fsn_before_its_cumulative_fsn_is_discarded);
    tcase_add_test(tests, an_ack_older_than_twice_the_maximum_rto_is_discarded);
    tcase_add_test(tests, the_strict_rule_discards_an_ack_older_than_max_ack_age);
    tcase_add_test(tests, by_default_a_jump_in_delay_discards_no_ack);
    tcase_add_test(tests, an_ack_from_before_the_flow_wrapped_is_discarded);
    tcase_add_test(tests, an_ack_from_before_a_reset_is_discarded);
    tcase_add_test(tests, the_cdmsn_of_a_tag_that_the_node_lacks_is_not_checked);
    tcase_add_loop_test(tests, a_full_send_queue_takes_the_cdmsn_for_a_lost_ack, 0, 4);
    tcase_add_test(tests, an_abbreviated_vector_is_used);
    tcase_add_test(tests, a_vector_may_have_its_first_bit_set);
    tcase_add_test(tests, a_brnr_without_its_vectors_still_acks_cumulatively);
    tcase_add_test(tests, a_vector_on_an_in_order_ack_is_ignored);
    tcase_add_test(tests, bits_beyond_what_was_sent_ack_nothing);
    tcase_add_test(tests, an_ack_for_an_unknown_flow_or_from_another_qp_changes_nothing);
}
