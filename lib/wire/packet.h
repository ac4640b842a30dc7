/* MetaRoCE packets (chapter 8) as structs, and back. */
#ifndef MROCE_WIRE_PACKET_H
#define MROCE_WIRE_PACKET_H

#include "wire/bytes.h"
#include "wire/envelope.h"

enum mroce_opcode {
    MROCE_OP_SEND = 0xc0,
    MROCE_OP_SEND_IMMEDIATE = 0xc1,
    MROCE_OP_WRITE_IMMEDIATE_LAST = 0xc2,
    MROCE_OP_SEND_INVALIDATE = 0xc3,
    MROCE_OP_SEND_LAST = 0xc4,
    MROCE_OP_WRITE = 0xc6,
    MROCE_OP_WRITE_IMMEDIATE = 0xc7,
    MROCE_OP_READ = 0xcc,
    MROCE_OP_READ_IMMEDIATE = 0xcd,
    MROCE_OP_READ_RESPONSE = 0xcf,
    MROCE_OP_RNR_CANCEL = 0xd0,
    MROCE_OP_ACK = 0xd1,
    MROCE_OP_ATOMIC_RESPONSE = 0xd2,
    MROCE_OP_FETCH_ADD = 0xd4,
    MROCE_OP_COMPARE_SWAP = 0xd5,
    MROCE_OP_RELIABLE_CONTROL = 0xde,
    MROCE_OP_CONTROL = 0xdf,
};

enum {
    MROCE_MTU_MAX = 8192,
    MROCE_BASE_SIZE = 12,
    MROCE_MCRC_SIZE = 4,
    /* The most a packet adds to a full payload: a write's headers, immediate and mCRC. */
    MROCE_PACKET_OVERHEAD = 56,
    MROCE_SACK_BITS = 256,
    MROCE_SACK_WORDS = MROCE_SACK_BITS / 64,
    MROCE_POSN_BITS = 16,
    MROCE_FLOW_IDS = 1 << 12,
    MROCE_CNP_MAX = 15,
};

enum mroce_data_flag {
    MROCE_FLAG_ACK_REQUEST = 0x80,
    MROCE_FLAG_RETRANSMISSION = 0x40,
    MROCE_FLAG_TIMEOUT = 0x20,
};

enum mroce_ack_status {
    MROCE_ACK_IN_ORDER = 0x00,
    MROCE_ACK_SELECTIVE = 0x01,
    MROCE_ACK_HRNR = 0x20, /* plus a backoff code */
    MROCE_ACK_BRNR = 0x40, /* plus a backoff code */
    MROCE_NAK_FLOW = 0x60,
    MROCE_NAK_INVALID_REQUEST = 0x61,
    MROCE_NAK_ACCESS = 0x62,
    MROCE_NAK_OPERATIONAL = 0x63,
    MROCE_ACK_KIND_MASK = 0xe0,
    MROCE_BACKOFF_CODE_MAX = 15,
};

enum mroce_control_type {
    MROCE_CONTROL_ECHO = 0,
    MROCE_CONTROL_ECHO_RESPONSE = 1,
    MROCE_CONTROL_DATAGRAM = 0x8001, /* our extension, for UD */
};

enum mroce_echo_state {
    MROCE_ECHO_FINE = 0,
    MROCE_ECHO_NO_QP = 1,
    MROCE_ECHO_NO_TAG = 3,
    MROCE_ECHO_WRONG_SOURCE = 4,
    MROCE_ECHO_WRONG_DESTINATION = 5,
    MROCE_ECHO_NO_FLOW = 6,
};

/* The METH, and whichever further headers the opcode has. */
struct mroce_data_header {
    uint16_t fsn, una, posn, csn, msn;
    uint8_t tag, flags;
    uint8_t pad; /* when encoding, the least wanted */
    uint32_t desired_gbps, timestamp;
    uint64_t address;
    uint32_t rkey, length;
    uint32_t immediate; /* as on the wire; or the key to invalidate, in host order */
    uint64_t operand;   /* swap, add or original data */
    uint64_t compare;
};

/* Bit 0 of each vector stands for `cumulative` + 1. Bits not on the wire are 0. */
struct mroce_ack_header {
    uint8_t marked, tag, status;
    uint16_t cumulative, max, cdmsn, active_ports, rate_hint;
    uint32_t echo;
    uint64_t received[MROCE_SACK_WORDS], refused[MROCE_SACK_WORDS];
};

struct mroce_cancel_header {
    uint8_t flows, tag;
    uint16_t posted_csn, rate_hint;
};

struct mroce_control_header {
    uint16_t type, id;
    uint32_t timestamp;
    union {
        struct {
            uint8_t tag, state;
            uint16_t flows, active_ports;
        } echo;
        struct {
            uint32_t qkey, immediate;
            bool has_immediate;
        } datagram;
    };
};

struct mroce_packet {
    uint8_t opcode;
    uint16_t flow;
    uint32_t destination_qp, source_qp;
    const uint8_t *payload;
    uint32_t payload_size; /* without recorded padding */
    uint32_t following;    /* to encode: bytes after the payload that later packets will carry */
    union {
        struct mroce_data_header data;
        struct mroce_ack_header ack;
        struct mroce_cancel_header cancel;
        struct mroce_control_header control;
    };
};

enum mroce_verdict {
    MROCE_PACKET_VALID,
    MROCE_PACKET_SHORT,
    MROCE_PACKET_BAD_MCRC,
    MROCE_PACKET_FOREIGN, /* another transport type */
    MROCE_PACKET_BAD_VERSION,
    MROCE_PACKET_UNDEFINED_OPCODE, /* only the base header is filled in */
};

enum mroce_verdict mroce_packet_decode(const uint8_t *bytes, size_t size,
                                       enum mroce_encapsulation encapsulation,
                                       struct mroce_packet *packet);

/* Writes a whole packet, `payload` included, and returns its size. */
size_t mroce_packet_encode(const struct mroce_packet *packet, uint8_t *bytes,
                           enum mroce_encapsulation encapsulation);

/* The same in two steps, for a scattered payload. */

/* Writes the headers and returns where the caller puts `payload_size` bytes before sealing. */
uint8_t *mroce_packet_begin(const struct mroce_packet *packet, uint8_t *bytes);

/* Pads a packet whose payload ends at `end`, appends the mCRC and returns the whole size. */
size_t mroce_packet_seal(const struct mroce_packet *packet, uint8_t *bytes, const uint8_t *end,
                         enum mroce_encapsulation encapsulation);

static inline uint64_t mroce_backoff_ns(unsigned code)
{
    return code ? 5000ULL << MROCE_MIN(code, (unsigned)MROCE_BACKOFF_CODE_MAX) : 0;
}

/* The shortest backoff that lasts `ns`, or the longest there is. */
static inline uint8_t mroce_backoff_code(uint64_t ns)
{
    uint8_t code = 0;

    while (code < MROCE_BACKOFF_CODE_MAX && mroce_backoff_ns(code) < ns)
        code++;
    return code;
}

/* A device's QPs are spread over its lanes by their numbers, so a driver can steer unparsed. */
static inline unsigned mroce_lane_of_qp(uint32_t qp_number, unsigned lanes)
{
    return (qp_number >> 20 & 0xf) % lanes;
}

/* `bytes` holds at least MROCE_BASE_SIZE. */
static inline uint32_t mroce_packet_destination_qp(const uint8_t *bytes)
{
    return mroce_load32(bytes + 4);
}

#endif
