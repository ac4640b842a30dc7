/*
 * The default algorithm. doc/congestion-control.md gives the reasons for its rules.
 *
 * It keeps a window that may be a fraction of a packet, and paces at that window a round trip.
 * Marks and queueing delay shrink it; loss does only when it comes with a queue, or is heavy.
 * The baseline's reactions stay on just to move window from congested flows to the others.
 */
#include "transport/profile.h"
#include "wire/bytes.h"

#include <math.h>

constexpr float GROWTH = 0.16F; /* a step at 1 Gbit/s; it falls with the square root of the rate */
constexpr float MOST_STEP = 0.5F;     /* up or down, after the first congestion */
constexpr float MARK_STEP = 0.06F;    /* down, if every packet is marked */
constexpr float QUEUE_STEP = 0.5F;    /* the part of an excess queue that one step removes */
constexpr float ACCELERATION = 1.5F;  /* of growth, for each further calm step */
constexpr float HEAVY_LOSS = 0.25F;   /* congestion, whatever the delay */
constexpr float CROWD_START = 0.125F; /* of a hint of 1 Gbit/s */
constexpr float UNEVEN_PATHS = 1.25F; /* room in a window, since some of its flows wait in queues */
constexpr float LEAST_GBPS = 0.02F;

enum {
    /* Packets at the bottleneck. Past the first, delay stands in for marks, fully at the second. */
    QUEUE_LOW = 24,
    QUEUE_HIGH = 100,
    LONE_QUEUE = 40, /* more for a receiver's only sender, since software takes packets in bursts */
    UNKNOWN_LINK_QUEUE_NS = 100000,
    STALL_NS = 200000,

    CALM_STEPS = 6, /* without congestion, after which growth speeds up and may pass the hint */
    NEVER_CONGESTED = 100,
    HEADROOM = 2,      /* over the hint, and over what is in use */
    SPARE_PACKETS = 2, /* in QWND, so that the pacer and not a rounded window sets a small rate */
    LOSS_MEMORY = 4,   /* packets, or a window if that is more */
    HEAVY_LOSS_FLOOR = 8,
    BALANCED_LEAST = 16, /* a smaller window has nothing to move among flows */
    BALANCED_MOST = 128, /* the most that one round trip of marks moves */
    LEAST_INTERVAL_NS = 8000,
};

struct [[gnu::may_alias]] state {
    float window;                  /* packets; 0 until fast start ends */
    float loss;                    /* smoothed */
    float beta, lambda, pace_gbps; /* the profile's */
    uint8_t calm;                  /* steps since congestion */
    bool stalled, joined_crowd;
};

static_assert(sizeof(struct state) <= sizeof(((struct mroce_cc_qp *)0)->scratch), "it must fit");

/* What the last interval showed. Times are in nanoseconds, and rates in Gbit/s. */
struct reading {
    float delay;  /* in queues */
    float excess; /* of that, past QUEUE_LOW */
    float marked; /* the share of packets, by switches or by delay */
    float hinted; /* the window that gives the hinted rate */
    float used;   /* the window really in use */
};

static float packet_bits(const struct mroce_cc_qp *qp)
{
    return 8 * (float)qp->mtu;
}

/* Under one packet, a sender waits for its ack and then idles: delay adds to its gap just once. */
static float loop_time(const struct mroce_cc_qp *qp, float window, float delay)
{
    return (float)qp->min_rtt_ns + delay * MROCE_MIN(window, 1);
}

static float rate_of(const struct mroce_cc_qp *qp, float window, float delay)
{
    return window * packet_bits(qp) / loop_time(qp, window, delay);
}

/* A hint of 1 is the least there is, and says only that the senders are many. */
static bool is_in_crowd(const struct mroce_cc_qp *qp)
{
    return qp->target_gbps == 1;
}

/* Takes the bottleneck to be shared among as many equals as the hint implies. */
static void read_queue(const struct mroce_cc_qp *qp, float window, struct reading *reading)
{
    float hint = (float)qp->target_gbps;
    float link = (float)qp->link_gbps;
    float speed = hint > 1 ? MROCE_MIN(rate_of(qp, window, reading->delay) / hint, 1) * link : link;
    float packet_time = packet_bits(qp) / speed;
    float allowed = QUEUE_LOW + LONE_QUEUE * MROCE_MIN(hint / link, 1);

    reading->excess = MROCE_MAX(reading->delay - allowed * packet_time, 0);
    float marked = reading->excess / ((QUEUE_HIGH - QUEUE_LOW) * packet_time);
    reading->marked = MROCE_MAX(reading->marked, marked);
}

/* An old flight's losses can be found long afterwards; those leave nothing missing now. */
static uint32_t fresh_losses(const struct mroce_cc_qp *qp)
{
    return qp->sent > qp->tally.delivered
               ? MROCE_MIN(qp->sent - qp->tally.delivered, qp->tally.lost)
               : 0;
}

static struct reading read_signals(const struct mroce_cc_qp *qp, float window)
{
    float delivered = (float)qp->tally.delivered;
    float elapsed = (float)(qp->now_ns - qp->evaluated_ns);
    uint32_t hint = qp->target_gbps ? qp->target_gbps : qp->link_gbps;
    struct reading reading = {
        .delay = (float)(qp->recent_min_rtt_ns - qp->min_rtt_ns),
        .marked = (float)qp->tally.marked / delivered,
        .used = MROCE_MAX((float)qp->in_flight, delivered * (float)qp->srtt_ns / (elapsed + 1)),
    };

    reading.hinted =
        hint ? (float)hint * loop_time(qp, window, reading.delay) / packet_bits(qp) : INFINITY;
    if (window >= BALANCED_LEAST)
        reading.hinted *= UNEVEN_PATHS;
    /* Without a link speed, the queue is a ring that pushes back, and delay alone is harmless. */
    if (qp->link_gbps)
        read_queue(qp, window, &reading);
    bool queueing = qp->link_gbps ? reading.excess > 0 : reading.delay > UNKNOWN_LINK_QUEUE_NS;
    if (reading.marked > 1 || (queueing && fresh_losses(qp)))
        reading.marked = 1;
    return reading;
}

static void smooth_loss(const struct mroce_cc_qp *qp, struct state *state)
{
    float packets = (float)MROCE_MAX(qp->sent, qp->tally.delivered);

    state->loss += ((float)fresh_losses(qp) - state->loss * packets) /
                   (packets + MROCE_MAX(state->window, LOSS_MEMORY));
}

/* Slower senders grow faster, whatever their round trips, and that is what makes rates equal. */
static float growth(const struct mroce_cc_qp *qp, const struct state *state,
                    const struct reading *reading)
{
    if (state->window > HEADROOM * reading->used + SPARE_PACKETS)
        return 0;
    if (state->calm == NEVER_CONGESTED)
        return 1;
    float step = GROWTH / sqrtf(rate_of(qp, state->window, reading->delay));
    for (unsigned calm = CALM_STEPS; calm < state->calm && step < MOST_STEP; calm++)
        step *= ACCELERATION;
    return MROCE_MIN(step, MOST_STEP);
}

static float next_window(const struct mroce_cc_qp *qp, const struct state *state,
                         const struct reading *reading)
{
    float window = state->window;
    float period = loop_time(qp, window, reading->delay) / MROCE_MIN(window, 1);
    float step = growth(qp, state, reading) * (1 - reading->marked) - MARK_STEP * reading->marked -
                 QUEUE_STEP * reading->excess / period;
    float next = window * (1 + MROCE_MAX(step, -MOST_STEP));
    bool may_pass_hint = state->calm > CALM_STEPS && !is_in_crowd(qp);

    if (state->loss > HEAVY_LOSS) {
        float floor = MROCE_MIN(window, MROCE_MIN(reading->hinted / 4, HEAVY_LOSS_FLOOR));
        next = MROCE_MIN(next, MROCE_MAX(window * (1 - MOST_STEP * state->loss), floor));
    }
    return MROCE_MIN(next, reading->hinted * (may_pass_hint ? HEADROOM : 1));
}

static void adjust(const struct mroce_cc_qp *qp, struct state *state, const struct reading *reading)
{
    if (reading->marked > 0 || state->loss > HEAVY_LOSS) {
        state->calm = 0;
        state->window = MROCE_MIN(state->window, reading->hinted);
        state->window = MROCE_MIN(state->window, UNEVEN_PATHS * reading->used + SPARE_PACKETS);
    } else if (state->calm < NEVER_CONGESTED - 1) {
        state->calm++;
    }
    state->window = next_window(qp, state, reading);

    /* All start from below, so that the queue empties and each learns the true round trip. */
    if (is_in_crowd(qp) && qp->tally.lost && !state->joined_crowd) {
        state->joined_crowd = true;
        state->calm = 0;
        state->window = MROCE_MIN(state->window, CROWD_START * reading->hinted);
    }
    float least = qp->link_gbps ? LEAST_GBPS * (float)qp->min_rtt_ns / packet_bits(qp) : 1;
    state->window = MROCE_MAX(state->window, least);
    state->window = MROCE_MIN(state->window, (float)qp->qwnd_max);
}

static void steer(struct mroce_cc_qp *qp, const struct state *state, float delay)
{
    float window = state->window;
    float balancing = window < BALANCED_LEAST ? 0 : MROCE_MIN(BALANCED_MOST / window, 1);
    float gbps = rate_of(qp, window, delay);
    float most_gbps = state->pace_gbps > 0 ? state->pace_gbps : INFINITY;

    qp->qwnd = MROCE_MIN((uint32_t)window + SPARE_PACKETS, qp->qwnd_max);
    qp->beta = state->beta * balancing;
    qp->lambda = state->lambda * balancing;
    qp->pace_gbps = gbps < (float)qp->link_gbps ? MROCE_MIN(gbps, most_gbps) : state->pace_gbps;
    qp->interval_ns = MROCE_MAX(qp->recent_min_rtt_ns, LEAST_INTERVAL_NS);
}

/* One long silence is more often a descheduled peer than a queue, so only a second one counts. */
static bool skips_stall(const struct mroce_cc_qp *qp, struct state *state)
{
    bool was_stalled = state->stalled;

    state->stalled = qp->recent_min_rtt_ns > 4 * (uint64_t)qp->min_rtt_ns + STALL_NS;
    return state->stalled && !was_stalled;
}

static void evaluate(struct mroce_cc_qp *qp)
{
    struct state *state = (struct state *)qp->scratch;

    if (qp->fast_start) {
        state->window = 0;
        return;
    }
    if (!qp->recent_min_rtt_ns || !qp->tally.delivered || skips_stall(qp, state))
        return;
    if (state->window == 0)
        state->window = (float)qp->qwnd;

    struct reading reading = read_signals(qp, state->window);
    smooth_loss(qp, state);
    adjust(qp, state, &reading);
    steer(qp, state, reading.delay);
}

static void start(struct mroce_cc_qp *qp)
{
    *(struct state *)qp->scratch = (struct state){.beta = qp->beta,
                                                  .lambda = qp->lambda,
                                                  .pace_gbps = qp->pace_gbps,
                                                  .calm = NEVER_CONGESTED};
    qp->epsilon = qp->beta = qp->lambda = 0;
    qp->gamma *= HEADROOM;
    qp->interval_ns = 1; /* at the first ack */
}

const struct mroce_cc mroce_cc_adaptive = {
    .abi = MROCE_CC_ABI,
    .name = "adaptive",
    .start = start,
    .evaluate = evaluate,
};
