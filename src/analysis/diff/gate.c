#include "analysis/diff/gate.h"

#include <math.h>

#include "base/units.h"
#include "model/sampling_notice.h"
#include "recording/reader.h"

/* The gate passes only if the samples rule out this growth, or twice the allowed growth if that is more. */
#define EXCLUDED_PERCENT 100

/* The share of its events that a recording may lose is this fraction of the allowed growth, or MATERIAL_SHARE. */
#define TOLERATED_LOSS 0.2

/* Two runs whose lengths differ by less than this share may have been ended by a timer. */
#define SAME_LENGTH_SHARE 0.005

struct gate_check {
	struct gate gate;
	const struct comparison *comparison;
	const struct profile *profile;
	double percent;
	/* The profile is too small to judge, so the result rests on the lengths of spans. */
	bool rests_on_spans;
};

static bool has_waits(const struct profile *profile)
{
	return profile_is_wall_time(profile) || profile->kind == PROFILE_OFF_CPU || profile->kind == PROFILE_LOCK;
}

static bool has_samples(const struct profile *profile)
{
	return profile_is_wall_time(profile) || profile_is_sampled(profile);
}

static bool has_wrong_cpu_time(const struct recording *recording)
{
	ARRAY(char *const) notices = recording_notices(recording);
	FOR_EACH(notice, notices)
		if (strncmp(*notice, CPU_TIME_MISMATCH_PREFIX, strlen(CPU_TIME_MISMATCH_PREFIX)) == 0)
			return true;
	return false;
}

/* Lost events make a recording look faster than the program was. */
static void check_losses(struct gate_check *check, struct gate_input input)
{
	uint64_t counts[EVENT_KIND_END] = { 0 };
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(query_recording(input.query));
	for (const struct event *event; (event = event_stream_next(stream));)
		counts[event->kind]++;

	const uint64_t *losses = query_session(input.query)->losses;
	const struct {
		bool matters;
		uint64_t lost;
		uint64_t kept;
		const char *noun;
	} kinds[] = {
		{ has_samples(check->profile), losses[LOSS_SAMPLES] + losses[LOSS_THROTTLES], counts[EVENT_SAMPLE],
		  "samples" },
		{ has_waits(check->profile), losses[LOSS_WAITS], counts[EVENT_WAIT], "waits" },
		{ check->profile->measure == MEASURE_BYTES, losses[LOSS_ALLOCATIONS], counts[EVENT_ALLOCATE],
		  "allocations" },
		{ true, losses[LOSS_SPAN_EVENTS],
		  2 * (counts[EVENT_SPAN_BEGIN] + counts[EVENT_ASYNC_BEGIN]) + counts[EVENT_FRAME], "span events" },
	};
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		double share = (double)kinds[i].lost / fmax((double)kinds[i].lost + (double)kinds[i].kept, 1);
		if (kinds[i].matters && share > fmax(TOLERATED_LOSS * fmin(check->percent, 100) / 100, MATERIAL_SHARE))
			notices_add(&check->gate.obstacles,
			            "%s lost %.0f%% of its %s (spperf info says how to prevent that)", input.name,
			            100 * share, kinds[i].noun);
	}
	if (losses[LOSS_PROCESSES])
		notices_add(&check->gate.obstacles, "%s lacks some of the target's processes", input.name);
	if (has_samples(check->profile) && has_wrong_cpu_time(query_recording(input.query)))
		notices_add(&check->gate.obstacles, "the samples of %s do not add up to the kernel's count of CPU time",
		            input.name);
	if (losses[LOSS_UNCOUNTED])
		notices_add(&check->gate.caveats, "%s lacks an unknown amount of data (spperf info says which)",
		            input.name);
	if (!query_session(input.query)->ended_cleanly || arrlen(recording_warnings(query_recording(input.query))))
		notices_add(&check->gate.obstacles, "%s is unfinished or damaged", input.name);
}

static bool includes_kernel(const struct session *session)
{
	return !(session->features & (FEATURE_USER_ONLY | FEATURE_UNPRIVILEGED));
}

static void check_sessions(struct gate_check *check, struct gate_input old, struct gate_input new)
{
	const struct session *before = query_session(old.query), *after = query_session(new.query);
	if (has_samples(check->profile) && includes_kernel(before) != includes_kernel(after))
		notices_add(&check->gate.obstacles,
		            "only %s includes time in the kernel (record both with the same privileges)",
		            includes_kernel(before) ? old.name : new.name);
	if (before->id == after->id && before->start_ns == after->start_ns && before->end_ns == after->end_ns)
		notices_add(&check->gate.caveats, "%s and %s are the same recording", old.name, new.name);
}

static void check_basis(struct gate_check *check, bool has_selected_span)
{
	const struct comparison *comparison = check->comparison;
	struct change unscaled = change_of_weights(comparison->old_sum, comparison->new_sum, 1);
	if (comparison->basis == BASIS_SHARE && comparison->is_basis_chosen)
		notices_add(&check->gate.caveats, "--per share cannot see a slowdown that affects all functions alike");
	else if (comparison->basis == BASIS_SECOND)
		notices_add(&check->gate.caveats, "--per second cannot see a slowdown that lowers the rate of work");
	if (comparison->is_basis_chosen || has_selected_span)
		return;

	if (comparison->basis != BASIS_INSTANCE && !comparison->are_whole_runs)
		notices_add(&check->gate.obstacles, "the recordings do not cover a command from start to exit, and no "
		                                    "span counts the work that was done "
		                                    "(add --span NAME, --per run if both cover the same work, or --per "
		                                    "second if the load had the same rate)");
	else if (comparison->are_whole_runs && !check->gate.regressions && unscaled.is_significant &&
	         change_percent(&unscaled) > check->percent)
		notices_add(&check->gate.obstacles,
		            "the whole run grew by %.0f%%, because it has %.3g times as many instances of '%s' (add "
		            "--per run if "
		            "both runs had the same input, and otherwise --per instance)",
		            change_percent(&unscaled), comparison->scale, comparison->unit_span);
}

static void check_duration(struct gate_check *check)
{
	const struct comparison *comparison = check->comparison;
	if (comparison->basis != BASIS_RUN || !comparison->are_whole_runs)
		return;
	struct change duration = { .old = (double)comparison->old_duration_ns,
		                   .new = (double)comparison->new_duration_ns };
	if (change_percent(&duration) > check->percent && check->profile->kind == PROFILE_CPU)
		notices_add(&check->gate.caveats,
		            "the new run lasted %.0f%% longer, but only CPU time is judged (to judge waits too, record "
		            "with "
		            "--off-cpu and add --profile wall)",
		            change_percent(&duration));
	else if (fabs(duration.new - duration.old) < SAME_LENGTH_SHARE * duration.old && !comparison->is_basis_chosen)
		notices_add(
			&check->gate.caveats,
			"both runs lasted %s: if the command runs for a fixed time, a slowdown shows only with --span",
			format_duration(comparison->new_duration_ns).text);
}

static bool has_enough_instances(const struct span_change *span)
{
	return MIN(span->old.measured_count, span->new.measured_count) >= FEWEST_INSTANCES;
}

/* The time in the span's instances, in the recording where that is more. */
static double span_time_ns(const struct span_change *span)
{
	return fmax(span->mean.old * (double)span->old.measured_count,
	            span->mean.new *(double)span->new.measured_count);
}

static const struct span_change *largest_span(const struct comparison *comparison)
{
	const struct span_change *largest = comparison->spans;
	FOR_EACH(span, comparison->spans) {
		if (span_time_ns(span) > span_time_ns(largest))
			largest = span;
	}
	return largest;
}

/* Whether a sum is too small to be told from nothing, as it is when the command failed at its start. */
static bool is_negligible(struct noisy_weight sum)
{
	return !change_of_weights((struct noisy_weight){ 0 }, sum, 1).is_significant;
}

static void check_noise(struct gate_check *check, struct gate_input old, struct gate_input new)
{
	const struct comparison *comparison = check->comparison;
	const struct change *total = &comparison->total;
	struct change worst = { .old = total->old, .new = total->new + total->noise };
	bool is_unbounded =
		!total->is_significant && change_percent(&worst) >= fmax(EXCLUDED_PERCENT, 2 * check->percent);
	if (!is_unbounded && !is_negligible(comparison->old_sum) && !is_negligible(comparison->new_sum)) {
		if (change_percent(&worst) > check->percent)
			notices_add(
				&check->gate.caveats,
				"sampling noise could hide a growth of up to %.0f%% (record a longer run, or raise -F)",
				change_percent(&worst));
		return;
	}

	const struct span_change *span = largest_span(comparison);
	check->rests_on_spans = span && has_enough_instances(span);
	bool is_old_smaller = comparison->old_sum.weight <= comparison->new_sum.weight;
	double weight = fmin(comparison->old_sum.weight, comparison->new_sum.weight);
	if (check->rests_on_spans)
		notices_add(&check->gate.caveats, "the %s profile is too small to judge, so the result rests on spans",
		            check->profile->name);
	else if (weight <= 0)
		notices_add(&check->gate.obstacles, "nothing in %s is selected", is_old_smaller ? old.name : new.name);
	else
		notices_add(&check->gate.obstacles,
		            "the %s profile of %s has only %s, which is too little to rule out a slowdown (record a "
		            "longer run)",
		            check->profile->name, is_old_smaller ? old.name : new.name,
		            format_amount(check->profile->measure, weight).text);
}

/* Percentiles leave out the instances that never ended, so they cannot show a hang. */
static bool has_new_hang(const struct span_change *span, double percent)
{
	uint64_t count = span->new.count - span->new.measured_count;
	double old_ns = span->mean.old * (double)span->old.measured_count;
	double limit_ns = (double)span->old.longest_ns * (1 + percent / 100);
	/* As many instances stay open for long in the old recording, so that is usual, as for an idle worker's span. */
	uint64_t old_count = span->old.count - span->old.measured_count;
	if (old_count >= count && span->old.unmeasured_ns > limit_ns * (double)old_count)
		return false;
	return count && span->old.measured_count && span->new.unmeasured_ns > limit_ns *(double)count &&
	       span->new.unmeasured_ns > 2 * span->old.unmeasured_ns + (old_ns * percent / 100);
}

/* Looks for what the span's percentiles cannot show. */
static void check_span(struct gate_check *check, const struct span_change *span)
{
	bool is_decisive = check->rests_on_spans || span->counts_work;
	if (has_new_hang(span, check->percent))
		notices_add(&check->gate.obstacles,
		            "span %s: instances without an end take %s in the new recording, and the longest old "
		            "instance took %s",
		            span->name, format_duration(round_weight(span->new.unmeasured_ns)).text,
		            format_duration(span->old.longest_ns).text);
	else if (!span->old.measured_count || !span->new.measured_count)
		notices_add(&check->gate.caveats,
		            "span %s is not judged: the %s recording has no complete instance of it", span->name,
		            span->old.measured_count ? "new" : "old");
	else if (check->gate.regressions || change_percent(&span->mean) <= check->percent)
		return;
	else if (is_decisive && change_percent(&span->p50) > check->percent)
		notices_add(&check->gate.obstacles,
		            "span %s: p50 grew by %.0f%%, but it has too few instances to tell that from chance "
		            "(record more)",
		            span->name, change_percent(&span->p50));
	else
		notices_add(&check->gate.caveats,
		            "span %s: the mean grew by %.0f%%, but no percentile grew beyond noise", span->name,
		            change_percent(&span->mean));
}

struct gate gate_judge(const struct comparison *comparison, struct gate_input old, struct gate_input new,
                       double percent)
{
	struct gate_check check = {
		.gate.regressions = comparison_regressions(comparison, percent),
		.comparison = comparison,
		.profile = query_profile(new.query),
		.percent = percent,
	};
	check_losses(&check, old);
	check_losses(&check, new);
	check_sessions(&check, old, new);
	check_noise(&check, old, new);
	check_basis(&check, query_selection(new.query)->span);
	check_duration(&check);
	const struct span_change *largest = largest_span(comparison);
	FOR_EACH(span, comparison->spans) {
		double time_ns = span_time_ns(span);
		if (time_ns > 0 && time_ns + span->new.unmeasured_ns >= MATERIAL_SHARE * span_time_ns(largest))
			check_span(&check, span);
	}
	if (check.gate.regressions || check.gate.obstacles.lines)
		notices_clear(&check.gate.caveats);
	return check.gate;
}

void gate_deinit(struct gate *gate)
{
	arrfree(gate->regressions);
	notices_clear(&gate->obstacles);
	notices_clear(&gate->caveats);
}
