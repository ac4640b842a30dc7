#include "dpdk/claim.h"

#include <rte_cycles.h>

#ifdef __x86_64__
#include <x86intrin.h>

enum {
    FAR_NS = 120, /* a line takes under 100 between cores that share a cache */
    MOST_VOTES = 2,
};

bool mroce_cpu_can_claim(void)
{
    return __builtin_cpu_supports("clzero");
}

static int64_t cycles_to_store(volatile uint8_t *byte)
{
    uint64_t start = rte_rdtsc_precise();

    _mm_lfence();
    *byte = 0;
    return (int64_t)(rte_rdtsc_precise() - start);
}

static void probe(struct mroce_claims *claims, uint8_t *byte)
{
    int64_t to_take = cycles_to_store(byte);
    int64_t once_ours = cycles_to_store(byte);
    bool is_far = to_take - once_ours > (int64_t)(rte_get_tsc_hz() * FAR_NS / NS_PER_S);

    if (is_far && claims->far_votes < MOST_VOTES)
        claims->far_votes++;
    if (!is_far && claims->far_votes > -MOST_VOTES)
        claims->far_votes--;
}

[[gnu::target("clzero")]] void mroce_claim(struct mroce_claims *claims,
                                           const struct mroce_frame *buffers, unsigned count)
{
    const struct mroce_frame *middle = &buffers[count / 2];

    if (claims->bursts % MROCE_CLAIM_BURSTS_PER_PROBE == 0 && count &&
        middle->length >= MROCE_CLAIM_LEAST_SIZE)
        probe(claims, middle->bytes + middle->length / 2);
    if (claims->far_votes <= 0)
        return;
    for (const struct mroce_frame *buffer = buffers; buffer < buffers + count; buffer++) {
        uint8_t *line = RTE_PTR_ALIGN_CEIL(buffer->bytes, MROCE_CACHE_LINE);

        if (buffer->length < MROCE_CLAIM_LEAST_SIZE)
            continue;
        for (; line + MROCE_CACHE_LINE <= buffer->bytes + buffer->length; line += MROCE_CACHE_LINE)
            _mm_clzero(line);
    }
    _mm_sfence(); /* or the zeros could land on top of the frames */
}
#else
bool mroce_cpu_can_claim(void)
{
    return false;
}

void mroce_claim(struct mroce_claims *, const struct mroce_frame *, unsigned)
{
}
#endif
