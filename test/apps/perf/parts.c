#include "perf/histogram.h"
#include "perf/payload.h"
#include "support/unit.h"

START_TEST(a_payload_is_the_same_however_it_is_scattered)
{
    uint8_t bytes[102] = {};
    const struct ibv_sge whole = {(uintptr_t)bytes + 1, .length = 100};
    const struct ibv_sge pieces[] = {{whole.addr, .length = 40}, {whole.addr + 40, .length = 60}};

    mroce_payload_fill(pieces, 2, 7);
    ck_assert(mroce_payload_is_right(&whole, 1, 7));
    ck_assert(!mroce_payload_is_right(&whole, 1, 8));
    ck_assert(!bytes[0] && !bytes[101]);
}
END_TEST

START_TEST(any_wrong_byte_is_noticed)
{
    uint8_t bytes[100];
    const struct ibv_sge whole = {(uintptr_t)bytes, .length = sizeof(bytes)};

    for (size_t i = 0; i < sizeof(bytes); i++) {
        mroce_payload_fill(&whole, 1, 7);
        bytes[i] ^= 0x10;
        ck_assert(!mroce_payload_is_right(&whole, 1, 7));
    }
}
END_TEST

START_TEST(quantiles_are_right_to_one_percent)
{
    static struct mroce_histogram halves[2];

    for (uint64_t ns = 1; ns <= 100000; ns++)
        mroce_histogram_add(&halves[ns % 2], ns);
    mroce_histogram_merge(&halves[0], &halves[1]);
    ck_assert_double_eq_tol(mroce_histogram_quantile_ns(halves, 0.000495), 50, 0.5);
    ck_assert_double_eq_tol(mroce_histogram_quantile_ns(halves, 0.5), 50000, 500);
    ck_assert_double_eq_tol(mroce_histogram_quantile_ns(halves, 1), 100000, 1000);
    mroce_histogram_add(halves, UINT64_MAX);
    ck_assert_double_gt(mroce_histogram_quantile_ns(halves, 1), 1e11);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_payload_is_the_same_however_it_is_scattered);
    tcase_add_test(tests, any_wrong_byte_is_noticed);
    tcase_add_test(tests, quantiles_are_right_to_one_percent);
}
