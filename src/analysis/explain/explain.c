#include "analysis/explain/explain.h"

#include <math.h>

#include "analysis/explain/causes.h"
#include "analysis/explain/left_out.h"
#include "analysis/explain/meanwhile.h"
#include "analysis/explain/record_command.h"
#include "analysis/explain/roots.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "query/goroutines/goroutines.h"
#include "query/pick.h"

/* Unexplained time gets a notice if it is at least this share of the slowdown. */
#define UNEXPLAINED_NOTICE_SHARE 0.2

/*
 * If the samples in the slow instances stand for this many times their length, the instances are slow only because a
 * sample interrupted them.
 */
#define OVERSAMPLED_RATIO 3.0

#define MORE_SAMPLES_REMEDY "Record for longer, or with a higher -F."

/* The excess in all samples, waits and idle time, whether or not a cause accounts for it. */
static double recorded_excess(const struct contrast *contrast)
{
	double excess = 0;
	for (unsigned category = 0; category <= CATEGORY_IDLE; category++) {
		struct contrast_sums total = contrast_total(contrast, category);
		excess += contrast_excess(contrast, &total);
	}
	return excess;
}

/*
 * Scales the CPU time of the slow instances down, so that it is at most their length minus their waits. A sample stands
 * for a whole sampling interval, so short instances can seem to hold more CPU time than they lasted. Async spans are
 * left alone, since several threads may work for one at the same time.
 *
 * Returns true if being sampled is what slowed the instances. Their CPU time is then dropped, and a notice says so.
 */
static bool cap_cpu_time(struct contrast *contrast, struct explanation *explanation)
{
	double available_ns = contrast->slow_ns;
	for (unsigned category = ACTIVITY_CPU + 1; category < CATEGORY_IDLE; category++)
		available_ns -= contrast_total(contrast, category).slow.weight;
	struct weight_sum cpu = contrast_total(contrast, ACTIVITY_CPU).slow;
	if (contrast->is_async || cpu.weight <= fmax(available_ns, 0))
		return false;

	double factor = fmax(available_ns, 0) / cpu.weight;
	bool is_oversampled = cpu.weight > OVERSAMPLED_RATIO * contrast->slow_ns && cpu.count >= FEW_SAMPLES;
	if (is_oversampled) {
		notices_add(&explanation->notices,
		            "The slow instances hold %s samples, far more than their length explains: being sampled is "
		            "what slowed them. Record with a lower -F, or look at the worst with --pick slowest.",
		            format_count(round_weight(cpu.count)).text);
		factor = 0;
	}
	FOR_EACH(sums, contrast->item_sums[ACTIVITY_CPU]) {
		sums->slow.weight *= factor;
		sums->slow.variance *= factor * factor;
	}
	FOR_EACH(instance, contrast->kept) {
		FOR_EACH(entry, instance->entries)
			entry->weight *= entry->key.category == ACTIVITY_CPU ? factor : 1;
	}
	return is_oversampled;
}

static bool is_never_worked_on(const struct contrast *contrast)
{
	struct contrast_sums idle = contrast_total(contrast, CATEGORY_IDLE);
	return idle.slow.weight + idle.typical.weight >= contrast->slow_ns + contrast->typical_ns - 1;
}

/* The CPU time that a sample stands for. It differs from -F if the recorder slowed down, or if -e gave a period. */
static double sampling_interval_ns(const struct session *session, const struct contrast *contrast)
{
	struct weight_sum cpu = contrast_total(contrast, ACTIVITY_CPU).typical;
	return cpu.weight > 0 ? cpu.variance / cpu.weight : (double)NS_PER_SECOND / MAX(session->frequency_hz, 1);
}

/* If the causes leave much of the slowdown unexplained, adds a notice that gives the likeliest reason. */
static void notice_missing_time(struct query *query, const struct contrast *contrast, struct explanation *explanation)
{
	const struct session *session = query_session(query);
	double slowdown_ns = contrast_slowdown_ns(contrast), slow_count = (double)contrast->slow_count;
	double missing_ns = slowdown_ns - recorded_excess(contrast);
	double interval_ns = sampling_interval_ns(session, contrast);
	/* By chance, an instance may have one sample more or less than its length suggests. */
	double noise_ns = sqrt(interval_ns * fmin(contrast->slow_ns / slow_count, interval_ns / 2) / slow_count);
	const char *amount = "Most of the difference";
	struct quantity missing = format_duration(round_weight(missing_ns));
	if (explanation->causes)
		amount = missing.text;

	if (missing_ns < UNEXPLAINED_NOTICE_SHARE * slowdown_ns || missing_ns < 3 * noise_ns) {
		if (!explanation->causes)
			notices_add(&explanation->notices,
			            "There are too few samples in the slow instances to tell why. %s",
			            MORE_SAMPLES_REMEDY);
		else if ((double)explanation->unexplained_ns >= UNEXPLAINED_NOTICE_SHARE * slowdown_ns)
			notices_add(&explanation->notices,
			            "%s is spread too thinly, or has too few samples, to name a cause.",
			            format_duration(explanation->unexplained_ns).text);
	} else if (query_selection(query)->profile && !profile_is_wall_time(query_profile(query))) {
		notices_add(
			&explanation->notices,
			"%s is unexplained, as it lies outside the %s profile. Leave out --profile to see all time.",
			amount, query_profile(query)->name);
	} else if (contrast->is_async && query_selection(query)->thread) {
		notices_add(&explanation->notices,
		            "%s is unexplained: other threads may have worked on these instances. Leave out --thread "
		            "to see all.",
		            amount);
	} else if (!session_cpu_source(session)) {
		notices_add(&explanation->notices,
		            "%s is unexplained: CPU time was not sampled. Record with -e cpu-clock%s as well.", amount,
		            session->features & FEATURE_OFF_CPU ? "" : " and --off-cpu");
	} else if (!(session->features & FEATURE_OFF_CPU)) {
		notices_add(&explanation->notices,
		            "%s is unexplained: it was spent off the CPU, and waits were not recorded. Record with "
		            "--off-cpu.",
		            amount);
	} else {
		notices_add(&explanation->notices, "%s is unexplained: no sample or wait covers it. %s", amount,
		            session->losses[LOSS_SAMPLES] || session->losses[LOSS_WAITS]
		                    ? "The recording lost some."
		                    : "A hypervisor or interrupts may have taken the CPU.");
	}
}

static void notice_few_samples(struct explanation *explanation)
{
	FOR_EACH(cause, explanation->causes) {
		if (cause->samples && cause->samples < FEW_SAMPLES) {
			notices_add(&explanation->notices,
			            "Figures marked ~ rest on fewer than %d samples, and are rough. %s", FEW_SAMPLES,
			            MORE_SAMPLES_REMEDY);
			return;
		}
	}
}

static int compare_causes(const void *left, const void *right)
{
	return COMPARE(((const struct cause *)right)->excess, ((const struct cause *)left)->excess);
}

static int compare_children(const void *left, const void *right)
{
	return COMPARE(((const struct span_excess *)right)->excess_ns, ((const struct span_excess *)left)->excess_ns);
}

static ARRAY(struct cause) find_causes_and_roots(const struct contrast *contrast, double slowdown)
{
	return roots_split_causes(contrast, slowdown, causes_find(contrast, slowdown));
}

static void explain_time(struct query *query, struct contrast *contrast, struct explanation *explanation)
{
	bool is_oversampled = cap_cpu_time(contrast, explanation);
	double unexplained_ns = contrast_slowdown_ns(contrast);
	explanation->causes = find_causes_and_roots(contrast, unexplained_ns);
	FOR_EACH(cause, explanation->causes)
		unexplained_ns -= (double)cause->excess;
	explanation->unexplained_ns = round_weight(unexplained_ns);

	if (contrast->is_async && !contrast->is_from_socket && is_never_worked_on(contrast))
		notices_add(&explanation->notices, "No thread is marked as working for this async span. %s",
		            catalog_has_go_code(contrast->catalog)
		                    ? "To see what its work was, record with --span-func for the function that does it."
		                    : "Put SPPERF_ASYNC_RESUME and SPPERF_ASYNC_SUSPEND around its work to see what "
		                      "that was.");
	if (!is_oversampled)
		notice_missing_time(query, contrast, explanation);
}

/* For a profile of bytes or events in which the slow instances have no excess of their own. */
static void notice_no_own_excess(const struct query *query, struct explanation *explanation)
{
	ARRAY(const struct other_thread) others = explanation->coincidences.other_threads;
	notices_add(&explanation->notices, "In the %s profile, %s.", query_profile(query)->name,
	            others ? "the slow instances themselves do not stand out, but other threads do while they run"
	                   : "the slow instances do not exceed the typical ones by more than sampling noise");
}

static const char *why_nothing_stands_out(const struct contrast *contrast, enum pick pick)
{
	if (contrast->slow_count > 1)
		return "the chosen instances are no slower than the typical one.";
	if (contrast->slow_count)
		return "the picked instance is no slower than the typical one.";
	if (pick_is_single(pick))
		return "the picked instance lies inside another of its name, and only outermost ones are compared.";
	return "no instance is much slower than the typical one. With --pick p99, the slowest 1% are compared all the "
	       "same.";
}

static void explain_contrast(struct query *query, enum pick pick, struct contrast *contrast,
                             struct explanation *explanation)
{
	explanation->measure = contrast->measure;
	explanation->slowest = TAKE(contrast->slowest);
	slowest_instances_set_times_of_day(explanation->slowest, query_recording(query));
	if ((explanation->count < OUTLIERS_MINIMUM_COUNT || !contrast->typical_count) &&
	    !contrast->slow_lower_bound_count) {
		explanation->verdict = VERDICT_TOO_FEW_INSTANCES;
		notices_add(&explanation->notices,
		            "There are too few instances to tell slow from typical. Record for longer, or see "
		            "what these did with `spperf report --span`.");
		return;
	}
	if (!contrast->slow_count || contrast_slowdown_ns(contrast) <= 0) {
		explanation->verdict = VERDICT_NOTHING_STANDS_OUT;
		notices_add(&explanation->notices, "Nothing stands out: %s", why_nothing_stands_out(contrast, pick));
		return;
	}

	explanation->slow_count = contrast->slow_count;
	explanation->slow_lower_bound_count = contrast->slow_lower_bound_count;
	explanation->slow_ns = round_weight(contrast->slow_ns / (double)contrast->slow_count);
	explanation->threshold_ns = contrast->shortest_slow_ns;
	if (contrast->measure == MEASURE_NANOSECONDS)
		explain_time(query, contrast, explanation);
	else
		explanation->causes = find_causes_and_roots(contrast, recorded_excess(contrast));
	explanation->children = causes_find_child_spans(contrast, contrast_slowdown_ns(contrast));
	explanation->verdict = explanation->causes ? VERDICT_EXPLAINED : VERDICT_UNEXPLAINED;
	FOR_EACH(cause, explanation->causes)
		cause->record_command = record_command_for(contrast->catalog, query_session(query), cause);
	ARRAY_SORT(explanation->causes, compare_causes);
	ARRAY_SORT(explanation->children, compare_children);
	notice_few_samples(explanation);
}

struct picked_instance {
	string_id name;
	uint64_t serial;
};

static void store_picked(void *picked, struct span *span)
{
	if (!span->parent && !span->async)
		*(struct picked_instance *)picked = (struct picked_instance){ span->name, span->serial };
}

/*
 * For a pick that means one instance: stores the serial number of that instance. `*span` may select spans of several
 * names, and becomes the name of that instance.
 */
static struct error *find_picked_instance(struct query *query, enum pick pick, const char **span, uint64_t *serial)
{
	AUTO(query_free) struct query *picking = NULL;
	TRY(query_derive(query, *span, pick, &picking));
	struct picked_instance picked = { 0 };
	TRY(query_run(picking, &(struct visitor){
				       .context = &picked, .span_begin = store_picked, .async_begin = store_picked }));
	*serial = picked.serial;
	if (picked.serial)
		*span = catalog_string(query_catalog(query), picked.name);
	return NULL;
}

/* `all_instances` selects the span to explain, or else none. */
static struct error *explain_instances(struct query *all_instances, enum pick pick, uint64_t slow_serial,
                                       bool complete_only, struct explanation **out)
{
	__attribute__((cleanup(instance_sample_deinit))) struct instance_sample sample = { 0 };
	struct outliers outliers;
	TRY(outliers_find(all_instances, pick, complete_only, &sample, &outliers));
	outliers.slow_serial = slow_serial;

	AUTO(query_free) struct query *instances = NULL;
	TRY(query_derive(all_instances, outliers.span, PICK_ALL, &instances));
	__attribute__((cleanup(contrast_deinit))) struct contrast contrast = { 0 };
	TRY(contrast_collect(instances, &outliers, &contrast));

	struct explanation *explanation = *out = NEW(struct explanation);
	*explanation = (struct explanation){ .span = outliers.span,
		                             .count = outliers.count,
		                             .is_chosen_by_tag = outliers.chosen.tag,
		                             .has_typical = outliers.measured_count > 0,
		                             .typical_ns = outliers.median_ns,
		                             .max_ns = outliers.max.ns,
		                             .is_max_lower_bound = outliers.max.is_lower_bound };
	explain_contrast(instances, pick, &contrast, explanation);
	notice_left_out(instances, &outliers, &contrast, &explanation->notices);
	TRY(explain_meanwhile(instances, &outliers, &contrast.periods, explanation));
	if (explanation->verdict == VERDICT_UNEXPLAINED && explanation->measure != MEASURE_NANOSECONDS)
		notice_no_own_excess(instances, explanation);
	return NULL;
}

/* Whether the query selects something other than all instances, each with only its own work. */
static bool applies_choice(const struct query *query)
{
	const struct selection *selection = query_selection(query);
	return !selection->keeps_all_instances &&
	       (selection->all_threads || instance_filter_is_set(query_instance_filter(query)));
}

struct error *explain_query(struct query *query, const char *span, struct explanation **out)
{
	enum pick pick = query_selection(query)->pick;
	bool is_derived = span || pick != PICK_ALL || applies_choice(query);
	span = span ? span : query_selection(query)->span;
	/* A query can only pick among the instances of one span. */
	if (!span && pick != PICK_ALL) {
		__attribute__((cleanup(instance_sample_deinit))) struct instance_sample sample = { 0 };
		struct outliers costliest;
		TRY(outliers_find(query, pick, false, &sample, &costliest));
		span = costliest.span;
	}
	uint64_t slow_serial = 0;
	if (pick_is_single(pick))
		TRY(find_picked_instance(query, pick, &span, &slow_serial));

	AUTO(query_free) struct query *derived = NULL;
	if (is_derived)
		TRY(query_derive(query, span, PICK_ALL, &derived));
	struct query *all_instances = derived ?: query;
	AUTO(explanation_free) struct explanation *explanation = NULL;
	TRY(explain_instances(all_instances, pick, slow_serial, false, &explanation));
	bool is_chosen = pick != PICK_ALL || instance_filter_is_set(query_instance_filter(all_instances));
	if (!is_chosen && explanation->slow_count && explanation->slow_lower_bound_count == explanation->slow_count) {
		TRY(explain_instances(all_instances, pick, 0, true, &explanation->complete));
		if (explanation->complete->verdict != VERDICT_EXPLAINED)
			explanation_free(TAKE(explanation->complete));
	}
	*out = TAKE(explanation);
	return NULL;
}
