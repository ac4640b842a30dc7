/*
 * A collective of lib/coll, in place, with a rank on every host.
 *
 * Rank r starts with (r + 1) times a random number for each element, so that any result has a
 * closed form. Unverified, all ranks share one blank buffer.
 */
#include "coll/kinds.h"
#include "sim/cluster.h"
#include "sim/statistics.h"
#include "wire/random.h"

#include <stdlib.h>

struct rank {
    struct mroce_comm *comm;
    struct mroce_request *request;
    uint32_t *buffer;
    uint64_t finished_ns;
};

struct collective {
    struct mroce_sim_workload workload;
    struct mroce_sim_cluster *cluster;
    enum mroce_collective_kind kind;
    unsigned size;
    size_t count, block; /* elements in the whole buffer, and in one rank's part of it */
    size_t counts[MROCE_COLL_MAX_RANKS];
    uint32_t *memory;
    struct rank ranks[];
};

static bool has_blocks(enum mroce_collective_kind kind)
{
    return mroce_kind_has_blocks(kind) || kind == MROCE_ALLTOALLV;
}

static uint32_t initial(unsigned rank, size_t index)
{
    return (uint32_t)mroce_mix(index + 1) * (rank + 1);
}

static bool is_right(const struct collective *self, unsigned rank, size_t index)
{
    uint32_t value = self->ranks[rank].buffer[index];
    uint32_t sum = initial(0, index) * (self->size * (self->size + 1) / 2);
    unsigned owner = (unsigned)(index / self->block);

    switch (self->kind) {
    case MROCE_REDUCE_SCATTER:
        return owner != rank || value == sum;
    case MROCE_ALLGATHER:
        return value == initial(owner, index);
    case MROCE_ALLTOALL:
    case MROCE_ALLTOALLV:
        return value == initial(owner, rank * self->block + index % self->block);
    case MROCE_BROADCAST:
        return value == initial(0, index);
    case MROCE_REDUCE:
        return rank != 0 || value == sum;
    default:
        return value == sum;
    }
}

static void fail(struct collective *self, unsigned rank, const char *cause)
{
    mroce_sim_count_error(self->cluster, "rank %u: %s", rank, cause);
}

static void finish(struct collective *self, unsigned number, int error)
{
    self->ranks[number].request = NULL;
    self->ranks[number].finished_ns = mroce_sim_now_ns(self->cluster);
    self->workload.unfinished--;
    if (error) {
        fail(self, number, mroce_coll_error());
        return;
    }
    for (size_t i = 0; self->cluster->result->verified && i < self->count; i++) {
        if (!is_right(self, number, i)) {
            fail(self, number, "wrong result");
            return;
        }
    }
}

static void start(struct mroce_sim_workload *workload, unsigned host)
{
    struct collective *self = (struct collective *)workload;
    struct rank *rank = &self->ranks[host];
    uint32_t *own_block = rank->buffer + (has_blocks(self->kind) ? host * self->block : 0);
    const struct mroce_collective call = {
        .kind = self->kind,
        .type = MROCE_INT32,
        .reduction = MROCE_SUM,
        .algorithm = self->cluster->scenario->algorithm,
        .input = self->kind == MROCE_ALLGATHER ? own_block : rank->buffer,
        .output = self->kind == MROCE_REDUCE_SCATTER ? own_block : rank->buffer,
        .count = self->block,
        .input_counts = self->counts,
        .output_counts = self->counts,
    };
    int error = mroce_comm_start(rank->comm, &call, &rank->request);

    if (error)
        finish(self, host, error);
}

/* The executor may have posted work, so the engine takes another turn. */
static uint64_t step(struct mroce_sim_workload *workload, unsigned host)
{
    struct collective *self = (struct collective *)workload;
    struct rank *rank = &self->ranks[host];
    uint64_t due = mroce_comm_step(rank->comm, mroce_sim_now_ns(self->cluster));
    uint64_t engine_due = mroce_engine_step(self->cluster->hosts[host].engine);

    if (rank->request && mroce_request_done(rank->request))
        finish(self, host, mroce_request_wait(rank->request));
    return MROCE_MIN(due, engine_due);
}

/* Bus bandwidth is judged against the slowest host's links. */
static double capacity_gbps(struct mroce_sim_workload *workload)
{
    const struct collective *self = (struct collective *)workload;
    const struct mroce_sim_fabric *fabric = &self->cluster->fabric;
    uint32_t cuts[MROCE_SIM_MAX_ROUTE];
    double least = MROCE_SIM_MAX_GBPS * MROCE_SIM_MAX_PLANES;

    for (unsigned host = 0; host < self->size; host++)
        for (unsigned i = mroce_sim_fabric_route(fabric, host, host, cuts); i--;)
            least = MROCE_MIN(least, fabric->cut_gbps[cuts[i]]);
    return least * self->size;
}

static void report(struct mroce_sim_workload *workload)
{
    struct collective *self = (struct collective *)workload;
    struct mroce_sim_result *result = self->cluster->result;
    double times_us[MROCE_COLL_MAX_RANKS];
    struct mroce_sim_jain jain = {};
    size_t count = 0;

    for (unsigned rank = 0; rank < self->size; rank++) {
        double us = (double)self->ranks[rank].finished_ns / MROCE_NS_PER_US;

        if (self->ranks[rank].request)
            fail(self, rank, "it never finished");
        else
            times_us[count++] = us;
        mroce_sim_jain_add(&jain, us > 0 ? 1 / us : 0);
    }
    result->fairness = mroce_sim_jain_index(&jain);
    result->completion_us = mroce_sim_spread_of(times_us, count);
    if (result->errors || result->to.capacity <= 0)
        return;
    result->goodput_ratio = workload->bytes / result->to.capacity;
    result->bus_gbps = workload->bytes / self->size * CHAR_BIT / (double)result->to.time_ns;
}

static void destroy(struct mroce_sim_workload *workload)
{
    struct collective *self = (struct collective *)workload;

    for (unsigned rank = 0; rank < self->size; rank++)
        if (self->ranks[rank].comm)
            mroce_comm_destroy(self->ranks[rank].comm);
    free(self->memory);
    free(self);
}

static bool make_buffers(struct collective *self)
{
    size_t blocks = has_blocks(self->kind) ? self->size : 1;
    size_t wanted = self->kind == MROCE_BARRIER ? 0 : self->cluster->scenario->size;

    self->block = (wanted + blocks * sizeof(uint32_t) - 1) / (blocks * sizeof(uint32_t));
    self->count = self->block * blocks;
    double bytes = (double)self->count * sizeof(uint32_t) * self->size;
    bool verifying = mroce_sim_choose_verifying(self->cluster, bytes);

    self->workload.bytes = bytes * mroce_bus_factor(self->kind, self->size);
    self->memory = calloc(self->count * (verifying ? self->size : 1) + 1, sizeof(uint32_t));
    for (unsigned rank = 0; self->memory && rank < self->size; rank++) {
        self->counts[rank] = self->block;
        self->ranks[rank].buffer = self->memory + (verifying ? rank * self->count : 0);
        for (size_t i = 0; verifying && i < self->count; i++)
            self->ranks[rank].buffer[i] = initial(rank, i);
    }
    return self->memory != NULL;
}

static int prepare(struct collective *self, unsigned rank, struct mroce_card *cards)
{
    const struct mroce_comm_config config = {
        .context = self->cluster->hosts[rank].context,
        .rank = rank,
        .size = self->size,
        .group = self->cluster->fabric.racks[rank],
        .tags = 1,
        .plain_rc = self->cluster->scenario->rc,
        .stepped = true,
    };

    return mroce_comm_prepare(&config, cards, &self->ranks[rank].comm);
}

/* `cards` has a row for each rank, and one more to gather a column in. */
static int connect_all(struct collective *self, struct mroce_card *cards)
{
    size_t size = self->size;
    struct mroce_card *theirs = &cards[size * size];
    int error = 0;

    for (unsigned rank = 0; !error && rank < size; rank++)
        error = prepare(self, rank, &cards[rank * size]);
    for (unsigned rank = 0; !error && rank < size; rank++) {
        for (unsigned other = 0; other < size; other++)
            theirs[other] = cards[other * size + rank];
        error = mroce_comm_connect(self->ranks[rank].comm, theirs);
    }
    return error;
}

bool mroce_sim_collective_open(struct mroce_sim_cluster *cluster, char error[MROCE_ERROR_SIZE])
{
    static const struct mroce_sim_workload_ops ops = {start, step, capacity_gbps, .report = report,
                                                      .destroy = destroy};
    size_t size = cluster->scenario->network.hosts;
    struct collective *self = calloc(1, sizeof(*self) + size * sizeof(self->ranks[0]));

    if (!self)
        return mroce_fail(error, "out of memory");
    cluster->workload = &self->workload;
    self->workload = (struct mroce_sim_workload){
        &ops, .unfinished = size, .efficiency = mroce_sim_efficiency(cluster, MROCE_OP_WRITE)};
    self->cluster = cluster;
    self->kind = cluster->scenario->collective;
    self->size = (unsigned)size;

    struct mroce_card *cards = make_buffers(self) ? calloc(size + 1, size * sizeof(*cards)) : NULL;
    if (!cards)
        return mroce_fail(error, "out of memory");
    int code = connect_all(self, cards);
    free(cards);
    return !code || mroce_fail(error, "%s", mroce_coll_error());
}
