/* The description of a fabric: its shape, its links and what happens to them. Plain data. */
#ifndef MROCE_SIM_NETWORK_H
#define MROCE_SIM_NETWORK_H

#include "sim/switch.h"

enum {
    MROCE_SIM_MAX_HOSTS = 2304,
    MROCE_SIM_MAX_PLANES = 8,
    MROCE_SIM_MAX_SITES = 16,
    MROCE_SIM_MAX_CHANGES = 64,
    MROCE_SIM_MAX_GBPS = 6400,
};

enum mroce_sim_topology {
    MROCE_SIM_ONE_SWITCH,
    MROCE_SIM_LEAF_SPINE,
    MROCE_SIM_SITES, /* a switch at each, joined in a line */
};

enum mroce_sim_link_kind {
    MROCE_SIM_HOST_LINK,
    MROCE_SIM_SPINE_LINK,
    MROCE_SIM_LONG_HAUL_LINK,
};

enum mroce_sim_action {
    MROCE_SIM_SET_STATE,
    MROCE_SIM_SET_LOSS,
    MROCE_SIM_SET_GBPS,
};

/* Applies to both directions of the links that it selects. */
struct mroce_sim_change {
    uint64_t time_ns;
    enum mroce_sim_action action;
    enum mroce_sim_link_state state;
    double value;

    bool has_plane, has_link;
    uint32_t plane;
    enum mroce_sim_link_kind kind;
    uint32_t number; /* of the host, spine or long-haul link */
};

struct mroce_sim_changes {
    unsigned count;
    struct mroce_sim_change at[MROCE_SIM_MAX_CHANGES]; /* in order of time */
};

struct mroce_sim_list {
    unsigned count;
    uint64_t at[MROCE_SIM_MAX_SITES];
};

struct mroce_sim_network {
    enum mroce_sim_topology topology;
    uint32_t hosts, planes;
    uint32_t link_gbps;
    uint64_t rtt_ns; /* in the cables of the longest path within a site */
    double loss;     /* on the way out of each host */

    uint32_t hosts_per_leaf;
    double oversubscription;

    struct mroce_sim_list long_haul_ns; /* one way, from each site to the next */
    struct mroce_sim_list site_hosts;   /* empty for an even split */
    uint32_t long_haul_gbps;            /* 0 for `link_gbps` */

    struct mroce_sim_switching switching;
    bool ack_priority;
    struct mroce_sim_changes changes;
};

/* A rack is the hosts of one switch: all of them, a leaf's, or a site's. */
unsigned mroce_sim_rack_count(const struct mroce_sim_network *network);
/* For the rack after the last, the number of hosts. */
unsigned mroce_sim_rack_start(const struct mroce_sim_network *network, unsigned rack);
/* How many hosts, spines or long-haul links a plane has. */
unsigned mroce_sim_count_of(const struct mroce_sim_network *network, enum mroce_sim_link_kind kind);
uint64_t mroce_sim_longest_rtt_ns(const struct mroce_sim_network *network);

#endif
