#include "sim/cluster.h"

#include "wire/random.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    EVENTS_PER_HOST = 2,
    WORKLOAD_EVENTS = 1,
    MAX_VERIFIED_BYTES = 256 << 20,
};

/* Work that is due at once waits a nanosecond, so that time always moves. */
static void poll_host(void *owner)
{
    struct mroce_sim_host *host = owner;
    struct mroce_sim_workload *workload = host->cluster->workload;
    uint64_t due = mroce_engine_step(host->engine);

    if (!due) /* as after every arrival: cheaper than an event */
        due = mroce_engine_step(host->engine);
    if (host->started) {
        uint64_t workload_due = workload->ops->step(workload, host->number);
        due = MROCE_MIN(due, workload_due);
    }
    due = MROCE_MAX(due, mroce_sim_now_ns(host->cluster) + 1);
    mroce_sim_clock_schedule(&host->cluster->fabric.world.clock, &host->poll, mroce_sim_time(due));
}

static void start_host(void *owner)
{
    struct mroce_sim_host *host = owner;
    struct mroce_sim_workload *workload = host->cluster->workload;

    host->started = true;
    workload->ops->start(workload, host->number);
    poll_host(host);
}

static void configure(struct mroce_sim_host *host)
{
    struct mroce_sim_cluster *cluster = host->cluster;
    struct mroce_settings *settings = &host->settings;

    *settings = cluster->scenario->settings;
    snprintf(settings->name, sizeof(settings->name), "host%u", host->number);
    settings->network.port_count = cluster->scenario->network.planes;
    settings->network.lane_count = 1;
    settings->faults.seed ^= mroce_random(&cluster->random);
    for (unsigned port = 0; port < MROCE_MAX_PORTS; port++)
        settings->wiring[port] = (uint16_t)(1U << port);
    if (host->number)
        settings->capture[0] = '\0';
}

static bool open_host(struct mroce_sim_cluster *cluster, unsigned number,
                      char error[MROCE_ERROR_SIZE])
{
    struct mroce_sim_host *host = &cluster->hosts[number];
    double start = mroce_random_fraction(&cluster->random) *
                   (double)mroce_sim_time(cluster->scenario->stagger_ns);

    host->cluster = cluster;
    host->number = number;
    host->poll = (struct mroce_sim_event){.fire = poll_host, .owner = host};
    host->start = (struct mroce_sim_event){.fire = start_host, .owner = host};
    mroce_sim_clock_schedule(&cluster->fabric.world.clock, &host->start, (uint64_t)start);
    configure(host);

    struct mroce_driver *nic = mroce_sim_nic_open(&cluster->nics, number, &host->poll);
    const struct mroce_engine_config config = {.settings = &host->settings,
                                               .lanes = &nic,
                                               .seed = mroce_random(&cluster->random),
                                               .stepped = true};
    if (!nic)
        return mroce_fail(error, "out of memory");
    host->engine = mroce_engine_open(&config, error);
    if (!host->engine)
        return false;
    host->context = mroce_context_open(host->engine, NULL);
    return host->context || mroce_fail(error, "out of memory");
}

bool mroce_sim_cluster_open(struct mroce_sim_cluster *cluster,
                            const struct mroce_sim_scenario *scenario,
                            struct mroce_sim_result *result, char error[MROCE_ERROR_SIZE])
{
    const struct mroce_sim_network *network = &scenario->network;
    const struct mroce_driver_config *device = &scenario->settings.network;

    cluster->scenario = scenario;
    cluster->result = result;
    cluster->workload = NULL;
    cluster->random = mroce_mix(~scenario->seed);
    cluster->nics.fabric = &cluster->fabric;
    cluster->nics.config = device;
    cluster->nics.urgent_dscp =
        network->ack_priority ? (int)scenario->settings.profile.ack_dscp : -1;
    cluster->hosts = calloc(network->hosts, sizeof(*cluster->hosts));
    if (!mroce_sim_fabric_init(&cluster->fabric, network, device->mtu + MROCE_FRAME_OVERHEAD,
                               network->hosts * EVENTS_PER_HOST + WORKLOAD_EVENTS,
                               scenario->seed) ||
        !cluster->hosts)
        return mroce_fail(error, "out of memory");
    for (unsigned host = 0; host < network->hosts; host++)
        if (!open_host(cluster, host, error))
            return false;
    return scenario->workload == MROCE_SIM_COLLECTIVE ? mroce_sim_collective_open(cluster, error)
                                                      : mroce_sim_transfers_open(cluster, error);
}

void mroce_sim_cluster_close(struct mroce_sim_cluster *cluster)
{
    if (cluster->workload)
        cluster->workload->ops->destroy(cluster->workload);
    for (unsigned i = 0; cluster->hosts && i < cluster->scenario->network.hosts; i++) {
        if (cluster->hosts[i].context)
            ibv_close_device(cluster->hosts[i].context);
        if (cluster->hosts[i].engine)
            mroce_engine_close(cluster->hosts[i].engine);
    }
    free(cluster->hosts);
    mroce_sim_fabric_free(&cluster->fabric);
}

void mroce_sim_count_error(struct mroce_sim_cluster *cluster, const char *format, ...)
{
    va_list arguments;

    if (cluster->result->errors++)
        return;
    va_start(arguments, format);
    vsnprintf(cluster->result->first_error, MROCE_ERROR_SIZE, format, arguments);
    va_end(arguments);
}

bool mroce_sim_choose_verifying(struct mroce_sim_cluster *cluster, double bytes)
{
    enum mroce_sim_verify verify = cluster->scenario->verify;

    cluster->result->verified = verify == MROCE_SIM_VERIFY_AUTO ? bytes <= MAX_VERIFIED_BYTES
                                                                : verify == MROCE_SIM_VERIFY_ON;
    return cluster->result->verified;
}

/* Measures a real packet, so that no header's size is written down twice. */
double mroce_sim_efficiency(const struct mroce_sim_cluster *cluster, enum mroce_opcode opcode)
{
    const struct mroce_driver_config *device = cluster->nics.config;
    const struct mroce_address address = mroce_address_from_ipv4(&(uint32_t){});
    const struct mroce_endpoints endpoints = {device->encapsulation, .source = address};
    const struct mroce_packet packet = {.opcode = (uint8_t)opcode, .payload_size = device->mtu};
    struct mroce_envelope envelope;
    uint8_t bytes[MROCE_SIM_MAX_FRAME] = {};

    mroce_envelope_prepare(&envelope, &endpoints);
    uint8_t *end = mroce_packet_begin(&packet, bytes) + device->mtu;
    size_t size = envelope.size + mroce_packet_seal(&packet, bytes, end, device->encapsulation);
    return (double)device->mtu / (double)mroce_sim_wire_bytes(size);
}
