#include "transport/id_table.h"

#include "wire/packet.h"
#include "wire/random.h"

#include <errno.h>
#include <stdlib.h>

enum {
    INITIAL_SLOTS = 16,
    HALF_BITS = 12,
    HALF_MASK = (1 << HALF_BITS) - 1,
    FEISTEL_ROUNDS = 6,
    /* Verbs gives QPs 0, 1 and 0xffffff meanings of their own. */
    FIRST_ID = 2,
    LAST_ID = 0xfffffe,
};

int mroce_id_table_init(struct mroce_id_table *table, uint64_t secret)
{
    *table = (struct mroce_id_table){
        .slots = calloc(INITIAL_SLOTS, sizeof(*table->slots)),
        .mask = INITIAL_SLOTS - 1,
        .secret = mroce_mix(secret),
    };
    return table->slots ? 0 : ENOMEM;
}

void mroce_id_table_free(struct mroce_id_table *table)
{
    free(table->slots);
}

static uint32_t draw(struct mroce_id_table *table)
{
    uint32_t left = table->draws >> HALF_BITS & HALF_MASK;
    uint32_t right = table->draws++ & HALF_MASK;

    for (uint32_t round = 0; round < FEISTEL_ROUNDS; round++) {
        uint32_t mixed = left ^ (mroce_mix(table->secret ^ (right << 8 | round)) & HALF_MASK);
        left = right;
        right = mixed;
    }
    return left << HALF_BITS | right;
}

/* Identifiers that differ in their low bits still do with one bit more, so none collides. */
static bool grow(struct mroce_id_table *table)
{
    uint32_t mask = table->mask * 2 + 1;
    struct mroce_id_slot *slots = calloc((size_t)mask + 1, sizeof(*slots));

    if (!slots)
        return false;
    for (uint32_t i = 0; i <= table->mask; i++)
        if (table->slots[i].object)
            slots[table->slots[i].id & mask] = table->slots[i];
    free(table->slots);
    table->slots = slots;
    table->mask = mask;
    return true;
}

uint32_t mroce_id_table_add(struct mroce_id_table *table, void *object, unsigned lane,
                            unsigned lanes)
{
    if (table->count > table->mask / 2 && !grow(table))
        return 0;
    for (;;) {
        uint32_t id = draw(table);
        struct mroce_id_slot *slot = &table->slots[id & table->mask];

        if (id >= FIRST_ID && id <= LAST_ID && !slot->object &&
            mroce_lane_of_qp(id, lanes) == lane) {
            *slot = (struct mroce_id_slot){id, object};
            table->count++;
            return id;
        }
    }
}

void mroce_id_table_remove(struct mroce_id_table *table, uint32_t id)
{
    table->slots[id & table->mask] = (struct mroce_id_slot){};
    table->count--;
}
