#include "capture/cpu_time/comparison.h"

#include <math.h>

#include "base/clock.h"
#include "base/memory.h"
#include "system/perf/event_spec.h"

/* Keeps multiples of an absurd period from overflowing. */
#define LONGEST_INTERVAL_NS (100000 * NS_PER_SECOND)

/* A long run of the whole machine makes millions of comparisons, so a difference must be this improbable. */
#define STANDARD_DEVIATIONS 5

/* A smaller difference misleads nobody. */
#define TOLERATED_SHARE 0.1
#define TOLERATED_NS (20.0 * NS_PER_MS)

/*
 * The scheduler counts a thread's time from its wake-up, while its CPU may still be leaving an idle state. No sample
 * can fall in the thread then. Each wake-up is allowed this much time, up to this share of the whole.
 */
#define WAKEUP_NS (30.0 * NS_PER_US)
#define LARGEST_WAKEUP_SHARE 0.7

/* Interrupts and stolen time are known only for the whole machine. One process may get this many times its share. */
#define MACHINE_SHARE_FACTOR 2

/*
 * The timer tick has a constant period, and can itself fall into step with a program. Its estimate of user time is used
 * only if its total is within this share of the scheduler's, and even then only half of the estimate is relied on.
 */
#define TOLERATED_TICK_ERROR 0.25
#define RELIABLE_SHARE_OF_USER_TIME 0.5

uint64_t sampling_interval_ns(const struct session *session)
{
	const struct sample_source *source = session_cpu_source(session);
	if (source && source->period)
		return MIN(source->period, LONGEST_INTERVAL_NS);
	return NS_PER_SECOND / MAX(session->frequency_hz, 1);
}

const char *only_sampled_mode(const struct session *session)
{
	const struct sample_source *source = session_cpu_source(session);
	if (!source)
		return NULL;
	struct event_spec spec = { 0 };
	error_free(event_spec_parse(source->name, &spec));
	return spec.attributes.exclude_kernel ? "user" : spec.attributes.exclude_user ? "kernel" : NULL;
}

uint64_t estimate_user_ns(const struct process_usage *counted)
{
	if (!counted->ticked_total_ns)
		return counted->total_ns;
	return (uint64_t)((double)counted->total_ns *
	                  fmin((double)counted->ticked_user_ns / (double)counted->ticked_total_ns, 1));
}

/* The least CPU time that the sampler should have seen. */
static double least_visible_ns(const struct comparison_rules *rules, const struct process_usage *counted)
{
	double total_ns = (double)counted->total_ns;
	if (rules->omits_a_mode)
		return 0;
	if (!rules->is_user_only)
		return total_ns;
	if (fabs((double)counted->ticked_total_ns - total_ns) > TOLERATED_TICK_ERROR * total_ns)
		return 0;
	return RELIABLE_SHARE_OF_USER_TIME * (double)estimate_user_ns(counted);
}

/* How much smaller than `larger_ns` the other figure may be. `machine_part` is time that only one of them includes. */
static double tolerance_ns(const struct cpu_time_figures *figures, double larger_ns, uint64_t interval_ns,
                           uint64_t machine_part)
{
	double machine_share = (double)machine_part / fmax((double)figures->machine.busy, 1);
	return STANDARD_DEVIATIONS * sqrt(larger_ns * (double)interval_ns) + TOLERATED_NS +
	       (TOLERATED_SHARE + MACHINE_SHARE_FACTOR * machine_share) * larger_ns;
}

/*
 * Whether the scheduler's count includes stolen time depends on the kernel's configuration, and whether the samples do
 * depends on how long each theft lasts. Some kernels also leave out the interrupts, which the samples always include.
 */
enum comparison_result compare_cpu_times(const struct comparison_rules *rules, const struct cpu_time_figures *figures)
{
	const struct machine_usage *machine = &figures->machine;
	double sampled_ns = (double)figures->sampled.total_ns, least_ns = least_visible_ns(rules, &figures->counted);
	least_ns -= fmin((double)figures->wakeup_count * WAKEUP_NS, LARGEST_WAKEUP_SHARE * least_ns);
	double missing_ns = least_ns - sampled_ns - (double)figures->sampled.skipped_ns - (double)rules->lag_ns;
	if (missing_ns > tolerance_ns(figures, least_ns, rules->interval_ns, machine->stolen))
		return SAMPLES_TOO_LOW;
	double excess_ns = sampled_ns - (double)figures->counted.total_ns -
	                   (double)(figures->running_thread_count * rules->lag_ns);
	if (excess_ns > tolerance_ns(figures, sampled_ns, rules->interval_ns, machine->stolen + machine->in_interrupts))
		return SAMPLES_TOO_HIGH;
	return SAMPLES_AGREE;
}
