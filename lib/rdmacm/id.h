/*
 * An rdma_cm_id. Events, synchronous use and the QP are handled alike for every device. Addresses
 * and the handshake belong to a backend: ours, or the real library. Calls return 0 or an errno.
 */
#ifndef MROCE_RDMACM_ID_H
#define MROCE_RDMACM_ID_H

#include "rdmacm/manager.h"

#include <rdma/rdma_cma.h>
#include <sys/queue.h>

struct mroce_cm_id;

/* As their rdma_ namesakes for an id with a channel and no QP. */
struct mroce_cm_backend {
    int (*resolve_route)(struct mroce_cm_id *id, int timeout_ms);
    int (*connect)(struct mroce_cm_id *id, struct rdma_conn_param *param);
    int (*accept)(struct mroce_cm_id *id, struct rdma_conn_param *param);
    int (*reject)(struct mroce_cm_id *id, const void *data, uint8_t size, bool for_ece);
    int (*establish)(struct mroce_cm_id *id);
    int (*disconnect)(struct mroce_cm_id *id);
    int (*init_qp_attr)(struct mroce_cm_id *id, struct ibv_qp_attr *attr, int *mask);
};

/* What only our backend uses. */
struct mroce_cm_native {
    struct mroce_cm_device *device; /* NULL for the wildcard address */
    struct mroce_cm_device *fabric; /* the one through which other processes find its port */
    int hail_fd;                    /* if it has a `fabric` */
    struct mroce_cm_watcher hail_watcher;
    struct mroce_cm_connection *connection;
    LIST_ENTRY(mroce_cm_id) bound_link;
    struct ibv_sa_path_rec path;
    unsigned backlog; /* 0 unless it listens */
    bool holds_port;
    bool has_connected;
    bool ipv6_only;
    bool is_resolved;
    bool is_local_peer; /* the destination is an address of this machine, and no device's */
    uint8_t traffic_class;
    uint8_t ack_timeout;
};

struct mroce_cm_id {
    struct rdma_cm_id cm;
    const struct mroce_cm_backend *backend; /* NULL until an address names a device */
    struct mroce_cm_native native;
    struct rdma_cm_id *real; /* its twin in the real library, if that has devices */
    bool is_synchronous;     /* it has a channel of its own */
    unsigned unacknowledged_events;
    unsigned queued_requests;
    struct ibv_qp_init_attr *request_qp_attr; /* for the ids that rdma_get_request() returns */
};

static inline struct mroce_cm_id *mroce_cm_id_of(struct rdma_cm_id *id)
{
    return (struct mroce_cm_id *)id;
}

static inline bool mroce_cm_is_datagram(const struct mroce_cm_id *id)
{
    return id->cm.qp_type == IBV_QPT_UD;
}

/* With no channel, the id is synchronous. */
int mroce_cm_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **created,
                       void *context, enum rdma_port_space port_space);
/* Waits until its events are acknowledged. */
int mroce_cm_destroy_id(struct mroce_cm_id *id);
int mroce_cm_migrate_id(struct mroce_cm_id *id, struct rdma_event_channel *channel);

/* A new id for a request to `listener`, or NULL. Free it if its event cannot be reported. */
struct mroce_cm_id *mroce_cm_spawn(struct mroce_cm_id *listener,
                                   const struct mroce_cm_backend *backend);
void mroce_cm_free_id(struct mroce_cm_id *id);

/* Lets go of the lock while it waits. */
int mroce_cm_get_event(struct rdma_event_channel *channel, struct rdma_cm_event **event);
void mroce_cm_ack_event(struct rdma_cm_event *event);
/* Acknowledges `cm.event`, if a synchronous call has left one. */
void mroce_cm_release_event(struct mroce_cm_id *id);
/* A synchronous id waits for its next event, which replaces `cm.event`, and gives its status. */
int mroce_cm_complete(struct mroce_cm_id *id);

#endif
