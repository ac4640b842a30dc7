/* Listing reads only settings. A device's engine starts on first open and lasts until exit. */
#include "verbs/devices.h"

#include "engine/engine.h"
#include "engine/verbs.h"
#include "verbs/stand_in.h"

#include <stdio.h>
#include <stdlib.h>

struct device {
    struct ibv_device verbs;
    uint8_t zeros[256]; /* providers read their part of a device before they know it is theirs */
    const struct mroce_settings *settings;
    struct mroce_engine *_Atomic engine;
    struct device *substitute; /* opened in its place, as another process has this one */
};

/* Two locks, since starting DPDK loads drivers that list the devices. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static struct device *devices;
static unsigned device_count;
static bool is_forked;

/* Never called: its address tells our devices from real ones. */
static void device_mark(struct ibv_context *)
{
}

static bool is_ours(const struct ibv_device *device)
{
    return device->_ops._dummy2 == device_mark;
}

MROCE_EXPORT const struct mroce_settings *mroce_device_settings(const struct ibv_device *device)
{
    return is_ours(device) ? ((const struct device *)device)->settings : NULL;
}

static void complain(const char *error)
{
    int cause = errno;

    fprintf(stderr, "metaroce: %s\n", error);
    errno = cause;
}

static bool is_running(const struct device *device)
{
    return device->engine && !mroce_engine_is_inherited(device->engine);
}

static void finish_engines(void)
{
    for (unsigned i = 0; i < device_count; i++)
        if (is_running(&devices[i]))
            mroce_engine_finish(devices[i].engine);
}

static void reset_in_child(void)
{
    pthread_mutex_init(&list_lock, NULL);
    pthread_mutex_init(&start_lock, NULL);
    is_forked = true;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}

static void describe(struct device *device, const struct mroce_settings *settings)
{
    device->settings = settings;
    device->verbs = (struct ibv_device){
        ._ops._dummy2 = device_mark,
        .node_type = IBV_NODE_CA,
        .transport_type = IBV_TRANSPORT_IB,
        .dev_name = MROCE_DEVICE_NODE,
        .dev_path = "/sys/class/infiniband_verbs/" MROCE_DEVICE_NODE,
    };
    snprintf(device->verbs.name, sizeof(device->verbs.name), "%s", settings->name);
    snprintf(device->verbs.ibdev_path, sizeof(device->verbs.ibdev_path), "/sys/class/infiniband/%s",
             settings->name);
}

/* A forked child reads its own settings. What it inherited still points at its parent's list. */
static bool load_devices(void)
{
    struct mroce_settings *settings;
    unsigned count;
    char error[MROCE_ERROR_SIZE];

    if (devices && !is_forked)
        return true;
    if (!mroce_settings_load(&settings, &count, error)) {
        errno = EINVAL;
        complain(error);
        return false;
    }

    struct device *loaded = calloc(count, sizeof(*loaded));
    if (!loaded) {
        free(settings);
        return false;
    }
    for (unsigned i = 0; i < count; i++)
        describe(&loaded[i], &settings[i]);
    devices = loaded;
    device_count = count;
    is_forked = false;
    return true;
}

/* One plain malloc'ed array, which some programs free themselves. */
MROCE_EXPORT struct ibv_device **ibv_get_device_list(int *count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (count)
        *count = 0;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&list_lock);
    bool loaded = load_devices();
    pthread_mutex_unlock(&list_lock);
    if (!loaded)
        return NULL;

    int real_count = 0;
    struct ibv_device **real = MROCE_REAL(ibv_get_device_list)(&real_count);

    /* The real list is such an array too. It keeps its references as ours go in front. */
    struct ibv_device **list = reallocarray(real, device_count + real_count + 1, sizeof(void *));
    if (!list) {
        if (real)
            MROCE_REAL(ibv_free_device_list)(real);
        errno = ENOMEM;
        return NULL;
    }
    memmove(list + device_count, list, real_count * sizeof(void *));
    for (unsigned i = 0; i < device_count; i++)
        list[i] = &devices[i].verbs;
    list[device_count + real_count] = NULL;
    if (count)
        *count = (int)device_count + real_count;
    return list;
}

MROCE_EXPORT void ibv_free_device_list(struct ibv_device **list)
{
    size_t real_count = 0;

    for (size_t i = 0; list[i]; i++)
        if (!is_ours(list[i]))
            list[real_count++] = list[i];
    list[real_count] = NULL;
    MROCE_REAL(ibv_free_device_list)(list);
}

static bool start_engine(struct device *device, char error[MROCE_ERROR_SIZE])
{
    if (is_running(device))
        return true;

    struct mroce_engine *engine = mroce_engine_start(device->settings, error);
    if (!engine)
        return false;
    device->engine = engine;
    /* Registered after the driver has started, so that it runs before DPDK's own clean-up. */
    atexit(finish_engines);
    return true;
}

static bool is_taken(int error)
{
    return error == EBUSY || error == EADDRINUSE;
}

/* Programs open the first device unless told otherwise, so each rank gets the first free one. */
static struct device *start_first_free(char error[MROCE_ERROR_SIZE])
{
    for (unsigned i = 1; i < device_count && is_taken(errno); i++) {
        if (start_engine(&devices[i], error)) {
            fprintf(stderr, "metaroce: %s is in use: opening %s\n", devices->verbs.name,
                    devices[i].verbs.name);
            devices->substitute = &devices[i];
            return &devices[i];
        }
    }
    return NULL;
}

static struct device *start_device(struct device *device)
{
    char error[MROCE_ERROR_SIZE];

    if (device->substitute && is_running(device->substitute))
        return device->substitute;
    if (start_engine(device, error))
        return device;

    struct device *started = device == devices ? start_first_free(error) : NULL;
    if (!started)
        complain(error);
    return started;
}

MROCE_EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    if (!is_ours(device))
        return MROCE_REAL(ibv_open_device)(device);

    pthread_mutex_lock(&start_lock);
    struct device *started = start_device((struct device *)device);
    pthread_mutex_unlock(&start_lock);
    return started ? mroce_context_open(started->engine, &started->verbs) : NULL;
}

MROCE_EXPORT const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

MROCE_EXPORT __be64 ibv_get_device_guid(struct ibv_device *device)
{
    return is_ours(device) ? mroce_device_guid(device->name)
                           : MROCE_REAL(ibv_get_device_guid)(device);
}

/* -1 is how a kernel without indexes answers. */
MROCE_EXPORT int ibv_get_device_index(struct ibv_device *device)
{
    return is_ours(device) ? -1 : MROCE_REAL(ibv_get_device_index)(device);
}
