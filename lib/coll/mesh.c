#include "coll/mesh.h"

#include "coll/plan.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    CARD_MAGIC = 0x4d524301, /* "MRC" and a version; it also shows the byte order */
    DEFAULT_TAGS = 8,
    PARCEL_BUDGET = 512 << 10, /* for all peers, on each tag and for each parity */
    MIN_PARCEL_AREA = 1 << 10,
    MAX_PARCEL_AREA = 68 << 10,
};

struct card {
    uint32_t magic;
    int32_t code;
    union {
        char cause[MROCE_CAUSE_SIZE]; /* unless `code` is 0 */
        struct {
            uint16_t rank, size, tag_count, uses_tags;
            uint64_t group;
            struct mroce_remote remote;
            struct mroce_ports ports;
            uint32_t qp_numbers[MROCE_COLL_MAX_TAGS];
        };
    };
};

static_assert(sizeof(struct card) <= sizeof(struct mroce_card), "a card must fit its public form");

static void write_card(struct mroce_card *to, const struct card *card)
{
    *to = (struct mroce_card){{}};
    memcpy(to, card, sizeof(*card));
}

void mroce_cards_report(struct mroce_card *cards, unsigned count, int code)
{
    struct card card;

    memset(&card, 0, sizeof(card));
    card.magic = CARD_MAGIC;
    card.code = code;
    if (code)
        memcpy(card.cause, mroce_coll_error(), sizeof(card.cause));
    for (unsigned rank = 0; rank < count; rank++)
        write_card(&cards[rank], &card);
}

int mroce_cards_check(const struct mroce_card *cards, unsigned count)
{
    for (unsigned rank = 0; rank < count; rank++) {
        struct card card;

        memcpy(&card, &cards[rank], sizeof(card));
        if (card.magic != CARD_MAGIC)
            return mroce_coll_fail(EPROTO, "rank %u has another version or byte order", rank);
        if (card.code) {
            mroce_coll_tame(card.cause, sizeof(card.cause));
            return mroce_coll_fail(card.code, "rank %u failed: %s", rank, card.cause);
        }
    }
    return 0;
}

struct ibv_mr *mroce_mesh_expose(const struct mroce_mesh *mesh, void *memory, size_t bytes,
                                 bool is_writable)
{
    unsigned access = IBV_ACCESS_RELAXED_ORDERING;

    if (is_writable)
        access |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    return ibv_reg_mr(mesh->device.pd, memory, bytes, access);
}

/* Pages cost nothing until they are used. */
static int allocate(const struct mroce_mesh *mesh, size_t bytes, struct ibv_mr **mr)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        return mroce_coll_cannot("allocate buffers");
    *mr = mroce_mesh_expose(mesh, memory, bytes, true);
    if (*mr)
        return 0;
    int code = mroce_coll_cannot("register buffers");
    munmap(memory, bytes);
    return code;
}

static void release(struct ibv_mr *mr)
{
    if (!mr)
        return;
    void *memory = mr->addr;
    size_t bytes = mr->length;
    ibv_dereg_mr(mr);
    munmap(memory, bytes);
}

/* The place of an inbox among the mailboxes. Its outbox is that of peer + size. */
static size_t mailbox_at(const struct mroce_mesh *mesh, unsigned tag, unsigned peer)
{
    return (2 * (size_t)tag * mesh->size + peer) * mroce_mailbox_size(mesh->parcel_area);
}

static int create_tag(struct mroce_mesh *mesh, unsigned number)
{
    struct mroce_tag_set *tag = &mesh->tags[number];
    int entries = (int)mesh->size * (MROCE_CHANNEL_SENDS + MROCE_CHANNEL_RECEIVES);
    int code = 0;

    tag->qps = calloc(mesh->size, sizeof(void *));
    tag->cq = ibv_create_cq(mesh->device.context, entries, NULL, NULL, 0);
    if (!tag->qps || !tag->cq)
        return mroce_coll_cannot("create a CQ");

    const struct ibv_qp_init_attr_ex attr = {
        .send_cq = tag->cq,
        .recv_cq = tag->cq,
        .cap = {MROCE_CHANNEL_SENDS, MROCE_CHANNEL_RECEIVES, 1, 1, MROCE_CHANNEL_INLINE},
        .qp_type = mesh->uses_tags ? IBV_QPT_DRIVER : IBV_QPT_RC,
    };
    for (unsigned peer = 0; peer < mesh->size && !code; peer++)
        if (peer != mesh->rank)
            code = mroce_device_create_qp(&mesh->device, attr,
                                          mesh->uses_tags ? mesh->tags[0].qps[peer] : NULL,
                                          (uint8_t)number, &tag->qps[peer]);
    return code;
}

static void write_cards(const struct mroce_mesh *mesh, uint64_t group, struct mroce_card *cards)
{
    struct card card;

    memset(&card, 0, sizeof(card));
    card.magic = CARD_MAGIC;
    card.rank = (uint16_t)mesh->rank;
    card.size = (uint16_t)mesh->size;
    card.tag_count = (uint16_t)mesh->tag_count;
    card.uses_tags = mesh->uses_tags;
    card.group = group;
    card.remote.mailboxes = (uintptr_t)mesh->mailboxes->addr;
    card.remote.rkey = mesh->mailboxes->rkey;
    card.ports = mesh->device.ports;
    for (unsigned peer = 0; peer < mesh->size; peer++) {
        for (unsigned tag = 0; tag < mesh->tag_count && peer != mesh->rank; tag++)
            card.qp_numbers[tag] = mesh->tags[tag].qps[peer]->qp_num;
        write_card(&cards[peer], &card);
    }
}

int mroce_mesh_check(const struct mroce_comm_config *config)
{
    if (config->size > MROCE_COLL_MAX_RANKS)
        return mroce_coll_fail(EINVAL, "%u ranks; the limit is %d", config->size,
                               MROCE_COLL_MAX_RANKS);
    if (config->rank >= config->size)
        return mroce_coll_fail(EINVAL, "there is no rank %u among %u", config->rank, config->size);
    return 0;
}

int mroce_mesh_prepare(struct mroce_mesh *mesh, const struct mroce_comm_config *config,
                       struct mroce_card *mine)
{
    size_t share = mroce_round_up(PARCEL_BUDGET / config->size, MROCE_COLL_LINE);

    *mesh = (struct mroce_mesh){
        .rank = config->rank,
        .size = config->size,
        .is_stepped = config->stepped,
        .timeout_ns = config->timeout_ns,
        .parcel_area = MROCE_MIN(MROCE_MAX(share, MIN_PARCEL_AREA), MAX_PARCEL_AREA),
        .remotes = calloc(config->size, sizeof(*mesh->remotes)),
        .groups = calloc(config->size, sizeof(*mesh->groups)),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (!mesh->remotes || !mesh->groups)
        return mroce_coll_cannot("allocate the connections");
    if (config->tags > MROCE_COLL_MAX_TAGS)
        return mroce_coll_fail(EINVAL, "%u tags; the limit is %d", config->tags,
                               MROCE_COLL_MAX_TAGS);
    int code = mroce_device_open(&mesh->device, config->context, config->device);
    mesh->tag_count = config->tags ? config->tags : DEFAULT_TAGS;
    mesh->uses_tags = mesh->device.ports.is_metaroce && !config->plain_rc;
    for (unsigned tag = 0; tag < mesh->tag_count && !code; tag++)
        code = create_tag(mesh, tag);
    if (!code)
        code = allocate(mesh, mailbox_at(mesh, mesh->tag_count, 0), &mesh->mailboxes);
    if (!code)
        write_cards(mesh, config->group, mine);
    return code;
}

static int connect_peer(struct mroce_mesh *mesh, unsigned peer, const struct card *card)
{
    unsigned qps = peer == mesh->rank ? 0 : mesh->uses_tags ? 1 : mesh->tag_count;
    int code = 0;

    if (card->rank != peer || card->size != mesh->size)
        return mroce_coll_fail(EINVAL, "rank %u of %u takes itself for rank %u of %u", peer,
                               mesh->size, card->rank, card->size);
    if (card->tag_count != mesh->tag_count || card->uses_tags != mesh->uses_tags)
        return mroce_coll_fail(EINVAL, "ranks %u and %u differ in their tags or kind of QP",
                               mesh->rank, peer);
    mesh->remotes[peer] = card->remote;
    mesh->groups[peer] = card->group;
    for (unsigned tag = 0; tag < qps && !code; tag++)
        code = mroce_device_connect(&mesh->device, mesh->tags[tag].qps[peer],
                                    IBV_ACCESS_REMOTE_WRITE, &card->ports, card->qp_numbers[tag]);
    return code;
}

int mroce_mesh_connect(struct mroce_mesh *mesh, const struct mroce_card *theirs)
{
    int code = mroce_cards_check(theirs, mesh->size);

    for (unsigned peer = 0; peer < mesh->size && !code; peer++) {
        struct card card;

        memcpy(&card, &theirs[peer], sizeof(card));
        code = connect_peer(mesh, peer, &card);
    }
    return code;
}

int mroce_mesh_open_tag(struct mroce_mesh *mesh, unsigned number)
{
    struct mroce_tag_set *tag = &mesh->tags[number];
    uint8_t *mailboxes = mesh->mailboxes->addr;
    int code = tag->scratch ? 0 : allocate(mesh, MROCE_SCRATCH_SIZE, &tag->scratch);

    if (code || tag->channels)
        return code;
    tag->channels = calloc(mesh->size, sizeof(*tag->channels));
    if (!tag->channels)
        return mroce_coll_cannot("allocate the channels");
    for (unsigned peer = 0; peer < mesh->size; peer++) {
        tag->channels[peer] = (struct mroce_coll_channel){
            .qp = tag->qps[peer],
            .inbox = (void *)(mailboxes + mailbox_at(mesh, number, peer)),
            .outbox = (void *)(mailboxes + mailbox_at(mesh, number, peer + mesh->size)),
            .remote_inbox = mesh->remotes[peer].mailboxes + mailbox_at(mesh, number, mesh->rank),
            .lkey = mesh->mailboxes->lkey,
            .rkey = mesh->remotes[peer].rkey,
            .number = (uint16_t)peer,
        };
        if (peer != mesh->rank && !code)
            code = mroce_channel_open(&tag->channels[peer]);
    }
    return code;
}

void mroce_mesh_sever(struct mroce_mesh *mesh, unsigned tag, unsigned peer)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};

    ibv_modify_qp(mesh->tags[mesh->uses_tags ? 0 : tag].qps[peer], &attr, IBV_QP_STATE);
}

static void close_tag(struct mroce_tag_set *tag, unsigned peers)
{
    for (unsigned peer = 0; tag->qps && peer < peers; peer++)
        if (tag->qps[peer])
            ibv_destroy_qp(tag->qps[peer]);
    if (tag->cq)
        ibv_destroy_cq(tag->cq);
    release(tag->scratch);
    free(tag->channels);
    free(tag->qps);
}

void mroce_mesh_close(struct mroce_mesh *mesh)
{
    for (unsigned tag = mesh->tag_count; tag-- > 0;)
        close_tag(&mesh->tags[tag], mesh->size);
    for (size_t i = 0; i < mesh->registered_count; i++)
        ibv_dereg_mr(mesh->registered[i]);
    release(mesh->mailboxes);
    mroce_device_close(&mesh->device);
    free(mesh->registered);
    free(mesh->remotes);
    free(mesh->groups);
}

int mroce_mesh_register(struct mroce_mesh *mesh, void *memory, size_t bytes)
{
    struct ibv_mr *mr = mroce_mesh_expose(mesh, memory, bytes, true);

    if (!mr)
        return mroce_coll_cannot("register the memory");
    pthread_mutex_lock(&mesh->lock);
    struct ibv_mr **grown =
        reallocarray(mesh->registered, mesh->registered_count + 1, sizeof(void *));
    if (grown) {
        mesh->registered = grown;
        mesh->registered[mesh->registered_count++] = mr;
    }
    pthread_mutex_unlock(&mesh->lock);
    if (!grown)
        ibv_dereg_mr(mr);
    return mroce_coll_check(grown ? 0 : ENOMEM, "register the memory");
}

int mroce_mesh_deregister(struct mroce_mesh *mesh, const void *memory)
{
    struct ibv_mr *mr = NULL;

    pthread_mutex_lock(&mesh->lock);
    for (size_t i = 0; i < mesh->registered_count && !mr; i++) {
        if (mesh->registered[i]->addr == memory) {
            mr = mesh->registered[i];
            mesh->registered[i] = mesh->registered[--mesh->registered_count];
        }
    }
    pthread_mutex_unlock(&mesh->lock);
    if (!mr)
        return mroce_coll_fail(ENOENT, "no registered memory starts at %p", memory);
    return mroce_coll_check(ibv_dereg_mr(mr), "deregister the memory");
}

struct ibv_mr *mroce_mesh_find(struct mroce_mesh *mesh, const void *memory, size_t bytes)
{
    struct ibv_mr *found = NULL;

    pthread_mutex_lock(&mesh->lock);
    for (size_t i = 0; i < mesh->registered_count && !found; i++) {
        struct ibv_mr *mr = mesh->registered[i];
        size_t offset = (uintptr_t)memory - (uintptr_t)mr->addr;

        if (offset <= mr->length && bytes <= mr->length - offset)
            found = mr;
    }
    pthread_mutex_unlock(&mesh->lock);
    return found;
}
