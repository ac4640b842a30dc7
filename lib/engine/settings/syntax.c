#include "engine/settings/syntax.h"

#include "engine/settings/tables.h"
#include "engine/settings/value.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>

enum {
    MAX_VLAN = 4094,
};

static bool is_none(const char *text)
{
    return !*text || mroce_name_equal(text, "none");
}

/* Cuts the next item off a list. NULL after the last, or after a closing separator. */
static char *next_item(char **list, const char *separators)
{
    if (!*list || !(*list)[strspn(*list, " \t")])
        return NULL;
    return mroce_trim(strsep(list, separators));
}

/* DPDK's device arguments have commas too: an item with `=` belongs to the port before it. */
static char *next_port(char **list)
{
    char *port = *list;
    char *end = port + strcspn(port, ",");

    while (*end && end[1 + strcspn(end + 1, ",=")] == '=')
        end += 1 + strcspn(end + 1, ",");
    *list = *end ? end + 1 : end;
    *end = '\0';
    return mroce_trim(port);
}

static bool has_no_more_planes(char *rest, char *error)
{
    return !next_item(&rest, ",") ||
           mroce_fail(error, "more than the limit of %d planes", MROCE_MAX_PORTS);
}

bool mroce_parse_addresses(void *field, char *text, char error[MROCE_ERROR_SIZE])
{
    struct mroce_port_config *ports = field;

    for (unsigned i = 0; i < MROCE_MAX_PORTS; i++) {
        const char *item = next_item(&text, ",");

        ports[i].address = (struct mroce_prefix){};
        if (!item)
            continue;
        if (!mroce_parse_prefix(item, &ports[i].address))
            return mroce_fail(error, "'%.64s' is not an address such as 10.0.0.5/24 or fd00::5",
                              item);

        const struct mroce_address any_ipv4 = mroce_address_from_ipv4(&(uint32_t){});
        if (mroce_address_is_unset(&ports[i].address.address) ||
            mroce_address_equal(&ports[i].address.address, &any_ipv4))
            return mroce_fail(error, "'%s' is a wildcard: give the device's own address", item);
    }
    return has_no_more_planes(text, error);
}

bool mroce_parse_ports(void *field, char *text, char error[MROCE_ERROR_SIZE])
{
    struct mroce_port_config *ports = field;

    for (unsigned i = 0; i < MROCE_MAX_PORTS; i++) {
        char *device = ports[i].device;
        size_t length = 0;

        memset(device, 0, sizeof(ports[i].device));
        for (char *port = next_port(&text), *part; (part = next_item(&port, ","));) {
            length += (size_t)snprintf(device + length, sizeof(ports[i].device) - length, "%s%s",
                                       length ? "," : "", part);
            if (length >= sizeof(ports[i].device))
                return mroce_fail(error, "longer than the limit of %zu bytes a port",
                                  sizeof(ports[i].device) - 1);
        }
    }
    return has_no_more_planes(text, error);
}

bool mroce_parse_gateways(void *field, char *text, char error[MROCE_ERROR_SIZE])
{
    struct mroce_port_config *ports = field;

    for (unsigned i = 0; i < MROCE_MAX_PORTS; i++) {
        const char *item = next_item(&text, ",");

        ports[i].gateway = (struct mroce_address){};
        if (item && !is_none(item) && !mroce_address_parse(item, &ports[i].gateway))
            return mroce_fail(error, "'%.64s' is not an address such as 10.0.0.1", item);
    }
    return has_no_more_planes(text, error);
}

bool mroce_parse_vlans(void *field, char *text, char error[MROCE_ERROR_SIZE])
{
    struct mroce_port_config *ports = field;
    uint64_t vlan = 0;

    for (unsigned i = 0; i < MROCE_MAX_PORTS; i++) {
        const char *item = next_item(&text, ",");

        if (item && is_none(item))
            vlan = 0;
        else if (item && (!mroce_parse_count(item, &vlan) || vlan > MAX_VLAN))
            return mroce_fail(error, "'%.64s' is not a VLAN from 1 to %d", item, MAX_VLAN);
        ports[i].vlan = (uint16_t)vlan;
    }
    return has_no_more_planes(text, error);
}

static bool parse_reached_planes(char *text, uint16_t *reached, char *error)
{
    for (const char *item; (item = next_item(&text, "+"));) {
        uint64_t plane;

        if (!mroce_parse_count(item, &plane) || plane >= MROCE_MAX_PORTS)
            return mroce_fail(error, "'%.64s' is not a plane from 0 to %d", item,
                              MROCE_MAX_PORTS - 1);
        *reached |= 1U << plane;
    }
    return true;
}

bool mroce_parse_wiring(void *field, char *text, char error[MROCE_ERROR_SIZE])
{
    uint16_t *wiring = field;
    bool full = mroce_name_equal(text, "full");

    if (full || mroce_name_equal(text, "straight"))
        text = NULL;
    for (unsigned i = 0; i < MROCE_MAX_PORTS; i++) {
        wiring[i] = full ? UINT16_MAX : 0;
        if (!parse_reached_planes(next_item(&text, ","), &wiring[i], error))
            return false;
    }
    return has_no_more_planes(text, error);
}

static bool add_core(struct mroce_settings *settings, int core, char *error)
{
    for (unsigned i = 0; i < settings->core_count; i++)
        if (settings->cores[i] == core)
            return mroce_fail(error, "core %d is given twice", core);
    if (settings->core_count == MROCE_MAX_LANES)
        return mroce_fail(error, "more than the limit of %d cores", MROCE_MAX_LANES);
    settings->cores[settings->core_count++] = core;
    return true;
}

bool mroce_parse_cores(void *field, char *text, char error[MROCE_ERROR_SIZE])
{
    struct mroce_settings *settings = field;

    settings->core_count = 0;
    if (is_none(text))
        return true;
    for (char *range; (range = next_item(&text, ","));) {
        const char *from = mroce_trim(strsep(&range, "-"));
        uint64_t first;
        uint64_t last;

        if (!mroce_parse_count(from, &first) ||
            !mroce_parse_count(range ? mroce_trim(range) : from, &last) || first > last ||
            last >= CPU_SETSIZE)
            return mroce_fail(error, "expected cores from 0 to %d, such as 2,4-7", CPU_SETSIZE - 1);
        for (uint64_t core = first; core <= last; core++)
            if (!add_core(settings, (int)core, error))
                return false;
    }
    return true;
}

bool mroce_parse_mtu(void *field, char *text, char error[MROCE_ERROR_SIZE])
{
    uint64_t mtu;

    if (!mroce_parse_size(text, &mtu) || mtu < MROCE_MTU_LEAST || mtu > MROCE_MTU_MAX ||
        (mtu & (mtu - 1)))
        return mroce_fail(error, "'%.64s' is not an RDMA MTU: a power of two from %d to %d", text,
                          MROCE_MTU_LEAST, MROCE_MTU_MAX);
    *(uint32_t *)field = (uint32_t)mtu;
    return true;
}

bool mroce_parse_faults(void *field, char *text, char error[MROCE_ERROR_SIZE])
{
    mroce_keys_init(mroce_fault_keys, field);
    if (is_none(text))
        return true;
    for (char *value; (value = next_item(&text, ","));) {
        const char *name = mroce_trim(strsep(&value, "="));

        if (!value)
            return mroce_fail(error, "'%.64s' is not of the form loss=1%%", name);
        if (!mroce_keys_set(mroce_fault_keys, field, name, value, error))
            return false;
    }
    return true;
}

static bool load_cc(const struct mroce_cc **field, const char *path, char *error)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);

    if (!library)
        return mroce_fail(error, "%s", dlerror());

    const struct mroce_cc *cc = dlsym(library, MROCE_CC_SYMBOL);
    if (cc && cc->abi == MROCE_CC_ABI && cc->evaluate) {
        *field = cc;
        return true;
    }
    dlclose(library);
    return mroce_fail(error,
                      "%.256s does not export " MROCE_CC_SYMBOL " with ABI %d and `evaluate`", path,
                      MROCE_CC_ABI);
}

bool mroce_parse_cc(void *field, char *text, char error[MROCE_ERROR_SIZE])
{
    const struct mroce_cc **cc = (const struct mroce_cc **)field;

    if (strchr(text, '/'))
        return load_cc(cc, text, error);
    if (mroce_name_equal(text, "adaptive"))
        *cc = &mroce_cc_adaptive;
    else if (mroce_name_equal(text, "baseline"))
        *cc = NULL;
    else
        return mroce_fail(error, "'%.64s' is not adaptive, baseline or a path such as ./cc.so",
                          text);
    return true;
}
