/* Reading clocks, with times in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t timespec_to_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t clock_read_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return timespec_to_ns(now);
}

/* Reads CLOCK_MONOTONIC, which is the clock of every event's timestamp. */
static inline uint64_t monotonic_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}

/* Converts a time on CLOCK_MONOTONIC to nanoseconds since 1970, in which the times of files are given. */
static inline uint64_t monotonic_to_unix_ns(uint64_t time_ns)
{
	return clock_read_ns(CLOCK_REALTIME) - (monotonic_ns() - time_ns);
}

static inline struct timespec timespec_from_ns(uint64_t time_ns)
{
	return (struct timespec){ .tv_sec = (time_t)(time_ns / NS_PER_SECOND),
		                  .tv_nsec = (long)(time_ns % NS_PER_SECOND) };
}
