/*
 * Keeps the progress thread off the core of a program that spins on memory.
 *
 * With no core idle, the scheduler tends to wake the thread where its program spins. That takes an
 * interrupt between cores, and the program cannot see its data until the thread sleeps again. On
 * any other core, above all the sender's, neither need happen.
 */
#ifndef MROCE_ENGINE_PLACEMENT_H
#define MROCE_ENGINE_PLACEMENT_H

#include <sched.h>

/* Starts as zeros, and belongs to one thread, whose affinity alone it changes. */
struct mroce_placement {
    unsigned collisions;
    bool is_narrowed;
    cpu_set_t allowed; /* before it was narrowed */
};

/* The thread has woken for a short message while its program was running on `core`. */
void mroce_placement_avoid(struct mroce_placement *placement, int core);
/* The thread has other work, for which any core may be best. */
void mroce_placement_release(struct mroce_placement *placement);

#endif
