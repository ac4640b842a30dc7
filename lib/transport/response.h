/* Responses to reads and atomics: made by the responder, taken by the requester. */
#ifndef MROCE_TRANSPORT_RESPONSE_H
#define MROCE_TRANSPORT_RESPONSE_H

#include "transport/inbound.h"
#include "transport/message.h"

enum {
    /* Twice what a requester has outstanding, because its acks of our responses can lag. */
    MROCE_MAX_RESPONSES = 2 * MROCE_MAX_READS,
};

/* Queues a request's response; an atomic's `original` is filled in after. NULL without memory. */
struct mroce_message *mroce_response_create(struct mroce_tag *tag,
                                            const struct mroce_inbound *request);
/* The response whose packet `response_index` may go now, or NULL. */
struct mroce_message *mroce_response_next(const struct mroce_tag *tag);
void mroce_response_advance(struct mroce_tag *tag, unsigned count);
/* All its packets have been acked. */
void mroce_response_finish(struct mroce_message *response);
/* Its region has gone. Frees it and fails its tag. */
void mroce_response_fail(struct mroce_message *response);
void mroce_responses_clear(struct mroce_tag *tag);

/* `tag` may be NULL. */
struct mroce_outcome mroce_response_receive(struct mroce_qp *qp, struct mroce_tag *tag,
                                            const struct mroce_packet *packet);

#endif
