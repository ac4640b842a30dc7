#include "coll/join.h"

#include "coll/launcher.h"
#include "coll/mesh.h"
#include "wire/random.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

constexpr uint64_t DEFAULT_TIMEOUT_NS = 60 * MROCE_SECOND;

struct exchange {
    mroce_exchange_fn *function;
    void *argument;
    struct mroce_card *mine, *theirs;
    unsigned size;
};

/* Exchanges the cards. If `code` is an error they report it instead, and it is returned. */
static int trade(const struct exchange *exchange, int code)
{
    char cause[MROCE_CAUSE_SIZE];

    if (code) {
        mroce_cards_report(exchange->mine, exchange->size, code);
        memcpy(cause, mroce_coll_error(), sizeof(cause));
    }
    mroce_coll_blame("the exchange between the ranks failed");
    int traded = exchange->function(exchange->argument, exchange->mine, exchange->theirs);
    if (code)
        return mroce_coll_fail(code, "%s", cause);
    return traded ? traded : mroce_cards_check(exchange->theirs, exchange->size);
}

int mroce_comm_create(const struct mroce_comm_config *config, mroce_exchange_fn *exchange,
                      void *argument, struct mroce_comm **comm)
{
    int code = mroce_mesh_check(config);

    *comm = NULL;
    if (code)
        return code;
    struct mroce_card *cards = calloc(config->size, 2 * sizeof(*cards));
    if (!cards)
        return mroce_coll_cannot("allocate the cards");

    const struct exchange swap = {exchange, argument, cards, cards + config->size, config->size};
    code = trade(&swap, mroce_comm_prepare(config, swap.mine, comm));
    /* The second time keeps a rank from sending to one that has not connected yet. */
    if (!code) {
        mroce_cards_report(swap.mine, swap.size, 0);
        code = trade(&swap, mroce_comm_connect(*comm, swap.theirs));
    }
    free(cards);
    if (code) {
        mroce_comm_destroy(*comm);
        *comm = NULL;
    }
    return code;
}

static int exchange_in_meeting(void *meeting, const struct mroce_card *mine,
                               struct mroce_card *theirs)
{
    return mroce_meeting_alltoall(meeting, mine, sizeof(*mine), theirs);
}

static uint64_t this_host(void)
{
    char name[HOST_NAME_MAX + 1] = "";
    uint64_t hash = 0;

    gethostname(name, sizeof(name) - 1);
    for (const char *letter = name; *letter; letter++)
        hash = mroce_mix(hash + (uint8_t)*letter);
    return hash;
}

int mroce_comm_join_meeting(struct mroce_meeting *meeting, struct mroce_comm_config config,
                            struct mroce_comm **comm)
{
    config.rank = meeting->rank;
    config.size = meeting->size;
    if (!config.group)
        config.group = this_host();
    return mroce_comm_create(&config, exchange_in_meeting, meeting, comm);
}

int mroce_comm_join(const struct mroce_comm_config *config, struct mroce_comm **comm)
{
    const struct mroce_comm_config wanted = config ? *config : (struct mroce_comm_config){};
    struct mroce_meeting meeting;
    struct mroce_venue venue;
    int code = mroce_launcher_venue(&venue);

    *comm = NULL;
    if (code)
        return code;
    code = mroce_meeting_open(&meeting, &venue,
                              wanted.timeout_ns ? wanted.timeout_ns : DEFAULT_TIMEOUT_NS);
    if (!code)
        code = mroce_comm_join_meeting(&meeting, wanted, comm);
    mroce_meeting_close(&meeting, code);
    return code;
}
