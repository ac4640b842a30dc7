/* What every part of the library needs: the cause of a failure, and the time. */
#ifndef MROCE_COLL_BASE_H
#define MROCE_COLL_BASE_H

#include "engine/duration.h"
#include "wire/bytes.h"

#include <errno.h>
#include <metaroce/coll.h>

enum {
    MROCE_CAUSE_SIZE = 256,
};

/* Sets what mroce_coll_error() says, which may be one of the arguments. */
[[gnu::format(printf, 1, 2)]] void mroce_coll_blame(const char *format, ...);
/* The same, as an expression whose value is `code`. */
#define mroce_coll_fail(code, ...) (mroce_coll_blame(__VA_ARGS__), (code))
/* Blames "cannot ACTION: " and errno's text. Returns errno. */
static inline int mroce_coll_cannot(const char *action)
{
    int code = errno;

    mroce_coll_blame("cannot %s: %s", action, strerror(code));
    return code ? code : EIO;
}

/* For calls that return an errno: passes it on, blaming as above unless it is 0. */
static inline int mroce_coll_check(int code, const char *action)
{
    return code ? mroce_coll_fail(code, "cannot %s: %s", action, strerror(code)) : 0;
}

/* Ends text that a peer sent within `size` bytes, and makes it safe to print. */
void mroce_coll_tame(char *text, size_t size);

uint64_t mroce_coll_now(void);

static inline size_t mroce_divide_up(size_t value, size_t unit)
{
    return value / unit + (value % unit != 0);
}

static inline size_t mroce_round_up(size_t value, size_t unit)
{
    return mroce_divide_up(value, unit) * unit;
}

#endif
