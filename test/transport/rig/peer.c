#include "rig/peer.h"

#include "wire/hex.h"

#include <inttypes.h>
#include <stdarg.h>

enum {
    TEXT_SIZE = 1024,
    MOST_TRANSMITS = 100000,
    TIMESTAMP_OFFSET = 28,
    STATUS_OFFSET = 18,
};

struct node node;
struct endpoint *qp;
struct peer peer;

static struct hex hex;

static void set_up(void)
{
    node_init(&node, 0);
    node.profile.cc = NULL;
    node.profile.tx_flows = 1;
    node.profile.initial_qwnd = 64;
    node.profile.rto_min_ns = MS;
    peer = (struct peer){
        .now = SECOND, .gap_ns = US, .id = PEER_ID, .marks = {0xc001, MROCE_ECN_ECT0}};
}

static void tear_down(void)
{
    free(peer.taken);
    node_stop(&node);
}

void add_peer_fixture(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
}

void start_in_reset(enum ibv_qp_type type)
{
    if (!node.transport)
        node_start(&node);
    qp = open_qp(&node, type, NULL);
    peer.key = node.region.key;
    peer.q = qp_number(qp);
}

void connect_to_peer(void)
{
    peer.key = node.region.key;
    peer.q = qp_number(qp);
    connect_qp(qp, PEER_ID, PEER_QP);
}

void start(enum ibv_qp_type type)
{
    start_in_reset(type);
    connect_to_peer();
}

void settle(void)
{
    unsigned transmits = 0;

    do {
        mroce_transport_transmit(node.transport, peer.now);
        require(++transmits < MOST_TRANSMITS, "the deadline never moves on");
    } while (mroce_transport_deadline(node.transport) <= peer.now);
}

static void advance(uint64_t limit)
{
    peer.now = MROCE_MIN(limit, mroce_transport_deadline(node.transport));
    settle();
}

void pass_time(uint64_t ns)
{
    uint64_t limit = peer.now + ns;

    for (settle(); peer.now < limit;)
        advance(limit);
}

static uint64_t wait_for_entry(const void *const *first)
{
    uint64_t began = peer.now;

    for (settle(); !*first; advance(began + 60 * SECOND))
        require(peer.now < began + 60 * SECOND, "nothing came within a minute");
    return peer.now - began;
}

uint64_t wait_for_packet(void)
{
    return wait_for_entry((const void *const *)&STAILQ_FIRST(&node.outbox));
}

uint64_t wait_for_completion(const struct completions *queue)
{
    return wait_for_entry((const void *const *)&STAILQ_FIRST(queue));
}

/* Fills `hex`, and returns the text with its words spelled out. */
[[gnu::format(printf, 1, 0)]] static const char *spell(const char *format, va_list values)
{
    static const char letters[] = "QPKT";
    const uint32_t words[] = {peer.q, PEER_QP, peer.key, peer.timestamp};
    static char spelled[8 * TEXT_SIZE];
    char text[TEXT_SIZE];
    char *at = spelled;

    vsnprintf(text, sizeof(text), format, values);
    for (const char *each = text; *each; each++) {
        const char *letter = strchr(letters, *each);
        at += letter ? sprintf(at, "%08x", words[letter - letters]) : sprintf(at, "%c", *each);
    }
    hex_parse(&hex, spelled);
    return spelled;
}

static bool has_mcrc(void)
{
    return node.config.encapsulation != MROCE_ENCAP_ETHERNET;
}

void play(const char *format, ...)
{
    va_list values;

    if (!peer.in_burst)
        settle();
    va_start(values, format);
    spell(format, values);
    va_end(values);
    if (has_mcrc())
        hex_append_mcrc(&hex);

    /* An exact copy, so that a sanitizer sees a read past the packet. */
    uint8_t *bytes = memcpy(allocate(hex.size), hex.bytes, hex.size);
    struct mroce_arrival arrival = {bytes, (uint16_t)hex.size, peer.marks, (uint8_t)peer.port,
                                    node_address(peer.id, peer.port)};
    peer.now += peer.gap_ns;
    mroce_transport_receive(node.transport, &arrival, 1, peer.now);
    free(bytes);
    if (!peer.in_burst)
        settle();
}

static unsigned kind_of(uint8_t opcode)
{
    return opcode == 0xd0 || opcode == 0xd1 || opcode == 0xdf ? opcode : 0;
}

uint32_t taken_field(size_t offset, size_t size)
{
    uint32_t value = 0;

    require(offset + size <= peer.taken->size, "no such field");
    while (size--)
        value = value << 8 | peer.taken->bytes[offset++];
    return value;
}

/* Checks and strips the mCRC too. */
static bool take(unsigned kind)
{
    struct frame *frame = STAILQ_FIRST(&node.outbox);

    while (frame && kind_of(frame->bytes[0]) != kind)
        frame = STAILQ_NEXT(frame, next);
    if (!frame)
        return false;
    STAILQ_REMOVE(&node.outbox, frame, frame, next);
    free(peer.taken);
    peer.taken = frame;
    if (has_mcrc()) {
        uint32_t mcrc = __builtin_bswap32(taken_field(frame->size - 4, 4));
        frame->size -= 4;
        require(mcrc == slow_crc32(frame->bytes, frame->size), "a wrong mCRC");
    }
    if (!kind) {
        peer.flow = (uint16_t)taken_flow();
        peer.tag = frame->bytes[16];
        peer.timestamp = taken_field(TIMESTAMP_OFFSET, 4);
    }
    return true;
}

void expect(const char *format, ...)
{
    va_list values;

    settle();
    va_start(values, format);
    const char *text = spell(format, values);
    va_end(values);
    ck_assert_msg(take(kind_of(hex.bytes[0])), "nothing came for %s", text);
    ck_assert_msg(hex_matches(&hex, peer.taken->bytes, peer.taken->size), "wanted %s\ngot %s", text,
                  hex_format(peer.taken->bytes, peer.taken->size));
}

void expect_silence(void)
{
    settle();
    const struct frame *frame = STAILQ_FIRST(&node.outbox);
    if (frame)
        ck_abort_msg("unexpected %s", hex_format(frame->bytes, frame->size));
}

void discard_packets(void)
{
    while (take_data())
        continue;
    node_drop_frames(&node);
}

bool take_data(void)
{
    settle();
    return take(0);
}

const char *take_fsns(void)
{
    static char list[TEXT_SIZE];
    size_t size = 0;

    for (list[1] = '\0'; take_data() && size < sizeof(list);) {
        const char *mark = taken_flags() & R_BIT ? "R" : "";
        require(*mark || !(taken_flags() & T_BIT), "T without R");
        size += (size_t)snprintf(list + size, sizeof(list) - size, " %s%u",
                                 taken_flags() & T_BIT ? "T" : mark, taken_fsn());
    }
    return list + 1;
}

void play_meth(uint8_t opcode, const char *rest, struct meth meth)
{
    peer.flow = meth.flow;
    peer.tag = meth.tag;
    play("%02x00 %04x Q P %04x %04x %02x %02x %04x %04x %04x %08x %08x %s", opcode, meth.flow,
         meth.fsn, meth.una, meth.tag, (meth.quiet ? 0 : A_BIT) | meth.flags | meth.pad, meth.posn,
         meth.csn, meth.msn, meth.gbps, 0x1000 + meth.fsn, rest);
}

void expect_meth(uint8_t opcode, const char *rest, struct meth meth)
{
    expect("%02x00 %04x P Q %04x .... %02x .%x %04x %04x %04x ..*8 %s", opcode, meth.flow, meth.fsn,
           meth.tag, meth.pad, meth.posn, meth.csn, meth.msn, rest);
}

const char *reth(uint64_t offset, uint32_t length, const char *rest)
{
    static char text[TEXT_SIZE];

    snprintf(text, sizeof(text), "%016" PRIx64 " K %08x %s", BASE + offset, length, rest);
    return text;
}

const char *atomic_eth(uint64_t offset, uint64_t swap_or_add, uint64_t compare)
{
    static char text[TEXT_SIZE];

    snprintf(text, sizeof(text), "%016" PRIx64 " K %016" PRIx64 " %016" PRIx64, BASE + offset,
             swap_or_add, compare);
    return text;
}

#define PLAYED_ACK "d100 %04x Q P %02x %02x %04x %04x %02x 00 %04x %04x 0000 %04x T "
#define PLAYED(cumulative, max, status, cdmsn)                                                     \
    peer.flow, peer.marked, peer.tag, cumulative, max, status, cdmsn, peer.active_ports,           \
        peer.rate_hint

/* The peer's CDMSN stays where it starts, since a CDMSN may lag (4.2.5). */
static uint16_t first_cdmsn(void)
{
    return (uint16_t)(node.attr.sq_psn - 1);
}

void play_ack(uint16_t cumulative)
{
    play(PLAYED_ACK, PLAYED(cumulative, cumulative, 0, first_cdmsn()));
}

void ack_more(uint16_t flow, unsigned packets, uint32_t rtt_ns)
{
    discard_packets();
    peer.flow = flow;
    peer.timestamp = (uint32_t)(peer.now + peer.gap_ns);
    peer.now += rtt_ns;
    play_ack((uint16_t)(flow_status(qp, flow).una + packets - 1));
}

void play_sack(uint16_t cumulative, uint32_t received, uint16_t max)
{
    play(PLAYED_ACK "%08x 00*28", PLAYED(cumulative, max, 1, first_cdmsn()), received);
}

void play_brnr(unsigned backoff, uint16_t cumulative, uint32_t received, uint32_t refused,
               uint16_t max)
{
    play(PLAYED_ACK "%08x 00*28 %08x 00*28", PLAYED(cumulative, max, 0x40 | backoff, first_cdmsn()),
         received, refused);
}

void play_nak(uint8_t status, uint16_t fsn, uint16_t msn)
{
    play(PLAYED_ACK, PLAYED(fsn, fsn, status, msn));
}

#define EXPECTED_ACK(status, cdmsn, rate_hint)                                                     \
    "d100 %04x P Q 0. %02x %04x %04x" status "00" cdmsn ".... 0000" rate_hint "........ "

void expect_ack(uint16_t cumulative, uint16_t cdmsn)
{
    expect(EXPECTED_ACK("00", "%04x", "...."), peer.flow, peer.tag, cumulative, cumulative, cdmsn);
}

void expect_sack(uint16_t cumulative, uint32_t received, uint16_t max)
{
    expect(EXPECTED_ACK("01", "....", "....") "%08x 00*28", peer.flow, peer.tag, cumulative, max,
           received);
}

unsigned expect_brnr(uint16_t cumulative, uint32_t received, uint32_t refused, uint16_t max)
{
    expect(EXPECTED_ACK("4.", "....", "....") "%08x 00*28 %08x 00*28", peer.flow, peer.tag,
           cumulative, max, received, refused);
    return taken_field(STATUS_OFFSET, 1) & 0xf;
}

void expect_nak(uint8_t status, uint16_t fsn, uint16_t msn)
{
    expect(EXPECTED_ACK("%02x", "%04x", "0000"), peer.flow, peer.tag, fsn, fsn, status, msn);
}

void expect_hrnr(uint16_t fsn, uint16_t msn)
{
    expect(EXPECTED_ACK("2.", "%04x", "0000"), peer.flow, peer.tag, fsn, fsn, msn);
}

void post_packets(uint64_t id, unsigned packets)
{
    post(qp, IBV_WR_RDMA_WRITE, id, .length = packets * MTU, .rkey = peer.key);
}

struct ibv_wc expect_completion(struct completions *queue, uint64_t id, enum ibv_wc_status status)
{
    struct ibv_wc wc;

    settle();
    ck_assert_msg(take_completion(queue, &wc), "no completion of request %" PRIu64, id);
    ck_assert_uint_eq(wc.wr_id, id);
    ck_assert_int_eq(wc.status, status);
    return wc;
}

void expect_no_completion(void)
{
    const struct endpoint *each;

    settle();
    SLIST_FOREACH(each, &node.endpoints, next)
    {
        ck_assert_msg(STAILQ_EMPTY(&each->sends), "an unexpected send completion");
        ck_assert_msg(STAILQ_EMPTY(&each->receives), "an unexpected receive completion");
    }
}

void expect_memory(size_t offset, const char *text)
{
    hex_parse(&hex, text);
    ck_assert_msg(hex_matches(&hex, node.memory + offset, hex.size), "wanted %s at %zu, got %s",
                  text, offset, hex_format(node.memory + offset, hex.size));
}

void expect_memory_untouched(void)
{
    ck_assert_msg(!node.memory[0] &&
                      memcmp(node.memory, node.memory + 1, node.memory_size - 1) == 0,
                  "memory was written");
}
