#include "test.h"

#include "driver.h"

#define FIELD(member) MROCE_FIELD(struct mroce_perf_test, member)
#define FLAG(name, member, text) {name, MROCE_KEY_BOOL, FIELD(member), .max = 1, .help = text}

enum {
    DEFAULT_SIZE = 64 << 10,
};

const char *const mroce_perf_operations[] = {"write", "read", "send", "atomic", NULL};
static const char *const orderings[] = {"driver", "relaxed", "strict", NULL};

const struct mroce_key mroce_perf_keys[] = {
    FLAG("latency", latency, "Time one message at a time"),
    {"count", MROCE_KEY_COUNT, FIELD(count), .min = 1, .max = 1e15,
     .help = "Send this many messages of each size from each sender"},
    {"duration", MROCE_KEY_DURATION, FIELD(duration), "500ms", 1e6, 864e11,
     .help = "Or send each size for this long (500ms)"},
    FLAG("no-verify", no_verify, "Do not write or check payloads"),
    {"depth", MROCE_KEY_COUNT, FIELD(depth), .min = 1, .max = 4096,
     .help = "Messages in flight from each thread (128; fewer of large ones)"},
    {"batch", MROCE_KEY_COUNT, FIELD(batch), "1", 1, MROCE_PERF_MAX_BATCH,
     .help = "Messages for each post and completion (1)"},
    FLAG("both", both, "Send in both directions at once"),
    {"threads", MROCE_KEY_COUNT, FIELD(threads), "1", 1, MROCE_PERF_MAX_THREADS,
     .help = "Threads at each end, each with its own QPs (1)"},
    {"qps", MROCE_KEY_COUNT, FIELD(qps), .min = 1, .max = MROCE_PERF_MAX_QUEUES,
     .help = "QPs for each sender (one a thread)"},
    {"active", MROCE_KEY_COUNT, FIELD(active), .min = 1, .max = MROCE_PERF_MAX_QUEUES,
     .help = "How many of them carry messages (all)"},
    {"tags", MROCE_KEY_COUNT, FIELD(tags), "1", 1, 256, .help = "Tags on each QP (1)"},
    {"planes", MROCE_KEY_COUNT, FIELD(planes), .min = 1, .max = MROCE_MAX_PORTS,
     .help = "Use this many of the device's planes (all)"},
    {"ordering", MROCE_KEY_CHOICE, FIELD(ordering), "driver", .max = MROCE_PERF_STRICT,
     .choices = orderings,
     .help = "driver (MetaRoCE's own, the default), or RC: relaxed or strict"},
    FLAG("srq", srq, "Receive through a shared queue"),
    {"mtu", MROCE_KEY_SIZE, FIELD(mtu), .min = MROCE_MTU_LEAST, .max = 8192,
     .help = "Payload bytes in a packet (the device's)"},
    {"offset", MROCE_KEY_SIZE, FIELD(offset), .max = 4095,
     .help = "Start buffers this far past a cache line (0)"},
    {"sge", MROCE_KEY_COUNT, FIELD(sge), "1", 1, MROCE_PERF_MAX_SGE,
     .help = "Scatter the sender's buffers in this many pieces (1)"},
    {"working-set", MROCE_KEY_SIZE, FIELD(working_set), .max = 0x1p40,
     .help = "Cycle through at least this much memory"},
    {},
};

void mroce_perf_test_complete(struct mroce_perf_test *test)
{
    if (!test->sizes.count) {
        bool is_small = test->latency || test->operation == MROCE_PERF_ATOMIC;

        test->sizes = (struct mroce_sizes){1, {is_small ? sizeof(uint64_t) : DEFAULT_SIZE}};
    }
    if (!test->qps)
        test->qps = MROCE_MAX(test->threads, test->active);
    if (!test->active)
        test->active = test->qps;
}

static bool is_in_range(const struct mroce_perf_test *test)
{
    for (const struct mroce_key *key = mroce_perf_keys; key->name; key++) {
        uint64_t value;

        memcpy(&value, (const char *)test + key->offset, sizeof(value));
        if ((double)value > key->max || ((value || key->initial) && (double)value < key->min))
            return false;
    }
    if (!test->sizes.count || test->sizes.count > MROCE_MAX_SIZES)
        return false;
    for (unsigned i = 0; i < test->sizes.count; i++)
        if (!test->sizes.at[i] || test->sizes.at[i] > MROCE_PERF_MAX_SIZE)
            return false;
    return test->operation <= MROCE_PERF_ATOMIC;
}

static const char *conflict(const struct mroce_perf_test *test)
{
    if (!is_in_range(test))
        return "the test's options are out of range";
    if (test->active > test->qps || test->active < test->threads)
        return "--active must lie between --threads and --qps";
    if (test->qps * test->tags > MROCE_PERF_MAX_QUEUES)
        return "--qps times --tags must not exceed 65536";
    if (test->depth && test->batch > test->depth)
        return "--batch must not exceed --depth";
    if (test->latency && (test->both || test->batch > 1 || test->depth > 1))
        return "--latency excludes --both, --batch and --depth";
    if (test->mtu & (test->mtu - 1))
        return "--mtu must be a power of two";
    if (test->operation == MROCE_PERF_ATOMIC &&
        (test->sizes.count > 1 || test->sizes.at[0] != sizeof(uint64_t) || test->sge > 1))
        return "an atomic is 8 bytes in one piece";
    return NULL;
}

int mroce_perf_test_check(const struct mroce_perf_test *test)
{
    const char *cause = conflict(test);

    return cause ? mroce_coll_fail(EINVAL, "%s", cause) : 0;
}
