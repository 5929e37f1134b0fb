/*
 * Weighs the samples of one hardware counter on one CPU.
 *
 * A period can change during a recording, so a sample counts for its own period, scaled up if the
 * counter was shared. Cycles become nanoseconds at the rate that this CPU has lately shown between two samples of a
 * thread that was not switched out in between: that leaves idle time out, and follows turbo and slow cores alike.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/records.h"

struct counter {
	struct sample_details last;
	uint32_t last_tid;
	/* Sums that decay. */
	double busy_ns;
	double busy_count;
};

struct counter_weight {
	uint64_t count;
	uint64_t duration_ns;
	bool was_scaled;
};

/* `events_per_ns` is the first guess. */
void counter_init(struct counter *counter, double events_per_ns);

/* Takes the CPU's samples in their order. */
struct counter_weight counter_weigh(struct counter *counter, uint32_t tid, const struct sample_details *sample);
