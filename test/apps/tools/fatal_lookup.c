/* Preloaded, it ends a process from within the `udp` driver, as some of DPDK's drivers do. */
#include <ifaddrs.h>
#include <signal.h>
#include <stdlib.h>

int getifaddrs(struct ifaddrs **)
{
    if (getenv("END_BY_SIGNAL"))
        raise(SIGKILL);
    exit(3);
}
