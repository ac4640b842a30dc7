/* Which memory of this process the CPU can reach. */
#ifndef MROCE_ENGINE_MAPPINGS_H
#define MROCE_ENGINE_MAPPINGS_H

#include <stddef.h>

/* Returns a descriptor for mroce_mappings_check(), or -1 with errno. */
int mroce_mappings_open(void);

/*
 * Returns 0 if all of the range can be read, and written if `writable`; EFAULT if not; or why
 * that is unknown. Its cost does not grow with the range. Thread-safe.
 */
int mroce_mappings_check(int mappings, void *start, size_t length, bool writable);

#endif
