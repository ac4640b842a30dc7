/*
 * Bytes written out by hand, independent of lib/wire. Spaces are free, `ab*N` is N bytes of ab,
 * and in a pattern `.` is any digit and a final `~` is any further bytes.
 */
#ifndef TEST_WIRE_HEX_H
#define TEST_WIRE_HEX_H

#include <stddef.h>
#include <stdint.h>

enum {
    HEX_CAPACITY = 9000,
};

struct hex {
    uint8_t bytes[HEX_CAPACITY];
    uint8_t known[HEX_CAPACITY]; /* the bits that were spelled out */
    size_t size;
    bool open_ended;
};

void hex_parse(struct hex *hex, const char *text);
bool hex_matches(const struct hex *pattern, const uint8_t *bytes, size_t size);
/* The first bytes, for a message. The text lasts until the next call. */
const char *hex_format(const uint8_t *bytes, size_t size);

/* The CRC-32 of section 4.1, bit by bit. */
uint32_t slow_crc32(const uint8_t *bytes, size_t size);
void hex_append_mcrc(struct hex *hex);

#endif
