#include "rdmacm/device.h"

#include "verbs/devices.h"

static struct mroce_cm_device devices[MROCE_MAX_DEVICES];
static unsigned device_count;

static struct mroce_cm_device *find_open(const struct ibv_device *device)
{
    for (unsigned i = 0; i < device_count; i++)
        if (devices[i].context->device == device)
            return &devices[i];
    return NULL;
}

static struct mroce_cm_device *open_device(struct ibv_device *wanted)
{
    struct mroce_cm_device *device = find_open(wanted);
    if (device)
        return device;

    struct ibv_context *context = ibv_open_device(wanted);
    if (!context)
        return NULL;

    /* It may be another device, standing in for one that is in use. */
    device = find_open(context->device);
    struct ibv_pd *pd = device ? NULL : ibv_alloc_pd(context);
    if (!pd) {
        ibv_close_device(context);
        return device;
    }
    devices[device_count] = (struct mroce_cm_device){
        .settings = mroce_device_settings(context->device), .context = context, .pd = pd};
    return &devices[device_count++];
}

struct mroce_cm_device *mroce_cm_device_find(mroce_cm_device_filter *matches,
                                             const struct mroce_address *address)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    struct ibv_device *found = NULL;

    if (!list)
        return NULL;
    for (struct ibv_device **device = list; *device && !found; device++) {
        const struct mroce_settings *settings = mroce_device_settings(*device);

        if (settings && matches(settings, address))
            found = *device;
    }
    ibv_free_device_list(list);
    errno = ENODEV;
    return found ? open_device(found) : NULL;
}

unsigned mroce_cm_device_open_all(struct mroce_cm_device *opened[MROCE_MAX_DEVICES])
{
    struct ibv_device **list = ibv_get_device_list(NULL);

    if (!list)
        return 0;
    for (struct ibv_device **device = list; *device; device++)
        if (mroce_device_settings(*device))
            open_device(*device);
    ibv_free_device_list(list);
    for (unsigned i = 0; i < device_count; i++)
        opened[i] = &devices[i];
    return device_count;
}

void mroce_cm_devices_disown(void)
{
    device_count = 0;
}

bool mroce_cm_has_address(const struct mroce_settings *settings,
                          const struct mroce_address *address)
{
    for (unsigned i = 0; i < settings->network.port_count; i++)
        if (mroce_address_equal(&settings->network.ports[i].address.address, address))
            return true;
    return false;
}

static uint8_t port_on_subnet(const struct mroce_settings *settings,
                              const struct mroce_address *address)
{
    for (unsigned i = 0; i < settings->network.port_count; i++) {
        const struct mroce_prefix *subnet = &settings->network.ports[i].address;

        if (!mroce_address_is_unset(&subnet->address) && mroce_prefix_contains(subnet, address))
            return i + 1;
    }
    return 0;
}

bool mroce_cm_has_neighbour(const struct mroce_settings *settings,
                            const struct mroce_address *address)
{
    return port_on_subnet(settings, address);
}

bool mroce_cm_is_default_fabric(const struct mroce_settings *settings, const struct mroce_address *)
{
    return settings->driver == MROCE_DRIVER_VDEV;
}

bool mroce_cm_may_route(const struct mroce_settings *settings, const struct mroce_address *address)
{
    return settings->driver != MROCE_DRIVER_VDEV &&
           mroce_address_is_ipv4(&settings->network.ports[0].address.address) ==
               mroce_address_is_ipv4(address);
}

struct mroce_address mroce_cm_device_gid(const struct mroce_cm_device *device, uint8_t port_num)
{
    union ibv_gid gid = {{}};
    struct mroce_address address;

    ibv_query_gid(device->context, port_num, 0, &gid);
    memcpy(&address, &gid, sizeof(address));
    return address;
}

uint8_t mroce_cm_device_port_with(const struct mroce_cm_device *device,
                                  const struct mroce_address *address)
{
    for (unsigned port_num = 1; port_num <= device->settings->network.port_count; port_num++) {
        struct mroce_address gid = mroce_cm_device_gid(device, port_num);

        if (mroce_address_equal(&gid, address))
            return port_num;
    }
    return 0;
}

uint8_t mroce_cm_device_port_towards(const struct mroce_cm_device *device,
                                     const struct mroce_address *address)
{
    uint8_t port_num = port_on_subnet(device->settings, address);

    return port_num ? port_num : 1;
}
