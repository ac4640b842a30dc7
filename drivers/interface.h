/* The kernel's network interfaces. */
#ifndef MROCE_INTERFACE_H
#define MROCE_INTERFACE_H

#include "wire/address.h"

#include <net/if.h>

struct mroce_interface {
    char name[IF_NAMESIZE];
    unsigned mtu;
    bool is_enabled, has_carrier;
};

/* Returns false if there is no such interface. */
bool mroce_interface_read(unsigned index, struct mroce_interface *interface);

/* Lets these multicasts in for as long as the returned socket is open. -1 with errno on failure. */
int mroce_interface_join(unsigned index, const struct mroce_mac *groups, unsigned count);

#endif
