/* Stations talking to each other. Each test runs over IPv4 and over IPv6. */
#include "net/lan.h"
#include "support/unit.h"
#include "wire/ip.h"

#include <errno.h>

static const struct {
    const char *own, *peer, *router, *far, *group;
} families[] = {
    {"10.0.0.5", "10.0.0.6", "10.0.0.1", "10.9.0.9", "224.0.0.1"},
    {"fd00::5", "fd00::6", "fe80::1", "fd09::9", "ff02::1"},
};

#define NET families[_i]

static void assert_leads_to(struct mroce_ip_route *route, const struct node *node)
{
    struct mroce_ip_route_status status = mroce_ip_route_status(route);

    ck_assert_int_eq(status.state, MROCE_IP_ROUTE_READY);
    ck_assert_mem_eq(&status.mac, &node->mac, sizeof(status.mac));
}

static unsigned state_of(struct mroce_ip_route *route)
{
    return mroce_ip_route_status(route).state;
}

START_TEST(finds_a_neighbour_and_says_so)
{
    struct node *own = lan_settle(5, NET.own, NULL, 0);
    struct node *peer = lan_settle(6, NET.peer, NULL, 0);
    unsigned changes = own->changes;
    struct mroce_ip_route *route = lan_route(own, NET.peer);

    ck_assert_int_eq(state_of(route), MROCE_IP_ROUTE_RESOLVING);
    lan_run(0);
    assert_leads_to(route, peer);
    ck_assert_uint_eq(own->changes, changes + 1);
    ck_assert_ptr_eq(lan_route(own, NET.peer), route);
    assert_leads_to(lan_route(own, NET.own), own);
}
END_TEST

START_TEST(a_route_opened_while_probing_resolves_afterwards)
{
    struct node *peer = lan_settle(6, NET.peer, NULL, 0);
    struct mroce_ip_route *route = lan_route(lan_join(5, NET.own, NULL, 0), NET.peer);

    lan_run(29 * MILLISECOND);
    ck_assert_int_eq(state_of(route), MROCE_IP_ROUTE_RESOLVING);
    lan_run(MILLISECOND);
    assert_leads_to(route, peer);
}
END_TEST

START_TEST(only_addresses_outside_the_prefix_go_by_the_gateway)
{
    struct node *own = lan_settle(5, NET.own, NET.router, 0);
    struct node *peer = lan_settle(6, NET.peer, NULL, 0);
    struct mroce_ip_route *far = lan_route(own, NET.far), *near = lan_route(own, NET.peer);
    struct mroce_ip_route *self = lan_route(own, NET.own);

    lan_run(2 * SECOND);
    ck_assert_int_eq(state_of(far), MROCE_IP_ROUTE_UNREACHABLE);
    struct node *router = lan_settle(1, NET.router, NULL, 0);
    assert_leads_to(far, router);
    assert_leads_to(near, peer);
    assert_leads_to(self, own);
    mroce_station_close_route(own->station, far);
    assert_leads_to(lan_route(own, NET.far), router);
}
END_TEST

START_TEST(a_missing_neighbour_is_given_up_in_a_second_and_then_sought_slowly)
{
    struct node *own = lan_settle(5, NET.own, NULL, 0);
    struct mroce_ip_route *route = lan_route(own, NET.peer);

    lan_run(SECOND);
    ck_assert_int_eq(state_of(route), MROCE_IP_ROUTE_UNREACHABLE);
    unsigned sent = own->sent;
    lan_run(10 * SECOND);
    ck_assert_uint_eq(own->sent, sent + 10);
    mroce_station_close_route(own->station, route);
    lan_run(10 * SECOND);
    ck_assert_uint_eq(own->sent, sent + 10);
}
END_TEST

START_TEST(a_neighbour_ages_without_a_gap_in_service_unless_it_has_gone)
{
    struct node *own = lan_settle(5, NET.own, NULL, 0);
    struct node *peer = lan_settle(6, NET.peer, NULL, 0);
    struct mroce_ip_route *route = lan_route(own, NET.peer);

    lan_run(0);
    unsigned sent = own->sent, changes = own->changes;
    lan_run(300 * SECOND);
    ck_assert_uint_eq(own->sent, sent + 10);
    ck_assert_uint_eq(own->changes, changes);
    lan_leave(peer);
    lan_run(31 * SECOND);
    ck_assert_int_eq(state_of(route), MROCE_IP_ROUTE_UNREACHABLE);
}
END_TEST

START_TEST(a_neighbour_that_returns_with_another_mac_is_followed_at_once)
{
    struct node *own = lan_settle(5, NET.own, NULL, 0);
    struct node *peer = lan_settle(6, NET.peer, NULL, 0);
    struct mroce_ip_route *route = lan_route(own, NET.peer);

    lan_run(0);
    lan_leave(peer);
    assert_leads_to(route, lan_settle(7, NET.peer, NULL, 0));
}
END_TEST

START_TEST(a_closed_route_is_remembered_until_it_ages)
{
    struct node *own = lan_settle(5, NET.own, NULL, 0);
    struct node *peer = lan_settle(6, NET.peer, NULL, 0);
    struct mroce_ip_route *route = lan_route(own, NET.peer);

    lan_run(0);
    mroce_station_close_route(own->station, route);
    route = lan_route(own, NET.peer);
    assert_leads_to(route, peer);
    mroce_station_close_route(own->station, route);
    lan_run(30 * SECOND);
    ck_assert_uint_eq(mroce_station_tick(own->station, lan_now), UINT64_MAX);
    ck_assert_int_eq(state_of(lan_route(own, NET.peer)), MROCE_IP_ROUTE_RESOLVING);
}
END_TEST

START_TEST(vlans_keep_stations_apart)
{
    struct node *own = lan_settle(5, NET.own, NULL, 7);
    struct mroce_ip_route *route = lan_route(own, NET.peer);

    lan_settle(1, NET.peer, NULL, 0);
    lan_settle(2, NET.peer, NULL, 8);
    ck_assert_int_eq(state_of(route), MROCE_IP_ROUTE_RESOLVING);
    assert_leads_to(route, lan_settle(3, NET.peer, NULL, 7));
}
END_TEST

START_TEST(a_newcomer_yields_an_address_that_is_in_use)
{
    struct node *owner = lan_settle(5, NET.own, NULL, 0);
    struct node *newcomer = lan_join(6, NET.own, NULL, 0);
    struct mroce_mac rival;

    lan_run(0);
    ck_assert_int_eq(mroce_station_state(newcomer->station, &rival), MROCE_STATION_CONFLICT);
    ck_assert_mem_eq(&rival, &owner->mac, sizeof(rival));
    unsigned sent = newcomer->sent;
    struct mroce_ip_route *route = lan_route(lan_settle(7, NET.peer, NULL, 0), NET.own);
    lan_run(SECOND);
    assert_leads_to(route, owner);
    ck_assert_uint_eq(newcomer->sent, sent);
}
END_TEST

START_TEST(two_that_probe_for_one_address_do_not_both_get_it)
{
    struct node *first = lan_join(5, NET.own, NULL, 0), *second = lan_join(6, NET.own, NULL, 0);

    lan_run(SECOND);
    ck_assert(mroce_station_state(first->station, NULL) == MROCE_STATION_CONFLICT ||
              mroce_station_state(second->station, NULL) == MROCE_STATION_CONFLICT);
}
END_TEST

START_TEST(refuses_routes_that_cannot_be_and_one_too_many)
{
    struct node *own = lan_settle(5, NET.own, NULL, 0);
    struct mroce_address address;
    unsigned count = 0;

    ck_assert(!lan_route(own, NET.group) && errno == ENETUNREACH);
    ck_assert(!lan_route(own, families[!_i].peer) && errno == ENETUNREACH);
    struct mroce_ip_route *first = lan_route(own, NET.peer);
    mroce_address_parse(NET.far, &address);
    do
        mroce_store16(address.bytes + 14, (uint16_t)count++);
    while (count <= MROCE_STATION_MAX_ROUTES &&
           mroce_station_open_route(own->station, &address, lan_now));
    ck_assert_int_eq(errno, ENOBUFS);
    ck_assert_uint_eq(count, MROCE_STATION_MAX_ROUTES);
    mroce_station_close_route(own->station, first);
    ck_assert_ptr_nonnull(mroce_station_open_route(own->station, &address, lan_now));
}
END_TEST

void add_tests(TCase *tests)
{
    const TTest *all[] = {
        finds_a_neighbour_and_says_so,
        a_route_opened_while_probing_resolves_afterwards,
        only_addresses_outside_the_prefix_go_by_the_gateway,
        a_missing_neighbour_is_given_up_in_a_second_and_then_sought_slowly,
        a_neighbour_ages_without_a_gap_in_service_unless_it_has_gone,
        a_neighbour_that_returns_with_another_mac_is_followed_at_once,
        a_closed_route_is_remembered_until_it_ages,
        vlans_keep_stations_apart,
        a_newcomer_yields_an_address_that_is_in_use,
        two_that_probe_for_one_address_do_not_both_get_it,
        refuses_routes_that_cannot_be_and_one_too_many,
        NULL,
    };

    tcase_add_checked_fixture(tests, NULL, lan_clear);
    for (const TTest **test = all; *test; test++)
        tcase_add_loop_test(tests, *test, 0, MROCE_COUNT_OF(families));
}
