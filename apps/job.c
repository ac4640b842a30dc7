#include "job.h"

#include "engine/settings.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr uint64_t DEFAULT_TIMEOUT_NS = 30 * MROCE_SECOND;
constexpr uint64_t MAX_TIMEOUT_NS = 86400 * MROCE_SECOND;

enum {
    OPTION_CPUS = 0x200,
    OPTION_DEVICE,
    OPTION_SET_ON,
    OPTION_TIMEOUT,
};

struct inputs {
    struct mroce_job *job;
    void *command;
};

static void parse_cpus(struct mroce_job *job, char *list, struct argp_state *state)
{
    for (job->cpu_count = 0; list;) {
        if (job->cpu_count == MROCE_COUNT_OF(job->cpus))
            argp_error(state, "--cpus takes at most %zu CPUs", MROCE_COUNT_OF(job->cpus));
        job->cpus[job->cpu_count++] =
            (unsigned)mroce_cli_count("--cpus", strsep(&list, ","), 0, CPU_SETSIZE - 1);
    }
}

static void parse_override(struct mroce_job *job, char *text, struct argp_state *state)
{
    const char *rank = strsep(&text, ":");

    if (!text)
        argp_error(state, "--set-on takes RANK:KEY=VALUE");
    if (job->override_count == MROCE_JOB_MAX_OVERRIDES)
        argp_error(state, "--set-on may be given at most %d times", MROCE_JOB_MAX_OVERRIDES);
    job->overrides[job->override_count].rank =
        (unsigned)mroce_cli_count("the rank of --set-on", rank, 0, MROCE_COLL_MAX_RANKS - 1);
    job->overrides[job->override_count++].assignment = text;
}

static error_t parse_option(int option, char *argument, struct argp_state *state)
{
    const struct inputs *inputs = state->input;
    struct mroce_job *job = inputs->job;

    switch (option) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = inputs->command;
        return 0;
    case OPTION_CPUS:
        parse_cpus(job, argument, state);
        return 0;
    case OPTION_DEVICE:
        job->device = argument;
        return 0;
    case OPTION_SET_ON:
        parse_override(job, argument, state);
        return 0;
    case OPTION_TIMEOUT:
        job->timeout_ns =
            mroce_cli_duration_ns("--timeout", argument, MROCE_MILLISECOND, MAX_TIMEOUT_NS);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option options[] = {
    {"cpus", OPTION_CPUS, "LIST", .doc = "Pin the ranks to these CPUs in turn, as 0,1"},
    {"device", OPTION_DEVICE, "NAME", .doc = "Use this Verbs device (the first)"},
    {"set-on", OPTION_SET_ON, "RANK:KEY=VALUE", .doc = "Change a setting for one rank"},
    {"timeout", OPTION_TIMEOUT, "TIME", .doc = "Give up on a missing or silent rank (30s)"},
    {},
};

void mroce_job_parse(struct mroce_job *job, const struct argp *argp, int argc, char **argv,
                     void *input, bool *json)
{
    const struct argp_child children[] = {{.argp = argp}, {}};
    const struct argp shared = {options, parse_option, .children = children};

    *job = (struct mroce_job){.timeout_ns = DEFAULT_TIMEOUT_NS};
    mroce_cli_parse(&shared, argc, argv, &(struct inputs){job, input}, json, true);
}

static int pin(unsigned cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof(set), &set))
        return mroce_coll_fail(EINVAL, "CPU %u is not available", cpu);
    return 0;
}

static int settle(const struct mroce_job *job, const struct mroce_meeting *meeting)
{
    char error[MROCE_ERROR_SIZE];

    for (unsigned i = 0; i < job->override_count; i++) {
        if (job->overrides[i].rank >= meeting->size)
            return mroce_coll_fail(EINVAL, "--set-on: there is no rank %u", job->overrides[i].rank);
        if (job->overrides[i].rank == meeting->rank &&
            !mroce_settings_export(job->overrides[i].assignment, error))
            return mroce_coll_fail(EINVAL, "%s", error);
    }
    return job->cpu_count ? pin(job->cpus[meeting->rank % job->cpu_count]) : 0;
}

static int leave(struct mroce_meeting *meeting, int code)
{
    if (code && meeting->rank == MROCE_ANY_RANK)
        mroce_cli_error("%s", mroce_coll_error());
    else if (code)
        mroce_cli_error("rank %u: %s", meeting->rank, mroce_coll_error());
    mroce_meeting_close(meeting, code);
    return code ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run_rank(const struct mroce_job *job, struct mroce_meeting *meeting, mroce_rank_fn *work,
                    void *argument)
{
    int code = settle(job, meeting);

    meeting->timeout_ns = job->timeout_ns;
    if (!code)
        code = work(meeting, argument);
    if (!code && (fflush(stdout) || ferror(stdout)))
        code = mroce_coll_fail(EIO, "cannot write the report");
    return leave(meeting, code);
}

int mroce_job_join(const struct mroce_job *job, const struct mroce_venue *venue,
                   uint64_t patience_ns, mroce_rank_fn *work, void *argument)
{
    struct mroce_meeting meeting;
    int code = mroce_meeting_open(&meeting, venue, patience_ns);

    return code ? leave(&meeting, code) : run_rank(job, &meeting, work, argument);
}

/* Starts a rank, and gives `hub`, which is to be rank 0's, a socket to it. */
static pid_t fork_rank(const struct mroce_job *job, struct mroce_meeting *hub, unsigned rank,
                       mroce_rank_fn *work, void *argument)
{
    pid_t parent = getpid();
    int pair[2] = {-1, -1};

    if (rank && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
        return -1;
    hub->sockets[rank] = pair[0];
    pid_t child = fork();
    if (child) {
        if (rank)
            close(pair[1]);
        return child;
    }
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
        _exit(EXIT_FAILURE);
    if (rank) {
        mroce_meeting_close(hub, 0);
        hub->rank = rank;
        hub->sockets[0] = pair[1];
    }
    exit(run_rank(job, hub, work, argument));
}

static void kill_all(const pid_t *children, unsigned ranks)
{
    for (unsigned rank = 0; rank < ranks; rank++)
        if (children[rank] > 0)
            kill(children[rank], SIGKILL);
}

/* Ranks notice each other's failures by themselves, but one that is stopped never will. */
static int reap(pid_t *children, unsigned ranks)
{
    int result = EXIT_SUCCESS;
    int status;

    for (pid_t child; (child = wait(&status)) > 0;) {
        unsigned rank = 0;

        while (rank < ranks && children[rank] != child)
            rank++;
        if (rank == ranks)
            continue;
        children[rank] = 0;
        if (status == 0 || result != EXIT_SUCCESS)
            continue;
        if (WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE)
            mroce_cli_error("rank %u: %s", rank, strsignal(WTERMSIG(status)));
        kill_all(children, ranks);
        result = EXIT_FAILURE;
    }
    return result;
}

static bool may_differ_by_rank(const struct mroce_job *job)
{
    static const char *const keys[] = {"driver=", "device=", "planes=", "address="};

    for (unsigned i = 0; i < job->override_count; i++)
        for (size_t k = 0; k < MROCE_COUNT_OF(keys); k++)
            if (!strncmp(job->overrides[i].assignment, keys[k], strlen(keys[k])))
                return true;
    return false;
}

/* The planes that every rank has on the default fabric; 0 if that is not known to be in use. */
static unsigned count_fabric_planes(const struct mroce_job *job)
{
    char error[MROCE_ERROR_SIZE];
    struct mroce_settings *devices;
    unsigned count, i = 0;

    if (may_differ_by_rank(job) || !mroce_settings_load(&devices, &count, error))
        return 0;
    while (i < count && job->device && strcmp(devices[i].name, job->device) != 0)
        i++;
    unsigned planes =
        i < count && devices[i].driver == MROCE_DRIVER_VDEV ? devices[i].network.port_count : 0;
    free(devices);
    return planes;
}

int mroce_job_fork(const struct mroce_job *job, unsigned ranks, mroce_rank_fn *work, void *argument)
{
    pid_t children[MROCE_JOB_MAX_LOCAL_RANKS] = {};
    struct mroce_meeting hub;
    int result = EXIT_SUCCESS;

    unsigned planes = count_fabric_planes(job);
    if ((ranks - 1) * planes > MROCE_FABRIC_LINKS)
        return mroce_cli_error("the default fabric connects at most %u ranks, as each has %d "
                               "links, one for each peer and plane; for more, use --set driver=udp "
                               "and give each an address with --set-on RANK:address=127.0.0.N",
                               MROCE_FABRIC_LINKS / planes + 1, MROCE_FABRIC_LINKS);
    signal(SIGCHLD, SIG_DFL); /* if our parent left it ignored, statuses would be lost */
    mroce_meeting_init(&hub, 0, ranks, 0);
    for (unsigned rank = ranks; rank-- > 0 && result == EXIT_SUCCESS;) {
        children[rank] = fork_rank(job, &hub, rank, work, argument);
        if (children[rank] < 0) {
            result = mroce_cli_error("cannot start rank %u: %s", rank, strerror(errno));
            kill_all(children, ranks);
        }
    }
    mroce_meeting_close(&hub, 0);
    return reap(children, ranks) ? EXIT_FAILURE : result;
}
