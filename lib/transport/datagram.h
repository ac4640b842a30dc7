/* UD QPs. MetaRoCE has no datagram service; ours is a private type of Unreliable Control. */
#ifndef MROCE_TRANSPORT_DATAGRAM_H
#define MROCE_TRANSPORT_DATAGRAM_H

#include "transport/message.h"
#include "transport/turn.h"

enum {
    MROCE_SMALL_DATAGRAM = 128,
};

/*
 * A NIC reads a datagram at once, while ours may wait milliseconds for a new link. UCX counts on
 * the former: it reuses a connection request's buffer before the completion.
 */
void mroce_datagram_copy_if_small(struct mroce_message *request);
void mroce_datagram_take_turn(struct mroce_qp *qp, struct mroce_turn *turn);
/* Gives up on the link that the oldest datagram waits for. */
void mroce_datagram_drop_stuck(struct mroce_qp *qp);
void mroce_datagram_receive(struct mroce_qp *qp, const struct mroce_arrival *arrival,
                            const struct mroce_packet *packet);

#endif
