#include "vdev/plug.h"

#include "dpdk/adapter.h"
#include "dpdk/eal.h"
#include "dpdk/vhost_ring.h"
#include "thread.h"
#include "vdev/switchboard.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/virtio_config.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    RING_SIZE = 256,

    /* From the vhost-user protocol. */
    GET_FEATURES = 1,
    GET_VRING_BASE = 11,
    SET_VRING_KICK = 12,
    SET_VRING_CALL = 13,
    FLAG_VERSION = 1,
    FLAG_REPLY = 4,
    HEADER_SIZE = offsetof(struct mroce_vhost_message, payload),
};

/* With no protocol features, only GET_FEATURES and GET_VRING_BASE are ever answered. */
static const uint64_t features =
    1ULL << VIRTIO_F_VERSION_1 | 1ULL << VIRTIO_F_RING_PACKED | 1ULL << VIRTIO_F_IN_ORDER;

static bool reply(int socket, uint32_t request, const void *value)
{
    struct mroce_vhost_message message = {request, FLAG_VERSION | FLAG_REPLY, sizeof(uint64_t), {}};

    memcpy(message.payload, value, message.size);
    return mroce_message_send(socket, &message, HEADER_SIZE + message.size, NULL, 0);
}

static int probe(struct mroce_plug *plug, const char *driver, const char *options)
{
    char arguments[256];

    /* The line's number is no other port's, for as long as this one lasts. */
    snprintf(arguments, sizeof(arguments), "%s_mroce%d,%s=/proc/self/fd/%d", driver, plug->line,
             options, plug->line);
    int code = mroce_ethdev_open(&plug->ethdev, arguments);
    return code ? code : mroce_ethdev_configure(&plug->ethdev, 1, &(struct rte_eth_conf){});
}

static int start(struct mroce_plug *plug, struct mroce_queue_config queue)
{
    queue.peek = true;
    queue.claims_buffers = plug->holds_rings && mroce_cpu_can_claim();
    queue.frame_size = MROCE_FRAME_MAX; /* the peer's MTU may be larger than ours */
    queue.numa_node = SOCKET_ID_ANY;
    return mroce_ethdev_start(&plug->ethdev, queue, plug->holds_rings ? RING_SIZE : 1);
}

static int find_interrupt(struct mroce_plug *plug, const struct mroce_offer *offer,
                          const struct mroce_fds *fds)
{
    uint32_t wanted = plug->holds_rings ? SET_VRING_CALL : SET_VRING_KICK;
    uint32_t ring = plug->holds_rings ? MROCE_RING_TO_VIRTIO : MROCE_RING_TO_VHOST;

    for (unsigned i = 0; i < offer->count; i++) {
        const struct mroce_offer_request *request = &offer->requests[i];
        uint64_t index;

        memcpy(&index, request->message.payload, sizeof(index));
        if (request->message.request == wanted && index == ring && request->fd_count) {
            plug->interrupt_fd = fcntl(fds->fds[request->first_fd], F_DUPFD_CLOEXEC, 0);
            plug->ethdev.queues[0]->interrupt_fd = plug->interrupt_fd;
            return plug->interrupt_fd < 0 ? errno : 0;
        }
    }
    return EPROTO;
}

/* virtio-user's probe waits for the features, so another thread must give them. */
static void *greet_virtio(void *argument)
{
    struct mroce_plug *plug = argument;

    plug->socket = mroce_switchboard_answer();
    reply(plug->socket, GET_FEATURES, &features);
    return NULL;
}

static int probe_virtio(struct mroce_plug *plug)
{
    char options[128];
    pthread_t greeter;

    snprintf(options, sizeof(options), "mac=02:00:00:00:00:01,packed_vq=1,queue_size=%d,path",
             RING_SIZE);
    int code = mroce_thread_start(&greeter, "mroce-greeter", MROCE_ANY_CORE, greet_virtio, plug);
    if (code)
        return code;
    code = probe(plug, "net_virtio_user", options);
    mroce_switchboard_stop_waiting();
    pthread_join(greeter, NULL);
    return code;
}

static int record(int socket, struct mroce_offer *offer, struct mroce_fds *fds)
{
    while (offer->count < MROCE_OFFER_MAX_REQUESTS) {
        struct mroce_offer_request *request = &offer->requests[offer->count];
        struct mroce_vhost_message *message = &request->message;

        request->first_fd = fds->count;
        if (mroce_message_receive(socket, message, HEADER_SIZE, fds) < 0)
            return errno == EAGAIN ? 0 : errno;
        request->fd_count = fds->count - request->first_fd;
        if (message->size > sizeof(message->payload) ||
            (message->size && recv(socket, message->payload, message->size, 0) != message->size))
            break;
        offer->count += message->request != GET_FEATURES;
    }
    return EPROTO;
}

static bool is_sound(const struct mroce_offer_request *request, const struct mroce_fds *fds)
{
    return request->message.size <= sizeof(request->message.payload) &&
           request->first_fd <= fds->count && request->fd_count <= fds->count - request->first_fd;
}

static int replay(int socket, const struct mroce_offer *offer, const struct mroce_fds *fds)
{
    struct mroce_vhost_message question = {GET_FEATURES, FLAG_VERSION, 0, {}};

    if (offer->count > MROCE_OFFER_MAX_REQUESTS)
        return EPROTO;
    for (unsigned i = 0; i < offer->count; i++) {
        const struct mroce_offer_request *request = &offer->requests[i];

        if (!is_sound(request, fds) ||
            !mroce_message_send(socket, &request->message, HEADER_SIZE + request->message.size,
                                fds->fds + request->first_fd, request->fd_count))
            return EPROTO;
    }
    /* vhost's thread answers in order, so by then it has brought the port up. */
    return mroce_message_send(socket, &question, HEADER_SIZE, NULL, 0) &&
                   recv(socket, &question, HEADER_SIZE + sizeof(features), MSG_WAITALL) > 0
               ? 0
               : EPROTO;
}

static void close_locked(struct mroce_plug *plug)
{
    /* Closing virtio-user asks where each ring has got to, and ignores the answer. */
    for (uint32_t ring = MROCE_RING_TO_VIRTIO; plug->holds_rings && ring <= MROCE_RING_TO_VHOST;
         ring++)
        reply(plug->socket, GET_VRING_BASE, (uint32_t[]){ring, 0});
    mroce_ethdev_close(&plug->ethdev);
    close(plug->interrupt_fd);
    close(plug->socket);
    close(plug->line);
}

/* A port that runs out of descriptors half way waits for ever, or leaks some. */
static bool has_spare_descriptors(int any)
{
    struct mroce_fds spare = {};

    while (spare.count < MROCE_MAX_PASSED_FDS &&
           (spare.fds[spare.count] = fcntl(any, F_DUPFD_CLOEXEC, 0)) >= 0)
        spare.count++;
    bool enough = spare.count == MROCE_MAX_PASSED_FDS;
    mroce_fds_close(&spare);
    return enough;
}

static int begin(struct mroce_plug *plug, bool holds_rings)
{
    mroce_eal_lock();
    *plug = (struct mroce_plug){.holds_rings = holds_rings, .socket = -1, .interrupt_fd = -1};
    plug->line = mroce_switchboard_new_line();
    if (plug->line < 0 || !has_spare_descriptors(plug->line))
        return EMFILE;
    return rte_eth_dev_count_total() < RTE_MAX_ETHPORTS ? 0 : EMLINK;
}

static bool finish(struct mroce_plug *plug, int code)
{
    if (code == EMLINK)
        snprintf(plug->failure, sizeof(plug->failure),
                 "a process has at most %d links; for more, use driver=udp", RTE_MAX_ETHPORTS);
    else if (code)
        snprintf(plug->failure, sizeof(plug->failure), "%s",
                 code == ENOBUFS ? MROCE_EAL_OUT_OF_MEMORY : mroce_eal_complaint(code));
    if (code)
        close_locked(plug);
    mroce_eal_unlock();
    return !code;
}

bool mroce_plug_offer(struct mroce_plug *plug, struct mroce_queue_config queue,
                      struct mroce_offer *offer, struct mroce_fds *fds)
{
    int code = begin(plug, true);

    if (!code)
        code = probe_virtio(plug);
    if (!code)
        code = start(plug, queue);
    if (!code)
        code = record(plug->socket, offer, fds);
    if (!code)
        code = find_interrupt(plug, offer, fds);
    return finish(plug, code);
}

static int probe_vhost(struct mroce_plug *plug)
{
    int code = probe(plug, "net_vhost", "client=1,iface");

    mroce_switchboard_stop_waiting();
    plug->socket = mroce_switchboard_answer();
    return code || plug->socket >= 0 ? code : errno;
}

static int find_peer_ring(struct mroce_plug *plug)
{
    plug->ethdev.queues[0]->peer_ring = mroce_vhost_ring_open(plug->ethdev.id);
    return plug->ethdev.queues[0]->peer_ring ? 0 : ENOMEM;
}

bool mroce_plug_accept(struct mroce_plug *plug, struct mroce_queue_config queue,
                       const struct mroce_offer *offer, const struct mroce_fds *fds)
{
    int code = begin(plug, false);

    if (!code)
        code = probe_vhost(plug);
    if (!code)
        code = start(plug, queue);
    if (!code)
        code = replay(plug->socket, offer, fds);
    if (!code && mroce_cpu_can_claim())
        code = find_peer_ring(plug);
    if (!code)
        code = find_interrupt(plug, offer, fds);
    return finish(plug, code);
}

void mroce_plug_close(struct mroce_plug *plug)
{
    mroce_eal_lock();
    close_locked(plug);
    mroce_eal_unlock();
}

/*
 * When a heap of hugepages changes, virtio-user sends a new memory table, and would block once the
 * socket was full. The peer needs none of them: the port's buffers were all in the first.
 */
void mroce_plug_ignore_chatter(const struct mroce_plug *plug)
{
    char chatter[4096];

    while (recv(plug->socket, chatter, sizeof(chatter), MSG_DONTWAIT) > 0)
        continue;
}
