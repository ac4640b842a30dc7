/* Every collective, datatype and algorithm against a plain computation. */
#include "coll/plan.h"
#include "coll/ranks.h"
#include "wire/random.h"

#include <math.h>

#define CLEAN "loss=0"
#define FAULTY "faults=loss=2%,reorder=5%,duplicate=1%,corrupt=0.1%"
#define DEFAULTS ((struct mroce_comm_config){})

static const unsigned sizes[] = {1, 2, 3, 4, 7, 16};

/* Each size is run twice: on a clean network, then on a faulty one. */
static unsigned open_variant(unsigned variant)
{
    unsigned size = sizes[variant / 2];

    ranks_open(size, variant % 2 ? FAULTY : CLEAN, DEFAULTS);
    return size;
}

/* Whether the algorithm is one that the collective has, and not a name for another. */
static bool is_distinct(const struct mroce_collective *collective)
{
    return collective->algorithm == MROCE_ALGORITHM_AUTO ||
           mroce_comm_choose(ranks[0].comm, collective) == collective->algorithm;
}

START_TEST(every_collective_type_and_algorithm_is_right)
{
    static const size_t counts[] = {1, 2, 5, 17, 63, 255, 1000, 1025, 4099};
    unsigned size = open_variant(_i);
    struct mroce_collective c = {};
    uint64_t state = _i;

    for (c.kind = 0; c.kind < MROCE_COLLECTIVE_KINDS; c.kind++) {
        for (c.algorithm = 0; c.algorithm < MROCE_ALGORITHMS; c.algorithm++) {
            for (c.type = 0; c.type < MROCE_DATATYPES && is_distinct(&c); c.type++) {
                c.count = counts[mroce_random(&state) % MROCE_COUNT_OF(counts)];
                c.reduction = mroce_random(&state) % MROCE_REDUCTIONS;
                c.root = mroce_random(&state) % size;
                ranks_verify(c, mroce_random(&state) % 2);
                ck_assert_uint_eq(ranks[0].workload.outputs == 0, c.kind == MROCE_BARRIER);
            }
            c.type = MROCE_FLOAT32;
            c.count = 0;
            ranks_verify(c, false);
        }
    }
}
END_TEST

/* The counts take turns: one fits a mailbox, and the other needs a grant first. */
START_TEST(each_collective_and_algorithm_is_right_at_once_after_connecting)
{
    unsigned size = open_variant(_i), calls = 0;
    struct mroce_collective c = {.type = MROCE_FLOAT64, .root = size - 1};

    for (c.kind = 0; c.kind < MROCE_COLLECTIVE_KINDS; c.kind++) {
        for (c.algorithm = MROCE_ALGORITHM_DIRECT; c.algorithm < MROCE_ALGORITHMS; c.algorithm++) {
            if (!is_distinct(&c))
                continue;
            c.count = (calls++ + _i / 2) % 2 ? 9001 : 3;
            ranks_verify(c, false);
            ranks_close();
            open_variant(_i);
        }
    }
}
END_TEST

START_TEST(every_reduction_of_every_type_is_right)
{
    struct mroce_collective c = {MROCE_ALLREDUCE, .count = 1031};

    ranks_open(sizes[_i], CLEAN, DEFAULTS);
    for (c.type = 0; c.type < MROCE_DATATYPES; c.type++)
        for (c.reduction = 0; c.reduction < MROCE_REDUCTIONS; c.reduction++)
            ranks_verify(c, false);
}
END_TEST

/* `bytes` is the larger buffer's size. */
static void verify_each_algorithm(unsigned size, size_t bytes, bool in_place)
{
    struct mroce_collective c = {.reduction = MROCE_AVERAGE, .root = size / 2};

    for (c.kind = 0; c.kind < MROCE_BARRIER; c.kind++) {
        bool has_blocks = mroce_kind_has_blocks(c.kind) || c.kind == MROCE_ALLTOALLV;

        c.count = bytes / sizeof(float) / (has_blocks ? size : 1) + 3;
        for (c.algorithm = MROCE_ALGORITHM_DIRECT; c.algorithm < MROCE_ALGORITHMS; c.algorithm++)
            if (is_distinct(&c))
                ranks_verify(c, in_place);
    }
}

START_TEST(calls_of_several_slices_are_right)
{
    unsigned size = open_variant(_i);

    verify_each_algorithm(size, size * ((size_t)140 << 10), _i % 2);
}
END_TEST

START_TEST(lanes_run_slice_after_slice)
{
    ranks_open(2, FAULTY, DEFAULTS);
    verify_each_algorithm(2, 9 << 20, _i);
}
END_TEST

START_TEST(plain_rc_gives_the_same_results)
{
    ranks_open(3, FAULTY, (struct mroce_comm_config){.plain_rc = true});
    verify_each_algorithm(3, 1000, false);
    verify_each_algorithm(3, 500000, true);
}
END_TEST

/* Values of many magnitudes, whose sum depends on its order, with zeros and NaNs among them. */
static void fill_with_inexact_values(float *values, size_t count, uint64_t state)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t random = mroce_random(&state);
        float magnitude = ldexpf((float)mroce_random_fraction(&state), (int)(random % 20));

        values[i] = copysignf(i % 7 == 0    ? 0
                              : i % 11 == 0 ? NAN
                                            : magnitude,
                              random >> 63 ? -1 : 1);
    }
}

START_TEST(inexact_results_have_the_same_bits_on_every_rank_and_run)
{
    enum {
        SIZE = 7,
        COUNT = 40000
    };
    static float first[COUNT];
    struct mroce_collective c = {MROCE_ALLREDUCE, .algorithm = _i, .count = COUNT};

    ranks_open(SIZE, FAULTY, DEFAULTS);
    for (unsigned run = 0; run < 2 * MROCE_REDUCTIONS; run++) {
        c.reduction = run / 2;
        for (unsigned rank = 0; rank < SIZE; rank++) {
            fill_with_inexact_values((float *)rank_prepare(rank, c, run % 2)->input, COUNT, rank);
            rank_start(rank);
        }
        ranks_finish();
        if (run % 2 == 0)
            memcpy(first, ranks[0].workload.collective.output, sizeof(first));
        for (unsigned rank = 0; rank < SIZE; rank++) {
            ck_assert_int_eq(ranks[rank].code, 0);
            ck_assert(
                !memcmp((void *)first, ranks[rank].workload.collective.output, sizeof(first)));
        }
    }
}
END_TEST

START_TEST(the_check_notices_one_wrong_byte)
{
    const struct mroce_collective c = {_i, .count = 3000};

    ranks_open(3, CLEAN, DEFAULTS);
    ranks_verify(c, false);
    ((uint8_t *)ranks[0].workload.collective.output)[2999 * sizeof(float)] ^= 1;
    ck_assert_uint_eq(mroce_workload_check(&ranks[0].workload), 1);
}
END_TEST

void add_tests(TCase *tests)
{
    int variants = 2 * MROCE_COUNT_OF(sizes);

    tcase_add_checked_fixture(tests, NULL, ranks_close);
    tcase_add_loop_test(tests, every_collective_type_and_algorithm_is_right, 0, variants);
    tcase_add_loop_test(tests, each_collective_and_algorithm_is_right_at_once_after_connecting, 0,
                        variants);
    tcase_add_loop_test(tests, every_reduction_of_every_type_is_right, 0, variants / 2);
    tcase_add_loop_test(tests, calls_of_several_slices_are_right, 0, variants);
    tcase_add_loop_test(tests, lanes_run_slice_after_slice, 0, 2);
    tcase_add_test(tests, plain_rc_gives_the_same_results);
    tcase_add_loop_test(tests, inexact_results_have_the_same_bits_on_every_rank_and_run, 0,
                        MROCE_ALGORITHMS);
    tcase_add_loop_test(tests, the_check_notices_one_wrong_byte, 0, MROCE_BARRIER);
}
