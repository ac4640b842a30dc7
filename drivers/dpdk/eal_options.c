#include "dpdk/eal_options.h"

#include "failure.h"

#include <regex.h>

#define BLANKS " \t"
#define WORD "^[^-%][^%]*$"
#define COUNT "^[1-9][0-9]{0,6}$"
#define PER_NODE "^[0-9]{1,7}(,[0-9]{1,7}){0,7}$"
#define LEVEL                                                                                      \
    "^([[:alnum:]_.*]+:)?([1-8]|emergency|alert|critical|error|warning|notice|info|debug)$"
#define UUID "^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$"

enum memory {
    ANY,
    HEAP,
    HUGEPAGES,
};

static const struct eal_option {
    const char *name;
    const char *pattern, *example; /* of its value, if it takes one */
    enum memory memory;
} options[] = {
    {"-a", WORD, "0000:3b:00.0", ANY},
    {"-d", WORD, "librte_net_mlx5.so", ANY},
    {"-m", COUNT, "1024", HEAP},
    {"-n", COUNT, "4", ANY},
    {"--base-virtaddr", "^0x[[:xdigit:]]{1,15}$", "0x200000000", ANY},
    {"--file-prefix", WORD, "job1", ANY},
    {"--force-max-simd-bitwidth", "^(64|128|256|512)$", "512", ANY},
    {"--huge-dir", WORD, "/dev/hugepages", HUGEPAGES},
    {"--iova-mode", "^(pa|va)$", "va", ANY},
    {"--log-level", LEVEL, "*:debug or pmd.*:info", ANY},
    {"--no-huge", NULL, NULL, ANY},
    {"--socket-limit", PER_NODE, "1024,1024", HUGEPAGES},
    {"--socket-mem", PER_NODE, "1024,1024", HUGEPAGES},
    {"--vdev", WORD, "net_ring0", ANY},
    {"--vfio-intr", "^(legacy|msi|msix)$", "msix", ANY},
    {"--vfio-vf-token", UUID, "a UUID", ANY},
};

static bool is_short(const struct eal_option *option)
{
    return option->name[1] != '-';
}

static const struct eal_option *find(const char *word)
{
    for (const struct eal_option *option = options; option < options + MROCE_COUNT_OF(options);
         option++) {
        size_t length = strlen(option->name);

        if (!strncmp(word, option->name, length) &&
            (is_short(option) || !word[length] || (option->pattern && word[length] == '=')))
            return option;
    }
    return NULL;
}

static bool matches(const char *pattern, const char *text)
{
    regex_t compiled;

    if (!text || regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB))
        return false;
    bool is_match = !regexec(&compiled, text, 0, NULL, 0);
    regfree(&compiled);
    return is_match;
}

/* As in -m512, --vdev=net_ring0, or the next word. */
static const char *take_value(const struct eal_option *option, const char *word, char **rest)
{
    const char *after = word + strlen(option->name);

    return *after ? after + !is_short(option) : strtok_r(NULL, BLANKS, rest);
}

int mroce_eal_check_options(const struct mroce_driver_config *config, bool has_hugepages,
                            char error[MROCE_ERROR_SIZE])
{
    char words[sizeof(config->eal)];
    char *rest;

    memcpy(words, config->eal, sizeof(words));
    for (char *word = strtok_r(words, BLANKS, &rest); word; word = strtok_r(NULL, BLANKS, &rest)) {
        const struct eal_option *option = find(word);

        if (!option)
            return mroce_failure(EINVAL, error,
                                 "eal: '%.64s' is not one of the options in settings.md", word);
        if (option->pattern && !matches(option->pattern, take_value(option, word, &rest)))
            return mroce_failure(EINVAL, error, "eal: %s needs a value such as %s", option->name,
                                 option->example);
        if (option->memory == HEAP && has_hugepages)
            return mroce_failure(EINVAL, error, "eal: with hugepages, use --socket-mem, not %s",
                                 option->name);
        if (option->memory == HUGEPAGES && !has_hugepages)
            return mroce_failure(EINVAL, error, "eal: %s needs a PCI port on hugepages",
                                 option->name);
    }
    return 0;
}
