/* Payloads in which every word depends on the message and on its own place. */
#ifndef MROCE_PERF_PAYLOAD_H
#define MROCE_PERF_PAYLOAD_H

#include <infiniband/verbs.h>

/* All pieces but the last are multiples of 8 bytes. */
void mroce_payload_fill(const struct ibv_sge *pieces, unsigned count, uint64_t seed);
bool mroce_payload_is_right(const struct ibv_sge *pieces, unsigned count, uint64_t seed);

#endif
