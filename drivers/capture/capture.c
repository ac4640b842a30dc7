#include "capture/capture.h"

#include "capture/recorder.h"
#include "clock.h"
#include "failure.h"
#include "wrapper.h"

#include <errno.h>
#include <stdlib.h>

struct capturing_driver {
    struct mroce_wrapper wrapper;
    struct mroce_recorder *recorder;
    struct mroce_frame *lent;
    uint64_t epoch_offset_ns;
    bool records_received;
    uint8_t frame[MROCE_ENVELOPE_MAX + UINT16_MAX];
};

static uint64_t epoch_ns(struct capturing_driver *self)
{
    return self->epoch_offset_ns + mroce_wrapper_now(&self->wrapper.driver);
}

static unsigned capturing_reserve(struct mroce_driver *driver, struct mroce_link *link,
                                  struct mroce_frame **frames)
{
    struct capturing_driver *self = (struct capturing_driver *)driver;
    struct mroce_driver *inner = self->wrapper.inner;
    unsigned count = inner->ops->reserve(inner, link, &self->lent);

    *frames = self->lent;
    return count;
}

static void capturing_transmit(struct mroce_driver *driver, struct mroce_link *link, unsigned count)
{
    struct capturing_driver *self = (struct capturing_driver *)driver;
    struct mroce_driver *inner = self->wrapper.inner;
    uint64_t now = epoch_ns(self);

    for (unsigned i = 0; i < count; i++)
        mroce_recorder_add(self->recorder, self->lent[i].bytes, self->lent[i].length, now);
    mroce_recorder_commit(self->recorder);
    inner->ops->transmit(inner, link, count);
}

/* Drivers hand over packets, not frames. An IP frame's MACs and VLAN are gone, and stay zero. */
static size_t rebuild_frame(const struct mroce_nic *nic, const struct mroce_arrival *arrival,
                            uint8_t *frame)
{
    struct mroce_envelope envelope;
    struct mroce_endpoints endpoints = {
        .encapsulation = nic->encapsulation,
        .source = arrival->source,
        .destination = nic->addresses[arrival->port],
        .udp_port = nic->udp_port,
    };

    if (nic->encapsulation != MROCE_ENCAP_UDP) {
        endpoints.source_mac = mroce_address_to_mac(&endpoints.source);
        endpoints.destination_mac = mroce_address_to_mac(&endpoints.destination);
    }
    mroce_envelope_prepare(&envelope, &endpoints);
    memcpy(mroce_envelope_open(&envelope, frame), arrival->packet, arrival->size);
    return mroce_envelope_close(&envelope, frame, arrival->size, arrival->marks);
}

static unsigned capturing_receive(struct mroce_driver *driver,
                                  const struct mroce_arrival **arrivals)
{
    struct capturing_driver *self = (struct capturing_driver *)driver;
    unsigned count = mroce_wrapper_receive(driver, arrivals);

    if (!count || !self->records_received)
        return count;
    uint64_t now = epoch_ns(self);
    for (unsigned i = 0; i < count; i++) {
        size_t length = rebuild_frame(driver->nic, &(*arrivals)[i], self->frame);
        mroce_recorder_add(self->recorder, self->frame, length, now);
    }
    mroce_recorder_commit(self->recorder);
    return count;
}

/* Returns the inner driver. */
static struct mroce_driver *unwrap(struct mroce_driver *driver)
{
    struct capturing_driver *self = (struct capturing_driver *)driver;
    struct mroce_driver *inner = self->wrapper.inner;

    mroce_recorder_close(self->recorder);
    free(self);
    return inner;
}

static void capturing_close(struct mroce_driver *driver)
{
    struct mroce_driver *inner = unwrap(driver);

    inner->ops->close(inner);
}

static const struct mroce_driver_ops capturing_ops = {
    .now = mroce_wrapper_now,
    .open_link = mroce_wrapper_open_link,
    .close_link = mroce_wrapper_close_link,
    .reserve = capturing_reserve,
    .transmit = capturing_transmit,
    .flush = mroce_wrapper_flush,
    .receive = capturing_receive,
    .arm = mroce_wrapper_arm,
    .close = capturing_close,
};

/* Virtual time is recorded as it is. */
static uint64_t epoch_offset_ns(struct mroce_driver *driver)
{
    return driver->epoll_fd < 0 ? 0 : mroce_clock_ns(CLOCK_REALTIME) - driver->ops->now(driver);
}

static int wrap_lane(struct mroce_driver **lane, const char *path, bool received,
                     char error[MROCE_ERROR_SIZE])
{
    struct mroce_recorder *recorder = mroce_recorder_open(path, error);

    if (!recorder)
        return errno;
    struct capturing_driver *self = malloc(sizeof(*self));
    if (!self) {
        mroce_recorder_close(recorder);
        return mroce_failure(ENOMEM, error, "capture: out of memory");
    }
    self->wrapper = mroce_wrapper_around(*lane, &capturing_ops);
    self->recorder = recorder;
    self->epoch_offset_ns = epoch_offset_ns(*lane);
    self->records_received = received;
    *lane = &self->wrapper.driver;
    return 0;
}

int mroce_capture_wrap(struct mroce_driver **lanes, unsigned lane_count, const char *path,
                       bool received, char error[MROCE_ERROR_SIZE])
{
    for (unsigned i = 0; i < lane_count; i++) {
        int failure = wrap_lane(&lanes[i], path, received, error);

        if (failure) {
            while (i--)
                lanes[i] = unwrap(lanes[i]);
            return failure;
        }
    }
    return 0;
}
