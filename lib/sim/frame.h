/*
 * Frames in flight, and the pool they come from.
 *
 * A frame whose middle is all zeros is kept hollow, as its two ends. A run that moves blank
 * buffers then fits the CPU's cache, however deep its queues are.
 */
#ifndef MROCE_SIM_FRAME_H
#define MROCE_SIM_FRAME_H

#include <stddef.h>
#include <stdint.h>

struct mroce_sim_frame {
    struct mroce_sim_frame *next;
    uint64_t arrival; /* at the far end of the link that it is on */
    uint32_t hash;    /* of its addresses and entropy, as switches see them */
    uint16_t length;
    uint16_t host; /* where it is going */
    bool urgent;   /* in the acks' class */
    bool hollow;
    uint8_t bytes[]; /* always holds the headers */
};

struct mroce_sim_frames {
    struct mroce_sim_frame *first, *last;
};

struct mroce_sim_pool {
    struct mroce_sim_frame *spare[2]; /* small and full-sized */
    struct mroce_sim_slab *slabs;
    size_t max_length;
    bool exhausted; /* a frame was lost for lack of memory */
};

void mroce_sim_pool_free(struct mroce_sim_pool *pool);

/* A copy of `length` bytes, at most the pool's `max_length`. NULL when memory runs out. */
struct mroce_sim_frame *mroce_sim_frame_new(struct mroce_sim_pool *pool, const uint8_t *bytes,
                                            size_t length);
void mroce_sim_frame_free(struct mroce_sim_pool *pool, struct mroce_sim_frame *frame);
/* All of the frame's bytes: its own, or rebuilt in `room`. */
const uint8_t *mroce_sim_frame_bytes(const struct mroce_sim_frame *frame, uint8_t *room);

static inline void mroce_sim_frames_push(struct mroce_sim_frames *frames,
                                         struct mroce_sim_frame *frame)
{
    frame->next = NULL;
    *(frames->first ? &frames->last->next : &frames->first) = frame;
    frames->last = frame;
}

static inline struct mroce_sim_frame *mroce_sim_frames_pop(struct mroce_sim_frames *frames)
{
    struct mroce_sim_frame *frame = frames->first;

    if (frame)
        frames->first = frame->next;
    return frame;
}

#endif
