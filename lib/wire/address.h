/* An endpoint's address, in the form of a GID: IPv6, ::ffff:a.b.c.d, or a MAC's EUI-64. */
#ifndef MROCE_WIRE_ADDRESS_H
#define MROCE_WIRE_ADDRESS_H

#include <stdint.h>
#include <string.h>

enum {
    MROCE_MAX_PORTS = 16, /* the width of the Active Port Set */
    MROCE_ADDRESS_TEXT_SIZE = 46,
    MROCE_IPV4_OFFSET = 12,
};

struct mroce_address {
    uint8_t bytes[16];
};

struct mroce_mac {
    uint8_t bytes[6];
};

static inline bool mroce_address_equal(const struct mroce_address *a, const struct mroce_address *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

static inline struct mroce_address mroce_address_from_ipv4(const void *ipv4)
{
    struct mroce_address address = {{[10] = 0xff, [11] = 0xff}};
    memcpy(address.bytes + MROCE_IPV4_OFFSET, ipv4, 4);
    return address;
}

static inline bool mroce_address_is_ipv4(const struct mroce_address *address)
{
    const struct mroce_address mapped = {{[10] = 0xff, [11] = 0xff}};
    return memcmp(address, &mapped, MROCE_IPV4_OFFSET) == 0;
}

static inline bool mroce_address_is_unset(const struct mroce_address *address)
{
    return mroce_address_equal(address, &(struct mroce_address){{}});
}

/* `bits` counts over all 128, so an IPv4 /24 is 120. */
struct mroce_prefix {
    struct mroce_address address;
    uint8_t bits;
};

bool mroce_prefix_contains(const struct mroce_prefix *prefix, const struct mroce_address *address);

struct mroce_address mroce_address_from_mac(const struct mroce_mac *mac);
struct mroce_mac mroce_address_to_mac(const struct mroce_address *address);

bool mroce_address_parse(const char *text, struct mroce_address *address);
/* Returns `text`. */
const char *mroce_address_format(const struct mroce_address *address,
                                 char text[MROCE_ADDRESS_TEXT_SIZE]);

#endif
