#include "query/query.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/notices.h"
#include "base/units.h"
#include "query/allocation_stacks.h"
#include "query/matches.h"
#include "query/pairing_notices.h"
#include "query/pick.h"
#include "query/placeholder.h"
#include "query/resolve.h"
#include "query/scan.h"
#include "query/typed_trace_id.h"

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
	struct instance_filter filter;
	/* NULL until it is first needed, and in a derived query. */
	struct request_routes *routes;
	/* Only a root query has these two. The edges are complete once a survey has been made or found needless. */
	struct edge_spans *edges;
	bool are_edges_complete;
	/* Only a root query can have this. */
	struct goroutines *goroutines;
	bool must_repeat;
	bool is_scale_known;
	bool are_last_pieces_known;
	/* Whether the last run found no instance of the selected span. */
	bool lacks_span;
	/* The times when the picked instances ran. NULL until it is first needed. */
	ARRAY(struct window) instance_windows;
	uint64_t instance_count;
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

static bool picks_one_instance(const struct query *query)
{
	return pick_is_single(query->selection.pick) && !query->selection.keeps_all_instances;
}

static struct error *select_threads(struct query *query, const struct selection *selection)
{
	query->plan.pid = selection->pid;
	query->plan.selects_threads = selection->thread;
	return resolve_threads(query_catalog(query), selection, query->threads);
}

static struct error *select_span(struct query *query, const char *typed)
{
	TRY(resolve_span_names(query->plan.recording, typed, &query->spans));
	query->plan.spans = &query->spans;
	query->selection.span = catalog_string(query_catalog(query), query->spans.label);
	if (query->spans.notice && query == query->root)
		query_notice(query, "%s", query->spans.notice);
	return NULL;
}

static struct error *resolve_filter(struct query *query)
{
	const struct selection *selection = &query->selection;
	if (query != query->root) {
		if (selection->tag || selection->trace_id || selection->longer_than_ns)
			query->filter = query->root->filter;
		return NULL;
	}
	query->filter.longer_than_ns = selection->longer_than_ns;
	if (selection->trace_id)
		TRY(parse_typed_trace_id(selection->trace_id, &query->filter.trace_id));
	if (!selection->tag)
		return NULL;
	if (strstr(selection->tag, ROUTE_ANY))
		query->filter.routes = query_routes(query);
	AUTO_FREE char *notice = resolve_tag(query->plan.recording, selection->tag, query->plan.spans, &query->filter);
	if (notice)
		query_notice(query, "%s", notice);
	return NULL;
}

static struct error *select_matching_span(struct query *query)
{
	complete_edges(query);
	const char *name;
	TRY(matches_find_span(&query->plan, &query->filter, &name));
	if (!query->selection.trace_id)
		query_notice(query, "selected the span '%s', the only one with matching instances", name);
	return select_span(query, name);
}

static struct error *choose_instances(struct query *query)
{
	complete_edges(query);
	ARRAY(uint64_t) picked = pick_instances(&query->plan, &query->filter, query->selection.pick);
	if (!picked && instance_filter_is_set(&query->filter))
		TRY(query_check_matches(query));
	if (!picked)
		return error_new("cannot pick among the spans named '%s': none%s both begins and ends in the selection",
		                 query->selection.span, instance_filter_is_set(&query->filter) ? " that matches" : "");
	query->plan.picked = query->picked = picked;
	return NULL;
}

static struct error *resolve_instances(struct query *query)
{
	const struct selection *selection = &query->selection;
	if (selection->span)
		TRY(select_span(query, selection->span));
	TRY(resolve_filter(query));
	if (!selection->span && selection->trace_id)
		TRY(select_matching_span(query));
	if (selection->keeps_all_instances)
		return NULL;

	bool is_filtered = instance_filter_is_set(&query->filter);
	if (!selection->span && is_filtered)
		TRY(select_matching_span(query));
	if (!selection->span && selection->pick != PICK_ALL)
		return error_usage("--pick chooses among the instances of one span (name it with --span)");
	if (!selection->span && selection->all_threads)
		return error_usage("--all-threads selects what every thread did during a span (name it with --span)");
	if (is_filtered || selection->pick != PICK_ALL)
		TRY(choose_instances(query));
	if (picks_one_instance(query) || selection->all_threads) {
		complete_edges(query);
		query->instance_windows = pick_windows(&query->plan, &query->instance_count);
	}
	return NULL;
}

/* From here on, the plan selects the times of the chosen instances, and no span. */
static struct error *widen_to_all_threads(struct query *query)
{
	query->plan.spans = NULL;
	query->plan.picked = NULL;
	query->plan.windows = query->instance_windows;
	query->plan.window_count = arrlenu(query->instance_windows);
	return select_threads(query, &query->selection);
}

/* A selection of only real threads would exclude every goroutine. So spans and events then stay with their threads. */
static struct error *decide_on_goroutines(struct query *root)
{
	const struct catalog *catalog = query_catalog(root);
	if (root->goroutines && root->selection.thread && !query_covers_all_threads(root)) {
		AUTO_FREE bool *selected = NEW_ARRAY(bool, catalog_count(catalog, TABLE_THREADS));
		TRY(resolve_threads(catalog, &root->selection, selected));
		if (!goroutines_include_any(root->goroutines, selected))
			goroutines_free(TAKE(root->goroutines));
		if (!root->goroutines && root->selection.span)
			query_notice(root, "--thread selects no goroutine, so spans in Go may lack their goroutines' "
			                   "samples and waits (leave it out, or use --thread goroutine)");
	}
	if (root->goroutines && goroutines_have_wrapped_ids(root->goroutines))
		query_notice(root, "the numbers of some goroutines are too large, and are shown modulo 2^30");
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
	query->goroutines = root ? NULL : goroutines_find(recording);
	query->threads = NEW_ARRAY(bool, catalog_count(catalog, TABLE_THREADS));
	query->plan = (struct scan_plan){ .recording = recording,
		                          .threads = query->threads,
		                          .windows = &query->range,
		                          .window_count = 1,
		                          .sampled_time_scale = 1,
		                          .frame_name = catalog_add_string(catalog, FRAME_SPAN_NAME) };

	struct scan_plan *plan = &query->plan;
	if (!root) {
		query->edges = edge_spans_create(recording);
		TRY(decide_on_goroutines(query));
	}
	plan->edges = query->root->edges;
	plan->goroutines = query->root->goroutines;
	TRY(resolve_range(query));
	TRY(resolve_profile(recording_session(recording), selection->profile, &plan->profile));
	TRY(select_threads(query, query_covers_all_threads(query) ? &(struct selection){ 0 } : selection));
	if (profile_is_wall_time(&plan->profile)) {
		plan->idle_stack = add_placeholder(catalog, 0, IDLE_FRAME_NAME);
		plan->unsampled_stack = add_placeholder(catalog, 0, UNSAMPLED_FRAME_NAME);
	}
	if (plan->profile.kind == PROFILE_ALLOC || plan->profile.kind == PROFILE_LIVE)
		plan->allocation_stacks = trim_allocation_stacks(catalog);
	TRY(resolve_instances(query));
	if (query_covers_all_threads(query))
		TRY(widen_to_all_threads(query));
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
	selection.keeps_all_instances = pick == PICK_ALL;
	selection.all_threads &= selection.keeps_all_instances;
	const char *selected = query->selection.span;
	if (selected && !(span && (!strcmp(span, selected) || query_selects_span(query, span)))) {
		selection.tag = selection.trace_id = NULL;
		selection.longer_than_ns = 0;
	}
	return create_query(query->plan.recording, &selection, query->root, out);
}

void query_free(struct query *query)
{
	if (!query)
		return;
	live_set_free(query->plan.live);
	map_free(query->plan.last_pieces);
	free(query->plan.allocation_stacks);
	span_names_deinit(&query->spans);
	edge_spans_free(query->edges);
	goroutines_free(query->goroutines);
	request_routes_free(query->routes);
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

static void run_with_surroundings(struct query *query, const struct visitor *visitor)
{
	if (!query->instance_windows)
		query->instance_windows = pick_windows(&query->plan, &query->instance_count);
	struct scan_plan plan = query->plan;
	plan.spans = NULL;
	plan.sampled_time_scale = 1;
	plan.windows = query->instance_windows;
	plan.window_count = arrlenu(query->instance_windows);
	struct scan_totals totals = scan_run(&plan, visitor);
	notice_pairing(&query->root->notices, query_catalog(query), &totals);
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
	if (visitor->surroundings && plan->spans && plan->profile.kind != PROFILE_CRITICAL_PATH &&
	    (query->spans.is_frame || picks_one_instance(query))) {
		run_with_surroundings(query, visitor);
		return NULL;
	}
	if (uses_spans && plan->window_count > 1 && !query->are_last_pieces_known) {
		query->plan.last_pieces = pick_last_pieces(plan);
		query->are_last_pieces_known = true;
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
		notice_pairing(&query->root->notices, query_catalog(query), &totals);
	if (totals.unfollowed_ns > NOTABLE_UNFOLLOWED_NS)
		query_notice(query,
		             "the critical path of some long waits is incomplete, and that time stays with the waiting "
		             "thread (narrow the selection with --span, --from or --to)");
	if (plan->spans && totals.inferred_wait_ns && (visitor->path || profile_is_wall_time(&plan->profile)))
		query_notice(query, NOT_RUNNING_FRAME_NAME
		             " is an estimate of the time that a goroutine was parked or "
		             "runnable (record with --runtime-spans to see where, and who woke it)");
	if (totals.unended_wait_ns && (visitor->path || profile_is_wall_time(&plan->profile)))
		query_notice(query, NOT_RUNNING_FRAME_NAME
		             " is an estimate for a wait whose end was not recorded, as when its process exits (stop "
		             "the recording first to see where it waited)");
	query->lacks_span =
		query_covers_all_threads(query) ? !query->instance_count : plan->spans && !totals.spans_shown;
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
	return query->spans.names &&
	       span_names_contain(&query->spans, catalog_add_string(recording_catalog(query->plan.recording), name));
}

bool query_selects_thread(const struct query *query, thread_id thread)
{
	return query->threads[thread];
}

struct window query_window(const struct query *query)
{
	if (picks_one_instance(query) && query->instance_windows)
		return (struct window){ query->instance_windows[0].start_ns, arrlast(query->instance_windows).end_ns };
	return (struct window){ query->range.start_ns, MIN(query->range.end_ns, recording_length_ns(query)) };
}

uint64_t query_duration_ns(const struct query *query)
{
	if (!query_covers_all_threads(query))
		return query_window(query).end_ns - query_window(query).start_ns;
	uint64_t duration_ns = 0;
	FOR_EACH(window, query->instance_windows)
		duration_ns += window->end_ns - window->start_ns;
	return duration_ns;
}

bool query_covers_all_threads(const struct query *query)
{
	return query->selection.all_threads && !query->selection.keeps_all_instances;
}

uint64_t query_instance_count(const struct query *query)
{
	return query->instance_count;
}

struct request_routes *query_routes(struct query *query)
{
	if (!query->root->routes)
		query->root->routes = request_routes_create(query->plan.recording);
	return query->root->routes;
}

const struct instance_filter *query_instance_filter(const struct query *query)
{
	return &query->filter;
}

struct error *query_check_matches(struct query *query)
{
	complete_edges(query);
	return matches_check(&query->plan, &query->filter);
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
