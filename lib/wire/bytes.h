/* Big-endian fields at any alignment, and 16-bit sequence numbers that wrap. */
#ifndef MROCE_WIRE_BYTES_H
#define MROCE_WIRE_BYTES_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define mroce_likely(condition) __builtin_expect(!!(condition), 1)
#define mroce_unlikely(condition) __builtin_expect(!!(condition), 0)
#define MROCE_CACHE_LINE 64

#define MROCE_MIN(a, b) ((a) < (b) ? (a) : (b))
#define MROCE_MAX(a, b) ((a) > (b) ? (a) : (b))
#define MROCE_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define MROCE_DEFINE_FIELD(bits)                                                                   \
    static inline uint##bits##_t mroce_load##bits(const uint8_t *at)                               \
    {                                                                                              \
        uint##bits##_t value;                                                                      \
        memcpy(&value, at, sizeof(value));                                                         \
        return be##bits##toh(value);                                                               \
    }                                                                                              \
    static inline void mroce_store##bits(uint8_t *at, uint##bits##_t value)                        \
    {                                                                                              \
        value = htobe##bits(value);                                                                \
        memcpy(at, &value, sizeof(value));                                                         \
    }

MROCE_DEFINE_FIELD(16)
MROCE_DEFINE_FIELD(32)
MROCE_DEFINE_FIELD(64)

static inline bool mroce_before(uint16_t a, uint16_t b)
{
    return (int16_t)(a - b) < 0;
}

#endif
