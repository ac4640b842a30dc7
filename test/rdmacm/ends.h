/* The two ends of a connection, each id with a channel of its own. Every call asserts success. */
#ifndef MROCE_TEST_RDMACM_ENDS_H
#define MROCE_TEST_RDMACM_ENDS_H

#include "support/unit.h"

#include <rdma/rdma_verbs.h>

/* The address of the device after use_udp_driver(). */
#define UDP_ADDRESS "127.78.0.1"

#define assert_fails(call, error)                                                                  \
    do {                                                                                           \
        ck_assert_int_eq(call, -1);                                                                \
        ck_assert_int_eq(errno, error);                                                            \
    } while (0)

void use_udp_driver(void);
/* Lasts until the next call. */
struct sockaddr *address_of(const char *host, uint16_t port);
uint16_t port_of(struct rdma_cm_id *id);

struct rdma_cm_id *new_id(enum rdma_port_space port_space);
struct rdma_cm_id *new_listener(const char *host, enum rdma_port_space port_space);
/* With its route resolved and a QP. */
struct rdma_cm_id *new_client(const char *host, uint16_t port, enum rdma_port_space port_space);
void add_qp(struct rdma_cm_id *id);
/* Leaves its channel. */
void destroy(struct rdma_cm_id *id);
/* A teardown, for the ids that these calls have made. */
void destroy_the_rest(void);

/* Acknowledges the next event, and returns a copy whose private data lasts until the next call. */
struct rdma_cm_event expect_event(struct rdma_cm_id *id, enum rdma_cm_event_type type);
/* Gives the next request a channel and a QP. */
struct rdma_cm_id *take_request(struct rdma_cm_id *listener);
/* Returns the listener's end. */
struct rdma_cm_id *connect_ends(struct rdma_cm_id *client, struct rdma_cm_id *listener);
void assert_carries_a_send(struct rdma_cm_id *from, struct rdma_cm_id *to);

#endif
