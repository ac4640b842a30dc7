/* What `metaroce perf` is asked to measure. The first client sends it to the other ranks. */
#ifndef MROCE_PERF_TEST_H
#define MROCE_PERF_TEST_H

#include "engine/settings/key.h"
#include "job.h"
#include "sizes.h"

enum mroce_perf_operation {
    MROCE_PERF_WRITE,
    MROCE_PERF_READ,
    MROCE_PERF_SEND,
    MROCE_PERF_ATOMIC,
};

enum mroce_perf_ordering {
    MROCE_PERF_DRIVER,
    MROCE_PERF_RELAXED,
    MROCE_PERF_STRICT,
};

enum {
    MROCE_PERF_MAX_BATCH = 128,
    MROCE_PERF_MAX_SGE = 16,
    MROCE_PERF_MAX_THREADS = 32,
    MROCE_PERF_MAX_QUEUES = 1 << 16, /* QPs times tags, to one peer */
    MROCE_PERF_MAX_SIZE = 1 << 30,
};

/* Each option in mroce_perf_keys has the field of its name. */
struct mroce_perf_test {
    uint64_t operation;
    struct mroce_sizes sizes;
    uint64_t latency, count, duration, no_verify;
    uint64_t depth, batch, both, threads;
    uint64_t qps, active, tags, planes, ordering, srq, mtu;
    uint64_t offset, sge, working_set;
};

extern const char *const mroce_perf_operations[];
extern const struct mroce_key mroce_perf_keys[];

/* Fills in the defaults that depend on other options. */
void mroce_perf_test_complete(struct mroce_perf_test *test);
/* Holds for a test that came from the network, too. */
int mroce_perf_test_check(const struct mroce_perf_test *test);

#endif
