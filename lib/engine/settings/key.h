/* Tables that bind names to a struct's fields, with each one's type, range and default. */
#ifndef MROCE_SETTINGS_KEY_H
#define MROCE_SETTINGS_KEY_H

#include "driver.h"

#include <stddef.h>

enum mroce_key_kind {
    MROCE_KEY_COUNT,    /* into an unsigned integer of any width, as are the next four */
    MROCE_KEY_SIZE,     /* bytes */
    MROCE_KEY_DURATION, /* nanoseconds */
    MROCE_KEY_BOOL,
    MROCE_KEY_CHOICE,   /* the index in `choices` */
    MROCE_KEY_REAL,     /* into a float or a double, as is the next */
    MROCE_KEY_FRACTION, /* 1% or 0.01 */
    MROCE_KEY_TEXT,     /* into an array of char */
    MROCE_KEY_CUSTOM,
};

/* A table ends with a NULL name. */
struct mroce_key {
    const char *name;
    enum mroce_key_kind kind;
    size_t offset, size;
    const char *initial; /* the default, as a user would write it; NULL leaves the field alone */
    double min, max;     /* of a number; a `max` of 0 is whatever the field holds */
    const char *help;
    const char *const *choices; /* NULL ends them */
    /* For MROCE_KEY_CUSTOM. It may change `text`, and says only the cause in `error`. */
    bool (*parse)(void *field, char *text, char error[MROCE_ERROR_SIZE]);
    const char *syntax; /* what `parse` takes */
};

/* The `offset` and `size` of a key. */
#define MROCE_FIELD(type, member) offsetof(type, member), sizeof(((type *)0)->member)

/* NULL if there is none. */
const struct mroce_key *mroce_key_find(const struct mroce_key *table, const char *name);
/* Errors read "NAME: cause". */
bool mroce_key_set(const struct mroce_key *key, void *object, const char *value,
                   char error[MROCE_ERROR_SIZE]);
/* What the key takes, such as "a time from 1us to 1s". */
void mroce_key_describe(const struct mroce_key *key, char *text, size_t size);

void mroce_keys_init(const struct mroce_key *table, void *object);
/* Finds the key and sets it. */
bool mroce_keys_set(const struct mroce_key *table, void *object, const char *name,
                    const char *value, char error[MROCE_ERROR_SIZE]);

/* These return false, for `return mroce_fail(...)`. The second puts "...: " before the error. */
[[gnu::format(printf, 2, 3)]] bool mroce_fail(char error[MROCE_ERROR_SIZE], const char *format,
                                              ...);
[[gnu::format(printf, 2, 3)]] bool mroce_fail_in(char error[MROCE_ERROR_SIZE], const char *format,
                                                 ...);

#endif
