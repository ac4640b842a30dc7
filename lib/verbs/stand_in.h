/*
 * For a library that has the SONAME of one of rdma-core's and is loaded ahead of it.
 * MROCE_REAL_LIBRARY is the path of the real one.
 */
#ifndef MROCE_VERBS_STAND_IN_H
#define MROCE_VERBS_STAND_IN_H

#include <dlfcn.h>
#include <stdatomic.h>
#include <stddef.h>

#define MROCE_EXPORT [[gnu::visibility("default")]]

/* The real library's function of this name. */
#define MROCE_REAL(name)                                                                           \
    ({                                                                                             \
        static void *_Atomic cache;                                                                \
        (typeof(&(name)))mroce_real_symbol(&cache, #name);                                         \
    })

/* Defines an export that only the real library has anything to say about. */
#define MROCE_FORWARD(type, name, parameters, arguments)                                           \
    MROCE_EXPORT type name parameters                                                              \
    {                                                                                              \
        return MROCE_REAL(name) arguments;                                                         \
    }

static inline void *mroce_real_symbol(void *_Atomic *cache, const char *name)
{
    void *symbol = atomic_load_explicit(cache, memory_order_relaxed);

    if (!symbol) {
        symbol = dlsym(dlopen(MROCE_REAL_LIBRARY, RTLD_LAZY | RTLD_NOLOAD), name);
        atomic_store_explicit(cache, symbol, memory_order_relaxed);
    }
    return symbol;
}

#endif
