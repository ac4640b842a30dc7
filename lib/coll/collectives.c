/* The collectives by name, as functions and as text. */
#include "coll/base.h"
#include "coll/kinds.h"

#define RUN(comm, ...) mroce_comm_run(comm, &(const struct mroce_collective){__VA_ARGS__})
#define NAME_OF(names, index) ((unsigned)(index) < MROCE_COUNT_OF(names) ? (names)[index] : NULL)

int mroce_allreduce(struct mroce_comm *comm, const void *input, void *output, size_t count,
                    enum mroce_datatype type, enum mroce_reduction reduction)
{
    return RUN(comm, MROCE_ALLREDUCE, type, reduction, .input = input, .output = output,
               .count = count);
}

int mroce_reduce_scatter(struct mroce_comm *comm, const void *input, void *output, size_t count,
                         enum mroce_datatype type, enum mroce_reduction reduction)
{
    return RUN(comm, MROCE_REDUCE_SCATTER, type, reduction, .input = input, .output = output,
               .count = count);
}

int mroce_allgather(struct mroce_comm *comm, const void *input, void *output, size_t count,
                    enum mroce_datatype type)
{
    return RUN(comm, MROCE_ALLGATHER, type, .input = input, .output = output, .count = count);
}

int mroce_alltoall(struct mroce_comm *comm, const void *input, void *output, size_t count,
                   enum mroce_datatype type)
{
    return RUN(comm, MROCE_ALLTOALL, type, .input = input, .output = output, .count = count);
}

int mroce_alltoallv(struct mroce_comm *comm, const void *input, const size_t *input_counts,
                    void *output, const size_t *output_counts, enum mroce_datatype type)
{
    return RUN(comm, MROCE_ALLTOALLV, type, .input = input, .output = output,
               .input_counts = input_counts, .output_counts = output_counts);
}

int mroce_broadcast(struct mroce_comm *comm, const void *input, void *output, size_t count,
                    enum mroce_datatype type, unsigned root)
{
    return RUN(comm, MROCE_BROADCAST, type, .input = input, .output = output, .count = count,
               .root = root);
}

int mroce_reduce(struct mroce_comm *comm, const void *input, void *output, size_t count,
                 enum mroce_datatype type, enum mroce_reduction reduction, unsigned root)
{
    return RUN(comm, MROCE_REDUCE, type, reduction, .input = input, .output = output,
               .count = count, .root = root);
}

int mroce_barrier(struct mroce_comm *comm)
{
    return RUN(comm, .kind = MROCE_BARRIER);
}

const char *mroce_collective_name(enum mroce_collective_kind kind)
{
    static const char *const names[] = {"allreduce", "reduce-scatter", "allgather", "alltoall",
                                        "alltoallv", "broadcast",      "reduce",    "barrier"};
    return NAME_OF(names, kind);
}

const char *mroce_datatype_name(enum mroce_datatype type)
{
    static const char *const names[] = {"float32", "float64", "float16", "bfloat16",
                                        "int32",   "int64",   "uint8"};
    return NAME_OF(names, type);
}

const char *mroce_reduction_name(enum mroce_reduction reduction)
{
    static const char *const names[] = {"sum", "product", "min", "max", "average"};
    return NAME_OF(names, reduction);
}

const char *mroce_algorithm_name(enum mroce_algorithm algorithm)
{
    static const char *const names[] = {"auto", "direct",  "doubling",
                                        "ring", "halving", "two-level"};
    return NAME_OF(names, algorithm);
}

size_t mroce_datatype_size(enum mroce_datatype type)
{
    static const uint8_t sizes[] = {4, 8, 2, 2, 4, 8, 1};
    return (unsigned)type < MROCE_DATATYPES ? sizes[type] : 0;
}

double mroce_bus_factor(enum mroce_collective_kind kind, unsigned ranks)
{
    double others = (ranks - 1.0) / ranks;

    if (mroce_kind_has_root(kind))
        return 1;
    return kind == MROCE_ALLREDUCE ? 2 * others : others;
}
