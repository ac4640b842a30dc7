#include "drivers/support/fake_driver.h"

#include "support/unit.h"

#include <stdlib.h>

struct fake_link {
    struct mroce_link base;
    struct mroce_address remote;
};

static uint64_t fake_now(struct mroce_driver *driver)
{
    return ((struct fake_driver *)driver)->now;
}

static struct mroce_link *fake_open_link(struct mroce_driver *driver, unsigned port,
                                         const struct mroce_address *remote)
{
    struct fake_link *link = calloc(1, sizeof(*link));
    const struct mroce_endpoints endpoints = {
        .encapsulation = driver->nic->encapsulation,
        .source_mac = mroce_address_to_mac(&driver->nic->addresses[port]),
        .destination_mac = mroce_address_to_mac(remote),
        .source = driver->nic->addresses[port],
        .destination = *remote,
        .udp_port = MROCE_UDP_PORT,
    };

    link->remote = *remote;
    mroce_envelope_prepare(&link->base.envelope, &endpoints);
    ((struct fake_driver *)driver)->open_links++;
    return &link->base;
}

static void fake_close_link(struct mroce_driver *driver, struct mroce_link *link)
{
    ((struct fake_driver *)driver)->open_links--;
    free(link);
}

static unsigned fake_reserve(struct mroce_driver *driver, struct mroce_link *link,
                             struct mroce_frame **frames)
{
    struct fake_driver *fake = (struct fake_driver *)driver;

    *frames = fake->frames;
    if (mroce_address_equal(&((struct fake_link *)link)->remote, &fake->stopped_peer))
        return 0;
    return FAKE_BURST;
}

static void fake_transmit(struct mroce_driver *driver, struct mroce_link *link, unsigned count)
{
    struct fake_driver *fake = (struct fake_driver *)driver;
    struct mroce_address destination;

    /* Not ck_assert(), which is slow when it passes. */
    for (unsigned i = 0; i < count; i++) {
        if (fake->count == FAKE_LOG_SIZE ||
            !mroce_envelope_read(fake->storage[i], fake->frames[i].length, fake->nic.encapsulation,
                                 MROCE_UDP_PORT, &fake->last, &destination) ||
            !mroce_address_equal(&destination, &((struct fake_link *)link)->remote))
            ck_abort_msg("frame %u has a wrong envelope, or is one too many", fake->count);
        fake->log[fake->count++] =
            (struct fake_record){traffic_number(&fake->last, fake->nic.encapsulation), fake->now,
                                 fake->last.marks.traffic_class};
        fake->has_last = true;
    }
}

static uint64_t fake_flush(struct mroce_driver *, uint64_t)
{
    return UINT64_MAX;
}

static unsigned fake_receive(struct mroce_driver *driver, const struct mroce_arrival **arrivals)
{
    struct fake_driver *fake = (struct fake_driver *)driver;
    unsigned count = fake->has_last;

    *arrivals = &fake->last;
    fake->has_last = false;
    return count;
}

static void fake_close(struct mroce_driver *driver)
{
    ((struct fake_driver *)driver)->is_closed = true;
}

static const struct mroce_driver_ops fake_ops = {
    .now = fake_now,
    .open_link = fake_open_link,
    .close_link = fake_close_link,
    .reserve = fake_reserve,
    .transmit = fake_transmit,
    .flush = fake_flush,
    .receive = fake_receive,
    .close = fake_close,
};

void fake_driver_init(struct fake_driver *fake, const char *address,
                      enum mroce_encapsulation encapsulation)
{
    memset(fake, 0, offsetof(struct fake_driver, log));
    fake->driver = (struct mroce_driver){&fake_ops, &fake->nic, .epoll_fd = -1};
    fake->nic.port_count = 1;
    fake->nic.addresses[0] = address_of(address);
    fake->nic.encapsulation = encapsulation;
    fake->nic.udp_port = MROCE_UDP_PORT;
    fake->nic.mtu = FAKE_MTU;
    for (unsigned i = 0; i < FAKE_BURST; i++)
        fake->frames[i].bytes = fake->storage[i];
}
