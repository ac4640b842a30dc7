#include "vdev/fabric.h"

#include "dpdk/dpdk.h"
#include "dpdk/eal.h"
#include "dpdk/local_socket.h"
#include "failure.h"
#include "thread.h"
#include "vdev/switchboard.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /*
     * Automatic addresses are in 100.64.0.0/10. The plane has bits of its own, since peers infer
     * the other planes' addresses from the first.
     */
    AUTOMATIC_NETWORK = 0x64400000,
    AUTOMATIC_HOSTS = 1 << 18,
    AUTOMATIC_STRIDE = 0x278dd, /* odd, and far from the ids of neighbouring processes */
    AUTOMATIC_TRIES = 1024,

    ABSENCE_NS = 1000 * 1000, /* how long a link believes that its peer is not there */
    PARTING_NS = 50 * 1000 * 1000,
};

struct fabric_way {
    struct mroce_way way;
    bool has_asked;
    uint32_t asked_in; /* the epoch */
    uint64_t absent_until;
};

static struct mroce_fabric *fabric_of(struct mroce_adapter *adapter)
{
    return (struct mroce_fabric *)adapter;
}

struct mroce_cable *mroce_fabric_find(struct mroce_fabric *fabric, unsigned port,
                                      const struct mroce_address *remote)
{
    for (struct mroce_cable *cable = fabric->cables; cable; cable = cable->next)
        if (cable->state <= MROCE_CABLE_UP && cable->port == port &&
            mroce_address_equal(&cable->remote, remote))
            return cable;
    return NULL;
}

struct mroce_cable *mroce_fabric_add(struct mroce_fabric *fabric, unsigned port,
                                     enum mroce_cable_state state)
{
    struct mroce_cable *cable = malloc(sizeof(*cable));

    if (cable) {
        *cable = (struct mroce_cable){fabric->cables, state, (uint8_t)port, .socket = -1};
        fabric->cables = cable;
    }
    return cable;
}

bool mroce_fabric_want(struct mroce_fabric *fabric, unsigned port,
                       const struct mroce_address *remote)
{
    if (mroce_fabric_find(fabric, port, remote))
        return true;
    struct mroce_cable *cable = mroce_fabric_add(fabric, port, MROCE_CABLE_WANTED);
    if (!cable)
        return false;
    cable->remote = *remote;
    eventfd_write(fabric->doorbell, 1);
    return true;
}

bool mroce_fabric_watch(struct mroce_fabric *fabric, int fd)
{
    return epoll_ctl(fabric->events, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN | EPOLLET}) == 0;
}

static int open_way(struct mroce_dpdk_lane *lane, struct mroce_way *way)
{
    struct mroce_fabric *fabric = fabric_of(lane->adapter);

    pthread_mutex_lock(&fabric->lock);
    bool wanted = mroce_fabric_want(fabric, way->port, &way->remote);
    pthread_mutex_unlock(&fabric->lock);
    return wanted ? 0 : ENOMEM;
}

/* A frame is discarded only on fresh evidence, since the peer may have started just now. */
static enum mroce_way_state look_again(struct mroce_fabric *fabric, struct fabric_way *own)
{
    uint64_t now = mroce_adapter_now(&fabric->adapter);

    if (own->has_asked)
        own->absent_until = now + ABSENCE_NS;
    return now >= own->absent_until && mroce_fabric_want(fabric, own->way.port, &own->way.remote)
               ? MROCE_WAY_COMING
               : MROCE_WAY_GONE;
}

static enum mroce_way_state resolve(struct mroce_dpdk_lane *lane, struct mroce_way *way,
                                    struct mroce_queue **queue)
{
    struct mroce_fabric *fabric = fabric_of(lane->adapter);
    struct fabric_way *own = (struct fabric_way *)way;
    enum mroce_way_state state = MROCE_WAY_COMING;

    /* Spinning on the lock would keep it from the control thread. */
    if (own->has_asked && own->asked_in == way->epoch)
        return state;
    pthread_mutex_lock(&fabric->lock);
    const struct mroce_cable *cable = mroce_fabric_find(fabric, way->port, &way->remote);
    if (!cable) {
        state = look_again(fabric, own);
    } else if (cable->state == MROCE_CABLE_OVERDUE) {
        state = MROCE_WAY_GONE;
    } else if (cable->state == MROCE_CABLE_UP) {
        state = MROCE_WAY_OPEN;
        *queue = cable->plug.ethdev.queues[0];
    }
    pthread_mutex_unlock(&fabric->lock);
    own->has_asked = state == MROCE_WAY_COMING;
    own->asked_in = way->epoch;
    return state;
}

static void queue_released(struct mroce_adapter *adapter)
{
    eventfd_write(fabric_of(adapter)->doorbell, 1);
}

static void stop_listening(struct mroce_fabric *fabric)
{
    for (unsigned port = 0; port < MROCE_MAX_PORTS; port++) {
        mroce_local_close(fabric->listeners[port]);
        fabric->listeners[port] = -1;
    }
}

/* The thread stays behind for as long as a slow or stopped peer has our rings. */
static void close_fabric(struct mroce_adapter *adapter)
{
    struct mroce_fabric *fabric = fabric_of(adapter);
    pthread_t thread = fabric->thread;
    struct timespec deadline;

    pthread_mutex_lock(&fabric->lock);
    fabric->is_closing = true;
    stop_listening(fabric);
    eventfd_write(fabric->doorbell, 1);
    pthread_mutex_unlock(&fabric->lock);

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += PARTING_NS;
    deadline.tv_sec += deadline.tv_nsec / NS_PER_S;
    deadline.tv_nsec %= NS_PER_S;
    if (pthread_timedjoin_np(thread, NULL, &deadline))
        pthread_detach(thread);
}

static const struct mroce_network_ops fabric_ops = {
    .way_size = sizeof(struct fabric_way),
    .open_way = open_way,
    .resolve = resolve,
    .queue_released = queue_released,
    .close = close_fabric,
};

void mroce_fabric_destroy(struct mroce_fabric *fabric)
{
    stop_listening(fabric);
    close(fabric->events);
    close(fabric->doorbell);
    mroce_adapter_destroy(&fabric->adapter);
    free(fabric);
}

static int claim(struct mroce_fabric *fabric, unsigned port, struct mroce_address address,
                 enum mroce_encapsulation encapsulation)
{
    struct mroce_mac mac = mroce_address_to_mac(&address);

    if (mroce_address_is_ipv4(&address)) {
        mac = (struct mroce_mac){{0x02}};
        memcpy(mac.bytes + 2, address.bytes + MROCE_IPV4_OFFSET, 4);
    }
    fabric->adapter.macs[port] = mac;
    fabric->adapter.nic.addresses[port] =
        encapsulation == MROCE_ENCAP_UDP ? address : mroce_address_from_mac(&mac);
    int listener = mroce_local_claim(fabric->scope, &fabric->adapter.nic.addresses[port]);
    fabric->listeners[port] = listener;
    return listener < 0 || listen(listener, SOMAXCONN) || !mroce_fabric_watch(fabric, listener)
               ? errno
               : 0;
}

/* Claims every plane's address, or none. `host` numbers those that are automatic. */
static int claim_as(struct mroce_fabric *fabric, const struct mroce_driver_config *config,
                    uint32_t host, bool *try_another, char error[MROCE_ERROR_SIZE])
{
    for (unsigned port = 0; port < MROCE_MAX(config->port_count, 1U); port++) {
        struct mroce_address address = config->ports[port].address.address;
        bool is_automatic = mroce_address_is_unset(&address);
        uint32_t ipv4 =
            htobe32(AUTOMATIC_NETWORK + port * AUTOMATIC_HOSTS + host % AUTOMATIC_HOSTS);
        int code = claim(fabric, port, is_automatic ? mroce_address_from_ipv4(&ipv4) : address,
                         config->encapsulation);

        *try_another = is_automatic && code == EADDRINUSE;
        if (code) {
            stop_listening(fabric);
            return mroce_local_explain(code, &fabric->adapter.nic.addresses[port], error);
        }
    }
    return 0;
}

static int claim_addresses(struct mroce_fabric *fabric, const struct mroce_driver_config *config,
                           char error[MROCE_ERROR_SIZE])
{
    bool try_another = true;
    int code = 0;

    for (uint32_t i = 0; i < AUTOMATIC_TRIES && try_another; i++)
        code = claim_as(fabric, config, (uint32_t)getpid() + i * AUTOMATIC_STRIDE, &try_another,
                        error);
    return code;
}

static int start(struct mroce_fabric *fabric, const struct mroce_driver_config *config,
                 char error[MROCE_ERROR_SIZE])
{
    if (fabric->events < 0 || fabric->doorbell < 0 || !mroce_fabric_watch(fabric, fabric->doorbell))
        return mroce_failure(errno, error, "cannot make an event queue: %s", strerror(errno));
    int code = claim_addresses(fabric, config, error);
    if (!code)
        code = mroce_eal_start(config, MROCE_EAL_VDEVS, error);
    if (!code)
        code = mroce_switchboard_open(error);
    if (!code)
        code = mroce_adapter_init(&fabric->adapter, &fabric_ops, config, -1, error);
    if (code)
        return code;
    fabric->adapter.nic.ports_up = (uint16_t)((1U << fabric->adapter.nic.port_count) - 1);
    code = mroce_thread_start(&fabric->thread, "mroce-fabric", MROCE_ANY_CORE, mroce_fabric_control,
                              fabric);
    return code ? mroce_failure(code, error, "cannot start a thread: %s", strerror(code)) : 0;
}

int mroce_vdev_open(const struct mroce_driver_config *config, struct mroce_driver **lanes,
                    char error[MROCE_ERROR_SIZE])
{
    struct mroce_fabric *fabric = calloc(1, sizeof(*fabric));

    if (!fabric)
        return mroce_failure(ENOMEM, error, "out of memory");
    pthread_mutex_init(&fabric->lock, NULL);
    snprintf(fabric->scope, sizeof(fabric->scope), "vdev/%u", geteuid());
    memset(fabric->listeners, -1, sizeof(fabric->listeners));
    fabric->events = epoll_create1(EPOLL_CLOEXEC);
    fabric->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    int code = start(fabric, config, error);
    if (code)
        mroce_fabric_destroy(fabric);
    else
        mroce_adapter_hand_over(&fabric->adapter, lanes);
    return code;
}
