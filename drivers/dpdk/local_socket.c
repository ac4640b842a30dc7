#include "dpdk/local_socket.h"

#include "failure.h"

#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    MAX_SOCKETS = 1024,
    SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int sockets[MAX_SOCKETS];
static unsigned socket_count;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void close_in_child(void)
{
    while (socket_count)
        close(sockets[--socket_count]);
    drop_lock();
}

[[gnu::constructor]] static void watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, close_in_child);
}

/* Accepts from `listener`, or makes a new socket if that is -1. */
static int create(int listener)
{
    int fd = -1;

    take_lock();
    if (socket_count == MAX_SOCKETS)
        errno = EMFILE;
    else if (listener < 0)
        fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0);
    else
        fd = accept4(listener, NULL, NULL, SOCKET_FLAGS);
    if (fd >= 0)
        sockets[socket_count++] = fd;
    drop_lock();
    return fd;
}

void mroce_local_close(int fd)
{
    take_lock();
    for (unsigned i = 0; i < socket_count; i++) {
        if (sockets[i] == fd) {
            sockets[i] = sockets[--socket_count];
            close(fd);
        }
    }
    drop_lock();
}

static int give_up(int fd, int code)
{
    mroce_local_close(fd);
    errno = code;
    return -1;
}

static socklen_t write_name(struct sockaddr_un *name, const char *scope,
                            const struct mroce_address *address)
{
    char text[MROCE_ADDRESS_TEXT_SIZE];

    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "metaroce/%s/%s", scope,
                          mroce_address_format(address, text));
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

static bool is_our_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

int mroce_local_claim(const char *scope, const struct mroce_address *address)
{
    struct sockaddr_un name;
    socklen_t size = write_name(&name, scope, address);
    int fd = create(-1);

    return fd >= 0 && bind(fd, (struct sockaddr *)&name, size) ? give_up(fd, errno) : fd;
}

int mroce_local_explain(int code, const struct mroce_address *address, char error[MROCE_ERROR_SIZE])
{
    char text[MROCE_ADDRESS_TEXT_SIZE];

    mroce_address_format(address, text);
    if (code != EADDRINUSE)
        return mroce_failure(code, error, "cannot claim address %s: %s", text, strerror(code));
    return mroce_failure(code, error,
                         "address %s is in use on this machine; choose another, or "
                         "see by whom: ss -xap | grep %s",
                         text, text);
}

int mroce_local_connect(const char *scope, const struct mroce_address *address)
{
    struct sockaddr_un name;
    socklen_t size = write_name(&name, scope, address);
    int fd = create(-1);

    if (fd < 0 || connect(fd, (struct sockaddr *)&name, size))
        return give_up(fd, errno);
    return is_our_user(fd) ? fd : give_up(fd, EACCES);
}

int mroce_local_accept(int listener)
{
    int fd;

    while ((fd = create(listener)) >= 0 && !is_our_user(fd))
        mroce_local_close(fd);
    return fd;
}
