#include "thread.h"

#include <errno.h>
#include <signal.h>

static int pin(pthread_attr_t *attributes, int core)
{
    cpu_set_t cores;

    if (core < 0 || core >= CPU_SETSIZE)
        return EINVAL;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    return pthread_attr_setaffinity_np(attributes, sizeof(cores), &cores);
}

int mroce_thread_start(pthread_t *thread, const char *name, int core, void *(*run)(void *),
                       void *argument)
{
    pthread_attr_t attributes;
    sigset_t all, callers;

    pthread_attr_init(&attributes);
    int error = core == MROCE_ANY_CORE ? 0 : pin(&attributes, core);

    /* The thread inherits its mask, as AddressSanitizer ignores one among the attributes. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    if (!error)
        error = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    pthread_attr_destroy(&attributes);
    if (!error)
        pthread_setname_np(*thread, name);
    return error;
}
