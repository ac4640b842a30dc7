#include "coll/base.h"

#include "clock.h"

#include <stdarg.h>
#include <stdio.h>

static thread_local char cause[MROCE_CAUSE_SIZE];

const char *mroce_coll_error(void)
{
    return cause;
}

void mroce_coll_blame(const char *format, ...)
{
    char text[MROCE_CAUSE_SIZE] = {};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    memcpy(cause, text, sizeof(cause));
}

void mroce_coll_tame(char *text, size_t size)
{
    text[size - 1] = '\0';
    for (; *text; text++)
        if (*text < ' ' || *text > '~')
            *text = '?';
}

uint64_t mroce_coll_now(void)
{
    return mroce_clock_ns(CLOCK_MONOTONIC);
}
