/*
 * A transmit flow and its tracker (section 4.4.1). Every FSN in [una, next) has an entry, which is
 * in flight, lost and waiting to go again, or done with. The tracker exists only while una != next.
 */
#ifndef MROCE_TRANSPORT_FLOW_H
#define MROCE_TRANSPORT_FLOW_H

#include "transport/message.h"

enum {
    /*
     * A peer takes 256 FSNs past its cumulative one, and only a packet's UNA moves that over
     * refused FSNs. The last few are kept for such packets.
     */
    MROCE_FLOW_SPAN = MROCE_SACK_BITS - 8,
};

enum mroce_sent_state {
    MROCE_SENT_IN_FLIGHT,
    MROCE_SENT_LOST,
    MROCE_SENT_DELIVERED,
    MROCE_SENT_SKIPPED, /* refused or abandoned */
};

struct mroce_sent {
    struct mroce_message *message;
    uint32_t timestamp;
    uint32_t index : 24; /* of the packet in its message */
    uint32_t state : 2;
    uint32_t retransmitted : 1;
    uint32_t timed_out : 1;
    uint32_t is_probe : 1; /* of a receiver that was not ready */
};

struct mroce_flow {
    struct mroce_cc_flow cc;
    uint16_t una, next;
    uint16_t peer_next; /* the peer's Cumulative FSN + 1, as far as we know */
    uint16_t origin;    /* the FSN in tracker[0] */
    uint16_t lost;      /* entries in that state */
    uint16_t repair;    /* none of them is before this FSN */
    uint16_t forced;    /* of them, how many may go whatever the window (4.5.3) */
    uint16_t entropy;
    uint8_t id, path;
    uint8_t timeouts; /* since the last ack */
    bool limited;     /* the last packet filled the window */
    bool moved;       /* to another path since it last timed out */
    bool recovering;  /* no ack has yet answered the timeout at `timeout_stamp` */
    uint32_t timeout_stamp;
    uint32_t rto_ns;
    struct mroce_sent *tracker;
    uint64_t sent_at, deadline;
    uint64_t quarter_at[2]; /* when `next` last crossed quarters of the FSN space, older first */
    uint64_t packets_sent;
    uint32_t retransmissions, marks;
};

static inline struct mroce_sent *mroce_flow_entry(const struct mroce_flow *flow, uint16_t fsn)
{
    return &flow->tracker[(uint16_t)(fsn - flow->origin) % MROCE_SACK_BITS];
}

static inline bool mroce_flow_tracks(const struct mroce_flow *flow, uint16_t fsn)
{
    return (uint16_t)(fsn - flow->una) < (uint16_t)(flow->next - flow->una);
}

static inline bool mroce_sent_is_open(const struct mroce_sent *entry)
{
    return entry->state <= MROCE_SENT_LOST;
}

static inline bool mroce_flow_has_fsn(const struct mroce_flow *flow)
{
    uint16_t span = flow->next - flow->peer_next;
    return span < MROCE_FLOW_SPAN || (flow->una == flow->next && span < MROCE_SACK_BITS);
}

static inline bool mroce_flow_is_open(const struct mroce_flow *flow)
{
    return flow->cc.in_flight < flow->cc.fwnd && mroce_flow_has_fsn(flow);
}

/* Makes flows up to `id` exist; pointers to flows do not survive it. */
bool mroce_flows_extend(struct mroce_qp *qp, unsigned id);
void mroce_flows_free(struct mroce_qp *qp);

/* Makes sure of a tracker for the next FSN. False when memory runs out. */
bool mroce_flow_prepare(struct mroce_qp *qp, struct mroce_flow *flow);
/* Binds the next FSNs to `count` packets that have just been sent. Returns the last one's entry. */
struct mroce_sent *mroce_flow_track(struct mroce_qp *qp, struct mroce_flow *flow,
                                    struct mroce_message *message, uint32_t index, unsigned count);
/* A lost packet has just been sent again. */
void mroce_flow_retrack(struct mroce_qp *qp, struct mroce_flow *flow, struct mroce_sent *entry);

void mroce_flow_mark_lost(struct mroce_qp *qp, struct mroce_flow *flow, uint16_t fsn);
/* These close an open entry. Call mroce_flow_advance() when done with the tracker. */
void mroce_flow_deliver(struct mroce_qp *qp, struct mroce_flow *flow, struct mroce_sent *entry);
void mroce_flow_skip(struct mroce_qp *qp, struct mroce_flow *flow, struct mroce_sent *entry);
void mroce_flow_advance(struct mroce_qp *qp, struct mroce_flow *flow);

/* Skips the packets of abandoned messages, and takes those of `delivered`, if any, as acked. */
void mroce_flows_settle(struct mroce_qp *qp, const struct mroce_message *delivered);

void mroce_flow_restart_timer(struct mroce_qp *qp, struct mroce_flow *flow);
void mroce_flow_change_entropy(struct mroce_qp *qp, struct mroce_flow *flow);

#endif
