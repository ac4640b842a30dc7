#include "net/station.h"

#include "net/routes.h"

#include <stdlib.h>

enum {
    PROBE_COUNT = 3,
    PROBE_INTERVAL_NS = 10000000, /* far below the RFCs' second, which every program would wait */

    /* Neighbours have their own allowance, so that a flood of pings cannot hide us from them. */
    ANSWER_INTERVAL_NS = 20000,
    ECHO_INTERVAL_NS = 200000,
    REPLY_BURST_NS = 100000000,

    FRAGMENTATION_NEEDED = 4,
    UDP_PORTS_SIZE = 4,
};

struct family {
    const struct mroce_discovery *discovery;
    uint8_t echo_request, echo_reply;
    uint8_t too_big, too_big_code;
    uint32_t mtu_mask;
};

static const struct family ipv4 = {
    &mroce_arp,
    .echo_request = 8,
    .echo_reply = 0,
    .too_big = 3,
    .too_big_code = FRAGMENTATION_NEEDED,
    .mtu_mask = UINT16_MAX,
};
static const struct family ipv6 = {
    &mroce_ndp, .echo_request = 128, .echo_reply = 129, .too_big = 2, .mtu_mask = UINT32_MAX,
};

struct mroce_station {
    struct mroce_station_config config;
    const struct family *family;
    struct mroce_ip_routes *routes;
    enum mroce_station_state state;
    struct mroce_mac rival;
    unsigned probes_sent;
    uint64_t next_probe;
    uint64_t answers_paid_until, echoes_paid_until;
};

static bool is_own(const struct mroce_station *station, const struct mroce_address *address)
{
    return mroce_address_equal(address, &station->config.address.address);
}

/* A leaky bucket. */
static bool may_reply(uint64_t *paid_until, uint64_t interval, uint64_t now)
{
    if (*paid_until >= now + REPLY_BURST_NS)
        return false;
    *paid_until = MROCE_MAX(*paid_until, now) + interval;
    return true;
}

static void settle(struct mroce_station *station, enum mroce_station_state state)
{
    station->state = state;
    if (station->config.changed)
        station->config.changed(station->config.context);
}

/* A station that probes for our address at the same time is a rival too (RFC 5227, 2.1.1). */
static bool contests(const struct mroce_station *station,
                     const struct mroce_discovery_message *message)
{
    return is_own(station, &message->sender) ||
           (mroce_address_is_unset(&message->sender) && is_own(station, &message->wanted));
}

/* Once the address is ours we keep it: one stray frame must not end a running job. */
static void hear(struct mroce_station *station, const struct mroce_discovery_message *message,
                 uint64_t now)
{
    if (mroce_mac_is_group(&message->mac) || mroce_mac_equal(&message->mac, &station->config.mac))
        return;
    if (station->state == MROCE_STATION_READY) {
        mroce_ip_routes_learn(station->routes, &message->sender, &message->mac, now);
        if (is_own(station, &message->wanted) &&
            may_reply(&station->answers_paid_until, ANSWER_INTERVAL_NS, now))
            station->family->discovery->answer(&station->config, message);
    } else if (contests(station, message)) {
        station->rival = message->mac;
        settle(station, MROCE_STATION_CONFLICT);
    }
}

static void echo(struct mroce_station *station, const struct mroce_icmp *request, uint64_t now)
{
    struct mroce_icmp reply = *request;

    if (!mroce_address_is_unicast(&request->source) ||
        !may_reply(&station->echoes_paid_until, ECHO_INTERVAL_NS, now))
        return;
    reply.source = request->destination;
    reply.destination = request->source;
    reply.hop_limit = MROCE_HOP_LIMIT;
    reply.type = station->family->echo_reply;
    mroce_icmp_send(&station->config, &reply);
}

/* Believed only if it quotes a packet that we could have sent. */
static void note_too_big(struct mroce_station *station, const struct mroce_icmp *icmp, uint64_t now)
{
    struct mroce_ip_header quoted;

    if (mroce_ip_header_read(&station->config, icmp->body, icmp->body_size, &quoted) &&
        is_own(station, &quoted.source) && quoted.protocol == MROCE_PROTOCOL_UDP &&
        quoted.size + UDP_PORTS_SIZE <= icmp->body_size &&
        mroce_load16(icmp->body + quoted.size + 2) == station->config.udp_port)
        mroce_ip_routes_limit_mtu(station->routes, &quoted.destination,
                                  icmp->parameter & station->family->mtu_mask, now);
}

static void take_icmp(struct mroce_station *station, const struct mroce_icmp *icmp, uint64_t now)
{
    const struct family *family = station->family;
    struct mroce_discovery_message message;

    if (family == &ipv6 && mroce_ndp_read(icmp, &message)) {
        hear(station, &message, now);
    } else if (family == &ipv6 && mroce_mld_is_query(&station->config, icmp)) {
        if (may_reply(&station->echoes_paid_until, ECHO_INTERVAL_NS, now))
            mroce_mld_report(&station->config);
    } else if (station->state == MROCE_STATION_READY && is_own(station, &icmp->destination)) {
        if (icmp->type == family->echo_request && icmp->code == 0)
            echo(station, icmp, now);
        else if (icmp->type == family->too_big && icmp->code == family->too_big_code)
            note_too_big(station, icmp, now);
    }
}

void mroce_station_input(struct mroce_station *station, const uint8_t *frame, size_t length,
                         uint64_t now)
{
    struct mroce_ethernet_frame ethernet;
    struct mroce_discovery_message message;
    struct mroce_icmp icmp;

    if (station->state == MROCE_STATION_CONFLICT ||
        !mroce_ethernet_read(&station->config, frame, length, &ethernet))
        return;
    if (station->family == &ipv4 && mroce_arp_read(&ethernet, &message))
        hear(station, &message, now);
    else if (mroce_icmp_read(&station->config, &ethernet, &icmp))
        take_icmp(station, &icmp, now);
}

static void probe(struct mroce_station *station, uint64_t now)
{
    if (station->probes_sent == PROBE_COUNT) {
        settle(station, MROCE_STATION_READY);
        mroce_station_link_up(station, now);
        return;
    }
    station->family->discovery->probe(&station->config);
    station->probes_sent++;
    station->next_probe = now + PROBE_INTERVAL_NS;
}

uint64_t mroce_station_tick(struct mroce_station *station, uint64_t now)
{
    if (station->state == MROCE_STATION_PROBING && now >= station->next_probe)
        probe(station, now);
    if (station->state == MROCE_STATION_READY)
        return mroce_ip_routes_tick(station->routes, now);
    return station->state == MROCE_STATION_PROBING ? station->next_probe : UINT64_MAX;
}

void mroce_station_link_up(struct mroce_station *station, uint64_t now)
{
    if (station->state != MROCE_STATION_READY)
        return;
    station->family->discovery->announce(&station->config);
    mroce_ip_routes_ask_all(station->routes, now);
}

struct mroce_station *mroce_station_create(const struct mroce_station_config *config)
{
    struct mroce_station *station = calloc(1, sizeof(*station));

    if (!station)
        return NULL;
    station->config = *config;
    station->family = mroce_address_is_ipv4(&config->address.address) ? &ipv4 : &ipv6;
    station->routes = mroce_ip_routes_create(&station->config, station->family->discovery);
    if (station->routes)
        return station;
    free(station);
    return NULL;
}

void mroce_station_destroy(struct mroce_station *station)
{
    mroce_ip_routes_destroy(station->routes);
    free(station);
}

enum mroce_station_state mroce_station_state(const struct mroce_station *station,
                                             struct mroce_mac *rival)
{
    if (rival)
        *rival = station->rival;
    return station->state;
}

struct mroce_ip_route *mroce_station_open_route(struct mroce_station *station,
                                                const struct mroce_address *remote, uint64_t now)
{
    return mroce_ip_routes_open(station->routes, remote, now);
}

void mroce_station_close_route(struct mroce_station *station, struct mroce_ip_route *route)
{
    mroce_ip_routes_close(station->routes, route);
}
