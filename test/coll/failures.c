/* Every rank gets an error that says what went wrong, in bounded time. */
#include "coll/ranks.h"

#define CLEAN "loss=0"
#define DEFAULTS ((struct mroce_comm_config){})

enum {
    SIZE = 7,
    ODD_ONE = 5,
    LARGE = 300000,
};

/* Every rank but `skipped` must have failed so. */
static void expect_failure(unsigned skipped, int code, const char *cause)
{
    for (unsigned rank = 0; rank < SIZE; rank++) {
        if (rank != skipped) {
            assert_contains(ranks[rank].cause, cause);
            ck_assert_int_eq(ranks[rank].code, code);
        }
    }
}

static void start_all_but_odd_one(struct mroce_collective collective)
{
    for (unsigned rank = 0; rank < SIZE; rank++) {
        rank_prepare(rank, collective, false);
        if (rank != ODD_ONE)
            rank_start(rank);
    }
}

static void expect_disagreement(struct mroce_collective usual, struct mroce_collective odd)
{
    ranks_open(SIZE, "loss=1%", DEFAULTS);
    ranks_verify(usual, false);
    start_all_but_odd_one(usual);
    rank_prepare(ODD_ONE, odd, false);
    rank_start(ODD_ONE);
    ck_assert_uint_lt(ranks_finish(), MROCE_SECOND);
    expect_failure(SIZE, EINVAL, "ranks disagree");
}

START_TEST(ranks_that_disagree_on_a_count_all_fail)
{
    static const size_t counts[][2] = {{10, 11}, {10, 0}, {0, 10}, {10, LARGE}, {LARGE, LARGE - 1}};
    const size_t *pair = counts[_i / MROCE_BARRIER];
    enum mroce_collective_kind kind = _i % MROCE_BARRIER;

    expect_disagreement((struct mroce_collective){kind, .count = pair[0]},
                        (struct mroce_collective){kind, .count = pair[1]});
}
END_TEST

START_TEST(ranks_that_disagree_on_anything_else_all_fail)
{
    static const struct mroce_collective odd[] = {
        {MROCE_BROADCAST, .count = 10},
        {.kind = MROCE_BARRIER},
        {MROCE_REDUCE, MROCE_INT32, .count = 10},
        {MROCE_REDUCE, .reduction = MROCE_MAXIMUM, .count = 10},
        {MROCE_REDUCE, .algorithm = MROCE_ALGORITHM_RING, .count = 10},
        {MROCE_REDUCE, .count = 10, .root = 1},
    };

    expect_disagreement((struct mroce_collective){MROCE_REDUCE, .count = 10}, odd[_i]);
}
END_TEST

START_TEST(the_error_quotes_both_calls)
{
    struct mroce_collective usual = {MROCE_ALLREDUCE, .algorithm = MROCE_ALGORITHM_RING,
                                     .count = 10};
    struct mroce_collective odd = usual;

    odd.count = 12;
    expect_disagreement(usual, odd);
    expect_failure(SIZE, EINVAL, "allreduce(10 float32, sum, ring)");
    expect_failure(SIZE, EINVAL, "allreduce(12 float32, sum, ring)");
}
END_TEST

START_TEST(one_wrong_count_of_alltoallv_fails_every_rank)
{
    ranks_open(SIZE, CLEAN, DEFAULTS);
    start_all_but_odd_one((struct mroce_collective){MROCE_ALLTOALLV, .count = 10});
    ranks[ODD_ONE].workload.output_counts[1] = 0;
    rank_start(ODD_ONE);
    ranks_finish();
    expect_failure(SIZE, EINVAL, "ranks disagree");
}
END_TEST

START_TEST(a_missing_rank_is_named_and_fails_when_it_comes)
{
    ranks_open(SIZE, CLEAN, (struct mroce_comm_config){.timeout_ns = 3 * MROCE_SECOND});
    start_all_but_odd_one((struct mroce_collective){_i, .count = 10});
    ck_assert_uint_eq(ranks_finish() / MROCE_SECOND, 3);
    expect_failure(ODD_ONE, ETIMEDOUT, "rank 5 is missing");
    rank_start(ODD_ONE);
    ck_assert_uint_lt(ranks_finish(), MROCE_SECOND);
    expect_failure(SIZE, ETIMEDOUT, "rank 5 is missing");
}
END_TEST

START_TEST(a_rank_that_dies_in_a_call_is_named_and_later_calls_fail_at_once)
{
    const struct mroce_collective collective = {_i, .count = LARGE};

    ranks_open(SIZE, CLEAN, DEFAULTS);
    start_all_but_odd_one(collective);
    rank_start(ODD_ONE);
    rank_cut_off(ODD_ONE, 20 * MROCE_MICROSECOND);
    ck_assert_uint_lt(ranks_finish(), 10 * MROCE_SECOND);
    expect_failure(ODD_ONE, ECONNRESET, "rank 5 is dead or unreachable");
    start_all_but_odd_one(collective);
    ck_assert_uint_lt(ranks_finish(), MROCE_MILLISECOND);
    expect_failure(ODD_ONE, ECONNRESET, "rank 5 is dead or unreachable");
}
END_TEST

static int32_t buffer[100];

static const struct {
    struct mroce_collective collective;
    const char *cause;
} refusals[] = {
    {{.kind = MROCE_COLLECTIVE_KINDS}, "no such collective"},
    {{.type = MROCE_DATATYPES}, "no such datatype"},
    {{.reduction = MROCE_REDUCTIONS}, "no such reduction"},
    {{.algorithm = MROCE_ALGORITHMS}, "no such algorithm"},
    {{MROCE_BROADCAST, .root = SIZE}, "root"},
    {{.input = buffer, .output = buffer, .count = SIZE_MAX / 2}, "limit"},
    {{.kind = MROCE_ALLTOALLV}, "list of counts"},
    {{.input = buffer, .count = 1}, "NULL"},
    {{.input = buffer, .output = buffer + 1, .count = 2}, "overlap"},
    {{MROCE_ALLGATHER, .input = buffer + 1, .output = buffer, .count = 1}, "overlap"},
    {{.input = buffer, .output = (char *)buffer + 9, .count = 1}, "aligned"},
};

START_TEST(bad_arguments_are_refused_and_do_no_harm)
{
    struct mroce_request *request;

    ranks_open(SIZE, CLEAN, DEFAULTS);
    for (size_t i = 0; i < MROCE_COUNT_OF(refusals); i++) {
        ck_assert_int_eq(mroce_comm_start(ranks[0].comm, &refusals[i].collective, &request),
                         EINVAL);
        assert_contains(mroce_coll_error(), refusals[i].cause);
    }
    ck_assert_int_eq(mroce_barrier(ranks[0].comm), EINVAL);
    ranks_verify((struct mroce_collective){MROCE_ALLREDUCE, .count = 10}, false);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, ranks_close);
    tcase_add_loop_test(tests, ranks_that_disagree_on_a_count_all_fail, 0, 5 * MROCE_BARRIER);
    tcase_add_loop_test(tests, ranks_that_disagree_on_anything_else_all_fail, 0, 6);
    tcase_add_test(tests, the_error_quotes_both_calls);
    tcase_add_test(tests, one_wrong_count_of_alltoallv_fails_every_rank);
    tcase_add_loop_test(tests, a_missing_rank_is_named_and_fails_when_it_comes, 0,
                        MROCE_COLLECTIVE_KINDS);
    tcase_add_loop_test(tests, a_rank_that_dies_in_a_call_is_named_and_later_calls_fail_at_once,
                        MROCE_ALLREDUCE, MROCE_ALLTOALLV);
    tcase_add_test(tests, bad_arguments_are_refused_and_do_no_harm);
}
