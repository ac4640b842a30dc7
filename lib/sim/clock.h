/* Virtual time, in picoseconds: an ack lasts two nanoseconds on a 400 Gbit/s link. */
#ifndef MROCE_SIM_CLOCK_H
#define MROCE_SIM_CLOCK_H

#include <stdint.h>

constexpr uint64_t MROCE_PS_PER_NS = 1'000;
constexpr double MROCE_NS_PER_US = 1e3;
constexpr uint64_t MROCE_SIM_NEVER = UINT64_MAX;

/* Lives in its owner, and is pending at most once. */
struct mroce_sim_event {
    void (*fire)(void *owner);
    void *owner;
    uint32_t slot; /* in the heap; 0 unless pending */
};

struct mroce_sim_due {
    uint64_t time;
    struct mroce_sim_event *event;
};

struct mroce_sim_clock {
    uint64_t now;
    struct mroce_sim_due *heap; /* binary, from index 1 */
    uint32_t count;
};

/* `events` is the most that will ever be pending. Returns false when memory runs out. */
bool mroce_sim_clock_init(struct mroce_sim_clock *clock, uint32_t events);
void mroce_sim_clock_free(struct mroce_sim_clock *clock);

/* Makes the event fire at `time`, unless it is due sooner. A time in the past means now. */
void mroce_sim_clock_schedule(struct mroce_sim_clock *clock, struct mroce_sim_event *event,
                              uint64_t time);
/* Fires the next event that is due by `limit`. With none, moves to `limit` and returns false. */
bool mroce_sim_clock_advance(struct mroce_sim_clock *clock, uint64_t limit);

static inline uint64_t mroce_sim_clock_ns(const struct mroce_sim_clock *clock)
{
    return clock->now / MROCE_PS_PER_NS;
}

static inline uint64_t mroce_sim_time(uint64_t ns)
{
    return ns < MROCE_SIM_NEVER / MROCE_PS_PER_NS ? ns * MROCE_PS_PER_NS : MROCE_SIM_NEVER;
}

#endif
