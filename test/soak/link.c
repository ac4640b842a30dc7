/* A round is a write, a read of what it wrote, a send and a fetch-and-add. */
#include "link.h"

#include "wire/random.h"

#include <err.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum request {
    WRITE,
    READ,
    SEND,
    ADD,
    REQUESTS_PER_ROUND,
};

enum {
    DEPTH = 8,
    LARGEST_SHIFT = 17,
    LARGEST = 1 << LARGEST_SHIFT,
    ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
             IBV_ACCESS_REMOTE_ATOMIC,
    ENDLESS_RNR_RETRY = 7,
    TIMEOUT_67_MS = 14,
};

constexpr uint64_t RECEIVE_BIT = UINT64_C(1) << 63;

struct buffers {
    uint64_t counter, fetched[DEPTH];
    uint8_t source[DEPTH][LARGEST], target[DEPTH][LARGEST];
    uint8_t read_back[DEPTH][LARGEST], inbox[DEPTH][LARGEST];
};

void require(bool condition, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (!condition)
        verrx(EXIT_FAILURE, format, arguments);
    va_end(arguments);
}

struct ibv_pd *open_device(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;
    struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;

    if (!pd)
        err(EXIT_FAILURE, "cannot open the device");
    ibv_free_device_list(devices);
    return pd;
}

/* Fills `payload` with a round's bytes, which both ends can work out. Returns how many. */
static uint32_t make_payload(const struct link *link, const struct end *sender, uint64_t round,
                             uint8_t *payload)
{
    bool is_upper_end = sender > link->own || sender > link->peer;
    uint64_t random = mroce_mix(2 * link->epoch + is_upper_end) ^ round;
    uint64_t scale = UINT64_C(1) << mroce_random(&random) % (LARGEST_SHIFT + 1);
    uint32_t size = 1 + mroce_random(&random) % scale;

    for (uint32_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = mroce_random(&random);
        memcpy(payload + at, &word, sizeof(word));
    }
    return size;
}

static void check_payload(struct link *link, const struct end *sender, uint64_t round,
                          const uint8_t *bytes, uint32_t size)
{
    static uint8_t expected[LARGEST];

    require(size == make_payload(link, sender, round, expected) && !memcmp(bytes, expected, size),
            "wrong bytes in round %" PRIu64 " of epoch %" PRIu64, round, link->epoch);
    link->own->bytes += size;
}

static void post_receive(struct link *link)
{
    struct ibv_sge piece = {(uintptr_t)link->buffers->inbox[link->receives % DEPTH], LARGEST,
                            link->region->lkey};
    struct ibv_recv_wr request = {RECEIVE_BIT | link->receives++, .sg_list = &piece, .num_sge = 1};
    struct ibv_recv_wr *bad;

    require(!ibv_post_recv(link->qp, &request, &bad), "cannot post a receive");
}

static void post_round(struct link *link)
{
    static const enum ibv_wr_opcode opcodes[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND,
                                                 IBV_WR_ATOMIC_FETCH_AND_ADD};
    struct buffers *buffers = link->buffers;
    uint64_t round = link->posted++;
    size_t slot = round % DEPTH;
    uint32_t size = make_payload(link, link->own, round, buffers->source[slot]);
    const void *locals[] = {buffers->source[slot], buffers->read_back[slot], buffers->source[slot],
                            &buffers->fetched[slot]};

    for (enum request i = WRITE; i < REQUESTS_PER_ROUND; i++) {
        struct ibv_sge piece = {(uintptr_t)locals[i], i == ADD ? sizeof(uint64_t) : size,
                                link->region->lkey};
        struct ibv_send_wr request = {round * REQUESTS_PER_ROUND + i, .sg_list = &piece,
                                      .num_sge = 1, .opcode = opcodes[i]};
        struct ibv_send_wr *bad;

        if (i == ADD) {
            request.wr.atomic.remote_addr = link->peer->address;
            request.wr.atomic.rkey = link->peer->key;
            request.wr.atomic.compare_add = 1;
        } else {
            request.wr.rdma.remote_addr =
                link->peer->address + offsetof(struct buffers, target) + slot * LARGEST;
            request.wr.rdma.rkey = link->peer->key;
        }
        require(!ibv_post_send(link->qp, &request, &bad), "cannot post a request");
    }
}

static void check_completion(struct link *link, const struct ibv_wc *wc)
{
    bool is_receive = wc->wr_id & RECEIVE_BIT;
    uint64_t due = is_receive ? link->received++ : link->completed++;
    uint64_t round = is_receive ? due : due / REQUESTS_PER_ROUND;
    const struct buffers *buffers = link->buffers;

    require((wc->wr_id & ~RECEIVE_BIT) == due, "completion %" PRIu64 " came in place of %" PRIu64,
            wc->wr_id & ~RECEIVE_BIT, due);
    link->own->completions++;
    if (wc->status != IBV_WC_SUCCESS) {
        if (!link->first_error)
            link->first_error = wc->status;
    } else if (is_receive) {
        check_payload(link, link->peer, round, buffers->inbox[round % DEPTH], wc->byte_len);
        post_receive(link);
    } else if (due % REQUESTS_PER_ROUND == READ) {
        check_payload(link, link->own, round, buffers->read_back[round % DEPTH], wc->byte_len);
    } else if (due % REQUESTS_PER_ROUND == ADD) {
        require(buffers->fetched[round % DEPTH] == round, "add %" PRIu64 " fetched %" PRIu64, round,
                buffers->fetched[round % DEPTH]);
    }
}

bool link_step(struct link *link, uint64_t rounds)
{
    struct ibv_wc completions[DEPTH];

    while (!link->first_error && link->posted < rounds &&
           link->posted < link->completed / REQUESTS_PER_ROUND + DEPTH)
        post_round(link);

    int count = ibv_poll_cq(link->cq, DEPTH, completions);
    require(count >= 0, "cannot poll");
    for (int i = 0; i < count; i++)
        check_completion(link, &completions[i]);
    return count > 0;
}

bool link_is_idle(const struct link *link)
{
    return link->completed == link->posted * REQUESTS_PER_ROUND &&
           (!link->first_error || link->received == link->receives);
}

static void modify(struct link *link, struct ibv_qp_attr attr, int mask)
{
    int error = ibv_modify_qp(link->qp, &attr, IBV_QP_STATE | mask);

    require(!error, "cannot move a QP to state %d: %s", attr.qp_state, strerror(error));
}

void link_open(struct link *link, struct ibv_pd *pd, uint64_t epoch)
{
    *link = (struct link){link->own, link->peer, .epoch = epoch, .buffers = link->buffers};
    /* Mapped once and in full, so that only the library can make the process grow. */
    if (!link->buffers)
        link->buffers = mmap(NULL, sizeof(*link->buffers), PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    require(link->buffers != MAP_FAILED, "cannot map buffers");
    link->region = ibv_reg_mr(pd, link->buffers, sizeof(*link->buffers), ACCESS);
    link->cq = ibv_create_cq(pd->context, DEPTH * (REQUESTS_PER_ROUND + 1), NULL, NULL, 0);
    if (!link->region || !link->cq)
        err(EXIT_FAILURE, "cannot make a region and a CQ");
    link->buffers->counter = 0;

    struct ibv_qp_init_attr init = {
        .send_cq = link->cq,
        .recv_cq = link->cq,
        .cap = {DEPTH * REQUESTS_PER_ROUND, DEPTH, 1, 1, 0},
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = 1,
    };
    link->qp = ibv_create_qp(pd, &init);
    if (!link->qp || ibv_query_gid(pd->context, 1, 0, &link->own->gid))
        err(EXIT_FAILURE, "cannot make a QP");
    modify(link,
           (struct ibv_qp_attr){.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = ACCESS},
           IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    while (link->receives < DEPTH)
        post_receive(link);

    link->own->address = (uintptr_t)link->buffers;
    link->own->key = link->region->rkey;
    link->own->qp_number = link->qp->qp_num;
    link->own->published = epoch;
}

bool link_connect(struct link *link)
{
    if (link->own->connected != link->epoch && link->peer->published == link->epoch) {
        struct ibv_qp_attr attr = {
            .qp_state = IBV_QPS_RTR,
            .path_mtu = IBV_MTU_4096,
            .dest_qp_num = link->peer->qp_number,
            .ah_attr = {.grh.dgid = link->peer->gid, .is_global = 1, .port_num = 1},
            .max_rd_atomic = 2 * DEPTH,
            .max_dest_rd_atomic = 2 * DEPTH,
            .min_rnr_timer = 1,
            .timeout = TIMEOUT_67_MS,
            .retry_cnt = 7,
            .rnr_retry = ENDLESS_RNR_RETRY,
        };

        modify(link, attr,
               IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
        attr.qp_state = IBV_QPS_RTS;
        modify(link, attr,
               IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                   IBV_QP_MAX_QP_RD_ATOMIC);
        link->own->connected = link->epoch;
    }
    return link->own->connected == link->epoch && link->peer->connected == link->epoch;
}

void link_close(struct link *link)
{
    require(!ibv_destroy_qp(link->qp) && !ibv_destroy_cq(link->cq) && !ibv_dereg_mr(link->region),
            "cannot destroy a connection");
    link->qp = NULL;
}
