#include "dpdk/pool.h"

#include <rte_malloc.h>

#include <errno.h>

enum {
    SLACK_SHARE = 32, /* for buffers that would straddle two hugepages */
};

struct stack {
    unsigned count;
    void *buffers[];
};

static int create_stack(struct rte_mempool *pool)
{
    size_t size = sizeof(struct stack) + pool->size * sizeof(void *);

    pool->pool_data = rte_zmalloc_socket(NULL, size, 0, pool->socket_id);
    return pool->pool_data ? 0 : -ENOMEM;
}

static void destroy_stack(struct rte_mempool *pool)
{
    rte_free(pool->pool_data);
}

static int push(struct rte_mempool *pool, void *const *buffers, unsigned count)
{
    struct stack *stack = pool->pool_data;
    void **top = stack->buffers + stack->count;

    stack->count += count;
    for (unsigned i = 0; i < count; i++)
        top[i] = buffers[count - 1 - i];
    return 0;
}

static int pop(struct rte_mempool *pool, void **buffers, unsigned count)
{
    struct stack *stack = pool->pool_data;

    if (stack->count < count)
        return -ENOBUFS;
    stack->count -= count;
    void **top = stack->buffers + stack->count;
    for (unsigned i = 0; i < count; i++)
        buffers[i] = top[count - 1 - i];
    return 0;
}

static unsigned count_buffers(const struct rte_mempool *pool)
{
    return ((const struct stack *)pool->pool_data)->count;
}

static const struct rte_mempool_ops stack_ops = {
    .name = "mroce_stack",
    .alloc = create_stack,
    .free = destroy_stack,
    .enqueue = push,
    .dequeue = pop,
    .get_count = count_buffers,
};

RTE_MEMPOOL_REGISTER_OPS(stack_ops)

static void free_memory(struct rte_mempool_memhdr *, void *memory)
{
    rte_free(memory);
}

/* DPDK's own way rounds each large buffer up to whole pages, and misaligns af_xdp's memory. */
static bool populate(struct rte_mempool *pool)
{
    size_t stride = RTE_MAX(pool->header_size + pool->elt_size + pool->trailer_size, RTE_PGSIZE_4K);
    size_t size = (pool->size + pool->size / SLACK_SHARE + 1) * stride;
    void *memory = rte_malloc_socket(NULL, size, RTE_PGSIZE_4K, pool->socket_id);

    if (!memory)
        return false;
    if (rte_mempool_populate_virt(pool, memory, size, RTE_PGSIZE_4K, free_memory, memory) > 0)
        return pool->populated_size == pool->size;
    rte_free(memory);
    return false;
}

struct rte_mempool *mroce_pool_create(unsigned count, uint16_t frame_size, int numa_node)
{
    static unsigned serial;
    char name[RTE_MEMPOOL_NAMESIZE];

    snprintf(name, sizeof(name), "mroce%u", serial++);
    /* Unspread buffers are exactly as large as asked, which af_xdp relies on. */
    struct rte_mempool *pool = rte_mempool_create_empty(
        name, count, sizeof(struct rte_mbuf) + RTE_PKTMBUF_HEADROOM + frame_size, 0,
        sizeof(struct rte_pktmbuf_pool_private), numa_node, RTE_MEMPOOL_F_NO_SPREAD);
    if (!pool)
        return NULL;
    rte_pktmbuf_pool_init(pool, NULL);
    if (rte_mempool_set_ops_byname(pool, stack_ops.name, NULL) || !populate(pool)) {
        rte_mempool_free(pool);
        return NULL;
    }
    rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
    return pool;
}
