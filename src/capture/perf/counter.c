#include "capture/perf/counter.h"

#include "base/clock.h"

/* The time constant of the decay: the rate reflects about this much of the most recent busy time. */
#define RATE_WINDOW_NS (20.0 * NS_PER_MS)

/* An event that was counting for less than this share of its enabled time is treated as multiplexed. */
#define MULTIPLEXED_BELOW_SHARE 0.99

void counter_init(struct counter *counter, double events_per_ns)
{
	*counter = (struct counter){ .busy_ns = NS_PER_MS, .busy_count = NS_PER_MS * events_per_ns };
}

static void update_rate(struct counter *counter, const struct sample_details *sample)
{
	if (sample->count <= counter->last.count || sample->running_ns <= counter->last.running_ns)
		return;
	double elapsed_ns = (double)(sample->running_ns - counter->last.running_ns);
	double decay = RATE_WINDOW_NS / (RATE_WINDOW_NS + elapsed_ns);
	counter->busy_ns = (counter->busy_ns + elapsed_ns) * decay;
	counter->busy_count = (counter->busy_count + (double)(sample->count - counter->last.count)) * decay;
}

struct counter_weight counter_weigh(struct counter *counter, uint32_t tid, const struct sample_details *sample)
{
	if (tid == counter->last_tid && sample->switches == counter->last.switches)
		update_rate(counter, sample);
	counter->last = *sample;
	counter->last_tid = tid;

	double share = sample->running_ns ? (double)sample->running_ns / (double)sample->enabled_ns : 1;
	bool is_scaled = share < MULTIPLEXED_BELOW_SHARE;
	double count = (double)sample->period / (is_scaled ? share : 1);
	return (struct counter_weight){ (uint64_t)count, (uint64_t)(count * counter->busy_ns / counter->busy_count),
		                        is_scaled };
}
