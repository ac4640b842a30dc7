#include "sim/frame.h"

#include "wire/bytes.h"

#include <stdlib.h>
#include <string.h>

enum {
    HEAD = 144, /* any headers */
    TAIL = 16,  /* padding and mCRC */
    SMALL = HEAD + TAIL,
    SLAB_FRAMES = 128,
};

struct mroce_sim_slab {
    struct mroce_sim_slab *next;
    alignas(MROCE_CACHE_LINE) uint8_t frames[];
};

void mroce_sim_pool_free(struct mroce_sim_pool *pool)
{
    while (pool->slabs) {
        struct mroce_sim_slab *slab = pool->slabs;
        pool->slabs = slab->next;
        free(slab);
    }
}

static void put_spare(struct mroce_sim_pool *pool, bool full_sized, struct mroce_sim_frame *frame)
{
    frame->next = pool->spare[full_sized];
    pool->spare[full_sized] = frame;
}

static void grow(struct mroce_sim_pool *pool, bool full_sized)
{
    size_t size = offsetof(struct mroce_sim_frame, bytes) + (full_sized ? pool->max_length : SMALL);
    size_t stride = (size + MROCE_CACHE_LINE - 1) / MROCE_CACHE_LINE * MROCE_CACHE_LINE;
    struct mroce_sim_slab *slab =
        aligned_alloc(MROCE_CACHE_LINE, sizeof(*slab) + SLAB_FRAMES * stride);

    if (!slab) {
        pool->exhausted = true;
        return;
    }
    slab->next = pool->slabs;
    pool->slabs = slab;
    for (size_t i = 0; i < SLAB_FRAMES; i++)
        put_spare(pool, full_sized, (struct mroce_sim_frame *)(void *)(slab->frames + i * stride));
}

static bool is_blank(const uint8_t *bytes, size_t size)
{
    return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static bool is_full_sized(size_t length, bool hollow)
{
    return length > SMALL && !hollow;
}

struct mroce_sim_frame *mroce_sim_frame_new(struct mroce_sim_pool *pool, const uint8_t *bytes,
                                            size_t length)
{
    bool hollow = length > SMALL && is_blank(bytes + HEAD, length - SMALL);
    bool full_sized = is_full_sized(length, hollow);

    if (!pool->spare[full_sized])
        grow(pool, full_sized);
    struct mroce_sim_frame *frame = pool->spare[full_sized];
    if (!frame)
        return NULL;
    pool->spare[full_sized] = frame->next;
    frame->length = (uint16_t)length;
    frame->hollow = hollow;
    if (hollow) {
        memcpy(frame->bytes, bytes, HEAD);
        memcpy(frame->bytes + HEAD, bytes + length - TAIL, TAIL);
    } else {
        memcpy(frame->bytes, bytes, length);
    }
    return frame;
}

void mroce_sim_frame_free(struct mroce_sim_pool *pool, struct mroce_sim_frame *frame)
{
    put_spare(pool, is_full_sized(frame->length, frame->hollow), frame);
}

const uint8_t *mroce_sim_frame_bytes(const struct mroce_sim_frame *frame, uint8_t *room)
{
    if (!frame->hollow)
        return frame->bytes;
    memcpy(room, frame->bytes, HEAD);
    memset(room + HEAD, 0, frame->length - SMALL);
    memcpy(room + frame->length - TAIL, frame->bytes + HEAD, TAIL);
    return room;
}
