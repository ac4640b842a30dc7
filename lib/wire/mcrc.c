/*
 * ISA-L does the work, except on long runs on x86. It cannot copy as it goes. Without AVX-512 it
 * also uses only narrow vectors, and prefetches a kilobyte past the end of every packet.
 */
#include "wire/mcrc.h"

#include "wire/bytes.h"

#include <isa-l/crc.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>

enum {
    LEAST_SIZE = 256,
    LEAST_VECTORS = 8,
    PAGE = 4096,
};

#define AVX [[gnu::target("avx,pclmul")]]
#define AVX2 [[gnu::target("avx2,vpclmulqdq")]]
#define AVX512 [[gnu::target("avx512f,vpclmulqdq")]]

/* x^(d - 32) and x^(d + 32) for a distance of d bits, reflected. */
#define BY_128_BITS 0x0ccaa009e, 0x1751997d0
#define BY_256_BITS 0x15a546366, 0x0f1da05aa
#define BY_512_BITS 0x1c6e41596, 0x154442bd4
#define BY_1024_BITS 0x14a7fe880, 0x1e88ef372
#define BY_2048_BITS 0x1322d1430, 0x11542778a

#define FOLD fold_128
#define TARGET AVX
#define VECTOR __m128i
#define CLMUL _mm_clmulepi64_si128
#define BY_VECTOR _mm_set_epi64x(BY_128_BITS)
#define BY_STRIDE _mm_set_epi64x(BY_512_BITS)
#include "wire/fold.h"

#define FOLD fold_256
#define TARGET AVX2
#define VECTOR __m256i
#define CLMUL _mm256_clmulepi64_epi128
#define BY_VECTOR _mm256_broadcastsi128_si256(_mm_set_epi64x(BY_256_BITS))
#define BY_STRIDE _mm256_broadcastsi128_si256(_mm_set_epi64x(BY_1024_BITS))
#include "wire/fold.h"

#define FOLD fold_512
#define TARGET AVX512
#define VECTOR __m512i
#define CLMUL _mm512_clmulepi64_epi128
#define BY_VECTOR _mm512_broadcast_i32x4(_mm_set_epi64x(BY_512_BITS))
#define BY_STRIDE _mm512_broadcast_i32x4(_mm_set_epi64x(BY_2048_BITS))
#include "wire/fold.h"

static bool can_fold_128(size_t size)
{
    return size >= LEAST_SIZE && __builtin_cpu_supports("pclmul") && __builtin_cpu_supports("avx");
}

static bool can_fold_256(size_t size)
{
    return size >= LEAST_VECTORS * sizeof(__m256i) && __builtin_cpu_supports("vpclmulqdq") &&
           __builtin_cpu_supports("avx2");
}

static bool can_fold_512(size_t size)
{
    return size >= LEAST_VECTORS * sizeof(__m512i) && __builtin_cpu_supports("vpclmulqdq") &&
           __builtin_cpu_supports("avx512f");
}

AVX static uint32_t sum_128(uint32_t crc, const uint8_t *bytes, size_t size)
{
    return fold_128(crc, NULL, bytes, size, 0);
}

AVX [[gnu::nonnull]] static uint32_t copy_128(uint32_t crc, uint8_t *to, const uint8_t *from,
                                              size_t size, size_t ahead)
{
    return fold_128(crc, to, from, size, ahead);
}

AVX2 static uint32_t sum_256(uint32_t crc, const uint8_t *bytes, size_t size)
{
    return fold_256(crc, NULL, bytes, size, 0);
}

AVX2 [[gnu::nonnull]] static uint32_t copy_256(uint32_t crc, uint8_t *to, const uint8_t *from,
                                               size_t size, size_t ahead)
{
    return fold_256(crc, to, from, size, ahead);
}

AVX512 [[gnu::nonnull]] static uint32_t copy_512(uint32_t crc, uint8_t *to, const uint8_t *from,
                                                 size_t size, size_t ahead)
{
    return fold_512(crc, to, from, size, ahead);
}
#endif

uint32_t mroce_mcrc(uint32_t crc, const uint8_t *bytes, size_t size)
{
#ifdef __x86_64__
    if (can_fold_256(size) && !__builtin_cpu_supports("avx512f"))
        return sum_256(crc, bytes, size);
    if (can_fold_128(size) && !__builtin_cpu_supports("vpclmulqdq"))
        return sum_128(crc, bytes, size);
#endif
    return crc32_gzip_refl(crc, bytes, size);
}

uint32_t mroce_mcrc_copy(uint32_t crc, uint8_t *to, const uint8_t *from, size_t size,
                         [[maybe_unused]] size_t following)
{
#ifdef __x86_64__
    /*
     * The CPU's own prefetching stops at each page. Ours must stop with the data: in a page that
     * was never touched, every prefetch walks the page tables again.
     */
    size_t ahead = MROCE_MIN(following, PAGE);

    if (can_fold_512(size))
        return copy_512(crc, to, from, size, ahead);
    if (can_fold_256(size))
        return copy_256(crc, to, from, size, ahead);
    if (can_fold_128(size))
        return copy_128(crc, to, from, size, ahead);
#endif
    return crc32_gzip_refl(crc, memcpy(to, from, size), size);
}
