#include "faults/dice.h"

#include "wire/random.h"

#include <math.h>

constexpr double NEVER = 0x1p60;

/* The geometric distribution, by inversion. */
static uint64_t draw_gap(struct mroce_dice *dice, enum mroce_fault fault)
{
    if (dice->log_survival[fault] == 0)
        return (uint64_t)NEVER;
    double gap = log1p(-mroce_random_fraction(&dice->random)) / dice->log_survival[fault];
    return (uint64_t)fmin(gap, NEVER);
}

static void choose_victim(struct mroce_dice *dice, uint64_t next_frame)
{
    dice->victim = UINT64_MAX;
    for (unsigned fault = 0; fault < MROCE_FAULT_COUNT; fault++)
        dice->victim = MROCE_MIN(dice->victim, dice->victims[fault]);
    dice->spared = dice->victim - next_frame;
}

void mroce_dice_init(struct mroce_dice *dice, const struct mroce_faults *faults,
                     const struct mroce_address *address)
{
    const double probabilities[MROCE_FAULT_COUNT] = {
        [MROCE_FAULT_LOSS] = faults->loss,
        [MROCE_FAULT_REORDER] = faults->reorder,
        [MROCE_FAULT_DUPLICATE] = faults->duplicate,
        [MROCE_FAULT_CORRUPT] = faults->corrupt,
        [MROCE_FAULT_ECN] = faults->ecn,
    };

    dice->random = mroce_mix(faults->seed);
    for (size_t at = 0; at < sizeof(address->bytes); at += sizeof(uint64_t))
        dice->random = mroce_mix(dice->random ^ mroce_load64(address->bytes + at));
    for (unsigned fault = 0; fault < MROCE_FAULT_COUNT; fault++) {
        dice->log_survival[fault] = log1p(-probabilities[fault]);
        dice->victims[fault] = draw_gap(dice, fault);
    }
    choose_victim(dice, 0);
}

unsigned mroce_dice_strike(struct mroce_dice *dice)
{
    unsigned struck = 0;

    for (unsigned fault = 0; fault < MROCE_FAULT_COUNT; fault++) {
        if (dice->victims[fault] == dice->victim) {
            struck |= 1U << fault;
            dice->victims[fault] += 1 + draw_gap(dice, fault);
        }
    }
    choose_victim(dice, dice->victim + 1);
    return struck;
}

uint32_t mroce_dice_roll(struct mroce_dice *dice, uint32_t bound)
{
    return (uint32_t)(mroce_random(&dice->random) % bound);
}
