#include "coll/meeting.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* So that rank 0 gives up first, and can tell the others whom it waited for. */
constexpr uint64_t RELAY_GRACE_NS = 2 * MROCE_SECOND;

uint64_t mroce_meeting_deadline(uint64_t timeout_ns)
{
    uint64_t now = mroce_coll_now();

    return timeout_ns && timeout_ns < UINT64_MAX - now ? now + timeout_ns : UINT64_MAX;
}

bool mroce_meeting_await(int socket, short events, uint64_t deadline)
{
    struct pollfd wanted = {.fd = socket, .events = events};

    for (uint64_t now = mroce_coll_now(); now < deadline; now = mroce_coll_now()) {
        uint64_t left_ms = mroce_divide_up(deadline - now, MROCE_MILLISECOND);

        if (poll(&wanted, 1, (int)MROCE_MIN(left_ms, INT_MAX)) > 0)
            return true;
    }
    return false;
}

/* `events` is POLLIN to read and POLLOUT to write. */
static int transfer(int socket, short events, uint8_t *bytes, size_t size, uint64_t deadline)
{
    while (size) {
        ssize_t moved = events == POLLIN ? recv(socket, bytes, size, MSG_DONTWAIT)
                                         : send(socket, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (moved > 0) {
            bytes += moved;
            size -= (size_t)moved;
        } else if (moved == 0 || (errno != EAGAIN && errno != EINTR)) {
            return ECONNRESET;
        } else if (!mroce_meeting_await(socket, events, deadline)) {
            return ETIMEDOUT;
        }
    }
    return 0;
}

/* A peer that is gone shows at the next receive, after whatever it had to say. */
void mroce_meeting_send(const struct mroce_meeting *meeting, int socket,
                        const struct mroce_memo *memo, const void *payload)
{
    uint64_t deadline = mroce_meeting_deadline(meeting->timeout_ns);
    uint8_t header[MROCE_MEMO_SIZE];

    mroce_memo_encode(memo, header);
    if (transfer(socket, POLLOUT, header, sizeof(header), deadline) ||
        transfer(socket, POLLOUT, (uint8_t *)payload, memo->length, deadline))
        shutdown(socket, SHUT_WR);
}

static int receive_bytes(int socket, unsigned rank, void *bytes, size_t size, uint64_t deadline)
{
    int code = transfer(socket, POLLIN, bytes, size, deadline);

    if (code)
        mroce_coll_blame("rank %u %s", rank, code == ETIMEDOUT ? "does not answer" : "has gone");
    return code;
}

static int receive_failure(int socket, unsigned rank, const struct mroce_memo *memo,
                           uint64_t deadline)
{
    char cause[MROCE_CAUSE_SIZE];
    int code = receive_bytes(socket, rank, cause, memo->length, deadline);

    if (code)
        return code;
    mroce_coll_tame(cause, memo->length + 1);
    return mroce_coll_fail(memo->code, "%s", cause);
}

/* `memo` comes in with the type and the length that are expected. */
int mroce_meeting_receive(int socket, unsigned rank, uint64_t timeout_ns, struct mroce_memo *memo,
                          void *payload)
{
    const struct mroce_memo expected = *memo;
    uint64_t deadline = mroce_meeting_deadline(timeout_ns);
    uint8_t header[MROCE_MEMO_SIZE];

    if (rank == 0 && deadline < UINT64_MAX - RELAY_GRACE_NS)
        deadline += RELAY_GRACE_NS;
    int code = receive_bytes(socket, rank, header, sizeof(header), deadline);
    if (code)
        return code;
    if (!mroce_memo_decode(header, sizeof(header), memo))
        return mroce_coll_fail(EPROTO, "rank %u is another program, or another version", rank);
    if (memo->type == MROCE_MEMO_FAILURE)
        return receive_failure(socket, rank, memo, deadline);
    if (memo->type != expected.type || memo->length != expected.length)
        return mroce_coll_fail(EPROTO, "rank %u runs another command, or another version", rank);
    return receive_bytes(socket, rank, payload, memo->length, deadline);
}

static void send_data(struct mroce_meeting *meeting, unsigned rank, const void *data, size_t bytes)
{
    const struct mroce_memo memo = {MROCE_MEMO_DATA, .length = (uint32_t)bytes};

    mroce_meeting_send(meeting, meeting->sockets[rank], &memo, data);
}

static int receive_data(struct mroce_meeting *meeting, unsigned rank, void *data, size_t bytes)
{
    struct mroce_memo memo = {MROCE_MEMO_DATA, .length = (uint32_t)bytes};

    return mroce_meeting_receive(meeting->sockets[rank], rank, meeting->timeout_ns, &memo, data);
}

void mroce_meeting_init(struct mroce_meeting *meeting, unsigned rank, unsigned size,
                        uint64_t timeout_ns)
{
    meeting->rank = rank;
    meeting->size = size;
    meeting->timeout_ns = timeout_ns;
    for (unsigned i = 0; i < MROCE_COLL_MAX_RANKS; i++)
        meeting->sockets[i] = -1;
}

void mroce_meeting_close(struct mroce_meeting *meeting, int code)
{
    const char *cause = mroce_coll_error();
    const struct mroce_memo failure = {MROCE_MEMO_FAILURE, .code = (uint16_t)code,
                                       .length = (uint32_t)strlen(cause)};

    meeting->timeout_ns = MROCE_MILLISECOND;
    for (unsigned rank = 0; rank < meeting->size; rank++) {
        if (meeting->sockets[rank] < 0)
            continue;
        if (code)
            mroce_meeting_send(meeting, meeting->sockets[rank], &failure, cause);
        close(meeting->sockets[rank]);
        meeting->sockets[rank] = -1;
    }
}

static int collect(struct mroce_meeting *meeting, const void *mine, size_t bytes, uint8_t *all)
{
    int code = 0;

    memcpy(all, mine, bytes);
    for (unsigned rank = 1; rank < meeting->size && !code; rank++)
        code = receive_data(meeting, rank, all + rank * bytes, bytes);
    return code;
}

static int relay(struct mroce_meeting *meeting, unsigned root, const void *mine, size_t bytes)
{
    uint8_t *all = malloc(meeting->size * bytes);

    if (!all)
        return mroce_coll_cannot("relay between ranks");
    int code = collect(meeting, mine, bytes, all);
    if (!code)
        send_data(meeting, root, all, meeting->size * bytes);
    free(all);
    return code;
}

/* Rank `root` gets every rank's `mine` in `all`. */
static int gather(struct mroce_meeting *meeting, unsigned root, const void *mine, size_t bytes,
                  void *all)
{
    if (meeting->rank == 0)
        return root == 0 ? collect(meeting, mine, bytes, all) : relay(meeting, root, mine, bytes);
    send_data(meeting, 0, mine, bytes);
    return meeting->rank == root ? receive_data(meeting, 0, all, meeting->size * bytes) : 0;
}

int mroce_meeting_allgather(struct mroce_meeting *meeting, const void *mine, size_t bytes,
                            void *all)
{
    int code = gather(meeting, 0, mine, bytes, all);

    if (meeting->rank != 0)
        return receive_data(meeting, 0, all, meeting->size * bytes);
    for (unsigned rank = 1; rank < meeting->size && !code; rank++)
        send_data(meeting, rank, all, meeting->size * bytes);
    return code;
}

int mroce_meeting_alltoall(struct mroce_meeting *meeting, const void *mine, size_t bytes,
                           void *theirs)
{
    const uint8_t *blocks = mine;
    int code = 0;

    for (unsigned root = 0; root < meeting->size && !code; root++)
        code = gather(meeting, root, blocks + root * bytes, bytes, theirs);
    return code;
}

int mroce_meeting_barrier(struct mroce_meeting *meeting)
{
    uint8_t all[MROCE_COLL_MAX_RANKS];

    return mroce_meeting_allgather(meeting, "", 1, all);
}
