#include "query/pick.h"

#include "base/array.h"
#include "query/lower_bounds.h"
#include "query/scan.h"

struct picker {
	const struct span_names *names;
	const struct instance_filter *filter;
	enum pick pick;
	struct distribution lengths;
	ARRAY(uint64_t) lower_bounds;
	size_t budget;
	uint64_t threshold_ns;
	/* When one instance is picked: the best so far, which is the one with the least distance_from_wanted(). */
	uint64_t best_serial;
	uint64_t best_distance;
	ARRAY(uint64_t) picked;
};

static void set_bit(ARRAY(uint64_t) *bits, uint64_t index)
{
	while (arrlenu(*bits) <= index / 64)
		arrput(*bits, 0);
	(*bits)[index / 64] |= UINT64_C(1) << index % 64;
}

static bool is_candidate(const struct picker *picker, const struct span *span)
{
	return span_names_contain(picker->names, span->name) && instance_filter_matches(picker->filter, span);
}

static void measure_span(void *context, struct span *span)
{
	struct picker *picker = context;
	if (!is_candidate(picker, span))
		return;
	if (span_is_measured(span))
		distribution_add(&picker->lengths, span_length_ns(span), &picker->budget);
	else if (span_is_lower_bound(span))
		arrput(picker->lower_bounds, span_selected_length_ns(span));
}

static uint64_t distance_from_wanted(const struct picker *picker, const struct span *span)
{
	uint64_t length_ns = span_selected_length_ns(span);
	switch (picker->pick) {
	case PICK_SLOWEST:
		return UINT64_MAX - length_ns;
	case PICK_LATEST:
		return UINT64_MAX - span->serial;
	default:
		return MAX(length_ns, picker->threshold_ns) - MIN(length_ns, picker->threshold_ns);
	}
}

static void consider_span(void *context, struct span *span)
{
	struct picker *picker = context;
	if (!is_candidate(picker, span))
		return;
	if (picker->pick == PICK_ALL) {
		set_bit(&picker->picked, span->serial);
		return;
	}
	/* A lower bound can show that an instance is slow, but not that it is fast, typical or complete. */
	bool picks_slow = picker->pick == PICK_SLOWEST || !pick_is_single(picker->pick);
	if (!(picks_slow ? span_has_length(span) : span_is_measured(span)))
		return;
	if (!pick_is_single(picker->pick)) {
		if (span_selected_length_ns(span) >= picker->threshold_ns)
			set_bit(&picker->picked, span->serial);
		return;
	}
	uint64_t distance = distance_from_wanted(picker, span);
	if (!picker->best_serial || distance < picker->best_distance) {
		picker->best_serial = span->serial;
		picker->best_distance = distance;
	}
}

static void visit_ends(const struct scan_plan *plan, void (*on_end)(void *, struct span *), void *context)
{
	scan_run(plan, &(struct visitor){ .context = context, .span_end = on_end, .async_end = on_end });
}

ARRAY(uint64_t) pick_instances(const struct scan_plan *plan, const struct instance_filter *filter, enum pick pick)
{
	static const double percentiles[PICK_END] = { [PICK_MEDIAN] = 50, [PICK_P95] = 95, [PICK_P99] = 99 };
	struct picker picker = { .names = plan->spans, .filter = filter, .pick = pick, .budget = DISTRIBUTION_BUDGET };
	if (percentiles[pick] > 0) {
		visit_ends(plan, measure_span, &picker);
		lower_bounds_finish(&picker.lower_bounds, &picker.lengths);
		picker.threshold_ns =
			lower_bounds_percentile(picker.lower_bounds, &picker.lengths, percentiles[pick]).ns;
		arrfree(picker.lower_bounds);
		distribution_deinit(&picker.lengths);
	}
	visit_ends(plan, consider_span, &picker);
	if (picker.best_serial)
		set_bit(&picker.picked, picker.best_serial);
	return picker.picked;
}

struct window_finder {
	const struct span_names *names;
	ARRAY(struct window) windows;
	uint64_t instance_count;
};

static void add_window(ARRAY(struct window) *windows, struct window window)
{
	if (arrlen(*windows) && window.start_ns <= arrlast(*windows).end_ns &&
	    window.start_ns >= arrlast(*windows).start_ns)
		arrlast(*windows).end_ns = MAX(arrlast(*windows).end_ns, window.end_ns);
	else
		arrput(*windows, window);
}

static void collect_window(void *context, struct span *span)
{
	struct window_finder *finder = context;
	if (span->depth || !span_names_contain(finder->names, span->name))
		return;
	finder->instance_count += !(span->flags & SPAN_CONTINUED);
	/* A window is at least 1 ns long, because an empty window would not select a span of zero duration. */
	add_window(&finder->windows, (struct window){ span->start_ns, MAX(span->end_ns, span->start_ns + 1) });
}

static int compare_starts(const void *left, const void *right)
{
	return COMPARE(((const struct window *)left)->start_ns, ((const struct window *)right)->start_ns);
}

ARRAY(struct window) pick_windows(const struct scan_plan *plan, uint64_t *instance_count)
{
	struct window_finder finder = { .names = plan->spans };
	visit_ends(plan, collect_window, &finder);
	ARRAY_SORT(finder.windows, compare_starts);
	ARRAY(struct window) merged = NULL;
	FOR_EACH(window, finder.windows)
		add_window(&merged, *window);
	arrfree(finder.windows);
	*instance_count = finder.instance_count;
	return merged;
}

static void note_piece(void *context, struct span *span)
{
	MAP(struct last_piece) *pieces = context;
	if (span->flags & SPAN_CONTINUED)
		map_put(*pieces, span->serial, span->start_ns);
}

MAP(struct last_piece) pick_last_pieces(const struct scan_plan *plan)
{
	MAP(struct last_piece) pieces = NULL;
	scan_run(plan, &(struct visitor){ .context = &pieces, .span_begin = note_piece, .async_begin = note_piece });
	return pieces;
}
