/*
 * Puts the payload of Sends and writes into memory. On an RC QP, a write to a region without
 * relaxed ordering shows only after all earlier messages, and its last bytes last: packets that
 * come too early are held in a bounded pool.
 */
#ifndef MROCE_TRANSPORT_PLACE_H
#define MROCE_TRANSPORT_PLACE_H

#include "transport/inbound.h"

struct mroce_held {
    struct mroce_held *next;
    uint32_t posn;
    alignas(MROCE_CACHE_LINE) uint8_t payload[]; /* or each wide access is split in two */
};

struct mroce_outcome mroce_place_send(struct mroce_tag *tag, struct mroce_inbound *message,
                                      const struct mroce_packet *packet);
struct mroce_outcome mroce_place_write(struct mroce_tag *tag, struct mroce_inbound *message,
                                       const struct mroce_packet *packet);
/* The message is now the oldest. False if its region has gone. */
bool mroce_place_held(struct mroce_tag *tag, struct mroce_inbound *message);
void mroce_discard_held(const struct mroce_qp *qp, struct mroce_inbound *message);

#endif
