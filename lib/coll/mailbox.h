/*
 * The memory that one rank keeps for one peer on one tag, and the messages that land in it.
 *
 * Every message is an RDMA write with immediate. The sender composes it at the same place in an
 * outbox of its own. No message needs credit, for two reasons. A lane has one grant out to a peer
 * at a time. And no rank finishes a call before all have begun it, so a peer is at most one call
 * ahead: what belongs to a call is kept twice, by the parity of the call's number.
 */
#ifndef MROCE_COLL_MAILBOX_H
#define MROCE_COLL_MAILBOX_H

#include "coll/base.h"

enum {
    MROCE_COLL_LANES = 32,
    MROCE_MAX_PARCELS = 16, /* to one peer in one call */
    MROCE_COLL_LINE = 64,
};

/* The immediate is `kind << 8 | index`. */
enum mroce_message_kind {
    MROCE_MESSAGE_PARCEL,   /* small data, unasked, then a stamp; the index is parity and ordinal */
    MROCE_MESSAGE_GRANT,    /* where the next large data goes; the index is the lane */
    MROCE_MESSAGE_BULK,     /* that data, straight to its place; the index is the lane */
    MROCE_MESSAGE_PRESENCE, /* a claim, from a rank that has waited long; the index is the parity */
    MROCE_MESSAGE_FAILURE,
};

/* What a rank takes a call to be. A stamp is a hash of it. */
struct mroce_claim {
    uint64_t call;
    uint8_t kind, type, reduction, algorithm;
    uint16_t root, is_farewell;
    uint64_t sends, receives; /* the count; of all-to-all-v, to and from the peer */
};

struct mroce_grant {
    uint64_t address, stamp;
    uint32_t rkey, bytes;
};

struct mroce_coll_failure {
    uint64_t call;
    int32_t code;
    char cause[MROCE_CAUSE_SIZE];
};

struct mroce_mailbox {
    struct mroce_grant grants[MROCE_COLL_LANES];
    struct mroce_claim presences[2];
    struct mroce_coll_failure failure;
    uint64_t probe; /* written without an immediate, to learn whether the peer lives */
    alignas(MROCE_COLL_LINE) uint8_t parcels[]; /* an area for each parity */
};

static inline size_t mroce_mailbox_size(size_t parcel_area)
{
    return sizeof(struct mroce_mailbox) + 2 * parcel_area;
}

#endif
