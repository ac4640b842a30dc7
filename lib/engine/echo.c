#include "engine/echo.h"

#include "engine/device.h"
#include "engine/inspect.h"

/* Polling keeps our own waking up out of the round trip that is measured. */
constexpr uint64_t POLL_NS = MROCE_MILLISECOND;
constexpr uint64_t NAP_NS = 100 * MROCE_MICROSECOND;

struct mroce_echo_wait {
    LIST_ENTRY(mroce_echo_wait) link;
    struct mroce_echo request;
    struct mroce_echo_reply *reply;
    uint64_t busy_until;
    int status; /* EAGAIN until it is sent, then ETIMEDOUT until it is answered */
};

void mroce_echo_answered(struct mroce_host *host, const struct mroce_arrival *arrival,
                         const struct mroce_packet *response, uint32_t rtt_ns)
{
    struct mroce_echo_wait *wait = LIST_FIRST(&mroce_lane_of_host(host)->echoes);

    while (wait && wait->request.id != response->control.id)
        wait = LIST_NEXT(wait, link);
    if (!wait || wait->status != ETIMEDOUT)
        return;
    *wait->reply = (struct mroce_echo_reply){
        .header = response->control,
        .source = arrival->source,
        .marks = arrival->marks,
        .payload_size = response->payload_size,
        .rtt_ns = rtt_ns,
    };
    wait->status = 0;
}

static void try_to_send(struct mroce_lane *lane, struct mroce_echo_wait *wait)
{
    uint64_t now = mroce_lane_clock(lane);
    int error = mroce_transport_echo(lane->transport, &wait->request, now);

    wait->status = error ? error : ETIMEDOUT;
    if (!error)
        wait->busy_until = now + POLL_NS;
    mroce_lane_transmit(lane);
}

static void pause_outside(struct mroce_lane *lane, const struct mroce_echo_wait *wait)
{
    bool polls = lane->now < wait->busy_until;

    mroce_progress_leave_poll(lane, !polls);
    if (polls)
        mroce_lock_give_way(&lane->lock);
    else
        mroce_nap(NAP_NS);
    mroce_lane_enter(lane);
}

int mroce_engine_echo(struct mroce_engine *engine, const struct mroce_echo *echo,
                      uint64_t timeout_ns, struct mroce_echo_reply *reply)
{
    if (mroce_engine_is_inherited(engine))
        return EIO;
    if (engine->stepped || echo->port >= engine->nic->port_count)
        return EINVAL;
    struct mroce_lane *lane = &engine->lanes[mroce_lane_of_qp(echo->source_qp, engine->lane_count)];
    struct mroce_echo_wait wait = {.request = *echo, .reply = reply, .status = EAGAIN};
    uint64_t start = mroce_lane_clock(lane);

    mroce_lane_enter(lane);
    wait.request.id = ++lane->last_echo;
    LIST_INSERT_HEAD(&lane->echoes, &wait, link);
    for (;;) {
        if (wait.status == EAGAIN)
            try_to_send(lane, &wait);
        if (engine->polled_lane)
            mroce_progress_poll(lane);
        else
            mroce_lane_turn(lane);
        if ((wait.status != EAGAIN && wait.status != ETIMEDOUT) || lane->now - start >= timeout_ns)
            break;
        pause_outside(lane, &wait);
    }
    LIST_REMOVE(&wait, link);
    mroce_progress_leave_poll(lane, true);
    return wait.status;
}
