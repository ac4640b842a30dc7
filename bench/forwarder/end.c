#include "end.h"

#include "dpdk/dpdk.h"
#include "failure.h"

#include <sched.h>
#include <stdlib.h>

enum {
    PAGE_SIZE = 4096,
    WARM_UP_SHARE = 5,
    MAX_ROUND_TRIPS = 1 << 20,
    BYTES_PER_FLUSH = 64 * 1024,
};

struct buffer {
    uint8_t *bytes;
    uint64_t offset;
};

struct end {
    struct experiment *experiment;
    struct mroce_driver *driver;
    struct mroce_link *link;
    struct buffer source, target;
    unsigned barriers;
    uint64_t bad_packets;
};

static uint64_t now(struct end *end)
{
    return end->driver->ops->now(end->driver);
}

static uint8_t *next_payload(const struct experiment *experiment, struct buffer *buffer)
{
    if (buffer->offset + experiment->size > experiment->working_set)
        buffer->offset = 0;
    buffer->offset += experiment->size;
    return buffer->bytes + buffer->offset - experiment->size;
}

static unsigned send_burst(struct end *end, unsigned most)
{
    const struct mroce_driver_ops *ops = end->driver->ops;
    const struct mroce_envelope *envelope = &end->link->envelope;
    struct mroce_packet packet = {.opcode = MROCE_OP_WRITE, .payload_size = end->experiment->size};
    struct mroce_frame *frames;
    unsigned lent = ops->reserve(end->driver, end->link, &frames);
    unsigned count = MROCE_MIN(lent, most);

    for (unsigned i = 0; i < count; i++) {
        mroce_frames_look_ahead(frames, i, lent);
        uint8_t *bytes = mroce_envelope_open(envelope, frames[i].bytes);

        packet.payload = next_payload(end->experiment, &end->source);
        packet.following = (uint32_t)(end->experiment->working_set - end->source.offset);
        size_t encoded = mroce_packet_encode(&packet, bytes, MROCE_ENCAP_UDP);
        frames[i].length = (uint32_t)mroce_envelope_close(envelope, frames[i].bytes, encoded,
                                                          (struct mroce_marks){});
    }
    ops->transmit(end->driver, end->link, count);
    ops->flush(end->driver, 0);
    return count;
}

static unsigned receive_burst(struct end *end)
{
    const struct mroce_arrival *arrivals;
    unsigned count = end->driver->ops->receive(end->driver, &arrivals);

    for (unsigned i = 0; i < count; i++) {
        struct mroce_packet packet;

        if (mroce_packet_decode(arrivals[i].packet, arrivals[i].size, MROCE_ENCAP_UDP, &packet) ||
            packet.payload_size != end->experiment->size)
            end->bad_packets++;
        else
            memcpy(next_payload(end->experiment, &end->target), packet.payload,
                   packet.payload_size);
    }
    return count;
}

/* Leaves no frame on the way. */
static void meet(struct end *end)
{
    while (end->driver->ops->flush(end->driver, 0) != UINT64_MAX)
        receive_burst(end);
    for (int round = 0; round < 2; round++) {
        end->barriers += 2;
        end->experiment->arrivals++;
        while (end->experiment->arrivals < end->barriers)
            if (!round)
                receive_burst(end);
        while (!round && receive_burst(end))
            continue;
    }
}

static uint64_t stream_until(struct end *end, bool sends, uint64_t deadline)
{
    unsigned burst = MROCE_MAX(BYTES_PER_FLUSH / end->experiment->size, 1U);
    uint64_t received = 0;

    while (now(end) < deadline) {
        if (sends)
            send_burst(end, burst);
        received += receive_burst(end);
    }
    return received;
}

/* The window is the middle of the run, so that the other end is busy throughout. */
static double measure_rate(struct end *end, bool sends)
{
    uint64_t duration = end->experiment->duration_ns;

    stream_until(end, sends, now(end) + duration / WARM_UP_SHARE);
    uint64_t start = now(end);
    uint64_t received = stream_until(end, sends, start + duration);
    double rate = (double)received * 1e9 / (double)(now(end) - start);
    stream_until(end, sends, now(end) + duration / WARM_UP_SHARE);
    return rate;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

static double measure_latency(struct end *end)
{
    static uint32_t round_trips[MAX_ROUND_TRIPS];
    uint64_t sent_at = now(end);
    uint64_t deadline = sent_at + end->experiment->duration_ns;
    size_t count = 0;

    do {
        while (!send_burst(end, 1))
            continue;
        while (!receive_burst(end))
            continue;
        uint64_t received_at = now(end);
        round_trips[count++] = (uint32_t)(received_at - sent_at);
        sent_at = received_at;
    } while (sent_at < deadline && count < MAX_ROUND_TRIPS);
    qsort(round_trips, count, sizeof(round_trips[0]), compare_times);
    uint32_t median = round_trips[count / 2];
    return median / 2.0;
}

static void echo_until_met(struct end *end)
{
    while (end->experiment->arrivals <= end->barriers)
        if (receive_burst(end))
            while (!send_burst(end, 1))
                continue;
}

static void run_phase(struct end *end, enum phase phase, unsigned side)
{
    struct experiment *experiment = end->experiment;
    /* The lower address has the virtio-user port. */
    bool is_virtio = memcmp(&experiment->addresses[side], &experiment->addresses[!side],
                            sizeof(struct mroce_address)) < 0;

    if (phase != PHASE_LATENCY)
        experiment->packets_per_second[phase][side] =
            measure_rate(end, phase == PHASE_BOTH || is_virtio == (phase == PHASE_TO_VHOST));
    else if (side)
        echo_until_met(end);
    else
        experiment->latency_ns = measure_latency(end);
    meet(end);
}

static bool fill(struct buffer *buffer, uint64_t size)
{
    buffer->bytes = aligned_alloc(PAGE_SIZE, (size + PAGE_SIZE - 1) / PAGE_SIZE * PAGE_SIZE);
    for (uint64_t i = 0; buffer->bytes && i < size; i++)
        buffer->bytes[i] = (uint8_t)(i * 131 >> 3);
    return buffer->bytes;
}

static int run_phases(struct end *end, unsigned side, char error[MROCE_ERROR_SIZE])
{
    struct experiment *experiment = end->experiment;

    if (!fill(&end->source, experiment->working_set) ||
        !fill(&end->target, experiment->working_set))
        return mroce_failure(ENOMEM, error, "no memory for the working set");
    experiment->addresses[side] = end->driver->nic->addresses[0];
    meet(end);
    end->link = end->driver->ops->open_link(end->driver, 0, &experiment->addresses[!side]);
    if (!end->link)
        return mroce_failure(errno, error, "cannot open a link: %s", strerror(errno));
    while (!send_burst(end, 1))
        sched_yield();
    meet(end);
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
        if (experiment->phases >> phase & 1)
            run_phase(end, phase, side);
    end->driver->ops->close_link(end->driver, end->link);
    return end->bad_packets ? mroce_failure(EIO, error, "packets arrived damaged") : 0;
}

bool run_end(struct experiment *experiment, unsigned side, char error[MROCE_ERROR_SIZE])
{
    struct mroce_driver_config config = {
        .port_count = 1, .udp_port = MROCE_UDP_PORT, .mtu = MROCE_MTU_MAX, .lane_count = 1};
    struct end end = {.experiment = experiment};
    cpu_set_t cpu = {};

    CPU_SET(experiment->cpus[side], &cpu);
    if (sched_setaffinity(0, sizeof(cpu), &cpu))
        return !mroce_failure(errno, error, "cannot run on CPU %d", experiment->cpus[side]);
    if (mroce_vdev_open(&config, &end.driver, error))
        return false;
    int code = run_phases(&end, side, error);
    end.driver->ops->close(end.driver);
    free(end.source.bytes);
    free(end.target.bytes);
    return !code;
}
