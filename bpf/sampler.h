/* What bpf/sampler.bpf.c shares with the recorder, beside its records. */
#pragma once

#include "bpf/records.h"

#define SAMPLER_SOURCE_LIMIT 16

/* Further bits of a sampler's cookie. They say how the samples that the kernel drops can be found. */
#define SAMPLER_HAS_FIXED_PERIOD 0x200
#define SAMPLER_WATCHES_TIMER 0x400

/* Signs that the kernel did not run the sampler at an overflow in a target. They only grow. */
struct dropped_samples {
	/* Expirations of the clock's timer without a run. */
	__u64 by_timer;
	/* Times that a counter had advanced by several whole periods between two runs, and the periods without a run.
	 */
	__u64 whole_gaps;
	__u64 by_counter;
	/* Times that it had advanced by two periods or more and a fraction, which means that the interrupt was late. */
	__u64 ragged_gaps;
};
