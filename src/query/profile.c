#include "query/profile.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"

const char *const measure_names[MEASURE_END] = { "nanoseconds", "bytes", "events" };
const char *const activity_names[ACTIVITY_END] = { "cpu", "lock", "sleep", "io", "runqueue", "other" };

struct quantity format_amount(enum measure measure, double weight)
{
	if (weight <= 0)
		return format_count(0);
	if (measure == MEASURE_NANOSECONDS)
		return format_duration(round_weight(weight));
	if (measure == MEASURE_BYTES)
		return format_size(round_weight(weight));
	if (weight < 1e6)
		return format_count(round_weight(weight));

	const char *prefix = "MGTPE";
	for (weight /= 1e6; weight >= 999.5 && prefix[1]; prefix++)
		weight /= 1000;
	struct quantity amount;
	snprintf(amount.text, sizeof(amount.text), "%.*f %c", weight < 9.995 ? 2 : weight < 99.95, weight, *prefix);
	return amount;
}

uint64_t round_weight(double estimate)
{
	return estimate > 0 ? (uint64_t)(MIN(estimate, 0x1p63) + 0.5) : 0;
}

uint64_t profile_units(const struct profile *profile, uint64_t weight)
{
	if (profile->weight_per_unit == 1 || !weight)
		return weight;
	return round_weight(fmax(1, (double)weight / profile->weight_per_unit));
}

bool profile_covers(const struct profile *profile, enum activity activity)
{
	switch (profile->kind) {
	case PROFILE_CPU:
		return activity == ACTIVITY_CPU;
	case PROFILE_WALL:
	case PROFILE_CRITICAL_PATH:
		return true;
	case PROFILE_OFF_CPU:
		return activity != ACTIVITY_CPU;
	case PROFILE_LOCK:
		return activity == ACTIVITY_LOCK;
	default:
		return false;
	}
}

bool profile_is_wall_time(const struct profile *profile)
{
	return profile->kind == PROFILE_WALL || profile->kind == PROFILE_CRITICAL_PATH;
}

bool profile_is_sampled(const struct profile *profile)
{
	return profile->kind == PROFILE_CPU || profile->kind == PROFILE_EVENT;
}

char *describe_source(const struct session *session, const struct sample_source *source)
{
	if (source->period)
		return format_string("%s once in %s", source->name, format_count(source->period).text);
	return format_string("%s at %" PRIu32 " Hz", source->name, session->frequency_hz);
}
