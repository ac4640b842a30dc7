#include "engine/program_load.h"

#include "clock.h"
#include "engine/duration.h"

constexpr uint64_t IDLE_WINDOW_NS = 500 * MROCE_MICROSECOND;
/* A thread that runs on another core is charged only at its clock ticks, up to 10 ms apart. */
constexpr uint64_t BUSY_WINDOW_NS = 12 * MROCE_MILLISECOND;
/* An older sample says nothing about the present. */
constexpr uint64_t STALE_NS = 2 * BUSY_WINDOW_NS;

bool mroce_program_is_idle(struct mroce_program_load *load, uint64_t now)
{
    uint64_t window = now - load->sampled_at;

    if (window >= (load->busy ? BUSY_WINDOW_NS : IDLE_WINDOW_NS)) {
        int64_t others_ns = (int64_t)(mroce_clock_ns(CLOCK_PROCESS_CPUTIME_ID) -
                                      mroce_clock_ns(CLOCK_THREAD_CPUTIME_ID));

        load->busy = window < STALE_NS && others_ns - load->others_ns > (int64_t)window / 4;
        load->others_ns = others_ns;
        load->sampled_at = now;
    }
    return !load->busy;
}
