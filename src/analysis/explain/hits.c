#include "analysis/explain/hits.h"

#include <math.h>

/*
 * A cause hit an instance if its excess there is at least HIT_SLOWDOWN_SHARE of that instance's slowdown, or at least
 * HIT_EXCESS_SHARE of the cause's mean excess. Either way it must reach NOTABLE_SHARE of the instance's slowdown,
 * unless it does so in no instance.
 */
#define HIT_SLOWDOWN_SHARE 0.15
#define HIT_EXCESS_SHARE 0.75

/*
 * How much longer this instance is than a typical one. Weights in bytes or events cannot be compared with a length, so
 * for them the mean slowdown is used.
 */
static double instance_slowdown(const struct contrast *contrast, const struct slow_instance *instance,
                                double mean_slowdown, unsigned category)
{
	if (contrast->measure != MEASURE_NANOSECONDS && category != CATEGORY_CHILD_SPAN)
		return mean_slowdown;
	return (double)instance->length_ns - contrast_typical_mean(contrast, contrast->typical_ns);
}

uint64_t hits_count(const struct contrast *contrast, unsigned category, double slowdown, const uint32_t *owners,
                    ARRAY(struct hit_counter) counters)
{
	uint64_t hit_by_any = 0;
	FOR_EACH(instance, contrast->kept) {
		FOR_EACH(entry, instance->entries) {
			if (entry->key.category == category && owners[entry->key.item])
				counters[owners[entry->key.item] - 1].weight_in_instance += entry->weight;
		}
		double own_slowdown = instance_slowdown(contrast, instance, slowdown, category);
		bool is_hit = false;
		FOR_EACH(counter, counters) {
			double least = fmax(NOTABLE_SHARE * own_slowdown, fmin(HIT_SLOWDOWN_SHARE * own_slowdown,
			                                                       HIT_EXCESS_SHARE * counter->excess));
			double excess = counter->weight_in_instance - counter->typical_weight;
			bool hits = excess >= least;
			counter->minor_hits += excess >= HIT_EXCESS_SHARE * counter->excess;
			counter->is_lower_bound |= hits && instance->is_lower_bound;
			counter->hits += hits;
			is_hit |= hits;
			counter->weight_in_instance = 0;
		}
		hit_by_any += is_hit;
	}
	return hit_by_any;
}

uint64_t hits_among_all(const struct contrast *contrast, const struct hit_counter *counter)
{
	/* Some instance has at least the mean excess. If no kept one does, it is one of those that were not kept. */
	uint64_t hits = counter->hits ?: counter->minor_hits;
	return MAX(round_weight((double)hits * (double)contrast->slow_count / (double)arrlenu(contrast->kept)), 1);
}

struct hit_counter hit_counter_of(const struct contrast *contrast, const struct contrast_sums *sums)
{
	return (struct hit_counter){ .typical_weight = contrast_typical_mean(contrast, sums->typical.weight),
		                     .excess = contrast_excess(contrast, sums) };
}
