/* The limit of the default fabric: frames copied and checksummed at both ends, with no protocol. */
#include "cli.h"
#include "end.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum option_key {
    OPTION_SIZE = 256,
    OPTION_WORKING_SET,
    OPTION_DURATION,
    OPTION_CPUS,
    OPTION_ONLY,
};

static const struct argp_option options[] = {
    {"size", OPTION_SIZE, "BYTES", 0, "Payload of each frame (4K)", 0},
    {"working-set", OPTION_WORKING_SET, "BYTES", 0, "Memory that each end cycles through (64K)", 0},
    {"duration", OPTION_DURATION, "TIME", 0, "Of each measurement (200ms)", 0},
    {"cpus", OPTION_CPUS, "A,B", 0, "Where the two ends run (0,1)", 0},
    {"only", OPTION_ONLY, "WHAT", 0, "Measure just one-way, both or latency", 0},
    {},
};

static void parse_cpus(char *text, int cpus[2])
{
    const char *first = strsep(&text, ",");

    cpus[0] = (int)mroce_cli_count("--cpus", first, 0, CPU_SETSIZE - 1);
    cpus[1] = (int)mroce_cli_count("--cpus", text ? text : "", 0, CPU_SETSIZE - 1);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    static const char *const names[] = {"one-way", "both", "latency", NULL};
    static const unsigned phases[] = {1 << PHASE_TO_VHOST | 1 << PHASE_TO_VIRTIO, 1 << PHASE_BOTH,
                                      1 << PHASE_LATENCY};
    struct experiment *experiment = state->input;

    if (key == OPTION_SIZE)
        experiment->size = (uint32_t)mroce_cli_size("--size", text, 1, MROCE_MTU_MAX);
    else if (key == OPTION_WORKING_SET)
        experiment->working_set = mroce_cli_size("--working-set", text, 1, 1ULL << 32);
    else if (key == OPTION_DURATION)
        experiment->duration_ns = mroce_cli_duration_ns("--duration", text, 1000000, 60000000000);
    else if (key == OPTION_CPUS)
        parse_cpus(text, experiment->cpus);
    else if (key == OPTION_ONLY)
        experiment->phases = phases[mroce_cli_choice("--only", text, names)];
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static pid_t start_end(struct experiment *experiment, unsigned side)
{
    char error[MROCE_ERROR_SIZE];
    pid_t child = fork();

    if (child)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* an end spins until the other answers */
    exit(run_end(experiment, side, error) ? EXIT_SUCCESS : mroce_cli_error("%s", error));
}

static bool run_ends(struct experiment *experiment)
{
    int status = 0;

    if (start_end(experiment, 0) < 0 || start_end(experiment, 1) < 0)
        return !mroce_cli_error("cannot fork: %s", strerror(errno));
    while (!status && wait(&status) > 0)
        continue;
    if (WIFSIGNALED(status))
        mroce_cli_error("an end died: %s", strsignal(WTERMSIG(status)));
    return !status;
}

static double rate_in(const struct experiment *experiment, enum phase phase)
{
    return experiment->packets_per_second[phase][0] + experiment->packets_per_second[phase][1];
}

static void add_rate(json_t *report, const char *name, const struct experiment *experiment,
                     double packets_per_second)
{
    json_object_set_new(report, name,
                        json_pack("{sfsf}", "gbps", packets_per_second * experiment->size * 8 / 1e9,
                                  "mpps", packets_per_second / 1e6));
}

static json_t *describe(const struct experiment *experiment)
{
    json_t *report = json_pack("{sisI}", "bytes", (int)experiment->size, "working_set",
                               (json_int_t)experiment->working_set);
    double to_vhost = rate_in(experiment, PHASE_TO_VHOST);
    double to_virtio = rate_in(experiment, PHASE_TO_VIRTIO);

    if (experiment->phases >> PHASE_TO_VHOST & 1) {
        add_rate(report, "to_vhost", experiment, to_vhost);
        add_rate(report, "to_virtio", experiment, to_virtio);
        add_rate(report, "slower", experiment, MROCE_MIN(to_vhost, to_virtio));
    }
    if (experiment->phases >> PHASE_BOTH & 1)
        add_rate(report, "both", experiment, rate_in(experiment, PHASE_BOTH));
    if (experiment->phases >> PHASE_LATENCY & 1)
        json_object_set_new(report, "latency_us", json_real(experiment->latency_ns / 1e3));
    return report;
}

int main(int argc, char **argv)
{
    static const struct argp argp = {
        .options = options,
        .parser = parse_option,
        .doc = "Forwards frames between two processes on the default fabric, with a copy and a "
               "CRC at each end but no protocol. Prints JSON: payload rates in each direction and "
               "in both together, and the median latency one way.",
    };
    struct experiment *experiment =
        mmap(NULL, sizeof(*experiment), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (experiment == MAP_FAILED)
        return mroce_cli_error("out of memory");
    *experiment = (struct experiment){
        .size = 4096,
        .working_set = 65536,
        .duration_ns = 200000000,
        .cpus = {0, 1},
        .phases = (1 << PHASE_COUNT) - 1,
    };
    mroce_cli_parse(&argp, argc, argv, experiment, NULL, false);
    if (experiment->cpus[0] == experiment->cpus[1])
        return mroce_cli_error("--cpus: the ends spin, so each needs a CPU of its own");
    experiment->working_set = MROCE_MAX(experiment->working_set, experiment->size);
    return run_ends(experiment) ? mroce_cli_print_json(describe(experiment)) : EXIT_FAILURE;
}
