/* A real transport on a host that is only memory: it records what the transport hands it. */
#ifndef TEST_RIG_NODE_H
#define TEST_RIG_NODE_H

#include "rig/require.h"
#include "transport/transport.h"

#include <sys/queue.h>

constexpr uint64_t US = 1'000;
constexpr uint64_t MS = 1'000'000;
constexpr uint64_t SECOND = 1'000'000'000;

enum {
    BASE = 0x10000, /* the address of every node's memory */
    FULL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                  IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND,
};

struct frame {
    STAILQ_ENTRY(frame) next;
    unsigned port;
    struct mroce_address remote;
    struct mroce_marks marks;
    size_t size;
    uint8_t bytes[];
};

struct completion {
    STAILQ_ENTRY(completion) next;
    struct ibv_wc wc;
};

STAILQ_HEAD(completions, completion);

/* One tag, or one shared queue, and what has been said of it. */
struct endpoint {
    SLIST_ENTRY(endpoint) next;
    struct node *node;
    struct mroce_tag *tag;
    struct mroce_receive_queue *shared; /* the tag's source of receives, or the queue itself */
    bool owns_shared;
    struct completions sends, receives;
    unsigned event_count, failure_count;
    enum ibv_event_type event; /* the latest */
    char cause[256];
};

struct node {
    struct mroce_host host;
    unsigned id;

    /* Defaults from node_init(). A test edits them before the call that uses them. */
    struct mroce_transport_config config;
    struct mroce_profile profile;
    struct mroce_tag_attr tag_attr;
    struct ibv_qp_attr attr;
    size_t memory_size;
    uint32_t access;
    unsigned room[MROCE_MAX_PORTS]; /* packets that each port still takes */
    int link_error;                 /* makes opening a link fail */

    struct mroce_transport *transport;
    struct mroce_regions regions;
    struct ibv_pd pd;
    uint8_t *memory; /* zero at first */
    struct mroce_region region;
    SLIST_HEAD(, endpoint) endpoints;

    STAILQ_HEAD(, frame) outbox;
    struct frame *reserved;
    unsigned open_links;
    unsigned echo_count;
    uint32_t echo_rtt_ns;
    struct mroce_packet echo; /* the latest response, without its payload */
};

/* fd00::ID:PORT */
struct mroce_address node_address(unsigned id, unsigned port);
unsigned node_port_of(const struct mroce_address *address);

void node_init(struct node *node, unsigned id);
void node_start(struct node *node);
/* Destroys whatever is left, and requires that no link stays open. */
void node_stop(struct node *node);
/* The oldest packet sent, which the caller frees, or NULL. */
struct frame *node_take_frame(struct node *node);
void node_drop_frames(struct node *node);
/* Registers part of the node's memory at its own address. */
void node_register(struct node *node, struct mroce_region *region, size_t offset, size_t length,
                   uint32_t access);
struct mroce_device_counters node_counters(const struct node *node);
/* A zeroed endpoint that node_stop() will close. */
struct endpoint *node_add_endpoint(struct node *node);

/* An address handle here stands for a node's first port. */
static inline struct ibv_ah handle_of_node(unsigned id)
{
    return (struct ibv_ah){.handle = id};
}

#endif
