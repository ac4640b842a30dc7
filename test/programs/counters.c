/* Preloaded ahead of the stand-in: prints a process id and its device's count as it closes. */
#include <dlfcn.h>
#include <inttypes.h>
#include <metaroce/verbs.h>
#include <stdio.h>
#include <unistd.h>

int ibv_close_device(struct ibv_context *context)
{
    typeof(&ibv_close_device) close_device = dlsym(RTLD_NEXT, "ibv_close_device");
    uint64_t bytes;

    if (mroce_query_counter(context, "bytes_received", &bytes) == 0 && bytes)
        fprintf(stderr, "bytes_received %d %" PRIu64 "\n", getpid(), bytes);
    return close_device(context);
}
