/* metaroce sim: runs a scenario on a simulated fabric. */
#include "cli.h"
#include "engine/settings/value.h"
#include "report.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    OPTION_SET = 's',
    OPTION_KEYS = 0x100,
    LOG_PROGRESS_SECONDS = 10,
};

struct arguments {
    const char *scenario;
    const char **assignments; /* they apply after the scenario, wherever they stand */
    unsigned assignment_count;
};

struct progress {
    bool terminal;
    time_t last;
};

static void list_keys(void)
{
    char takes[MROCE_ERROR_SIZE];

    for (const struct mroce_key *key = mroce_sim_keys; key->name; key++) {
        mroce_key_describe(key, takes, sizeof(takes));
        printf("%s = %s\n    %s.\n    Takes %s.\n", key->name, key->initial ? key->initial : "",
               key->help, takes);
    }
}

static error_t parse_option(int option, char *argument, struct argp_state *state)
{
    struct arguments *arguments = state->input;

    switch (option) {
    case OPTION_SET:
        arguments->assignments[arguments->assignment_count++] = argument;
        return 0;
    case OPTION_KEYS:
        list_keys();
        exit(EXIT_SUCCESS);
    case ARGP_KEY_ARG:
        if (arguments->scenario)
            argp_error(state, "one scenario at a time");
        arguments->scenario = argument;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name a scenario or a file");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static char *add_builtins(int part, const char *text, void *)
{
    char *help;
    size_t size;
    FILE *stream = part == ARGP_KEY_HELP_POST_DOC ? open_memstream(&help, &size) : NULL;

    if (!stream)
        return (char *)text;
    fputs("Built-in scenarios:\n", stream);
    for (const struct mroce_sim_builtin *builtin = mroce_sim_builtins; builtin->name; builtin++)
        fprintf(stream, "  %-12s %s\n", builtin->name, builtin->summary);
    fclose(stream);
    return help;
}

static const struct argp_option options[] = {
    {"set", OPTION_SET, "KEY=VALUE", .doc = "Change a key of the scenario, or a device setting"},
    {"keys", OPTION_KEYS, .doc = "List a scenario's keys"},
    {},
};

static const struct argp command = {options, parse_option, "NAME|FILE.ini",
                                    "Runs the transport on a simulated fabric.",
                                    .help_filter = add_builtins};

static bool make_scenario(struct mroce_sim_scenario *scenario, const struct arguments *arguments,
                          char error[MROCE_ERROR_SIZE])
{
    mroce_sim_scenario_init(scenario);
    if (!mroce_sim_scenario_load(scenario, arguments->scenario, error))
        return false;
    for (unsigned i = 0; i < arguments->assignment_count; i++)
        if (!mroce_sim_scenario_assign(scenario, arguments->assignments[i], error))
            return mroce_fail_in(error, "--set");
    return mroce_sim_scenario_check(scenario, error);
}

/* One line that rewrites itself on a terminal, and a line now and then in a log. */
static void show_progress(void *user, double done, uint64_t now_ns)
{
    struct progress *progress = user;
    char simulated[MROCE_VALUE_TEXT_SIZE];

    if (!progress->terminal && time(NULL) - progress->last < LOG_PROGRESS_SECONDS)
        return;
    progress->last = time(NULL);
    fprintf(stderr, "%3.0f%%, %s simulated%s", 100 * done, mroce_format_duration(now_ns, simulated),
            progress->terminal ? "\033[K\r" : "\n");
}

static int simulate(const struct mroce_sim_scenario *scenario, bool json)
{
    static struct mroce_sim_result result;
    struct progress progress = {.terminal = isatty(STDERR_FILENO), .last = time(NULL)};
    char error[MROCE_ERROR_SIZE];
    bool made = mroce_sim_run(scenario, show_progress, &progress, &result, error);

    if (progress.terminal)
        fputs("\033[K", stderr);
    if (!made)
        return mroce_cli_error("%s", error);
    if (!json)
        mroce_sim_print(scenario, &result);
    else if (mroce_cli_print_json(mroce_sim_json(&result)))
        return EXIT_FAILURE;
    if (fflush(stdout))
        return mroce_cli_error("cannot write the report");
    return result.errors ? mroce_cli_error("%s", result.first_error) : EXIT_SUCCESS;
}

int mroce_sim_main(int argc, char **argv)
{
    static struct mroce_sim_scenario scenario;
    struct arguments arguments = {.assignments = calloc((size_t)argc, sizeof(char *))};
    char error[MROCE_ERROR_SIZE];
    bool json = false;

    if (!arguments.assignments)
        return mroce_cli_error("out of memory");
    mroce_cli_parse(&command, argc, argv, &arguments, &json, false);
    bool valid = make_scenario(&scenario, &arguments, error);
    free(arguments.assignments);
    if (!valid) {
        mroce_cli_error("%s", error);
        return MROCE_EXIT_USAGE;
    }
    return simulate(&scenario, json);
}
