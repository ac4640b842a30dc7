/* Blocking calls, requests and splits, with a thread for each rank on one real device. */
#include "reference.h"
#include "support/unit.h"

#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg("failed: %s (%s)", #condition, mroce_coll_error());                       \
    } while (0)

enum {
    SIZE = 4,
    TAGS = 3,
    LARGE = 200000,
};

static struct {
    struct mroce_comm_config config;
    void (*body)(struct mroce_comm *comm, unsigned rank);
    const char *failure; /* what creating must fail with, if rank 2 names no real device */
    pthread_barrier_t barrier;
    const struct mroce_card *cards[SIZE];
} job;

static int exchange(void *argument, const struct mroce_card *mine, struct mroce_card *theirs)
{
    unsigned rank = *(unsigned *)argument;

    job.cards[rank] = mine;
    pthread_barrier_wait(&job.barrier);
    for (unsigned peer = 0; peer < SIZE; peer++)
        theirs[peer] = job.cards[peer][rank];
    pthread_barrier_wait(&job.barrier);
    return 0;
}

static void *run_rank(void *rank)
{
    struct mroce_comm_config config = job.config;
    struct mroce_comm *comm;

    config.rank = *(unsigned *)rank;
    if (job.failure && config.rank == 2)
        config.context = NULL;
    int code = mroce_comm_create(&config, exchange, rank, &comm);
    if (job.failure) {
        require(code == ENODEV && !comm && strstr(mroce_coll_error(), job.failure));
        return NULL;
    }
    require(code == 0);
    job.body(comm, config.rank);
    mroce_comm_destroy(comm);
    return NULL;
}

static struct ibv_context *open_device(void)
{
    char address[32];

    snprintf(address, sizeof(address), "127.%d.%d.%d", 64 + (getpid() >> 16), getpid() >> 8 & 255,
             getpid() & 255);
    setenv("METAROCE_DRIVER", "udp", 1);
    setenv("METAROCE_ADDRESS", address, 1);
    setenv("METAROCE_FAULTS", "loss=1%,reorder=2%", 1);
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    ck_assert_ptr_nonnull(context);
    return context;
}

static void run_job(void (*body)(struct mroce_comm *comm, unsigned rank), bool plain_rc)
{
    pthread_t threads[SIZE];
    unsigned ranks[SIZE];

    job.body = body;
    job.config = (struct mroce_comm_config){open_device(), "nowhere0", .size = SIZE, .tags = TAGS,
                                            .plain_rc = plain_rc};
    pthread_barrier_init(&job.barrier, NULL, SIZE);
    for (unsigned rank = 0; rank < SIZE; rank++) {
        ranks[rank] = rank;
        ck_assert_int_eq(pthread_create(&threads[rank], NULL, run_rank, &ranks[rank]), 0);
    }
    for (unsigned rank = 0; rank < SIZE; rank++)
        pthread_join(threads[rank], NULL);
    ck_assert_int_eq(ibv_close_device(job.config.context), 0);
}

static void prepare(struct mroce_workload *workload, struct mroce_comm *comm,
                    enum mroce_collective_kind kind, size_t count)
{
    *workload = (struct mroce_workload){{kind, MROCE_INT64, MROCE_MINIMUM, .count = count},
                                        mroce_comm_rank(comm),
                                        .size = mroce_comm_size(comm)};
    require(mroce_workload_open(workload) == 0);
    mroce_workload_fill(workload);
}

static void conclude(struct mroce_workload *workload, int code)
{
    require(code == 0 && mroce_workload_check(workload) == 0);
    mroce_workload_close(workload);
}

static void verify(struct mroce_comm *comm, enum mroce_collective_kind kind, size_t count)
{
    struct mroce_workload workload;

    prepare(&workload, comm, kind, count);
    conclude(&workload, mroce_comm_run(comm, &workload.collective));
}

static void call_each_by_name(struct mroce_comm *comm, unsigned rank)
{
    struct mroce_workload w;
    const struct mroce_collective *c = &w.collective;

    prepare(&w, comm, MROCE_ALLREDUCE, 9);
    conclude(&w, mroce_allreduce(comm, c->input, c->output, 9, c->type, c->reduction));
    prepare(&w, comm, MROCE_REDUCE_SCATTER, 9);
    conclude(&w, mroce_reduce_scatter(comm, c->input, c->output, 9, c->type, c->reduction));
    prepare(&w, comm, MROCE_ALLGATHER, 9);
    conclude(&w, mroce_allgather(comm, c->input, c->output, 9, c->type));
    prepare(&w, comm, MROCE_ALLTOALL, 9);
    conclude(&w, mroce_alltoall(comm, c->input, c->output, 9, c->type));
    prepare(&w, comm, MROCE_ALLTOALLV, 9);
    conclude(
        &w, mroce_alltoallv(comm, c->input, c->input_counts, c->output, c->output_counts, c->type));
    prepare(&w, comm, MROCE_BROADCAST, 9);
    conclude(&w, mroce_broadcast(comm, rank ? NULL : c->input, c->output, 9, c->type, 0));
    prepare(&w, comm, MROCE_REDUCE, 9);
    conclude(&w,
             mroce_reduce(comm, c->input, rank ? NULL : c->output, 9, c->type, c->reduction, 0));
    require(mroce_barrier(comm) == 0);
}

START_TEST(each_blocking_call_works_at_once_after_connecting)
{
    run_job(call_each_by_name, _i);
}
END_TEST

static thread_local bool is_out_of_memory;

/* The linker sends the library's calls of mmap() here. */
typeof(mmap) real_mmap __asm__("__real_mmap64"), fallible_mmap __asm__("__wrap_mmap64");

[[gnu::used]] void *fallible_mmap(void *at, size_t size, int protection, int flags, int fd,
                                  off_t offset)
{
    if (!is_out_of_memory)
        return real_mmap(at, size, protection, flags, fd, offset);
    errno = ENOMEM;
    return MAP_FAILED;
}

static void split_without_memory(struct mroce_comm *comm, unsigned rank)
{
    struct mroce_comm *copy;

    is_out_of_memory = rank == 2;
    for (int i = 0; i < TAGS; i++)
        require(mroce_comm_duplicate(comm, &copy) == ENOMEM && !copy);
    is_out_of_memory = false;
    require(mroce_comm_duplicate(comm, &copy) == 0);
    verify(copy, MROCE_ALLREDUCE, LARGE);
    mroce_comm_destroy(copy);
}

START_TEST(a_split_that_lacks_memory_takes_no_tag)
{
    run_job(split_without_memory, false);
}
END_TEST

static void split_and_run_out_of_tags(struct mroce_comm *comm, unsigned rank)
{
    struct mroce_comm *half, *copy, *third;

    require(mroce_comm_split(comm, (int)rank % 2, -(int)rank, &half) == 0);
    require(mroce_comm_size(half) == 2 && mroce_comm_rank(half) == (rank < 2));
    require(mroce_comm_duplicate(comm, &copy) == 0);
    require(mroce_comm_rank(copy) == rank);
    require(mroce_comm_duplicate(comm, &third) == ENOSPC && !third);
    require(strstr(mroce_coll_error(), "all 3 tags are in use"));
    for (unsigned i = 0; i <= rank % 2; i++)
        verify(half, MROCE_ALLGATHER, LARGE);
    verify(copy, MROCE_ALLREDUCE, LARGE);

    mroce_comm_destroy(half);
    require(mroce_comm_split(copy, rank == 1 ? -1 : 0, 0, &third) == 0);
    require(rank == 1 ? !third : mroce_comm_size(third) == SIZE - 1);
    if (third)
        verify(third, MROCE_ALLTOALL, 100);
    mroce_comm_destroy(copy);
    mroce_comm_destroy(third);
}

START_TEST(a_split_takes_a_tag_until_it_is_destroyed)
{
    run_job(split_and_run_out_of_tags, _i);
}
END_TEST

/* Each rank runs one communicator's calls as requests, and blocks in the other's. */
static void cross_two_communicators(struct mroce_comm *comm, unsigned rank)
{
    struct mroce_workload workloads[2];
    struct mroce_request *requests[2];
    struct mroce_comm *comms[2] = {comm};

    require(mroce_comm_duplicate(comm, &comms[1]) == 0);
    for (unsigned i = 0; i < 2; i++) {
        prepare(&workloads[i], comm, i ? MROCE_ALLREDUCE : MROCE_BROADCAST, LARGE);
        require(mroce_comm_start(comms[rank % 2], &workloads[i].collective, &requests[i]) == 0);
    }
    for (unsigned i = 0; i < 2; i++)
        verify(comms[1 - rank % 2], i ? MROCE_ALLREDUCE : MROCE_BROADCAST, LARGE);
    for (unsigned i = 0; i < 2; i++)
        verify(comms[i], MROCE_ALLGATHER, 10);
    require(mroce_request_done(requests[0]) && mroce_request_done(requests[1]));
    for (unsigned i = 0; i < 2; i++)
        conclude(&workloads[i], mroce_request_wait(requests[i]));
    mroce_comm_destroy(comms[1]);
}

START_TEST(requests_run_in_the_background_and_communicators_do_not_block_each_other)
{
    run_job(cross_two_communicators, _i);
}
END_TEST

static void use_registered_memory(struct mroce_comm *comm, unsigned rank)
{
    struct mroce_workload workload;

    prepare(&workload, comm, MROCE_ALLREDUCE, LARGE);
    if (rank % 2)
        require(mroce_comm_register(comm, workload.memory, workload.memory_size) == 0);
    int code = mroce_comm_run(comm, &workload.collective);
    require(mroce_comm_deregister(comm, workload.memory) == (rank % 2 ? 0 : ENOENT));
    conclude(&workload, code);
}

START_TEST(registered_and_unregistered_buffers_mix)
{
    run_job(use_registered_memory, false);
}
END_TEST

static void broadcast_into_read_only_memory(struct mroce_comm *comm, unsigned rank)
{
    struct mroce_workload workload;

    prepare(&workload, comm, MROCE_BROADCAST, LARGE);
    if (rank == 2)
        mprotect(workload.memory, workload.memory_size, PROT_READ);
    require(mroce_comm_run(comm, &workload.collective) == EFAULT);
    require(strstr(mroce_coll_error(), "rank 2 failed: cannot register a buffer"));
    mroce_workload_close(&workload);
}

START_TEST(a_buffer_that_one_rank_cannot_register_fails_every_rank)
{
    run_job(broadcast_into_read_only_memory, false);
}
END_TEST

START_TEST(one_ranks_failure_to_start_reaches_all)
{
    job.failure = "there is no Verbs device nowhere0";
    run_job(NULL, false);
}
END_TEST

START_TEST(a_job_past_the_limits_is_refused)
{
    struct mroce_comm_config config = {.size = MROCE_COLL_MAX_RANKS + 1};
    struct mroce_card card;
    struct mroce_comm *comm;

    ck_assert_int_eq(mroce_comm_create(&config, exchange, NULL, &comm), EINVAL);
    assert_contains(mroce_coll_error(), "the limit is 1024");
    config = (struct mroce_comm_config){.size = 1, .tags = MROCE_COLL_MAX_TAGS + 1};
    ck_assert_int_eq(mroce_comm_prepare(&config, &card, &comm), EINVAL);
    assert_contains(mroce_coll_error(), "the limit is 32");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_blocking_call_works_at_once_after_connecting, 0, 2);
    tcase_add_loop_test(tests, a_split_takes_a_tag_until_it_is_destroyed, 0, 2);
    tcase_add_loop_test(
        tests, requests_run_in_the_background_and_communicators_do_not_block_each_other, 0, 2);
    tcase_add_test(tests, a_split_that_lacks_memory_takes_no_tag);
    tcase_add_test(tests, registered_and_unregistered_buffers_mix);
    tcase_add_test(tests, a_buffer_that_one_rank_cannot_register_fails_every_rank);
    tcase_add_test(tests, one_ranks_failure_to_start_reaches_all);
    tcase_add_test(tests, a_job_past_the_limits_is_refused);
}
