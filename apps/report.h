/* A report is built once, as JSON, and printed either so or as tables. */
#ifndef MROCE_APPS_REPORT_H
#define MROCE_APPS_REPORT_H

#include "engine/settings.h"
#include "transport/counters.h"

#include <jansson.h>

static inline void mroce_put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

static inline void mroce_put_count(json_t *object, const char *key, uint64_t count)
{
    mroce_put(object, key, json_integer((json_int_t)count));
}

/* A string of any bytes: `?` stands for a control character, and for what is not UTF-8. */
json_t *mroce_json_text(const char *text);
json_t *mroce_json_address(const struct mroce_address *address);
json_t *mroce_json_driver(enum mroce_driver_kind driver);
json_t *mroce_json_microseconds(uint64_t ns);
/* An object with a member for each named counter. */
json_t *mroce_json_qp_counters(const struct mroce_qp_counters *counters);
json_t *mroce_json_device_counters(const struct mroce_device_counters *counters);

/* Prints an array of like objects, with a column for each member that is not an array or object. */
void mroce_print_table(const json_t *rows, unsigned indent);

#endif
