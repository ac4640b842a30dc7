/* The `metaroce` command: picks a subcommand. */
#include "cli.h"

#include <stdlib.h>
#include <string.h>

static const struct command {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"run", mroce_run_main, "Run an unmodified Verbs program over MetaRoCE"},
    {"perf", mroce_perf_main, "Measure and verify transfers between processes"},
    {"coll", mroce_coll_main, "Measure and verify collectives"},
    {"sim", mroce_sim_main, "Simulate a fabric"},
    {"devices", mroce_devices_main, "Show what is configured, and whether it can start"},
    {"stat", mroce_stat_main, "Show a running process's counters, QPs and flows"},
    {"ping", mroce_ping_main, "Send the protocol's echo over each plane and flow"},
    {},
};

static void print_usage(FILE *stream)
{
    fputs("Usage: metaroce COMMAND [OPTION...]\n"
          "RDMA over MetaRoCE, in user space.\n\n",
          stream);
    for (const struct command *command = commands; command->name; command++)
        fprintf(stream, "  %-9s %s\n", command->name, command->summary);
    fputs("\n`metaroce COMMAND --help` lists a command's options.\n", stream);
}

static int run_command(const struct command *command, int argc, char **argv)
{
    static char name[32];

    snprintf(name, sizeof(name), "metaroce %s", command->name);
    argv[0] = program_invocation_name = program_invocation_short_name = name;

    int status = command->main(argc, argv);
    if (status == EXIT_SUCCESS && (fflush(stdout) || ferror(stdout)))
        return mroce_cli_error("cannot write the report");
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return MROCE_EXIT_USAGE;
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (!strcmp(argv[1], "--version")) {
        puts("metaroce " MROCE_VERSION);
        return EXIT_SUCCESS;
    }
    for (const struct command *command = commands; command->name; command++)
        if (!strcmp(argv[1], command->name))
            return run_command(command, argc - 1, argv + 1);

    fprintf(stderr, "metaroce: unknown command '%s'\n\n", argv[1]);
    print_usage(stderr);
    return MROCE_EXIT_USAGE;
}
