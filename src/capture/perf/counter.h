/*
 * Converts the samples of one hardware counter on one CPU into weights: a number of events, and a duration.
 *
 * The sampling period can change during a recording, so each sample stands for its own period. If the kernel
 * multiplexed the counter, that number is scaled up to cover the time in which the event was not counting.
 *
 * The duration is the number of events (such as cycles) divided by the CPU's recent event rate. That rate is measured
 * only between consecutive samples of a thread that stayed on the CPU. It therefore leaves out idle time, and adapts to
 * frequency scaling and to cores of different speeds.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/records.h"

struct counter {
	/* The previous sample, and the thread that it was taken in. */
	struct sample_details last;
	uint32_t last_tid;
	/* Exponentially decaying sums of the measured time and of the events counted in it. Their ratio is the rate. */
	double busy_ns;
	double busy_count;
};

struct counter_weight {
	/* The number of events that the sample stands for, and the CPU time that they took. */
	uint64_t count;
	uint64_t duration_ns;
	/* The counter was multiplexed, so both numbers are scaled up. */
	bool was_scaled;
};

/* `events_per_ns` is the initial estimate of the rate, which measurements gradually replace. */
void counter_init(struct counter *counter, double events_per_ns);

/* Returns the sample's weight, and updates the rate. Call it for each of the CPU's samples, in time order. */
struct counter_weight counter_weigh(struct counter *counter, uint32_t tid, const struct sample_details *sample);
