#include "dpdk/eal.h"

#include "dpdk/eal_options.h"
#include "failure.h"
#include "thread.h"

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_log.h>

#include <dlfcn.h>
#include <unistd.h>

enum {
    MAX_ARGUMENTS = 320, /* ours, and as many as the `eal` setting can hold */
    COMMAND_SIZE = 8192, /* room to name every CPU */
    /* Without hugepages the heap cannot grow, but only what is touched costs memory. */
    HEAP_MIB = 256,
    HEAP_MIB_PER_FURTHER_LANE = 128,
};

static struct {
    pthread_mutex_t lock;
    pid_t process; /* 0 until the first start */
    bool lacks_pci;
    int failure;
    char error[MROCE_ERROR_SIZE];
    char command[COMMAND_SIZE]; /* EAL keeps pointers into it */
} eal = {.lock = PTHREAD_MUTEX_INITIALIZER};

static thread_local char complaint[200];

void mroce_eal_lock(void)
{
    pthread_mutex_lock(&eal.lock);
    complaint[0] = '\0';
}

void mroce_eal_unlock(void)
{
    pthread_mutex_unlock(&eal.lock);
}

const char *mroce_eal_complaint(int code)
{
    return complaint[0] ? complaint : rte_strerror(code);
}

static ssize_t keep_complaint(void *, const char *text, size_t size)
{
    if (!complaint[0] && rte_log_cur_msg_loglevel() <= (int)RTE_LOG_ERR) {
        snprintf(complaint, sizeof(complaint), "%.*s", (int)size, text);
        complaint[strcspn(complaint, "\n")] = '\0';
    }
    return (ssize_t)size;
}

/* The af_xdp driver's libraries, which EAL has loaded if they are installed, print on their own. */
static void silence(const char *library, const char *setter)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void (*set_printer)(void *) = handle ? dlsym(handle, setter) : NULL;

    if (set_printer)
        set_printer(NULL);
}

static void divert_log(void)
{
    rte_openlog_stream(fopencookie(NULL, "w", (cookie_io_functions_t){.write = keep_complaint}));
}

/* One lcore that floats over our CPUs, so that DPDK starts no worker and pins no helper. */
static void write_lcores(FILE *command)
{
    const char *separator = "";
    cpu_set_t cpus = {};

    sched_getaffinity(0, sizeof(cpus), &cpus);
    fputs(" --lcores=0@(", command);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &cpus)) {
            fprintf(command, "%s%d", separator, cpu);
            separator = ",";
        }
    }
    fputc(')', command);
}

static bool has_hugepages(const struct mroce_driver_config *config, enum mroce_eal_need need)
{
    return need != MROCE_EAL_VDEVS && !strstr(config->eal, "--no-huge");
}

static int write_command(const struct mroce_driver_config *config, enum mroce_eal_need need)
{
    FILE *command = fmemopen(eal.command, sizeof(eal.command), "w");
    bool pci = need != MROCE_EAL_VDEVS;

    if (!command)
        return errno;
    fputs(" --no-telemetry", command);
    write_lcores(command);
    /*
     * A device that fails while EAL starts fails EAL for good. Allowing only the host bridge
     * leaves ours to be probed one by one afterwards. EAL then cannot see what addresses they need.
     */
    fputs(pci ? " -a 0000:00:00.0" : " --no-pci --iova-mode=va", command);
    if (need == MROCE_EAL_PCI_PHYSICAL)
        fputs(" --iova-mode=pa", command);
    if (has_hugepages(config, need))
        fputs(" --in-memory --single-file-segments", command);
    else
        fprintf(command, " --no-huge --no-shconf -m %u",
                HEAP_MIB + (config->lane_count - 1) * HEAP_MIB_PER_FURTHER_LANE);
    fprintf(command, " %s", config->eal);
    return fclose(command) ? errno : 0;
}

/* On a thread of its own, because EAL sets the affinity of the thread that starts it. */
static void *initialise(void *unused)
{
    char *arguments[MAX_ARGUMENTS + 1] = {program_invocation_short_name};
    int count = 1;
    char *rest;

    for (char *word = strtok_r(eal.command, " \t", &rest); word && count < MAX_ARGUMENTS;
         word = strtok_r(NULL, " \t", &rest))
        arguments[count++] = word;
    if (rte_eal_init(count, arguments) < 0)
        eal.failure = mroce_failure(EIO, eal.error,
                                    "DPDK cannot start (%s); see why with eal=--log-level=*:debug",
                                    mroce_eal_complaint(rte_errno));
    return unused;
}

static int start(const struct mroce_driver_config *config, enum mroce_eal_need need,
                 char error[MROCE_ERROR_SIZE])
{
    bool is_quiet = !strstr(config->eal, "--log-level");
    pthread_t thread;

    int code = mroce_eal_check_options(config, has_hugepages(config, need), error);
    if (code)
        return code;
    if (is_quiet)
        divert_log();
    code = write_command(config, need);
    if (!code)
        code = mroce_thread_start(&thread, "mroce-eal", MROCE_ANY_CORE, initialise, NULL);
    if (code)
        return mroce_failure(code, error, "DPDK cannot start: %s", strerror(code));
    pthread_join(thread, NULL);
    eal.lacks_pci = need == MROCE_EAL_VDEVS;
    if (is_quiet) {
        silence("libbpf.so.1", "libbpf_set_print");
        silence("libxdp.so.1", "libxdp_set_print");
    }
    return 0;
}

bool mroce_eal_is_running(void)
{
    return rte_lcore_count() > 0;
}

static int start_once(const struct mroce_driver_config *config, enum mroce_eal_need need,
                      char error[MROCE_ERROR_SIZE])
{
    if (!eal.process && !mroce_eal_is_running()) {
        int code = start(config, need, error);
        if (code)
            return code;
    }
    eal.process = getpid();
    if (eal.failure)
        return mroce_failure(eal.failure, error, "%s", eal.error);
    if (need != MROCE_EAL_VDEVS && eal.lacks_pci)
        return mroce_failure(ENOTSUP, error,
                             "this process has started DPDK without hugepages for another device; "
                             "open the device on a PCI port first");
    return 0;
}

int mroce_eal_start(const struct mroce_driver_config *config, enum mroce_eal_need need,
                    char error[MROCE_ERROR_SIZE])
{
    /* A forked child shares its parent's DPDK memory, and may have inherited the lock held. */
    if (eal.process && eal.process != getpid())
        return mroce_failure(ENOTSUP, error,
                             "DPDK cannot run in a child forked after its parent opened a device; "
                             "fork first, exec in the child, or use driver=udp");
    mroce_eal_lock();
    int code = start_once(config, need, error);
    mroce_eal_unlock();
    return code;
}
