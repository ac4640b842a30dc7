/* Any bytes as a frame, and as a packet: nothing outside them is read or pointed to. */
#include "fuzz/target.h"
#include "wire/packet.h"

static bool lies_within(const uint8_t *part, size_t part_size, const uint8_t *whole, size_t size)
{
    return part >= whole && part_size <= size && (size_t)(part - whole) <= size - part_size;
}

/* What we can send of a packet that was decoded is valid in its turn. */
static void encode_again(const struct mroce_packet *packet)
{
    static uint8_t bytes[UINT16_MAX + MROCE_PACKET_OVERHEAD];
    size_t payload_size = packet->opcode == MROCE_OP_ACK ? 0 : packet->payload_size;
    uint8_t *end = mempcpy(mroce_packet_begin(packet, bytes), packet->payload, payload_size);
    size_t size = mroce_packet_seal(packet, bytes, end, MROCE_ENCAP_UDP);
    struct mroce_packet again;

    require(mroce_packet_decode(bytes, size, MROCE_ENCAP_UDP, &again) == MROCE_PACKET_VALID,
            "opcode %#x does not survive encoding", packet->opcode);
}

static void decode(const uint8_t *bytes, size_t size, enum mroce_encapsulation encapsulation)
{
    struct mroce_packet packet = {};

    if (mroce_packet_decode(bytes, size, encapsulation, &packet) != MROCE_PACKET_VALID)
        return;
    require(lies_within(packet.payload, packet.payload_size, bytes, size), "a stray payload");
    encode_again(&packet);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > UINT16_MAX)
        return 0;
    for (unsigned encapsulation = 0; encapsulation <= MROCE_ENCAP_ESUN; encapsulation++) {
        struct mroce_arrival arrival;
        struct mroce_address destination;

        /* Direct Ethernet has no mCRC, so there every input reaches the headers. */
        decode(data, size, encapsulation);
        if (!mroce_envelope_read(data, size, encapsulation, MROCE_UDP_PORT, &arrival, &destination))
            continue;
        require(lies_within(arrival.packet, arrival.size, data, size), "a stray packet");
        decode(arrival.packet, arrival.size, encapsulation);
    }
    return 0;
}
