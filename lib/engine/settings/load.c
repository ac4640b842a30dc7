/* Where settings come from: the file, and then the environment. */
#include "engine/settings/ini.h"
#include "engine/settings/tables.h"
#include "engine/settings/value.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "METAROCE_"

enum {
    NAME_SIZE = 80,
};

struct loader {
    struct mroce_settings common; /* what stands before the first device */
    struct mroce_settings *devices;
    unsigned count;
    struct mroce_prefix_profile *profile; /* the section being read, if it is one */
};

static struct mroce_settings *current_device(struct loader *loader)
{
    return loader->count ? &loader->devices[loader->count - 1] : &loader->common;
}

static bool is_device_name(const char *name)
{
    for (; *name; name++)
        if (!isascii(*name) || !(isalnum(*name) || strchr("_-.", *name)))
            return false;
    return true;
}

static bool add_device(struct loader *loader, const char *name, char *error)
{
    if (loader->count == MROCE_MAX_DEVICES)
        return mroce_fail(error, "more than the limit of %d devices", MROCE_MAX_DEVICES);
    if (!is_device_name(name))
        return mroce_fail(error, "a device's name has only letters, digits, '_', '-' and '.'");

    struct mroce_settings *devices =
        reallocarray(loader->devices, loader->count + 1, sizeof(*devices));
    if (!devices)
        return mroce_fail(error, "%s", strerror(errno));
    loader->devices = devices;

    struct mroce_settings *device = &devices[loader->count];
    *device = loader->common;
    if (*name)
        snprintf(device->name, sizeof(device->name), "%s", name);
    else
        snprintf(device->name, sizeof(device->name), "metaroce%u", loader->count);
    for (unsigned i = 0; i < loader->count; i++)
        if (mroce_name_equal(devices[i].name, device->name))
            return mroce_fail(error, "there is already a device %s", device->name);
    loader->count++;
    return true;
}

/* A second section for one prefix adds to the first. */
static bool open_profile(struct loader *loader, const char *prefix, char *error)
{
    struct mroce_settings *device = current_device(loader);
    struct mroce_prefix destination;

    if (!mroce_parse_prefix(prefix, &destination))
        return mroce_fail(error, "'%s' is not a prefix such as 10.8.0.0/16", prefix);
    for (unsigned i = 0; i < device->profile_count; i++) {
        loader->profile = &device->profiles[i];
        if (loader->profile->destination.bits == destination.bits &&
            mroce_prefix_contains(&loader->profile->destination, &destination.address))
            return true;
    }
    if (device->profile_count == MROCE_MAX_PROFILES)
        return mroce_fail(error, "more than the limit of %d profiles", MROCE_MAX_PROFILES);
    loader->profile = &device->profiles[device->profile_count++];
    *loader->profile = (struct mroce_prefix_profile){destination, .profile = device->profile};
    return true;
}

static bool open_section(struct loader *loader, const char *section, char *error)
{
    char text[NAME_SIZE];
    char *rest = text;

    snprintf(text, sizeof(text), "%s", section);
    const char *kind = strsep(&rest, " \t");
    const char *argument = rest ? mroce_trim(rest) : "";

    loader->profile = NULL;
    if (mroce_name_equal(kind, "device"))
        return add_device(loader, argument, error);
    if (mroce_name_equal(kind, "profile"))
        return open_profile(loader, argument, error);
    return mroce_fail(error, "unknown section [%s]: expected [device NAME] or [profile PREFIX]",
                      section);
}

static bool take_line(void *user, const char *section, const char *key, const char *value,
                      char error[MROCE_ERROR_SIZE])
{
    struct loader *loader = user;

    if (!key)
        return open_section(loader, section, error);
    if (loader->profile)
        return mroce_prefix_profile_set(loader->profile, key, value, error);
    if (loader->count && mroce_name_equal(key, "device"))
        return mroce_fail(error, "device: belongs before the first section");
    return mroce_settings_set_beneath_profiles(current_device(loader), key, value, error);
}

static bool apply_environment(struct mroce_settings *device, char *error)
{
    /* A set-user-ID program must not load code or write files that its caller names. */
    if (getauxval(AT_SECURE))
        return true;
    for (char **variable = environ; variable && *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        char name[NAME_SIZE];

        if (!equals || strncmp(*variable, PREFIX, strlen(PREFIX)) != 0)
            continue;
        snprintf(name, sizeof(name), "%.*s", (int)(equals - *variable), *variable);
        if (strcmp(name, PREFIX "CONFIG") != 0 &&
            !mroce_settings_set(device, name + strlen(PREFIX), equals + 1, name, error))
            return false;
    }
    return true;
}

static bool keep_wanted(struct loader *loader, char *error)
{
    const char *wanted = loader->devices[0].wanted;
    uint64_t position = 0;

    if (!*wanted)
        return true;
    while (position < loader->count && !mroce_name_equal(loader->devices[position].name, wanted))
        position++;
    if (position == loader->count &&
        (!mroce_parse_count(wanted, &position) || position >= loader->count))
        return mroce_fail(error, "device: '%s' is not among the %u configured; the first is %s",
                          wanted, loader->count, loader->devices[0].name);
    memmove(loader->devices, &loader->devices[position], sizeof(*loader->devices));
    loader->count = 1;
    return true;
}

/* The command, the program that it runs and each rank read it in turn. */
static bool read_file(struct loader *loader, const char *path, char *error)
{
    struct stat status;

    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return mroce_fail(error, "%.256s: a pipe can be read only once: use a file", path);
    return mroce_ini_read(path, take_line, loader, error);
}

static bool load(struct loader *loader, char *error)
{
    const char *path = secure_getenv(PREFIX "CONFIG");

    mroce_settings_init(&loader->common);
    if (path && *path && !read_file(loader, path, error))
        return false;
    if (!loader->count && !add_device(loader, "", error))
        return false;
    for (unsigned i = 0; i < loader->count; i++)
        if (!apply_environment(&loader->devices[i], error))
            return false;
    if (!keep_wanted(loader, error))
        return false;
    for (unsigned i = 0; i < loader->count; i++)
        if (!mroce_settings_check(&loader->devices[i], error))
            return path && *path && mroce_fail_in(error, "%s", path);
    return true;
}

bool mroce_settings_load(struct mroce_settings **devices, unsigned *count,
                         char error[MROCE_ERROR_SIZE])
{
    struct loader loader = {};

    if (!load(&loader, error)) {
        free(loader.devices);
        return false;
    }
    *devices = loader.devices;
    *count = loader.count;
    return true;
}

bool mroce_settings_export(const char *assignment, char error[MROCE_ERROR_SIZE])
{
    const char *equals = strchr(assignment, '=');
    char text[NAME_SIZE];
    char name[sizeof(PREFIX) + NAME_SIZE];
    struct mroce_settings trial;

    if (!equals)
        return mroce_fail(error, "--set: '%.64s' is not of the form key=value", assignment);
    snprintf(text, sizeof(text), "%.*s", (int)(equals - assignment), assignment);

    const char *key = mroce_trim(text);
    mroce_settings_init(&trial);
    if (!mroce_settings_set(&trial, key, equals + 1, "--set", error))
        return false;

    snprintf(name, sizeof(name), PREFIX "%s", key);
    for (char *letter = name; *letter; letter++)
        *letter = isalnum(*letter) ? (char)toupper(*letter) : '_';
    return !setenv(name, equals + 1, 1) || mroce_fail(error, "--set: %s", strerror(errno));
}
