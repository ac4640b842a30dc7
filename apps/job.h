/* What `metaroce coll` and `metaroce perf` share: starting ranks, and the options for that. */
#ifndef MROCE_APPS_JOB_H
#define MROCE_APPS_JOB_H

#include "cli.h"
#include "coll/meeting.h"

enum {
    MROCE_JOB_MAX_LOCAL_RANKS = 64,
    MROCE_JOB_MAX_OVERRIDES = 128,
};

struct mroce_job {
    const char *device;
    uint64_t timeout_ns;
    unsigned cpu_count, override_count;
    unsigned cpus[MROCE_JOB_MAX_LOCAL_RANKS];
    struct {
        unsigned rank;
        const char *assignment;
    } overrides[MROCE_JOB_MAX_OVERRIDES];
};

/* As mroce_cli_parse(), with the options that fill `job` beside those of `argp`. */
void mroce_job_parse(struct mroce_job *job, const struct argp *argp, int argc, char **argv,
                     void *input, bool *json);

/* A rank's work. Returns an errno, with its cause in mroce_coll_error(). */
typedef int mroce_rank_fn(struct mroce_meeting *meeting, void *argument);

/* These return an exit status. Neither may be called with a device open. */

/* Runs each rank in a process of its own. */
int mroce_job_fork(const struct mroce_job *job, unsigned ranks, mroce_rank_fn *work,
                   void *argument);
/* Runs one rank in this process. It waits for the others up to `patience_ns`; 0 for ever. */
int mroce_job_join(const struct mroce_job *job, const struct mroce_venue *venue,
                   uint64_t patience_ns, mroce_rank_fn *work, void *argument);

#endif
