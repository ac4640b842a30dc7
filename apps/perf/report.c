#include "report.h"

#include "table.h"

#include <stdlib.h>

enum {
    NS_PER_US = 1000,
};

static void add_tally(struct mroce_perf_tally *sum, const struct mroce_perf_tally *part)
{
    sum->messages += part->messages;
    sum->elapsed_ns = MROCE_MAX(sum->elapsed_ns, part->elapsed_ns);
    sum->errors += part->errors;
    sum->balance += part->balance;
    sum->retransmissions += part->retransmissions;
    mroce_histogram_merge(&sum->latencies, &part->latencies);
}

static double ratio(double dividend, double divisor)
{
    return divisor > 0 ? dividend / divisor : 0;
}

static json_t *shares(const uint64_t *packets, size_t count)
{
    json_t *list = json_array();
    double total = 0;

    while (count && !packets[count - 1])
        count--;
    for (size_t i = 0; i < count; i++)
        total += (double)packets[i];
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_real(ratio((double)packets[i], total)));
    return list;
}

static void add_latencies(json_t *result, const struct mroce_histogram *latencies)
{
    static const struct {
        const char *name;
        double fraction;
    } quantiles[] = {{"p50_us", 0.5}, {"p99_us", 0.99}, {"p999_us", 0.999}, {"max_us", 1}};

    for (size_t i = 0; i < MROCE_COUNT_OF(quantiles); i++)
        json_object_set_new(
            result, quantiles[i].name,
            json_real(mroce_histogram_quantile_ns(latencies, quantiles[i].fraction) / NS_PER_US));
}

static json_t *summarise(const struct mroce_perf_test *test, uint32_t size,
                         const struct mroce_perf_tally *tallies, unsigned ranks)
{
    /* The data of a read leaves the server. */
    const struct mroce_perf_tally *source = &tallies[test->operation == MROCE_PERF_READ ? 0 : 1];
    struct mroce_perf_tally sum = {};
    json_t *senders = json_array();

    for (const struct mroce_perf_tally *tally = tallies; tally < tallies + ranks; tally++) {
        add_tally(&sum, tally);
        if (tally != tallies || test->both)
            json_array_append_new(senders, json_real(ratio(8.0 * size * (double)tally->messages,
                                                           (double)tally->elapsed_ns)));
    }
    double ns = test->latency ? mroce_histogram_quantile_ns(&sum.latencies, 0.5)
                              : ratio((double)sum.elapsed_ns, (double)sum.messages);
    json_t *result =
        json_pack("{sI sI sf sf sf sI sI sI so so so}", "bytes", (json_int_t)size, "messages",
                  (json_int_t)sum.messages, "time_us", ns / NS_PER_US, "gbps",
                  ratio(8.0 * size, ns), "mpps", ratio(NS_PER_US, ns), "errors",
                  (json_int_t)sum.errors + (sum.balance != 0), "retransmissions",
                  (json_int_t)sum.retransmissions, "flows_used", (json_int_t)source->flows_used,
                  "flow_shares", shares(source->flow_packets, MROCE_MAX_FLOWS), "plane_shares",
                  shares(source->plane_packets, MROCE_MAX_PORTS), "sender_gbps", senders);

    if (test->latency)
        add_latencies(result, &sum.latencies);
    return result;
}

static void print_list(const char *title, const json_t *list, double scale, const char *unit)
{
    size_t i;
    json_t *value;

    if (json_array_size(list) < 2)
        return;
    printf("%12s %s:", "", title);
    json_array_foreach (list, i, value)
        printf(" %.1f%s", scale * json_number_value(value), unit);
    putchar('\n');
}

static void print_result(const json_t *result, bool is_first, bool latency)
{
    static const struct mroce_column rates[] = {
        {"bytes", "bytes", 0},      {"messages", "messages", 0},
        {"Gbit/s", "gbps", 2},      {"Mmsg/s", "mpps", 3},
        {"flows", "flows_used", 0}, {"retransmitted", "retransmissions", 0},
        {"errors", "errors", 0},    {}};
    static const struct mroce_column latencies[] = {{"bytes", "bytes", 0},
                                                    {"messages", "messages", 0},
                                                    {"median us", "p50_us", 2},
                                                    {"p99 us", "p99_us", 2},
                                                    {"p99.9 us", "p999_us", 2},
                                                    {"max us", "max_us", 2},
                                                    {"retransmitted", "retransmissions", 0},
                                                    {"errors", "errors", 0},
                                                    {}};

    mroce_table_print(latency ? latencies : rates, result, is_first);
    print_list("flow shares", json_object_get(result, "flow_shares"), 100, "%");
    print_list("plane shares", json_object_get(result, "plane_shares"), 100, "%");
    print_list("Gbit/s by sender", json_object_get(result, "sender_gbps"), 1, "");
    fflush(stdout);
}

int mroce_perf_report_add(struct mroce_perf_report *report, struct mroce_meeting *meeting,
                          uint32_t size, const struct mroce_perf_tally *mine)
{
    struct mroce_perf_tally *tallies = calloc(meeting->size, sizeof(*tallies));

    if (!tallies)
        return mroce_coll_cannot("gather the results");
    int code = mroce_meeting_allgather(meeting, mine, sizeof(*mine), tallies);
    if (!code && report->prints) {
        json_t *result = summarise(report->test, size, tallies, meeting->size);

        if (!report->json)
            print_result(result, !report->results, report->test->latency);
        if (!report->results)
            report->results = json_array();
        report->errors += json_integer_value(json_object_get(result, "errors"));
        json_array_append_new(report->results, result);
    }
    free(tallies);
    return code;
}

int mroce_perf_report_end(struct mroce_perf_report *report, int code)
{
    if (!code && report->prints && report->json)
        mroce_cli_print_json(json_pack("{ss sb sO}", "operation",
                                       mroce_perf_operations[report->test->operation], "verified",
                                       !report->test->no_verify, "results", report->results));
    json_decref(report->results);
    if (!code && report->errors)
        return mroce_coll_fail(EIO, "%ju messages were wrong, lost or repeated", report->errors);
    return code;
}
