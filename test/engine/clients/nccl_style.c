/*
 * Uses Verbs in the manner of NCCL's net_ib, between two processes, and checks every byte. It is
 * not linked to libibverbs: run it under `metaroce run`.
 *
 * The receiver announces each buffer by writing an entry into the sender's FIFO, whose last field
 * the sender watches. The sender stripes the data over its QPs, and follows each stripe with an
 * empty write with immediate. The receiver flushes with a read on a QP connected to itself.
 */
#include <infiniband/verbs.h>

#include <dlfcn.h>
#include <error.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            error_at_line(1, errno, __FILE__, __LINE__, "failed: %s", #condition);                 \
    } while (0)

#define SYMBOLS(X)                                                                                 \
    X(fork_init, "1.1")                                                                            \
    X(get_device_list, "1.1")                                                                      \
    X(open_device, "1.1")                                                                          \
    X(query_port, "1.1")                                                                           \
    X(query_gid, "1.1")                                                                            \
    X(get_async_event, "1.1")                                                                      \
    X(alloc_pd, "1.1")                                                                             \
    X(reg_mr_iova2, "1.8")                                                                         \
    X(reg_dmabuf_mr, "1.12")                                                                       \
    X(create_cq, "1.1")                                                                            \
    X(create_qp, "1.1")                                                                            \
    X(modify_qp, "1.1")                                                                            \
    X(query_ece, "1.10")                                                                           \
    X(set_ece, "1.10")                                                                             \
    X(destroy_qp, "1.1")
#define DECLARE(name, version) typeof(ibv_##name) *name;
#define LOAD(name, version) require(ib.name = dlvsym(library, "ibv_" #name, "IBVERBS_" version));

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

enum {
    STRIPES = 2,
    SLOTS = 8,
    MESSAGES = 200,
    SLOT_SIZE = 1 << 19,
    ALIGNMENT = 128,
    OTHER_REQUEST = MESSAGES,
};

struct announcement {
    uint64_t address;
    uint32_t size, rkey;
    uint64_t reserved[5];
    _Atomic uint64_t number; /* from 1 */
};

struct greeting {
    union ibv_gid gid;
    uint32_t qps[STRIPES];
    uint64_t fifo;
    uint32_t fifo_rkey;
};

static struct {
    SYMBOLS(DECLARE)
} ib;

static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_qp *qps[STRIPES];
static struct ibv_mr *data_mr, *fifo_mr;
static struct ibv_port_attr port;
static struct greeting own, peer;
static struct announcement fifo[SLOTS];
static uint8_t data[SLOTS][SLOT_SIZE];
static unsigned stripes_done[MESSAGES + 1];

static uint32_t size_of(unsigned message)
{
    return (message * 2654435761U % SLOT_SIZE) >> message % 20;
}

static uint8_t byte_of(unsigned message, uint32_t offset)
{
    return (uint8_t)(message * 7 + offset % 253);
}

static void *fail_on_event(void *context)
{
    struct ibv_async_event event;

    while (ib.get_async_event(context, &event) == 0)
        require(event.event_type == IBV_EVENT_COMM_EST);
    return NULL;
}

static void open_device(void)
{
    void *library = dlopen("libibverbs.so", RTLD_NOW);
    pthread_t watcher;
    int count;

    require(library);
    SYMBOLS(LOAD)
    require(ib.fork_init() == 0);
    struct ibv_device **devices = ib.get_device_list(&count);
    require(devices && count > 0);
    struct ibv_context *context = ib.open_device(devices[0]);
    require(context && pthread_create(&watcher, NULL, fail_on_event, context) == 0);
    require(ib.query_port(context, 1, (struct _compat_ibv_port_attr *)&port) == 0);
    require(port.state == IBV_PORT_ACTIVE && port.link_layer == IBV_LINK_LAYER_ETHERNET);
    require(ib.query_gid(context, 1, 0, &own.gid) == 0);
    require(pd = ib.alloc_pd(context));
    require(cq = ib.create_cq(context, 1024, NULL, NULL, 0));
    require(!ib.reg_dmabuf_mr(pd, 0, 0, 0, -1, 0) && errno == EOPNOTSUPP);
    require(fifo_mr = ib.reg_mr_iova2(pd, fifo, sizeof(fifo), (uintptr_t)fifo, ACCESS));
    require(data_mr = ib.reg_mr_iova2(pd, data, sizeof(data), (uintptr_t)data,
                                      ACCESS | IBV_ACCESS_RELAXED_ORDERING));
}

static struct ibv_qp *create_qp(void)
{
    struct ibv_qp_init_attr init = {.send_cq = cq,
                                    .recv_cq = cq,
                                    .cap = {8 * SLOTS, SLOTS, 1, 1, sizeof(struct announcement)},
                                    .qp_type = IBV_QPT_RC};
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = ACCESS};
    struct ibv_qp *qp = ib.create_qp(pd, &init);
    struct ibv_ece ece = {};

    require(qp && ib.query_ece(qp, &ece) == EOPNOTSUPP && ib.set_ece(qp, &ece) == EOPNOTSUPP);
    require(!ib.modify_qp(qp, &attr,
                          IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    return qp;
}

static void connect_qp(struct ibv_qp *qp, union ibv_gid gid, uint32_t remote)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = port.active_mtu,
        .dest_qp_num = remote,
        .ah_attr = {.grh = {.dgid = gid, .hop_limit = 255}, .is_global = 1, .port_num = 1},
        .max_dest_rd_atomic = 1,
        .max_rd_atomic = 1,
        .min_rnr_timer = 12,
        .timeout = 20,
        .retry_cnt = 7,
        .rnr_retry = 7,
    };

    require(!ib.modify_qp(qp, &attr,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    attr.qp_state = IBV_QPS_RTS;
    require(!ib.modify_qp(qp, &attr,
                          IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                              IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void exchange_greetings(int socket)
{
    require(write(socket, &own, sizeof(own)) == sizeof(own));
    require(recv(socket, &peer, sizeof(peer), MSG_WAITALL) == sizeof(peer));
}

static void connect_peer(int socket)
{
    for (int i = 0; i < STRIPES; i++) {
        qps[i] = create_qp();
        own.qps[i] = qps[i]->qp_num;
    }
    own.fifo = (uintptr_t)fifo;
    own.fifo_rkey = fifo_mr->rkey;
    exchange_greetings(socket);
    for (int i = 0; i < STRIPES; i++)
        connect_qp(qps[i], peer.gid, peer.qps[i]);
    exchange_greetings(socket);
}

static void await_stripes(unsigned request, unsigned count)
{
    struct ibv_wc wc;

    while (stripes_done[request] < count) {
        int found = ibv_poll_cq(cq, 1, &wc);

        require(found == 0 || (found == 1 && wc.status == IBV_WC_SUCCESS));
        if (found && wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM)
            require(wc.imm_data == size_of((unsigned)wc.wr_id));
        if (found)
            stripes_done[wc.wr_id]++;
    }
}

static void post(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
    struct ibv_send_wr *bad;

    require(ibv_post_send(qp, wr, &bad) == 0);
}

static void send_message(unsigned message)
{
    const struct announcement *entry = &fifo[message % SLOTS];
    uint8_t *bytes = data[message % SLOTS];
    uint32_t size = size_of(message);
    uint32_t stripe = (size / STRIPES / ALIGNMENT + 1) * ALIGNMENT;

    for (uint32_t i = 0; i < size; i++)
        bytes[i] = byte_of(message, i);
    while (entry->number != message + 1)
        sched_yield();
    require(entry->size == size);

    uint64_t address = entry->address;
    uint32_t rkey = entry->rkey;
    for (uint32_t i = 0, offset = 0; i < STRIPES; i++) {
        uint32_t length = size - offset < stripe ? size - offset : stripe;
        struct ibv_sge sge = {(uintptr_t)bytes + offset, length, data_mr->lkey};
        struct ibv_send_wr signal = {.wr_id = message,
                                     .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
                                     .send_flags = IBV_SEND_SIGNALED,
                                     .imm_data = size};

        post(qps[i], &(struct ibv_send_wr){.next = &signal,
                                           .sg_list = &sge,
                                           .num_sge = length > 0,
                                           .opcode = IBV_WR_RDMA_WRITE,
                                           .wr.rdma = {address + offset, rkey}});
        offset += length;
    }
}

static void send_all(void)
{
    for (unsigned message = 0; message < MESSAGES + SLOTS; message++) {
        if (message >= SLOTS)
            await_stripes(message - SLOTS, STRIPES);
        if (message < MESSAGES)
            send_message(message);
    }
}

/* Only the first entry of each lap asks for a completion. */
static void announce(unsigned message)
{
    unsigned slot = message % SLOTS;
    struct ibv_sge sge = {(uintptr_t)&fifo[slot], sizeof(fifo[slot]), fifo_mr->lkey};
    struct ibv_recv_wr *bad;

    for (int i = 0; i < STRIPES; i++)
        require(ibv_post_recv(qps[i], &(struct ibv_recv_wr){.wr_id = message}, &bad) == 0);
    fifo[slot] = (struct announcement){(uintptr_t)data[slot], size_of(message), data_mr->rkey,
                                       .number = message + 1};
    post(qps[0],
         &(struct ibv_send_wr){.wr_id = OTHER_REQUEST,
                               .sg_list = &sge,
                               .num_sge = 1,
                               .opcode = IBV_WR_RDMA_WRITE,
                               .send_flags = IBV_SEND_INLINE | (slot ? 0 : IBV_SEND_SIGNALED),
                               .wr.rdma = {peer.fifo + slot * sizeof(*fifo), peer.fifo_rkey}});
}

static void finish_message(struct ibv_qp *loopback, unsigned message)
{
    const uint8_t *bytes = data[message % SLOTS];
    struct ibv_sge sge = {(uintptr_t)fifo->reserved, 1, fifo_mr->lkey};

    await_stripes(message, STRIPES);
    for (uint32_t i = 0; i < size_of(message); i++)
        require(bytes[i] == byte_of(message, i));
    post(loopback, &(struct ibv_send_wr){.wr_id = message,
                                         .sg_list = &sge,
                                         .num_sge = 1,
                                         .opcode = IBV_WR_RDMA_READ,
                                         .send_flags = IBV_SEND_SIGNALED,
                                         .wr.rdma = {(uintptr_t)bytes, data_mr->rkey}});
    await_stripes(message, STRIPES + 1);
}

static void receive_all(void)
{
    struct ibv_qp *loopback = create_qp();

    connect_qp(loopback, own.gid, loopback->qp_num);
    for (unsigned message = 0; message < MESSAGES + SLOTS; message++) {
        if (message >= SLOTS)
            finish_message(loopback, message - SLOTS);
        if (message < MESSAGES)
            announce(message);
    }
}

int main(void)
{
    int sockets[2];
    int status;

    require(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    pid_t child = fork();
    bool sends = child == 0;
    require(child >= 0);
    close(sockets[!sends]);
    open_device();
    connect_peer(sockets[sends]);
    if (sends)
        send_all();
    else
        receive_all();
    exchange_greetings(sockets[sends]);
    /* Like NCCL, it leaves the context open and its event thread waiting. */
    for (int i = 0; i < STRIPES; i++)
        require(ib.destroy_qp(qps[i]) == 0);
    if (sends)
        return 0;
    require(waitpid(child, &status, 0) == child && status == 0);
    printf("%d messages verified\n", MESSAGES);
    return 0;
}
