/* `metaroce ping`: the protocol's echo (section 8.7.1) over each plane and flow. */
#include "cli.h"
#include "probe.h"
#include "report.h"

#include "engine/duration.h"

#include <signal.h>
#include <stdlib.h>

constexpr uint64_t HOUR = 3600 * MROCE_SECOND;

enum {
    MAX_QP_NUMBER = 0xffffff,
};

struct options {
    struct mroce_probe probe;
    bool listen, json;
};

static const struct argp_option option_list[] = {
    {"count", 'c', "N", .doc = "Echoes on each flow (3)"},
    {"interval", 'i', "TIME", .doc = "Pause between rounds (100ms)"},
    {"timeout", 'w', "TIME", .doc = "Wait for each answer (500ms)"},
    {"flows", 'f', "N", .doc = "Flows, each with its own source port, on each plane (8)"},
    {"size", 's', "BYTES", .doc = "Payload; the MTU tests the path's frame size (0)"},
    {"qp", 'q', "NUMBER", .doc = "Ask about this QP of the peer"},
    {"listen", 'l', .doc = "Print this device's addresses, and answer until interrupted"},
    {},
};

static void add_peers(struct mroce_probe *probe, char *list, struct argp_state *state)
{
    for (const char *text; (text = strsep(&list, ","));) {
        if (probe->plane_count == MROCE_MAX_PORTS)
            argp_error(state, "more than the limit of %d addresses", MROCE_MAX_PORTS);
        if (!mroce_address_parse(text, &probe->peers[probe->plane_count++]))
            argp_error(state, "'%s' is not an IPv4 or IPv6 address", text);
    }
}

static error_t parse_option(int option, char *text, struct argp_state *state)
{
    struct options *options = state->input;
    struct mroce_probe *probe = &options->probe;

    switch (option) {
    case 'c':
        probe->rounds = mroce_cli_count("--count", text, 1, UINT32_MAX);
        return 0;
    case 'i':
        probe->interval_ns = mroce_cli_duration_ns("--interval", text, 0, HOUR);
        return 0;
    case 'w':
        probe->timeout_ns = mroce_cli_duration_ns("--timeout", text, MROCE_MILLISECOND, HOUR);
        return 0;
    case 'f':
        probe->flow_count = mroce_cli_count("--flows", text, 1, MROCE_MAX_FLOWS);
        return 0;
    case 's':
        probe->payload_size = mroce_cli_size("--size", text, 0, MROCE_MTU_MAX);
        return 0;
    case 'q':
        probe->qp = mroce_cli_count("--qp", text, 1, MAX_QP_NUMBER);
        return 0;
    case 'l':
        options->listen = true;
        return 0;
    case ARGP_KEY_ARG:
        add_peers(probe, text, state);
        return 0;
    case ARGP_KEY_END:
        if (options->listen == (probe->plane_count > 0))
            argp_error(state, "give either the peer's address or --listen");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static int answer_until_interrupted(struct mroce_engine *engine, const sigset_t *interrupts,
                                    bool json)
{
    const struct mroce_nic *nic = mroce_engine_nic(engine);
    char text[MROCE_ADDRESS_TEXT_SIZE];
    json_t *addresses = json_array();
    int signal;

    for (unsigned i = 0; i < nic->port_count; i++) {
        json_array_append_new(addresses, mroce_json_address(&nic->addresses[i]));
        if (!json)
            printf("%s%c", mroce_address_format(&nic->addresses[i], text),
                   i + 1 < nic->port_count ? ',' : '\n');
    }
    if (json)
        mroce_cli_print_json(json_pack("{sO}", "addresses", addresses));
    json_decref(addresses);
    fflush(stdout);
    sigwait(interrupts, &signal);
    return EXIT_SUCCESS;
}

static int ping(struct mroce_engine *engine, const struct options *options,
                const sigset_t *interrupts)
{
    const struct mroce_probe *probe = &options->probe;
    const struct mroce_nic *nic = mroce_engine_nic(engine);
    json_t *results;

    if (probe->plane_count > nic->port_count)
        return mroce_cli_error("%u addresses, but the device's planes number %u",
                               probe->plane_count, nic->port_count);
    if (probe->payload_size > nic->mtu)
        return mroce_cli_error("--size is above the device's MTU of %u", nic->mtu);

    int status = mroce_probe_run(probe, engine, interrupts, &results);
    if (!results)
        return status;
    if (options->json)
        return mroce_cli_print_json(json_pack("{so}", "results", results)) | status;
    mroce_print_table(results, 0);
    json_decref(results);
    return status;
}

static struct mroce_engine *start_first_free(const struct mroce_settings *devices, unsigned count)
{
    char errors[MROCE_MAX_DEVICES][MROCE_ERROR_SIZE];

    for (unsigned i = 0; i < count; i++) {
        struct mroce_engine *engine = mroce_engine_start(&devices[i], errors[i]);
        if (engine)
            return engine;
    }
    for (unsigned i = 0; i < count; i++)
        mroce_cli_error("%s: %s", devices[i].name, errors[i]);
    return NULL;
}

int mroce_ping_main(int argc, char **argv)
{
    static const struct argp argp = {
        option_list,
        parse_option,
        "ADDRESS[,ADDRESS...]\n--listen",
        .doc =
            "Send MetaRoCE echoes to a peer, given by its address on each plane. Any open device "
            "answers. The exit status is 1 if some flow got no answer.",
    };
    struct options options = {
        .probe = {.rounds = 3,
                  .flow_count = 8,
                  .interval_ns = 100 * MROCE_MILLISECOND,
                  .timeout_ns = 500 * MROCE_MILLISECOND},
    };
    struct mroce_settings *devices;
    char error[MROCE_ERROR_SIZE];
    sigset_t interrupts;
    unsigned count;
    int status = EXIT_FAILURE;

    mroce_cli_parse(&argp, argc, argv, &options, &options.json, true);
    if (!mroce_settings_load(&devices, &count, error))
        return mroce_cli_error("%s", error);

    sigemptyset(&interrupts);
    sigaddset(&interrupts, SIGINT);
    sigaddset(&interrupts, SIGTERM);
    sigprocmask(SIG_BLOCK, &interrupts, NULL);

    struct mroce_engine *engine = start_first_free(devices, count);
    if (engine) {
        status = options.listen ? answer_until_interrupted(engine, &interrupts, options.json)
                                : ping(engine, &options, &interrupts);
        mroce_engine_close(engine);
    }
    free(devices);
    return status;
}
