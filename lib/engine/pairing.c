#include "engine/pairing.h"

#include "engine/address_handle.h"

#include <stdlib.h>

enum {
    UNKNOWN_PORT = UINT8_MAX,
};

struct pair {
    struct mroce_address remote;
    uint8_t local_port, remote_port;
    bool guessed; /* so a QP can do without it */
};

struct mroce_pairing {
    unsigned pair_count;
    bool source_pool[MROCE_MAX_PORTS], has_sources;
    unsigned destination_count;
    struct mroce_address destinations[MROCE_MAX_PORTS]; /* each one named, in order */
    bool pooled;
    struct pair pairs[MROCE_MAX_PATHS];
};

static int prepare(struct mroce_pairing **pairing, bool pooled)
{
    if (!*pairing) {
        *pairing = malloc(sizeof(**pairing));
        if (!*pairing)
            return ENOMEM;
        memset(*pairing, 0, offsetof(struct mroce_pairing, pairs));
        (*pairing)->pooled = pooled;
    }
    return (*pairing)->pooled == pooled ? 0 : EINVAL;
}

int mroce_pairing_copy(struct mroce_pairing **copy, const struct mroce_pairing *pairing)
{
    *copy = NULL;
    if (!pairing)
        return 0;
    *copy = malloc(sizeof(**copy));
    if (!*copy)
        return ENOMEM;
    **copy = *pairing;
    return 0;
}

static unsigned index_of(const struct mroce_pairing *pairing, const struct mroce_address *remote)
{
    unsigned i = 0;

    while (i < pairing->destination_count &&
           !mroce_address_equal(&pairing->destinations[i], remote))
        i++;
    return i;
}

static int add_destination(struct mroce_pairing *pairing, const struct mroce_address *remote)
{
    unsigned i = index_of(pairing, remote);

    if (i == MROCE_MAX_PORTS)
        return ENOSPC;
    if (i == pairing->destination_count)
        pairing->destinations[pairing->destination_count++] = *remote;
    return 0;
}

static int add_pair(struct mroce_pairing *pairing, const struct pair *pair)
{
    int error = add_destination(pairing, &pair->remote);

    for (unsigned i = 0; i < pairing->pair_count; i++) {
        if (pairing->pairs[i].local_port == pair->local_port &&
            mroce_address_equal(&pairing->pairs[i].remote, &pair->remote))
            return 0;
    }
    if (!error)
        pairing->pairs[pairing->pair_count++] = *pair;
    return error;
}

static int refuse(const struct mroce_engine *engine, const char *problem)
{
    if (!problem)
        return 0;
    mroce_engine_log(engine, "a QP's address is refused: %s", problem);
    return EINVAL;
}

static int check_pair(const struct mroce_engine *engine, const struct ibv_ah_attr *vector)
{
    const char *problem = mroce_destination_problem(vector);

    return refuse(engine, problem ? problem : mroce_source_problem(engine, vector));
}

static bool is_all_ones(const union ibv_gid *gid)
{
    return (gid->global.subnet_prefix & gid->global.interface_id) == UINT64_MAX;
}

int mroce_pairing_add_vector(struct mroce_pairing **pairing, const struct mroce_engine *engine,
                             const struct ibv_ah_attr *vector)
{
    struct mroce_address remote = mroce_address_of_gid(&vector->grh.dgid);
    bool destination_alone =
        vector->port_num == MROCE_ANY_SOURCE && vector->grh.sgid_index == MROCE_ANY_SOURCE;
    bool source_alone = is_all_ones(&vector->grh.dgid);
    int error;

    if (destination_alone)
        error = refuse(engine, mroce_destination_problem(vector));
    else if (source_alone)
        error = refuse(engine, mroce_source_problem(engine, vector));
    else
        error = check_pair(engine, vector);
    if (!error)
        error = prepare(pairing, destination_alone || source_alone);
    if (error)
        return error;

    if (destination_alone)
        return add_destination(*pairing, &remote);
    if (!source_alone)
        return add_pair(*pairing,
                        &(struct pair){remote, vector->port_num - 1, UNKNOWN_PORT, false});
    (*pairing)->source_pool[vector->port_num - 1] = true;
    (*pairing)->has_sources = true;
    return 0;
}

int mroce_pairing_add_pairs(struct mroce_pairing **pairing, const struct mroce_engine *engine,
                            const struct mroce_port_pair *pairs, unsigned count)
{
    int error = count >= 1 && count <= MROCE_MAX_PATHS ? prepare(pairing, false) : EINVAL;

    for (const struct mroce_port_pair *given = pairs; !error && given < pairs + count; given++) {
        struct ibv_ah_attr vector = {
            .grh.dgid = given->dgid, .is_global = 1, .port_num = given->port_num};
        struct pair pair = {mroce_address_of_gid(&given->dgid), given->port_num - 1,
                            given->remote_port_num - 1, false};

        error = pair.remote_port < MROCE_MAX_PORTS ? check_pair(engine, &vector) : EINVAL;
        if (!error)
            error = add_pair(*pairing, &pair);
    }
    return error;
}

/* A peer's address is on the plane that the program named, unless another's subnet holds it. */
static unsigned plane_of(const struct mroce_engine *engine, const struct mroce_address *remote,
                         unsigned named)
{
    const struct mroce_port_config *ports = engine->settings->network.ports;

    for (unsigned i = 0; i < engine->nic->port_count; i++) {
        unsigned port = (named + i) % engine->nic->port_count;
        if (mroce_prefix_contains(&ports[port].address, remote))
            return port;
    }
    return named;
}

/* The peer's addresses differ from each other in the same bits as ours do. */
static struct mroce_address move_to_plane(const struct mroce_nic *nic, struct mroce_address remote,
                                          unsigned from, unsigned to)
{
    for (size_t i = 0; i < sizeof(remote.bytes); i++)
        remote.bytes[i] ^= nic->addresses[from].bytes[i] ^ nic->addresses[to].bytes[i];
    return remote;
}

int mroce_pairing_spread(struct mroce_pairing **pairing, const struct mroce_engine *engine,
                         const struct ibv_ah_attr *vector)
{
    int error = check_pair(engine, vector);

    if (!error)
        error = prepare(pairing, false);
    if (error)
        return error;

    const struct mroce_address given = mroce_address_of_gid(&vector->grh.dgid);
    unsigned count = engine->nic->port_count;
    unsigned plane = plane_of(engine, &given, vector->port_num - 1U);
    for (unsigned i = 0; i < count * count; i++) {
        unsigned local = (plane + i / count) % count;
        unsigned remote = (plane + i) % count;
        unsigned reached = engine->settings->wiring[local];
        struct pair pair = {move_to_plane(engine->nic, given, plane, remote), (uint8_t)local,
                            (uint8_t)remote, (*pairing)->pair_count > 0};

        if (reached ? reached >> remote & 1 : remote == local)
            add_pair(*pairing, &pair);
    }
    return 0;
}

const struct mroce_address *mroce_pairing_destination(const struct mroce_pairing *pairing)
{
    if (!pairing || !pairing->destination_count || (pairing->pooled && !pairing->has_sources))
        return NULL;
    return pairing->destinations;
}

static int apply_pools(const struct mroce_pairing *pairing, const uint16_t *wiring,
                       struct mroce_qp *qp)
{
    int result = ENETUNREACH;

    for (unsigned local = 0; local < MROCE_MAX_PORTS; local++) {
        for (unsigned remote = 0; remote < pairing->destination_count; remote++) {
            if (!pairing->source_pool[local] || (wiring[local] && !(wiring[local] >> remote & 1)))
                continue;
            result = mroce_qp_add_path(qp, local, remote, &pairing->destinations[remote]);
            if (result)
                return result;
        }
    }
    return result;
}

/* Whether each port pairs with a destination of its own, as on separate planes. */
static bool is_one_to_one(const struct mroce_pairing *pairing)
{
    unsigned ports = 0;

    for (unsigned i = 0; i < pairing->pair_count; i++)
        ports |= 1U << pairing->pairs[i].local_port;
    return pairing->destination_count == pairing->pair_count &&
           (unsigned)__builtin_popcount(ports) == pairing->pair_count;
}

/* An address vector does not say which of the peer's ports it names. */
static unsigned remote_port_of(const struct mroce_pairing *pairing,
                               const struct mroce_engine *engine, const struct pair *pair)
{
    if (pair->remote_port != UNKNOWN_PORT)
        return pair->remote_port;
    if (is_one_to_one(pairing))
        return plane_of(engine, &pair->remote, pair->local_port);
    return index_of(pairing, &pair->remote);
}

int mroce_pairing_apply(const struct mroce_pairing *pairing, const struct mroce_engine *engine,
                        struct mroce_qp *qp)
{
    if (pairing->pooled)
        return apply_pools(pairing, engine->settings->wiring, qp);
    for (const struct pair *pair = pairing->pairs; pair < pairing->pairs + pairing->pair_count;
         pair++) {
        unsigned remote_port = remote_port_of(pairing, engine, pair);
        int error = mroce_qp_add_path(qp, pair->local_port, remote_port, &pair->remote);

        if (error && !pair->guessed)
            return error;
    }
    return 0;
}
