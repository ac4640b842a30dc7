#include "rdmacm/hail.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static socklen_t name_port(struct sockaddr_un *name, uint16_t port_space, uint16_t port)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    return offsetof(struct sockaddr_un, sun_path) + 1 +
           snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "metaroce/cm/%u/%x/%u",
                    geteuid(), port_space, port);
}

static int open_socket(void)
{
    return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* A socket that is connected to itself gives every other sender EPERM. */
int mroce_cm_hail_claim(uint16_t port_space, uint16_t port)
{
    struct sockaddr_un name;
    socklen_t size = name_port(&name, port_space, port);
    int fd = open_socket();

    if (fd >= 0 &&
        (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) ||
         bind(fd, (struct sockaddr *)&name, size) || connect(fd, (struct sockaddr *)&name, size))) {
        close(fd);
        return -1;
    }
    return fd;
}

void mroce_cm_hail_welcome(int socket)
{
    const struct sockaddr anyone = {.sa_family = AF_UNSPEC};

    (void)connect(socket, &anyone, sizeof(anyone));
}

bool mroce_cm_hail(const struct mroce_cm_message *request, const struct mroce_address *own_gid)
{
    const struct mroce_cm_message hail = {
        .type = MROCE_CM_PROBE, .connection = request->connection, .source.address = *own_gid};
    uint8_t bytes[MROCE_CM_MESSAGE_MAX];
    struct sockaddr_un name;
    socklen_t size = name_port(&name, request->port_space, request->destination.port);
    int fd = open_socket();

    if (fd < 0)
        return true;

    ssize_t sent =
        sendto(fd, bytes, mroce_cm_encode(&hail, bytes), 0, (struct sockaddr *)&name, size);
    bool is_heard = sent >= 0 || (errno != ECONNREFUSED && errno != EPERM);
    close(fd);
    return is_heard;
}

static bool is_from_own_user(struct msghdr *header)
{
    const struct cmsghdr *control = CMSG_FIRSTHDR(header);
    struct ucred sender;

    if (!control || control->cmsg_type != SCM_CREDENTIALS)
        return false;
    memcpy(&sender, CMSG_DATA(control), sizeof(sender));
    return sender.uid == geteuid();
}

bool mroce_cm_hail_receive(int socket, struct mroce_cm_message *hail)
{
    uint8_t bytes[MROCE_CM_MESSAGE_MAX];
    /* Credentials come first and fill it, so no descriptor can be passed in. */
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct iovec vector = {bytes, sizeof(bytes)};
    struct msghdr header = {.msg_iov = &vector,
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof(control)};
    ssize_t size = recvmsg(socket, &header, 0);

    return size >= 0 && is_from_own_user(&header) && mroce_cm_decode(bytes, size, hail);
}
