/* `metaroce run`: becomes a program, with the stand-in libraries preloaded. */
#include "cli.h"

#include "engine/settings.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <unistd.h>

/* As the shell's. */
enum {
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
};

static error_t parse_option(int option, char *, struct argp_state *state)
{
    char ***program = state->input;

    switch (option) {
    case ARGP_KEY_ARG:
        *program = &state->argv[state->next - 1];
        state->next = state->argc;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name a program to run");
        return EINVAL;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp argp = {
    .parser = parse_option,
    .args_doc = "PROGRAM [ARGUMENT...]",
    .doc = "Run an unmodified Verbs program with the MetaRoCE devices present.\v"
           "PROGRAM may be a launcher, such as mpirun or a shell: each process that opens a device "
           "gets an endpoint of its own.",
};

/* What is listed already, such as a sanitizer's runtime, may need to stay first. */
static bool append_to_list(const char *variable, const char *entry)
{
    const char *list = getenv(variable);
    char *longer;

    if (!list || !*list)
        return setenv(variable, entry, 1) == 0;
    if (asprintf(&longer, "%s:%s", list, entry) < 0)
        return false;

    bool done = setenv(variable, longer, 1) == 0;
    free(longer);
    return done;
}

/* This command's run path leads to the stand-ins, in the build tree and once installed. */
static int preload(const char *soname)
{
    void *library = dlopen(soname, RTLD_LAZY);
    struct link_map *map;
    char path[PATH_MAX];

    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map))
        return mroce_cli_error("%s", dlerror());
    if (!realpath(map->l_name, path))
        return mroce_cli_error("%s: %m", map->l_name);
    if (strpbrk(path, ":;"))
        return mroce_cli_error("%s: the loader cannot take a path with ':' or ';' in it", path);

    /* LD_PRELOAD splits at spaces, and LD_LIBRARY_PATH does not. */
    if (strchr(path, ' ')) {
        *strrchr(path, '/') = '\0';
        if (append_to_list("LD_LIBRARY_PATH", path) && append_to_list("LD_PRELOAD", soname))
            return EXIT_SUCCESS;
    } else if (append_to_list("LD_PRELOAD", path)) {
        return EXIT_SUCCESS;
    }
    return mroce_cli_error("cannot set the environment: %m");
}

/* A launcher's children may start in another folder. */
static int check_settings(void)
{
    struct mroce_settings *devices;
    unsigned count;
    char error[MROCE_ERROR_SIZE];
    char path[PATH_MAX];

    if (!mroce_settings_load(&devices, &count, error)) {
        mroce_cli_error("%s", error);
        return MROCE_EXIT_USAGE;
    }
    free(devices);

    const char *file = getenv("METAROCE_CONFIG");
    if (file && realpath(file, path))
        setenv("METAROCE_CONFIG", path, 1);
    return EXIT_SUCCESS;
}

int mroce_run_main(int argc, char **argv)
{
    char **program = NULL;

    mroce_cli_parse(&argp, argc, argv, &program, NULL, true);

    int status = check_settings();
    if (status != EXIT_SUCCESS)
        return status;
    if (preload("libibverbs.so.1") != EXIT_SUCCESS || preload("librdmacm.so.1") != EXIT_SUCCESS)
        return EXIT_FAILURE;

    execvp(program[0], program);
    status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
    mroce_cli_error("%s: %m", program[0]);
    return status;
}
