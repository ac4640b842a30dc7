/* How a driver says that it cannot open. */
#ifndef MROCE_FAILURE_H
#define MROCE_FAILURE_H

#include "driver.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

/* Returns `code`, an errno. */
[[gnu::format(printf, 3, 4)]] static inline int
mroce_failure(int code, char error[MROCE_ERROR_SIZE], const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error, MROCE_ERROR_SIZE, format, arguments);
    va_end(arguments);
    return code;
}

#endif
