/* The sizes that a benchmark measures. */
#ifndef MROCE_APPS_SIZES_H
#define MROCE_APPS_SIZES_H

#include <stdint.h>

enum {
    MROCE_MAX_SIZES = 64,
};

struct mroce_sizes {
    uint64_t count;
    uint64_t at[MROCE_MAX_SIZES];
};

/* Reads a list such as "1000,8:1M", where a range doubles. A bad one ends the program. */
void mroce_sizes_parse(struct mroce_sizes *sizes, char *text, uint64_t min, uint64_t max);

#endif
