#include "sim/demand.h"

#include "wire/random.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

/* Sattolo's shuffle: a single cycle, so that no host is left with itself. */
static void shuffle(uint16_t *hosts, unsigned count, uint64_t *random)
{
    for (unsigned i = 0; i < count; i++)
        hosts[i] = (uint16_t)i;
    for (unsigned i = count - 1; i > 0; i--) {
        uint64_t other = mroce_random(random) % i;
        uint16_t host = hosts[other];

        hosts[other] = hosts[i];
        hosts[i] = host;
    }
}

/* In an all-to-all, each host lists the others starting from the one after itself. */
static void set_ends(struct mroce_sim_transfer *transfer, enum mroce_sim_pattern pattern,
                     unsigned pair, unsigned hosts, const uint16_t *shuffled)
{
    unsigned source = pair;
    unsigned destination = 0;

    if (pattern == MROCE_SIM_PAIRS) {
        source = pair + (hosts + 1) / 2;
        destination = pair;
    } else if (pattern == MROCE_SIM_PERMUTATION) {
        destination = shuffled[pair];
    } else if (pattern == MROCE_SIM_INCAST) {
        source = pair + 1;
    } else {
        source = pair / (hosts - 1);
        destination = (source + 1 + pair % (hosts - 1)) % hosts;
    }
    transfer->source = (uint16_t)source;
    transfer->destination = (uint16_t)destination;
}

static size_t reverse_pair(const struct mroce_sim_transfer *transfer, size_t hosts)
{
    return transfer->destination * (hosts - 1) +
           (transfer->source + hosts - 1 - transfer->destination) % hosts;
}

static double popularity(unsigned rank, double skew)
{
    return pow(rank + 1, -skew);
}

static void plan(struct mroce_sim_demand *demand, struct mroce_sim_cluster *cluster)
{
    const struct mroce_sim_scenario *scenario = cluster->scenario;
    unsigned hosts = scenario->network.hosts;
    bool alltoall = scenario->workload == MROCE_SIM_ALLTOALL;
    uint16_t shuffled[MROCE_SIM_MAX_HOSTS] = {};
    double total_popularity = 0;

    assert(hosts >= 2);
    shuffle(shuffled, hosts, &cluster->random);
    for (unsigned rank = 0; rank < hosts; rank++)
        total_popularity += popularity(rank, scenario->skew);
    for (size_t i = 0; i < demand->count; i++) {
        struct mroce_sim_transfer *transfer = &demand->transfers[i];

        set_ends(transfer, scenario->workload, (unsigned)(i / scenario->connections), hosts,
                 shuffled);
        transfer->size = scenario->size ? scenario->size : UINT64_MAX;
        if (!alltoall)
            continue;
        transfer->reverse =
            &demand->transfers[reverse_pair(transfer, hosts) * scenario->connections +
                               i % scenario->connections];
        if (scenario->skew > 0)
            transfer->size =
                (uint64_t)ceil((double)scenario->size * hosts / total_popularity *
                               popularity(shuffled[transfer->destination], scenario->skew));
    }
}

static double weight(const struct mroce_sim_transfer *transfer)
{
    return transfer->size == UINT64_MAX ? 1 : (double)transfer->size;
}

bool mroce_sim_demand_init(struct mroce_sim_demand *demand, struct mroce_sim_cluster *cluster)
{
    uint32_t cuts[MROCE_SIM_MAX_ROUTE];

    *demand = (struct mroce_sim_demand){.fabric = &cluster->fabric,
                                        .count = mroce_sim_transfer_count(cluster->scenario)};
    demand->transfers = calloc(demand->count, sizeof(*demand->transfers));
    demand->loads = calloc(cluster->fabric.cut_count, sizeof(*demand->loads));
    if (!demand->transfers || !demand->loads) {
        demand->count = 0;
        return false;
    }
    plan(demand, cluster);
    for (size_t i = 0; i < demand->count; i++) {
        const struct mroce_sim_transfer *transfer = &demand->transfers[i];
        unsigned count =
            mroce_sim_fabric_route(demand->fabric, transfer->source, transfer->destination, cuts);

        while (count--)
            demand->loads[cuts[count]] += weight(transfer);
        if (cluster->scenario->size)
            demand->bytes += weight(transfer);
    }
    return true;
}

void mroce_sim_demand_free(struct mroce_sim_demand *demand)
{
    free(demand->transfers);
    free(demand->loads);
}

static double gbps_per_weight(const struct mroce_sim_demand *demand,
                              const struct mroce_sim_transfer *transfer)
{
    uint32_t cuts[MROCE_SIM_MAX_ROUTE];
    unsigned count =
        mroce_sim_fabric_route(demand->fabric, transfer->source, transfer->destination, cuts);
    double least = INFINITY;

    while (count--)
        least = fmin(least, demand->fabric->cut_gbps[cuts[count]] / demand->loads[cuts[count]]);
    return least;
}

double mroce_sim_demand_share_gbps(const struct mroce_sim_demand *demand,
                                   const struct mroce_sim_transfer *transfer)
{
    return gbps_per_weight(demand, transfer) * weight(transfer);
}

double mroce_sim_demand_capacity_gbps(const struct mroce_sim_demand *demand)
{
    double least = INFINITY;
    double sum = 0;

    for (size_t i = 0; i < demand->count; i++) {
        double rate = gbps_per_weight(demand, &demand->transfers[i]);

        least = fmin(least, rate);
        sum += rate;
    }
    return demand->bytes > 0 ? least * demand->bytes : sum;
}
