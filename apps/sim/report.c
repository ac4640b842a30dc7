#include "report.h"

#include "../report.h"
#include "engine/settings/value.h"

#include <inttypes.h>
#include <stdio.h>

constexpr double KIB = 1024.0;

/* Over the measurement. */
#define COUNTED(result, field) ((result)->to.field - (result)->from.field)

static void print_spread(const char *label, const struct mroce_sim_spread *spread, double scale,
                         const char *unit)
{
    if (spread->count)
        printf("%-17smin %.1f, median %.1f, 90th %.1f, 99th %.1f, max %.1f %s\n", label,
               spread->min / scale, spread->p50 / scale, spread->p90 / scale, spread->p99 / scale,
               spread->max / scale, unit);
}

static void print_rates(const struct mroce_sim_result *result)
{
    if (result->bus_gbps > 0)
        printf("bus bandwidth    %.1f Gbit/s, %.1f%% of a host's payload rate\n", result->bus_gbps,
               100 * result->goodput_ratio);
    else
        printf("goodput          %.1f Gbit/s, %.1f%% of the bottleneck's payload capacity\n",
               result->goodput_gbps, 100 * result->goodput_ratio);
    printf("fairness         %.4f\n", result->fairness);
    if (result->hint_round_trips >= 0)
        printf("rate hints       within 20%% of the share %.2f round trips after all were heard\n",
               result->hint_round_trips);
}

void mroce_sim_print(const struct mroce_sim_scenario *scenario,
                     const struct mroce_sim_result *result)
{
    char from[MROCE_VALUE_TEXT_SIZE];
    char to[MROCE_VALUE_TEXT_SIZE];

    printf("simulated        %u hosts, seed %" PRIu64 ", measured from %s to %s\n",
           scenario->network.hosts, scenario->seed,
           mroce_format_duration(result->from.time_ns, from),
           mroce_format_duration(result->to.time_ns, to));
    print_rates(result);
    print_spread(scenario->size ? "completion" : "message time", &result->completion_us, 1, "us");
    if (result->ideal_us > 0)
        printf("ideal            %.1f us; the slowest took %.3f times that\n", result->ideal_us,
               result->completion_us.max / result->ideal_us);
    print_spread("deepest queue", &result->queue_bytes, KIB, "KiB");
    printf("data packets     %" PRIu64 " sent, %" PRIu64 " retransmissions (%" PRIu64
           " by timeout)\n",
           COUNTED(result, packets), COUNTED(result, retransmissions), COUNTED(result, timeouts));
    printf("frames           %" PRIu64 " marked, %" PRIu64 " dropped at full buffers, %" PRIu64
           " lost on links\n",
           COUNTED(result, traffic.marks), COUNTED(result, traffic.drops),
           COUNTED(result, traffic.losses));
    printf("payload          %s\n",
           result->verified ? "verified" : "not verified: hosts shared buffers");
    printf("errors           %" PRIu64 "\n", result->errors);
}

static json_t *count(uint64_t value)
{
    return json_integer((json_int_t)value);
}

static json_t *real_if(bool known, double value)
{
    return known ? json_real(value) : json_null();
}

static json_t *spread_json(const struct mroce_sim_spread *spread)
{
    if (!spread->count)
        return json_null();
    return json_pack("{so sf sf sf sf sf}", "count", count(spread->count), "min", spread->min,
                     "p50", spread->p50, "p90", spread->p90, "p99", spread->p99, "max",
                     spread->max);
}

static json_t *counters_json(const struct mroce_device_counters *counters)
{
    json_t *object = mroce_json_device_counters(counters);

    json_object_set_new(object, "cc", json_array());
    for (unsigned i = 0; i < MROCE_CC_COUNTERS; i++)
        json_array_append_new(json_object_get(object, "cc"), count(counters->cc[i]));
    return object;
}

static void append(json_t *columns, const char *name, double value)
{
    if (!json_object_get(columns, name))
        json_object_set_new(columns, name, json_array());
    json_array_append_new(json_object_get(columns, name), json_real(value));
}

static double gbps(uint64_t bytes, const struct mroce_sim_sample *sample)
{
    return (double)bytes * 8 / (double)MROCE_MAX(sample->time_ns - sample[-1].time_ns, 1U);
}

/* Each value covers the time since the sample before. */
static json_t *series_json(const struct mroce_sim_result *result)
{
    json_t *series = json_object();

    for (unsigned i = 1; i < result->sample_count; i++) {
        const struct mroce_sim_sample *now = &result->samples[i];
        const struct mroce_sim_sample *before = now - 1;
        uint64_t bytes = now->bytes - before->bytes;
        double capacity = now->capacity - before->capacity;

        append(series, "time_us", (double)now->time_ns / MROCE_NS_PER_US);
        append(series, "goodput_gbps", gbps(bytes, now));
        append(series, "goodput_ratio", capacity > 0 ? (double)bytes / capacity : 0);
        append(series, "queue_bytes", (double)now->queue);
        append(series, "retransmissions", (double)(now->retransmissions - before->retransmissions));
        append(series, "drops", (double)(now->traffic.drops - before->traffic.drops));
        append(series, "marks", (double)(now->traffic.marks - before->traffic.marks));
    }
    return series;
}

static json_t *watched_json(const struct mroce_sim_result *result, unsigned transfer)
{
    json_t *series = json_object();

    for (unsigned i = 1; i < result->sample_count; i++) {
        const struct mroce_sim_sample *now = &result->samples[i];
        const struct mroce_sim_watch *watch = &now->watched[transfer];

        append(series, "transfer_gbps", gbps(watch->bytes - now[-1].watched[transfer].bytes, now));
        append(series, "qwnd", (double)watch->qwnd);
        append(series, "srtt_us", (double)watch->srtt_ns / MROCE_NS_PER_US);
        append(series, "rate_hint_gbps", (double)watch->rate_hint_gbps);
    }
    return series;
}

json_t *mroce_sim_json(const struct mroce_sim_result *result)
{
    bool has_ideal = result->ideal_us > 0;
    json_t *transfers = json_array();

    for (unsigned i = 0; i < result->watched_count; i++)
        json_array_append_new(transfers, watched_json(result, i));

    const struct {
        const char *name;
        json_t *value;
    } fields[] = {
        {"goodput_ratio", json_real(result->goodput_ratio)},
        {"fairness", json_real(result->fairness)},
        {"errors", count(result->errors)},
        {"simulated", json_true()},
        {"verified", json_boolean(result->verified)},
        {"from_us", mroce_json_microseconds(result->from.time_ns)},
        {"to_us", mroce_json_microseconds(result->to.time_ns)},
        {"goodput_gbps", json_real(result->goodput_gbps)},
        {"bus_gbps", real_if(result->bus_gbps > 0, result->bus_gbps)},
        {"completion_us", spread_json(&result->completion_us)},
        {"ideal_us", real_if(has_ideal, result->ideal_us)},
        {"slowdown", real_if(has_ideal, result->completion_us.max / result->ideal_us)},
        {"hint_round_trips", real_if(result->hint_round_trips >= 0, result->hint_round_trips)},
        {"queue_bytes", spread_json(&result->queue_bytes)},
        {"packets", count(COUNTED(result, packets))},
        {"retransmissions", count(COUNTED(result, retransmissions))},
        {"timeouts", count(COUNTED(result, timeouts))},
        {"marks", count(COUNTED(result, traffic.marks))},
        {"drops", count(COUNTED(result, traffic.drops))},
        {"losses", count(COUNTED(result, traffic.losses))},
        {"counters", counters_json(&result->counters)},
        {"series", series_json(result)},
        {"transfers", transfers},
    };
    json_t *report = json_object();

    for (size_t i = 0; i < MROCE_COUNT_OF(fields); i++)
        json_object_set_new(report, fields[i].name, fields[i].value);
    return report;
}
