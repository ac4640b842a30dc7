#include "net/routes.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <sys/queue.h>

constexpr uint64_t MILLISECONDS = 1'000'000;

enum {
    MAX_UNANSWERED = 10,
    MAX_IDLE = 1024, /* closed routes, remembered until they age */
    MTU_FIELD_MAX = (1 << 14) - 1,
};

/* A neighbour is always in one phase. Each phase has one wait, so its queue is in order of time. */
enum phase {
    ASKING,
    KNOWN,
    MISSING,
    PHASE_COUNT
};

static const uint64_t waits[PHASE_COUNT] = {
    [ASKING] = 100 * MILLISECONDS,
    [KNOWN] = 30000 * MILLISECONDS,
    [MISSING] = 1000 * MILLISECONDS,
};
static const uint64_t mtu_memory = 60000 * MILLISECONDS;

struct route {
    struct mroce_ip_route base;
    struct mroce_address address;
    unsigned users;
    bool is_neighbour; /* and not ourselves, or beyond the gateway */
    uint8_t phase, unanswered;
    uint64_t due;
    TAILQ_ENTRY(route) in_phase;
    LIST_ENTRY(route) in_all;
};

struct mroce_ip_routes {
    const struct mroce_station_config *config;
    const struct mroce_discovery *discovery;
    void *tree;
    LIST_HEAD(, route) all;
    TAILQ_HEAD(, route) phases[PHASE_COUNT];
    struct route *gateway;
    unsigned open_count, idle_count;
    bool may_ask;
    uint64_t next_tick, mtus_expire;
};

static int compare(const void *a, const void *b)
{
    return memcmp(&((const struct route *)a)->address, &((const struct route *)b)->address,
                  sizeof(struct mroce_address));
}

static struct route *find(const struct mroce_ip_routes *routes, const struct mroce_address *address)
{
    struct route *const *node = tfind(&(struct route){.address = *address}, &routes->tree, compare);

    return node ? *node : NULL;
}

static bool is_own(const struct mroce_ip_routes *routes, const struct mroce_address *address)
{
    return mroce_address_equal(address, &routes->config->address.address);
}

static bool is_on_link(const struct mroce_ip_routes *routes, const struct mroce_address *address)
{
    static const struct mroce_prefix link_local = {{{0xfe, 0x80}}, 10};

    return !routes->gateway || mroce_prefix_contains(&routes->config->address, address) ||
           mroce_prefix_contains(&link_local, address);
}

static void notify(const struct mroce_ip_routes *routes)
{
    if (routes->config->changed)
        routes->config->changed(routes->config->context);
}

/* Returns whether that is a change. */
static bool store_next_hop(struct route *entry, const struct mroce_mac *mac, unsigned state)
{
    struct mroce_ip_route_status status = mroce_ip_route_status(&entry->base);

    if (status.state == state && mroce_mac_equal(&status.mac, mac))
        return false;
    status.mac = *mac;
    status.state = state;
    atomic_store_explicit(&entry->base.status, status, memory_order_relaxed);
    return true;
}

static void set_next_hop(struct mroce_ip_routes *routes, struct route *neighbour,
                         const struct mroce_mac *mac, enum mroce_ip_route_state state)
{
    if (!store_next_hop(neighbour, mac, state))
        return;
    if (neighbour == routes->gateway) {
        for (struct route *entry = LIST_FIRST(&routes->all); entry;
             entry = LIST_NEXT(entry, in_all))
            if (!entry->is_neighbour && !is_own(routes, &entry->address))
                store_next_hop(entry, mac, state);
    }
    notify(routes);
}

static void set_path_mtu(const struct mroce_ip_routes *routes, struct route *entry, uint32_t mtu)
{
    struct mroce_ip_route_status status = mroce_ip_route_status(&entry->base);

    if (status.path_mtu == mtu)
        return;
    status.path_mtu = mtu;
    atomic_store_explicit(&entry->base.status, status, memory_order_relaxed);
    notify(routes);
}

static void enter(struct mroce_ip_routes *routes, struct route *neighbour, enum phase phase,
                  uint64_t now)
{
    TAILQ_REMOVE(&routes->phases[neighbour->phase], neighbour, in_phase);
    TAILQ_INSERT_TAIL(&routes->phases[phase], neighbour, in_phase);
    neighbour->phase = phase;
    neighbour->due = now + waits[phase];
    routes->next_tick = MROCE_MIN(routes->next_tick, neighbour->due);
}

/* A neighbour that has aged stays in use until it has failed to answer. */
static void ask(struct mroce_ip_routes *routes, struct route *neighbour, uint64_t now)
{
    routes->discovery->ask(routes->config, &neighbour->address);
    if (neighbour->unanswered < MAX_UNANSWERED) {
        neighbour->unanswered++;
        enter(routes, neighbour, ASKING, now);
        return;
    }
    set_next_hop(routes, neighbour, &(struct mroce_mac){{}}, MROCE_IP_ROUTE_UNREACHABLE);
    enter(routes, neighbour, MISSING, now);
}

static struct route *insert(struct mroce_ip_routes *routes, const struct mroce_address *address,
                            uint64_t now)
{
    struct route *entry = calloc(1, sizeof(*entry));

    if (!entry)
        return NULL;
    entry->address = *address;
    if (!tsearch(entry, &routes->tree, compare)) {
        free(entry);
        errno = ENOMEM;
        return NULL;
    }
    LIST_INSERT_HEAD(&routes->all, entry, in_all);
    routes->idle_count++;
    if (is_own(routes, address)) {
        store_next_hop(entry, &routes->config->mac, MROCE_IP_ROUTE_READY);
    } else if (is_on_link(routes, address)) {
        entry->is_neighbour = true;
        TAILQ_INSERT_TAIL(&routes->phases[entry->phase], entry, in_phase);
        if (routes->may_ask)
            ask(routes, entry, now);
    } else {
        struct mroce_ip_route_status gateway = mroce_ip_route_status(&routes->gateway->base);
        store_next_hop(entry, &gateway.mac, gateway.state);
    }
    return entry;
}

static void erase(struct mroce_ip_routes *routes, struct route *entry)
{
    if (entry->is_neighbour)
        TAILQ_REMOVE(&routes->phases[entry->phase], entry, in_phase);
    LIST_REMOVE(entry, in_all);
    tdelete(entry, &routes->tree, compare);
    routes->idle_count--;
    free(entry);
}

struct mroce_ip_routes *mroce_ip_routes_create(const struct mroce_station_config *config,
                                               const struct mroce_discovery *discovery)
{
    struct mroce_ip_routes *routes = malloc(sizeof(*routes));

    if (!routes)
        return NULL;
    *routes = (struct mroce_ip_routes){config, discovery, .mtus_expire = UINT64_MAX};
    for (unsigned phase = 0; phase < PHASE_COUNT; phase++)
        TAILQ_INIT(&routes->phases[phase]);
    if (!mroce_address_can_reach(&config->address.address, &config->gateway))
        return routes;
    routes->gateway = (struct route *)mroce_ip_routes_open(routes, &config->gateway, 0);
    if (routes->gateway)
        return routes;
    free(routes);
    return NULL;
}

void mroce_ip_routes_destroy(struct mroce_ip_routes *routes)
{
    tdestroy(routes->tree, free);
    free(routes);
}

struct mroce_ip_route *mroce_ip_routes_open(struct mroce_ip_routes *routes,
                                            const struct mroce_address *remote, uint64_t now)
{
    struct route *entry = find(routes, remote);

    if (!mroce_address_can_reach(&routes->config->address.address, remote)) {
        errno = ENETUNREACH;
        return NULL;
    }
    if (!(entry && entry->users) && routes->open_count == MROCE_STATION_MAX_ROUTES) {
        errno = ENOBUFS;
        return NULL;
    }
    if (!entry)
        entry = insert(routes, remote, now);
    if (!entry)
        return NULL;
    if (entry->users++ == 0) {
        routes->open_count++;
        routes->idle_count--;
    }
    return &entry->base;
}

void mroce_ip_routes_close(struct mroce_ip_routes *routes, struct mroce_ip_route *route)
{
    struct route *entry = (struct route *)route;

    if (--entry->users)
        return;
    routes->open_count--;
    routes->idle_count++;
    if (entry->phase != KNOWN || routes->idle_count > MAX_IDLE)
        erase(routes, entry);
}

void mroce_ip_routes_ask_all(struct mroce_ip_routes *routes, uint64_t now)
{
    routes->may_ask = true;
    for (struct route *entry = LIST_FIRST(&routes->all); entry; entry = LIST_NEXT(entry, in_all)) {
        entry->unanswered = 0;
        if (entry->is_neighbour && entry->users)
            ask(routes, entry, now);
    }
}

void mroce_ip_routes_learn(struct mroce_ip_routes *routes, const struct mroce_address *neighbour,
                           const struct mroce_mac *mac, uint64_t now)
{
    struct route *entry = find(routes, neighbour);

    if (!entry || !entry->is_neighbour)
        return;
    entry->unanswered = 0;
    enter(routes, entry, KNOWN, now);
    set_next_hop(routes, entry, mac, MROCE_IP_ROUTE_READY);
}

void mroce_ip_routes_limit_mtu(struct mroce_ip_routes *routes, const struct mroce_address *remote,
                               uint32_t mtu, uint64_t now)
{
    struct route *entry = find(routes, remote);

    if (!entry || !mtu || mtu > MTU_FIELD_MAX)
        return;
    routes->mtus_expire = now + mtu_memory;
    routes->next_tick = MROCE_MIN(routes->next_tick, routes->mtus_expire);
    set_path_mtu(routes, entry, mtu);
}

static void age(struct mroce_ip_routes *routes, enum phase phase, uint64_t now)
{
    struct route *next;

    for (struct route *entry = TAILQ_FIRST(&routes->phases[phase]); entry; entry = next) {
        if (entry->due > now) {
            routes->next_tick = MROCE_MIN(routes->next_tick, entry->due);
            return;
        }
        next = TAILQ_NEXT(entry, in_phase);
        if (entry->users)
            ask(routes, entry, now);
        else
            erase(routes, entry);
    }
}

uint64_t mroce_ip_routes_tick(struct mroce_ip_routes *routes, uint64_t now)
{
    if (now < routes->next_tick)
        return routes->next_tick;
    if (now >= routes->mtus_expire) {
        routes->mtus_expire = UINT64_MAX;
        for (struct route *entry = LIST_FIRST(&routes->all); entry;
             entry = LIST_NEXT(entry, in_all))
            set_path_mtu(routes, entry, 0);
    }
    routes->next_tick = routes->mtus_expire;
    for (unsigned phase = 0; phase < PHASE_COUNT; phase++)
        age(routes, phase, now);
    return routes->next_tick;
}
