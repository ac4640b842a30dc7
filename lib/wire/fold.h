/*
 * CRC folding, which mcrc.c includes once for each vector width. It defines FOLD, the function's
 * name; TARGET; VECTOR, the type; CLMUL; and the factors BY_VECTOR and BY_STRIDE, of four vectors.
 */

/* Moves `sum` on by the distance that `by` stands for, modulo the polynomial. */
#define CARRY(sum, by) (CLMUL(sum, by, 0x00) ^ CLMUL(sum, by, 0x11))
#define TAKE(at)                                                                                   \
    __extension__({                                                                                \
        VECTOR bytes;                                                                              \
        memcpy(&bytes, from + (at), sizeof(bytes));                                                \
        if (to)                                                                                    \
            memcpy(to + (at), &bytes, sizeof(bytes));                                              \
        bytes;                                                                                     \
    })

/*
 * Folds the run into one vector with the same CRC, which ISA-L finishes. With a `to`, it also
 * copies, and prefetches `ahead` bytes further on.
 */
TARGET [[gnu::always_inline]] static inline uint32_t
FOLD(uint32_t crc, uint8_t *to, const uint8_t *from, size_t size, size_t ahead)
{
    const size_t width = sizeof(VECTOR), stride = 4 * width;
    const VECTOR by_stride = BY_STRIDE, by_vector = BY_VECTOR;
    VECTOR a = TAKE(0) ^ (VECTOR) { ~crc };
    VECTOR b = TAKE(width);
    VECTOR c = TAKE(2 * width);
    VECTOR d = TAKE(3 * width);
    size_t at = stride;
    uint8_t rest[2 * sizeof(VECTOR)];

    for (; at + stride <= size; at += stride) {
        for (size_t line = 0; to && line < stride; line += MROCE_CACHE_LINE)
            __builtin_prefetch(from + at + ahead + line, 0, 2);
        a = CARRY(a, by_stride) ^ TAKE(at);
        b = CARRY(b, by_stride) ^ TAKE(at + width);
        c = CARRY(c, by_stride) ^ TAKE(at + 2 * width);
        d = CARRY(d, by_stride) ^ TAKE(at + 3 * width);
    }
    b ^= CARRY(a, by_vector);
    c ^= CARRY(b, by_vector);
    d ^= CARRY(c, by_vector);
    for (; at + width <= size; at += width)
        d = CARRY(d, by_vector) ^ TAKE(at);
    memcpy(rest, &d, width);
    _mm256_zeroupper();
    if (at < size) {
        memcpy(rest + width, from + at, size - at);
        if (to)
            memcpy(to + at, rest + width, size - at);
    }
    return crc32_gzip_refl(~0U, rest, width + size - at);
}

#undef FOLD
#undef TARGET
#undef VECTOR
#undef CLMUL
#undef BY_STRIDE
#undef BY_VECTOR
