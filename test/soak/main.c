/*
 * soak traffic TIME: four workers exchange checked traffic, while all but the first are killed and
 * restarted in turn. soak cycles N: two workers connect, exchange a round and destroy, N times.
 */
#include "link.h"
#include "usage.h"

#include "engine/duration.h"
#include "engine/settings/value.h"

#include <err.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    WORKERS = 4,
    PATIENCE_SECONDS = 30,
    LOOK_EVERY_US = 2000,
    COMPLETIONS_BETWEEN_KILLS = 2000, /* on each end, plus up to as many again */
    WARM_UP_SHARE = 4,
};

/* Shared by all processes. A connection's epoch is the sum of its two workers' lives. */
static struct board {
    _Atomic uint64_t lives[WORKERS];
    _Atomic uint64_t doomed[WORKERS]; /* the last life that was to be killed */
    struct end ends[WORKERS][WORKERS];
} *board;

static pid_t workers[WORKERS];

static uint64_t epoch_of(int a, int b)
{
    return board->lives[a] + board->lives[b];
}

static pid_t fork_worker(void)
{
    fflush(stdout);

    pid_t child = fork();
    require(child >= 0, "cannot fork");
    if (!child)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child;
}

static bool tend(struct link *link, struct ibv_pd *pd, int self, int peer)
{
    uint64_t epoch = epoch_of(self, peer);

    if (link->epoch != epoch) {
        if (link->qp)
            link_close(link);
        link_open(link, pd, epoch);
    }
    if (link->own->finished == epoch || !link_connect(link))
        return false;

    bool progressed = link_step(link, UINT64_MAX);
    if (link->first_error) {
        require(board->doomed[peer] == board->lives[peer], "worker %d: '%s' from living worker %d",
                self, ibv_wc_status_str(link->first_error), peer);
        if (link_is_idle(link))
            link->own->finished = epoch;
    }
    return progressed;
}

/*
 * Addresses decide a link's roles, which differ in what they hold. Worker 0, the one measured, lies
 * between its peers for the whole run. The last worker comes back on a new address each time.
 */
static void choose_address(int self)
{
    static const unsigned places[WORKERS] = {3, 2, 4, 1};
    unsigned run = (unsigned)getppid();
    char address[64];

    snprintf(address, sizeof(address), "fd00:50ac:%x:%x::%x:%x", run >> 16, run & UINT16_MAX,
             places[self], self == WORKERS - 1 ? (uint16_t)board->lives[self] : 0);
    setenv("METAROCE_ADDRESS", address, 1);
}

[[noreturn]] static void work(int self)
{
    choose_address(self);

    struct ibv_pd *pd = open_device();
    struct link links[WORKERS];

    for (int peer = 0; peer < WORKERS; peer++)
        links[peer] = (struct link){&board->ends[self][peer], .peer = &board->ends[peer][self]};
    for (;;) {
        bool progressed = false;

        for (int peer = 0; peer < WORKERS; peer++)
            progressed |= peer != self && tend(&links[peer], pd, self, peer);
        if (!progressed)
            sched_yield();
    }
}

static void start_worker(int worker)
{
    workers[worker] = fork_worker();
    if (!workers[worker])
        work(worker);
}

static void kill_worker(int worker)
{
    int status;

    kill(workers[worker], SIGKILL);
    waitpid(workers[worker], &status, 0);
    require(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL, "worker %d had failed", worker);
}

static void await(const _Atomic uint64_t *value, uint64_t least, const char *what)
{
    time_t deadline = time(NULL) + PATIENCE_SECONDS;

    while (*value < least) {
        int status = 0;
        pid_t ended = waitpid(-1, &status, WNOHANG);

        require(ended <= 0, "process %d ended with status 0x%x", ended, status);
        require(time(NULL) < deadline, "gave up waiting for %s", what);
        usleep(LOOK_EVERY_US);
    }
}

static void await_traffic_everywhere(void)
{
    uint64_t more = COMPLETIONS_BETWEEN_KILLS + (uint64_t)(drand48() * COMPLETIONS_BETWEEN_KILLS);
    uint64_t goals[WORKERS][WORKERS];

    for (int i = 0; i < WORKERS * WORKERS; i++)
        goals[i / WORKERS][i % WORKERS] = board->ends[i / WORKERS][i % WORKERS].completions + more;
    for (int a = 0; a < WORKERS; a++)
        for (int b = 0; b < WORKERS; b++)
            if (a != b)
                await(&board->ends[a][b].completions, goals[a][b], "traffic");
}

static void restart(int victim)
{
    board->doomed[victim] = board->lives[victim];
    kill_worker(victim);
    for (int other = 0; other < WORKERS; other++)
        if (other != victim)
            await(&board->ends[other][victim].finished, epoch_of(other, victim),
                  "an error for every request to the dead");
    board->lives[victim]++;
    start_worker(victim);
}

static void print_totals(void)
{
    uint64_t completions = 0;
    uint64_t bytes = 0;

    for (int i = 0; i < WORKERS * WORKERS; i++) {
        completions += board->ends[i / WORKERS][i % WORKERS].completions;
        bytes += board->ends[i / WORKERS][i % WORKERS].bytes;
    }
    printf("%" PRIu64 " completions and %" PRIu64 " bytes checked\n", completions, bytes);
}

static void soak_traffic(time_t seconds)
{
    time_t start = time(NULL);
    struct usage warm = {};
    unsigned kills = 0;

    for (int worker = 0; worker < WORKERS; worker++)
        board->lives[worker] = 1;
    for (int worker = 0; worker < WORKERS; worker++)
        start_worker(worker);
    await_traffic_everywhere();
    do {
        if (!kills || time(NULL) - start < seconds / WARM_UP_SHARE)
            warm = measure_usage(workers[0]);
        restart(1 + (int)(kills++ % (WORKERS - 1)));
        await_traffic_everywhere();
    } while (time(NULL) - start < seconds);

    struct usage last = measure_usage(workers[0]);
    for (int worker = 0; worker < WORKERS; worker++)
        board->doomed[worker] = board->lives[worker];
    for (int worker = 0; worker < WORKERS; worker++)
        kill_worker(worker);
    printf("%u kills in %ld s; ", kills, (long)(time(NULL) - start));
    print_totals();
    require_flat(warm, last);
}

static void cycle_once(struct link *link, struct ibv_pd *pd, uint64_t epoch)
{
    alarm(PATIENCE_SECONDS);
    link_open(link, pd, epoch);
    while (!link_connect(link))
        sched_yield();
    while (link->own->finished < epoch || link->peer->finished < epoch) {
        if (!link_step(link, 1))
            sched_yield();
        require(!link->first_error, "cycle %" PRIu64 ": %s", epoch,
                ibv_wc_status_str(link->first_error));
        if (link->received && link_is_idle(link))
            link->own->finished = epoch;
    }
    link_close(link);
}

static void soak_cycles(uint64_t count)
{
    pid_t child = fork_worker();
    int self = !child;
    struct link link = {&board->ends[self][!self], .peer = &board->ends[!self][self]};
    struct ibv_pd *pd = open_device();
    struct usage warm = {};
    struct usage last = {};

    /* Measured in the last cycle but one, while the peer is sure to be there. */
    for (uint64_t epoch = 1; epoch <= count; epoch++) {
        if (epoch == count / WARM_UP_SHARE + 1)
            warm = measure_usage(getpid());
        if (epoch == count)
            last = measure_usage(getpid());
        cycle_once(&link, pd, epoch);
    }
    if (child) {
        int status;

        require(waitpid(child, &status, 0) == child && !status, "the peer failed");
        printf("%" PRIu64 " cycles; ", count);
        print_totals();
    }
    require_flat(warm, last);
}

int main(int argc, char **argv)
{
    uint64_t amount;

    board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(board != MAP_FAILED, "cannot share memory");
    if (argc == 3 && !strcmp(argv[1], "traffic") && mroce_parse_duration(argv[2], &amount))
        soak_traffic((time_t)(amount / MROCE_SECOND));
    else if (argc == 3 && !strcmp(argv[1], "cycles") && mroce_parse_count(argv[2], &amount))
        soak_cycles(amount);
    else
        errx(2, "expected 'traffic TIME', such as 20min, or 'cycles COUNT'");
    return EXIT_SUCCESS;
}
