/* What bpf/sampler.bpf.c shares with the recorder in order to count the samples that the kernel drops silently. */
#pragma once

#include "bpf/records.h"

/* The maximum number of perf events that one recording samples. */
#define SAMPLER_SOURCE_LIMIT 16

/*
 * Flags in the attach cookie of take_sample(), in addition to SAMPLER_READS_COUNTER. They select how dropped samples
 * are detected: from the value of a counter that has a fixed period, or from the expirations of a clock event's
 * hrtimer.
 */
#define SAMPLER_HAS_FIXED_PERIOD 0x200
#define SAMPLER_WATCHES_TIMER 0x400

/*
 * Evidence that a perf event overflowed while a target was running, and that the kernel did not run take_sample().
 * These counts only increase. A "gap" is an advance of a counter by two or more periods between two consecutive
 * samples.
 */
struct dropped_samples {
	/* How often the clock event's hrtimer expired without a run of take_sample(). */
	__u64 by_timer;
	/* The number of gaps that were a whole number of periods long, which suggests dropped samples. */
	__u64 whole_gaps;
	/* The number of samples that are missing in those gaps. */
	__u64 by_counter;
	/* The number of gaps that were not a whole number of periods long, which means that the interrupt was late. */
	__u64 fractional_gaps;
};
