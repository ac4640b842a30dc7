/* Buffers for benchmarks. */
#ifndef MROCE_APPS_PAGES_H
#define MROCE_APPS_PAGES_H

#include <stddef.h>
#include <stdint.h>

/* Zeroed pages. ENOMEM if this and as much for `neighbours` exceed half the machine's memory. */
int mroce_pages_map(size_t bytes, unsigned neighbours, uint8_t **memory);
void mroce_pages_unmap(uint8_t *memory, size_t bytes);

#endif
