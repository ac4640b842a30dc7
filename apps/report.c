#include "report.h"

#include "engine/settings/tables.h"

#include <ctype.h>

enum {
    MAX_COLUMNS = 32,
    CELL_SIZE = 320,
};

struct column {
    const char *key;
    int width; /* negative to align left */
};

static void mask_bytes(char *text, bool beyond_ascii)
{
    for (; *text; text++)
        if (isascii(*text) ? iscntrl(*text) : beyond_ascii)
            *text = '?';
}

json_t *mroce_json_text(const char *text)
{
    char copy[MROCE_ERROR_SIZE];

    snprintf(copy, sizeof(copy), "%s", text);
    mask_bytes(copy, false);

    json_t *string = json_string(copy);
    if (string)
        return string;
    mask_bytes(copy, true);
    return json_string(copy);
}

json_t *mroce_json_address(const struct mroce_address *address)
{
    char text[MROCE_ADDRESS_TEXT_SIZE];

    return mroce_address_is_unset(address) ? json_null()
                                           : json_string(mroce_address_format(address, text));
}

json_t *mroce_json_driver(enum mroce_driver_kind driver)
{
    const char *const *names = mroce_key_find(mroce_device_keys, "driver")->choices;

    for (unsigned i = 0; names[i]; i++)
        if (i == driver)
            return json_string(names[i]);
    return json_string("unknown");
}

json_t *mroce_json_microseconds(uint64_t ns)
{
    return json_real((double)ns / 1e3);
}

#define PUT_COUNTER(name, help) mroce_put_count(object, #name, counters->name);

json_t *mroce_json_qp_counters(const struct mroce_qp_counters *counters)
{
    json_t *object = json_object();

    MROCE_QP_COUNTERS(PUT_COUNTER)
    return object;
}

json_t *mroce_json_device_counters(const struct mroce_device_counters *counters)
{
    json_t *object = mroce_json_qp_counters(&counters->qps);

    MROCE_DEVICE_COUNTERS(PUT_COUNTER)
    return object;
}

static const char *format_cell(const json_t *value, char cell[CELL_SIZE])
{
    if (json_is_integer(value))
        snprintf(cell, CELL_SIZE, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        snprintf(cell, CELL_SIZE, "%.2f", json_real_value(value));
    else if (json_is_boolean(value))
        return json_is_true(value) ? "yes" : "no";
    else
        return json_is_string(value) ? json_string_value(value) : "-";
    return cell;
}

static struct column measure(const json_t *rows, const char *key)
{
    size_t width = strlen(key);
    bool is_text = false;
    char cell[CELL_SIZE];

    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *value = json_object_get(json_array_get(rows, i), key);
        size_t length = strlen(format_cell(value, cell));

        width = length > width ? length : width;
        is_text |= json_is_string(value) || json_is_boolean(value);
    }
    return (struct column){key, is_text ? -(int)width : (int)width};
}

/* With no `row`, the headings. */
static void print_row(const struct column *columns, unsigned count, const json_t *row,
                      unsigned indent)
{
    char cell[CELL_SIZE];

    printf("%*s", (int)indent, "");
    for (unsigned i = 0; i < count; i++) {
        const char *key = columns[i].key;
        bool is_last = i + 1 == count;

        printf("%*s%s", is_last && columns[i].width < 0 ? 0 : columns[i].width,
               row ? format_cell(json_object_get(row, key), cell) : key, is_last ? "\n" : "  ");
    }
}

void mroce_print_table(const json_t *rows, unsigned indent)
{
    struct column columns[MAX_COLUMNS];
    unsigned count = 0;
    const char *key;
    json_t *value;

    json_object_foreach (json_array_get(rows, 0), key, value)
        if (count < MAX_COLUMNS && !json_is_array(value) && !json_is_object(value))
            columns[count++] = measure(rows, key);
    if (!count)
        return;
    print_row(columns, count, NULL, indent);
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_row(columns, count, json_array_get(rows, i), indent);
}
