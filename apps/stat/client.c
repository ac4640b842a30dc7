#include "client.h"

#include "describe.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Accepted sockets show the listener's name too, but not its flags. */
static bool parse_listener(char *line, struct mroce_monitor_name *monitor)
{
    const char *name = strstr(line, " @" MROCE_MONITOR_NAME);

    if (!name || !strstr(line, " 00010000 "))
        return false;
    name += strlen(" @");
    snprintf(monitor->socket, sizeof(monitor->socket), "%.*s", (int)strcspn(name, "\n"), name);
    monitor->process = (pid_t)strtol(name + strlen(MROCE_MONITOR_NAME), NULL, 10);
    return true;
}

static int by_process(const void *left, const void *right)
{
    const struct mroce_monitor_name *a = left;
    const struct mroce_monitor_name *b = right;

    return a->process == b->process ? strcmp(a->socket, b->socket)
                                    : (a->process > b->process) - (a->process < b->process);
}

ssize_t mroce_monitors_find(struct mroce_monitor_name **monitors)
{
    FILE *sockets = fopen("/proc/net/unix", "re");
    struct mroce_monitor_name monitor = {};
    char line[512];
    char *list = NULL;
    size_t size;

    if (!sockets)
        return -1;
    FILE *found = open_memstream(&list, &size);
    while (found && fgets(line, sizeof(line), sockets))
        if (parse_listener(line, &monitor))
            fwrite(&monitor, sizeof(monitor), 1, found);
    fclose(sockets);
    if (!found || fclose(found))
        return -1;
    qsort(list, size / sizeof(monitor), sizeof(monitor), by_process);
    *monitors = (void *)list;
    return (ssize_t)(size / sizeof(monitor));
}

static int ask(int link, const struct mroce_monitor_name *monitor, enum mroce_monitor_action action,
               unsigned plane)
{
    const struct mroce_monitor_request request = {MROCE_MONITOR_LAYOUT, action, plane};
    struct sockaddr_un address;
    socklen_t length = mroce_monitor_address(monitor->socket, &address);
    struct ucred peer;
    int result;

    if (link < 0)
        return errno;
    mroce_monitor_limit_waits(link);
    if (connect(link, (struct sockaddr *)&address, length))
        return errno == EAGAIN ? ETIMEDOUT : errno;
    if (mroce_monitor_peer(link, &peer) || (geteuid() != 0 && peer.uid != geteuid()))
        return EACCES;

    int error = mroce_monitor_send(link, &request, sizeof(request));
    if (!error)
        error = mroce_monitor_receive(link, &result, sizeof(result));
    return error ? error : result;
}

static int receive_qps(int link, bool with_flows, json_t *qps)
{
    while (json_array_size(qps) <= (size_t)MROCE_MAX_QPS * MROCE_MAX_LANES) {
        struct mroce_flow_status flows[MROCE_MAX_FLOWS];
        struct mroce_monitor_qp qp;
        int error = mroce_monitor_receive(link, &qp, sizeof(qp));

        if (error || qp.is_end)
            return error;
        if (qp.status.flow_count > MROCE_MAX_FLOWS)
            break;
        error = mroce_monitor_receive(link, flows, qp.status.flow_count * sizeof(*flows));
        if (error)
            return error;
        json_array_append_new(qps, mroce_describe_qp(&qp.status, with_flows ? flows : NULL));
    }
    return EPROTO;
}

/* Root also hears from other users' processes, so nothing received is taken on trust. */
static int receive_device(int link, pid_t process, bool with_flows, json_t **report)
{
    struct mroce_monitor_device device;
    int error = mroce_monitor_receive(link, &device, sizeof(device));

    if (error)
        return error;
    if (device.port_count > MROCE_MAX_PORTS)
        return EPROTO;
    device.program[sizeof(device.program) - 1] = device.name[sizeof(device.name) - 1] = '\0';

    json_t *qps = json_array();
    error = receive_qps(link, with_flows, qps);
    if (error)
        json_decref(qps);
    else
        *report = mroce_describe_device(process, &device, qps);
    return error;
}

int mroce_monitor_look(const struct mroce_monitor_name *monitor, bool with_flows, json_t **device)
{
    int link = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int error = ask(link, monitor, MROCE_MONITOR_LOOK, 0);

    if (!error)
        error = receive_device(link, monitor->process, with_flows, device);
    if (link >= 0)
        close(link);
    return error;
}

int mroce_monitor_change(const struct mroce_monitor_name *monitor, enum mroce_monitor_action action,
                         unsigned plane)
{
    int link = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int error = ask(link, monitor, action, plane);

    if (link >= 0)
        close(link);
    return error;
}
