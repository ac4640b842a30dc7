/* Remote access is exact: a request that is not allowed touches no byte (5.5.1, 8.3, 8.8.4). */
#include "rig/peer.h"

#include <errno.h>
#include <pthread.h>

enum {
    INVALID_REQUEST = 0x61,
    ADDRESS_INVALID = 0x62,
    START = 1024, /* of `region`, with memory on both sides */
    SIZE = 1024,
};

enum operation {
    WRITE,
    READ,
    ATOMIC,
    OPERATIONS,
};

static const uint32_t rights[] = {IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_READ,
                                  IBV_ACCESS_REMOTE_ATOMIC};
static struct mroce_region region, window;

static void start_with_region(uint32_t access)
{
    start(IBV_QPT_RC);
    node_register(&node, &region, START, SIZE, access);
    peer.key = region.key;
}

static void play_8_bytes(enum operation operation, uint64_t offset, uint16_t serial)
{
    if (operation == ATOMIC)
        play_data(0xd4, atomic_eth(offset, 1, 0), .fsn = serial, .msn = serial);
    else if (operation == READ)
        play_data(0xcc, reth(offset, 8, ""), .fsn = serial, .msn = serial);
    else
        play_data(0xc6, reth(offset, 8, "11*8"), .fsn = serial, .msn = serial);
}

static void expect_access_error(uint16_t serial)
{
    expect_nak(ADDRESS_INVALID, serial, serial);
    ck_assert(!take_data());
    ck_assert_int_eq(qp->event, IBV_EVENT_QP_ACCESS_ERR);
    expect_state(qp, IBV_QPS_ERR);
    expect_count(access_naks_sent, 1);
}

static void expect_refusal(enum operation operation, uint64_t offset)
{
    play_8_bytes(operation, offset, 0);
    expect_access_error(0);
    expect_memory_untouched();
}

START_TEST(one_right_reaches_the_first_and_last_bytes)
{
    start_with_region(rights[_i]);
    play_8_bytes(_i, START, 0);
    expect_ack(0, 0);
    play_8_bytes(_i, START + SIZE - 8, 1);
    expect_ack(1, 1);
}
END_TEST

START_TEST(a_wrong_key_is_refused)
{
    start_with_region(FULL_ACCESS);
    peer.key ^= _i < OPERATIONS ? 0x1 : 0x80000000;
    expect_refusal(_i % OPERATIONS, START);
}
END_TEST

START_TEST(another_protection_domain_is_refused)
{
    static struct ibv_pd other;

    start_with_region(FULL_ACCESS);
    region.pd = &other;
    expect_refusal(_i, START);
}
END_TEST

START_TEST(a_right_that_the_region_lacks_is_refused)
{
    start_with_region(FULL_ACCESS & ~rights[_i]);
    expect_refusal(_i, START);
}
END_TEST

START_TEST(a_right_that_the_qp_lacks_is_refused)
{
    node.attr.qp_access_flags &= ~rights[_i];
    start_with_region(FULL_ACCESS);
    expect_refusal(_i, START);
}
END_TEST

START_TEST(an_address_outside_the_region_is_refused)
{
    static const uint64_t offsets[] = {START - 8, START + SIZE, -8ULL - BASE /* wraps to 0 */};

    start_with_region(FULL_ACCESS);
    expect_refusal(_i % OPERATIONS, offsets[_i / OPERATIONS]);
}
END_TEST

START_TEST(a_write_that_would_end_outside_is_refused_from_its_first_packet)
{
    start_with_region(FULL_ACCESS);
    play_data(0xc6, reth(START, SIZE + 1, "11*256"), .fsn = 0);
    expect_access_error(0);
    expect_memory_untouched();
}
END_TEST

static const struct {
    uint8_t opcode;
    uint16_t posn;
    uint32_t length;
    const char *rest;
} misfits[] = {
    {0xc6, 2, 2 * MTU, "11*256"},      /* past the message */
    {0xc6, 0xffff, MTU, "11*256"},     /* far past it */
    {0xc6, 0, 8, "11*12"},             /* too long */
    {0xc6, 0, 8, "11*4"},              /* too short */
    {0xc6, 0, 2 * MTU, "11*512"},      /* beyond the MTU */
    {0xc2, 0, 2 * MTU, "00*4 11*256"}, /* an immediate before the end */
    {0xc7, 0, MTU, "11*256"},          /* none at the end */
};

START_TEST(a_packet_that_does_not_fit_its_write_is_refused)
{
    start_with_region(FULL_ACCESS);
    post_receive(qp, 1, 0, 0);
    play_data(misfits[_i].opcode, reth(START, misfits[_i].length, misfits[_i].rest),
              .posn = misfits[_i].posn);
    expect_nak(INVALID_REQUEST, 0, 0);
    expect_memory_untouched();
}
END_TEST

START_TEST(a_reth_that_changes_within_a_message_is_refused)
{
    start_with_region(FULL_ACCESS);
    play_data(0xc6, reth(START, 3 * MTU, "00*256"), .fsn = 0);
    expect_ack(0, NONE);
    if (_i == 0)
        peer.key = node.region.key;
    play_data(_i == 3 ? 0xc0 : 0xc6,
              _i == 3 ? "11*256" : reth(START + (_i == 1), 3 * MTU + (_i == 2), "11*256"), .fsn = 1,
              .posn = 1);
    expect_nak(INVALID_REQUEST, 1, 0);
    expect_memory_untouched();
}
END_TEST

START_TEST(a_region_deregistered_in_mid_write_gets_no_more)
{
    start_with_region(FULL_ACCESS);
    play_data(0xc6, reth(START, 2 * MTU, "00*256"), .fsn = 0);
    expect_ack(0, NONE);
    require_ok(mroce_regions_remove(&node.regions, &region));
    play_data(0xc6, reth(START, 2 * MTU, "11*256"), .fsn = 1, .posn = 1);
    expect_nak(ADDRESS_INVALID, 1, 0);
    expect_memory_untouched();
}
END_TEST

START_TEST(a_region_deregistered_while_a_request_waits_is_not_touched)
{
    start_with_region(FULL_ACCESS);
    play_8_bytes(_i, START, 1);
    expect_sack(NONE, 0x2, 1);
    require_ok(mroce_regions_remove(&node.regions, &region));
    peer.key = node.region.key;
    play_data(0xc6, reth(0, 4, "00*4"), .fsn = 0);
    if (_i == WRITE) {
        /* An ack of FSN 0 would let the requester complete a write that never landed. */
        expect_nak(ADDRESS_INVALID, 0, 1);
        expect_silence();
        play_data(0xc6, reth(0, 4, "11*4"), .fsn = 0);
        expect_nak(ADDRESS_INVALID, 0, 1);
    } else {
        expect_nak(ADDRESS_INVALID, 1, 1);
        expect_ack(1, 0);
    }
    expect_silence();
    expect_state(qp, IBV_QPS_ERR);
    expect_memory_untouched();
}
END_TEST

/* As much of the response has left as QWND allows, and none of it is acked. */
static void deregister_after_answering_a_read(void)
{
    start_with_region(FULL_ACCESS);
    play_data(0xcc, reth(START, SIZE, ""), .fsn = 0);
    discard_packets();
    require_ok(mroce_regions_remove(&node.regions, &region));
}

START_TEST(a_region_deregistered_in_mid_read_is_read_no_more)
{
    node.profile.initial_qwnd = 1;
    deregister_after_answering_a_read();
    play_ack(0);
    expect_access_error(0);
}
END_TEST

START_TEST(a_region_may_go_once_read_though_the_ack_was_lost)
{
    deregister_after_answering_a_read();
    pass_time(100 * MS);
    expect_silence();
    expect_state(qp, IBV_QPS_RTS);
}
END_TEST

START_TEST(the_nak_of_a_read_under_way_echoes_no_old_timestamp)
{
    node.profile.initial_qwnd = 1;
    deregister_after_answering_a_read();
    play_ack(0);
    expect("d1000000 P Q 00 00 0000 0000 62 00 0000 .... 0000 0000 00000000");
}
END_TEST

START_TEST(a_receive_buffer_that_is_deregistered_gets_no_more)
{
    start(IBV_QPT_RC);
    post_receive(qp, 1, 0, SIZE);
    play_data(0xc0, "00*256", .fsn = 0);
    require_ok(mroce_regions_remove(&node.regions, &node.region));
    play_data(0xc4, "11*4", .fsn = 1, .posn = 1);
    expect_completion(&qp->receives, 1, IBV_WC_LOC_PROT_ERR);
    expect_memory_untouched();
}
END_TEST

START_TEST(an_empty_read_needs_no_key_and_no_right)
{
    node.attr.qp_access_flags = 0;
    start(IBV_QPT_RC);
    peer.key = 0;
    play_data(0xcc, reth(0, 0, ""), .fsn = 0);
    expect_data(0xcf, "", .fsn = 0);
}
END_TEST

START_TEST(a_read_response_leaks_nothing_in_its_padding)
{
    start(IBV_QPT_RC);
    memset(node.memory, 0x11, 8);
    play_data(0xcc, reth(0, 5, ""), .fsn = 0);
    expect_data(0xcf, "11*5 00*3", .pad = 3);
}
END_TEST

static void post_bind(enum mroce_region_kind kind, uint32_t length, unsigned access)
{
    struct ibv_mr mr = {.lkey = region.key, .rkey = region.key};

    window = (struct mroce_region){.kind = kind, .pd = &node.pd};
    require_ok(mroce_regions_add(&node.regions, &window));
    struct ibv_mw mw = {.rkey = window.key,
                        .type = kind == MROCE_REGION_WINDOW_1 ? IBV_MW_TYPE_1 : IBV_MW_TYPE_2};
    peer.key = ibv_inc_rkey(window.key);
    struct ibv_send_wr wr = {.opcode = IBV_WR_BIND_MW,
                             .send_flags = IBV_SEND_SIGNALED,
                             .bind_mw = {&mw, peer.key, {&mr, BASE + START + 8, length, access}}};
    require_ok(try_post_wr(qp, &wr));
    settle();
}

static void start_with_window(enum mroce_region_kind kind)
{
    start_with_region(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    post_bind(kind, 8, IBV_ACCESS_REMOTE_WRITE);
    ck_assert_int_eq(expect_sent(0).opcode, IBV_WC_BIND_MW);
}

START_TEST(a_window_opens_just_its_range)
{
    start_with_window(_i);
    play_8_bytes(WRITE, START + 8, 0);
    expect_ack(0, 0);
    play_8_bytes(WRITE, START + 9, 1);
    expect_access_error(1);
    expect_memory(START, "00*8 11*8 00*8");
    ck_assert_int_eq(mroce_regions_remove(&node.regions, &region), EBUSY);
    require_ok(mroce_regions_remove(&node.regions, &window));
    require_ok(mroce_regions_remove(&node.regions, &region));
}
END_TEST

START_TEST(a_type_2_window_serves_only_the_qp_that_bound_it)
{
    start_with_window(MROCE_REGION_WINDOW_2);
    start(IBV_QPT_RC);
    peer.key = window.key;
    expect_refusal(WRITE, START + 8);
}
END_TEST

START_TEST(a_window_is_no_lkey)
{
    start_with_window(MROCE_REGION_WINDOW_2);
    post(qp, IBV_WR_SEND, 1, .offset = START + 8, .length = 8, .lkey = window.key);
    expect_completion(&qp->sends, 1, IBV_WC_LOC_PROT_ERR);
}
END_TEST

START_TEST(a_bind_beyond_what_the_region_allows_fails)
{
    static const uint32_t accesses[] = {IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_MW_BIND, FULL_ACCESS};

    start_with_region(accesses[_i]);
    post_bind(MROCE_REGION_WINDOW_2, _i == 2 ? SIZE : 8, IBV_ACCESS_REMOTE_WRITE);
    expect_completion(&qp->sends, 0, IBV_WC_MW_BIND_ERR);
}
END_TEST

START_TEST(a_local_invalidate_closes_a_window_and_takes_no_msn)
{
    start_with_window(MROCE_REGION_WINDOW_2);
    post(qp, IBV_WR_LOCAL_INV, 1, .immediate = peer.key);
    post_packets(2, 1);
    ck_assert_int_eq(expect_sent(1).opcode, IBV_WC_LOCAL_INV);
    expect_data(0xc6, "~", .fsn = 0, .msn = 0);
    play_ack(0);
    expect_sent(2);
    expect_refusal(WRITE, START + 8);
}
END_TEST

START_TEST(a_send_with_invalidate_closes_a_window_as_it_completes)
{
    start_with_window(MROCE_REGION_WINDOW_2);
    post_receive(qp, 1, 0, 8);
    play_data(0xc3, "K 22*4", .fsn = 1, .msn = 1);
    play_8_bytes(WRITE, START + 8, 0);
    struct ibv_wc wc = expect_received(1);
    ck_assert_uint_eq(wc.wc_flags, IBV_WC_WITH_INV);
    ck_assert_uint_eq(wc.invalidated_rkey, peer.key);
    expect_memory(START + 8, "11*8");
    discard_packets();
    play_8_bytes(WRITE, START + 8, 2);
    expect_access_error(2);
}
END_TEST

START_TEST(only_a_type_2_window_can_be_invalidated_remotely)
{
    struct ibv_wc wc;

    start_with_window(MROCE_REGION_WINDOW_1);
    peer.key = _i ? window.key : region.key;
    post_receive(qp, 1, 0, 8);
    play_data(0xc3, "K 22*4", .fsn = 0);
    expect_nak(ADDRESS_INVALID, 0, 0);
    ck_assert(take_completion(&qp->receives, &wc));
    ck_assert_int_ne(wc.status, IBV_WC_SUCCESS);
    ck_assert_ptr_nonnull(mroce_regions_find(&node.regions, peer.key));
}
END_TEST

static void *bind_again_and_again(void *own)
{
    const struct mroce_region *own_window = own;
    const struct ibv_mw_bind_info range = {.addr = BASE + START, .length = 8};

    for (int i = 0; i < 500000; i++)
        require(mroce_regions_bind(&node.regions, &node.pd, 0, own_window->key, region.key, &range),
                "no bind");
    return NULL;
}

START_TEST(lanes_may_bind_windows_to_one_region_at_once)
{
    struct mroce_region windows[2];
    pthread_t lane;

    start_with_region(FULL_ACCESS);
    for (int i = 0; i < 2; i++) {
        windows[i] = (struct mroce_region){.kind = MROCE_REGION_WINDOW_1, .pd = &node.pd};
        require_ok(mroce_regions_add(&node.regions, &windows[i]));
    }
    require_ok(pthread_create(&lane, NULL, bind_again_and_again, &windows[0]));
    bind_again_and_again(&windows[1]);
    require_ok(pthread_join(lane, NULL));
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(mroce_regions_remove(&node.regions, &region), EBUSY);
        require_ok(mroce_regions_remove(&node.regions, &windows[i]));
    }
    require_ok(mroce_regions_remove(&node.regions, &region));
}
END_TEST

START_TEST(a_bind_to_nothing_revokes_a_type_1_window_and_a_bound_type_2_cannot_move)
{
    const struct ibv_mw_bind_info range = {.addr = BASE + START, .length = _i ? 8 : 0};

    start_with_window(_i ? MROCE_REGION_WINDOW_2 : MROCE_REGION_WINDOW_1);
    ck_assert_int_eq(
        mroce_regions_bind(&node.regions, &node.pd, peer.q, peer.key, region.key, &range), !_i);
    expect_refusal(WRITE, _i ? START : START + 8);
}
END_TEST

void add_tests(TCase *tests)
{
    add_peer_fixture(tests);
    tcase_add_loop_test(tests, one_right_reaches_the_first_and_last_bytes, 0, OPERATIONS);
    tcase_add_loop_test(tests, a_wrong_key_is_refused, 0, 2 * OPERATIONS);
    tcase_add_loop_test(tests, another_protection_domain_is_refused, 0, OPERATIONS);
    tcase_add_loop_test(tests, a_right_that_the_region_lacks_is_refused, 0, OPERATIONS);
    tcase_add_loop_test(tests, a_right_that_the_qp_lacks_is_refused, 0, OPERATIONS);
    tcase_add_loop_test(tests, an_address_outside_the_region_is_refused, 0, 3 * OPERATIONS);
    tcase_add_test(tests, a_write_that_would_end_outside_is_refused_from_its_first_packet);
    tcase_add_loop_test(tests, a_packet_that_does_not_fit_its_write_is_refused, 0,
                        MROCE_COUNT_OF(misfits));
    tcase_add_loop_test(tests, a_reth_that_changes_within_a_message_is_refused, 0, 4);
    tcase_add_test(tests, a_region_deregistered_in_mid_write_gets_no_more);
    tcase_add_loop_test(tests, a_region_deregistered_while_a_request_waits_is_not_touched, 0,
                        OPERATIONS);
    tcase_add_test(tests, a_region_deregistered_in_mid_read_is_read_no_more);
    tcase_add_test(tests, a_region_may_go_once_read_though_the_ack_was_lost);
    tcase_add_test(tests, the_nak_of_a_read_under_way_echoes_no_old_timestamp);
    tcase_add_test(tests, a_receive_buffer_that_is_deregistered_gets_no_more);
    tcase_add_test(tests, an_empty_read_needs_no_key_and_no_right);
    tcase_add_test(tests, a_read_response_leaks_nothing_in_its_padding);
    tcase_add_loop_test(tests, a_window_opens_just_its_range, MROCE_REGION_WINDOW_1,
                        MROCE_REGION_WINDOW_2 + 1);
    tcase_add_test(tests, a_type_2_window_serves_only_the_qp_that_bound_it);
    tcase_add_test(tests, a_window_is_no_lkey);
    tcase_add_loop_test(tests, a_bind_beyond_what_the_region_allows_fails, 0, 3);
    tcase_add_test(tests, a_local_invalidate_closes_a_window_and_takes_no_msn);
    tcase_add_test(tests, a_send_with_invalidate_closes_a_window_as_it_completes);
    tcase_add_loop_test(tests, only_a_type_2_window_can_be_invalidated_remotely, 0, 2);
    tcase_add_test(tests, lanes_may_bind_windows_to_one_region_at_once);
    tcase_add_loop_test(
        tests, a_bind_to_nothing_revokes_a_type_1_window_and_a_bound_type_2_cannot_move, 0, 2);
}
