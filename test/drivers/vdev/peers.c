/* The default fabric between processes, which die, stop and restart. */
#include "drivers/dpdk/node.h"
#include "support/unit.h"

#include <rte_eal.h>
#include <rte_ethdev.h>

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* Hosts of one network. Peers below ours hold the rings, and peers above do not. */
    BELOW = 1,
    OURS = 100,
    ABOVE = 200,
    FRIEND = 300,

    LAST_WORDS = 20,
    ROUNDS = 8,
    MOMENT_MAX_US = 20 * 1000,
    LINK_LIMIT = 32,
};

/* A child forked before we start DPDK, which gets ready at once and opens its NIC when told to. */
struct peer {
    pid_t process;
    int go, opened;
};

static struct node node;

static struct mroce_driver_config host(unsigned number)
{
    return config_for(unique_address(number));
}

static struct stream stream_to(unsigned number, unsigned id)
{
    struct mroce_driver_config config = host(number);

    return stream_open(&node, 0, 0, &config.ports[0].address.address, id);
}

static void send_all(struct stream *stream, unsigned total)
{
    while (stream->sent < total)
        if (!stream_offer(stream, total - stream->sent))
            node_poll_or_sleep(&node, 0);
}

static void await_packets(unsigned id, uint32_t count)
{
    while (node.received[id] < count)
        node_poll_or_sleep(&node, 0);
}

static void flood(void)
{
    struct stream stream = stream_to(OURS, 0);

    node.tolerates_gaps = true;
    for (;;)
        if (!stream_offer(&stream, UINT_MAX) | !node_poll(&node, 0))
            sched_yield();
}

static void speak_and_exit(void)
{
    struct stream stream = stream_to(OURS, 0);

    send_all(&stream, LAST_WORDS);
}

static void speak_and_close(void)
{
    speak_and_exit();
    node_close(&node);
}

static void listen_for_ever(void)
{
    for (;;)
        nodes_poll(&node, NULL);
}

static struct peer fork_peer(unsigned number, void (*behave)(void))
{
    int go[2];
    int opened[2];
    char byte = 0;

    ck_assert(pipe(go) == 0 && pipe(opened) == 0);
    pid_t child = check_fork();
    if (child) {
        close(go[0]);
        close(opened[1]);
        return (struct peer){child, go[1], opened[0]};
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    node_open(&node, mroce_vdev_open, config_for(NULL));
    node_close(&node);
    ck_assert_int_eq(read(go[0], &byte, 1), 1);
    node_open(&node, mroce_vdev_open, host(number));
    ck_assert_int_eq(write(opened[1], &byte, 1), 1);
    behave();
    _exit(EXIT_SUCCESS);
}

static void start_peer(struct peer peer)
{
    char byte = 0;

    ck_assert_int_eq(write(peer.go, &byte, 1), 1);
    ck_assert_int_eq(read(peer.opened, &byte, 1), 1);
}

static void signal_peer(struct peer peer, int signal)
{
    int status;

    ck_assert_int_eq(kill(peer.process, signal), 0);
    ck_assert_int_eq(waitpid(peer.process, &status, WUNTRACED), peer.process);
    ck_assert_int_eq(WIFSTOPPED(status) ? WSTOPSIG(status) : WTERMSIG(status), signal);
}

static void await_ports(unsigned count)
{
    while (rte_eth_dev_count_total() != count)
        nodes_poll(&node, NULL);
}

static void open_node(void)
{
    ck_assert_ptr_nonnull(freopen(test_file("stderr", ""), "w+", stderr));
    node_open(&node, mroce_vdev_open, host(OURS));
}

/* Short moments are as likely as long ones, so that set-up is hit as often as transfer. */
static void trade_for_a_moment(struct stream *stream)
{
    uint64_t moment_ns = 1000ULL * arc4random_uniform(MOMENT_MAX_US >> arc4random_uniform(5));
    uint64_t end = stream->lane->ops->now(stream->lane) + moment_ns;

    while (stream->lane->ops->now(stream->lane) < end)
        if (!stream_offer(stream, UINT_MAX) | !node_poll(&node, 0))
            sched_yield();
}

START_TEST(the_last_frames_of_a_process_arrive)
{
    struct peer peer = fork_peer(_i % 2 ? BELOW : ABOVE, _i / 2 ? speak_and_close : speak_and_exit);
    int status;

    open_node();
    start_peer(peer);
    ck_assert_int_eq(waitpid(peer.process, &status, 0), peer.process);
    ck_assert_int_eq(status, 0);
    await_packets(0, LAST_WORDS);
    await_ports(0);
}
END_TEST

START_TEST(a_peer_killed_at_any_moment_can_restart_on_its_address)
{
    unsigned number = _i ? BELOW : ABOVE;
    struct peer peers[ROUNDS + 1];

    for (int i = 0; i <= ROUNDS; i++)
        peers[i] = fork_peer(number, i < ROUNDS ? flood : speak_and_exit);
    open_node();
    node.tolerates_gaps = true;
    struct stream stream = stream_to(number, 0);
    for (int i = 0; i < ROUNDS; i++) {
        start_peer(peers[i]);
        trade_for_a_moment(&stream);
        signal_peer(peers[i], SIGKILL);
        trade_for_a_moment(&stream);
    }
    send_all(&stream, stream.sent + 1000); /* a link to the dead takes frames */
    await_ports(0);

    node.received[0] = 0;
    start_peer(peers[ROUNDS]);
    while (node.received[0] != LAST_WORDS)
        node_poll_or_sleep(&node, 0);
    ck_assert_int_eq(ftell(stderr), 0);
}
END_TEST

START_TEST(a_peer_stopped_at_any_moment_stalls_no_other_link)
{
    unsigned first = _i ? BELOW : ABOVE;
    struct peer peers[ROUNDS / 2];
    struct node friend;

    for (unsigned i = 0; i < ROUNDS / 2; i++)
        peers[i] = fork_peer(first + i, flood);
    open_node();
    node.tolerates_gaps = true;
    for (unsigned i = 0; i < ROUNDS / 2; i++) {
        start_peer(peers[i]);
        struct stream stalled = stream_to(first + i, 0);
        trade_for_a_moment(&stalled);
        signal_peer(peers[i], SIGSTOP);
        trade_for_a_moment(&stalled);

        node_open(&friend, mroce_vdev_open, host(FRIEND));
        struct stream lively = stream_to(FRIEND, 1);
        stream_deliver(&lively, 1000, &node, &friend);
        node_close(&friend);
    }
    node_close(&node);
    ck_assert_int_eq(ftell(stderr), 0);
}
END_TEST

START_TEST(a_peer_that_misses_the_deadline_is_gone_until_it_wakes)
{
    struct peer peers[] = {fork_peer(BELOW, listen_for_ever), fork_peer(ABOVE, listen_for_ever)};

    open_node();
    for (int i = 0; i < 2; i++) {
        start_peer(peers[i]);
        signal_peer(peers[i], SIGSTOP);
    }
    struct stream streams[] = {stream_to(BELOW, 0), stream_to(ABOVE, 0)};
    for (int i = 0; i < 2; i++)
        ck_assert_uint_eq(stream_offer(&streams[i], 1), 0);
    for (int i = 0; i < 2; i++) {
        send_all(&streams[i], 1);
        kill(peers[i].process, SIGCONT);
    }
    await_ports(2);
}
END_TEST

static void be_many_hosts(void)
{
    static struct node hosts[LINK_LIMIT];
    struct mroce_driver_config ours = host(OURS);
    uint16_t first = mroce_load16(node_address(&node)->bytes + 14);

    for (unsigned i = 0; i < LINK_LIMIT; i++) {
        node_open(&hosts[i], mroce_vdev_open, host(first + 1 + i));
        struct stream stream = stream_open(&hosts[i], 0, 0, &ours.ports[0].address.address, i);
        while (!stream_offer(&stream, 1))
            node_poll_or_sleep(&hosts[i], 0);
    }
    pause();
}

static void expect_complaint(const char *words)
{
    char text[MROCE_ERROR_SIZE] = "";

    ck_assert_int_eq(fseek(stderr, 0, SEEK_SET), 0);
    ck_assert_uint_gt(fread(text, 1, sizeof(text) - 1, stderr), 0);
    assert_contains(text, words);
    ck_assert_ptr_eq(strchr(text, '\n'), text + strlen(text) - 1);
}

START_TEST(a_process_has_32_links_and_says_so_of_the_next)
{
    struct peer many = fork_peer(_i ? BELOW : ABOVE, be_many_hosts);
    struct peer last = fork_peer(FRIEND, listen_for_ever);

    open_node();
    start_peer(many);
    start_peer(last);
    for (unsigned id = 0; id < LINK_LIMIT; id++)
        await_packets(id, 1);
    struct stream one_more = stream_to(FRIEND, 0);
    send_all(&one_more, 100);
    expect_complaint("at most 32 links");
}
END_TEST

START_TEST(a_link_comes_up_once_descriptors_are_free_again)
{
    struct peer peer = fork_peer(ABOVE, listen_for_ever);
    struct rlimit limit;

    open_node();
    start_peer(peer);
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){count_descriptors() + 2, limit.rlim_max});
    struct stream stream = stream_to(ABOVE, 0);
    send_all(&stream, 100);
    setrlimit(RLIMIT_NOFILE, &limit);
    expect_complaint("Too many open files");
    while (!rte_eth_dev_count_total()) {
        stream_offer(&stream, 0);
        nodes_poll(&node, NULL);
    }
}
END_TEST

START_TEST(a_forked_child_holds_no_address_and_opens_no_device)
{
    int ready[2];
    char byte = 0;

    open_node();
    ck_assert_int_eq(pipe(ready), 0);
    if (!check_fork()) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        expect_refusal(mroce_vdev_open, config_for(NULL), ENOTSUP, "forked");
        ck_assert_int_eq(write(ready[1], &byte, 1), 1);
        pause();
    }
    close(ready[1]);
    ck_assert_int_eq(read(ready[0], &byte, 1), 1);
    node_close(&node);
    open_node();
}
END_TEST

START_TEST(a_program_keeps_the_eal_that_it_started)
{
    char *arguments[] = {"test",        "--no-huge",      "-m96",          "--no-pci",
                         "--no-shconf", "--no-telemetry", "--log-level=3", "--vdev=net_null0"};
    struct peer peer = fork_peer(ABOVE, speak_and_exit);

    ck_assert_int_ge(rte_eal_init(MROCE_COUNT_OF(arguments), arguments), 0);
    open_node();
    start_peer(peer);
    await_packets(0, LAST_WORDS);
    node_close(&node);
    ck_assert_uint_eq(rte_eth_dev_count_avail(), 1);
    ck_assert_int_eq(ftell(stderr), 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_last_frames_of_a_process_arrive, 0, 4);
    tcase_add_loop_test(tests, a_peer_killed_at_any_moment_can_restart_on_its_address, 0, 2);
    tcase_add_loop_test(tests, a_peer_stopped_at_any_moment_stalls_no_other_link, 0, 2);
    tcase_add_test(tests, a_peer_that_misses_the_deadline_is_gone_until_it_wakes);
    tcase_add_loop_test(tests, a_process_has_32_links_and_says_so_of_the_next, 0, 2);
    tcase_add_test(tests, a_link_comes_up_once_descriptors_are_free_again);
    tcase_add_test(tests, a_forked_child_holds_no_address_and_opens_no_device);
    tcase_add_test(tests, a_program_keeps_the_eal_that_it_started);
}
