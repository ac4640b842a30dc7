/* Blocks of one size. Freed ones are kept and reused last first, so steady traffic never mallocs.
 */
#ifndef MROCE_TRANSPORT_POOL_H
#define MROCE_TRANSPORT_POOL_H

#include <stdlib.h>

struct mroce_pool {
    void *spare; /* each begins with a pointer to the next */
    size_t block_size, alignment;
    size_t in_use;
};

/* Blocks of a `type` and `extra` bytes, which are a multiple of its alignment. */
#define MROCE_POOL_OF(type, extra)                                                                 \
    ((struct mroce_pool){.block_size = sizeof(type) + (extra), .alignment = alignof(type)})

/* Returns an uninitialised block, or NULL. */
static inline void *mroce_pool_take(struct mroce_pool *pool)
{
    void *block = pool->spare;

    if (block)
        pool->spare = *(void **)block;
    else
        block = aligned_alloc(pool->alignment, pool->block_size);
    pool->in_use += block != NULL;
    return block;
}

static inline void mroce_pool_give(struct mroce_pool *pool, void *block)
{
    *(void **)block = pool->spare;
    pool->spare = block;
    pool->in_use--;
}

static inline void mroce_pool_free(struct mroce_pool *pool)
{
    while (pool->spare)
        free(mroce_pool_take(pool));
}

#endif
