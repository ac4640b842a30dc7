#include "wire/packet.h"

#include "wire/mcrc.h"

enum {
    TRANSPORT_MASK = 0xe0,
    TRANSPORT_METAROCE = 0xc0,
    PAD_MASK = 0xf,
    FLAGS_OFFSET = MROCE_BASE_SIZE + 5,
    METH_SIZE = 20,
    RETH_SIZE = 16,
    ATOMIC_SIZE = 28,
    SAETH_SIZE = 20,
    CANCEL_SIZE = 8,
    CONTROL_SIZE = 8,
    ECHO_SIZE = 8,
    DATAGRAM_SIZE = 12,
    VECTOR_SIZE = MROCE_SACK_BITS / 8,
    /* What fills a 60-byte frame after the outer headers and before any mCRC. */
    ETHERNET_MIN_SIZE = 46,
    ESUN_MIN_SIZE = 40,
    /* Below this, a second CRC call costs more than a second pass. */
    ONE_PASS_MIN_SIZE = 512,
};

enum header {
    METH = 1 << 0,
    RETH = 1 << 1,
    IMMEDIATE = 1 << 2,
    INVALIDATE = 1 << 3,
    ATOMIC = 1 << 4,
    ORIGINAL = 1 << 5,
};

struct layout {
    uint8_t headers;
    uint8_t size; /* after the base header; 0 for an undefined opcode */
};

#define OF(opcode) [(opcode) & ~TRANSPORT_MASK]
static const struct layout layouts[32] = {
    OF(MROCE_OP_SEND) = {METH, METH_SIZE},
    OF(MROCE_OP_SEND_LAST) = {METH, METH_SIZE},
    OF(MROCE_OP_SEND_IMMEDIATE) = {METH | IMMEDIATE, METH_SIZE + 4},
    OF(MROCE_OP_SEND_INVALIDATE) = {METH | INVALIDATE, METH_SIZE + 4},
    OF(MROCE_OP_WRITE) = {METH | RETH, METH_SIZE + RETH_SIZE},
    OF(MROCE_OP_WRITE_IMMEDIATE) = {METH | RETH, METH_SIZE + RETH_SIZE},
    OF(MROCE_OP_WRITE_IMMEDIATE_LAST) = {METH | RETH | IMMEDIATE, METH_SIZE + RETH_SIZE + 4},
    OF(MROCE_OP_READ) = {METH | RETH, METH_SIZE + RETH_SIZE},
    OF(MROCE_OP_READ_IMMEDIATE) = {METH | RETH | IMMEDIATE, METH_SIZE + RETH_SIZE + 4},
    OF(MROCE_OP_READ_RESPONSE) = {METH, METH_SIZE},
    OF(MROCE_OP_FETCH_ADD) = {METH | ATOMIC, METH_SIZE + ATOMIC_SIZE},
    OF(MROCE_OP_COMPARE_SWAP) = {METH | ATOMIC, METH_SIZE + ATOMIC_SIZE},
    OF(MROCE_OP_ATOMIC_RESPONSE) = {METH | ORIGINAL, METH_SIZE + 8},
    OF(MROCE_OP_RELIABLE_CONTROL) = {METH, METH_SIZE},
    OF(MROCE_OP_ACK) = {0, SAETH_SIZE},
    OF(MROCE_OP_RNR_CANCEL) = {0, CANCEL_SIZE},
    OF(MROCE_OP_CONTROL) = {0, CONTROL_SIZE},
};

static struct layout layout_of(uint8_t opcode)
{
    return layouts[opcode & ~TRANSPORT_MASK];
}

static void decode_data(const uint8_t *at, unsigned headers, struct mroce_data_header *data)
{
    data->fsn = mroce_load16(at);
    data->una = mroce_load16(at + 2);
    data->tag = at[4];
    data->flags = at[5] & ~PAD_MASK;
    data->pad = at[5] & PAD_MASK;
    data->posn = mroce_load16(at + 6);
    data->csn = mroce_load16(at + 8);
    data->msn = mroce_load16(at + 10);
    data->desired_gbps = mroce_load32(at + 12);
    data->timestamp = mroce_load32(at + 16);
    at += METH_SIZE;
    if (headers & (RETH | ATOMIC)) {
        data->address = mroce_load64(at);
        data->rkey = mroce_load32(at + 8);
        data->length = headers & RETH ? mroce_load32(at + 12) : sizeof(uint64_t);
    }
    if (headers & IMMEDIATE) {
        memcpy(&data->immediate, at + (headers & RETH ? RETH_SIZE : 0), sizeof(data->immediate));
    } else if (headers & INVALIDATE) {
        data->immediate = mroce_load32(at);
    } else if (headers & ATOMIC) {
        data->operand = mroce_load64(at + 12);
        data->compare = mroce_load64(at + 20);
    } else if (headers & ORIGINAL) {
        data->operand = mroce_load64(at);
    }
}

static void encode_data(uint8_t *at, unsigned headers, const struct mroce_data_header *data)
{
    mroce_store16(at, data->fsn);
    mroce_store16(at + 2, data->una);
    at[4] = data->tag;
    at[5] = data->flags;
    mroce_store16(at + 6, data->posn);
    mroce_store16(at + 8, data->csn);
    mroce_store16(at + 10, data->msn);
    mroce_store32(at + 12, data->desired_gbps);
    mroce_store32(at + 16, data->timestamp);
    at += METH_SIZE;
    if (headers & (RETH | ATOMIC)) {
        mroce_store64(at, data->address);
        mroce_store32(at + 8, data->rkey);
        mroce_store32(at + 12, data->length);
    }
    if (headers & IMMEDIATE) {
        memcpy(at + (headers & RETH ? RETH_SIZE : 0), &data->immediate, sizeof(data->immediate));
    } else if (headers & INVALIDATE) {
        mroce_store32(at, data->immediate);
    } else if (headers & ATOMIC) {
        mroce_store64(at + 12, data->operand);
        mroce_store64(at + 20, data->compare);
    } else if (headers & ORIGINAL) {
        mroce_store64(at, data->operand);
    }
}

/* A vector is big-endian 32-bit words, least significant first, and may stop short (8.5.9). */
static void decode_vector(const uint8_t *at, size_t size, uint64_t *vector)
{
    uint8_t whole[VECTOR_SIZE] = {};

    memcpy(whole, at, MROCE_MIN(size, sizeof(whole)));
    for (size_t i = 0; i < MROCE_SACK_WORDS; i++)
        vector[i] = mroce_load32(whole + 8 * i) | (uint64_t)mroce_load32(whole + 8 * i + 4) << 32;
}

static uint8_t *encode_vector(uint8_t *at, const uint64_t *vector)
{
    for (size_t i = 0; i < MROCE_SACK_WORDS; i++) {
        mroce_store32(at + 8 * i, (uint32_t)vector[i]);
        mroce_store32(at + 8 * i + 4, (uint32_t)(vector[i] >> 32));
    }
    return at + VECTOR_SIZE;
}

static bool is_brnr(const struct mroce_ack_header *ack)
{
    return (ack->status & MROCE_ACK_KIND_MASK) == MROCE_ACK_BRNR;
}

static void decode_ack(const uint8_t *at, size_t vectors_size, struct mroce_ack_header *ack)
{
    *ack = (struct mroce_ack_header){
        .marked = at[0] & MROCE_CNP_MAX,
        .tag = at[1],
        .cumulative = mroce_load16(at + 2),
        .max = mroce_load16(at + 4),
        .status = at[6],
        .cdmsn = mroce_load16(at + 8),
        .active_ports = mroce_load16(at + 10),
        .rate_hint = mroce_load16(at + 14),
        .echo = mroce_load32(at + 16),
    };
    at += SAETH_SIZE;
    if (ack->status == MROCE_ACK_SELECTIVE) {
        decode_vector(at, vectors_size, ack->received);
    } else if (is_brnr(ack) && vectors_size >= VECTOR_SIZE) {
        decode_vector(at, VECTOR_SIZE, ack->received);
        decode_vector(at + VECTOR_SIZE, vectors_size - VECTOR_SIZE, ack->refused);
    }
}

static uint8_t *encode_ack(uint8_t *at, const struct mroce_ack_header *ack)
{
    at[0] = ack->marked;
    at[1] = ack->tag;
    mroce_store16(at + 2, ack->cumulative);
    mroce_store16(at + 4, ack->max);
    mroce_store16(at + 6, (uint16_t)(ack->status << 8));
    mroce_store16(at + 8, ack->cdmsn);
    mroce_store16(at + 10, ack->active_ports);
    mroce_store32(at + 12, ack->rate_hint);
    mroce_store32(at + 16, ack->echo);
    at += SAETH_SIZE;
    if (ack->status == MROCE_ACK_SELECTIVE || is_brnr(ack))
        at = encode_vector(at, ack->received);
    return is_brnr(ack) ? encode_vector(at, ack->refused) : at;
}

static bool skip_header(struct mroce_packet *packet, uint32_t size)
{
    if (packet->payload_size < size)
        return false;
    packet->payload += size;
    packet->payload_size -= size;
    return true;
}

static bool decode_control(const uint8_t *at, struct mroce_packet *packet)
{
    struct mroce_control_header *control = &packet->control;

    control->type = mroce_load16(at);
    control->id = mroce_load16(at + 2);
    control->timestamp = mroce_load32(at + 4);
    at += CONTROL_SIZE;
    if (control->type <= MROCE_CONTROL_ECHO_RESPONSE) {
        if (!skip_header(packet, ECHO_SIZE))
            return false;
        control->echo.tag = at[0];
        control->echo.state = at[1];
        control->echo.flows = mroce_load16(at + 2);
        control->echo.active_ports = mroce_load16(at + 6);
    } else if (control->type == MROCE_CONTROL_DATAGRAM) {
        if (!skip_header(packet, DATAGRAM_SIZE) || mroce_load16(at + 8) > packet->payload_size)
            return false;
        control->datagram.qkey = mroce_load32(at);
        memcpy(&control->datagram.immediate, at + 4, sizeof(uint32_t));
        packet->payload_size = mroce_load16(at + 8);
        control->datagram.has_immediate = at[11] & 1;
    }
    return true;
}

static uint8_t *encode_control(uint8_t *at, const struct mroce_packet *packet)
{
    const struct mroce_control_header *control = &packet->control;

    mroce_store16(at, control->type);
    mroce_store16(at + 2, control->id);
    mroce_store32(at + 4, control->timestamp);
    at += CONTROL_SIZE;
    if (control->type == MROCE_CONTROL_DATAGRAM) {
        mroce_store32(at, control->datagram.qkey);
        memcpy(at + 4, &control->datagram.immediate, sizeof(uint32_t));
        mroce_store32(at + 8, packet->payload_size << 16 | control->datagram.has_immediate);
        return at + DATAGRAM_SIZE;
    }
    at[0] = control->echo.tag;
    at[1] = control->echo.state;
    mroce_store16(at + 2, control->echo.flows);
    mroce_store32(at + 4, control->echo.active_ports);
    return at + ECHO_SIZE;
}

static bool decode_headers(const uint8_t *at, unsigned headers, struct mroce_packet *packet)
{
    if (headers) {
        decode_data(at, headers, &packet->data);
        if (packet->data.pad > packet->payload_size)
            return false;
        packet->payload_size -= packet->data.pad;
    } else if (packet->opcode == MROCE_OP_ACK) {
        decode_ack(at, packet->payload_size, &packet->ack);
    } else if (packet->opcode == MROCE_OP_RNR_CANCEL) {
        packet->cancel =
            (struct mroce_cancel_header){at[0], at[1], mroce_load16(at + 2), mroce_load16(at + 6)};
    } else {
        return decode_control(at, packet);
    }
    return true;
}

enum mroce_verdict mroce_packet_decode(const uint8_t *bytes, size_t size,
                                       enum mroce_encapsulation encapsulation,
                                       struct mroce_packet *packet)
{
    if (size < MROCE_BASE_SIZE + MROCE_MCRC_SIZE)
        return MROCE_PACKET_SHORT;
    if (encapsulation != MROCE_ENCAP_ETHERNET) {
        size -= MROCE_MCRC_SIZE;
        uint32_t expected = htole32(mroce_mcrc(0, bytes, size));
        if (memcmp(bytes + size, &expected, sizeof(expected)) != 0)
            return MROCE_PACKET_BAD_MCRC;
    }
    if ((bytes[0] & TRANSPORT_MASK) != TRANSPORT_METAROCE)
        return MROCE_PACKET_FOREIGN;
    if (mroce_load16(bytes + 2) >= MROCE_FLOW_IDS)
        return MROCE_PACKET_BAD_VERSION;

    struct layout layout = layout_of(bytes[0]);
    packet->opcode = bytes[0];
    packet->flow = mroce_load16(bytes + 2);
    packet->destination_qp = mroce_packet_destination_qp(bytes);
    packet->source_qp = mroce_load32(bytes + 8);
    packet->payload = bytes + MROCE_BASE_SIZE;
    packet->payload_size = (uint32_t)size - MROCE_BASE_SIZE;
    if (!layout.size)
        return MROCE_PACKET_UNDEFINED_OPCODE;
    if (!skip_header(packet, layout.size) ||
        !decode_headers(bytes + MROCE_BASE_SIZE, layout.headers, packet))
        return MROCE_PACKET_SHORT;
    return MROCE_PACKET_VALID;
}

uint8_t *mroce_packet_begin(const struct mroce_packet *packet, uint8_t *bytes)
{
    struct layout layout = layout_of(packet->opcode);
    uint8_t *at = bytes + MROCE_BASE_SIZE;

    mroce_store32(bytes, (uint32_t)packet->opcode << 24 | packet->flow);
    mroce_store32(bytes + 4, packet->destination_qp);
    mroce_store32(bytes + 8, packet->source_qp);
    if (layout.headers) {
        encode_data(at, layout.headers, &packet->data);
    } else if (packet->opcode == MROCE_OP_ACK) {
        return encode_ack(at, &packet->ack);
    } else if (packet->opcode == MROCE_OP_RNR_CANCEL) {
        at[0] = packet->cancel.flows;
        at[1] = packet->cancel.tag;
        mroce_store16(at + 2, packet->cancel.posted_csn);
        mroce_store32(at + 4, packet->cancel.rate_hint);
    } else {
        return encode_control(at, packet);
    }
    return at + layout.size;
}

static size_t least_padding(size_t size, size_t wanted, enum mroce_encapsulation encapsulation)
{
    size_t least = encapsulation == MROCE_ENCAP_ESUN ? ESUN_MIN_SIZE : ETHERNET_MIN_SIZE;

    return encapsulation != MROCE_ENCAP_UDP && size + wanted < least ? least - size : wanted;
}

/* Pads a packet of `size` bytes, and returns by how many. */
static size_t pad(const struct mroce_packet *packet, uint8_t *bytes, size_t size,
                  enum mroce_encapsulation encapsulation)
{
    bool has_pad_field = layout_of(packet->opcode).headers;
    size_t least = least_padding(size, has_pad_field ? packet->data.pad : 0, encapsulation);
    size_t count = ((size + least + 3) & ~(size_t)3) - size;

    if (!count)
        return 0;
    if (has_pad_field) {
        /* An empty Send on direct Ethernet would need 16 bytes to align, and Pad stops at 15. */
        if (count > PAD_MASK)
            count = least;
        bytes[FLAGS_OFFSET] |= (uint8_t)count;
    }
    memset(bytes + size, 0, count);
    return count;
}

/* The one little-endian field. */
static size_t append_mcrc(uint8_t *bytes, size_t size, uint32_t crc)
{
    crc = htole32(crc);
    memcpy(bytes + size, &crc, sizeof(crc));
    return size + MROCE_MCRC_SIZE;
}

size_t mroce_packet_seal(const struct mroce_packet *packet, uint8_t *bytes, const uint8_t *end,
                         enum mroce_encapsulation encapsulation)
{
    size_t size = (size_t)(end - bytes);

    size += pad(packet, bytes, size, encapsulation);
    if (encapsulation == MROCE_ENCAP_ETHERNET)
        return size;
    return append_mcrc(bytes, size, mroce_mcrc(0, bytes, size));
}

size_t mroce_packet_encode(const struct mroce_packet *packet, uint8_t *bytes,
                           enum mroce_encapsulation encapsulation)
{
    uint8_t *payload = mroce_packet_begin(packet, bytes);
    uint8_t *end = payload + packet->payload_size;

    if (packet->payload_size < ONE_PASS_MIN_SIZE || encapsulation == MROCE_ENCAP_ETHERNET) {
        if (packet->payload_size)
            memcpy(payload, packet->payload, packet->payload_size);
        return mroce_packet_seal(packet, bytes, end, encapsulation);
    }
    size_t padded = pad(packet, bytes, (size_t)(end - bytes), encapsulation);
    uint32_t crc = mroce_mcrc(0, bytes, (size_t)(payload - bytes));

    crc = mroce_mcrc_copy(crc, payload, packet->payload, packet->payload_size, packet->following);
    if (padded)
        crc = mroce_mcrc(crc, end, padded);
    return append_mcrc(bytes, (size_t)(end - bytes) + padded, crc);
}
