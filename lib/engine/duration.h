/* Durations and deadlines, in nanoseconds. */
#ifndef MROCE_ENGINE_DURATION_H
#define MROCE_ENGINE_DURATION_H

#include "transport/timer_wheel.h"

#include <stdint.h>
#include <time.h>

constexpr uint64_t MROCE_MICROSECOND = 1'000;
constexpr uint64_t MROCE_MILLISECOND = 1'000'000;
constexpr uint64_t MROCE_SECOND = 1'000'000'000;

static inline struct timespec mroce_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / MROCE_SECOND), (long)(ns % MROCE_SECOND)};
}

static inline void mroce_nap(uint64_t ns)
{
    struct timespec duration = mroce_timespec(ns);

    nanosleep(&duration, NULL);
}

#endif
