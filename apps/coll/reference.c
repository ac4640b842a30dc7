#include "reference.h"

#include "coll/half.h"
#include "coll/kinds.h"
#include "pages.h"
#include "wire/random.h"

enum {
    /*
     * Data repeats with this period, so that filling and checking run at the speed of memory. It is
     * prime, and so out of step with every block, slice and packet.
     */
    PERIOD = 1021,
    GUARD = 64,
    SPOILT = 0xa5,
    /* Of each element, only this many ranks' parts count, which keeps results exact in bfloat16. */
    WEIGHTY_RANKS = 16,
    FACTORS = 4,
};

struct pattern {
    uint8_t bytes[PERIOD * sizeof(uint64_t)];
    size_t element_size;
};

static void store(struct pattern *pattern, size_t index, enum mroce_datatype type, int64_t value,
                  int divisor)
{
    float real = (float)value / (float)divisor;
    union {
        float float32;
        double float64;
        uint16_t half;
        int32_t int32;
        int64_t int64;
        uint8_t uint8;
    } as = {.float32 = real};

    if (type == MROCE_FLOAT64)
        as.float64 = (double)value / divisor;
    else if (type == MROCE_FLOAT16)
        as.half = mroce_float16_narrow(real);
    else if (type == MROCE_BFLOAT16)
        as.half = mroce_bfloat16_narrow(real);
    else if (type == MROCE_INT32)
        as.int32 = (int32_t)(value / divisor);
    else if (type == MROCE_INT64)
        as.int64 = value / divisor;
    else if (type == MROCE_UINT8)
        as.uint8 = (uint8_t)(value / divisor);
    pattern->element_size = mroce_datatype_size(type);
    memcpy(pattern->bytes + index * pattern->element_size, &as, pattern->element_size);
}

static int64_t value_of(const struct mroce_workload *workload, unsigned rank, size_t index)
{
    const struct mroce_collective *collective = &workload->collective;
    uint64_t random = mroce_mix((workload->seed * MROCE_COLL_MAX_RANKS + rank) * PERIOD + index);
    int64_t sign = collective->type != MROCE_UINT8 && random >> 63 ? -1 : 1;
    size_t turn = (rank + index) % workload->size;

    if (!mroce_kind_reduces(collective->kind) || collective->reduction == MROCE_MINIMUM ||
        collective->reduction == MROCE_MAXIMUM)
        return sign * (int64_t)(random % 256);
    if (collective->reduction == MROCE_PRODUCT)
        return sign * (turn < FACTORS ? 1 + (int64_t)(random % 3) : 1);
    return turn < WEIGHTY_RANKS ? sign * (int64_t)(1 + random % 15) : 0;
}

static void input_of(const struct mroce_workload *workload, unsigned rank, struct pattern *pattern)
{
    for (size_t i = 0; i < PERIOD; i++)
        store(pattern, i, workload->collective.type, value_of(workload, rank, i), 1);
}

static void reduction_of(const struct mroce_workload *workload, struct pattern *pattern)
{
    enum mroce_reduction reduction = workload->collective.reduction;

    for (size_t i = 0; i < PERIOD; i++) {
        int64_t result = value_of(workload, 0, i);

        for (unsigned rank = 1; rank < workload->size; rank++) {
            int64_t value = value_of(workload, rank, i);

            result = reduction == MROCE_PRODUCT   ? result * value
                     : reduction == MROCE_MINIMUM ? MROCE_MIN(result, value)
                     : reduction == MROCE_MAXIMUM ? MROCE_MAX(result, value)
                                                  : result + value;
        }
        store(pattern, i, workload->collective.type, result,
              reduction == MROCE_AVERAGE ? (int)workload->size : 1);
    }
}

/*
 * From 0 to twice the count; for a lone rank, the count. In place, a pair of ranks must exchange
 * equal amounts.
 */
static size_t uneven_count(const struct mroce_workload *workload, unsigned from, unsigned to)
{
    return workload->collective.count * ((2 + from + (workload->in_place ? to : 2 * to)) % 5) / 2;
}

static void count_elements(struct mroce_workload *workload)
{
    struct mroce_collective *collective = &workload->collective;
    enum mroce_collective_kind kind = collective->kind;
    size_t count = kind == MROCE_BARRIER || kind == MROCE_ALLTOALLV ? 0 : collective->count;
    size_t all = mroce_kind_has_blocks(kind) ? count * workload->size : count;

    workload->inputs = kind == MROCE_ALLGATHER ? count : all;
    workload->outputs = kind == MROCE_REDUCE_SCATTER ? count : all;
    for (unsigned peer = 0; kind == MROCE_ALLTOALLV && peer < workload->size; peer++) {
        workload->inputs += workload->input_counts[peer] =
            uneven_count(workload, workload->rank, peer);
        workload->outputs += workload->output_counts[peer] =
            uneven_count(workload, peer, workload->rank);
    }
    collective->input_counts = workload->input_counts;
    collective->output_counts = workload->output_counts;
}

/* Where the output's buffer starts: in place, the one buffer. It ends GUARD before the memory. */
static size_t output_at(const struct mroce_workload *workload)
{
    size_t input_bytes = workload->inputs * mroce_datatype_size(workload->collective.type);

    return GUARD + (workload->in_place ? 0 : mroce_round_up(input_bytes, GUARD));
}

int mroce_workload_open(struct mroce_workload *workload)
{
    struct mroce_collective *collective = &workload->collective;
    size_t element = mroce_datatype_size(collective->type);

    count_elements(workload);
    size_t last = MROCE_MAX(workload->outputs, workload->in_place ? workload->inputs : 0);
    workload->memory_size = output_at(workload) + last * element + GUARD;
    int code = mroce_pages_map(workload->memory_size, workload->neighbours, &workload->memory);
    if (code)
        return code;

    uint8_t *output = workload->memory + output_at(workload);
    size_t own_block = workload->in_place ? workload->rank * collective->count * element : 0;
    collective->input = !workload->in_place                   ? workload->memory
                        : collective->kind == MROCE_ALLGATHER ? output + own_block
                                                              : output;
    collective->output = collective->kind == MROCE_REDUCE_SCATTER ? output + own_block : output;
    return 0;
}

void mroce_workload_close(struct mroce_workload *workload)
{
    mroce_pages_unmap(workload->memory, workload->memory_size);
    workload->memory = NULL;
}

void mroce_workload_fill(struct mroce_workload *workload)
{
    uint8_t *input = (uint8_t *)workload->collective.input;
    size_t start = output_at(workload) - GUARD;
    struct pattern pattern;

    memset(workload->memory + start, SPOILT, workload->memory_size - start);
    input_of(workload, workload->rank, &pattern);
    for (size_t i = 0; i < workload->inputs; i += PERIOD)
        memcpy(input + i * pattern.element_size, pattern.bytes,
               MROCE_MIN(workload->inputs - i, PERIOD) * pattern.element_size);
}

/* Compares `count` elements with the pattern from element `start` on. */
static size_t count_wrong(const uint8_t *actual, size_t count, const struct pattern *pattern,
                          size_t start)
{
    size_t size = pattern->element_size;
    size_t wrong = 0;

    for (size_t at = start % PERIOD, run; count; count -= run, actual += run * size, at = 0) {
        const uint8_t *expected = pattern->bytes + at * size;

        run = MROCE_MIN(count, PERIOD - at);
        if (memcmp(actual, expected, run * size) != 0)
            for (size_t i = 0; i < run * size; i += size)
                wrong += memcmp(actual + i, expected + i, size) != 0;
    }
    return wrong;
}

static size_t check_blocks(const struct mroce_workload *workload)
{
    const struct mroce_collective *collective = &workload->collective;
    const uint8_t *block = collective->output;
    struct pattern pattern;
    size_t wrong = 0;

    for (unsigned peer = 0; peer < workload->size; peer++) {
        bool is_uneven = collective->kind == MROCE_ALLTOALLV;
        size_t count = is_uneven ? workload->output_counts[peer] : collective->count;
        size_t start = collective->kind == MROCE_ALLTOALL ? workload->rank * count : 0;

        for (unsigned before = 0; is_uneven && before < workload->rank; before++)
            start += uneven_count(workload, peer, before);
        input_of(workload, peer, &pattern);
        wrong += count_wrong(block, count, &pattern, start);
        block += count * pattern.element_size;
    }
    return wrong;
}

static size_t check_output(const struct mroce_workload *workload)
{
    const struct mroce_collective *collective = &workload->collective;
    bool is_bystander = collective->kind == MROCE_REDUCE && workload->rank != collective->root;
    struct pattern pattern = {.element_size = mroce_datatype_size(collective->type)};

    if (is_bystander && workload->in_place)
        input_of(workload, workload->rank, &pattern);
    else if (is_bystander)
        memset(pattern.bytes, SPOILT, sizeof(pattern.bytes));
    else if (collective->kind == MROCE_BROADCAST)
        input_of(workload, collective->root, &pattern);
    else if (mroce_kind_reduces(collective->kind))
        reduction_of(workload, &pattern);
    else
        return check_blocks(workload);
    return count_wrong(collective->output, workload->outputs, &pattern,
                       collective->kind == MROCE_REDUCE_SCATTER ? workload->rank * collective->count
                                                                : 0);
}

size_t mroce_workload_check(const struct mroce_workload *workload)
{
    const uint8_t *before = workload->memory + output_at(workload) - GUARD;
    const uint8_t *after = workload->memory + workload->memory_size - GUARD;
    size_t wrong = workload->outputs ? check_output(workload) : 0;

    for (size_t i = 0; i < GUARD; i++)
        wrong += (before[i] != SPOILT) + (after[i] != SPOILT);
    return wrong;
}
