/*
 * A hierarchical timer wheel. A timer sits at the level of the highest digit in which its tick
 * differs from the wheel's, and moves down as time reaches it. None fires early.
 */
#ifndef MROCE_TRANSPORT_TIMER_WHEEL_H
#define MROCE_TRANSPORT_TIMER_WHEEL_H

#include "transport/list.h"

#include <stdint.h>

constexpr uint64_t MROCE_NEVER = UINT64_MAX;

enum {
    MROCE_WHEEL_LEVELS = 10,
    MROCE_WHEEL_SLOTS = 64,
};

struct mroce_timer {
    struct mroce_list node;
    uint64_t deadline; /* MROCE_NEVER while not armed */
    uint8_t level, slot;
};

struct mroce_timer_wheel {
    uint64_t tick;
    uint64_t due; /* nothing fires before this */
    uint64_t occupied[MROCE_WHEEL_LEVELS];
    uint32_t occupied_levels;
    struct mroce_list slots[MROCE_WHEEL_LEVELS][MROCE_WHEEL_SLOTS];
};

void mroce_wheel_init(struct mroce_timer_wheel *wheel);
/* MROCE_NEVER disarms. */
void mroce_wheel_set(struct mroce_timer_wheel *wheel, struct mroce_timer *timer, uint64_t deadline);
/* Disarms and returns one timer that is due, or NULL. */
struct mroce_timer *mroce_wheel_expire(struct mroce_timer_wheel *wheel, uint64_t now);

#endif
