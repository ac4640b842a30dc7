/* Seeded chance: the same seed gives the same run on every machine. */
#ifndef TEST_RIG_DICE_H
#define TEST_RIG_DICE_H

#include "wire/random.h"

struct dice {
    uint64_t state;
};

static inline uint64_t roll(struct dice *dice)
{
    return mroce_random(&dice->state);
}

static inline uint32_t below(struct dice *dice, uint64_t limit)
{
    return (uint32_t)(roll(dice) % limit);
}

static inline bool chance(struct dice *dice, double probability)
{
    return probability > 0 && mroce_random_fraction(&dice->state) < probability;
}

#define pick(dice, type, ...)                                                                      \
    ((const type[]){__VA_ARGS__}[below(dice, sizeof((const type[]){__VA_ARGS__}) / sizeof(type))])

#endif
