/* Sets of up to 256 things: flows, tags, or the FSNs of a SACK. */
#ifndef MROCE_TRANSPORT_BITMAP_H
#define MROCE_TRANSPORT_BITMAP_H

#include <stdint.h>

enum {
    MROCE_BITMAP_BITS = 256,
    MROCE_BITMAP_WORDS = MROCE_BITMAP_BITS / 64,
};

typedef uint64_t mroce_bitmap[MROCE_BITMAP_WORDS];

#define mroce_bitmap_for_each(bit, map)                                                            \
    for (unsigned(bit) = mroce_bitmap_next(map, 0); (bit) < MROCE_BITMAP_BITS;                     \
         (bit) = mroce_bitmap_next(map, (bit) + 1))

static inline bool mroce_bitmap_has(const mroce_bitmap map, unsigned bit)
{
    return map[bit / 64] >> bit % 64 & 1;
}

static inline void mroce_bitmap_set(mroce_bitmap map, unsigned bit)
{
    map[bit / 64] |= 1ULL << bit % 64;
}

static inline void mroce_bitmap_clear(mroce_bitmap map, unsigned bit)
{
    map[bit / 64] &= ~(1ULL << bit % 64);
}

static inline bool mroce_bitmap_is_empty(const mroce_bitmap map)
{
    return !(map[0] | map[1] | map[2] | map[3]);
}

/* The first set bit at or after `from`, or MROCE_BITMAP_BITS. */
static inline unsigned mroce_bitmap_next(const mroce_bitmap map, unsigned from)
{
    for (; from < MROCE_BITMAP_BITS; from = (from | 63) + 1) {
        uint64_t rest = map[from / 64] >> from % 64;
        if (rest)
            return from + (unsigned)__builtin_ctzll(rest);
    }
    return MROCE_BITMAP_BITS;
}

/* How many bits from 0 up are set without a gap. */
static inline unsigned mroce_bitmap_run(const mroce_bitmap map)
{
    const mroce_bitmap gaps = {~map[0], ~map[1], ~map[2], ~map[3]};
    return mroce_bitmap_next(gaps, 0);
}

/* One more than the highest set bit. */
static inline unsigned mroce_bitmap_length(const mroce_bitmap map)
{
    for (unsigned word = MROCE_BITMAP_WORDS; word--;)
        if (map[word])
            return 64 * word + 64 - (unsigned)__builtin_clzll(map[word]);
    return 0;
}

/* Drops the lowest `count` bits. */
static inline void mroce_bitmap_shift(mroce_bitmap map, unsigned count)
{
    for (unsigned word = 0; word < MROCE_BITMAP_WORDS; word++) {
        unsigned from = word + count / 64;
        uint64_t low = from < MROCE_BITMAP_WORDS ? map[from] : 0;
        uint64_t high = from + 1 < MROCE_BITMAP_WORDS ? map[from + 1] : 0;
        map[word] = low >> count % 64 | high << 1 << (63 - count % 64);
    }
}

#endif
