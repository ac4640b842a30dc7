#include "engine/monitor.h"

#include "engine/monitor/protocol.h"
#include "thread.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    BACKLOG = 16,
    REST_MS = 50, /* after a stranger or a failure, so that neither can keep the thread busy */
};

struct mroce_monitor {
    struct mroce_engine *engine;
    pthread_t thread;
    int listener;
};

static int send_device(struct mroce_engine *engine, int client)
{
    const struct mroce_settings *settings = mroce_engine_settings(engine);
    const struct mroce_nic *nic = mroce_engine_nic(engine);
    struct mroce_monitor_device device = {
        .driver = settings->driver,
        .mtu = nic->mtu,
        .port_gbps = nic->port_gbps,
        .port_count = nic->port_count,
        .ports_up = nic->ports_up,
        .ports_drained = mroce_engine_drained(engine),
    };

    snprintf(device.program, sizeof(device.program), "%s", program_invocation_short_name);
    snprintf(device.name, sizeof(device.name), "%s", settings->name);
    memcpy(device.addresses, nic->addresses, sizeof(device.addresses));
    mroce_engine_count(engine, &device.counters);
    return mroce_monitor_send(client, &device, sizeof(device));
}

static void send_qps(struct mroce_engine *engine, int client)
{
    struct mroce_qp_cursor cursor = {};
    struct mroce_qp_snapshot snapshot = {};

    while (mroce_engine_next_qp(engine, &cursor, &snapshot)) {
        const struct mroce_monitor_qp qp = {.status = snapshot.status};

        if (mroce_monitor_send(client, &qp, sizeof(qp)) ||
            mroce_monitor_send(client, snapshot.flows,
                               qp.status.flow_count * sizeof(*snapshot.flows)))
            return;
    }
    const struct mroce_monitor_qp end = {.is_end = true};
    mroce_monitor_send(client, &end, sizeof(end));
}

static int act(struct mroce_engine *engine, const struct mroce_monitor_request *request)
{
    if (request->layout != MROCE_MONITOR_LAYOUT)
        return EPROTO;
    switch (request->action) {
    case MROCE_MONITOR_LOOK:
        return 0;
    case MROCE_MONITOR_DRAIN:
    case MROCE_MONITOR_RESTORE:
        return mroce_engine_drain(engine, request->port, request->action == MROCE_MONITOR_DRAIN);
    }
    return EPROTO;
}

static bool is_trusted(int client)
{
    struct ucred peer;

    return !mroce_monitor_peer(client, &peer) && (peer.uid == geteuid() || peer.uid == 0);
}

static void answer(struct mroce_engine *engine, int client)
{
    struct mroce_monitor_request request;

    mroce_monitor_limit_waits(client);
    if (mroce_monitor_receive(client, &request, sizeof(request)))
        return;

    int result = act(engine, &request);
    if (!mroce_monitor_send(client, &result, sizeof(result)) && !result &&
        request.action == MROCE_MONITOR_LOOK && !send_device(engine, client))
        send_qps(engine, client);
}

static void *serve(void *argument)
{
    struct mroce_monitor *monitor = argument;
    struct pollfd listener = {monitor->listener, .events = POLLIN};

    while (poll(&listener, 1, -1) < 0 || listener.revents == POLLIN) {
        int client = accept4(monitor->listener, NULL, NULL, SOCK_CLOEXEC);
        bool welcome = client >= 0 && is_trusted(client);

        if (welcome)
            answer(monitor->engine, client);
        if (client >= 0)
            close(client);
        if (!welcome)
            poll(NULL, 0, REST_MS);
    }
    return NULL;
}

/* The random part keeps another user from taking the name first. */
static bool listen_by_name(int listener)
{
    struct sockaddr_un address;
    char name[sizeof(address.sun_path)];
    uint32_t nonce;

    if (getrandom(&nonce, sizeof(nonce), 0) != sizeof(nonce))
        return false;
    snprintf(name, sizeof(name), MROCE_MONITOR_NAME "%d/%08x", getpid(), nonce);

    socklen_t length = mroce_monitor_address(name, &address);
    return !bind(listener, (struct sockaddr *)&address, length) && !listen(listener, BACKLOG);
}

struct mroce_monitor *mroce_monitor_start(struct mroce_engine *engine)
{
    struct mroce_monitor *monitor = malloc(sizeof(*monitor));

    if (!monitor)
        return NULL;
    *monitor = (struct mroce_monitor){
        .engine = engine,
        .listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
    };
    if (monitor->listener >= 0) {
        if (listen_by_name(monitor->listener) &&
            !mroce_thread_start(&monitor->thread, "mroce-monitor", MROCE_ANY_CORE, serve, monitor))
            return monitor;
        close(monitor->listener);
    }
    free(monitor);
    return NULL;
}

void mroce_monitor_stop(struct mroce_monitor *monitor)
{
    if (!monitor)
        return;
    shutdown(monitor->listener, SHUT_RDWR);
    pthread_join(monitor->thread, NULL);
    close(monitor->listener);
    free(monitor);
}
