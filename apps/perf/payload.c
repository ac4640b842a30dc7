#include "payload.h"

#include <string.h>

constexpr uint64_t STEP = UINT64_C(0x9e3779b97f4a7c15);

void mroce_payload_fill(const struct ibv_sge *pieces, unsigned count, uint64_t seed)
{
    for (const struct ibv_sge *piece = pieces; piece < pieces + count; piece++) {
        uint8_t *bytes = (uint8_t *)(uintptr_t)piece->addr;
        size_t words = piece->length / sizeof(seed);

#pragma omp simd linear(seed : STEP)
        for (size_t i = 0; i < words; i++) {
            uint64_t word = seed;

            memcpy(bytes + i * sizeof(word), &word, sizeof(word));
            seed += STEP;
        }
        uint64_t last = seed;
        memcpy(bytes + words * sizeof(last), &last, piece->length % sizeof(last));
    }
}

bool mroce_payload_is_right(const struct ibv_sge *pieces, unsigned count, uint64_t seed)
{
    uint64_t wrong = 0;

    for (const struct ibv_sge *piece = pieces; piece < pieces + count; piece++) {
        const uint8_t *bytes = (const uint8_t *)(uintptr_t)piece->addr;
        size_t words = piece->length / sizeof(seed);

#pragma omp simd linear(seed : STEP) reduction(| : wrong)
        for (size_t i = 0; i < words; i++) {
            uint64_t word;

            memcpy(&word, bytes + i * sizeof(word), sizeof(word));
            wrong |= word ^ seed;
            seed += STEP;
        }
        uint64_t last = seed;
        wrong |= memcmp(bytes + words * sizeof(last), &last, piece->length % sizeof(last)) != 0;
    }
    return !wrong;
}
