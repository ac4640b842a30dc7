/*
 * A scripted peer: a test plays it packet by packet against one real node.
 *
 * Its packets are text in the notation of wire/hex.h, laid out from the figures of chapter 8, and
 * never pass through lib/wire. Four letters stand for 32-bit words: Q the node's QP, P the peer's,
 * K a key, and T the timestamp of the last data packet that the test took from the node.
 */
#ifndef TEST_RIG_PEER_H
#define TEST_RIG_PEER_H

#include "rig/endpoint.h"
#include "support/unit.h"

enum {
    PEER_ID = 1,
    PEER_QP = 0xa0,
    MTU = 256,
    NONE = 0xffff, /* the Cumulative FSN and the CDMSN before anything has come */
    A_BIT = 0x80,
    R_BIT = 0x40,
    T_BIT = 0x20,
};

struct peer {
    uint64_t now;
    uint64_t gap_ns; /* passes before each packet that the peer plays; 1 us */
    bool in_burst;   /* the node does not transmit between the peer's packets */
    uint32_t q, key, timestamp;
    unsigned id, port; /* in the source address */
    struct mroce_marks marks;
    uint16_t flow; /* of acks; follows the last data packet, in either direction */
    uint8_t tag;   /* likewise */
    uint16_t marked, rate_hint, active_ports; /* in the peer's acks */
    struct frame *taken;                      /* the last packet taken from the node */
};

extern struct node node;
extern struct endpoint *qp;
extern struct peer peer;

/*
 * The fixture. The node has one flow, the baseline algorithm alone, a first window of 64 packets
 * and an RTO of at least 1 ms. Edit it, then call start(), or its two halves.
 */
void add_peer_fixture(TCase *tests);
void start(enum ibv_qp_type type);
void start_in_reset(enum ibv_qp_type type);
void connect_to_peer(void);

/* Lets the node transmit all that it can now. Playing and expecting do so too. */
void settle(void);
void pass_time(uint64_t ns);
/* Returns how long it took, or fails after a minute. */
uint64_t wait_for_packet(void);
uint64_t wait_for_completion(const struct completions *queue);

#define PRINTF [[gnu::format(printf, 1, 2)]]

PRINTF void play(const char *format, ...);
/* Takes the oldest packet of the pattern's kind (ack, cancel or other), which must match. */
PRINTF void expect(const char *format, ...);
void expect_silence(void);
void discard_packets(void);
/* Takes the next data packet, if there is one. */
bool take_data(void);
/* Takes all data packets and lists their FSNs, with R or T before a retransmission: "R2 12". */
const char *take_fsns(void);
/* A big-endian field of the packet last taken. */
uint32_t taken_field(size_t offset, size_t size);

#define taken_flow() taken_field(2, 2)
#define taken_fsn() taken_field(12, 2)
#define taken_una() taken_field(14, 2)
#define taken_flags() (taken_field(17, 1) & 0xf0)
#define expect_fsns(list) ck_assert_str_eq(take_fsns(), list)

/* Shorthand for figure 8.2. `rest` is what follows the METH. */
struct meth {
    uint16_t flow, fsn, una;
    uint8_t tag, pad, flags; /* the A bit is set unless `quiet` */
    bool quiet;
    uint16_t posn, csn, msn;
    uint32_t gbps;
};

void play_meth(uint8_t opcode, const char *rest, struct meth meth);
/* Leaves the UNA, the flags, the rate and the timestamp open. */
void expect_meth(uint8_t opcode, const char *rest, struct meth meth);
#define play_data(opcode, rest, ...) play_meth(opcode, rest, (struct meth){__VA_ARGS__})
#define expect_data(opcode, rest, ...) expect_meth(opcode, rest, (struct meth){__VA_ARGS__})
/* Figure 8.3, for an offset into the node's memory. The text lasts until the next call. */
const char *reth(uint64_t offset, uint32_t length, const char *rest);
/* Figure 8.9, likewise. */
const char *atomic_eth(uint64_t offset, uint64_t swap_or_add, uint64_t compare);

/* Shorthand for figure 8.5. The vectors' first 32 bits are enough for a script. */
void play_ack(uint16_t cumulative);
/* Acks so many more packets of a flow, a round trip from now. No timer runs meanwhile. */
void ack_more(uint16_t flow, unsigned packets, uint32_t rtt_ns);
void play_sack(uint16_t cumulative, uint32_t received, uint16_t max);
void play_brnr(unsigned backoff, uint16_t cumulative, uint32_t received, uint32_t refused,
               uint16_t max);
void play_nak(uint8_t status, uint16_t fsn, uint16_t msn);
void expect_ack(uint16_t cumulative, uint16_t cdmsn);
void expect_sack(uint16_t cumulative, uint32_t received, uint16_t max);
/* Returns the backoff code. */
unsigned expect_brnr(uint16_t cumulative, uint32_t received, uint32_t refused, uint16_t max);
void expect_nak(uint8_t status, uint16_t fsn, uint16_t msn);
void expect_hrnr(uint16_t fsn, uint16_t msn);

/* Posts a write of so many full packets. */
void post_packets(uint64_t id, unsigned packets);
struct ibv_wc expect_completion(struct completions *queue, uint64_t id, enum ibv_wc_status status);
void expect_no_completion(void);
void expect_memory(size_t offset, const char *text);
void expect_memory_untouched(void);

#define expect_sent(id) expect_completion(&qp->sends, id, IBV_WC_SUCCESS)
#define expect_received(id) expect_completion(&qp->receives, id, IBV_WC_SUCCESS)
#define expect_count(counter, value) ck_assert_uint_eq(node_counters(&node).counter, value)
#define expect_state(endpoint, state) ck_assert_int_eq(mroce_tag_state((endpoint)->tag), state)

#endif
