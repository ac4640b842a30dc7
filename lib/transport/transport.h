/*
 * The MetaRoCE protocol for one lane of a device.
 *
 * It does no I/O, reads no clock and takes no lock: its host brings time and packets, and lends
 * buffers. Calls that return int give 0 or an errno. A call that posts work or changes state only
 * queues packets; they leave in the next mroce_transport_transmit().
 */
#ifndef MROCE_TRANSPORT_H
#define MROCE_TRANSPORT_H

#include "transport/counters.h"
#include "transport/profile.h"
#include "transport/region.h"
#include "wire/packet.h"

#include <metaroce/verbs.h>

#define MROCE_MAX_MESSAGE (1U << 31)

enum {
    MROCE_MAX_QPS = 1 << 17,
    MROCE_TAG_SHIFT = 24, /* a tag's qp_num is its number above its QP's */
    MROCE_MAX_PATHS = MROCE_MAX_PORTS * MROCE_MAX_PORTS,
    MROCE_MAX_QUEUE_DEPTH = 1 << 15,
    MROCE_MAX_SGE = 32,
    MROCE_MAX_INLINE = 1024,
    MROCE_MAX_READS = 128,       /* reads and atomics that a QP has outstanding */
    MROCE_MESSAGE_WINDOW = 4096, /* messages that a tag tracks as a responder */
};

struct mroce_transport;
struct mroce_qp;
struct mroce_tag;
struct mroce_receive_queue;

/* Hosts embed this. A callback must not call back into the transport. */
struct mroce_host {
    /* The way from a local port to an address, or NULL with errno if there can be none. */
    void *(*open_link)(struct mroce_host *host, unsigned port, const struct mroce_address *remote);
    void (*close_link)(struct mroce_host *host, void *link);
    /*
     * Room for one packet of `mtu` + MROCE_PACKET_OVERHEAD bytes, or NULL if the link is full.
     * A reservation that is not committed lapses with the next one.
     */
    uint8_t *(*reserve)(struct mroce_host *host, void *link);
    void (*commit)(struct mroce_host *host, size_t size, struct mroce_marks marks);
    /* Copies from registered memory that may have been unmapped. False if it has. */
    bool (*fetch)(void *to, const void *from, size_t size);

    /* Hands over a completion of the tag that `owner` stands for. */
    void (*complete)(struct mroce_host *host, void *owner, bool is_receive,
                     const struct ibv_wc *wc);
    /* An asynchronous event of a tag or, for IBV_EVENT_SRQ_LIMIT_REACHED, of a shared queue. */
    void (*event)(struct mroce_host *host, void *owner, enum ibv_event_type event);
    /* The tag is now in error. `cause` says why and what to check; NULL if the user asked. */
    void (*failed)(struct mroce_host *host, void *owner, const char *cause);
    /* An answer to mroce_transport_echo(). May be NULL. */
    void (*echoed)(struct mroce_host *host, const struct mroce_arrival *arrival,
                   const struct mroce_packet *response, uint32_t rtt_ns);

    /* Where an address handle of a UD request leads: sets `remote` and returns the local port. */
    unsigned (*resolve)(struct mroce_host *host, const struct ibv_ah *ah,
                        struct mroce_address *remote);
};

/* What a lane tells the device's other lanes, so that they share its links. Zero at first. */
struct mroce_lane_report {
    _Atomic uint64_t valid_until;
    _Atomic uint32_t senders;
};

struct mroce_transport_config {
    struct mroce_host *host;
    struct mroce_regions *regions;
    const struct mroce_profile *profile; /* for packets that belong to no QP; outlives us */
    enum mroce_encapsulation encapsulation;
    uint32_t mtu; /* no QP's exceeds it */
    unsigned port_count;
    struct mroce_address addresses[MROCE_MAX_PORTS];
    uint32_t port_gbps;    /* 0 where there is no true link speed */
    uint32_t qp_gbps;      /* the most that one QP is offered in a rate hint; 0 for no cap */
    uint32_t hold_packets; /* the size of the pool that keeps RC order */
    unsigned lane, lane_count;
    struct mroce_lane_report *reports; /* one for each lane, if several; they have one clock */
    uint64_t seed; /* secret on a real device; the same seed gives the same run */
};

/* All ports start out ready. Returns NULL when memory runs out. */
struct mroce_transport *mroce_transport_create(const struct mroce_transport_config *config);
/* Destroy its tags and shared queues first. */
void mroce_transport_destroy(struct mroce_transport *transport);

void mroce_transport_receive(struct mroce_transport *transport,
                             const struct mroce_arrival *arrivals, unsigned count, uint64_t now);
/* Runs due timers, then sends acks and a bounded burst of data. */
void mroce_transport_transmit(struct mroce_transport *transport, uint64_t now);
/* When to transmit again if nothing arrives: 0 for at once, UINT64_MAX for never. */
uint64_t mroce_transport_deadline(const struct mroce_transport *transport);
/* Whether something waits for a full link, so that transmitting helps once it has room. */
bool mroce_transport_is_blocked(const struct mroce_transport *transport);

/* The ports that may transmit: those that are up and not drained. */
void mroce_transport_set_ports(struct mroce_transport *transport, uint16_t ready);

struct mroce_echo {
    unsigned port;
    struct mroce_address remote;
    uint32_t destination_qp, source_qp; /* the answer goes to the lane of `source_qp` */
    uint16_t flow, id, entropy;
    uint8_t tag;
    uint32_t payload_size;
};

/* Sends an echo request at once. EAGAIN: the link is full or still coming up. */
int mroce_transport_echo(struct mroce_transport *transport, const struct mroce_echo *echo,
                         uint64_t now);

/* Adds this lane's counts to `sum`. */
void mroce_transport_count(const struct mroce_transport *transport,
                           struct mroce_device_counters *sum);
/* Iterates: start with `*cursor` 0; NULL ends. QPs may come and go between calls. */
struct mroce_qp *mroce_transport_next_qp(const struct mroce_transport *transport, uint32_t *cursor);

/* QPs. The caller checks attributes and transitions against the Verbs rules and our limits. */

struct mroce_tag_attr {
    void *owner;
    struct ibv_qp_cap cap;
    struct mroce_receive_queue *shared; /* or NULL */
    bool signal_all;
    bool well_known; /* asks for QP number 1, on lane 0; EBUSY if it is taken */
};

/* Makes a QP (RC, UC, UD or DRIVER) in RESET and returns its tag 0. `profile` must outlive it. */
int mroce_qp_create(struct mroce_transport *transport, enum ibv_qp_type type,
                    const struct ibv_pd *pd, const struct mroce_profile *profile,
                    const struct mroce_tag_attr *attr, struct mroce_tag **tag);
struct mroce_qp *mroce_qp_find(const struct mroce_transport *transport, uint32_t number);
/* Before RTR. */
void mroce_qp_set_profile(struct mroce_qp *qp, const struct mroce_profile *profile);
/* Before RTR. `remote_port` is the peer's bit in its Active Port Set. A repeat is ignored. */
int mroce_qp_add_path(struct mroce_qp *qp, unsigned local_port, unsigned remote_port,
                      const struct mroce_address *remote);
/* Every tag follows. RESET forgets paths and work; ERR flushes. */
int mroce_qp_set_state(struct mroce_qp *qp, enum ibv_qp_state state);

/* EINVAL outside RESET, EEXIST for a number in use. */
int mroce_tag_create(struct mroce_qp *qp, uint8_t number, const struct mroce_tag_attr *attr,
                     struct mroce_tag **tag);
/* The QP goes with its last tag, and commits its final acks as it does. */
void mroce_tag_destroy(struct mroce_tag *tag);
/*
 * Takes the PSNs for this tag, and for its QP the MTU, destination QP, access flags, Q_Key,
 * timeout, retry counts, RNR timer and read limit, as far as `mask` names them. Under IBV_QP_AV
 * it takes only a nonzero traffic class.
 */
void mroce_tag_configure(struct mroce_tag *tag, const struct ibv_qp_attr *attr, int mask);
void mroce_tag_set_unordered(struct mroce_tag *tag, bool sends, bool receives);
/* Puts one tag in error and flushes its queues. Responses under way go on. */
void mroce_tag_fail(struct mroce_tag *tag, const char *cause);
struct mroce_qp *mroce_tag_qp(const struct mroce_tag *tag);
uint32_t mroce_tag_qp_num(const struct mroce_tag *tag);
/* The QP's state, or IBV_QPS_ERR for a tag in error. */
enum ibv_qp_state mroce_tag_state(const struct mroce_tag *tag);

/* Takes every opcode that the QP's type allows, IBV_WR_BIND_MW and IBV_WR_LOCAL_INV included. */
int mroce_tag_post_send(struct mroce_tag *tag, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
/* `fenced` is the completion fence (3.3.3). */
int mroce_tag_post_receive(struct mroce_tag *tag, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad,
                           bool fenced);
/* Whether the send queue can take so many more. Finding room may complete requests. */
bool mroce_tag_find_send_room(struct mroce_tag *tag, uint32_t count);
/*
 * Whether transmitting may wait for more posts: an ack is on its way that will prompt it anyway,
 * and less than a burst is queued.
 */
bool mroce_tag_can_batch(const struct mroce_tag *tag);

/* Shared receive queues. All their tags are on one lane. */

struct mroce_receive_queue *mroce_shared_queue_create(struct mroce_transport *transport,
                                                      const struct ibv_pd *pd, uint32_t depth,
                                                      uint32_t max_sge, void *owner);
void mroce_shared_queue_destroy(struct mroce_receive_queue *queue);
int mroce_shared_queue_post(struct mroce_receive_queue *queue, struct ibv_recv_wr *wr,
                            struct ibv_recv_wr **bad);
/* IBV_SRQ_LIMIT arms the limit event; IBV_SRQ_MAX_WR resizes. */
int mroce_shared_queue_modify(struct mroce_receive_queue *queue, const struct ibv_srq_attr *attr,
                              int mask);
void mroce_shared_queue_query(const struct mroce_receive_queue *queue, struct ibv_srq_attr *attr);

/* Looking in, for monitoring and tests. */

struct mroce_qp_status {
    uint32_t number, remote_number;
    enum ibv_qp_type type;
    enum ibv_qp_state state;
    struct mroce_address remote; /* of the first path */
    unsigned tag_count, path_count, flow_count;
    uint32_t mtu, qwnd, qwnd_max, in_flight, srtt_ns;
    uint32_t rate_hint_gbps; /* the last one received */
    struct mroce_qp_counters counters;
};

struct mroce_flow_status {
    uint8_t local_port, remote_port;
    uint16_t entropy, fwnd, in_flight, una, next;
    uint32_t srtt_ns;
    uint64_t packets_sent;
    uint32_t retransmissions, marks;
};

void mroce_qp_status(const struct mroce_qp *qp, struct mroce_qp_status *status);
/* `flow` is below the status's `flow_count`. */
void mroce_flow_status(const struct mroce_qp *qp, unsigned flow, struct mroce_flow_status *status);

#endif
