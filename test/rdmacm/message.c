#include "rdmacm/message.h"
#include "support/unit.h"
#include "wire/random.h"

static const struct mroce_cm_message request = {
    .type = MROCE_CM_REQUEST,
    .connection = 0x0102030405060708,
    .port_space = 0x106,
    .source = {{{0xfd, [15] = 1}}, 40000},
    .destination = {{{0xfd, [15] = 2}}, 7471},
    .offer = {0x123456, 5, 16, 4, 7, 6, .flow_control = true},
    .private_size = 2,
    .private_data = "hi",
};

START_TEST(a_request_has_a_fixed_layout)
{
    const char expected[] = "\1\0\2\2"
                            "\1\2\3\4\5\6\7\x08"
                            "\1\6"
                            "\xfd\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\x9c\x40"
                            "\xfd\0\0\0\0\0\0\0\0\0\0\0\0\0\0\2\x1d\x2f"
                            "\0\x12\x34\x56\5\x10\4\7\6\0"
                            "hi";
    uint8_t bytes[MROCE_CM_MESSAGE_MAX];

    ck_assert_uint_eq(mroce_cm_encode(&request, bytes), sizeof(expected) - 1);
    ck_assert_mem_eq(bytes, expected, sizeof(expected) - 1);
}
END_TEST

START_TEST(only_the_stated_size_is_taken)
{
    uint8_t bytes[MROCE_CM_HEADER_SIZE + UINT8_MAX] = {};
    size_t size = mroce_cm_encode(&request, bytes);
    struct mroce_cm_message message;

    for (size_t tried = 0; tried <= sizeof(bytes); tried++)
        ck_assert_int_eq(mroce_cm_decode(bytes, tried, &message), tried == size);
    bytes[3] = UINT8_MAX;
    ck_assert(!mroce_cm_decode(bytes, sizeof(bytes), &message));
}
END_TEST

START_TEST(what_is_accepted_encodes_to_the_same_bytes)
{
    uint64_t seed = 1;
    unsigned accepted = 0, refused = 0;

    for (unsigned i = 0; i < 10000; i++) {
        uint8_t bytes[MROCE_CM_MESSAGE_MAX], again[MROCE_CM_MESSAGE_MAX];
        size_t size = mroce_cm_encode(&request, bytes);
        struct mroce_cm_message message;

        bytes[mroce_random(&seed) % size] = (uint8_t)mroce_random(&seed);
        if (!mroce_cm_decode(bytes, size, &message)) {
            refused++;
            continue;
        }
        accepted++;
        ck_assert_uint_lt(message.type, MROCE_CM_TYPE_COUNT);
        ck_assert_uint_eq(mroce_cm_encode(&message, again), size);
        ck_assert_mem_eq(again, bytes, size);
    }
    ck_assert(accepted && refused);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_request_has_a_fixed_layout);
    tcase_add_test(tests, only_the_stated_size_is_taken);
    tcase_add_test(tests, what_is_accepted_encodes_to_the_same_bytes);
}
