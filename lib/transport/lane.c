#include "transport/place.h"
#include "transport/qp.h"
#include "wire/random.h"

enum {
    /* Stateless replies: a million a second, in bursts of up to 256. */
    REPLY_INTERVAL_NS = 1000,
    REPLY_BURST_NS = 256 * REPLY_INTERVAL_NS,
};

struct mroce_transport *mroce_transport_create(const struct mroce_transport_config *config)
{
    struct mroce_transport *transport = calloc(1, sizeof(*transport));
    uint64_t seed = config->seed;

    if (!transport)
        return NULL;
    transport->config = *config;
    transport->config.lane_count = MROCE_MAX(config->lane_count, 1);
    transport->host = config->host;
    transport->ready_ports = (uint16_t)((1U << config->port_count) - 1);
    transport->next_entropy = (uint16_t)mroce_random(&seed);
    mroce_list_init(&transport->ready);
    mroce_list_init(&transport->acking);
    mroce_list_init(&transport->portless);
    mroce_list_init(&transport->blocked[MROCE_WAIT_TO_ACK]);
    mroce_list_init(&transport->blocked[MROCE_WAIT_TO_SEND]);
    mroce_list_init(&transport->reviewing);
    mroce_list_init(&transport->senders.by_age);
    mroce_wheel_init(&transport->timers);
    transport->trackers = MROCE_POOL_OF(struct mroce_sent[MROCE_SACK_BITS], 0);
    transport->sack_windows = MROCE_POOL_OF(struct mroce_sack_window, 0);
    transport->inbound_messages = MROCE_POOL_OF(struct mroce_inbound, 0);
    transport->responses = MROCE_POOL_OF(struct mroce_message, 0);
    transport->held_packets = MROCE_POOL_OF(struct mroce_held, config->mtu);
    if (mroce_routes_init(&transport->routes, config->host, mroce_random(&seed)) == 0 &&
        mroce_id_table_init(&transport->qps, mroce_random(&seed)) == 0)
        return transport;
    mroce_transport_destroy(transport);
    return NULL;
}

void mroce_transport_destroy(struct mroce_transport *transport)
{
    mroce_routes_free(&transport->routes);
    mroce_id_table_free(&transport->qps);
    mroce_pool_free(&transport->trackers);
    mroce_pool_free(&transport->sack_windows);
    mroce_pool_free(&transport->inbound_messages);
    mroce_pool_free(&transport->responses);
    mroce_pool_free(&transport->held_packets);
    free(transport);
}

bool mroce_send_control(struct mroce_transport *transport, const struct mroce_route *route,
                        const struct mroce_packet *packet, uint16_t entropy, uint32_t dscp)
{
    uint8_t *bytes = mroce_reserve(transport, route);

    if (!bytes)
        return false;
    mroce_commit(transport, packet, bytes, (struct mroce_marks){entropy, (uint8_t)(dscp << 2)});
    return true;
}

bool mroce_reply(struct mroce_transport *transport, const struct mroce_arrival *arrival,
                 const struct mroce_packet *reply)
{
    if (transport->reply_clock >= transport->now + REPLY_BURST_NS) {
        transport->counters.replies_suppressed++;
        return false;
    }
    transport->reply_clock = MROCE_MAX(transport->reply_clock, transport->now) + REPLY_INTERVAL_NS;

    struct mroce_route *route =
        mroce_route_acquire(&transport->routes, arrival->port, &arrival->source);
    if (!route)
        return false;
    bool sent = mroce_send_control(transport, route, reply, arrival->marks.entropy,
                                   transport->config.profile->ack_dscp);
    mroce_route_release(&transport->routes, route);
    return sent;
}
