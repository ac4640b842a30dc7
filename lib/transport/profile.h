/* A QP's tunables (section 10.2). The settings table gives their names, defaults and ranges. */
#ifndef MROCE_TRANSPORT_PROFILE_H
#define MROCE_TRANSPORT_PROFILE_H

#include <metaroce/cc.h>

enum {
    MROCE_MAX_FLOWS = 256,
};

enum mroce_sack_mode {
    MROCE_SACK_IMMEDIATE,
    MROCE_SACK_DELAYED, /* for fabrics that spray packets (4.6.1) */
    MROCE_SACK_OFF,
};

struct mroce_profile {
    const struct mroce_cc *cc; /* NULL for the baseline alone; default &mroce_cc_adaptive */

    uint32_t tx_flows;       /* for each local port, up to MROCE_MAX_FLOWS in all; 16 */
    uint32_t rx_flows;       /* the most accepted; 256 */
    uint32_t flow_burst;     /* packets in a row on one flow; 16 */
    uint32_t average_window; /* FWND at which another flow opens (7.4.2); 8 */
    uint32_t ack_window;     /* below this FWND every packet asks for an ack; 4 */

    float epsilon, beta, lambda, gamma; /* 2, 0.5, 1, 1 */
    uint64_t omega_ns;                  /* 1 us */
    uint32_t qwnd_min;                  /* 1 */
    uint32_t fwnd_max;                  /* 128; at most 256 */
    uint32_t fwnd_floor;                /* 2 */
    bool skip_slow_flows;               /* a flow slower than SRTT claims no increase; on */
    bool rate_hints;                    /* give and obey them; on */
    float pace_gbps;                    /* 0 for none */

    uint32_t initial_qwnd;       /* 0: the link rate times `default_rtt_ns` */
    uint32_t fast_start_burst;   /* 4 */
    uint64_t fast_start_idle_ns; /* 0 never re-enters */

    uint64_t default_rtt_ns;    /* 10 us */
    float alpha_qp, alpha_flow; /* 0.125 both */
    uint64_t rto_min_ns;        /* 20 us */
    uint64_t rto_max_ns;        /* 100 ms; at most 1 s */
    uint64_t rto_offset_ns;     /* rho; 2 us */
    uint32_t rto_packets;       /* resent at a timeout, 0 for all; 1 */
    uint32_t rto_linear;        /* timeouts before exponential backoff; 2 */
    uint32_t entropy_retries;   /* timeouts on one source port before it changes; 0 */
    uint32_t port_retries;      /* timeouts on one port pair before failover; 2 */
    uint64_t port_debounce_ns;  /* 5 ms */
    uint32_t max_ack_age;       /* round trips; 64; below 32768 / fwnd_max */
    bool strict_ack_age;        /* off */

    enum mroce_sack_mode sack;
    float sack_tolerance; /* a fraction of FWND, in delayed mode; 0.25 */

    uint64_t qp_timeout_ns;     /* where Verbs gives a timeout of 0; 1 s */
    uint64_t qp_timeout_min_ns; /* shorter Verbs timeouts are raised to it; 500 ms */
    uint64_t wqe_timeout_ns;    /* 0 for none */
    uint64_t brnr_backoff_ns;   /* the first; later ones follow min_rnr_timer; 20 us */
    uint64_t hrnr_backoff_ns;   /* 320 us */
    uint64_t hrnr_limit_ns;     /* 0: the QP timeout times one more than retry_cnt */

    uint32_t data_dscp, ack_dscp; /* 24, 46 */
    bool send_last;               /* on */
};

/* The default algorithm. */
extern const struct mroce_cc mroce_cc_adaptive;

#endif
