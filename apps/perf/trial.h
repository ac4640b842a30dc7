/*
 * One rank's part in measuring one size, on QPs and buffers of its own.
 *
 * Each thread is a worker with one CQ. A worker has a stream for each peer, which numbers its
 * messages and deals them over its queues: the tags of its share of the active QPs.
 */
#ifndef MROCE_PERF_TRIAL_H
#define MROCE_PERF_TRIAL_H

#include "coll/device.h"
#include "report.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

enum {
    MROCE_PERF_GAP = 64, /* between the pieces of a scattered buffer */
};

struct mroce_perf_queue {
    struct ibv_qp *qp;
    struct mroce_perf_stream *stream;
    uint32_t messages, replies; /* posted and not yet completed */
};

struct mroce_perf_stream {
    struct mroce_perf_queue *queues;
    uint32_t queue_count, next_queue;
    uint32_t identity, peers_identity; /* with a message's number, they seed its payload */

    uint8_t *sources; /* a slot for each message that we start */
    uint8_t *targets; /* slots that the peer writes or reads */
    uint64_t remote_targets, remote_counter;
    uint32_t rkey;

    uint8_t *busy; /* for each slot, the completions and replies that it still awaits */
    uint32_t next_number, in_flight;
    uint64_t started;   /* in this phase */
    uint64_t posted_at; /* the one message in flight, when timing latency */
};

struct mroce_perf_reply {
    struct mroce_perf_queue *queue;
    const uint8_t *payload;
    uint32_t number;
};

struct mroce_perf_worker {
    alignas(MROCE_CACHE_LINE) struct mroce_perf_trial *trial;
    pthread_t thread;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    struct mroce_perf_stream *streams;
    struct mroce_perf_queue *queues; /* of all its streams, in order */
    uint32_t queue_count;
    struct mroce_perf_queue **by_number; /* the same, sorted for completions from the SRQ */

    uint8_t *receive_slots;
    uint32_t receive_count, receive_slot_count;
    struct mroce_perf_reply *replies; /* a ring of those that wait for room in their queue */
    uint32_t reply_capacity, first_reply, reply_count;

    uint64_t quota, until; /* each stream sends until both are reached */
    uint64_t elapsed_ns, errors, balance;
    struct mroce_histogram latencies;
    int code;
    char cause[MROCE_CAUSE_SIZE];
};

struct mroce_perf_trial {
    /* The caller sets these. */
    const struct mroce_perf_test *test;
    const struct mroce_coll_device *device;
    struct mroce_meeting *meeting;
    uint64_t timeout_ns;
    uint32_t size;
    unsigned neighbours; /* of a sender, the others known to be on this host */

    bool starts, serves; /* messages */
    bool verifies, replies, receives, inlines;
    bool copies_echoes; /* from the receive to the stream's target */
    unsigned peer_count;
    uint32_t depth, queue_depth, receive_depth;
    uint32_t slot_count; /* a power of two; a stream has one more target than this */
    size_t slot_size;

    uint8_t *memory; /* starts with the counter that atomics add to */
    size_t memory_size;
    struct ibv_mr *mr;
    struct ibv_qp **qps; /* by peer, QP and tag */
    struct mroce_perf_worker *workers;

    sem_t finished; /* once for each worker, when it has no more to start */
    atomic_bool stopping;
};

/* Close it either way. */
int mroce_perf_trial_open(struct mroce_perf_trial *trial);
int mroce_perf_trial_run(struct mroce_perf_trial *trial, struct mroce_perf_tally *tally);
void mroce_perf_trial_close(struct mroce_perf_trial *trial);

/* Posts its receives and fills what the peer will read. */
int mroce_perf_worker_prepare(struct mroce_perf_worker *worker);
/* A worker's thread. It sends, and then serves until the trial is `stopping`. */
void *mroce_perf_worker_run(void *argument);
/* What one fetched value of the counter adds to the balance. */
uint64_t mroce_perf_atomic_token(uint64_t value);

#endif
