/*
 * Converts values of the x86 time stamp counter (TSC), with which markers are timed, to CLOCK_MONOTONIC.
 *
 * The recorder regularly reads both clocks together, and a conversion interpolates between the two nearest readings. So
 * the result follows CLOCK_MONOTONIC when NTP slews it, and a higher TSC value never converts to an earlier time.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"

/* The values of the TSC and of CLOCK_MONOTONIC at one moment. */
struct clock_reading {
	uint64_t ticks;
	uint64_t time_ns;
};

/* A struct of all zeros is a clock with no readings. */
struct tsc_clock {
	/* In time order. Their number is bounded, by keeping fewer and fewer of the old ones. */
	ARRAY(struct clock_reading) readings;
	/*
	 * Caches the interval between two readings that the last conversion used: its start, its length, and its
	 * nanoseconds per tick as a fixed-point number with 32 fractional bits.
	 */
	struct clock_reading from;
	uint64_t length_ticks;
	uint64_t slope;
};

/* Whether the TSC is the kernel's clock source, which it is only if it is synchronized across CPUs. False on arm64. */
bool tsc_is_trusted(void);

/*
 * Reads both clocks now, and adds the reading. Call it before converting recent TSC values, because only values from
 * before the last reading convert accurately. Does nothing on arm64.
 */
void tsc_clock_read(struct tsc_clock *clock);

/*
 * Adds a reading, unless it is not later than the last one. But if the TSC has fallen below half of its last value, it
 * is taken to have been reset, and the new reading replaces all earlier ones.
 */
void tsc_clock_add(struct tsc_clock *clock, struct clock_reading reading);

void tsc_clock_deinit(struct tsc_clock *clock);

/* The slow path of tsc_clock_convert(), for a value outside the cached interval. Do not call it directly. */
uint64_t tsc_clock_seek(struct tsc_clock *clock, uint64_t ticks);

/*
 * Returns the CLOCK_MONOTONIC time for a TSC value. A value from before the first reading gives 0, and a value from
 * after the last reading gives the time of that reading.
 */
static inline uint64_t tsc_clock_convert(struct tsc_clock *clock, uint64_t ticks)
{
	uint64_t elapsed = ticks - clock->from.ticks;
	if (elapsed >= clock->length_ticks)
		return tsc_clock_seek(clock, ticks);
	return clock->from.time_ns + (uint64_t)((unsigned __int128)elapsed * clock->slope >> 32);
}
