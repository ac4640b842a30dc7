#include "transport/qp.h"
#include "wire/random.h"

enum {
    NOBODY = -1,
    PACER_BURST = 8,
    PACER_SLACK_NS = 1000,
};

static uint32_t capacity_gbps(const struct mroce_qp *qp)
{
    uint32_t gbps = qp->connection.window.cc.link_gbps;
    return gbps ? gbps : MROCE_NOMINAL_GBPS;
}

static uint64_t estimated_rtt(const struct mroce_qp *qp)
{
    uint32_t srtt = qp->connection.window.cc.srtt_ns;
    return srtt ? srtt : qp->profile->default_rtt_ns;
}

static uint32_t within_limits(const struct mroce_qp *qp, float packets)
{
    float most = (float)(qp->connection.flow_limit * qp->profile->fwnd_max);
    return MROCE_MAX((uint32_t)MROCE_MIN(packets, most), qp->profile->qwnd_min);
}

/* Section 6.3.2. */
static void update_qwnd_max(struct mroce_qp *qp)
{
    struct mroce_cc_qp *cc = &qp->connection.window.cc;
    float packets_per_bit = 1 / (8 * (float)cc->mtu);
    float packets = (float)UINT16_MAX * 2;

    if (cc->target_gbps)
        packets = cc->gamma * (float)MROCE_MIN(cc->target_gbps, capacity_gbps(qp)) *
                  (float)(estimated_rtt(qp) + cc->omega_ns) * packets_per_bit;
    else if (qp->connection.window.fast_start && qp->profile->initial_qwnd)
        packets = (float)qp->profile->initial_qwnd;
    else if (qp->connection.window.fast_start)
        packets = (float)capacity_gbps(qp) * (float)qp->profile->default_rtt_ns * packets_per_bit;
    cc->qwnd_max = within_limits(qp, packets);
}

static void set_fwnd(struct mroce_qp *qp, struct mroce_flow *flow, uint32_t fwnd)
{
    struct mroce_window *window = &qp->connection.window;

    window->active_flows += (fwnd > 0) - (flow->cc.fwnd > 0);
    window->cc.qwnd += fwnd - flow->cc.fwnd;
    flow->cc.fwnd = (uint16_t)fwnd;
    mroce_bitmap_set(qp->connection.open_flows, flow->id);
}

/* Section 7.4.2: the lowest idle flow, on a new path if it has had one. NULL without memory. */
static struct mroce_flow *take_idle_flow(struct mroce_qp *qp)
{
    struct mroce_connection *connection = &qp->connection;
    unsigned id = 0;

    while (id < connection->flow_count && connection->flows[id].cc.fwnd)
        id++;
    if (!mroce_flows_extend(qp, id))
        return NULL;
    if (connection->flows[id].packets_sent && !connection->flows[id].tracker)
        mroce_flow_change_entropy(qp, &connection->flows[id]);
    return &connection->flows[id];
}

/* Section 7.4.2: another flow opens once the others would still be large enough. */
static bool wants_another_flow(const struct mroce_qp *qp, uint32_t qwnd)
{
    uint32_t active = qp->connection.window.active_flows;

    return active < qp->connection.flow_limit &&
           (qp->profile->average_window * (active + 1) < qwnd ||
            qwnd >= active * qp->profile->fwnd_max);
}

/* Equal parts, which with cuts in proportion lets no flow starve. */
static void widen(struct mroce_qp *qp, uint32_t target)
{
    struct mroce_connection *connection = &qp->connection;
    struct mroce_window *window = &connection->window;
    uint32_t most = qp->profile->fwnd_max;
    struct mroce_flow *flow;

    while (window->cc.qwnd < target && wants_another_flow(qp, target) &&
           (flow = take_idle_flow(qp)))
        set_fwnd(
            qp, flow,
            MROCE_MIN(MROCE_MIN(qp->profile->fast_start_burst, most), target - window->cc.qwnd));
    target = MROCE_MIN(target, window->active_flows * most);
    if (window->cc.qwnd >= target)
        return;
    uint32_t part = MROCE_MAX((target - window->cc.qwnd) / window->active_flows, 1);
    while (window->cc.qwnd < target) {
        flow = &connection->flows[window->rotation++ % connection->flow_count];
        if (flow->cc.fwnd)
            set_fwnd(qp, flow,
                     MROCE_MIN(flow->cc.fwnd + MROCE_MIN(part, target - window->cc.qwnd), most));
    }
}

/* Closes the highest flows if the rest would fall below the floor, and cuts those in proportion. */
static void narrow(struct mroce_qp *qp, uint32_t target)
{
    struct mroce_connection *connection = &qp->connection;
    struct mroce_window *window = &connection->window;
    struct mroce_flow *end = connection->flows + connection->flow_count;

    while (window->active_flows > 1 && window->active_flows * qp->profile->fwnd_floor > target)
        set_fwnd(qp, --end, 0);
    if (window->cc.qwnd <= target)
        return;
    uint64_t total = window->cc.qwnd;
    uint64_t owed = mroce_mix(window->rotation++) % total; /* in 1/total of a packet */
    for (struct mroce_flow *flow = connection->flows; flow < end; flow++) {
        owed += flow->cc.fwnd * (total - target);
        set_fwnd(qp, flow, flow->cc.fwnd - (uint32_t)(owed / total));
        owed %= total;
    }
}

static void spread(struct mroce_qp *qp, uint32_t target)
{
    target = within_limits(qp, (float)target);
    if (target < qp->connection.window.cc.qwnd)
        narrow(qp, target);
    widen(qp, target);
}

/* A new rate applies to the wait that has begun. */
static void follow_pace(struct mroce_window *window, float old_gbps)
{
    uint64_t now = window->cc.now_ns;
    float ratio = window->cc.pace_gbps > 0 ? old_gbps / window->cc.pace_gbps : 0;

    if (window->pace_at > now)
        window->pace_at = now + (uint64_t)MROCE_MIN((float)(window->pace_at - now) * ratio, 1e9F);
}

/* Shows the QP to its algorithm, then restores the invariants that it may have broken. */
static void consult(struct mroce_qp *qp, void (*algorithm)(struct mroce_cc_qp *))
{
    struct mroce_connection *connection = &qp->connection;
    struct mroce_cc_qp *cc = &connection->window.cc;
    uint32_t before = cc->qwnd;
    float old_gbps = cc->pace_gbps;

    cc->now_ns = qp->transport->now;
    cc->flows = connection->flows;
    cc->flow_count = MROCE_MIN(connection->flow_count, connection->flow_limit);
    cc->fast_start = connection->window.fast_start;
    cc->sent = (uint32_t)qp->counters.packets_sent - connection->window.sent_before;
    connection->window.sent_before += cc->sent;
    algorithm(cc);
    follow_pace(&connection->window, old_gbps);

    uint32_t wanted = cc->qwnd;
    cc->evaluated_ns = cc->now_ns;
    cc->tally = (struct mroce_cc_tally){};
    cc->recent_min_rtt_ns = cc->qwnd = connection->window.active_flows = 0;
    for (struct mroce_flow *flow = connection->flows;
         flow < connection->flows + connection->flow_count; flow++) {
        uint32_t fwnd = MROCE_MIN(flow->cc.fwnd, qp->profile->fwnd_max);
        flow->cc.fwnd = 0;
        flow->cc.tally = (struct mroce_cc_tally){};
        set_fwnd(qp, flow, fwnd);
    }
    if (wanted != before)
        connection->window.fast_start = false;
    if (!connection->window.fast_start)
        spread(qp, wanted != before ? wanted : cc->qwnd);
}

static void enter_fast_start(struct mroce_qp *qp)
{
    for (unsigned id = 0; id < qp->connection.flow_count; id++)
        set_fwnd(qp, &qp->connection.flows[id], 0);
    qp->connection.window.cc.qwnd_fraction = 0;
    qp->connection.window.fast_start = true;
    qp->connection.window.bootstrapping = NOBODY;
    qp->connection.window.desired_gbps = capacity_gbps(qp);
    update_qwnd_max(qp);
}

static void leave_fast_start(struct mroce_qp *qp)
{
    qp->connection.window.fast_start = false;
    spread(qp, qp->connection.window.cc.qwnd);
}

void mroce_window_start(struct mroce_qp *qp)
{
    const struct mroce_profile *profile = qp->profile;
    struct mroce_cc_qp *cc = &qp->connection.window.cc;

    cc->epsilon = profile->epsilon;
    cc->beta = profile->beta;
    cc->lambda = profile->lambda;
    cc->gamma = profile->gamma;
    cc->omega_ns = (uint32_t)profile->omega_ns;
    cc->pace_gbps = profile->pace_gbps;
    cc->mtu = mroce_qp_mtu(qp);
    cc->flow_stride = sizeof(struct mroce_flow);
    cc->counters = qp->transport->counters.cc;
    enter_fast_start(qp);
    if (profile->cc && profile->cc->start)
        consult(qp, profile->cc->start);
}

void mroce_window_begin_turn(struct mroce_qp *qp)
{
    struct mroce_window *window = &qp->connection.window;
    uint64_t now = qp->transport->now;
    uint64_t idle_limit = qp->profile->fast_start_idle_ns;

    if (!qp->connection.busy_flows) {
        if (idle_limit && !window->fast_start && now - window->acked_at >= idle_limit)
            enter_fast_start(qp);
        window->fast_start_at = now;
    } else if (window->fast_start && window->cc.backlog &&
               now - window->fast_start_at > estimated_rtt(qp)) {
        leave_fast_start(qp);
    }
}

/* Figure 6.3: a burst on one flow of each port, then on the next such set, then round robin. */
void mroce_window_open_fast(struct mroce_qp *qp)
{
    struct mroce_connection *connection = &qp->connection;
    uint32_t sent = connection->window.cc.qwnd;
    uint32_t ports = (uint32_t)__builtin_popcount(connection->paths.local_ports);
    uint32_t burst = MROCE_MIN(qp->profile->fast_start_burst, qp->profile->fwnd_max);
    uint32_t id = sent / (ports * burst) * ports + sent % ports;

    if (id >= connection->flow_limit)
        id = sent % connection->flow_limit;
    if (sent >= connection->window.cc.qwnd_max || !mroce_flows_extend(qp, id) ||
        connection->flows[id].cc.fwnd >= qp->profile->fwnd_max)
        leave_fast_start(qp);
    else
        set_fwnd(qp, &connection->flows[id], connection->flows[id].cc.fwnd + 1U);
}

/* Pays off a negative fraction from this flow, down to `floor`. Another flow pays the rest. */
static void shrink(struct mroce_qp *qp, struct mroce_flow *flow, uint32_t floor)
{
    struct mroce_cc_qp *cc = &qp->connection.window.cc;

    while (cc->qwnd_fraction < 0 && flow->cc.fwnd > floor) {
        if (cc->qwnd <= qp->profile->qwnd_min) {
            qp->counters.held_at_qwnd_min++;
            cc->qwnd_fraction = 0;
            return;
        }
        set_fwnd(qp, flow, flow->cc.fwnd - 1U);
        cc->qwnd_fraction += 1;
    }
    cc->qwnd_fraction = MROCE_MAX(cc->qwnd_fraction, -1.0F);
}

static void decrease(struct mroce_qp *qp, struct mroce_flow *flow, float packets)
{
    if (flow->id == qp->connection.window.bootstrapping)
        qp->connection.window.bootstrapping = NOBODY;
    qp->connection.window.cc.qwnd_fraction -= packets;
    shrink(qp, flow, 0);
}

void mroce_window_note_loss(struct mroce_qp *qp, struct mroce_flow *flow, uint32_t lost)
{
    flow->cc.tally.lost += lost;
    qp->connection.window.cc.tally.lost += lost;
    if (lost && qp->connection.window.cc.lambda > 0)
        decrease(qp, flow, qp->connection.window.cc.lambda * (float)lost);
}

/* Section 6.3.3. */
static void converge(struct mroce_qp *qp, struct mroce_flow *flow, uint32_t delivered)
{
    struct mroce_cc_qp *cc = &qp->connection.window.cc;
    uint32_t floor = cc->qwnd > flow->id * qp->profile->fwnd_floor ? qp->profile->fwnd_floor : 0;
    float packets = (float)delivered * (cc->qwnd > 2 * cc->qwnd_max ? 1 : 0.5F);

    if (flow->cc.fwnd <= floor || !delivered)
        return;
    cc->qwnd_fraction -= MROCE_MIN(packets, (float)(cc->qwnd - cc->qwnd_max));
    shrink(qp, flow, floor);
    qp->counters.rate_hint_reductions++;
    qp->counters.flows_closed_by_rate_hint += !flow->cc.fwnd;
}

static void choose_new_flow(struct mroce_qp *qp)
{
    const struct mroce_flow *flow =
        wants_another_flow(qp, qp->connection.window.cc.qwnd) ? take_idle_flow(qp) : NULL;

    if (flow)
        qp->connection.window.bootstrapping = flow->id;
}

static void claim_increases(struct mroce_qp *qp, unsigned acked_id, bool acked_is_slow)
{
    struct mroce_window *window = &qp->connection.window;
    struct mroce_cc_qp *cc = &window->cc;

    while (cc->qwnd_fraction >= 1 && cc->qwnd < cc->qwnd_max) {
        if (window->bootstrapping == NOBODY)
            choose_new_flow(qp);
        bool bootstraps = window->bootstrapping != NOBODY;
        struct mroce_flow *flow =
            &qp->connection.flows[bootstraps ? (unsigned)window->bootstrapping : acked_id];
        if (flow->cc.fwnd + 1U >= MROCE_MIN(qp->profile->fast_start_burst, qp->profile->fwnd_max))
            window->bootstrapping = NOBODY;
        if (flow->cc.fwnd >= qp->profile->fwnd_max ||
            (!bootstraps && (acked_is_slow || !flow->cc.fwnd)))
            break;
        set_fwnd(qp, flow, flow->cc.fwnd + 1U);
        cc->qwnd_fraction -= 1;
    }
    cc->qwnd_fraction = MROCE_MIN(cc->qwnd_fraction, MROCE_MAX(cc->epsilon, 1));
}

static void increase(struct mroce_qp *qp, const struct mroce_flow *flow, uint32_t unmarked,
                     uint32_t rtt_ns)
{
    struct mroce_cc_qp *cc = &qp->connection.window.cc;
    float qwnd = (float)cc->qwnd;

    if (cc->qwnd >= cc->qwnd_max) {
        qp->counters.held_at_qwnd_max++;
        return;
    }
    cc->qwnd_fraction += (float)unmarked * MROCE_MIN(cc->epsilon, qwnd) / qwnd;
    claim_increases(qp, flow->id,
                    qp->profile->skip_slow_flows && cc->srtt_ns &&
                        rtt_ns > cc->srtt_ns + cc->srtt_ns / 8);
}

void mroce_window_feed(struct mroce_qp *qp, unsigned flow_id, const struct mroce_feedback *feedback)
{
    struct mroce_window *window = &qp->connection.window;
    struct mroce_cc_qp *cc = &window->cc;

    if (feedback->rate_hint && feedback->rate_hint != cc->target_gbps && qp->profile->rate_hints) {
        cc->target_gbps = feedback->rate_hint;
        update_qwnd_max(qp);
    }
    if (window->fast_start && (cc->backlog || feedback->marked))
        leave_fast_start(qp);

    struct mroce_flow *flow = &qp->connection.flows[flow_id];
    window->acked_at = qp->transport->now;
    flow->marks += feedback->marked;
    flow->cc.tally.delivered += feedback->delivered;
    flow->cc.tally.marked += feedback->marked;
    cc->tally.delivered += feedback->delivered;
    cc->tally.marked += feedback->marked;
    qp->counters.marks_reported += feedback->marked;
    if (window->fast_start)
        return;
    mroce_window_note_loss(qp, flow, feedback->lost);
    if (cc->qwnd > cc->qwnd_max) {
        converge(qp, flow, feedback->delivered); /* marks add nothing to this (6.3.4) */
        return;
    }
    if (feedback->marked)
        decrease(qp, flow, cc->beta * (float)feedback->marked);
    if (flow->limited && cc->backlog && feedback->delivered > feedback->marked)
        increase(qp, flow, feedback->delivered - feedback->marked, feedback->rtt_ns);
}

void mroce_window_update(struct mroce_qp *qp)
{
    struct mroce_window *window = &qp->connection.window;
    struct mroce_cc_qp *cc = &window->cc;
    uint32_t interval = cc->interval_ns ? cc->interval_ns : cc->srtt_ns;

    if (qp->profile->cc && qp->transport->now - cc->evaluated_ns >= interval)
        consult(qp, qp->profile->cc->evaluate);
    update_qwnd_max(qp);
    if (window->fast_start)
        return;
    /* Section 8.2.1. */
    float gbps = (float)cc->qwnd * (float)cc->mtu * 8 / (float)estimated_rtt(qp);
    window->desired_gbps = (uint32_t)MROCE_MIN(MROCE_MAX(gbps, 1), (float)capacity_gbps(qp));
}

void mroce_window_limit_flows(struct mroce_qp *qp, unsigned limit)
{
    struct mroce_connection *connection = &qp->connection;
    uint32_t qwnd = connection->window.cc.qwnd;

    connection->flow_limit = (uint16_t)MROCE_MIN(limit, connection->flow_limit);
    connection->window.bootstrapping = NOBODY;
    connection->window.fast_start = false;
    for (unsigned id = connection->flow_limit; id < connection->flow_count; id++)
        set_fwnd(qp, &connection->flows[id], 0);
    spread(qp, qwnd);
}

void mroce_window_pace(struct mroce_qp *qp, uint32_t size)
{
    struct mroce_window *window = &qp->connection.window;
    uint64_t now = qp->transport->now;
    float gap_ns = MROCE_MIN((float)size * 8 / window->cc.pace_gbps, 1e9F);
    /* A host that polls late may catch up by a burst, if that is under half a round trip. */
    uint64_t slack_ns = MROCE_MIN((uint64_t)gap_ns * PACER_BURST, window->cc.srtt_ns / 2);

    slack_ns = MROCE_MAX(slack_ns, PACER_SLACK_NS);
    if (window->pace_at + slack_ns < now)
        window->pace_at = now - slack_ns;
    window->pace_at += (uint64_t)gap_ns;
}
