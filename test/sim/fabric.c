/* Links, switches and topologies, with bare frames and no transport. */
#include "sim/fabric.h"
#include "sim/scenario.h"
#include "support/unit.h"
#include "wire/random.h"

enum {
    LENGTH = 976,       /* 1,000 bytes on the wire, */
    FRAME_TIME = 20000, /* which take this many picoseconds at 400 Gbit/s */
    ONE_WAY = 5000000,  /* in the cables */
    MILLISECOND = 1000000000,
    MAX_ARRIVALS = 4096,
};

static struct mroce_sim_scenario scenario;
static struct mroce_sim_fabric fabric;
static struct arrival {
    uint64_t time;
    unsigned host;
    bool urgent, marked;
} arrivals[MAX_ARRIVALS];
static unsigned arrival_count;

static void record(struct mroce_sim_node *node, struct mroce_sim_frame *frame)
{
    struct mroce_arrival headers;
    struct mroce_address destination;
    ptrdiff_t socket = (struct mroce_sim_socket *)node - fabric.sockets;

    ck_assert(mroce_envelope_read(frame->bytes, frame->length, MROCE_ENCAP_UDP, MROCE_UDP_PORT,
                                  &headers, &destination));
    arrivals[arrival_count++] = (struct arrival){
        fabric.world.clock.now, (unsigned)socket / scenario.network.planes, frame->urgent,
        (headers.marks.traffic_class & MROCE_ECN_MASK) == MROCE_ECN_CE};
    mroce_sim_frame_free(&fabric.world.pool, frame);
}

static void build(const char *const *assignments)
{
    char error[MROCE_ERROR_SIZE];

    mroce_sim_scenario_init(&scenario);
    for (; *assignments; assignments++)
        ck_assert_msg(mroce_sim_scenario_assign(&scenario, *assignments, error), "%s", error);
    ck_assert(mroce_sim_fabric_init(&fabric, &scenario.network, LENGTH, 0, 1));
    for (unsigned i = 0; i < scenario.network.hosts * scenario.network.planes; i++)
        fabric.sockets[i].node.accept = record;
}

#define BUILD(...) build((const char *const[]){__VA_ARGS__, NULL})

static void send_frame(unsigned from, unsigned to, uint32_t hash, bool urgent)
{
    const struct mroce_endpoints endpoints = {.udp_port = MROCE_UDP_PORT};
    struct mroce_sim_port *out = mroce_sim_fabric_socket(&fabric, from, 0)->out;
    struct mroce_envelope envelope;
    uint8_t bytes[LENGTH] = {};

    mroce_envelope_prepare(&envelope, &endpoints);
    mroce_envelope_open(&envelope, bytes);
    mroce_envelope_close(&envelope, bytes, LENGTH - envelope.size,
                         (struct mroce_marks){.traffic_class = MROCE_ECN_ECT0});
    struct mroce_sim_frame *frame = mroce_sim_frame_new(&fabric.world.pool, bytes, LENGTH);
    frame->host = (uint16_t)to;
    frame->hash = hash;
    frame->urgent = urgent;
    mroce_sim_port_update(out);
    mroce_sim_port_send(out, frame);
}

static void send_burst(unsigned from, unsigned to, unsigned count)
{
    while (count--)
        send_frame(from, to, 0, false);
}

static void run_until(uint64_t time)
{
    while (mroce_sim_clock_advance(&fabric.world.clock, time))
        continue;
}

static void free_fabric(void)
{
    mroce_sim_fabric_free(&fabric);
}

static unsigned busy_uplinks(void)
{
    const struct mroce_sim_trunk *trunk = &fabric.switches[0].after;
    unsigned count = 0;

    for (unsigned i = 0; i < trunk->count; i++)
        count += trunk->ports[i].idle_from > 0;
    return count;
}

START_TEST(frames_take_the_cables_and_each_hop_in_turn)
{
    BUILD("hosts=2");
    send_burst(1, 0, 3);
    run_until(MILLISECOND);
    ck_assert_uint_eq(arrival_count, 3);
    for (unsigned i = 0; i < 3; i++)
        ck_assert_uint_eq(arrivals[i].time, ONE_WAY + (2 + i) * FRAME_TIME);
}
END_TEST

START_TEST(an_ack_waits_only_for_the_frame_being_sent)
{
    BUILD("hosts=2");
    send_burst(1, 0, 10);
    run_until(2 * FRAME_TIME + 1);
    send_frame(1, 0, 0, true);
    run_until(MILLISECOND);
    ck_assert(arrivals[3].urgent);
    ck_assert_uint_eq(arrivals[10].time, ONE_WAY + 12 * FRAME_TIME);
}
END_TEST

START_TEST(a_full_buffer_drops_and_the_link_stays_busy)
{
    BUILD("hosts=3", "buffer=97600", "ecn=off");
    send_burst(1, 0, 300);
    send_burst(2, 0, 300);
    run_until(MILLISECOND);
    /* 300 leave while they come, and the buffer holds 100 more. */
    ck_assert_uint_eq(arrival_count, 400);
    ck_assert_uint_eq(fabric.world.traffic.drops, 200);
    ck_assert_uint_eq(fabric.world.traffic.marks, 0);
    ck_assert_uint_eq(arrivals[399].time, ONE_WAY + 401 * FRAME_TIME);
}
END_TEST

START_TEST(marking_ramps_between_the_thresholds)
{
    unsigned marked[3] = {};

    BUILD("hosts=3", "ecn_min=292800", "ecn_max=585600");
    send_burst(1, 0, 900);
    send_burst(2, 0, 900);
    run_until(MILLISECOND);
    /* The queue grows by a frame for every two, and the thresholds are 300 and 600 frames. */
    for (unsigned i = 0; i < 1800; i++)
        marked[i / 600] += arrivals[i].marked;
    ck_assert_uint_eq(marked[0], 0);
    ck_assert_double_eq_tol(marked[1], 300, 40);
    ck_assert_uint_eq(marked[2], 600);
}
END_TEST

START_TEST(a_flow_keeps_to_one_spine_and_many_use_all)
{
    BUILD("topology=leaf-spine", "hosts=16", "hosts_per_leaf=8", "oversubscription=2");
    send_burst(0, 15, 100);
    run_until(MILLISECOND);
    ck_assert_uint_eq(busy_uplinks(), 1);
    ck_assert_uint_eq(arrivals[0].host, 15);
    ck_assert_uint_eq(arrivals[0].time, ONE_WAY + 4 * FRAME_TIME);
    for (uint32_t hash = 0; hash < 100; hash++)
        send_frame(0, 15, hash, false);
    run_until(2ULL * MILLISECOND);
    ck_assert_uint_eq(busy_uplinks(), 4);
}
END_TEST

START_TEST(spraying_spreads_one_flow)
{
    BUILD("topology=leaf-spine", "hosts=16", "hosts_per_leaf=8", "spray=on");
    send_burst(0, 15, 200);
    run_until(MILLISECOND);
    ck_assert_uint_eq(busy_uplinks(), 8);
}
END_TEST

START_TEST(leaves_avoid_a_spine_that_is_down_but_not_a_dead_one)
{
    BUILD("topology=leaf-spine", "hosts=4", "hosts_per_leaf=2",
          _i ? "events=0 dead spine 1" : "events=0 down spine 1");
    mroce_sim_fabric_apply(&fabric, &scenario.network.changes.at[0]);
    for (uint32_t hash = 0; hash < 1000; hash++)
        send_frame(0, 3, hash, false);
    run_until(MILLISECOND);
    ck_assert_double_eq_tol(arrival_count, _i ? 500 : 1000, _i ? 60 : 0.5);
    ck_assert_uint_eq(fabric.world.traffic.losses, 1000 - arrival_count);
}
END_TEST

START_TEST(loss_is_drawn_once_on_the_way)
{
    BUILD("topology=leaf-spine", "hosts=32", "events=0 loss 25% plane 0");
    mroce_sim_fabric_apply(&fabric, &scenario.network.changes.at[0]);
    send_burst(0, 31, 4000);
    run_until(MILLISECOND);
    ck_assert_double_eq_tol(arrival_count, 3000, 100);
}
END_TEST

START_TEST(sites_lie_in_a_line)
{
    uint32_t cuts[MROCE_SIM_MAX_ROUTE];

    BUILD("topology=sites", "hosts=4", "site_hosts=2,1,1", "long_haul=1ms,2ms",
          "long_haul_gbps=100");
    send_burst(3, 1, 1);
    run_until(4ULL * MILLISECOND);
    ck_assert_uint_eq(arrivals[0].host, 1);
    ck_assert_uint_eq(arrivals[0].time, 3ULL * MILLISECOND + ONE_WAY + (2 + 2 * 4) * FRAME_TIME);
    ck_assert_uint_eq(mroce_sim_fabric_route(&fabric, 3, 1, cuts), 4);
    ck_assert_double_eq(fabric.cut_gbps[cuts[0]], 400);
    ck_assert_double_eq(fabric.cut_gbps[cuts[1]], 100);
}
END_TEST

START_TEST(a_frame_comes_back_whole_wherever_it_has_a_nonzero_byte)
{
    BUILD("hosts=2");
    for (size_t at = 0; at < LENGTH; at++) {
        uint8_t bytes[LENGTH] = {};
        uint8_t room[LENGTH];

        bytes[at] = 1;
        memset(room, 0xff, sizeof(room));
        struct mroce_sim_frame *frame = mroce_sim_frame_new(&fabric.world.pool, bytes, LENGTH);
        ck_assert_mem_eq(mroce_sim_frame_bytes(frame, room), bytes, LENGTH);
        mroce_sim_frame_free(&fabric.world.pool, frame);
    }
}
END_TEST

static void check_due(void *due)
{
    ck_assert_uint_eq(fabric.world.clock.now, *(uint64_t *)due);
    arrival_count++;
}

START_TEST(each_event_fires_once_at_the_soonest_time_asked)
{
    enum {
        EVENTS = 200
    };
    struct mroce_sim_event events[EVENTS];
    uint64_t due[EVENTS];
    uint64_t random = 1;

    BUILD("hosts=200");
    for (unsigned i = 0; i < EVENTS; i++) {
        events[i] = (struct mroce_sim_event){.fire = check_due, .owner = &due[i]};
        due[i] = MROCE_SIM_NEVER;
    }
    for (unsigned i = 0; i < 3 * EVENTS; i++) {
        uint64_t time = mroce_random(&random) % 1000;

        mroce_sim_clock_schedule(&fabric.world.clock, &events[i % EVENTS], time);
        due[i % EVENTS] = MROCE_MIN(due[i % EVENTS], time);
    }
    for (uint64_t before = 0; mroce_sim_clock_advance(&fabric.world.clock, 1000);) {
        ck_assert_uint_ge(fabric.world.clock.now, before);
        before = fabric.world.clock.now;
    }
    ck_assert_uint_eq(arrival_count, EVENTS);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, free_fabric);
    tcase_add_test(tests, frames_take_the_cables_and_each_hop_in_turn);
    tcase_add_test(tests, an_ack_waits_only_for_the_frame_being_sent);
    tcase_add_test(tests, a_full_buffer_drops_and_the_link_stays_busy);
    tcase_add_test(tests, marking_ramps_between_the_thresholds);
    tcase_add_test(tests, a_flow_keeps_to_one_spine_and_many_use_all);
    tcase_add_test(tests, spraying_spreads_one_flow);
    tcase_add_loop_test(tests, leaves_avoid_a_spine_that_is_down_but_not_a_dead_one, 0, 2);
    tcase_add_test(tests, loss_is_drawn_once_on_the_way);
    tcase_add_test(tests, sites_lie_in_a_line);
    tcase_add_test(tests, a_frame_comes_back_whole_wherever_it_has_a_nonzero_byte);
    tcase_add_test(tests, each_event_fires_once_at_the_soonest_time_asked);
}
