/* The default fabric between NICs of one process. */
#include "drivers/dpdk/node.h"
#include "support/unit.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MANY = 3000, /* several times round every ring */
    LANES = 3,
};

static struct node a, b;

static void open_pair(struct mroce_driver_config config)
{
    node_open(&a, mroce_vdev_open, config);
    node_open(&b, mroce_vdev_open, config);
}

START_TEST(either_end_may_speak_first_in_every_encapsulation)
{
    struct mroce_driver_config config = config_for(NULL);

    for (int round = 0; round < 6; round++) {
        struct node *first = round % 2 ? &a : &b;
        struct node *second = round % 2 ? &b : &a;

        config.encapsulation = round / 2;
        open_pair(config);
        struct stream out = stream_open(first, 0, 0, node_address(second), 0);
        stream_deliver(&out, MANY, first, second);
        struct stream back = stream_open(second, 0, 0, node_address(first), 0);
        back.size = MROCE_MTU_MAX + MROCE_PACKET_OVERHEAD;
        stream_deliver(&back, MANY / 4, second, first);
        stream_close(&out);
        stream_close(&back);
        node_close(first);
        node_close(second);
    }
}
END_TEST

START_TEST(both_ends_at_once_lose_nothing_and_leak_nothing)
{
    unsigned descriptors = 0;

    for (int round = 0; round < 40; round++) {
        open_pair(config_for(NULL));
        struct stream out = stream_open(&a, 0, 0, node_address(&b), 0);
        struct stream back = stream_open(&b, 0, 0, node_address(&a), 0);
        stream_deliver(&out, 1, &a, &b);
        stream_deliver(&back, 1, &b, &a);
        stream_close(&out);
        stream_close(&back);
        node_close(&a);
        node_close(&b);
        if (!round)
            descriptors = count_descriptors();
    }
    while (count_descriptors() > descriptors)
        usleep(1000);
}
END_TEST

START_TEST(a_full_link_pushes_back_and_asks_to_be_flushed)
{
    open_pair(config_for(NULL));
    struct stream streams[] = {stream_open(&a, 0, 0, node_address(&b), 0),
                               stream_open(&b, 0, 0, node_address(&a), 0)};

    for (int i = 0; i < 2; i++) {
        struct node *from = i ? &b : &a;
        struct node *to = i ? &a : &b;

        stream_deliver(&streams[i], 1, from, to);
        while (stream_offer(&streams[i], MANY))
            ck_assert_uint_lt(streams[i].sent, MANY);
        ck_assert_uint_ne(from->lanes[0]->ops->flush(from->lanes[0], 1), UINT64_MAX);
        while (node_poll(to, 0))
            continue;
        ck_assert_uint_eq(from->lanes[0]->ops->flush(from->lanes[0], 1),
                          1); /* there is room again */
        stream_deliver(&streams[i], 0, from, to);
        ck_assert_uint_eq(from->lanes[0]->ops->flush(from->lanes[0], 1), UINT64_MAX);
    }
}
END_TEST

static void expect_interrupts_only_while_armed(struct node *from, struct node *to, unsigned id)
{
    struct stream stream = stream_open(from, 0, 0, node_address(to), id);
    struct mroce_driver *driver = to->lanes[0];

    stream_deliver(&stream, 1, from, to);
    for (int round = 0; round < 4; round++) {
        bool armed = round % 2 == 0;

        ck_assert(driver->ops->arm(driver, armed));
        while (node_is_signalled(to, round ? 0 : 50))
            continue;
        ck_assert_uint_eq(stream_offer(&stream, 1), 1);
        ck_assert_int_eq(node_is_signalled(to, 0), armed);
        ck_assert_uint_eq(node_poll(to, 0), 1);
    }
}

START_TEST(arrivals_interrupt_only_while_armed)
{
    open_pair(config_for(NULL));
    expect_interrupts_only_while_armed(&a, &b, 0);
    expect_interrupts_only_while_armed(&b, &a, 1);
    expect_interrupts_only_while_armed(&a, &a, 2);
}
END_TEST

START_TEST(an_absent_peer_discards_frames_until_it_starts)
{
    struct mroce_address later = address(unique_address(2));

    node_open(&a, mroce_vdev_open, config_for(unique_address(1)));
    struct stream stream = stream_open(&a, 0, 0, &later, 0);
    while (stream.sent < MANY)
        if (!stream_offer(&stream, MANY))
            node_poll_or_sleep(&a, 0);

    node_open(&b, mroce_vdev_open, config_for(unique_address(2)));
    b.tolerates_gaps = true;
    while (!b.received[0]) {
        stream_offer(&stream, 1);
        nodes_poll(&a, &b);
    }
    ck_assert_uint_gt(b.received[0], MANY);
}
END_TEST

START_TEST(an_address_has_one_holder_and_one_family)
{
    struct mroce_driver_config config = config_for(unique_address(1));
    struct mroce_address ipv4 = address("100.64.0.1");

    node_open(&a, mroce_vdev_open, config);
    expect_refusal(mroce_vdev_open, config, EADDRINUSE, ":1 is in use");
    ck_assert_ptr_null(a.lanes[0]->ops->open_link(a.lanes[0], 0, &ipv4));
    ck_assert_int_eq(errno, ENETUNREACH);
    node_close(&a);
    node_open(&a, mroce_vdev_open, config);
}
END_TEST

START_TEST(each_plane_reaches_each_remote_plane_and_its_own)
{
    struct mroce_driver_config config = config_for(NULL);

    config.port_count = 2;
    open_pair(config);
    ck_assert_uint_eq(a.lanes[0]->nic->ports_up, 3);
    const struct mroce_address *ours = a.lanes[0]->nic->addresses;
    const struct mroce_address *theirs = b.lanes[0]->nic->addresses;
    for (size_t i = 0; i < sizeof(ours->bytes); i++)
        ck_assert_uint_eq(ours[0].bytes[i] ^ ours[1].bytes[i],
                          theirs[0].bytes[i] ^ theirs[1].bytes[i]);
    for (unsigned id = 0; id < 8; id++) {
        struct node *to = id & 4 ? &a : &b;
        unsigned remote_port = id >> 1 & 1;
        struct stream stream =
            stream_open(&a, 0, id & 1, &to->lanes[0]->nic->addresses[remote_port], id);

        stream_deliver(&stream, 100, &a, to);
        ck_assert_uint_eq(to->last_port, remote_port);
    }
}
END_TEST

struct worker {
    pthread_t thread;
    struct node *node, *peer;
    unsigned lane;
};

static bool has_everything(const struct node *node)
{
    for (unsigned id = 0; id < 2 * LANES * LANES; id++)
        if (node->received[id] < MANY)
            return false;
    return true;
}

static atomic_bool all_done;

/* Streams to every lane of the peer and of its own NIC. */
static void *work(void *argument)
{
    struct worker *worker = argument;
    struct stream streams[2 * LANES];

    for (unsigned i = 0; i < 2 * LANES; i++) {
        streams[i] = stream_open(worker->node, worker->lane, 0,
                                 node_address(i < LANES ? worker->peer : worker->node),
                                 worker->lane * 2 * LANES + i);
        streams[i].remote_lane = i % LANES;
    }
    while (!all_done) {
        unsigned sent = 0;

        for (unsigned i = 0; i < 2 * LANES; i++)
            sent += stream_offer(&streams[i], MROCE_MIN(MANY - streams[i].sent, 7U));
        if (!sent)
            node_poll_or_sleep(worker->node, worker->lane);
    }
    return NULL;
}

START_TEST(sleeping_lanes_share_one_queue_without_loss)
{
    struct mroce_driver_config config = config_for(NULL);
    struct worker workers[2 * LANES];
    struct node waker;

    config.lane_count = LANES;
    open_pair(config);
    for (unsigned i = 0; i < 2 * LANES; i++) {
        workers[i] = (struct worker){0, i < LANES ? &a : &b, i < LANES ? &b : &a, i % LANES};
        ck_assert_int_eq(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    while (!has_everything(&a) || !has_everything(&b))
        usleep(1000);
    all_done = true;
    /* A link that comes up wakes every lane. */
    node_open(&waker, mroce_vdev_open, config_for(NULL));
    stream_open(&waker, 0, 0, node_address(&a), 0);
    stream_open(&waker, 0, 0, node_address(&b), 0);
    for (unsigned i = 0; i < 2 * LANES; i++)
        pthread_join(workers[i].thread, NULL);
    node_close(&a);
    node_close(&b);
}
END_TEST

START_TEST(opening_leaves_the_process_as_it_was)
{
    cpu_set_t before;
    cpu_set_t after;
    char folder[256];

    snprintf(folder, sizeof(folder), "%s/empty-XXXXXX", test_folder());
    ck_assert_ptr_nonnull(mkdtemp(folder));
    setenv("TMPDIR", folder, 1);
    ck_assert_ptr_nonnull(freopen(test_file("stderr", ""), "w", stderr));
    sched_getaffinity(0, sizeof(before), &before);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGBUS, SIG_DFL);

    open_pair(config_for(NULL));
    struct stream stream = stream_open(&a, 0, 0, node_address(&b), 0);
    stream_deliver(&stream, 1, &a, &b);
    ck_assert_int_eq(rmdir(folder), 0);
    node_close(&a);
    node_close(&b);

    sched_getaffinity(0, sizeof(after), &after);
    ck_assert(CPU_EQUAL(&before, &after));
    ck_assert(signal(SIGPIPE, SIG_DFL) == SIG_DFL && signal(SIGBUS, SIG_DFL) == SIG_DFL);
    ck_assert_int_eq(ftell(stderr), 0);
}
END_TEST

START_TEST(the_clock_keeps_time)
{
    struct timespec start;
    struct timespec end;

    node_open(&a, mroce_vdev_open, config_for(NULL));
    clock_gettime(CLOCK_MONOTONIC, &start);
    uint64_t first = a.lanes[0]->ops->now(a.lanes[0]);
    usleep(20 * 1000);
    double elapsed = (double)(a.lanes[0]->ops->now(a.lanes[0]) - first);
    clock_gettime(CLOCK_MONOTONIC, &end);
    ck_assert_double_gt(elapsed, 0.98 * 20e6);
    ck_assert_double_lt(elapsed, 1.02 * ((double)(end.tv_sec - start.tv_sec) * 1e9 +
                                         (double)(end.tv_nsec - start.tv_nsec)));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, either_end_may_speak_first_in_every_encapsulation);
    tcase_add_test(tests, both_ends_at_once_lose_nothing_and_leak_nothing);
    tcase_add_test(tests, a_full_link_pushes_back_and_asks_to_be_flushed);
    tcase_add_test(tests, arrivals_interrupt_only_while_armed);
    tcase_add_test(tests, an_absent_peer_discards_frames_until_it_starts);
    tcase_add_test(tests, an_address_has_one_holder_and_one_family);
    tcase_add_test(tests, each_plane_reaches_each_remote_plane_and_its_own);
    tcase_add_test(tests, sleeping_lanes_share_one_queue_without_loss);
    tcase_add_test(tests, opening_leaves_the_process_as_it_was);
    tcase_add_test(tests, the_clock_keeps_time);
}
