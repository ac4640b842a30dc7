#include "coll/watch.h"

#include <stdio.h>

constexpr uint64_t FIRST_ROLL_CALL_NS = 100 * MROCE_MILLISECOND;
constexpr uint64_t ROLL_CALL_NS = 500 * MROCE_MILLISECOND;
constexpr uint64_t DEFAULT_TIMEOUT_NS = 600 * MROCE_SECOND;
constexpr uint64_t FAREWELL_TIMEOUT_NS = 2 * MROCE_SECOND;

enum {
    CLAIM_TEXT_SIZE = 100,
};

/* The ranks but ours, one by one. NULL ends them. */
static struct mroce_coll_channel *peer_at(const struct mroce_comm *comm, unsigned index)
{
    unsigned rank = index + (index >= comm->topology.rank);

    return rank < comm->topology.size ? mroce_comm_channel(comm, rank) : NULL;
}

/* Even a failure that we only heard of is passed on, so that it arrives before our QPs close. */
static void spread(struct mroce_comm *comm, const struct mroce_coll_failure *failure)
{
    struct mroce_coll_channel *channel;

    if (comm->code)
        return;
    comm->code = failure->code;
    memcpy(comm->cause, failure->cause, sizeof(comm->cause));
    for (unsigned i = 0; (channel = peer_at(comm, i)); i++) {
        if (channel->is_lost || channel->failed_in)
            continue;
        struct mroce_coll_failure *notice = &channel->outbox->failure;
        notice->call = failure->call;
        notice->code = failure->code;
        memcpy(notice->cause, failure->cause, sizeof(notice->cause));
        mroce_channel_mail(channel, MROCE_MESSAGE_FAILURE, 0, notice, sizeof(*notice));
    }
}

/* Fails with mroce_coll_error(). */
static void fail(struct mroce_comm *comm, int code)
{
    struct mroce_coll_failure failure = {comm->claim.call, code, {}};

    memcpy(failure.cause, mroce_coll_error(), sizeof(failure.cause));
    spread(comm, &failure);
}

void mroce_watch_fail_locally(struct mroce_comm *comm, int code)
{
    fail(comm,
         mroce_coll_fail(code, "rank %u failed: %s", comm->topology.rank, mroce_coll_error()));
}

static void adopt_failure(struct mroce_comm *comm, const struct mroce_coll_channel *channel)
{
    if (!channel->failed_in || channel->failed_in > comm->claim.call)
        return;
    struct mroce_coll_failure failure = channel->inbox->failure;
    failure.code = failure.code > 0 ? failure.code : EIO;
    mroce_coll_tame(failure.cause, sizeof(failure.cause));
    spread(comm, &failure);
}

void mroce_watch_lose(struct mroce_comm *comm, struct mroce_coll_channel *channel,
                      enum ibv_wc_status status)
{
    channel->is_lost = true;
    if (channel->rank < 0)
        return;
    adopt_failure(comm, channel);
    if (status == IBV_WC_WR_FLUSH_ERR)
        mroce_coll_blame("rank %u lost its connection to rank %d", comm->topology.rank,
                         channel->rank);
    else
        mroce_coll_blame("rank %d is dead or unreachable (%s)", channel->rank,
                         ibv_wc_status_str(status));
    fail(comm, ECONNRESET);
}

void mroce_watch_hear(struct mroce_comm *comm, struct mroce_coll_channel *channel,
                      struct mroce_coll_event event)
{
    unsigned parity = event.index & 1;
    uint64_t call;

    if (event.kind == MROCE_MESSAGE_PRESENCE) {
        call = channel->present_in[parity] = channel->inbox->presences[parity].call;
    } else {
        channel->failed_in = channel->inbox->failure.call;
        call = UINT64_MAX;
        adopt_failure(comm, channel);
    }
    comm->watch.latest_notice = MROCE_MAX(comm->watch.latest_notice, call);
}

static struct mroce_claim claim_for(const struct mroce_comm *comm, unsigned peer)
{
    struct mroce_claim claim = comm->claim;

    if (claim.kind == MROCE_ALLTOALLV) {
        claim.sends = comm->call.collective.input_counts[peer];
        claim.receives = comm->call.collective.output_counts[peer];
    }
    return claim;
}

static const char *known(const char *name)
{
    return name ? name : "?";
}

static const char *describe(const struct mroce_claim *claim, char text[CLAIM_TEXT_SIZE])
{
    char detail[32] = "";

    if (claim->is_farewell)
        return "mroce_comm_destroy";
    if (claim->kind == MROCE_ALLTOALLV)
        snprintf(detail, sizeof(detail), " out, %ju in", claim->receives);
    else if (mroce_kind_has_root(claim->kind))
        snprintf(detail, sizeof(detail), ", root %u", claim->root);
    snprintf(text, CLAIM_TEXT_SIZE, "%s(%ju %s%s%s%s, %s)",
             known(mroce_collective_name(claim->kind)), claim->sends,
             known(mroce_datatype_name(claim->type)), detail,
             mroce_kind_reduces(claim->kind) ? ", " : "",
             mroce_kind_reduces(claim->kind) ? known(mroce_reduction_name(claim->reduction)) : "",
             known(mroce_algorithm_name(claim->algorithm)));
    return claim->kind == MROCE_BARRIER ? "barrier" : text;
}

static bool is_present(const struct mroce_comm *comm, const struct mroce_coll_channel *channel)
{
    return channel->present_in[mroce_comm_parity(comm)] == comm->claim.call;
}

static void compare_claims(struct mroce_comm *comm, const struct mroce_coll_channel *channel)
{
    const struct mroce_claim *theirs = &channel->inbox->presences[mroce_comm_parity(comm)];
    struct mroce_claim ours = claim_for(comm, channel->rank), expected = ours;
    char our_text[CLAIM_TEXT_SIZE], their_text[CLAIM_TEXT_SIZE];

    expected.sends = ours.receives;
    expected.receives = ours.sends;
    if (is_present(comm, channel) && memcmp(theirs, &expected, sizeof(expected)) != 0)
        fail(comm, mroce_coll_fail(EINVAL, "ranks disagree: rank %u called %s, and rank %d %s",
                                   comm->topology.rank, describe(&ours, our_text), channel->rank,
                                   describe(theirs, their_text)));
}

static void read_notices(struct mroce_comm *comm)
{
    struct mroce_coll_channel *channel;

    for (unsigned i = 0; (channel = peer_at(comm, i)); i++)
        adopt_failure(comm, channel);
    for (unsigned i = 0; (channel = peer_at(comm, i)) && !comm->code; i++)
        compare_claims(comm, channel);
}

static int call_roll(struct mroce_comm *comm)
{
    unsigned parity = mroce_comm_parity(comm);
    struct mroce_coll_channel *channel;
    int code = 0;

    for (unsigned i = 0; (channel = peer_at(comm, i)) && !code; i++) {
        struct mroce_claim *presence = &channel->outbox->presences[parity];

        if (!comm->watch.is_announced) {
            *presence = claim_for(comm, channel->rank);
            code = mroce_channel_mail(channel, MROCE_MESSAGE_PRESENCE, parity, presence,
                                      sizeof(*presence));
        }
        if (!code)
            code = mroce_channel_probe(channel);
    }
    comm->watch.is_announced = true;
    return code;
}

static void give_up(struct mroce_comm *comm, uint64_t timeout_ns)
{
    double seconds = (double)timeout_ns / MROCE_SECOND;
    struct mroce_claim claim = claim_for(comm, comm->topology.rank);
    struct mroce_coll_channel *channel;
    char text[CLAIM_TEXT_SIZE];

    for (unsigned i = 0; (channel = peer_at(comm, i)) && is_present(comm, channel);)
        i++;
    if (channel)
        mroce_coll_blame("rank %d is missing: rank %u waited %g s for it in %s", channel->rank,
                         comm->topology.rank, seconds, describe(&claim, text));
    else
        mroce_coll_blame("%s made no progress for %g s", describe(&claim, text), seconds);
    fail(comm, ETIMEDOUT);
}

static uint64_t timeout_of(const struct mroce_comm *comm)
{
    if (comm->call.is_farewell)
        return FAREWELL_TIMEOUT_NS;
    return comm->mesh->timeout_ns ? MROCE_MIN(comm->mesh->timeout_ns, INT64_MAX)
                                  : DEFAULT_TIMEOUT_NS;
}

uint64_t mroce_watch_tick(struct mroce_comm *comm, uint64_t now)
{
    struct mroce_watch *watch = &comm->watch;
    uint64_t timeout_ns = timeout_of(comm);

    if (watch->has_progressed) {
        watch->has_progressed = false;
        watch->quiet_since = now;
        watch->next_roll_call = now + MROCE_MIN(FIRST_ROLL_CALL_NS, timeout_ns / 2);
    }
    if (watch->latest_notice >= comm->claim.call)
        read_notices(comm);
    if (!comm->code && now - watch->quiet_since >= timeout_ns)
        give_up(comm, timeout_ns);
    if (!comm->code && now >= watch->next_roll_call) {
        int code = call_roll(comm);

        if (code)
            mroce_watch_fail_locally(comm, code);
        watch->next_roll_call = now + ROLL_CALL_NS;
    }
    return MROCE_MIN(watch->next_roll_call, watch->quiet_since + timeout_ns);
}

bool mroce_watch_is_flushed(struct mroce_comm *comm)
{
    struct mroce_coll_channel *channel;
    bool is_flushed = true;

    for (unsigned i = 0; (channel = peer_at(comm, i)); i++)
        if (channel->outstanding && !channel->is_lost && !channel->failed_in)
            is_flushed &= mroce_channel_probe(channel) != 0;
    return is_flushed;
}

void mroce_watch_sever(struct mroce_comm *comm)
{
    struct mroce_coll_channel *channel;

    for (unsigned i = 0; (channel = peer_at(comm, i)); i++) {
        channel->is_lost = true;
        mroce_mesh_sever(comm->mesh, mroce_comm_tag_number(comm), channel->number);
    }
}
