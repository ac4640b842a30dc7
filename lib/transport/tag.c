#include "transport/datagram.h"
#include "transport/qp.h"

#include <errno.h>

static void free_tag(struct mroce_tag *tag)
{
    free(tag->sends.slots);
    free(tag->receives.ring.slots);
    free(tag->inbound.slots);
    free(tag->rnr.heap);
    free(tag);
}

static bool make_slot(struct mroce_qp *qp, unsigned number)
{
    if (number < qp->tag_slots)
        return true;

    struct mroce_tag **tags =
        realloc(qp->tag_slots > 1 ? qp->tags : NULL, (number + 1) * sizeof(struct mroce_tag *));
    if (!tags)
        return false;
    if (qp->tag_slots == 1)
        tags[0] = qp->first_tag;
    qp->tags = tags;
    while (qp->tag_slots <= number)
        tags[qp->tag_slots++] = NULL;
    return true;
}

int mroce_tag_create(struct mroce_qp *qp, uint8_t number, const struct mroce_tag_attr *attr,
                     struct mroce_tag **created)
{
    if (qp->state != IBV_QPS_RESET || (number && qp->type == IBV_QPT_UD))
        return EINVAL;
    if (mroce_qp_tag(qp, number))
        return EEXIST;

    struct mroce_tag *tag = make_slot(qp, number) ? calloc(1, sizeof(*tag)) : NULL;
    if (!tag)
        return ENOMEM;
    uint32_t room = qp->type == IBV_QPT_UD ? MROCE_SMALL_DATAGRAM : 0;
    if (mroce_send_queue_init(&tag->sends, attr, room) ||
        mroce_receives_init(&tag->receives, attr)) {
        free_tag(tag);
        return ENOMEM;
    }
    tag->qp = qp;
    tag->owner = attr->owner;
    tag->number = number;
    mroce_list_init(&tag->unsent_responses);
    mroce_list_init(&tag->sent_responses);
    qp->tags[number] = *created = tag;
    qp->tag_count++;
    return 0;
}

static void empty_queues(struct mroce_tag *tag, bool report)
{
    mroce_send_queue_flush(tag, report);
    mroce_inbound_clear(tag);
    mroce_receives_flush(tag, report);
}

void mroce_tag_reset(struct mroce_tag *tag)
{
    empty_queues(tag, false);
    mroce_responses_clear(tag);
    mroce_list_remove(&tag->turn_node);
    mroce_list_remove(&tag->review_node);
    mroce_list_remove(&tag->rnr.waiting_node);
    tag->in_error = tag->sends.has_sent = false;
    tag->rnr.state = MROCE_RNR_CLEAR;
    tag->rnr.retries = tag->inbound.nak = 0;
    tag->sends.next_msn = tag->sends.next_csn = 0;
    tag->inbound.next_msn = tag->receives.head_csn = 0;
    tag->inbound.continued = 0;
}

void mroce_tag_destroy(struct mroce_tag *tag)
{
    struct mroce_qp *qp = tag->qp;

    if (qp->tag_count == 1) {
        mroce_qp_destroy(qp);
    } else {
        mroce_tag_reset(tag);
        qp->tags[tag->number] = NULL;
        qp->tag_count--;
    }
    free_tag(tag);
}

void mroce_tag_raise(struct mroce_tag *tag, enum ibv_event_type event)
{
    struct mroce_host *host = tag->qp->transport->host;
    host->event(host, tag->owner, event);
}

void mroce_tag_complete(struct mroce_tag *tag, bool is_receive, struct ibv_wc *wc)
{
    struct mroce_host *host = tag->qp->transport->host;

    wc->qp_num = mroce_tag_qp_num(tag);
    host->complete(host, tag->owner, is_receive, wc);
}

void mroce_tag_fail(struct mroce_tag *tag, const char *cause)
{
    struct mroce_qp *qp = tag->qp;
    struct mroce_host *host = qp->transport->host;
    bool any_left = false;

    if (tag->in_error)
        return;
    tag->in_error = true;
    host->failed(host, tag->owner, cause);
    empty_queues(tag, true);
    if (tag->receives.shared)
        mroce_tag_raise(tag, IBV_EVENT_QP_LAST_WQE_REACHED);
    mroce_qp_for_each_tag (other, qp)
        any_left |= !other->in_error;
    if (!any_left)
        qp->state = IBV_QPS_ERR;
}

void mroce_tag_set_unordered(struct mroce_tag *tag, bool sends, bool receives)
{
    tag->sends.unordered = sends;
    tag->receives.unordered = receives;
}

struct mroce_qp *mroce_tag_qp(const struct mroce_tag *tag)
{
    return tag->qp;
}

uint32_t mroce_tag_qp_num(const struct mroce_tag *tag)
{
    return (uint32_t)tag->number << MROCE_TAG_SHIFT | tag->qp->number;
}

enum ibv_qp_state mroce_tag_state(const struct mroce_tag *tag)
{
    return tag->in_error ? IBV_QPS_ERR : tag->qp->state;
}
