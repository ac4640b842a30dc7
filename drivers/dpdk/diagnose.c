#include "dpdk/diagnose.h"

#include "failure.h"
#include "interface.h"

#include <rte_vfio.h>

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    LEAST_HUGEPAGE_MIB = 64,
};

/* DPDK shares these devices with their kernel driver, or drives them through it. */
static const char *const usable_drivers[] = {"vfio-pci",  "uio_pci_generic", "igb_uio",
                                             "mlx5_core", "mlx4_core",       "mana"};

/* The last part of where a link in the device's sysfs folder points, or "none". */
static void read_sysfs_link(const char *address, const char *link, char name[NAME_MAX])
{
    char path[PATH_MAX];
    char target[PATH_MAX] = "";

    snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/%s", address, link);
    bool found = readlink(path, target, sizeof(target) - 1) > 0;
    snprintf(name, NAME_MAX, "%.64s", found ? basename(target) : "none");
}

static bool is_usable(const char *driver)
{
    for (size_t i = 0; i < MROCE_COUNT_OF(usable_drivers); i++)
        if (strcmp(driver, usable_drivers[i]) == 0)
            return true;
    return false;
}

bool mroce_pci_lacks_iommu(const char *address)
{
    char driver[NAME_MAX];

    read_sysfs_link(address, "driver", driver);
    return strstr(driver, "uio") ||
           (!strcmp(driver, "vfio-pci") && rte_vfio_noiommu_is_enabled() == 1);
}

static int diagnose_vfio(const char *address, char error[MROCE_ERROR_SIZE])
{
    char group[NAME_MAX];
    char path[PATH_MAX];

    read_sysfs_link(address, "iommu_group", group);
    snprintf(path, sizeof(path), "/dev/vfio/%s", group);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd >= 0)
        close(fd);
    else if (errno == EACCES)
        return mroce_failure(errno, error, "no access to %s; run: sudo chown $USER %s", address,
                             path);
    else if (errno == EBUSY)
        return mroce_failure(errno, error, "%s is in use; see by whom: sudo fuser -v %s", address,
                             path);
    return 0;
}

int mroce_diagnose_pci(const char *address, char error[MROCE_ERROR_SIZE])
{
    char name[NAME_MAX];

    read_sysfs_link(address, "subsystem", name);
    if (strcmp(name, "pci") != 0)
        return mroce_failure(
            ENODEV, error, "there is no PCI device %s; list them: dpdk-devbind.py --status-dev net",
            address);
    read_sysfs_link(address, "driver", name);
    if (!is_usable(name))
        return mroce_failure(ENODEV, error,
                             "DPDK cannot use %s, whose driver is %s; run: sudo modprobe vfio-pci "
                             "&& sudo dpdk-devbind.py --bind vfio-pci %s (from the package dpdk)",
                             address, name, address);
    return strcmp(name, "vfio-pci") == 0 ? diagnose_vfio(address, error) : 0;
}

static unsigned long free_hugepage_kib(const char *path)
{
    char count[32] = "";
    FILE *file = fopen(path, "re");

    if (!file)
        return 0;
    bool has_count = fgets(count, sizeof(count), file);
    fclose(file);
    return has_count ? strtoul(count, NULL, 10) * strtoul(strchr(path, '-') + 1, NULL, 10) : 0;
}

int mroce_diagnose_hugepages(char error[MROCE_ERROR_SIZE])
{
    unsigned long free_kib = 0;
    glob_t sizes = {};

    glob("/sys/kernel/mm/hugepages/hugepages-*kB/free_hugepages", 0, NULL, &sizes);
    for (size_t i = 0; i < sizes.gl_pathc; i++)
        free_kib += free_hugepage_kib(sizes.gl_pathv[i]);
    globfree(&sizes);
    if (free_kib / 1024 >= LEAST_HUGEPAGE_MIB)
        return 0;
    return mroce_failure(ENOMEM, error,
                         "a PCI port needs %d MiB of hugepages and %lu MiB are free; run: sudo "
                         "dpdk-hugepages.py --pagesize 2M --setup 1G",
                         LEAST_HUGEPAGE_MIB, free_kib / 1024);
}

int mroce_diagnose_interface(const char *name, char error[MROCE_ERROR_SIZE])
{
    struct mroce_interface interface;

    if (!mroce_interface_read(if_nametoindex(name), &interface))
        return mroce_failure(ENODEV, error, "there is no interface '%s'; list them: ip link", name);
    int fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return mroce_failure(errno, error,
                             "cannot open a raw socket on %s (%s); run as root with sudo -E, or "
                             "use driver=udp, which needs no privilege",
                             name, strerror(errno));
    close(fd);
    if (!interface.is_enabled)
        return mroce_failure(ENETDOWN, error, "%s is down; run: sudo ip link set %s up", name,
                             name);
    return 0;
}
