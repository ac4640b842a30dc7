#include "sizes.h"

#include "cli.h"

#include <stdlib.h>
#include <string.h>

[[noreturn]] static void refuse_sizes(const char *cause)
{
    mroce_cli_error("--size: %s", cause);
    exit(MROCE_EXIT_USAGE);
}

static void add_size(struct mroce_sizes *sizes, uint64_t size)
{
    if (sizes->count == MROCE_MAX_SIZES)
        refuse_sizes("more than 64 sizes");
    sizes->at[sizes->count++] = size;
}

void mroce_sizes_parse(struct mroce_sizes *sizes, char *text, uint64_t min, uint64_t max)
{
    for (sizes->count = 0; text;) {
        char *range = strsep(&text, ",");
        uint64_t size = mroce_cli_size("--size", strsep(&range, ":"), min, max);
        uint64_t last = range ? mroce_cli_size("--size", range, min, max) : size;

        if (last < size)
            refuse_sizes("a range goes from small to large");
        for (; size < last; size = size ? 2 * size : 1)
            add_size(sizes, size);
        add_size(sizes, last);
    }
}
