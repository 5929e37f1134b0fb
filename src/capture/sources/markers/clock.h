/*
 * From the processor's time stamp counter to CLOCK_MONOTONIC. It interpolates between readings of both, so it follows
 * the clock when NTP slews it, and a later count never gives an earlier time.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"

struct clock_reading {
	uint64_t ticks;
	uint64_t time_ns;
};

/* Zeroed, it is ready for use. */
struct tsc_clock {
	/* In order. Old ones are thinned out. */
	ARRAY(struct clock_reading) readings;
	/* The stretch that was used last, and its nanoseconds per tick with 32 bits of fraction. */
	struct clock_reading from;
	uint64_t length_ticks;
	uint64_t slope;
};

/* Whether the kernel itself keeps time by the counter, which it does only if all CPUs agree on it. */
bool tsc_is_trusted(void);

/* Reads both clocks now. Only counts from before the last reading can be converted. */
void tsc_clock_read(struct tsc_clock *clock);

/* Ignores a reading that is not after the last one, unless the counter has been reset. */
void tsc_clock_add(struct tsc_clock *clock, struct clock_reading reading);

void tsc_clock_deinit(struct tsc_clock *clock);

/* For tsc_clock_convert(). */
uint64_t tsc_clock_seek(struct tsc_clock *clock, uint64_t ticks);

/* 0 for a count from before the first reading, and the last reading's time for one after that. */
static inline uint64_t tsc_clock_convert(struct tsc_clock *clock, uint64_t ticks)
{
	uint64_t elapsed = ticks - clock->from.ticks;
	if (elapsed >= clock->length_ticks)
		return tsc_clock_seek(clock, ticks);
	return clock->from.time_ns + (uint64_t)((unsigned __int128)elapsed * clock->slope >> 32);
}
