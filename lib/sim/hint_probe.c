#include "sim/hint_probe.h"

#include "sim/connection.h"

#include <math.h>

constexpr double TOLERANCE = 0.2;

enum {
    LOOKS_PER_ROUND_TRIP = 20,
    ROUND_TRIPS_WATCHED = 50,
};

static bool hear_all(struct mroce_sim_hint_probe *probe)
{
    for (; probe->heard < probe->demand->count; probe->heard++) {
        if (!mroce_sim_qp_counter(probe->demand->transfers[probe->heard].receiver,
                                  "packets_received"))
            return false;
        probe->all_heard_ns = mroce_sim_now_ns(probe->cluster);
    }
    return true;
}

static bool hints_are_near_shares(const struct mroce_sim_demand *demand)
{
    for (size_t i = 0; i < demand->count; i++) {
        double share = mroce_sim_demand_share_gbps(demand, &demand->transfers[i]);
        double hint = (double)mroce_sim_qp_status(demand->transfers[i].sender, "rate_hint_gbps");

        if (fabs(hint - share) > TOLERANCE * share)
            return false;
    }
    return true;
}

static void look(void *owner)
{
    struct mroce_sim_hint_probe *probe = owner;
    struct mroce_sim_clock *clock = &probe->cluster->fabric.world.clock;
    uint64_t rtt_ns = mroce_sim_longest_rtt_ns(&probe->cluster->scenario->network);
    double *settled = &probe->cluster->result->hint_round_trips;

    if (hear_all(probe)) {
        double round_trips =
            (double)(mroce_sim_clock_ns(clock) - probe->all_heard_ns) / (double)rtt_ns;

        if (round_trips > ROUND_TRIPS_WATCHED)
            return;
        if (!hints_are_near_shares(probe->demand))
            *settled = -1;
        else if (*settled < 0)
            *settled = round_trips;
    }
    mroce_sim_clock_schedule(clock, &probe->event,
                             clock->now + mroce_sim_time(rtt_ns) / LOOKS_PER_ROUND_TRIP);
}

void mroce_sim_hint_probe_start(struct mroce_sim_hint_probe *probe,
                                struct mroce_sim_cluster *cluster,
                                const struct mroce_sim_demand *demand)
{
    *probe = (struct mroce_sim_hint_probe){
        .event = {.fire = look, .owner = probe}, .cluster = cluster, .demand = demand};
    mroce_sim_clock_schedule(&cluster->fabric.world.clock, &probe->event, 0);
}
