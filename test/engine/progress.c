/* Work gets done whatever the program's threads do, and an idle device does nothing. */
#include "engine/inspect.h"
#include "engine/rig.h"

#include <dirent.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    THREADS = 4,
    ROUNDS = 300,
};

static unsigned count_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    unsigned count = 0;

    ck_assert_ptr_nonnull(listing);
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

static void poll_in_vain(const struct side *side, unsigned count)
{
    struct ibv_wc wc;

    for (unsigned i = 0; i < count; i++)
        require(ibv_poll_cq(side->cq, 1, &wc) == 0);
}

START_TEST(a_server_that_stops_polling_is_served)
{
    rig.network.nics[1].cannot_interrupt = _i;
    rig_open("faults=loss=2%,seed=3");
    rig_connect(IBV_QPT_RC);
    for (uint64_t id = 0; id < 10; id++) {
        poll_in_vain(&rig.b, id % 2 * 2000);
        memset(rig.a.buffer, 0, BUFFER_SIZE);
        assert_ok(post(rig.a.qp, IBV_WR_RDMA_READ, id, BUFFER_SIZE, 0));
        expect_completion(rig.a.cq, id, IBV_WC_SUCCESS);
        require(holds_copy(&rig.a, 0, BUFFER_SIZE, &rig.b));
    }
}
END_TEST

START_TEST(posts_leave_though_no_call_follows)
{
    rig_open(_i ? "faults=loss=30%,seed=3" : "");
    rig_connect(IBV_QPT_RC);
    poll_in_vain(&rig.a, 2000);
    for (uint64_t id = 0; id < QUEUE_DEPTH; id++)
        assert_ok(post_receive(rig.b.qp, id, 0, 8) || post(rig.a.qp, IBV_WR_SEND, id, 8, 0));
    for (uint64_t id = 0; id < QUEUE_DEPTH; id++)
        expect_completion(rig.b.cq, id, IBV_WC_SUCCESS);
}
END_TEST

static void write_word(const struct side *from, const struct side *to, uint64_t value)
{
    struct ibv_sge sge = {(uintptr_t)&value, sizeof(value), 0};
    struct ibv_send_wr *bad;
    struct ibv_send_wr wr = {.sg_list = &sge,
                             .num_sge = 1,
                             .opcode = IBV_WR_RDMA_WRITE,
                             .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
                             .wr.rdma = {(uintptr_t)to->buffer, to->mr->rkey}};

    assert_ok(ibv_post_send(from->qp, &wr, &bad));
    expect_completion(from->cq, 0, IBV_WC_SUCCESS);
}

/* A race by design, as it is with a NIC. */
[[gnu::no_sanitize("thread")]] static void spin_until_word_is(const struct side *side,
                                                              uint64_t value)
{
    while (*(volatile uint64_t *)(void *)side->buffer != value)
        sched_yield();
}

static void *return_words(void *unused)
{
    for (uint64_t round = 0; round < ROUNDS; round++) {
        spin_until_word_is(&rig.b, round);
        write_word(&rig.b, &rig.a, round);
    }
    return unused;
}

START_TEST(programs_may_spin_on_memory)
{
    pthread_t peer;

    rig_open("");
    rig_connect(IBV_QPT_RC);
    assert_ok(pthread_create(&peer, NULL, return_words, NULL));
    for (uint64_t round = 0; round < ROUNDS; round++) {
        write_word(&rig.a, &rig.b, round);
        spin_until_word_is(&rig.a, round);
    }
    assert_ok(pthread_join(peer, NULL));
    ck_assert_uint_eq(counter(&rig.a, "packets_received"), ROUNDS);
}
END_TEST

START_TEST(an_idle_device_stops_turning)
{
    const struct network_nic *nics = rig.network.nics;
    uint64_t turns;

    rig_open("");
    rig_connect(IBV_QPT_RC);
    write_word(&rig.a, &rig.b, 1);
    do {
        rig_wait();
        turns = nics[0].receive_calls + nics[1].receive_calls;
        usleep(50000);
    } while (nics[0].receive_calls + nics[1].receive_calls != turns);
}
END_TEST

START_TEST(a_caller_who_keeps_polling_leaves_interrupts_alone)
{
    uint64_t arm_calls;

    rig_open("");
    rig_connect(IBV_QPT_RC);
    struct ibv_cq *armed_and_idle =
        ibv_create_cq(rig.a.context, 1, NULL, ibv_create_comp_channel(rig.a.context), 0);
    assert_ok(ibv_req_notify_cq(armed_and_idle, 0));
    struct ibv_qp *qp = make_qp(&rig.a, IBV_QPT_RC);
    bring_up(qp, connection_attr(&rig.a, qp));
    rig.a.qp = qp;
    do {
        rig_wait();
        arm_calls = rig.network.nics[0].arm_calls;
        for (uint64_t round = 0; round < 20; round++)
            write_word(&rig.a, &rig.a, round);
    } while (rig.network.nics[0].arm_calls != arm_calls);
}
END_TEST

START_TEST(our_threads_take_no_signal)
{
    sigset_t blocked;

    rig_open("");
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    assert_ok(pthread_sigmask(SIG_BLOCK, &blocked, NULL) || kill(getpid(), SIGUSR1));
    ck_assert_int_eq(sigwaitinfo(&blocked, NULL), SIGUSR1);
}
END_TEST

START_TEST(a_stepped_engine_has_no_thread_or_descriptor_and_moves_only_in_steps)
{
    unsigned threads = count_entries("/proc/self/task");
    unsigned descriptors = count_entries("/proc/self/fd");

    rig.stepped = true;
    rig_open("");
    rig_connect(IBV_QPT_RC);
    ck_assert_uint_eq(count_entries("/proc/self/task"), threads);
    ck_assert_uint_eq(count_entries("/proc/self/fd"), descriptors);
    ck_assert_uint_eq(mroce_engine_step(rig.a.engine), UINT64_MAX);
    assert_ok(post(rig.a.qp, IBV_WR_RDMA_WRITE, 1, BUFFER_SIZE, 0));
    poll_in_vain(&rig.a, 10);
    ck_assert_uint_eq(rig.network.nics[0].frames_sent[0], 0);
    expect_completion(rig.a.cq, 1, IBV_WC_SUCCESS);
    ck_assert(holds_copy(&rig.b, 0, BUFFER_SIZE, &rig.a));
}
END_TEST

START_TEST(memory_may_be_unmapped_once_read_though_the_ack_was_lost)
{
    uint8_t *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct ibv_send_wr *bad;

    rig.stepped = true;
    rig_open("");
    rig_connect(IBV_QPT_RC);
    struct ibv_sge sge = sge_of(&rig.a, 0, 4096);
    struct ibv_send_wr read = {
        .sg_list = &sge,
        .num_sge = 1,
        .opcode = IBV_WR_RDMA_READ,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.rdma = {(uintptr_t)page, ibv_reg_mr(rig.b.pd, page, 4096, ALL_ACCESS)->rkey}};
    assert_ok(ibv_post_send(rig.a.qp, &read, &bad));
    mroce_engine_step(rig.a.engine);
    mroce_engine_step(rig.b.engine);
    rig.network.dead_planes = 1;
    expect_completion(rig.a.cq, 0, IBV_WC_SUCCESS);

    /* Unlike unmapping, this keeps anything else from being mapped there. */
    assert_ok(mprotect(page, 4096, PROT_NONE));
    while (mroce_engine_step(rig.b.engine) != UINT64_MAX)
        rig_wait();
    rig.network.dead_planes = 0;
    assert_ok(post(rig.a.qp, IBV_WR_RDMA_READ, 1, 4096, 0));
    expect_completion(rig.a.cq, 1, IBV_WC_SUCCESS);
}
END_TEST

static _Atomic unsigned completed[THREADS];

/* All threads share one CQ, so each reaps the others' completions too. */
static void add_one(struct ibv_qp *qp, uint64_t thread)
{
    struct ibv_sge sge = sge_of(&rig.a, thread * 8, 8);
    struct ibv_send_wr *bad;
    struct ibv_send_wr wr = {.wr_id = thread,
                             .sg_list = &sge,
                             .num_sge = 1,
                             .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                             .send_flags = IBV_SEND_SIGNALED,
                             .wr.atomic = {(uintptr_t)rig.b.buffer, 1, 0, rig.b.mr->rkey}};
    unsigned before = completed[thread];
    struct ibv_wc wc;

    assert_ok(ibv_post_send(qp, &wr, &bad));
    while (completed[thread] == before) {
        if (ibv_poll_cq(rig.a.cq, 1, &wc) == 1) {
            require(wc.status == IBV_WC_SUCCESS);
            completed[wc.wr_id]++;
        }
        rig_wait();
    }
}

static void *use_every_kind_of_verb(void *thread)
{
    for (int round = 0; round < 10; round++) {
        struct ibv_mr *mr = ibv_reg_mr(rig.b.pd, rig.b.buffer, 100, ALL_ACCESS);
        struct ibv_qp *from = make_qp(&rig.a, IBV_QPT_RC);
        struct ibv_qp *to = make_qp(&rig.b, IBV_QPT_RC);

        connect_qps(from, to);
        add_one(from, *(uint64_t *)thread);
        add_one(rig.a.qp, *(uint64_t *)thread);
        assert_ok(ibv_destroy_qp(from) || ibv_destroy_qp(to) || ibv_dereg_mr(mr));
    }
    return NULL;
}

static void open_with_pinned_threads(void)
{
    cpu_set_t allowed;
    char settings[64];
    int cores[2] = {-1, -1};
    int count = 0;

    assert_ok(sched_getaffinity(0, sizeof(allowed), &allowed));
    for (int core = 0; core < CPU_SETSIZE && count < 2; core++) {
        if (CPU_ISSET(core, &allowed))
            cores[count++] = core;
    }
    if (count == 2)
        snprintf(settings, sizeof(settings), "cores=%d,%d", cores[0], cores[1]);
    else
        snprintf(settings, sizeof(settings), "cores=%d", cores[0]);
    rig_open(settings);
}

START_TEST(threads_share_every_object)
{
    pthread_t threads[THREADS];
    uint64_t numbers[THREADS];

    if (_i)
        open_with_pinned_threads();
    else
        rig_open("");
    rig_connect(IBV_QPT_RC);
    memset(rig.b.buffer, 0, 8);
    for (uint64_t i = 0; i < THREADS; i++) {
        numbers[i] = i;
        assert_ok(pthread_create(&threads[i], NULL, use_every_kind_of_verb, &numbers[i]));
    }
    for (int i = 0; i < THREADS; i++)
        assert_ok(pthread_join(threads[i], NULL));
    ck_assert_mem_eq(rig.b.buffer, &(uint64_t){(uint64_t)THREADS * 10 * 2}, 8);
}
END_TEST

START_TEST(qps_are_spread_over_lanes_but_those_of_an_srq_share_one)
{
    static struct mroce_qp_snapshot snapshot;
    struct mroce_qp_cursor cursor = {};
    unsigned per_lane[NETWORK_LANES] = {};

    open_with_pinned_threads();
    unsigned lanes = rig.a.settings.network.lane_count;
    for (int i = 0; i < 6; i++)
        make_qp(&rig.a, IBV_QPT_RC);
    while (mroce_engine_next_qp(rig.a.engine, &cursor, &snapshot))
        per_lane[cursor.lane]++;
    for (unsigned lane = 0; lane < lanes; lane++)
        ck_assert_uint_eq(per_lane[lane], 6 / lanes);

    struct ibv_qp_init_attr_ex attr = qp_attr(&rig.b, IBV_QPT_RC);
    attr.srq = ibv_create_srq(rig.b.pd, &(struct ibv_srq_init_attr){.attr = {4, 1, 0}});
    uint32_t first = ibv_create_qp_ex(rig.b.context, &attr)->qp_num;
    uint32_t second = ibv_create_qp_ex(rig.b.context, &attr)->qp_num;
    ck_assert_uint_eq(mroce_lane_of_qp(first, lanes), mroce_lane_of_qp(second, lanes));
}
END_TEST

START_TEST(a_core_that_does_not_exist_is_named)
{
    struct mroce_settings *settings = &rig.a.settings;
    struct mroce_driver *lane;
    char error[MROCE_ERROR_SIZE];

    mroce_settings_init(settings);
    ck_assert(mroce_settings_set(settings, "cores", "1023", "test", error));
    network_plug(&rig.network, 0, &settings->network, true, &lane);
    ck_assert_ptr_null(
        mroce_engine_open(&(struct mroce_engine_config){settings, &lane, 0, false}, error));
    assert_contains(error, "core 1023");
}
END_TEST

START_TEST(windows_need_a_single_lane)
{
    struct ibv_device_attr device;

    open_with_pinned_threads();
    bool is_single = rig.a.settings.network.lane_count == 1;
    assert_ok(ibv_query_device(rig.a.context, &device));
    ck_assert_int_eq(device.max_mw > 0, is_single);
    ck_assert(ibv_alloc_mw(rig.a.pd, IBV_MW_TYPE_1) ? is_single : errno == EOPNOTSUPP);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, rig_close);
    tcase_add_loop_test(tests, a_server_that_stops_polling_is_served, 0, 2);
    tcase_add_loop_test(tests, posts_leave_though_no_call_follows, 0, 2);
    tcase_add_test(tests, programs_may_spin_on_memory);
    tcase_add_test(tests, an_idle_device_stops_turning);
    tcase_add_test(tests, a_caller_who_keeps_polling_leaves_interrupts_alone);
    tcase_add_test(tests, our_threads_take_no_signal);
    tcase_add_test(tests, a_stepped_engine_has_no_thread_or_descriptor_and_moves_only_in_steps);
    tcase_add_test(tests, memory_may_be_unmapped_once_read_though_the_ack_was_lost);
    tcase_add_loop_test(tests, threads_share_every_object, 0, 2);
    tcase_add_test(tests, qps_are_spread_over_lanes_but_those_of_an_srq_share_one);
    tcase_add_test(tests, a_core_that_does_not_exist_is_named);
    tcase_add_test(tests, windows_need_a_single_lane);
}
