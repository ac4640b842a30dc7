/* An engine's life on drivers that are already open. */
#include "capture/capture.h"
#include "engine/device.h"
#include "engine/mappings.h"
#include "engine/monitor.h"
#include "engine/settings/key.h"
#include "thread.h"
#include "wire/random.h"

#include <numa.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* exit() may be called from a signal handler that has interrupted a verb. */
constexpr uint64_t FINISH_PATIENCE_NS = 200 * MROCE_MILLISECOND;
constexpr uint64_t FINISH_RETRY_NS = 20 * MROCE_MICROSECOND;

/* A threaded engine has whole pages to itself, so that a fork can wipe them. */
static size_t engine_alignment(bool stepped)
{
    return stepped ? MROCE_CACHE_LINE : (size_t)getpagesize();
}

static size_t engine_size(unsigned lane_count, bool stepped)
{
    size_t size = sizeof(struct mroce_engine) + lane_count * sizeof(struct mroce_lane);
    size_t mask = engine_alignment(stepped) - 1;

    return (size + mask) & ~mask;
}

static struct mroce_engine *allocate(unsigned lane_count, bool stepped, int numa_node)
{
    size_t size = engine_size(lane_count, stepped);
    void *engine = aligned_alloc(engine_alignment(stepped), size);

    if (!engine)
        return NULL;
    if (!stepped)
        madvise(engine, size, MADV_WIPEONFORK);
    if (numa_node >= 0)
        numa_tonode_memory(engine, size, numa_node);
    return memset(engine, 0, size);
}

static int home_node(const struct mroce_engine_config *config)
{
    int node = config->lanes[0]->nic->numa_node;

    if (config->stepped || !config->settings->core_count || node < 0 || numa_available() < 0)
        return -1;
    return numa_bitmask_isbitset(numa_all_nodes_ptr, (unsigned)node) ? node : -1;
}

static struct mroce_engine *create(const struct mroce_engine_config *config)
{
    const struct mroce_settings *settings = config->settings;
    unsigned lane_count = settings->network.lane_count;
    int numa_node = home_node(config);
    struct mroce_engine *engine = allocate(lane_count, config->stepped, numa_node);

    if (!engine)
        return NULL;
    engine->settings = settings;
    engine->nic = config->lanes[0]->nic;
    engine->stepped = config->stepped;
    engine->numa_node = numa_node;
    engine->mtu = MROCE_MIN(engine->nic->mtu, settings->network.mtu);
    engine->mappings = config->stepped ? -1 : mroce_mappings_open();
    engine->lane_count = lane_count;
    if (!config->stepped && !settings->core_count && lane_count == 1)
        engine->polled_lane = engine->lanes;
    pthread_mutex_init(&engine->control, NULL);
    for (unsigned i = 0; i < lane_count; i++) {
        engine->lanes[i].engine = engine;
        engine->lanes[i].driver = config->lanes[i];
    }
    return engine;
}

static int add_faults(struct mroce_engine *engine)
{
    struct mroce_faults faults = engine->settings->faults;

    for (unsigned i = 0; i < engine->lane_count && mroce_faults_are_set(&faults); i++) {
        struct mroce_driver *wrapper = mroce_faults_wrap(engine->lanes[i].driver, &faults);
        if (!wrapper)
            return ENOMEM;
        engine->lanes[i].driver = wrapper;
        faults.seed++;
    }
    return 0;
}

static int add_capture(struct mroce_engine *engine, char error[MROCE_ERROR_SIZE])
{
    const struct mroce_settings *settings = engine->settings;
    struct mroce_driver *drivers[MROCE_MAX_LANES];

    if (!settings->capture[0])
        return 0;
    for (unsigned i = 0; i < engine->lane_count; i++)
        drivers[i] = engine->lanes[i].driver;
    int status = mroce_capture_wrap(drivers, engine->lane_count, settings->capture,
                                    settings->capture_received, error);
    for (unsigned i = 0; i < engine->lane_count; i++)
        engine->lanes[i].driver = drivers[i];
    return status;
}

static int open_lanes(struct mroce_engine *engine, uint64_t seed)
{
    int status = mroce_id_table_init(&engine->regions.table, mroce_random(&seed));

    for (unsigned i = 0; i < engine->lane_count && !status; i++)
        status = mroce_lane_open(&engine->lanes[i], i, mroce_random(&seed));
    return status;
}

static int start_threads(struct mroce_engine *engine, char error[MROCE_ERROR_SIZE])
{
    const struct mroce_settings *settings = engine->settings;

    for (unsigned i = 0; i < engine->lane_count; i++) {
        int core = i < settings->core_count ? settings->cores[i] : MROCE_ANY_CORE;
        int status = mroce_progress_start(&engine->lanes[i], core);

        if (status == EINVAL && core != MROCE_ANY_CORE)
            mroce_fail(error, "cores: this process may not run on core %d; see lscpu", core);
        else if (status)
            mroce_fail(error, "cannot start the progress thread: %s", strerror(status));
        if (status)
            return status;
    }
    return 0;
}

struct mroce_engine *mroce_engine_open(const struct mroce_engine_config *config,
                                       char error[MROCE_ERROR_SIZE])
{
    struct mroce_engine *engine = create(config);

    mroce_fail(error, "out of memory");
    if (!engine) {
        for (unsigned i = 0; i < config->settings->network.lane_count; i++)
            config->lanes[i]->ops->close(config->lanes[i]);
        return mroce_no_object(ENOMEM);
    }
    int status = add_faults(engine);
    if (!status)
        status = add_capture(engine, error);
    if (!status)
        status = open_lanes(engine, config->seed);
    if (!status && !engine->stepped)
        status = start_threads(engine, error);
    if (status) {
        mroce_engine_close(engine);
        return mroce_no_object(status);
    }
    error[0] = '\0';
    return engine;
}

void mroce_engine_close(struct mroce_engine *engine)
{
    if (mroce_engine_is_inherited(engine))
        return;
    mroce_monitor_stop(engine->monitor);
    for (unsigned i = 0; i < engine->lane_count; i++)
        mroce_progress_stop(&engine->lanes[i]);
    for (unsigned i = 0; i < engine->lane_count; i++)
        mroce_lane_close(&engine->lanes[i]);
    mroce_id_table_free(&engine->regions.table);
    pthread_mutex_destroy(&engine->control);
    if (engine->mappings >= 0)
        close(engine->mappings);
    if (!engine->stepped)
        madvise(engine, engine_size(engine->lane_count, false), MADV_KEEPONFORK);
    free(engine);
}

static bool enter_within_patience(struct mroce_lane *lane)
{
    uint64_t deadline = mroce_lane_clock(lane) + FINISH_PATIENCE_NS;
    bool entered;

    lane->lock.waiters++;
    while (!(entered = mroce_lock_try(&lane->lock)) && mroce_lane_clock(lane) < deadline)
        mroce_nap(FINISH_RETRY_NS);
    lane->lock.waiters--;
    return entered;
}

void mroce_engine_finish(struct mroce_engine *engine)
{
    for (unsigned i = 0; i < engine->lane_count; i++) {
        struct mroce_lane *lane = &engine->lanes[i];

        if (enter_within_patience(lane)) {
            mroce_lane_hold_off_cancellation(lane);
            mroce_lane_transmit(lane);
            mroce_lane_leave(lane);
        }
    }
}

uint64_t mroce_engine_step(struct mroce_engine *engine)
{
    uint64_t due = MROCE_NEVER;

    for (unsigned i = 0; i < engine->lane_count; i++) {
        struct mroce_lane *lane = &engine->lanes[i];

        mroce_lane_enter(lane);
        /* A burst may have left packets behind. */
        uint64_t lane_due = mroce_lane_turn(lane) ? 0 : mroce_lane_due(lane);
        mroce_lane_leave(lane);
        due = MROCE_MIN(due, lane_due);
    }
    return due;
}
