/*
 * Prints the nanoseconds that a cache line takes between the first two CPUs that it may run on.
 * Every other figure hangs on this, and a hypervisor can change it at any moment.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

enum {
    WARM_UP = 2000,
    STROKES = 20000,
};

static atomic_uint ball;

static void play(unsigned first, unsigned end)
{
    for (unsigned stroke = first; stroke < end; stroke += 2) {
        while (atomic_load_explicit(&ball, memory_order_acquire) != stroke)
            continue;
        atomic_store_explicit(&ball, stroke + 1, memory_order_release);
    }
}

static void *return_strokes(void *unused)
{
    play(1, WARM_UP + STROKES);
    return unused;
}

static double now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(void)
{
    cpu_set_t allowed;
    cpu_set_t cpus[2] = {};
    pthread_attr_t attributes;
    pthread_t partner;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) || CPU_COUNT(&allowed) < 2) {
        fputs("distance: needs two CPUs\n", stderr);
        return 1;
    }
    for (int cpu = 0, found = 0; found < 2; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            CPU_SET(cpu, &cpus[found++]);
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof(cpus[1]), &cpus[1]);
    if (sched_setaffinity(0, sizeof(cpus[0]), &cpus[0]) ||
        pthread_create(&partner, &attributes, return_strokes, NULL)) {
        fputs("distance: cannot start a thread on each CPU\n", stderr);
        return 1;
    }
    play(0, WARM_UP);
    double start = now_ns();
    play(WARM_UP, WARM_UP + STROKES);
    printf("%.0f\n", (now_ns() - start) / STROKES);
    return pthread_join(partner, NULL);
}
