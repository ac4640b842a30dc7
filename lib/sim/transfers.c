/* The workloads that are plain writes or reads. */
#include "sim/connection.h"
#include "sim/hint_probe.h"
#include "sim/slots.h"
#include "sim/statistics.h"

#include <errno.h>
#include <stdlib.h>

enum {
    POLL_BATCH = 16,
};

struct transfers {
    struct mroce_sim_workload workload;
    struct mroce_sim_cluster *cluster;
    const struct mroce_sim_scenario *scenario;
    struct mroce_sim_demand demand;
    struct mroce_sim_endpoint *endpoints;
    struct mroce_sim_slots slots;
    struct mroce_sim_values completions_us;
    struct mroce_sim_hint_probe probe;
};

static void fail(struct transfers *self, struct mroce_sim_transfer *transfer, const char *cause)
{
    if (transfer->failed)
        return;
    transfer->failed = true;
    self->workload.unfinished--;
    mroce_sim_count_error(self->cluster, "from host %u to host %u: %s", transfer->source,
                          transfer->destination, cause);
}

static void post(struct transfers *self, struct mroce_sim_slot *slot)
{
    struct mroce_sim_transfer *transfer = slot->transfer;
    bool reads = self->scenario->reads;

    mroce_sim_slot_load(&self->slots, slot);
    const struct ibv_mr *source = self->endpoints[transfer->source].mr;
    const struct ibv_mr *destination = self->endpoints[transfer->destination].mr;
    uintptr_t from = (uintptr_t)self->slots.arena + slot->source_offset;
    uintptr_t to = (uintptr_t)slot->landing;
    struct ibv_sge local = {reads ? to : from, slot->length, (reads ? destination : source)->lkey};
    struct ibv_send_wr request = {
        .wr_id = (uint64_t)(slot - self->slots.all),
        .sg_list = &local,
        .num_sge = 1,
        .opcode = reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
        .wr.rdma = {reads ? from : to, (reads ? source : destination)->rkey},
    };
    struct ibv_send_wr *refused;
    int error = ibv_post_send(reads ? transfer->receiver : transfer->sender, &request, &refused);

    transfer->posted++;
    if (error)
        fail(self, transfer, strerror(error));
}

static void note_completion(struct transfers *self, uint64_t since_ns)
{
    double us = (double)(mroce_sim_now_ns(self->cluster) - since_ns) / MROCE_NS_PER_US;

    if (!mroce_sim_values_add(&self->completions_us, us))
        self->cluster->fabric.world.pool.exhausted = true;
}

static void complete(struct transfers *self, const struct ibv_wc *wc)
{
    struct mroce_sim_slot *slot = &self->slots.all[wc->wr_id];
    struct mroce_sim_transfer *transfer = slot->transfer;

    if (wc->status != IBV_WC_SUCCESS)
        fail(self, transfer, ibv_wc_status_str(wc->status));
    else if (!mroce_sim_slot_is_intact(&self->slots, slot))
        fail(self, transfer, "wrong payload");
    if (transfer->failed)
        return;

    transfer->posted--;
    if (!self->scenario->size)
        note_completion(self, slot->posted_ns);
    if (transfer->offset < transfer->size) {
        post(self, slot);
    } else if (!transfer->posted) {
        transfer->finished_ns = mroce_sim_now_ns(self->cluster);
        note_completion(self, 0);
        self->workload.unfinished--;
    }
}

static void start(struct mroce_sim_workload *workload, unsigned host)
{
    struct transfers *self = (struct transfers *)workload;
    const struct mroce_sim_poster *poster = &self->slots.posters[host];

    for (size_t i = 0; i < poster->count; i++)
        post(self, &poster->slots[i]);
}

static uint64_t step(struct mroce_sim_workload *workload, unsigned host)
{
    struct transfers *self = (struct transfers *)workload;
    struct ibv_wc completions[POLL_BATCH];
    int count = ibv_poll_cq(self->endpoints[host].cq, POLL_BATCH, completions);

    for (int i = 0; i < count; i++)
        complete(self, &completions[i]);
    return count > 0 ? 0 : UINT64_MAX;
}

static double capacity_gbps(struct mroce_sim_workload *workload)
{
    return mroce_sim_demand_capacity_gbps(&((struct transfers *)workload)->demand);
}

static uint64_t delivered(const struct mroce_sim_transfer *transfer)
{
    return mroce_sim_qp_counter(transfer->receiver, "bytes_received");
}

static void watch(struct mroce_sim_workload *workload, struct mroce_sim_sample *sample)
{
    struct transfers *self = (struct transfers *)workload;

    for (unsigned i = 0; i < self->cluster->result->watched_count; i++) {
        const struct mroce_sim_transfer *transfer = &self->demand.transfers[i];

        sample->watched[i] = (struct mroce_sim_watch){
            .bytes = delivered(transfer),
            .qwnd = mroce_sim_qp_status(transfer->sender, "qwnd"),
            .srtt_ns = mroce_sim_qp_status(transfer->sender, "srtt_ns"),
            .rate_hint_gbps = mroce_sim_qp_status(transfer->sender, "rate_hint_gbps"),
        };
    }
}

static void begin_measuring(struct mroce_sim_workload *workload)
{
    struct transfers *self = (struct transfers *)workload;

    self->completions_us.count = 0;
    for (size_t i = 0; i < self->demand.count; i++)
        self->demand.transfers[i].bytes_before = delivered(&self->demand.transfers[i]);
}

/* In proportion to its rate. */
static double share_of(const struct transfers *self, const struct mroce_sim_transfer *transfer)
{
    if (!self->scenario->size)
        return (double)(delivered(transfer) - transfer->bytes_before);
    return transfer->finished_ns ? (double)transfer->size / (double)transfer->finished_ns : 0;
}

static void report(struct mroce_sim_workload *workload)
{
    struct transfers *self = (struct transfers *)workload;
    struct mroce_sim_result *result = self->cluster->result;
    struct mroce_sim_jain jain = {};

    for (size_t i = 0; i < self->demand.count; i++) {
        struct mroce_sim_transfer *transfer = &self->demand.transfers[i];

        if (self->scenario->size && !transfer->finished_ns)
            fail(self, transfer, "it never finished");
        mroce_sim_jain_add(&jain, share_of(self, transfer));
    }
    result->fairness = mroce_sim_jain_index(&jain);
    result->completion_us =
        mroce_sim_spread_of(self->completions_us.at, self->completions_us.count);
}

static void destroy(struct mroce_sim_workload *workload)
{
    struct transfers *self = (struct transfers *)workload;

    for (size_t i = 0; i < self->demand.count; i++)
        mroce_sim_disconnect(&self->demand.transfers[i]);
    for (unsigned host = 0; self->endpoints && host < self->scenario->network.hosts; host++)
        mroce_sim_endpoint_close(&self->endpoints[host]);
    mroce_sim_slots_free(&self->slots);
    mroce_sim_demand_free(&self->demand);
    free(self->completions_us.at);
    free(self->endpoints);
    free(self);
}

static bool connect_all(struct transfers *self, char error[MROCE_ERROR_SIZE])
{
    enum ibv_qp_type type = self->scenario->rc ? IBV_QPT_RC : IBV_QPT_DRIVER;

    for (unsigned host = 0; host < self->scenario->network.hosts; host++) {
        int code = mroce_sim_endpoint_open(&self->endpoints[host],
                                           self->cluster->hosts[host].context, self->slots.arena,
                                           self->slots.arena_size, self->slots.posters[host].count);
        if (code)
            return mroce_fail(error, "host %u: %s", host,
                              code == E2BIG ? "more work requests than a CQ holds: lower depth"
                                            : strerror(code));
    }
    for (size_t i = 0; i < self->demand.count; i++) {
        struct mroce_sim_transfer *transfer = &self->demand.transfers[i];
        int code = mroce_sim_connect(transfer, self->endpoints, type);

        if (code)
            return mroce_fail(error, "cannot make connection %zu, from host %u to host %u: %s",
                              i + 1, transfer->source, transfer->destination, strerror(code));
    }
    return true;
}

bool mroce_sim_transfers_open(struct mroce_sim_cluster *cluster, char error[MROCE_ERROR_SIZE])
{
    static const struct mroce_sim_workload_ops ops = {start,           step,   capacity_gbps, watch,
                                                      begin_measuring, report, destroy};
    const struct mroce_sim_scenario *scenario = cluster->scenario;
    struct transfers *self = calloc(1, sizeof(*self));

    if (!self)
        return mroce_fail(error, "out of memory");
    cluster->workload = &self->workload;
    self->workload.ops = &ops;
    self->cluster = cluster;
    self->scenario = scenario;
    self->endpoints = calloc(scenario->network.hosts, sizeof(*self->endpoints));
    if (!self->endpoints || !mroce_sim_demand_init(&self->demand, cluster) ||
        !mroce_sim_slots_init(&self->slots, cluster, &self->demand))
        return mroce_fail(error, "out of memory");

    self->workload.unfinished = self->demand.count;
    self->workload.bytes = self->demand.bytes;
    self->workload.efficiency =
        mroce_sim_efficiency(cluster, scenario->reads ? MROCE_OP_READ_RESPONSE : MROCE_OP_WRITE);
    cluster->result->watched_count = (unsigned)MROCE_MIN(self->demand.count, MROCE_SIM_WATCHED);
    if (scenario->workload == MROCE_SIM_INCAST && !scenario->size)
        mroce_sim_hint_probe_start(&self->probe, cluster, &self->demand);
    return connect_all(self, error);
}
