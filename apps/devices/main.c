/* `metaroce devices`: starts each configured device, to learn what it is or why it cannot. */
#include "cli.h"
#include "report.h"

#include "engine/inspect.h"
#include "engine/settings/key.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    START_SECONDS = 60,
};

struct trial {
    bool started;
    struct mroce_nic nic;
    char error[MROCE_ERROR_SIZE];
};

static void start_and_close(struct mroce_settings *settings, struct trial *trial)
{
    *settings->capture = '\0'; /* it would replace the capture of an earlier run */

    struct mroce_engine *engine = mroce_engine_start(settings, trial->error);
    if (!engine)
        return;
    memcpy(&trial->nic, mroce_engine_nic(engine), sizeof(trial->nic));
    trial->started = true;
    mroce_engine_close(engine);
}

/* In a process of its own, since DPDK starts once a process and each device has its own needs. */
static void try_device(struct mroce_settings *settings, struct trial *trial)
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        dup2(STDERR_FILENO, STDOUT_FILENO); /* what DPDK prints is no part of the report */
        alarm(START_SECONDS);
        start_and_close(settings, trial);
        exit(EXIT_SUCCESS);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0)
        trial->started = mroce_fail(trial->error, "cannot try it: %s", strerror(errno));
    else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        trial->started = mroce_fail(trial->error, "it did not start in %d s", START_SECONDS);
    else if (WIFSIGNALED(status))
        trial->started =
            mroce_fail(trial->error, "its driver died: %s", strsignal(WTERMSIG(status)));
    else if (!trial->started && !*trial->error)
        mroce_fail(trial->error, "its driver ended the process, with status %d",
                   WEXITSTATUS(status));
}

static json_t *nonzero(json_int_t value)
{
    return value ? json_integer(value) : json_null();
}

static json_t *describe_plane(const struct mroce_settings *settings, const struct trial *trial,
                              unsigned plane)
{
    const struct mroce_port_config *port = &settings->network.ports[plane];
    const struct mroce_address *address =
        trial->started ? &trial->nic.addresses[plane] : &port->address.address;
    json_t *row = json_object();

    mroce_put_count(row, "plane", plane);
    mroce_put(row, "address", mroce_json_address(address));
    mroce_put(row, "up",
              trial->started ? json_boolean(trial->nic.ports_up >> plane & 1) : json_null());
    mroce_put(row, "gateway", mroce_json_address(&port->gateway));
    mroce_put(row, "vlan", nonzero(port->vlan));
    mroce_put(row, "port", *port->device ? mroce_json_text(port->device) : json_null());
    return row;
}

static json_t *describe_device(const struct mroce_settings *settings, const struct trial *trial)
{
    json_t *device = json_object();
    json_t *planes = json_array();

    mroce_put(device, "name", json_string(settings->name));
    mroce_put(device, "driver", mroce_json_driver(settings->driver));
    mroce_put(device, "usable", json_boolean(trial->started));
    if (trial->started) {
        mroce_put_count(device, "mtu", trial->nic.mtu);
        mroce_put(device, "port_gbps", nonzero(trial->nic.port_gbps));
        mroce_put(device, "numa_node",
                  trial->nic.numa_node < 0 ? json_null() : json_integer(trial->nic.numa_node));
    } else {
        mroce_put(device, "error", mroce_json_text(trial->error));
    }
    mroce_put_count(device, "poll_threads", settings->core_count);
    for (unsigned i = 0; i < settings->network.port_count; i++)
        json_array_append_new(planes, describe_plane(settings, trial, i));
    mroce_put(device, "planes", planes);
    return device;
}

static void print_device(const struct mroce_settings *settings, const struct trial *trial,
                         const json_t *device)
{
    printf("%s: driver %s, ", settings->name, json_string_value(json_object_get(device, "driver")));
    if (trial->started) {
        printf("usable, MTU %u", trial->nic.mtu);
        if (trial->nic.port_gbps)
            printf(", %u Gbit/s a port", trial->nic.port_gbps);
        if (trial->nic.numa_node >= 0)
            printf(", NUMA node %d", trial->nic.numa_node);
        if (settings->core_count)
            printf(", poll threads %u", settings->core_count);
        putchar('\n');
    } else {
        printf("cannot start\n  %s\n", trial->error);
    }
    mroce_print_table(json_object_get(device, "planes"), 2);
}

static int report(struct mroce_settings *settings, struct trial *trials, unsigned count, bool json)
{
    json_t *devices = json_array();
    int status = EXIT_SUCCESS;

    for (unsigned i = 0; i < count; i++) {
        json_t *device = describe_device(&settings[i], &trials[i]);

        json_array_append_new(devices, device);
        if (!json)
            print_device(&settings[i], &trials[i], device);
        if (!trials[i].started)
            status = EXIT_FAILURE;
    }
    if (json)
        return mroce_cli_print_json(json_pack("{so}", "devices", devices)) | status;
    json_decref(devices);
    return status;
}

int mroce_devices_main(int argc, char **argv)
{
    static const struct argp argp = {
        .doc = "Show each configured device. It is started and closed again, so one that cannot "
               "start says why, and the exit status is then 1.",
    };
    struct mroce_settings *settings;
    char error[MROCE_ERROR_SIZE];
    unsigned count;
    bool json = false;

    mroce_cli_parse(&argp, argc, argv, NULL, &json, true);

    struct trial *trials = mmap(NULL, MROCE_MAX_DEVICES * sizeof(*trials), PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (trials == MAP_FAILED)
        return mroce_cli_error("%s", strerror(errno));
    if (!mroce_settings_load(&settings, &count, error))
        return mroce_cli_error("%s", error);
    signal(SIGCHLD, SIG_DFL); /* if our parent left it ignored, statuses would be lost */
    for (unsigned i = 0; i < count; i++)
        try_device(&settings[i], &trials[i]);

    int status = report(settings, trials, count, json);
    free(settings);
    return status;
}
