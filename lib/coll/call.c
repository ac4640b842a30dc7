#include "coll/call.h"

/* Beyond any address space, and small enough that sums and products of counts cannot overflow. */
constexpr uint64_t MAX_COUNT = UINT64_C(1) << 48;

static struct mroce_collective essentials(const struct mroce_collective *given, unsigned rank)
{
    struct mroce_collective kept = {.kind = given->kind, .algorithm = given->algorithm};

    if (given->kind == MROCE_BARRIER)
        return kept;
    kept.type = given->type;
    if (mroce_kind_reduces(given->kind))
        kept.reduction = given->reduction;
    if (mroce_kind_has_root(given->kind))
        kept.root = given->root;
    if (given->kind != MROCE_BROADCAST || rank == given->root)
        kept.input = given->input;
    if (given->kind != MROCE_REDUCE || rank == given->root)
        kept.output = given->output;
    if (given->kind == MROCE_ALLTOALLV) {
        kept.input_counts = given->input_counts;
        kept.output_counts = given->output_counts;
    } else {
        kept.count = given->count;
    }
    return kept;
}

static bool are_counts(const size_t *counts, unsigned size)
{
    for (unsigned rank = 0; counts && rank < size; rank++)
        if (counts[rank] > MAX_COUNT)
            return false;
    return counts != NULL;
}

static const char *fault_in_fields(const struct mroce_collective *collective, unsigned size)
{
    if ((unsigned)collective->kind >= MROCE_COLLECTIVE_KINDS)
        return "there is no such collective";
    if ((unsigned)collective->type >= MROCE_DATATYPES)
        return "there is no such datatype";
    if ((unsigned)collective->reduction >= MROCE_REDUCTIONS)
        return "there is no such reduction";
    if ((unsigned)collective->algorithm >= MROCE_ALGORITHMS)
        return "there is no such algorithm";
    if (collective->root >= size)
        return "the root is not a rank of the communicator";
    if (collective->count > MAX_COUNT)
        return "the count exceeds the limit of 2^48";
    if (collective->kind == MROCE_ALLTOALLV && !(are_counts(collective->input_counts, size) &&
                                                 are_counts(collective->output_counts, size)))
        return "a list of counts is NULL, or a count exceeds the limit of 2^48";
    return NULL;
}

static void measure(struct mroce_call *call, const struct mroce_topology *topology)
{
    const struct mroce_collective *collective = &call->collective;
    enum mroce_collective_kind kind = collective->kind;
    size_t inputs = collective->count, outputs = collective->count;
    size_t element = mroce_datatype_size(collective->type);

    if (kind == MROCE_REDUCE_SCATTER || kind == MROCE_ALLTOALL)
        inputs *= topology->size;
    if (kind == MROCE_ALLGATHER || kind == MROCE_ALLTOALL)
        outputs *= topology->size;
    if (kind == MROCE_BROADCAST && topology->rank != collective->root)
        inputs = 0;
    if (kind == MROCE_REDUCE && topology->rank != collective->root)
        outputs = 0;
    for (unsigned rank = 0; kind == MROCE_ALLTOALLV && rank < topology->size; rank++) {
        inputs += collective->input_counts[rank];
        outputs += collective->output_counts[rank];
    }
    call->buffers[MROCE_BUFFER_INPUT] =
        (struct mroce_user_buffer){(uint8_t *)collective->input, inputs * element};
    call->buffers[MROCE_BUFFER_OUTPUT] =
        (struct mroce_user_buffer){collective->output, outputs * element};
}

static bool is_in_place(const struct mroce_collective *collective, struct mroce_user_buffer inner,
                        struct mroce_user_buffer outer, const struct mroce_topology *topology)
{
    if (collective->kind == MROCE_REDUCE_SCATTER || collective->kind == MROCE_ALLGATHER)
        return inner.memory == outer.memory + topology->rank * inner.bytes;
    return inner.memory == outer.memory &&
           (collective->kind != MROCE_ALLTOALLV ||
            !memcmp(collective->input_counts, collective->output_counts,
                    topology->size * sizeof(size_t)));
}

static const char *fault_in_buffers(struct mroce_call *call, const struct mroce_topology *topology)
{
    struct mroce_user_buffer input = call->buffers[MROCE_BUFFER_INPUT];
    struct mroce_user_buffer output = call->buffers[MROCE_BUFFER_OUTPUT];
    uintptr_t from = (uintptr_t)input.memory, to = (uintptr_t)output.memory;

    if ((input.bytes && !from) || (output.bytes && !to))
        return "a buffer is NULL";
    if (mroce_kind_reduces(call->collective.kind) && input.bytes &&
        (from | to) & (mroce_datatype_size(call->collective.type) - 1))
        return "a buffer is not aligned to its datatype";
    if (!input.bytes || !output.bytes || from >= to + output.bytes || to >= from + input.bytes)
        return NULL;

    struct mroce_user_buffer inner = input.bytes < output.bytes ? input : output;
    struct mroce_user_buffer outer = input.bytes < output.bytes ? output : input;
    call->in_place = is_in_place(&call->collective, inner, outer, topology);
    call->buffers[MROCE_BUFFER_INPUT] = call->buffers[MROCE_BUFFER_OUTPUT] = outer;
    return call->in_place ? NULL : "the buffers overlap, but not as in a call in place";
}

int mroce_call_init(struct mroce_call *call, const struct mroce_collective *collective,
                    const struct mroce_topology *topology)
{
    call->collective = essentials(collective, topology->rank);
    call->in_place = call->is_farewell = false;

    const char *fault = fault_in_fields(&call->collective, topology->size);
    if (!fault) {
        measure(call, topology);
        fault = fault_in_buffers(call, topology);
    }
    return fault ? mroce_coll_fail(EINVAL, "%s", fault) : 0;
}
