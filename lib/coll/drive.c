#include "coll/drive.h"

#include "coll/executor.h"
#include "coll/watch.h"
#include "thread.h"

#include <stdlib.h>

constexpr uint64_t SPIN_NS = 20 * MROCE_MILLISECOND;           /* after which a waiting rank naps */
constexpr uint64_t FAILURE_FLUSH_NS = 200 * MROCE_MILLISECOND; /* for our notices to arrive */
constexpr uint64_t FAREWELL_FLUSH_NS =
    20 * MROCE_MILLISECOND; /* short, as the peer may have left already */

enum {
    IDLE_POLLS_PER_TICK = 64,
    NAP_NS = 100000,
};

struct mroce_request {
    struct mroce_comm *comm;
    struct mroce_request *next;
    struct mroce_call call;
    bool has_begun;
    uint64_t flush_until; /* in steps, after a failure */
    atomic_bool is_done;
    int code;
    char cause[MROCE_CAUSE_SIZE];
};

/* On one thread, blocking */

static void flush(struct mroce_comm *comm, uint64_t patience_ns)
{
    uint64_t deadline = mroce_coll_now() + patience_ns;

    while (!mroce_watch_is_flushed(comm) && mroce_coll_now() < deadline)
        mroce_executor_poll(comm);
}

/* Returns whether the wait has become a long one. */
static bool wait_a_little(struct mroce_comm *comm)
{
    uint64_t now = mroce_coll_now();

    mroce_watch_tick(comm, now);
    if (now - comm->watch.quiet_since < SPIN_NS)
        return false;
    mroce_nap(NAP_NS);
    return true;
}

static int run_call(struct mroce_comm *comm)
{
    unsigned idle_polls = 0;

    mroce_executor_begin(comm);
    while (mroce_executor_is_running(comm)) {
        if (mroce_executor_advance(comm) ||
            (++idle_polls >= IDLE_POLLS_PER_TICK && !wait_a_little(comm)))
            idle_polls = 0;
    }
    if (comm->code) {
        flush(comm, FAILURE_FLUSH_NS);
        mroce_watch_sever(comm);
    }
    return mroce_executor_end(comm);
}

void mroce_drive_farewell(struct mroce_comm *comm)
{
    comm->call = (struct mroce_call){{.kind = MROCE_BARRIER}, .is_farewell = true};
    if (!run_call(comm))
        flush(comm, FAREWELL_FLUSH_NS);
}

int mroce_comm_run(struct mroce_comm *comm, const struct mroce_collective *collective)
{
    struct mroce_request *request;
    int code;

    if (comm->mesh->is_stepped)
        return mroce_coll_fail(EINVAL, "a stepped communicator takes only requests");
    if (atomic_load_explicit(&comm->requests.count, memory_order_acquire)) {
        code = mroce_comm_start(comm, collective, &request);
        return code ? code : mroce_request_wait(request);
    }
    code = mroce_call_init(&comm->call, collective, &comm->topology);
    return code ? code : run_call(comm);
}

/* Requests */

static void finish_first(struct mroce_requests *requests, int code)
{
    pthread_mutex_lock(&requests->lock);
    struct mroce_request *request = requests->first;
    requests->first = request->next;
    request->code = code;
    if (code)
        memcpy(request->cause, mroce_coll_error(), sizeof(request->cause));
    atomic_fetch_sub(&requests->count, 1);
    atomic_store(&request->is_done, true);
    pthread_cond_broadcast(&requests->changed);
    pthread_mutex_unlock(&requests->lock);
}

/* NULL once the communicator is closing. */
static struct mroce_request *await_request(struct mroce_requests *requests)
{
    pthread_mutex_lock(&requests->lock);
    while (!requests->first && !requests->is_closing)
        pthread_cond_wait(&requests->changed, &requests->lock);
    struct mroce_request *request = requests->first;
    pthread_mutex_unlock(&requests->lock);
    return request;
}

static void *serve_requests(void *argument)
{
    struct mroce_comm *comm = argument;

    for (struct mroce_request *request; (request = await_request(&comm->requests));) {
        comm->call = request->call;
        finish_first(&comm->requests, run_call(comm));
    }
    return NULL;
}

static int start_thread(struct mroce_comm *comm)
{
    int code = mroce_thread_start(&comm->requests.thread, "mroce-coll", MROCE_ANY_CORE,
                                  serve_requests, comm);

    comm->requests.has_thread = !code;
    return mroce_coll_check(code, "start a thread");
}

void mroce_drive_stop(struct mroce_comm *comm)
{
    struct mroce_requests *requests = &comm->requests;

    if (!requests->has_thread)
        return;
    pthread_mutex_lock(&requests->lock);
    requests->is_closing = true;
    pthread_cond_broadcast(&requests->changed);
    pthread_mutex_unlock(&requests->lock);
    pthread_join(requests->thread, NULL);
}

int mroce_comm_start(struct mroce_comm *comm, const struct mroce_collective *collective,
                     struct mroce_request **request)
{
    struct mroce_requests *requests = &comm->requests;
    struct mroce_call call;
    int code = mroce_call_init(&call, collective, &comm->topology);

    *request = NULL;
    if (!code && !requests->has_thread && !comm->mesh->is_stepped)
        code = start_thread(comm);
    if (code)
        return code;
    *request = calloc(1, sizeof(**request));
    if (!*request)
        return mroce_coll_cannot("allocate a request");
    (*request)->comm = comm;
    (*request)->call = call;

    pthread_mutex_lock(&requests->lock);
    *(requests->first ? &requests->last->next : &requests->first) = *request;
    requests->last = *request;
    atomic_fetch_add(&requests->count, 1);
    pthread_cond_broadcast(&requests->changed);
    pthread_mutex_unlock(&requests->lock);
    return 0;
}

bool mroce_request_done(const struct mroce_request *request)
{
    return atomic_load(&request->is_done);
}

static void await_done(const struct mroce_request *request)
{
    struct mroce_requests *requests = &request->comm->requests;

    pthread_mutex_lock(&requests->lock);
    while (!mroce_request_done(request))
        pthread_cond_wait(&requests->changed, &requests->lock);
    pthread_mutex_unlock(&requests->lock);
}

int mroce_request_wait(struct mroce_request *request)
{
    if (!mroce_request_done(request)) {
        if (request->comm->mesh->is_stepped)
            return mroce_coll_fail(EINPROGRESS, "the request needs more steps");
        await_done(request);
    }
    int code = request->code;
    if (code)
        mroce_coll_blame("%s", request->cause);
    free(request);
    return code;
}

/* In steps */

/* Returns when the request is next due, or 0 if it is over. */
static uint64_t step_request(struct mroce_comm *comm, struct mroce_request *request, uint64_t now)
{
    if (!request->has_begun) {
        request->has_begun = true;
        comm->call = request->call;
        mroce_executor_begin(comm);
    }
    while (mroce_executor_is_running(comm) && mroce_executor_advance(comm))
        ;
    uint64_t due = mroce_executor_is_running(comm) ? mroce_watch_tick(comm, now) : 0;
    if (!comm->code)
        return due;

    if (!request->flush_until)
        request->flush_until = now + FAILURE_FLUSH_NS;
    while (mroce_executor_poll(comm))
        ;
    if (!mroce_watch_is_flushed(comm) && now < request->flush_until)
        return request->flush_until;
    mroce_watch_sever(comm);
    return 0;
}

uint64_t mroce_comm_step(struct mroce_comm *comm, uint64_t now_ns)
{
    while (comm->mesh->is_stepped && comm->requests.first) {
        uint64_t due = step_request(comm, comm->requests.first, now_ns);

        if (due)
            return due;
        finish_first(&comm->requests, mroce_executor_end(comm));
    }
    return UINT64_MAX;
}
