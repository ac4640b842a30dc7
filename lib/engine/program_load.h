/* Whether the rest of the process is using the CPU, as one of our threads sees it. */
#ifndef MROCE_ENGINE_PROGRAM_LOAD_H
#define MROCE_ENGINE_PROGRAM_LOAD_H

#include <stdint.h>

/* Starts as zeros, and belongs to one thread. */
struct mroce_program_load {
    uint64_t sampled_at;
    int64_t others_ns; /* the CPU time of all other threads then */
    bool busy;
};

/* Cheap to ask often: it takes a new sample only now and then. */
bool mroce_program_is_idle(struct mroce_program_load *load, uint64_t now);

#endif
