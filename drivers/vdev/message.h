/* Messages that carry file descriptors: vhost-user's, and ours between two processes. */
#ifndef MROCE_VDEV_MESSAGE_H
#define MROCE_VDEV_MESSAGE_H

#include <sys/types.h>

enum {
    MROCE_MAX_PASSED_FDS = 16,
};

struct mroce_fds {
    unsigned count;
    int fds[MROCE_MAX_PASSED_FDS];
};

/* Neither blocks. */
bool mroce_message_send(int socket, const void *bytes, size_t size, const int *fds,
                        unsigned fd_count);
/* As recv, and adds to `fds`. Fails with EMFILE if a descriptor was lost. */
ssize_t mroce_message_receive(int socket, void *bytes, size_t size, struct mroce_fds *fds);

void mroce_fds_close(struct mroce_fds *fds);

#endif
