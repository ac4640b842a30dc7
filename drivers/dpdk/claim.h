/*
 * Takes cache lines from a peer's core before frames are written to them.
 *
 * A plain store waits while the core that last read its line gives it up, and only a few stores
 * wait at once. Between cores that share no cache, that is most of a frame's cost. AMD's CLZERO
 * takes many lines at once, but goes through memory, so it slows cores that do share one. A
 * scheduler or hypervisor may move either core, so the distance is measured as frames go.
 */
#ifndef MROCE_DPDK_CLAIM_H
#define MROCE_DPDK_CLAIM_H

#include "driver.h"

enum {
    MROCE_CLAIM_LEAST_SIZE = 512,
    MROCE_CLAIM_BURSTS_PER_PROBE = 64,
};

struct mroce_claims {
    uint8_t bursts;
    int8_t far_votes; /* the peer counts as far while they are above 0 */
};

bool mroce_cpu_can_claim(void);

/* Whether to call mroce_claim for this burst, which its middle frame stands for. */
static inline bool mroce_claims_are_due(struct mroce_claims *claims,
                                        const struct mroce_frame *frames, unsigned count)
{
    return count && frames[count / 2].length >= MROCE_CLAIM_LEAST_SIZE &&
           (++claims->bursts % MROCE_CLAIM_BURSTS_PER_PROBE == 0 || claims->far_votes > 0);
}

/* May zero any of the buffers' bytes, and no others. Only where the CPU can claim. */
void mroce_claim(struct mroce_claims *claims, const struct mroce_frame *buffers, unsigned count);

#endif
