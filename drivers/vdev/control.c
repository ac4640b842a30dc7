/* The control thread, which makes and unmakes cables and never waits for a peer. */
#include "dpdk/local_socket.h"
#include "vdev/fabric.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum {
    PROTOCOL_VERSION = 1,
    ANSWER_DEADLINE_MS = 2000,
    /* Deadlines, and connections that we had no descriptor for, are looked at this often. */
    PATROL_MS = 100,
};

static const uint64_t NS_PER_MS = 1000000;

/* A knock if the offer is empty. */
struct greeting {
    uint32_t version;
    struct mroce_address sender;
    struct mroce_offer offer;
};

static void set_state(struct mroce_fabric *fabric, struct mroce_cable *cable,
                      enum mroce_cable_state state)
{
    bool is_news = cable->state <= MROCE_CABLE_UP && state >= MROCE_CABLE_OVERDUE;

    pthread_mutex_lock(&fabric->lock);
    cable->state = state;
    pthread_mutex_unlock(&fabric->lock);
    if (is_news)
        mroce_adapter_announce_change(&fabric->adapter);
}

static struct mroce_cable *first_cable(struct mroce_fabric *fabric)
{
    pthread_mutex_lock(&fabric->lock);
    struct mroce_cable *cable = fabric->cables;
    pthread_mutex_unlock(&fabric->lock);
    return cable;
}

static struct mroce_queue *queue_of(const struct mroce_cable *cable)
{
    return cable->plug.ethdev.queues[0];
}

static struct mroce_queue_config next_queue(struct mroce_fabric *fabric, unsigned port)
{
    return (struct mroce_queue_config){
        .port = (uint8_t)port,
        .owner = fabric->cables_made++ % fabric->adapter.lane_count,
        .lane_count = fabric->adapter.lane_count,
    };
}

/* A fault of our own would otherwise look like a dead peer. */
static void complain(struct mroce_fabric *fabric, const struct mroce_cable *cable, const char *why)
{
    char text[MROCE_ADDRESS_TEXT_SIZE];

    if (!fabric->has_complained)
        fprintf(stderr, "metaroce: no link to %s: %s\n", mroce_address_format(&cable->remote, text),
                why);
    fabric->has_complained = true;
}

static bool offers_rings(const struct mroce_fabric *fabric, const struct mroce_cable *cable)
{
    return memcmp(&fabric->adapter.nic.addresses[cable->port], &cable->remote,
                  sizeof(cable->remote)) < 0;
}

static bool greet(struct mroce_fabric *fabric, struct mroce_cable *cable)
{
    struct greeting greeting = {PROTOCOL_VERSION, fabric->adapter.nic.addresses[cable->port], {}};
    struct mroce_fds fds = {};
    bool ready = true;

    if (offers_rings(fabric, cable)) {
        cable->is_plugged =
            mroce_plug_offer(&cable->plug, next_queue(fabric, cable->port), &greeting.offer, &fds);
        if (!cable->is_plugged)
            complain(fabric, cable, cable->plug.failure);
        ready = cable->is_plugged && mroce_fabric_watch(fabric, cable->socket) &&
                mroce_fabric_watch(fabric, cable->plug.socket);
    }
    bool sent =
        ready && mroce_message_send(cable->socket, &greeting, sizeof(greeting), fds.fds, fds.count);
    mroce_fds_close(&fds);
    return sent;
}

static enum mroce_cable_state call(struct mroce_fabric *fabric, struct mroce_cable *cable)
{
    cable->called_at = mroce_adapter_now(&fabric->adapter);
    if (cable->state == MROCE_CABLE_WANTED)
        cable->deadline = cable->called_at + ANSWER_DEADLINE_MS * NS_PER_MS;
    mroce_local_close(cable->socket);
    cable->socket = mroce_local_connect(fabric->scope, &cable->remote);
    if (cable->socket < 0 && errno == EMFILE)
        complain(fabric, cable, strerror(errno));
    if (cable->socket < 0 || !greet(fabric, cable))
        return MROCE_CABLE_FINISHED;
    return cable->is_plugged ? MROCE_CABLE_OFFERED : MROCE_CABLE_KNOCKED;
}

static void take_down(struct mroce_fabric *fabric, struct mroce_cable *cable)
{
    if (cable->state != MROCE_CABLE_UP) {
        set_state(fabric, cable, MROCE_CABLE_FINISHED);
        return;
    }
    set_state(fabric, cable, MROCE_CABLE_DRAINING);
    mroce_adapter_retire_queue(&fabric->adapter, queue_of(cable));
}

/* It takes the place of the cable that we knocked for, if any. */
static void bring_up(struct mroce_fabric *fabric, struct mroce_cable *cable)
{
    struct mroce_cable *other;

    pthread_mutex_lock(&fabric->lock);
    cable->state = MROCE_CABLE_ANONYMOUS;
    while ((other = mroce_fabric_find(fabric, cable->port, &cable->remote))) {
        bool was_up = other->state == MROCE_CABLE_UP;
        other->state = was_up ? MROCE_CABLE_DRAINING : MROCE_CABLE_FINISHED;
        if (was_up)
            mroce_adapter_retire_queue(&fabric->adapter, queue_of(other));
    }
    cable->state = MROCE_CABLE_UP;
    mroce_adapter_add_queue(&fabric->adapter, queue_of(cable));
    pthread_mutex_unlock(&fabric->lock);
}

/* Returns whether the connection has become a cable. */
static bool answer(struct mroce_fabric *fabric, struct mroce_cable *cable,
                   const struct greeting *greeting, const struct mroce_fds *fds)
{
    cable->remote = greeting->sender;
    if (offers_rings(fabric, cable)) {
        pthread_mutex_lock(&fabric->lock);
        mroce_fabric_want(fabric, cable->port, &cable->remote);
        pthread_mutex_unlock(&fabric->lock);
        return false;
    }
    cable->is_plugged =
        mroce_plug_accept(&cable->plug, next_queue(fabric, cable->port), &greeting->offer, fds);
    if (!cable->is_plugged)
        complain(fabric, cable, cable->plug.failure);
    return cable->is_plugged && mroce_message_send(cable->socket, "", 1, NULL, 0);
}

static void hear_greeting(struct mroce_fabric *fabric, struct mroce_cable *cable)
{
    struct greeting greeting;
    struct mroce_fds fds = {};
    ssize_t size = mroce_message_receive(cable->socket, &greeting, sizeof(greeting), &fds);

    if (size < 0 && errno == EAGAIN)
        return;
    if (size == sizeof(greeting) && greeting.version == PROTOCOL_VERSION &&
        answer(fabric, cable, &greeting, &fds))
        bring_up(fabric, cable);
    else
        take_down(fabric, cable);
    mroce_fds_close(&fds);
}

/* All that a peer says after the greeting is one byte, to accept an offer. */
static void hear_peer(struct mroce_fabric *fabric, struct mroce_cable *cable)
{
    char accepted;
    ssize_t size;

    mroce_plug_ignore_chatter(&cable->plug);
    while ((size = recv(cable->socket, &accepted, 1, 0)) > 0)
        if (cable->state < MROCE_CABLE_UP)
            bring_up(fabric, cable);
    if (size == 0 || errno != EAGAIN)
        take_down(fabric, cable);
}

static bool is_awaited(const struct mroce_cable *cable)
{
    return cable->state == MROCE_CABLE_KNOCKED || cable->state == MROCE_CABLE_OFFERED;
}

/* We knock again and again, since the peer may die or restart between a knock and its offer. */
static bool must_call(const struct mroce_fabric *fabric, const struct mroce_cable *cable)
{
    return cable->state == MROCE_CABLE_WANTED ||
           (cable->state == MROCE_CABLE_KNOCKED &&
            mroce_adapter_now(&fabric->adapter) >= cable->called_at + PATROL_MS * NS_PER_MS);
}

static void tend(struct mroce_fabric *fabric, struct mroce_cable *cable)
{
    if (must_call(fabric, cable))
        set_state(fabric, cable, call(fabric, cable));
    if (cable->state == MROCE_CABLE_ANONYMOUS)
        hear_greeting(fabric, cable);
    if (cable->is_plugged &&
        (cable->state <= MROCE_CABLE_UP || cable->state == MROCE_CABLE_PARTING))
        hear_peer(fabric, cable);
    if (is_awaited(cable) && mroce_adapter_now(&fabric->adapter) > cable->deadline)
        set_state(fabric, cable, cable->is_plugged ? MROCE_CABLE_OVERDUE : MROCE_CABLE_FINISHED);
    if (cable->state == MROCE_CABLE_DRAINING &&
        !mroce_adapter_uses_queue(&fabric->adapter, queue_of(cable)))
        set_state(fabric, cable, MROCE_CABLE_FINISHED);
}

static void part(struct mroce_fabric *fabric, struct mroce_cable *cable)
{
    if (cable->state == MROCE_CABLE_PARTING)
        return;
    bool peer_uses_rings =
        cable->is_plugged && cable->plug.holds_rings && cable->state <= MROCE_CABLE_UP;
    if (peer_uses_rings)
        shutdown(cable->socket, SHUT_WR);
    set_state(fabric, cable, peer_uses_rings ? MROCE_CABLE_PARTING : MROCE_CABLE_FINISHED);
}

static struct mroce_cable *unlink_finished(struct mroce_fabric *fabric)
{
    struct mroce_cable **at = &fabric->cables;

    pthread_mutex_lock(&fabric->lock);
    while (*at && (*at)->state != MROCE_CABLE_FINISHED)
        at = &(*at)->next;
    struct mroce_cable *cable = *at;
    if (cable)
        *at = cable->next;
    pthread_mutex_unlock(&fabric->lock);
    return cable;
}

static void free_finished(struct mroce_fabric *fabric)
{
    for (struct mroce_cable *cable; (cable = unlink_finished(fabric)); free(cable)) {
        if (cable->is_plugged)
            mroce_plug_close(&cable->plug);
        mroce_local_close(cable->socket);
    }
}

/* Returns false if a connection may have been left waiting. */
static bool accept_callers(struct mroce_fabric *fabric, unsigned port)
{
    int socket;

    pthread_mutex_lock(&fabric->lock);
    while (!fabric->is_closing && (socket = mroce_local_accept(fabric->listeners[port])) >= 0) {
        struct mroce_cable *cable = mroce_fabric_watch(fabric, socket)
                                        ? mroce_fabric_add(fabric, port, MROCE_CABLE_ANONYMOUS)
                                        : NULL;
        if (cable)
            cable->socket = socket;
        else
            mroce_local_close(socket);
    }
    bool accepted_all = fabric->is_closing || errno == EAGAIN;
    pthread_mutex_unlock(&fabric->lock);
    return accepted_all;
}

/*
 * Old cables go before new callers are heard: a peer that has restarted must not be taken for the
 * one that is still connected, and may need its port. Returns whether to patrol.
 */
static bool tend_all(struct mroce_fabric *fabric, bool is_closing)
{
    bool must_patrol = false;

    for (unsigned port = 0; port < fabric->adapter.nic.port_count; port++)
        must_patrol |= !accept_callers(fabric, port);
    for (int plugged = 1; plugged >= 0; plugged--) {
        for (struct mroce_cable *cable = first_cable(fabric); cable; cable = cable->next) {
            if (is_closing)
                part(fabric, cable);
            if (cable->is_plugged == plugged)
                tend(fabric, cable);
            must_patrol |= is_awaited(cable);
        }
        free_finished(fabric);
    }
    return must_patrol;
}

void *mroce_fabric_control(void *argument)
{
    struct mroce_fabric *fabric = argument;
    struct epoll_event events[RTE_MAX_ETHPORTS];

    for (;;) {
        pthread_mutex_lock(&fabric->lock);
        bool is_closing = fabric->is_closing;
        pthread_mutex_unlock(&fabric->lock);

        bool must_patrol = tend_all(fabric, is_closing);
        if (is_closing && !fabric->cables)
            break;
        epoll_wait(fabric->events, events, RTE_MAX_ETHPORTS, must_patrol ? PATROL_MS : -1);
    }
    mroce_fabric_destroy(fabric);
    return NULL;
}
