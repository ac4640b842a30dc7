/* Opens a meeting over TCP. */
#include "coll/meeting.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum {
    RETRY_MS = 20,
    SILENCE_S = 10, /* before a host that may have vanished is probed, and between probes */
    PROBES = 3,
};

static void set_option(int socket, int level, int option, int value)
{
    setsockopt(socket, level, option, &value, sizeof(value));
}

static int open_socket(const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return fd;
    /* Accepted sockets inherit these. */
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, SILENCE_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, SILENCE_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, PROBES);
    return fd;
}

static int listen_at(int fd, const struct addrinfo *address, uint64_t)
{
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    /* A stranger that connects and says nothing must not hold up the ranks behind it. */
    set_option(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, SILENCE_S);
    if (bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, MROCE_COLL_MAX_RANKS))
        return errno;
    return 0;
}

static int connect_to(int fd, const struct addrinfo *address, uint64_t deadline)
{
    int code = 0;
    socklen_t size = sizeof(code);

    if (connect(fd, address->ai_addr, address->ai_addrlen) && errno != EINPROGRESS)
        return errno;
    if (!mroce_meeting_await(fd, POLLOUT, deadline))
        return ETIMEDOUT;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &size);
    return code;
}

/* Sets `fd` to a socket for the first address on which `use` succeeds. */
static int try_each(const struct addrinfo *address,
                    int (*use)(int fd, const struct addrinfo *address, uint64_t deadline),
                    uint64_t deadline, int *fd)
{
    int code = EADDRNOTAVAIL;

    for (; address; address = address->ai_next) {
        int candidate = open_socket(address);

        code = candidate < 0 ? errno : use(candidate, address, deadline);
        if (!code) {
            *fd = candidate;
            break;
        }
        if (candidate >= 0)
            close(candidate);
    }
    return code;
}

static unsigned first_absent(const struct mroce_meeting *meeting)
{
    unsigned rank = 1;

    while (rank < meeting->size && meeting->sockets[rank] >= 0)
        rank++;
    return rank;
}

static int seat(struct mroce_meeting *meeting, const struct mroce_memo *hello, int fd)
{
    unsigned rank = hello->rank == MROCE_ANY_RANK ? first_absent(meeting) : hello->rank;

    if (hello->size && hello->size != meeting->size)
        return mroce_coll_fail(EINVAL, "rank %u expects %u ranks, and rank 0 expects %u", rank,
                               hello->size, meeting->size);
    if (meeting->sockets[rank] >= 0)
        return mroce_coll_fail(EINVAL, "two processes claim to be rank %u", rank);
    meeting->sockets[rank] = fd;
    return 0;
}

static void turn_away(int fd, int code)
{
    struct mroce_meeting aside;

    mroce_meeting_init(&aside, 0, 2, 0);
    aside.sockets[1] = fd;
    mroce_meeting_close(&aside, code);
}

static int admit(struct mroce_meeting *meeting, int listener)
{
    struct mroce_memo hello = {.type = MROCE_MEMO_HELLO};
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

    if (fd < 0)
        return errno == EAGAIN || errno == ECONNABORTED ? 0 : mroce_coll_cannot("accept a rank");
    if (mroce_meeting_receive(fd, MROCE_ANY_RANK, MROCE_SECOND, &hello, NULL)) {
        close(fd); /* not one of us */
        return 0;
    }
    int code = seat(meeting, &hello, fd);
    if (code)
        turn_away(fd, code);
    return code;
}

static int admit_all(struct mroce_meeting *meeting, int listener, uint64_t deadline)
{
    while (first_absent(meeting) < meeting->size) {
        if (!mroce_meeting_await(listener, POLLIN, deadline))
            return mroce_coll_fail(ETIMEDOUT, "rank %u of %u did not join within %g s",
                                   first_absent(meeting), meeting->size,
                                   (double)meeting->timeout_ns / MROCE_SECOND);
        int code = admit(meeting, listener);
        if (code)
            return code;
    }
    return 0;
}

static int host(struct mroce_meeting *meeting, const struct mroce_venue *venue,
                const struct addrinfo *addresses, uint64_t deadline)
{
    int listener = -1;
    int code = try_each(addresses, listen_at, deadline, &listener);

    if (code)
        return mroce_coll_fail(code, "cannot listen on %s port %u: %s", venue->host, venue->port,
                               strerror(code));
    code = admit_all(meeting, listener, deadline);
    close(listener);
    for (unsigned rank = 1; rank < meeting->size && !code; rank++) {
        const struct mroce_memo welcome = {MROCE_MEMO_WELCOME, .rank = (uint16_t)rank,
                                           .size = (uint16_t)meeting->size};
        mroce_meeting_send(meeting, meeting->sockets[rank], &welcome, NULL);
    }
    return code;
}

static int visit(struct mroce_meeting *meeting, const struct mroce_venue *venue,
                 const struct addrinfo *addresses, uint64_t deadline)
{
    struct mroce_memo memo = {MROCE_MEMO_HELLO, .rank = (uint16_t)venue->rank,
                              .size = (uint16_t)venue->size};
    int code;

    while ((code = try_each(addresses, connect_to, deadline, &meeting->sockets[0]))) {
        if (mroce_coll_now() + 2 * MROCE_MILLISECOND * RETRY_MS >= deadline)
            return mroce_coll_fail(ETIMEDOUT, "cannot reach rank 0 at %s port %u: %s", venue->host,
                                   venue->port, strerror(code));
        poll(NULL, 0, RETRY_MS);
    }
    mroce_meeting_send(meeting, meeting->sockets[0], &memo, NULL);
    memo.type = MROCE_MEMO_WELCOME;
    code = mroce_meeting_receive(meeting->sockets[0], 0, meeting->timeout_ns, &memo, NULL);
    if (code)
        return code;
    if (venue->size && (memo.rank != venue->rank || memo.size != venue->size))
        return mroce_coll_fail(EPROTO, "rank 0 took rank %u for rank %u", venue->rank, memo.rank);
    meeting->rank = memo.rank;
    meeting->size = memo.size;
    return 0;
}

int mroce_meeting_open(struct mroce_meeting *meeting, const struct mroce_venue *venue,
                       uint64_t timeout_ns)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses;
    char port[sizeof("65535")];

    mroce_meeting_init(meeting, venue->rank, MROCE_MAX(venue->size, 1), timeout_ns);
    if (venue->size == 1)
        return 0;
    snprintf(port, sizeof(port), "%u", venue->port);
    int code = getaddrinfo(venue->host, port, &hints, &addresses);
    if (code)
        return mroce_coll_fail(EADDRNOTAVAIL, "cannot resolve '%s': %s", venue->host,
                               gai_strerror(code));
    code = (venue->rank == 0 ? host : visit)(meeting, venue, addresses,
                                             mroce_meeting_deadline(timeout_ns));
    freeaddrinfo(addresses);
    return code;
}
