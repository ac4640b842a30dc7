#include "capture/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    NS_PER_SECOND = 1000000000,
    SNAPSHOT_LENGTH = 262144,
};

struct mroce_recorder {
    int fd;
    pcap_dumper_t *dumper; /* writes to `burst` */
    char *burst;
    size_t burst_size;
    char path[PATH_MAX];
};

static struct timespec run_began;

/* The coarse clock is the one that files are stamped with. */
[[gnu::constructor]] static void note_when_run_began(void)
{
    clock_gettime(CLOCK_REALTIME_COARSE, &run_began);
}

static int expand_path(const char *pattern, char path[PATH_MAX])
{
    int length = 0;

    for (const char *at = pattern; *at; at++) {
        size_t room = (size_t)(PATH_MAX - length);

        if (at[0] == '%' && at[1] == 'p')
            length += snprintf(path + length, room, "%d", getpid());
        else
            length += snprintf(path + length, room, "%c", *at);
        if (length >= PATH_MAX)
            return ENAMETOOLONG;
        at += at[0] == '%' && (at[1] == 'p' || at[1] == '%');
    }
    return 0;
}

/* Leaves the file header in `burst`. */
static int open_dumper(struct mroce_recorder *recorder)
{
    pcap_t *pcap = pcap_open_dead_with_tstamp_precision(DLT_EN10MB, SNAPSHOT_LENGTH,
                                                        PCAP_TSTAMP_PRECISION_NANO);

    if (!pcap)
        return ENOMEM;
    FILE *stream = open_memstream(&recorder->burst, &recorder->burst_size);
    if (stream)
        recorder->dumper = pcap_dump_fopen(pcap, stream);
    pcap_close(pcap);
    return recorder->dumper && pcap_dump_flush(recorder->dumper) == 0 ? 0 : ENOMEM;
}

static int write_burst(struct mroce_recorder *recorder)
{
    ssize_t written = write(recorder->fd, recorder->burst, recorder->burst_size);

    if (written < 0)
        return errno;
    return (size_t)written == recorder->burst_size ? 0 : ENOSPC;
}

/* A program that closes its device and opens it again keeps what it has recorded. */
static bool is_from_this_run(const struct mroce_recorder *recorder, const struct stat *file)
{
    struct pcap_file_header header;

    if (file->st_mtim.tv_sec != run_began.tv_sec ? file->st_mtim.tv_sec < run_began.tv_sec
                                                 : file->st_mtim.tv_nsec < run_began.tv_nsec)
        return false;
    return pread(recorder->fd, &header, sizeof(header), 0) == sizeof(header) &&
           memcmp(&header, recorder->burst, sizeof(header)) == 0;
}

/* Every writer holds a shared lock, so whoever gets an exclusive one is alone. */
static int join_file(struct mroce_recorder *recorder)
{
    struct stat file;

    /* Private, as frames hold the program's data and its keys. */
    recorder->fd = open(recorder->path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (recorder->fd < 0)
        return errno;
    bool is_alone = flock(recorder->fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
    if (fstat(recorder->fd, &file) != 0)
        return errno;
    if (!S_ISREG(file.st_mode))
        return ESPIPE;
    if (is_alone && !is_from_this_run(recorder, &file)) {
        int failure = ftruncate(recorder->fd, 0) == 0 ? write_burst(recorder) : errno;
        if (failure)
            return failure;
    }
    flock(recorder->fd, LOCK_SH);
    return fseek(pcap_dump_file(recorder->dumper), 0, SEEK_SET) ? errno : 0;
}

static int start(struct mroce_recorder *recorder, const char *pattern)
{
    recorder->fd = -1;
    int failure = expand_path(pattern, recorder->path);

    if (!failure)
        failure = open_dumper(recorder);
    return failure ? failure : join_file(recorder);
}

struct mroce_recorder *mroce_recorder_open(const char *pattern, char error[MROCE_ERROR_SIZE])
{
    struct mroce_recorder *recorder = calloc(1, sizeof(*recorder));
    int failure = recorder ? start(recorder, pattern) : ENOMEM;

    if (!failure)
        return recorder;
    snprintf(error, MROCE_ERROR_SIZE, "capture: cannot write %.400s: %s", pattern,
             failure == ESPIPE ? "Not a regular file" : strerror(failure));
    if (recorder)
        mroce_recorder_close(recorder);
    errno = failure;
    return NULL;
}

void mroce_recorder_close(struct mroce_recorder *recorder)
{
    if (recorder->dumper)
        pcap_dump_close(recorder->dumper);
    if (recorder->fd >= 0)
        close(recorder->fd);
    free(recorder->burst);
    free(recorder);
}

void mroce_recorder_add(struct mroce_recorder *recorder, const uint8_t *frame, size_t length,
                        uint64_t epoch_ns)
{
    const struct pcap_pkthdr header = {
        .ts = {(time_t)(epoch_ns / NS_PER_SECOND), (suseconds_t)(epoch_ns % NS_PER_SECOND)},
        .caplen = (uint32_t)length,
        .len = (uint32_t)length,
    };

    if (recorder->fd >= 0)
        pcap_dump((u_char *)recorder->dumper, &header, frame);
}

void mroce_recorder_commit(struct mroce_recorder *recorder)
{
    if (recorder->fd < 0)
        return;
    int failure = pcap_dump_flush(recorder->dumper) == 0 ? write_burst(recorder) : ENOMEM;

    if (!failure && fseek(pcap_dump_file(recorder->dumper), 0, SEEK_SET))
        failure = errno;
    if (!failure)
        return;
    fprintf(stderr, "metaroce: capture to %s stopped: %s\n", recorder->path, strerror(failure));
    close(recorder->fd);
    recorder->fd = -1;
}
