/*
 * A tag's work requests. Those in [head, cursor) have been sent whole and await completion; the
 * one at `cursor` has sent `index` packets. A request gets its MSN and CSN as it starts.
 */
#ifndef MROCE_TRANSPORT_SEND_QUEUE_H
#define MROCE_TRANSPORT_SEND_QUEUE_H

#include "transport/message.h"

struct mroce_send_queue {
    uint8_t *slots;
    uint32_t stride, mask, depth;
    uint32_t head, cursor, tail;
    uint32_t index;
    uint32_t backlog; /* packets not yet sent once */
    uint16_t next_msn, next_csn;
    uint16_t max_inline;
    uint16_t cdmsn; /* from the latest ack */
    uint8_t max_sge;
    bool started; /* the request at `cursor` has its MSN */
    bool has_sent;
    bool failing; /* one has failed; nothing more starts */
    bool signal_all, unordered;
    uint32_t watched; /* the head since `watched_at`, for the WQE timeout */
    uint64_t watched_at;
};

static inline struct mroce_message *mroce_send_queue_at(const struct mroce_send_queue *queue,
                                                        uint32_t position)
{
    return (void *)(queue->slots + (size_t)(position & queue->mask) * queue->stride);
}

/* Started, but with no packet on the wire yet. */
static inline bool mroce_send_queue_is_unsent(const struct mroce_send_queue *queue,
                                              const struct mroce_message *request)
{
    return queue->started && !queue->index && request == mroce_send_queue_at(queue, queue->cursor);
}

static inline uint32_t mroce_ring_size(uint32_t depth)
{
    return depth > 1 ? 1U << (32 - __builtin_clz(depth - 1)) : 1;
}

/* Each slot holds at least `room` bytes of data, whatever `attr` asks for. */
int mroce_send_queue_init(struct mroce_send_queue *queue, const struct mroce_tag_attr *attr,
                          uint32_t room);

/* The request whose packet `sends.index` may go now, or NULL. */
struct mroce_message *mroce_send_queue_next(struct mroce_tag *tag);
/* So many packets have gone, from that one on. */
void mroce_send_queue_advance(struct mroce_tag *tag, unsigned count);

/* The started request that `msn` belongs to, or NULL. */
struct mroce_message *mroce_send_queue_find(const struct mroce_send_queue *queue, uint16_t msn);

/* Whether a write that the peer may hold has started after this started request. */
bool mroce_request_may_hold_writes(const struct mroce_message *request);

/* These two only take note; mroce_review() acts, once no tracker is being walked. */
void mroce_request_finish(struct mroce_message *request);
void mroce_request_fail(struct mroce_message *request, enum ibv_wc_status status);
void mroce_review(struct mroce_transport *transport);

/* Empties the queue, with flush completions or without. */
void mroce_send_queue_flush(struct mroce_tag *tag, bool report);

/* Completes the oldest request if its own ack is missing but a CDMSN has covered it. */
bool mroce_send_queue_reclaim(struct mroce_tag *tag);

#endif
