/* `metaroce coll`: times a collective at each size, and checks its results. */
#include "coll/join.h"
#include "coll/kinds.h"
#include "coll/launcher.h"
#include "job.h"
#include "reference.h"
#include "sizes.h"
#include "table.h"

constexpr uint64_t MAX_SIZE = UINT64_C(1) << 40;
constexpr uint64_t DEFAULT_DURATION_NS = 200 * MROCE_MILLISECOND;

enum {
    OPTION_RANKS = 0x100,
    OPTION_SIZE,
    OPTION_TYPE,
    OPTION_OP,
    OPTION_ALGORITHM,
    OPTION_ROOT,
    OPTION_IN_PLACE,
    OPTION_ITERATIONS,
    OPTION_DURATION,
    OPTION_GROUP_SIZE,
    OPTION_PLAIN_RC,
    OPTION_REGISTER,
    MIN_ITERATIONS = 5,
    WARM_UP_SHARE = 4, /* of the duration */
    MAX_NAMES = 16,
};

struct command {
    struct mroce_job job;
    struct mroce_collective collective;
    struct mroce_sizes sizes;
    unsigned ranks, group_size;
    uint64_t iterations, duration_ns;
    bool has_kind, in_place, plain_rc, registers, json;
};

static const struct argp_option options[] = {
    {"ranks", OPTION_RANKS, "N", .doc = "Start this many local ranks (2, unless under a launcher)"},
    {"size", OPTION_SIZE, "SIZES", .doc = "Bytes in the larger buffer, as 1000,8:64M (8:1M)"},
    {"type", OPTION_TYPE, "TYPE",
     .doc = "float32 (the default), float64, float16, bfloat16, int32, int64 or uint8"},
    {"op", OPTION_OP, "OP", .doc = "sum (the default), product, min, max or average"},
    {"algorithm", OPTION_ALGORITHM, "NAME",
     .doc = "auto (the default), direct, doubling, ring, halving or two-level"},
    {"root", OPTION_ROOT, "RANK", .doc = "The root of a broadcast or a reduce (0)"},
    {"in-place", OPTION_IN_PLACE, .doc = "Use one buffer for input and output"},
    {"duration", OPTION_DURATION, "TIME", .doc = "Time each size for about this long (200ms)"},
    {"iterations", OPTION_ITERATIONS, "N", .doc = "Or for this many calls"},
    {"group-size", OPTION_GROUP_SIZE, "N", .doc = "Each N ranks are a rack (each host is a group)"},
    {"plain-rc", OPTION_PLAIN_RC, .doc = "Use RC QPs without tags, as on RoCEv2"},
    {"register", OPTION_REGISTER, .doc = "Register the buffers once, beforehand"},
    {},
};

static unsigned choose(const char *what, const char *text, const char *(*name_of)(unsigned))
{
    const char *names[MAX_NAMES] = {};

    for (unsigned i = 0; name_of(i); i++)
        names[i] = name_of(i);
    return mroce_cli_choice(what, text, names);
}

static bool parse_collective(struct mroce_collective *collective, int option, const char *argument)
{
    if (option == OPTION_TYPE)
        collective->type = choose("--type", argument, mroce_datatype_name);
    else if (option == OPTION_OP)
        collective->reduction = choose("--op", argument, mroce_reduction_name);
    else if (option == OPTION_ALGORITHM)
        collective->algorithm = choose("--algorithm", argument, mroce_algorithm_name);
    else if (option == OPTION_ROOT)
        collective->root = mroce_cli_count("--root", argument, 0, MROCE_COLL_MAX_RANKS - 1);
    else
        return false;
    return true;
}

static void finish_parsing(struct command *command, struct argp_state *state)
{
    char default_sizes[] = "8:1M";

    if (!command->has_kind)
        argp_error(state, "name a collective, such as allreduce");
    if (!command->sizes.count)
        mroce_sizes_parse(&command->sizes, default_sizes, 0, MAX_SIZE);
    if (command->collective.kind == MROCE_BARRIER)
        command->sizes = (struct mroce_sizes){.count = 1};
    if (!command->ranks && !mroce_launcher_is_present())
        command->ranks = 2;
}

static error_t parse_option(int option, char *argument, struct argp_state *state)
{
    struct command *command = state->input;

    switch (option) {
    case OPTION_RANKS:
        command->ranks = mroce_cli_count("--ranks", argument, 1, MROCE_JOB_MAX_LOCAL_RANKS);
        return 0;
    case OPTION_SIZE:
        mroce_sizes_parse(&command->sizes, argument, 0, MAX_SIZE);
        return 0;
    case OPTION_ITERATIONS:
        command->iterations = mroce_cli_count("--iterations", argument, 1, UINT32_MAX);
        return 0;
    case OPTION_DURATION:
        command->duration_ns =
            mroce_cli_duration_ns("--duration", argument, MROCE_MILLISECOND, 86400 * MROCE_SECOND);
        return 0;
    case OPTION_GROUP_SIZE:
        command->group_size = mroce_cli_count("--group-size", argument, 1, MROCE_COLL_MAX_RANKS);
        return 0;
    case OPTION_IN_PLACE:
        command->in_place = true;
        return 0;
    case OPTION_PLAIN_RC:
        command->plain_rc = true;
        return 0;
    case OPTION_REGISTER:
        command->registers = true;
        return 0;
    case ARGP_KEY_ARG:
        if (command->has_kind)
            return ARGP_ERR_UNKNOWN;
        command->collective.kind = choose("the collective", argument, mroce_collective_name);
        command->has_kind = true;
        return 0;
    case ARGP_KEY_END:
        finish_parsing(command, state);
        return 0;
    default:
        return parse_collective(&command->collective, option, argument) ? 0 : ARGP_ERR_UNKNOWN;
    }
}

/* Runs the collective on fresh input, and adds the wrong elements of all ranks to `errors`. */
static int verify(struct mroce_comm *comm, struct mroce_workload *workload, int64_t *errors)
{
    workload->seed++;
    mroce_workload_fill(workload);
    int code = mroce_comm_run(comm, &workload->collective);
    if (code)
        return code;
    int64_t wrong = (int64_t)mroce_workload_check(workload);
    code = mroce_allreduce(comm, &wrong, &wrong, 1, MROCE_INT64, MROCE_SUM);
    *errors += wrong;
    return code;
}

/* Sets `ns` to what the slowest rank took for all the calls. */
static int time_calls(struct mroce_comm *comm, const struct mroce_collective *collective,
                      uint64_t calls, double *ns)
{
    int code = mroce_barrier(comm);
    uint64_t began = mroce_coll_now();

    for (uint64_t i = 0; i < calls && !code; i++)
        code = mroce_comm_run(comm, collective);
    *ns = (double)(mroce_coll_now() - began);
    return code ? code : mroce_allreduce(comm, ns, ns, 1, MROCE_FLOAT64, MROCE_MAXIMUM);
}

/* Warms up with ever more calls, to learn how many fill the duration. */
static int count_calls(struct mroce_comm *comm, const struct mroce_collective *collective,
                       uint64_t duration_ns, uint64_t *calls)
{
    for (uint64_t tried = 1;; tried *= 2) {
        double ns;
        int code = time_calls(comm, collective, tried, &ns);

        if (code || ns * WARM_UP_SHARE >= (double)duration_ns) {
            *calls = MROCE_MAX((double)tried * (double)duration_ns / ns, MIN_ITERATIONS);
            return code;
        }
    }
}

static int measure(const struct command *command, struct mroce_comm *comm,
                   struct mroce_workload *workload, size_t bytes, json_t **result)
{
    const struct mroce_collective *collective = &workload->collective;
    uint64_t calls = command->iterations;
    int64_t errors = 0;
    double ns = 0;
    int code = verify(comm, workload, &errors);

    if (!code && !calls)
        code = count_calls(comm, collective, command->duration_ns, &calls);
    if (!code)
        code = time_calls(comm, collective, calls, &ns);
    if (code || (code = verify(comm, workload, &errors)))
        return code;

    double gbps = 8.0 * (double)bytes * (double)calls / ns;
    *result = json_pack("{sI sI ss sI sf sf sf sI}", "bytes", (json_int_t)bytes, "count",
                        (json_int_t)collective->count, "algorithm",
                        mroce_algorithm_name(mroce_comm_choose(comm, collective)), "iterations",
                        (json_int_t)calls, "time_us", ns / (double)calls / 1000, "gbps", gbps,
                        "bus_gbps", gbps * mroce_bus_factor(collective->kind, workload->size),
                        "errors", (json_int_t)errors);
    return 0;
}

/* A size is cut down to whole elements for each rank, but never to none. */
static int measure_size(const struct command *command, struct mroce_comm *comm, uint64_t size,
                        json_t **result)
{
    struct mroce_workload workload = {command->collective, mroce_comm_rank(comm),
                                      mroce_comm_size(comm), .in_place = command->in_place,
                                      .neighbours = command->ranks ? command->ranks - 1 : 0};
    enum mroce_collective_kind kind = command->collective.kind;
    size_t unit = mroce_datatype_size(command->collective.type) *
                  (mroce_kind_has_blocks(kind) || kind == MROCE_ALLTOALLV ? workload.size : 1);

    workload.collective.count = size ? MROCE_MAX(size / unit, 1) : 0;
    int code = mroce_workload_open(&workload);
    if (!code && command->registers)
        code = mroce_comm_register(comm, workload.memory, workload.memory_size);
    if (!code)
        code = measure(command, comm, &workload, workload.collective.count * unit, result);
    if (!code && command->registers)
        code = mroce_comm_deregister(comm, workload.memory);
    mroce_workload_close(&workload);
    return code;
}

static int measure_all(const struct command *command, struct mroce_comm *comm, json_t *results)
{
    static const struct mroce_column columns[] = {
        {"bytes", "bytes", 0},           {"count", "count", 0},
        {"algorithm", "algorithm", 0},   {"time us", "time_us", 2},
        {"algorithm Gbit/s", "gbps", 2}, {"bus Gbit/s", "bus_gbps", 2},
        {"errors", "errors", 0},         {}};
    const struct mroce_collective *collective = &command->collective;
    bool prints = mroce_comm_rank(comm) == 0;
    json_int_t errors = 0;

    for (unsigned i = 0; i < command->sizes.count; i++) {
        json_t *result = NULL;
        int code = measure_size(command, comm, command->sizes.at[i], &result);

        json_array_append_new(results, result);
        if (code)
            return code;
        errors += json_integer_value(json_object_get(result, "errors"));
        if (prints && !command->json)
            mroce_table_print(columns, result, i == 0);
    }
    if (prints && command->json)
        mroce_cli_print_json(json_pack("{ss si ss sO}", "collective",
                                       mroce_collective_name(collective->kind), "ranks",
                                       (int)mroce_comm_size(comm), "type",
                                       mroce_datatype_name(collective->type), "results", results));
    return errors ? mroce_coll_fail(EIO, "%lld elements were wrong", errors) : 0;
}

static int run_rank(struct mroce_meeting *meeting, void *argument)
{
    const struct command *command = argument;
    const struct mroce_comm_config config = {
        .device = command->job.device,
        .group = command->group_size ? 1 + meeting->rank / command->group_size : 0,
        .timeout_ns = command->job.timeout_ns,
        .plain_rc = command->plain_rc,
    };
    json_t *results = json_array();
    struct mroce_comm *comm;
    int code = mroce_comm_join_meeting(meeting, config, &comm);

    if (!code)
        code = measure_all(command, comm, results);
    mroce_comm_destroy(comm);
    json_decref(results);
    return code;
}

int mroce_coll_main(int argc, char **argv)
{
    const struct argp argp = {options, parse_option, "COLLECTIVE",
                              .doc =
                                  "Measure and verify a collective: allreduce, reduce-scatter, "
                                  "allgather, alltoall, alltoallv, broadcast, reduce or barrier."};
    struct command command = {.duration_ns = DEFAULT_DURATION_NS};
    struct mroce_venue venue;

    mroce_job_parse(&command.job, &argp, argc, argv, &command, &command.json);
    if (command.ranks)
        return mroce_job_fork(&command.job, command.ranks, run_rank, &command);
    if (mroce_launcher_venue(&venue))
        return mroce_cli_error("%s", mroce_coll_error());
    return mroce_job_join(&command.job, &venue, command.job.timeout_ns, run_rank, &command);
}
