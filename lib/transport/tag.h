/* A tag: one ordered stream of messages each way, with its own queues and sequence numbers. */
#ifndef MROCE_TRANSPORT_TAG_H
#define MROCE_TRANSPORT_TAG_H

#include "transport/inbound.h"
#include "transport/receive_queue.h"
#include "transport/rnr.h"
#include "transport/send_queue.h"

struct mroce_tag {
    struct mroce_qp *qp;
    void *owner;
    uint8_t number;
    uint8_t sent_in_turn;
    bool stalled;
    bool in_error : 1;
    bool responded_last : 1;       /* requests and responses take turns */
    uint32_t response_index;       /* the next packet of the first unsent response */
    struct mroce_list turn_node;   /* on its QP's `sending` or `stalled` */
    struct mroce_list review_node; /* on the lane's `reviewing` */

    struct mroce_send_queue sends;
    struct mroce_rnr rnr;
    struct mroce_list unsent_responses, sent_responses;

    struct mroce_inbound_table inbound;
    struct mroce_receives receives;
};

/* Forgets all work, with no completions. */
void mroce_tag_reset(struct mroce_tag *tag);
void mroce_tag_raise(struct mroce_tag *tag, enum ibv_event_type event);
/* Fills in the QP number. */
void mroce_tag_complete(struct mroce_tag *tag, bool is_receive, struct ibv_wc *wc);

#endif
