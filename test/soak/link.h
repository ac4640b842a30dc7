/* An RC connection between two workers, whose every byte and completion is checked. */
#ifndef MROCE_SOAK_LINK_H
#define MROCE_SOAK_LINK_H

#include <infiniband/verbs.h>
#include <stdatomic.h>

/*
 * One end, in memory that all processes share. Each mark is the latest epoch of the connection to
 * have got that far, so a worker can be killed at any moment.
 */
struct end {
    union ibv_gid gid;
    uint64_t address;
    uint32_t qp_number, key;
    _Atomic uint64_t published, connected, finished;
    _Atomic uint64_t completions, bytes; /* checked, over all epochs */
};

struct link {
    struct end *own, *peer;
    uint64_t epoch;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *region;
    struct buffers *buffers;
    uint64_t posted, completed;     /* rounds, and work requests */
    uint64_t receives, received;    /* posted, and completed */
    enum ibv_wc_status first_error; /* IBV_WC_SUCCESS until there is one */
};

/* Ends the process with a message unless `condition` holds. */
[[gnu::format(printf, 2, 3)]] void require(bool condition, const char *format, ...);

struct ibv_pd *open_device(void);

void link_open(struct link *link, struct ibv_pd *pd, uint64_t epoch);
/* Returns whether both ends are connected. Call it until they are. */
bool link_connect(struct link *link);
/* Posts rounds up to `rounds` in all, and checks what completes. Returns whether anything did. */
bool link_step(struct link *link, uint64_t rounds);
/* Whether every request that was posted has completed. */
bool link_is_idle(const struct link *link);
void link_close(struct link *link);

#endif
