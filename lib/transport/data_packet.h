/* Builds a data packet straight in the driver's buffer, from registered memory each time. */
#ifndef MROCE_TRANSPORT_DATA_PACKET_H
#define MROCE_TRANSPORT_DATA_PACKET_H

#include "transport/flow.h"

struct mroce_data_packet {
    struct mroce_message *message;
    uint32_t index;
    uint16_t fsn;
    uint8_t flags;
    unsigned followers; /* so many may come behind it alike: full, and none the message's last */
};

/*
 * Commits the packet to `bytes`, the last reservation, and then its followers. Returns how many
 * went: none if the memory has gone, which fails the message unless this is a response being
 * resent.
 */
unsigned mroce_data_packet_send(struct mroce_qp *qp, const struct mroce_flow *flow,
                                struct mroce_data_packet data, uint8_t *bytes);

/* The same for any one packet whose payload is the message's from `offset` on. */
bool mroce_message_commit(struct mroce_message *message, struct mroce_packet *packet,
                          uint32_t offset, uint8_t *bytes, uint16_t entropy);

#endif
