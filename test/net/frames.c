/* One station against frames written out from the RFCs. It is 10.0.0.5 or fd00::5. */
#include "net/lan.h"
#include "support/unit.h"
#include "wire/hex.h"
#include "wire/ip.h"

#include <stdlib.h>

static const char arp_request[] = "ffffffffffff 020000000001 0806 0001080006040001 "
                                  "020000000001 0a000001 000000000000 0a000005";
static const char arp_reply[] = "020000000001 020000000005 0806 0001080006040002 "
                                "020000000005 0a000005 020000000001 0a000001";
static const char tagged_arp_request[] = "ffffffffffff 020000000001 8100a007 0806 0001080006040001 "
                                         "020000000001 0a000001 000000000000 0a000005";
static const char tagged_arp_reply[] = "020000000001 020000000005 81000007 0806 0001080006040002 "
                                       "020000000005 0a000005 020000000001 0a000001";
static const char ping4[] =
    "020000000005 020000000001 0800 4500002100004000400126c60a0900090a000005 "
    "0800a1f81234000168656c6c6f";
static const char pong4[] =
    "020000000001 020000000005 0800 4500002100004000400126c60a0000050a090009 "
    "0000a9f81234000168656c6c6f";
static const char too_big4[] =
    "020000000005 020000000001 0800 4500003800004000400126c00a0000010a000005 "
    "03043294000005dc4500105400004000401100000a0000050a090009c0000ace 10400000";
static const char ping6[] =
    "020000000005 020000000001 86dd 60000000000d3a40 fd090000000000000000000000000009 "
    "fd000000000000000000000000000005 80002f981234000168656c6c6f";
static const char pong6[] =
    "020000000001 020000000005 86dd 60000000000d3a40 fd000000000000000000000000000005 "
    "fd090000000000000000000000000009 81002e981234000168656c6c6f";
static const char too_big6[] =
    "020000000005 020000000001 86dd 6000000000383a40 fd000000000000000000000000000001 "
    "fd000000000000000000000000000005 "
    "0200a701000005dc6000000010401140fd000000000000000000000000000005 "
    "fd090000000000000000000000000009c0000ace10400000";
static const char solicitation[] =
    "3333ff000005 020000000001 86dd 6000000000203aff fd000000000000000000000000000001 "
    "ff0200000000000000000001ff000005 "
    "87007d9100000000fd0000000000000000000000000000050101020000000001";
static const char advertisement[] =
    "020000000001 020000000005 86dd 6000000000203aff fd000000000000000000000000000005 "
    "fd000000000000000000000000000001 "
    "88001c9160000000fd0000000000000000000000000000050201020000000005";
static const char listener_query[] =
    "333300000001 020000000001 86dd 6000000000240001 fe800000000000000000000000000001 "
    "ff020000000000000000000000000001 3a00050200000100 "
    "820056962710000000000000000000000000000000000000027d0000";
static const char listener_report[] =
    "333300000016 020000000005 86dd 6000000000240001 fe80000000000000000000fffe000005 "
    "ff020000000000000000000000000016 3a00050200000100 "
    "8f0071ff0000000104000000ff0200000000000000000001ff000005";

static const struct {
    const char *address;
    uint16_t vlan;
    const char *question, *answer;
} exchanges[] = {
    {"10.0.0.5", 0, arp_request, arp_reply},
    {"10.0.0.5", 7, tagged_arp_request, tagged_arp_reply},
    {"10.0.0.5", 0, ping4, pong4},
    {"fd00::5", 0, solicitation, advertisement},
    {"fd00::5", 0, ping6, pong6},
    {"fd00::5", 0, listener_query, listener_report},
};

enum {
    ARP = 0,
    PING4 = 2,
    SOLICITATION = 3,
    PING6 = 4
};

static struct hex frame_of(const char *text)
{
    struct hex frame = {};

    hex_parse(&frame, text);
    return frame;
}

/* Returns how many frames it sent in return. The copy lets a sanitizer see a read past the end. */
static unsigned feed(struct node *node, struct hex frame)
{
    uint8_t *exact = memcpy(malloc(frame.size), frame.bytes, frame.size);
    unsigned sent = node->sent;

    mroce_station_input(node->station, exact, frame.size, lan_now);
    free(exact);
    return node->sent - sent;
}

static struct node *node_for(int exchange)
{
    return lan_settle(5, exchanges[exchange].address, NULL, exchanges[exchange].vlan);
}

START_TEST(answers_byte_for_byte)
{
    struct node *node = node_for(_i);
    struct hex answer = frame_of(exchanges[_i].answer); /* zero beyond its size, as padding is */

    ck_assert_uint_eq(feed(node, frame_of(exchanges[_i].question)), 1);
    ck_assert_uint_eq(node->last_length, MROCE_MAX(answer.size, 60));
    ck_assert_mem_eq(node->last, answer.bytes, node->last_length);
}
END_TEST

START_TEST(ignores_a_question_that_is_cut_short)
{
    struct node *node = node_for(_i);
    struct hex question = frame_of(exchanges[_i].question);

    while (--question.size)
        ck_assert_uint_eq(feed(node, question), 0);
}
END_TEST

START_TEST(answers_a_flood_at_a_bounded_rate)
{
    struct node *node = node_for(_i);
    struct hex question = frame_of(exchanges[_i].question);
    unsigned answers = 0;

    for (unsigned i = 0; i < 20000; i++)
        answers += feed(node, question);
    ck_assert_uint_le(answers, 5000);
    lan_run(MILLISECOND);
    ck_assert_uint_eq(feed(node, question), 1);
}
END_TEST

static const struct {
    int exchange;
    size_t offset;
    uint8_t value;
} spoilers[] = {
    {ARP, 41, 6},          /* for another address */
    {ARP, 22, 1},          /* from a group's MAC */
    {ARP, 21, 2},          /* a reply */
    {PING4, 5, 6},         /* for another MAC */
    {PING4, 22, 63},       /* a wrong IP checksum */
    {PING4, 44, 0},        /* a wrong ICMP checksum */
    {PING6, 64, 0},        /* a wrong ICMPv6 checksum */
    {SOLICITATION, 21, 64} /* routed here */
};

START_TEST(ignores_a_question_that_is_spoilt)
{
    struct hex question = frame_of(exchanges[spoilers[_i].exchange].question);

    question.bytes[spoilers[_i].offset] = spoilers[_i].value;
    ck_assert_uint_eq(feed(node_for(spoilers[_i].exchange), question), 0);
}
END_TEST

START_TEST(keeps_its_address_when_another_claims_it_later)
{
    struct node *node = node_for(ARP);
    struct hex claim = frame_of(arp_request);

    claim.bytes[31] = 5;
    feed(node, claim);
    ck_assert_int_eq(mroce_station_state(node->station, NULL), MROCE_STATION_READY);
    ck_assert_uint_eq(mroce_ip_route_status(lan_route(node, "10.0.0.5")).mac.bytes[5], 5);
}
END_TEST

START_TEST(reports_a_narrow_path_for_a_minute)
{
    struct node *node = node_for(_i ? PING6 : PING4);
    struct mroce_ip_route *narrow = lan_route(node, _i ? "fd09::9" : "10.9.0.9");
    struct mroce_ip_route *other = lan_route(node, _i ? "fd09::8" : "10.9.0.8");
    struct hex report = frame_of(_i ? too_big6 : too_big4), foreign = report;

    /* With the quoted ports swapped the checksum holds, but the packet is not MetaRoCE. */
    mroce_store32(foreign.bytes + foreign.size - MROCE_UDP_SIZE, 0x0acec000);
    feed(node, foreign);
    ck_assert_uint_eq(mroce_ip_route_status(narrow).path_mtu, 0);
    feed(node, report);
    lan_run(59 * SECOND);
    ck_assert_uint_eq(mroce_ip_route_status(narrow).path_mtu, 1500);
    ck_assert_uint_eq(mroce_ip_route_status(other).path_mtu, 0);
    lan_run(SECOND);
    ck_assert_uint_eq(mroce_ip_route_status(narrow).path_mtu, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, lan_clear);
    tcase_add_loop_test(tests, answers_byte_for_byte, 0, MROCE_COUNT_OF(exchanges));
    tcase_add_loop_test(tests, ignores_a_question_that_is_cut_short, 0, MROCE_COUNT_OF(exchanges));
    tcase_add_loop_test(tests, answers_a_flood_at_a_bounded_rate, 0, MROCE_COUNT_OF(exchanges));
    tcase_add_loop_test(tests, ignores_a_question_that_is_spoilt, 0, MROCE_COUNT_OF(spoilers));
    tcase_add_test(tests, keeps_its_address_when_another_claims_it_later);
    tcase_add_loop_test(tests, reports_a_narrow_path_for_a_minute, 0, 2);
}
