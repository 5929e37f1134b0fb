/*
 * Converts the timestamps of a jitdump to the clock of the samples. They are on the process's CLOCK_MONOTONIC, which a
 * time namespace may offset from ours, or else they are values of the processor's counter.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct counter_reading {
	uint64_t ticks;
	uint64_t time_ns;
};

struct jitdump_clock {
	bool is_counter;
	/* How far the process's CLOCK_MONOTONIC is ahead of ours, modulo 2 to the power of 64. */
	uint64_t offset_ns;
	/* These two give the counter's rate. */
	struct counter_reading first, last;
};

/* The clock of a process that stamps its records with CLOCK_MONOTONIC. */
struct jitdump_clock jitdump_clock_of_process(uint32_t pid);

/* Changes to the processor's counter. The first call takes a millisecond, to measure the counter's rate. */
void jitdump_clock_use_counter(struct jitdump_clock *clock);

/* Call it before converting new timestamps, since the conversion is most exact near the time of the last call. */
void jitdump_clock_refresh(struct jitdump_clock *clock);

/* A time from before our clock began gives 0. */
uint64_t jitdump_clock_convert(const struct jitdump_clock *clock, uint64_t timestamp);

/* The TSC on x86-64, and the virtual counter on arm64. */
uint64_t read_processor_counter(void);
