/* The `cc` setting names a shared object. No file that a fuzzer happens to name may be loaded. */
#include <dlfcn.h>
#include <stddef.h>

void *dlopen(const char *, int)
{
    return NULL;
}
