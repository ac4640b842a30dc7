#include "engine/settings/value.h"

#include <ctype.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ADDRESS_BITS = 128,
    IPV4_BITS = 32,
};

constexpr double KIB = 0x1p10;
constexpr double MIB = 0x1p20;
constexpr double GIB = 0x1p30;
constexpr double TIB = 0x1p40;

/* A list of these ends with a NULL name. The first name for a factor is the one printed. */
struct unit {
    const char *name;
    double factor;
};

static const struct unit no_units[] = {{"", 1}, {}};
static const struct unit fraction_units[] = {{"", 1}, {"%", 0.01}, {}};
static const struct unit count_units[] = {{"", 1},    {"k", KIB},  {"Ki", KIB},
                                          {"M", MIB}, {"Mi", MIB}, {}};
static const struct unit size_units[] = {
    {"B", 1},     {"", 1},      {"bytes", 1}, {"KiB", KIB}, {"K", KIB},   {"KB", KIB}, {"Ki", KIB},
    {"MiB", MIB}, {"M", MIB},   {"MB", MIB},  {"Mi", MIB},  {"GiB", GIB}, {"G", GIB},  {"GB", GIB},
    {"Gi", GIB},  {"TiB", TIB}, {"T", TIB},   {"TB", TIB},  {"Ti", TIB},  {}};
static const struct unit time_units[] = {
    {"ns", 1},   {"nsec", 1},   {"us", 1e3}, {"usec", 1e3}, {"\u00b5s", 1e3}, {"\u03bcs", 1e3},
    {"ms", 1e6}, {"msec", 1e6}, {"s", 1e9},  {"sec", 1e9},  {"min", 60e9},    {"h", 3600e9},
    {}};

static char fold(char letter)
{
    if (letter == '-' || letter == ' ')
        return '_';
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

bool mroce_name_equal(const char *a, const char *b)
{
    for (; fold(*a) == fold(*b); a++, b++)
        if (!*a)
            return true;
    return false;
}

char *mroce_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;

    char *end = text + strlen(text);
    while (end > text && isspace((unsigned char)end[-1]))
        end--;
    if (end - text >= 2 && (*text == '"' || *text == '\'') && end[-1] == *text) {
        text++;
        end--;
    }
    *end = '\0';
    return text;
}

/* A long double holds every 64-bit integer exactly. */
static bool parse_scaled(const char *text, const struct unit *units, long double *value)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    char *end;

    if (!plain)
        return false;
    long double number = strtold_l(text, &end, plain);
    freelocale(plain);
    if (end == text || !isfinite(number))
        return false;

    end += strspn(end, " \t");
    for (; units->name; units++) {
        if (mroce_name_equal(end, units->name)) {
            *value = number * units->factor;
            return true;
        }
    }
    return false;
}

static bool to_integer(long double value, uint64_t *integer)
{
    if (value < 0 || value >= 0x1p64L || value != floorl(value))
        return false;
    *integer = (uint64_t)value;
    return true;
}

/* 1.000 is one to some and a thousand to others. */
static bool has_point_but_no_unit(const char *text)
{
    return strchr(text, '.') && !text[strspn(text, "0123456789.")];
}

bool mroce_parse_count(const char *text, uint64_t *count)
{
    long double value;
    return !has_point_but_no_unit(text) && parse_scaled(text, count_units, &value) &&
           to_integer(value, count);
}

bool mroce_parse_size(const char *text, uint64_t *bytes)
{
    long double value;
    return !has_point_but_no_unit(text) && parse_scaled(text, size_units, &value) &&
           to_integer(value > KIB ? roundl(value) : value, bytes);
}

bool mroce_parse_duration(const char *text, uint64_t *ns)
{
    long double value;

    if (parse_scaled(text, no_units, &value))
        return value == 0 && to_integer(value, ns);
    return parse_scaled(text, time_units, &value) && to_integer(roundl(value), ns);
}

static bool parse_double(const char *text, const struct unit *units, double *real)
{
    long double value;

    if (!parse_scaled(text, units, &value) || !isfinite((double)value))
        return false;
    *real = (double)value;
    return true;
}

bool mroce_parse_real(const char *text, double *real)
{
    return parse_double(text, no_units, real);
}

bool mroce_parse_fraction(const char *text, double *fraction)
{
    return parse_double(text, fraction_units, fraction);
}

bool mroce_parse_bool(const char *text, bool *truth)
{
    static const char *const pairs[] = {"off", "on", "false", "true", "no", "yes", "0", "1", NULL};

    for (unsigned i = 0; pairs[i]; i++) {
        if (mroce_name_equal(text, pairs[i])) {
            *truth = i % 2;
            return true;
        }
    }
    return false;
}

bool mroce_parse_prefix(const char *text, struct mroce_prefix *prefix)
{
    char address[MROCE_ADDRESS_TEXT_SIZE] = "";
    size_t length = strcspn(text, "/");

    if (length >= sizeof(address))
        return false;
    memcpy(address, text, length);
    if (!mroce_address_parse(address, &prefix->address))
        return false;

    uint64_t width = strchr(address, ':') ? ADDRESS_BITS : IPV4_BITS;
    uint64_t bits = width;
    if (text[length] && (!mroce_parse_count(text + length + 1, &bits) || bits > width))
        return false;
    prefix->bits = (uint8_t)(ADDRESS_BITS - width + bits);
    return true;
}

static const char *format_scaled(uint64_t value, const struct unit *units,
                                 char text[MROCE_VALUE_TEXT_SIZE])
{
    const struct unit *best = units;

    for (; units->name; units++)
        if (units->factor > best->factor && units->factor <= (double)value)
            best = units;
    snprintf(text, MROCE_VALUE_TEXT_SIZE, "%.4g%s", (double)value / best->factor,
             value ? best->name : "");
    return text;
}

const char *mroce_format_size(uint64_t bytes, char text[MROCE_VALUE_TEXT_SIZE])
{
    return format_scaled(bytes, size_units, text);
}

const char *mroce_format_duration(uint64_t ns, char text[MROCE_VALUE_TEXT_SIZE])
{
    return format_scaled(ns, time_units, text);
}
