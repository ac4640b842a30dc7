/* The port pairs of a QP: those it was given (10.8), or else those that its one address implies. */
#ifndef MROCE_ENGINE_PAIRING_H
#define MROCE_ENGINE_PAIRING_H

#include "engine/device.h"

/* What a QP has been given in INIT. NULL stands for nothing. Free it with free(). */
struct mroce_pairing;

/* These return 0 or an errno. */

int mroce_pairing_copy(struct mroce_pairing **copy, const struct mroce_pairing *pairing);
/* Adds a pair, or a member of either pool (10.8.1). */
int mroce_pairing_add_vector(struct mroce_pairing **pairing, const struct mroce_engine *engine,
                             const struct ibv_ah_attr *vector);
/* A failure may leave some of them added. */
int mroce_pairing_add_pairs(struct mroce_pairing **pairing, const struct mroce_engine *engine,
                            const struct mroce_port_pair *pairs, unsigned count);
/* Makes the pairs that lead to `vector`'s destination over every plane. */
int mroce_pairing_spread(struct mroce_pairing **pairing, const struct mroce_engine *engine,
                         const struct ibv_ah_attr *vector);

/* The first destination, or NULL while they make no complete pair. */
const struct mroce_address *mroce_pairing_destination(const struct mroce_pairing *pairing);
/* Inside the QP's lane. */
int mroce_pairing_apply(const struct mroce_pairing *pairing, const struct mroce_engine *engine,
                        struct mroce_qp *qp);

#endif
