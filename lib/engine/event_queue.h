/*
 * Events behind a descriptor that poll() and O_NONBLOCK work on: a completion channel, or a
 * context's asynchronous events. The descriptor is a semaphore that counts announced events.
 */
#ifndef MROCE_ENGINE_EVENT_QUEUE_H
#define MROCE_ENGINE_EVENT_QUEUE_H

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <sys/queue.h>

/* What events are about. It may be destroyed only once each one delivered is acknowledged. */
struct mroce_event_source {
    uint32_t queued, delivered;
};

struct mroce_event;

struct mroce_event_queue {
    int fd; /* -1 on a stepped engine, where reading never waits */
    pthread_mutex_t mutex;
    TAILQ_HEAD(, mroce_event) events;
    _Atomic uint32_t length;
    _Atomic uint32_t unannounced;
};

/* Returns 0 or an errno. */
int mroce_event_queue_init(struct mroce_event_queue *queue, bool has_descriptor);
void mroce_event_queue_destroy(struct mroce_event_queue *queue);

/*
 * Queues an event, or returns false for lack of memory. `source` may be NULL. The queue cannot be
 * destroyed until the caller has announced or claimed the event.
 */
bool mroce_event_queue_add(struct mroce_event_queue *queue, struct mroce_event_source *source,
                           struct ibv_async_event event);
void mroce_event_queue_announce(struct mroce_event_queue *queue);
/* In place of announcing: takes the oldest event, without a system call. */
bool mroce_event_queue_claim(struct mroce_event_queue *queue, struct ibv_async_event *event);

/* Takes the oldest event, waiting as read() would. Returns 0, or -1 with errno. */
int mroce_event_queue_read(struct mroce_event_queue *queue, struct ibv_async_event *event);
/* Drops a source's queued events, and returns how many were ever delivered. */
uint32_t mroce_event_queue_withdraw(struct mroce_event_queue *queue,
                                    struct mroce_event_source *source);

static inline bool mroce_event_queue_is_empty(const struct mroce_event_queue *queue)
{
    return atomic_load_explicit(&queue->length, memory_order_relaxed) == 0;
}

/* The fields in which Verbs counts an object's acknowledged events. */
struct mroce_acknowledgements {
    pthread_mutex_t *mutex;
    pthread_cond_t *cond;
    uint32_t *count;
};

#define MROCE_ACKNOWLEDGEMENTS(object, field)                                                      \
    ((struct mroce_acknowledgements){&(object)->mutex, &(object)->cond, &(object)->field})

void mroce_acknowledge(struct mroce_acknowledgements acknowledgements, unsigned count);
void mroce_await_acknowledgements(struct mroce_acknowledgements acknowledgements,
                                  uint32_t delivered);

#endif
