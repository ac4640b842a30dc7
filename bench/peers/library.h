/* What the benchmark needs of another collective library. A failure there ends the process. */
#ifndef MROCE_PEERS_LIBRARY_H
#define MROCE_PEERS_LIBRARY_H

#include <argp.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum peer_collective {
    PEER_ALLREDUCE,
    PEER_ALLGATHER,
    PEER_ALLTOALL,
};

struct peer_call {
    enum peer_collective collective;
    const float *input;
    float *output;
    int count; /* all the elements for all-reduce, else those of one rank's block */
};

extern const struct argp peer_options;

void peer_start(int *rank, int *ranks);
/* Returns the exit status of the whole job, given this rank's. */
int peer_finish(int status);

/* Sets up the call with the library's nth algorithm. False past the last. */
bool peer_prepare(const struct peer_call *call, unsigned algorithm);
void peer_run(void);

/* The greatest of all ranks' values. It is a barrier too. */
double peer_max(double value);

#ifdef __cplusplus
}
#endif

#endif
