#include "table.h"

#include "wire/bytes.h"

enum {
    MIN_WIDTH = 10,
};

static int width_of(const struct mroce_column *column)
{
    return MROCE_MAX((int)strlen(column->title), MIN_WIDTH);
}

void mroce_table_print(const struct mroce_column *columns, const json_t *row, bool with_titles)
{
    if (with_titles) {
        for (const struct mroce_column *column = columns; column->title; column++)
            printf("  %*s", width_of(column), column->title);
        putchar('\n');
    }
    for (const struct mroce_column *column = columns; column->title; column++) {
        const json_t *value = json_object_get(row, column->key);

        if (json_is_string(value))
            printf("  %*s", width_of(column), json_string_value(value));
        else
            printf("  %*.*f", width_of(column), column->decimals, json_number_value(value));
    }
    putchar('\n');
    fflush(stdout);
}
