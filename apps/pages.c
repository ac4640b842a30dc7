#include "pages.h"

#include "coll/base.h"

#include <sys/mman.h>
#include <unistd.h>

int mroce_pages_map(size_t bytes, unsigned neighbours, uint8_t **memory)
{
    size_t installed = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    size_t limit = installed / 2 / (neighbours + 1);
    void *pages = MAP_FAILED;

    if (bytes <= limit)
        pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return mroce_coll_fail(ENOMEM, "cannot have a buffer of %zu MiB; the limit is %zu MiB",
                               bytes >> 20, limit >> 20);
    *memory = pages;
    return 0;
}

void mroce_pages_unmap(uint8_t *memory, size_t bytes)
{
    if (memory)
        munmap(memory, bytes);
}
