#include "sim/statistics.h"

#include <stdlib.h>

bool mroce_sim_values_add(struct mroce_sim_values *values, double value)
{
    if (values->count == values->room) {
        size_t room = 2 * values->room + 1;
        double *grown = reallocarray(values->at, room, sizeof(*grown));

        if (!grown)
            return false;
        values->at = grown;
        values->room = room;
    }
    values->at[values->count++] = value;
    return true;
}

static int compare(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;

    return (a > b) - (a < b);
}

/* By nearest rank. */
static double percentile(const double *sorted, size_t count, size_t percent)
{
    return sorted[(count * percent + 99) / 100 - 1];
}

struct mroce_sim_spread mroce_sim_spread_of(double *values, size_t count)
{
    if (!count)
        return (struct mroce_sim_spread){};
    qsort(values, count, sizeof(*values), compare);
    return (struct mroce_sim_spread){
        .count = count,
        .min = values[0],
        .p50 = percentile(values, count, 50),
        .p90 = percentile(values, count, 90),
        .p99 = percentile(values, count, 99),
        .max = values[count - 1],
    };
}

void mroce_sim_jain_add(struct mroce_sim_jain *jain, double share)
{
    jain->count++;
    jain->sum += share;
    jain->squares += share * share;
}

double mroce_sim_jain_index(const struct mroce_sim_jain *jain)
{
    return jain->squares > 0 ? jain->sum * jain->sum / (jain->count * jain->squares) : 0;
}
