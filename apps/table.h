/* Prints results, which are JSON objects, as the rows of a table. */
#ifndef MROCE_APPS_TABLE_H
#define MROCE_APPS_TABLE_H

#include <jansson.h>

/* A list of them ends with a NULL title. */
struct mroce_column {
    const char *title, *key;
    int decimals;
};

void mroce_table_print(const struct mroce_column *columns, const json_t *row, bool with_titles);

#endif
