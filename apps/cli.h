/* What the subcommands share: options through argp, error lines and JSON. */
#ifndef MROCE_APPS_CLI_H
#define MROCE_APPS_CLI_H

#include <argp.h>
#include <jansson.h>
#include <stdint.h>

enum {
    MROCE_EXIT_USAGE = 2,
};

/* argv[0] is "metaroce NAME". */
int mroce_run_main(int argc, char **argv);
int mroce_perf_main(int argc, char **argv);
int mroce_coll_main(int argc, char **argv);
int mroce_sim_main(int argc, char **argv);
int mroce_devices_main(int argc, char **argv);
int mroce_stat_main(int argc, char **argv);
int mroce_ping_main(int argc, char **argv);

/*
 * Parses the arguments in order, into `input`. Exits after --help or a bad argument.
 *
 * Adds --json unless `json` is NULL. Adds --set KEY=VALUE and --config FILE if `settings`: they
 * become METAROCE_ variables, so that they reach this process's devices and its children's.
 */
void mroce_cli_parse(const struct argp *argp, int argc, char **argv, void *input, bool *json,
                     bool settings);

/* An option's value, for argp parsers. A bad one ends the program with a line that names `what`. */
uint64_t mroce_cli_count(const char *what, const char *text, uint64_t min, uint64_t max);
uint64_t mroce_cli_size(const char *what, const char *text, uint64_t min, uint64_t max);
uint64_t mroce_cli_duration_ns(const char *what, const char *text, uint64_t min, uint64_t max);
/* The index of `text` in `choices`, which NULL ends. */
unsigned mroce_cli_choice(const char *what, const char *text, const char *const *choices);

/* Prints "metaroce NAME: ..." and a newline to stderr. Returns EXIT_FAILURE. */
[[gnu::format(printf, 1, 2)]] int mroce_cli_error(const char *format, ...);

/* Prints `report` to stdout and frees it. Returns an exit status. */
int mroce_cli_print_json(json_t *report);

#endif
