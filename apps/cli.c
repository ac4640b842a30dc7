#include "cli.h"

#include "engine/settings.h"
#include "engine/settings/key.h"

#include <stdlib.h>

enum {
    OPTION_JSON = 0x1000,
    OPTION_SET,
    OPTION_CONFIG,
    JSON_DIGITS = 9,
};

struct inputs {
    void *command;
    bool *json;
};

int mroce_cli_error(const char *format, ...)
{
    char line[2 * MROCE_ERROR_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: %s\n", program_invocation_name, line);
    return EXIT_FAILURE;
}

[[noreturn]] static void refuse(const char *error)
{
    mroce_cli_error("%s", error);
    exit(MROCE_EXIT_USAGE);
}

static error_t parse_shared(int option, char *argument, struct argp_state *state)
{
    struct inputs *inputs = state->input;
    char error[MROCE_ERROR_SIZE];

    switch (option) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = inputs->command;
        return 0;
    case OPTION_JSON:
        *inputs->json = true;
        return 0;
    case OPTION_SET:
        if (!mroce_settings_export(argument, error))
            refuse(error);
        return 0;
    case OPTION_CONFIG:
        return setenv("METAROCE_CONFIG", argument, 1) ? errno : 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

void mroce_cli_parse(const struct argp *argp, int argc, char **argv, void *input, bool *json,
                     bool settings)
{
    struct argp_option options[4] = {{}};
    struct argp_option *next = options;

    if (json)
        *next++ = (struct argp_option){"json", OPTION_JSON, .doc = "Report as JSON"};
    if (settings) {
        *next++ = (struct argp_option){"set", OPTION_SET, "KEY=VALUE", .doc = "Change a setting"};
        *next =
            (struct argp_option){"config", OPTION_CONFIG, "FILE", .doc = "Read a settings file"};
    }

    const struct argp_child children[] = {{.argp = argp}, {}};
    const struct argp shared = {options, parse_shared, .children = children};
    struct inputs inputs = {input, json};

    argp_err_exit_status = MROCE_EXIT_USAGE;
    error_t error = argp_parse(&shared, argc, argv, ARGP_IN_ORDER, NULL, &inputs);
    if (error)
        refuse(strerror(error));
}

static uint64_t parse_option(struct mroce_key key, const char *text)
{
    char error[MROCE_ERROR_SIZE];
    uint64_t value;

    key.size = sizeof(value);
    if (!mroce_key_set(&key, &value, text, error))
        refuse(error);
    return value;
}

static uint64_t parse_ranged(enum mroce_key_kind kind, const char *what, const char *text,
                             uint64_t min, uint64_t max)
{
    return parse_option(
        (struct mroce_key){.name = what, .kind = kind, .min = (double)min, .max = (double)max},
        text);
}

uint64_t mroce_cli_count(const char *what, const char *text, uint64_t min, uint64_t max)
{
    return parse_ranged(MROCE_KEY_COUNT, what, text, min, max);
}

uint64_t mroce_cli_size(const char *what, const char *text, uint64_t min, uint64_t max)
{
    return parse_ranged(MROCE_KEY_SIZE, what, text, min, max);
}

uint64_t mroce_cli_duration_ns(const char *what, const char *text, uint64_t min, uint64_t max)
{
    return parse_ranged(MROCE_KEY_DURATION, what, text, min, max);
}

unsigned mroce_cli_choice(const char *what, const char *text, const char *const *choices)
{
    return (unsigned)parse_option(
        (struct mroce_key){.name = what, .kind = MROCE_KEY_CHOICE, .choices = choices}, text);
}

int mroce_cli_print_json(json_t *report)
{
    int failed = json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(JSON_DIGITS));

    json_decref(report);
    if (failed || putchar('\n') == EOF || fflush(stdout))
        return mroce_cli_error("cannot write the report");
    return EXIT_SUCCESS;
}
