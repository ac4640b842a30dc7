/* Times and checks another library's collectives, and reports as `metaroce coll --json` does. */
#include "library.h"

#include "engine/settings/key.h"

#include <error.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

enum {
    MAX_SIZES = 64,
    WARM_UP_CALLS = 3,
    LEAST_CALLS = 5,
    TARGET_US = 200000,
    VALUE_PERIOD = 1021, /* keeps sums exact in a float */
};

struct plan {
    uint64_t collective;
    uint64_t sizes[MAX_SIZES];
    unsigned size_count;
    uint64_t iterations; /* 0 to fill TARGET_US */
};

static int rank, ranks;

static uint64_t parse(struct mroce_key key, const char *text, const struct argp_state *state)
{
    char error[MROCE_ERROR_SIZE];
    uint64_t value = 0;

    key.size = sizeof(value);
    if (!mroce_key_set(&key, &value, text, error))
        argp_error(state, "%s", error);
    return value;
}

static error_t parse_option(int option, char *text, struct argp_state *state)
{
    static const char *const names[] = {"allreduce", "allgather", "alltoall", NULL};
    const struct mroce_key collective = {"collective", .kind = MROCE_KEY_CHOICE, .choices = names};
    const struct mroce_key size = {"size", .kind = MROCE_KEY_SIZE, .min = 4, .max = 1 << 30};
    const struct mroce_key count = {"iterations", .kind = MROCE_KEY_COUNT, .min = 1, .max = 1e9};
    struct plan *plan = state->input;

    if (option == 'n')
        plan->iterations = parse(count, text, state);
    else if (option == ARGP_KEY_ARG && state->arg_num == 0)
        plan->collective = parse(collective, text, state);
    else if (option == ARGP_KEY_ARG && plan->size_count < MAX_SIZES)
        plan->sizes[plan->size_count++] = parse(size, text, state);
    else if (option == ARGP_KEY_END && !plan->size_count)
        argp_usage(state);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static double now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static float input_of(int owner, size_t index)
{
    return (float)((index + (size_t)owner * 31) % VALUE_PERIOD + 1);
}

static float expected_output(const struct peer_call *call, size_t index)
{
    size_t count = call->count;
    float sum = 0;

    if (call->collective == PEER_ALLGATHER)
        return input_of((int)(index / count), index % count);
    if (call->collective == PEER_ALLTOALL)
        return input_of((int)(index / count), rank * count + index % count);
    for (int owner = 0; owner < ranks; owner++)
        sum += input_of(owner, index);
    return sum;
}

static size_t elements_of(const struct peer_call *call)
{
    return (size_t)call->count * (call->collective == PEER_ALLREDUCE ? 1 : ranks);
}

/* Clears the output and makes the calls. Returns the slowest rank's mean time. */
static double run_checked(const struct peer_call *call, uint64_t calls, double *errors)
{
    size_t wrong = 0;

    memset(call->output, 0, elements_of(call) * sizeof(float));
    peer_max(0);

    double start = now_us();
    for (uint64_t i = 0; i < calls; i++)
        peer_run();
    double time_us = peer_max((now_us() - start) / (double)calls);

    for (size_t i = 0; i < elements_of(call); i++)
        wrong += call->output[i] != expected_output(call, i);
    *errors += peer_max((double)wrong);
    return time_us;
}

static double time_fastest_algorithm(const struct peer_call *call, uint64_t iterations,
                                     double *errors)
{
    double best_us = INFINITY;

    for (unsigned algorithm = 0; peer_prepare(call, algorithm); algorithm++) {
        run_checked(call, 1, errors);

        double estimate_us = run_checked(call, WARM_UP_CALLS, errors);
        uint64_t calls =
            iterations ? iterations : (uint64_t)fmax(LEAST_CALLS, TARGET_US / estimate_us);
        best_us = fmin(best_us, run_checked(call, calls, errors));
    }
    if (isinf(best_us))
        error(EXIT_FAILURE, 0, "the library lacks that collective on this transport");
    return best_us;
}

static json_t *measure(const struct plan *plan, uint64_t size, bool *is_right)
{
    bool reduces = plan->collective == PEER_ALLREDUCE;
    uint64_t count = size / sizeof(float) / (reduces ? 1 : ranks);
    struct peer_call call = {.collective = plan->collective, .count = count ? (int)count : 1};
    size_t bytes = elements_of(&call) * sizeof(float);
    float *input = malloc(bytes);
    double errors = 0;

    call.input = input;
    call.output = malloc(bytes);
    if (!input || !call.output)
        error(EXIT_FAILURE, errno, "%zu bytes", bytes);
    for (size_t i = 0; i < elements_of(&call); i++)
        input[i] = input_of(rank, i);

    double time_us = time_fastest_algorithm(&call, plan->iterations, &errors);
    double gbps = (double)bytes * 8 / time_us / 1e3;
    free(input);
    free(call.output);
    *is_right &= errors == 0;
    return json_pack("{s:I, s:f, s:f, s:f, s:I}", "bytes", (json_int_t)bytes, "time_us", time_us,
                     "gbps", gbps, "bus_gbps", gbps * (reduces ? 2 : 1) * (ranks - 1) / ranks,
                     "errors", (json_int_t)errors);
}

int main(int argc, char **argv)
{
    const struct argp_option options[] = {
        {"iterations", 'n', "N", .doc = "Calls to time (default: 200 ms of them)"}, {}};
    const struct argp_child children[] = {{.argp = &peer_options}, {}};
    const struct argp argp = {options, parse_option, "allreduce|allgather|alltoall SIZE...",
                              "Time and check a float32 collective. SIZE is the larger buffer's.",
                              .children = children};
    struct plan plan = {};
    json_t *results = json_array();
    bool is_right = true;

    argp_parse(&argp, argc, argv, 0, NULL, &plan);
    peer_start(&rank, &ranks);
    for (unsigned i = 0; i < plan.size_count; i++)
        json_array_append_new(results, measure(&plan, plan.sizes[i], &is_right));

    json_t *report = json_pack("{s:o}", "results", results);
    if (rank == 0) {
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
        putchar('\n');
    }
    json_decref(report);
    return peer_finish(is_right ? EXIT_SUCCESS : EXIT_FAILURE);
}
