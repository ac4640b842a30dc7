#include "engine/lane.h"

#include "engine/address_handle.h"
#include "engine/echo.h"
#include "engine/queue_pair.h"

#include <sys/uio.h>
#include <unistd.h>

constexpr uint64_t LINK_PATIENCE_NS = 25 * MROCE_MILLISECOND;
constexpr uint64_t LINK_NAP_NS = 200 * MROCE_MICROSECOND;

/* Comes before every other call to the driver, which would end its loan. */
static void submit_frames(struct mroce_lane *lane)
{
    struct mroce_staging *staging = &lane->staging;

    if (staging->filled)
        lane->driver->ops->transmit(lane->driver, staging->link, staging->filled);
    staging->lent = staging->filled = 0;
}

static uint8_t *reserve(struct mroce_host *host, void *link)
{
    struct mroce_lane *lane = mroce_lane_of_host(host);
    struct mroce_staging *staging = &lane->staging;

    if (staging->filled == staging->lent || staging->link != link) {
        submit_frames(lane);
        staging->link = link;
        staging->lent = lane->driver->ops->reserve(lane->driver, link, &staging->frames);
        if (mroce_unlikely(staging->link->path_mtu))
            lane->small_path_mtu = staging->link->path_mtu;
        if (!staging->lent)
            return NULL;
    }
    mroce_frames_look_ahead(staging->frames, staging->filled, staging->lent);
    return mroce_envelope_open(&staging->link->envelope, staging->frames[staging->filled].bytes);
}

static void commit(struct mroce_host *host, size_t size, struct mroce_marks marks)
{
    struct mroce_staging *staging = &mroce_lane_of_host(host)->staging;
    struct mroce_frame *frame = &staging->frames[staging->filled++];

    frame->length =
        (uint32_t)mroce_envelope_close(&staging->link->envelope, frame->bytes, size, marks);
}

static bool fetch(void *to, const void *from, size_t size)
{
    struct iovec local = {to, size};
    struct iovec remote = {(void *)from, size};
    ssize_t copied = process_vm_readv(getpid(), &local, 1, &remote, 1, 0);

    /* A sandbox may forbid the call, and reads must still survive loss there. */
    if (copied < 0 && errno != EFAULT)
        return memcpy(to, from, size);
    return copied == (ssize_t)size;
}

static void *open_link(struct mroce_host *host, unsigned port, const struct mroce_address *remote)
{
    struct mroce_lane *lane = mroce_lane_of_host(host);

    submit_frames(lane);
    lane->newest_link = lane->driver->ops->open_link(lane->driver, port, remote);
    return lane->newest_link;
}

static void close_link(struct mroce_host *host, void *link)
{
    struct mroce_lane *lane = mroce_lane_of_host(host);

    submit_frames(lane);
    if (lane->newest_link == link)
        lane->newest_link = NULL;
    lane->driver->ops->close_link(lane->driver, link);
}

void mroce_lane_await_link(struct mroce_lane *lane)
{
    uint64_t deadline = mroce_lane_clock(lane) + LINK_PATIENCE_NS;

    while (lane->progress.mode != MROCE_STEPPED && mroce_lane_enter(lane)) {
        bool waits = lane->newest_link && !reserve(&lane->host, lane->newest_link) &&
                     mroce_lane_clock(lane) < deadline;

        submit_frames(lane);
        if (!waits)
            lane->newest_link = NULL;
        mroce_lane_leave(lane);
        if (!waits)
            return;
        mroce_nap(LINK_NAP_NS);
    }
}

static const struct mroce_host host_callbacks = {
    .open_link = open_link,
    .close_link = close_link,
    .reserve = reserve,
    .commit = commit,
    .fetch = fetch,
    .complete = mroce_queue_pair_complete,
    .event = mroce_queue_pair_event,
    .failed = mroce_queue_pair_failed,
    .echoed = mroce_echo_answered,
    .resolve = mroce_address_handle_resolve,
};

int mroce_lane_open(struct mroce_lane *lane, unsigned index, uint64_t seed)
{
    struct mroce_engine *engine = lane->engine;
    const struct mroce_nic *nic = engine->nic;
    struct mroce_transport_config config = {
        .host = &lane->host,
        .regions = &engine->regions,
        .profile = &engine->settings->profile,
        .encapsulation = nic->encapsulation,
        .mtu = engine->mtu,
        .port_count = nic->port_count,
        .port_gbps = nic->port_gbps,
        .qp_gbps = engine->settings->qp_gbps,
        .hold_packets = engine->settings->hold_packets,
        .lane = index,
        .lane_count = engine->lane_count,
        .reports = engine->lane_reports,
        .seed = seed,
    };

    memcpy(config.addresses, nic->addresses, sizeof(config.addresses));
    lane->host = host_callbacks;
    lane->transport = mroce_transport_create(&config);
    if (!lane->transport)
        return ENOMEM;
    lane->ports_up = nic->ports_up;
    mroce_transport_set_ports(lane->transport, lane->ports_up);
    return 0;
}

void mroce_lane_close(struct mroce_lane *lane)
{
    if (lane->transport)
        mroce_transport_destroy(lane->transport);
    submit_frames(lane);
    lane->driver->ops->close(lane->driver);
}

void mroce_lane_update_ports(struct mroce_lane *lane)
{
    struct mroce_engine *engine = lane->engine;
    uint16_t up = engine->nic->ports_up;

    if (lane == engine->lanes && up != lane->ports_up)
        mroce_contexts_report_ports(engine, up ^ lane->ports_up, up);
    lane->ports_up = up;
    mroce_transport_set_ports(lane->transport, up & ~engine->drained);
    lane->transport_due = 0;
}

void mroce_lane_raise(struct mroce_lane *lane, struct mroce_event_queue *queue,
                      struct mroce_event_source *source, struct ibv_async_event event)
{
    if (!mroce_event_queue_add(queue, source, event)) {
        mroce_engine_log(lane->engine, "an event is lost: out of memory");
        return;
    }
    if (lane->unannounced)
        mroce_event_queue_announce(lane->unannounced);
    lane->unannounced = queue;
}

static void run_transport(struct mroce_lane *lane)
{
    mroce_transport_transmit(lane->transport, lane->now);
    submit_frames(lane);
    if (mroce_unlikely(!SLIST_EMPTY(&lane->overflowed)))
        mroce_queue_pairs_fail_overflowed(lane);
    lane->transport_due = mroce_transport_deadline(lane->transport);
    lane->blocked = mroce_transport_is_blocked(lane->transport);
}

unsigned mroce_lane_turn(struct mroce_lane *lane)
{
    struct mroce_driver *driver = lane->driver;
    const struct mroce_arrival *arrivals;
    uint16_t ports_up = atomic_load_explicit(&driver->nic->ports_up, memory_order_relaxed);

    if (mroce_unlikely(ports_up != lane->ports_up))
        mroce_lane_update_ports(lane);
    lane->now = driver->ops->now(driver);
    unsigned count = driver->ops->receive(driver, &arrivals);
    if (count)
        mroce_transport_receive(lane->transport, arrivals, count, lane->now);
    if (count || lane->blocked || lane->transport_due <= lane->now)
        run_transport(lane);
    lane->driver_due = driver->ops->flush(driver, lane->now);
    return count;
}

void mroce_lane_transmit(struct mroce_lane *lane)
{
    lane->now = mroce_lane_clock(lane);
    run_transport(lane);
    lane->driver_due = lane->driver->ops->flush(lane->driver, lane->now);
}
