#include "wire/mcrc.h"

#include "support/unit.h"
#include "wire/random.h"

#include <string.h>

enum {
    LONGEST = 1100,
    GUARD = 0xa5,
};

static uint32_t bit_by_bit(uint32_t crc, const uint8_t *bytes, size_t size)
{
    crc = ~crc;
    for (size_t bit = 0; bit < 8 * size; bit++)
        crc = crc >> 1 ^ ((crc ^ bytes[bit / 8] >> bit % 8) & 1 ? 0xedb88320 : 0);
    return ~crc;
}

START_TEST(every_size_and_alignment_matches_the_definition)
{
    uint8_t from[LONGEST + 8];
    uint8_t to[LONGEST + 8];
    uint64_t state = 1;

    for (size_t i = 0; i < sizeof(from); i++)
        from[i] = (uint8_t)mroce_random(&state);
    for (size_t size = 0; size <= LONGEST; size++) {
        const uint8_t *source = from + size % 7;
        uint8_t *target = to + size % 5;
        uint32_t seed = (uint32_t)mroce_random(&state);
        uint32_t expected = bit_by_bit(seed, source, size);

        memset(to, GUARD, sizeof(to));
        ck_assert_uint_eq(mroce_mcrc(seed, source, size), expected);
        ck_assert_uint_eq(mroce_mcrc_copy(seed, target, source, size, size % 3), expected);
        ck_assert_int_eq(memcmp(target, source, size), 0);
        ck_assert_uint_eq(target[size], GUARD);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_size_and_alignment_matches_the_definition);
}
