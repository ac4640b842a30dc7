/* What a Verbs device costs outside its data path, as one JSON object. */
#include <infiniband/verbs.h>

#include <error.h>
#include <jansson.h>
#include <malloc.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    ROUNDS = 2000,
    IDLE_QPS = 4000,
    QUEUE_DEPTH = 128,
    GIB = 1 << 30,
    SETTLE_US = 20000,
    IDLE_US = 1000000,
};

struct device {
    struct ibv_pd *pd;
    struct ibv_cq *cq;
    struct ibv_port_attr port;
    union ibv_gid gid;
};

static void require(bool succeeded, const char *action)
{
    if (!succeeded)
        error(EXIT_FAILURE, errno, "cannot %s", action);
}

static double seconds(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void open_device(struct device *device)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    struct ibv_context *context = list && list[0] ? ibv_open_device(list[0]) : NULL;

    require(context, "open a device");
    ibv_free_device_list(list);
    device->pd = ibv_alloc_pd(context);
    device->cq = ibv_create_cq(context, 1, NULL, NULL, 0);
    require(device->pd && device->cq && ibv_query_port(context, 1, &device->port) == 0 &&
                ibv_query_gid(context, 1, 0, &device->gid) == 0,
            "set the device up");
}

/* The QP is connected to itself. */
static struct ibv_qp *connect_qp(const struct device *device, uint32_t depth)
{
    static const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC,
    };
    struct ibv_qp_init_attr init = {.send_cq = device->cq,
                                    .recv_cq = device->cq,
                                    .cap = {depth, depth, 1, 1, 0},
                                    .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp = ibv_create_qp(device->pd, &init);

    require(qp, "create a QP");
    struct ibv_qp_attr attr = {
        .port_num = 1,
        .path_mtu = device->port.active_mtu,
        .dest_qp_num = qp->qp_num,
        .ah_attr = {.grh.dgid = device->gid, .is_global = 1, .port_num = 1},
    };
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
        require(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]) == 0, "connect a QP");
    return qp;
}

static double qp_cycle_us(const struct device *device)
{
    double start = seconds(CLOCK_MONOTONIC);

    for (int i = 0; i < ROUNDS; i++)
        require(ibv_destroy_qp(connect_qp(device, QUEUE_DEPTH)) == 0, "destroy a QP");
    return (seconds(CLOCK_MONOTONIC) - start) * 1e6 / ROUNDS;
}

static double register_gib_ms(const struct device *device)
{
    void *memory =
        mmap(NULL, GIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    double start = seconds(CLOCK_MONOTONIC);

    require(memory != MAP_FAILED, "map 1 GiB");
    for (int i = 0; i < ROUNDS; i++) {
        struct ibv_mr *mr = ibv_reg_mr(device->pd, memory, GIB, IBV_ACCESS_LOCAL_WRITE);
        require(mr && ibv_dereg_mr(mr) == 0, "register 1 GiB");
    }
    return (seconds(CLOCK_MONOTONIC) - start) * 1e3 / ROUNDS;
}

static double heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();

    return (double)(heap.uordblks + heap.hblkhd);
}

/* With work queues of no depth. The QPs stay, for the idle measurement. */
static double idle_qp_bytes(const struct device *device)
{
    double before = heap_bytes();

    for (int i = 0; i < IDLE_QPS; i++)
        connect_qp(device, 0);
    return (heap_bytes() - before) / IDLE_QPS;
}

static double idle_cpu_percent(void)
{
    usleep(SETTLE_US);
    double start = seconds(CLOCK_MONOTONIC);
    double used = seconds(CLOCK_PROCESS_CPUTIME_ID);

    usleep(IDLE_US);
    return 100 * (seconds(CLOCK_PROCESS_CPUTIME_ID) - used) / (seconds(CLOCK_MONOTONIC) - start);
}

int main(void)
{
    struct device device;
    json_t *report = json_object();

    open_device(&device);
    json_object_set_new(report, "qp_cycle_us", json_real(qp_cycle_us(&device)));
    json_object_set_new(report, "register_gib_ms", json_real(register_gib_ms(&device)));
    json_object_set_new(report, "idle_qp_bytes", json_real(idle_qp_bytes(&device)));
    json_object_set_new(report, "idle_cpu_percent", json_real(idle_cpu_percent()));
    json_dumpf(report, stdout, JSON_REAL_PRECISION(4));
    putchar('\n');
    json_decref(report);
    return EXIT_SUCCESS;
}
