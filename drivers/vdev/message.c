#include "vdev/message.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MROCE_MAX_PASSED_FDS * sizeof(int))];
};

bool mroce_message_send(int socket, const void *bytes, size_t size, const int *fds,
                        unsigned fd_count)
{
    union rights rights = {.bytes = {}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1};

    if (fd_count) {
        rights.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(rights.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)size;
}

ssize_t mroce_message_receive(int socket, void *bytes, size_t size, struct mroce_fds *fds)
{
    union rights rights;
    struct msghdr message = {
        .msg_iov = &(struct iovec){bytes, size},
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = CMSG_LEN((MROCE_MAX_PASSED_FDS - fds->count) * sizeof(int)),
    };
    ssize_t received = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

    if (received < 0)
        return received;
    if (CMSG_FIRSTHDR(&message)) {
        size_t length = rights.header.cmsg_len - CMSG_LEN(0);
        memcpy(fds->fds + fds->count, rights.bytes + CMSG_LEN(0), length);
        fds->count += length / sizeof(int);
    }
    if (message.msg_flags & MSG_CTRUNC) {
        errno = EMFILE;
        return -1;
    }
    return received;
}

void mroce_fds_close(struct mroce_fds *fds)
{
    while (fds->count)
        close(fds->fds[--fds->count]);
}
