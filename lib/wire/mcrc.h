/* The mCRC (section 4.1), which is zlib's CRC-32. `crc` is that of the bytes so far, or 0. */
#ifndef MROCE_WIRE_MCRC_H
#define MROCE_WIRE_MCRC_H

#include <stddef.h>
#include <stdint.h>

uint32_t mroce_mcrc(uint32_t crc, const uint8_t *bytes, size_t size);
/*
 * Also copies. The result is that of the copy, even if `from` changes meanwhile. `following` bytes
 * after these will be copied soon.
 */
uint32_t mroce_mcrc_copy(uint32_t crc, uint8_t *to, const uint8_t *from, size_t size,
                         size_t following);

#endif
