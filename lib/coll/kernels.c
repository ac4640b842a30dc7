/* Plain loops for the compiler to vectorise. The build names the table through MROCE_KERNELS. */
#include "coll/kernels.h"

#include "coll/half.h"

#include <math.h>

#ifdef __F16C__
#include <immintrin.h>
#endif

#define SUM(a, b) ((a) + (b))
#define PRODUCT(a, b) ((a) * (b))
#define FLOAT_MIN(a, b) (isnan(a) | ((a) < (b)) ? (a) : (b))
#define FLOAT_MAX(a, b) (isnan(a) | ((a) > (b)) ? (a) : (b))
#define AS_IS(value) (value)
#define ONE_NAN(value) (isnan(value) ? NAN : (value))

#define DEFINE_COMBINE(name, type, operation, tidy)                                                \
    static void name(void *to, const void *a, const void *b, size_t bytes)                         \
    {                                                                                              \
        _Pragma("omp simd") for (size_t i = 0; i < bytes / sizeof(type); i++)                      \
        {                                                                                          \
            type x = ((const type *)a)[i], y = ((const type *)b)[i];                               \
            type result = operation(x, y);                                                         \
            ((type *)to)[i] = tidy(result);                                                        \
        }                                                                                          \
    }

/* `wrapping` is the type in which sums and products cannot overflow. */
#define DEFINE_KERNELS(name, type, wrapping, min, max, tidy)                                       \
    DEFINE_COMBINE(sum_##name, wrapping, SUM, tidy)                                                \
    DEFINE_COMBINE(product_##name, wrapping, PRODUCT, tidy)                                        \
    DEFINE_COMBINE(min_##name, type, min, tidy)                                                    \
    DEFINE_COMBINE(max_##name, type, max, tidy)                                                    \
    static void divide_##name(void *values, size_t bytes, int divisor)                             \
    {                                                                                              \
        _Pragma("omp simd") for (size_t i = 0; i < bytes / sizeof(type); i++)                      \
        {                                                                                          \
            type result = ((type *)values)[i] / divisor;                                           \
            ((type *)values)[i] = tidy(result);                                                    \
        }                                                                                          \
    }

DEFINE_KERNELS(float32, float, float, FLOAT_MIN, FLOAT_MAX, ONE_NAN)
DEFINE_KERNELS(float64, double, double, FLOAT_MIN, FLOAT_MAX, ONE_NAN)
DEFINE_KERNELS(int32, int32_t, uint32_t, MROCE_MIN, MROCE_MAX, AS_IS)
DEFINE_KERNELS(int64, int64_t, uint64_t, MROCE_MIN, MROCE_MAX, AS_IS)
DEFINE_KERNELS(uint8, uint8_t, uint8_t, MROCE_MIN, MROCE_MAX, AS_IS)

/* The 16-bit types go through float32, a few cache lines at a time. */

enum {
    CHUNK = 256,
    F16C_LANES = 8,
};

static void widen_bfloat16(float *to, const uint16_t *from, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        to[i] = mroce_bfloat16_widen(from[i]);
}

static void narrow_bfloat16(uint16_t *to, const float *from, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        to[i] = mroce_bfloat16_narrow(from[i]);
}

static void widen_float16(float *to, const uint16_t *from, size_t count)
{
#ifdef __F16C__
    for (; count >= F16C_LANES; count -= F16C_LANES, to += F16C_LANES, from += F16C_LANES)
        _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from)));
#endif
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        to[i] = mroce_float16_widen(from[i]);
}

static void narrow_float16(uint16_t *to, const float *from, size_t count)
{
#ifdef __F16C__
    for (; count >= F16C_LANES; count -= F16C_LANES, to += F16C_LANES, from += F16C_LANES)
        _mm_storeu_si128((__m128i *)to,
                         _mm256_cvtps_ph(_mm256_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT));
#endif
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        to[i] = mroce_float16_narrow(from[i]);
}

#define DEFINE_HALF_COMBINE(name, operation)                                                       \
    static void operation##_##name(void *to, const void *a, const void *b, size_t bytes)           \
    {                                                                                              \
        for (size_t at = 0, total = bytes / sizeof(uint16_t); at < total; at += CHUNK) {           \
            size_t count = MROCE_MIN(total - at, CHUNK);                                           \
            float x[CHUNK], y[CHUNK];                                                              \
            widen_##name(x, (const uint16_t *)a + at, count);                                      \
            widen_##name(y, (const uint16_t *)b + at, count);                                      \
            operation##_float32(x, x, y, count * sizeof(float));                                   \
            narrow_##name((uint16_t *)to + at, x, count);                                          \
        }                                                                                          \
    }

#define DEFINE_HALF_KERNELS(name)                                                                  \
    DEFINE_HALF_COMBINE(name, sum)                                                                 \
    DEFINE_HALF_COMBINE(name, product)                                                             \
    DEFINE_HALF_COMBINE(name, min)                                                                 \
    DEFINE_HALF_COMBINE(name, max)                                                                 \
    static void divide_##name(void *values, size_t bytes, int divisor)                             \
    {                                                                                              \
        for (size_t at = 0, total = bytes / sizeof(uint16_t); at < total; at += CHUNK) {           \
            size_t count = MROCE_MIN(total - at, CHUNK);                                           \
            float x[CHUNK];                                                                        \
            widen_##name(x, (uint16_t *)values + at, count);                                       \
            divide_float32(x, count * sizeof(float), divisor);                                     \
            narrow_##name((uint16_t *)values + at, x, count);                                      \
        }                                                                                          \
    }

DEFINE_HALF_KERNELS(float16)
DEFINE_HALF_KERNELS(bfloat16)

#define KERNELS_OF(name)                                                                           \
    {{[MROCE_SUM] = sum_##name,                                                                    \
      [MROCE_PRODUCT] = product_##name,                                                            \
      [MROCE_MINIMUM] = min_##name,                                                                \
      [MROCE_MAXIMUM] = max_##name,                                                                \
      [MROCE_AVERAGE] = sum_##name},                                                               \
     divide_##name}

const struct mroce_kernels MROCE_KERNELS[MROCE_DATATYPES] = {
    [MROCE_FLOAT32] = KERNELS_OF(float32), [MROCE_FLOAT64] = KERNELS_OF(float64),
    [MROCE_FLOAT16] = KERNELS_OF(float16), [MROCE_BFLOAT16] = KERNELS_OF(bfloat16),
    [MROCE_INT32] = KERNELS_OF(int32),     [MROCE_INT64] = KERNELS_OF(int64),
    [MROCE_UINT8] = KERNELS_OF(uint8),
};
