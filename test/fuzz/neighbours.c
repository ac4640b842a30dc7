/*
 * An IP host fed any frames: each draws a few small ones at most, and timers move on.
 *
 * The input is a byte of set-up, then frames, each after a byte of time and a byte of length.
 */
#include "fuzz/target.h"
#include "net/station.h"
#include "wire/ip.h"

enum {
    MOST_ANSWERS = 2,
    SMALL_FRAME = 128,
    ICMPV6 = 58,
};

static unsigned sent;
static size_t longest_allowed;

static void count_frame(void *, const uint8_t *frame, size_t length)
{
    require(length <= longest_allowed && frame[6] == 2, "an answer of %zu bytes", length);
    sent++;
}

static void store_checksum(uint8_t *field, const uint8_t *bytes, size_t size, uint32_t pseudo)
{
    mroce_store16(field, 0);
    mroce_store16(field, mroce_checksum_fold(pseudo + mroce_checksum_sum(bytes, size)));
}

/* Makes the checksums of ICMP in a plain IP header right, which a fuzzer cannot. */
static void repair(uint8_t *frame, size_t length)
{
    if (length < MROCE_ETHERNET_SIZE + MROCE_VLAN_SIZE + MROCE_IPV4_SIZE + 4)
        return;
    uint8_t *ip = frame + mroce_network_offset(frame);
    size_t size = (size_t)(frame + length - ip);

    if (mroce_load16(ip - 2) == MROCE_ETHERTYPE_IPV4) {
        store_checksum(ip + 10, ip, MROCE_IPV4_SIZE, 0);
        store_checksum(ip + MROCE_IPV4_SIZE + 2, ip + MROCE_IPV4_SIZE, size - MROCE_IPV4_SIZE, 0);
    } else if (mroce_load16(ip - 2) == MROCE_ETHERTYPE_IPV6 && size >= MROCE_IPV6_SIZE + 4) {
        store_checksum(ip + MROCE_IPV6_SIZE + 2, ip + 8, size - 8,
                       ICMPV6 + (uint32_t)size - MROCE_IPV6_SIZE);
    }
}

static void feed(struct mroce_station *station, struct input *input, uint64_t now)
{
    size_t length = next_byte(input);

    length = MROCE_MIN(length, input->size);
    if (!length)
        return;
    uint8_t *frame = allocate(length);
    for (size_t i = 0; i < length; i++)
        frame[i] = next_byte(input);
    repair(frame, length);
    sent = 0;
    longest_allowed = MROCE_MAX(length, (size_t)SMALL_FRAME);
    mroce_station_input(station, frame, length, now);
    require(sent <= MOST_ANSWERS, "%u answers to one frame", sent);
    free(frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    uint8_t bits = next_byte(&input);
    struct mroce_station_config config = {.address.bits = 120,
                                          .mac = {{2, 0, 0, 0, 0, 1}},
                                          .vlan = bits & 2,
                                          .udp_port = 2766,
                                          .send = count_frame};
    struct mroce_address neighbour;
    struct mroce_address distant;
    uint64_t now = 1;

    mroce_address_parse(bits & 1 ? "fd00::1" : "10.0.0.1", &config.address.address);
    mroce_address_parse(bits & 1 ? "fd00::2" : "10.0.0.2", &neighbour);
    mroce_address_parse(bits & 1 ? "fd01::2" : "10.1.0.2", &distant);
    if (bits & 4)
        config.gateway = neighbour;
    longest_allowed = SMALL_FRAME;
    struct mroce_station *station = mroce_station_create(&config);
    require(station && mroce_station_open_route(station, &neighbour, now) &&
                mroce_station_open_route(station, &distant, now),
            "no station");
    while (input.size) {
        now += 1ULL << next_byte(&input) % 40;
        require(mroce_station_tick(station, now) > now, "a timer stays due");
        feed(station, &input, now);
    }
    mroce_station_destroy(station);
    return 0;
}
