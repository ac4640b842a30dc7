/* `metaroce stat`: looks into running processes, and drains and restores their planes. */
#include "cli.h"
#include "client.h"
#include "formats.h"

#include "clock.h"
#include "engine/duration.h"
#include "engine/settings/value.h"

#include <stdlib.h>
#include <unistd.h>

#define CLEAR_SCREEN "\033[H\033[2J"

enum {
    OPTION_DRAIN = 0x100,
    OPTION_RESTORE,
};

struct options {
    pid_t process;      /* 0 for all */
    const char *device; /* NULL for all */
    enum mroce_monitor_action action;
    unsigned plane;
    uint64_t count, interval_ns;
    bool flows, json, prometheus;
};

static const struct argp_option option_list[] = {
    {"flows", 'f', .doc = "Show each QP's flows too"},
    {"prometheus", 'p', .doc = "Report as Prometheus text"},
    {"device", 'd', "NAME", .doc = "Only this device"},
    {"count", 'c', "N", .doc = "Reports to print (1; a table on a terminal keeps refreshing)"},
    {"interval", 'i', "TIME", .doc = "Time between reports (1s)"},
    {"drain", OPTION_DRAIN, "PLANE", .doc = "Move the process's traffic off a plane"},
    {"restore", OPTION_RESTORE, "PLANE", .doc = "Let it use the plane again"},
    {},
};

static error_t parse_option(int option, char *text, struct argp_state *state)
{
    struct options *options = state->input;

    switch (option) {
    case 'f':
        options->flows = true;
        return 0;
    case 'p':
        options->prometheus = true;
        return 0;
    case 'd':
        options->device = text;
        return 0;
    case 'c':
        options->count = mroce_cli_count("--count", text, 1, UINT32_MAX);
        return 0;
    case 'i':
        options->interval_ns =
            mroce_cli_duration_ns("--interval", text, MROCE_SECOND / 100, 3600 * MROCE_SECOND);
        return 0;
    case OPTION_DRAIN:
    case OPTION_RESTORE:
        if (options->action != MROCE_MONITOR_LOOK)
            argp_error(state, "drain or restore one plane at a time");
        options->action = option == OPTION_DRAIN ? MROCE_MONITOR_DRAIN : MROCE_MONITOR_RESTORE;
        options->plane = mroce_cli_count("PLANE", text, 0, MROCE_MAX_PORTS - 1);
        return 0;
    case ARGP_KEY_ARG:
        if (options->process)
            return ARGP_ERR_UNKNOWN;
        options->process = (pid_t)mroce_cli_count("PID", text, 1, INT32_MAX);
        return 0;
    case ARGP_KEY_END:
        if (options->action != MROCE_MONITOR_LOOK && !options->process)
            argp_error(state, "--drain and --restore need a process id");
        if (options->json && options->prometheus)
            argp_error(state, "give either --json or --prometheus");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const char *explain(int error)
{
    switch (error) {
    case EACCES:
        return "it belongs to another user";
    case ETIMEDOUT:
        return "no answer; is it stopped?";
    case EPROTO:
        return "it runs another version of metaroce";
    case EINVAL:
        return "the device has no such plane";
    case EBUSY:
        return "that is the last plane not drained";
    default:
        return strerror(error);
    }
}

static bool is_wanted(const struct options *options, const json_t *device)
{
    return !options->device ||
           mroce_name_equal(json_string_value(json_object_get(device, "device")), options->device);
}

/* Does what was asked to one device, and adds it to `devices` as it then is. */
static int visit(const struct options *options, const struct mroce_monitor_name *monitor,
                 json_t *devices)
{
    bool with_flows = options->flows || options->json;
    json_t *device = NULL;
    int error = mroce_monitor_look(monitor, with_flows, &device);

    if (!error && is_wanted(options, device) && options->action != MROCE_MONITOR_LOOK) {
        json_decref(device);
        error = mroce_monitor_change(monitor, options->action, options->plane);
        if (!error)
            error = mroce_monitor_look(monitor, with_flows, &device);
    }
    if (error)
        return error;
    if (is_wanted(options, device))
        json_array_append(devices, device);
    json_decref(device);
    return 0;
}

static int collect(const struct options *options, json_t *devices)
{
    struct mroce_monitor_name *monitors;
    ssize_t count = mroce_monitors_find(&monitors);
    int status = EXIT_SUCCESS;

    if (count < 0)
        return mroce_cli_error("/proc/net/unix: %s", strerror(errno));
    for (ssize_t i = 0; i < count; i++) {
        if (options->process && monitors[i].process != options->process)
            continue;

        int error = visit(options, &monitors[i], devices);
        bool has_closed = error == ECONNREFUSED || error == ECONNRESET || error == EPIPE;
        if (error && !has_closed && (options->process || error != EACCES))
            status = mroce_cli_error("process %d: %s", monitors[i].process, explain(error));
    }
    free(monitors);
    if (status == EXIT_SUCCESS && options->process && !json_array_size(devices))
        return mroce_cli_error("process %d has no %s open in this network namespace",
                               options->process,
                               options->device ? options->device : "MetaRoCE device");
    return status;
}

static void print(const struct options *options, json_t *devices, const json_t *earlier,
                  double seconds)
{
    if (options->json) {
        mroce_cli_print_json(json_pack("{sO}", "devices", devices));
    } else if (options->prometheus) {
        mroce_print_prometheus(devices);
    } else {
        if (options->count > 1)
            fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : earlier ? "\n" : "", stdout);
        mroce_print_screen(devices, earlier, seconds);
    }
    fflush(stdout);
}

static int watch(const struct options *options)
{
    json_t *earlier = NULL;
    double then = 0;
    int status = EXIT_SUCCESS;

    for (uint64_t i = 0; i < options->count && !(status && options->process); i++) {
        json_t *devices = json_array();

        if (i)
            mroce_nap(options->interval_ns);
        double now = (double)mroce_clock_ns(CLOCK_MONOTONIC) / MROCE_SECOND;
        status = collect(options, devices);
        if (json_array_size(devices) || status == EXIT_SUCCESS)
            print(options, devices, earlier, now - then);
        json_decref(earlier);
        earlier = devices;
        then = now;
    }
    json_decref(earlier);
    return status;
}

int mroce_stat_main(int argc, char **argv)
{
    static const struct argp argp = {
        option_list,
        parse_option,
        "[PID]",
        .doc = "Show the counters, QPs and flows of a running process, or of all of yours.",
    };
    struct options options = {.interval_ns = MROCE_SECOND};

    mroce_cli_parse(&argp, argc, argv, &options, &options.json, false);
    if (options.action != MROCE_MONITOR_LOOK)
        options.count = 1;
    else if (!options.count)
        options.count =
            isatty(STDOUT_FILENO) && !options.json && !options.prometheus ? UINT64_MAX : 1;
    return watch(&options);
}
