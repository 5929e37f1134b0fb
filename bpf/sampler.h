/* What bpf/sampler.bpf.c shares with the recorder, to weigh samples and to count those that the kernel drops. */
#pragma once

#include "bpf/records.h"

/* The maximum number of perf events that one recording samples. */
#define SAMPLER_SOURCE_LIMIT 16

/*
 * A flag in the attach cookie of take_sample(), in addition to SAMPLER_READS_COUNTER: dropped samples are detected from
 * the expirations of this clock event's hrtimer.
 */
#define SAMPLER_WATCHES_TIMER 0x200

/*
 * The period that the recorder has set for one perf event on one CPU, and the weight of its samples: see
 * capture/perf/random_period.h. Both are 0 if the kernel chooses the periods.
 */
struct sampling_period {
	__u64 period;
	__u64 weight;
};

/* A value of the `sampling_periods` map, whose key is the CPU. */
struct cpu_periods {
	struct sampling_period sources[SAMPLER_SOURCE_LIMIT];
};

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
