/* The connections that communicators share: a QP to each peer, and on it a tag for each of them. */
#ifndef MROCE_COLL_MESH_H
#define MROCE_COLL_MESH_H

#include "coll/channel.h"
#include "coll/device.h"

#include <pthread.h>

/* One communicator at a time uses it. The first to do so opens its channels and its scratch. */
struct mroce_tag_set {
    struct ibv_cq *cq;
    struct ibv_qp **qps;                 /* by peer */
    struct mroce_coll_channel *channels; /* by peer */
    struct ibv_mr *scratch;
};

struct mroce_mesh {
    struct mroce_coll_device device;
    unsigned rank, size, tag_count;
    bool uses_tags, is_stepped;
    uint64_t timeout_ns;
    uint32_t parcel_area;
    struct ibv_mr *mailboxes; /* for each tag an inbox for each peer, then as many outboxes */
    struct mroce_remote {
        uint64_t mailboxes;
        uint32_t rkey;
    } *remotes;
    uint64_t *groups;
    struct mroce_tag_set tags[MROCE_COLL_MAX_TAGS];
    struct mroce_comm *first; /* on tag 0; it lasts as long as the mesh */

    pthread_mutex_t lock; /* for the rest */
    unsigned users;
    uint32_t taken_tags;
    uint64_t last_call; /* of any communicator that is gone */
    struct ibv_mr **registered;
    size_t registered_count;
};

/* Whether the rank and the size make sense. */
int mroce_mesh_check(const struct mroce_comm_config *config);
/* Close it either way. */
int mroce_mesh_prepare(struct mroce_mesh *mesh, const struct mroce_comm_config *config,
                       struct mroce_card *mine);
int mroce_mesh_connect(struct mroce_mesh *mesh, const struct mroce_card *theirs);
void mroce_mesh_close(struct mroce_mesh *mesh);

/* Makes cards that only report `code`, with mroce_coll_error(), and finds the first such. */
void mroce_cards_report(struct mroce_card *cards, unsigned count, int code);
int mroce_cards_check(const struct mroce_card *cards, unsigned count);

int mroce_mesh_open_tag(struct mroce_mesh *mesh, unsigned number);
/* Stops all access to memory through the tag's QP to `peer`. */
void mroce_mesh_sever(struct mroce_mesh *mesh, unsigned tag, unsigned peer);

int mroce_mesh_register(struct mroce_mesh *mesh, void *memory, size_t bytes);
int mroce_mesh_deregister(struct mroce_mesh *mesh, const void *memory);
/* A region of the user's that holds the range, or NULL. */
struct ibv_mr *mroce_mesh_find(struct mroce_mesh *mesh, const void *memory, size_t bytes);
struct ibv_mr *mroce_mesh_expose(const struct mroce_mesh *mesh, void *memory, size_t bytes,
                                 bool is_writable);

#endif
