#include "query/query.h"

#include <math.h>

#include "base/array.h"
#include "base/notices.h"
#include "base/units.h"
#include "query/allocation_stacks.h"
#include "query/pick.h"
#include "query/placeholder.h"
#include "query/resolve.h"
#include "query/scan.h"

/*
 * Scaling the samples gets a notice if it changes the sampled time by more than the first fraction, and the spans'
 * total time by more than the second.
 */
#define NOTABLE_SCALING 0.2
#define NOTABLE_SCALING_OF_TOTAL 0.05

/* Waits that a limit kept from being followed get a notice if they add up to more than this. */
#define NOTABLE_UNFOLLOWED_NS 1000000

struct query {
	struct selection selection;
	struct scan_plan plan;
	/* The time from --from to --to. */
	struct window range;
	bool *threads;
	ARRAY(uint64_t) picked;
	struct span_names spans;
	/* Only a root query has these two. The edges are complete once a survey has been made or found needless. */
	struct edge_spans *edges;
	bool are_edges_complete;
	bool must_repeat;
	bool is_scale_known;
	/* Whether the last run found no instance of the selected span. */
	bool lacks_span;
	/* The times when the picked instances ran. NULL until it is first needed. */
	ARRAY(struct window) instance_windows;
	/* The query that holds the notices: the one that this query was derived from, or else this query itself. */
	struct query *root;
	struct notices notices;
};

static uint64_t recording_length_ns(const struct query *query)
{
	return query_session(query)->end_ns - query_session(query)->start_ns;
}

static struct error *resolve_range(struct query *query)
{
	const struct selection *selection = &query->selection;
	query->range = (struct window){ selection->from_ns, selection->to_ns ? selection->to_ns : UINT64_MAX };
	if (query->range.start_ns >= query->range.end_ns)
		return error_usage("--from %s is not before --to %s", format_duration(selection->from_ns).text,
		                   format_duration(selection->to_ns).text);
	if (selection->from_ns && selection->from_ns >= recording_length_ns(query))
		return error_new("--from %s lies past the end of the recording, which is %s long",
		                 format_duration(selection->from_ns).text,
		                 format_duration(recording_length_ns(query)).text);
	return NULL;
}

/* This reads the whole recording once, so it is left until the spans matter. */
static void complete_edges(struct query *query)
{
	if (!query->root->are_edges_complete && catalog_count(query_catalog(query), TABLE_SITES) > 1)
		edge_spans_survey(query->root->edges, query->plan.recording, query->range.end_ns);
	query->root->are_edges_complete = true;
}

static struct error *resolve_instances(struct query *query)
{
	const struct selection *selection = &query->selection;
	if (!selection->span && selection->pick != PICK_ALL)
		return error_usage("--pick chooses among the instances of one span (name it with --span)");
	if (!selection->span)
		return NULL;
	TRY(resolve_span_names(query->plan.recording, selection->span, &query->spans));
	query->plan.spans = &query->spans;
	query->selection.span = catalog_string(query_catalog(query), query->spans.label);
	if (query->spans.notice && query == query->root)
		query_notice(query, "%s", query->spans.notice);
	if (selection->pick == PICK_ALL)
		return NULL;

	complete_edges(query);
	query->plan.picked = query->picked = pick_instances(&query->plan, selection->pick);
	if (!query->picked)
		return error_new("cannot pick among the spans named '%s': none both begins and ends in the selection",
		                 selection->span);
	if (pick_is_single(selection->pick))
		query->instance_windows = pick_windows(&query->plan);
	return NULL;
}

/* `root` is NULL for a query that is not derived from another. */
static struct error *create_query(struct recording *recording, const struct selection *selection, struct query *root,
                                  struct query **out)
{
	struct catalog *catalog = recording_catalog(recording);
	AUTO(query_free) struct query *query = NEW(struct query);
	query->root = root ? root : query;
	query->selection = *selection;
	query->threads = NEW_ARRAY(bool, catalog_count(catalog, TABLE_THREADS));
	query->plan = (struct scan_plan){ .recording = recording,
		                          .threads = query->threads,
		                          .pid = selection->pid,
		                          .selects_threads = selection->thread,
		                          .windows = &query->range,
		                          .window_count = 1,
		                          .sampled_time_scale = 1,
		                          .frame_name = catalog_add_string(catalog, FRAME_SPAN_NAME) };

	struct scan_plan *plan = &query->plan;
	if (!root)
		query->edges = edge_spans_create(recording);
	plan->edges = query->root->edges;
	TRY(resolve_range(query));
	TRY(resolve_profile(recording_session(recording), selection->profile, &plan->profile));
	TRY(resolve_threads(catalog, selection, query->threads));
	if (profile_is_wall_time(&plan->profile)) {
		plan->idle_stack = add_placeholder(catalog, 0, IDLE_FRAME_NAME);
		plan->unsampled_stack = add_placeholder(catalog, 0, UNSAMPLED_FRAME_NAME);
	}
	if (plan->profile.kind == PROFILE_ALLOC || plan->profile.kind == PROFILE_LIVE)
		plan->allocation_stacks = trim_allocation_stacks(catalog);
	TRY(resolve_instances(query));
	if (plan->profile.kind == PROFILE_LIVE)
		plan->live = live_set_at(recording, query->range.end_ns);
	*out = TAKE(query);
	return NULL;
}

struct error *query_create(struct recording *recording, const struct selection *selection, struct query **out)
{
	return create_query(recording, selection, NULL, out);
}

struct error *query_derive(struct query *query, const char *span, enum pick pick, struct query **out)
{
	struct selection selection = query->selection;
	selection.span = span;
	selection.pick = pick;
	return create_query(query->plan.recording, &selection, query->root, out);
}

void query_free(struct query *query)
{
	if (!query)
		return;
	live_set_free(query->plan.live);
	free(query->plan.allocation_stacks);
	span_names_deinit(&query->spans);
	edge_spans_free(query->edges);
	free(query->threads);
	arrfree(query->picked);
	arrfree(query->instance_windows);
	notices_clear(&query->notices);
	free(query);
}

static void ignore_slice(__attribute__((unused)) void *context,
                         __attribute__((unused)) const struct profile_slice *slice)
{
}

/*
 * Makes the wall profile add up to the duration of the selected spans. Measured waits keep their weights, and sampled
 * time is scaled to fill the rest.
 */
static void scale_sampled_time(struct query *query)
{
	query->is_scale_known = true;
	struct scan_totals totals = scan_run(&query->plan, &(struct visitor){ .slice = ignore_slice });
	uint64_t rest_ns = totals.inside_ns - MIN(totals.exact_ns, totals.inside_ns);
	query->plan.sampled_time_scale = totals.sampled_ns ? (double)rest_ns / (double)totals.sampled_ns : 0;

	double change_ns = fabs((double)rest_ns - (double)totals.sampled_ns);
	if (totals.sampled_ns && fabs(query->plan.sampled_time_scale - 1) > NOTABLE_SCALING &&
	    change_ns > NOTABLE_SCALING_OF_TOTAL * (double)totals.inside_ns)
		query_notice(query,
		             "samples in '%s' stand for %s, and were scaled to the %s not spent waiting "
		             "(there are few samples, or a hypervisor took the CPU)",
		             query->selection.span, format_duration(totals.sampled_ns).text,
		             format_duration(rest_ns).text);
}

static void notice_anomaly(struct query *query, struct span_anomaly anomaly, const char *noun, const char *what)
{
	if (anomaly.count)
		query_notice(query, "%s %s%s (%s'%s') %s", format_count(anomaly.count).text, noun,
		             plural(anomaly.count), anomaly.count > 1 ? "the first: " : "",
		             catalog_string(query_catalog(query), anomaly.name), what);
}

#define STRING_OF(number) #number
#define TEXT_OF(limit) STRING_OF(limit)

static void notice_pairing(struct query *query, const struct scan_totals *totals)
{
	static const char *const endings[ENDING_END] = {
		[ENDING_RECORDING] = "still open when the recording ended: counted as lasting at least until then",
		[ENDING_THREAD_EXIT] = "still open at a thread's exit: counted as lasting at least until then",
		[ENDING_GAP] = "open where span events are missing: closed there, and left out of percentiles",
		[ENDING_JUMPED_OVER] =
			"left without an end, as by a longjmp or an error: counted up to the last sign of running, "
			"and left out of percentiles",
		[ENDING_TOO_DEEP] =
			"closed at the limit of " TEXT_OF(SPAN_DEPTH_LIMIT) " nested spans: is an end missing?",
	};
	for (enum span_ending ending = ENDING_RECORDING; ending < ENDING_END; ending++)
		notice_anomaly(query, totals->endings[ending], "span", endings[ending]);
	notice_anomaly(query, totals->drops.async_begins, "async span",
	               "dropped at the limit of " TEXT_OF(SPAN_ASYNC_LIMIT) " open ids: is an end missing?");

	struct span_anomaly stray_ends = totals->drops.stray_ends;
	if (stray_ends.count)
		query_notice(query,
		             "dropped %s span end%s with no begin, first at or after '%s' "
		             "(an extra end, or the recording started inside a span)",
		             format_count(stray_ends.count).text, plural(stray_ends.count),
		             catalog_string(query_catalog(query), stray_ends.name));
}

static void run_with_surroundings(struct query *query, const struct visitor *visitor)
{
	if (!query->instance_windows)
		query->instance_windows = pick_windows(&query->plan);
	struct scan_plan plan = query->plan;
	plan.spans = NULL;
	plan.sampled_time_scale = 1;
	plan.windows = query->instance_windows;
	plan.window_count = arrlenu(query->instance_windows);
	struct scan_totals totals = scan_run(&plan, visitor);
	notice_pairing(query, &totals);
}

struct error *query_run(struct query *query, const struct visitor *visitor)
{
	const struct scan_plan *plan = &query->plan;
	bool is_scaled = plan->spans && profile_is_wall_time(&plan->profile) && visitor->slice;
	bool uses_spans =
		plan->spans || visitor->span_begin || visitor->span_end || visitor->async_begin || visitor->async_end;
	bool may_skip_survey = visitor->can_repeat && !visitor->surroundings && !is_scaled && !query->selection.to_ns;
	if (uses_spans && !may_skip_survey)
		complete_edges(query);
	query->must_repeat = false;
	/* The critical path already has what other threads did for the instances. */
	if (visitor->surroundings && plan->profile.kind != PROFILE_CRITICAL_PATH &&
	    (query->spans.is_frame || pick_is_single(query->selection.pick))) {
		run_with_surroundings(query, visitor);
		return NULL;
	}
	if (is_scaled && !query->is_scale_known)
		scale_sampled_time(query);
	struct scan_totals totals = scan_run(plan, visitor);
	if (may_skip_survey && !query->root->are_edges_complete) {
		query->root->are_edges_complete = !totals.needs_survey;
		complete_edges(query);
		query->must_repeat = arrlen(plan->edges->edges) > arrlen(plan->edges->periods);
		if (query->must_repeat)
			return NULL;
	}
	/* The notices of a derived query would repeat those of its root, only with other counts. */
	if (query == query->root && (plan->spans || visitor->span_begin || visitor->span_end))
		notice_pairing(query, &totals);
	if (totals.unfollowed_ns > NOTABLE_UNFOLLOWED_NS)
		query_notice(query,
		             "the critical path of some long waits is incomplete, and that time stays with the waiting "
		             "thread (narrow the selection with --span, --from or --to)");
	query->lacks_span = plan->spans && !totals.spans_shown;
	if (query->lacks_span)
		query_notice(query, "no span named '%s' lies in the selected threads and time", query->selection.span);
	return NULL;
}

bool query_must_repeat(const struct query *query)
{
	return query->must_repeat;
}

struct recording *query_recording(const struct query *query)
{
	return query->plan.recording;
}

const struct catalog *query_catalog(const struct query *query)
{
	return recording_catalog(query->plan.recording);
}

const struct session *query_session(const struct query *query)
{
	return recording_session(query->plan.recording);
}

const struct selection *query_selection(const struct query *query)
{
	return &query->selection;
}

const struct profile *query_profile(const struct query *query)
{
	return &query->plan.profile;
}

bool query_selects_span(const struct query *query, const char *name)
{
	return query->plan.spans &&
	       span_names_contain(query->plan.spans,
	                          catalog_add_string(recording_catalog(query->plan.recording), name));
}

bool query_selects_thread(const struct query *query, thread_id thread)
{
	return query->threads[thread];
}

struct window query_window(const struct query *query)
{
	if (pick_is_single(query->selection.pick) && query->instance_windows)
		return (struct window){ query->instance_windows[0].start_ns, arrlast(query->instance_windows).end_ns };
	return (struct window){ query->range.start_ns, MIN(query->range.end_ns, recording_length_ns(query)) };
}

ARRAY(char *const) query_notices(const struct query *query)
{
	return query->root->notices.lines;
}

void query_notice_empty_profile(struct query *query)
{
	if (!query->lacks_span)
		query_notice(query, "the %s profile is empty in this selection", query->plan.profile.name);
}

void query_notice(struct query *query, const char *format, ...)
{
	AUTO_FREE char *notice = FORMAT_ARGUMENTS(format);
	notices_add(&query->root->notices, "%s", notice);
}
