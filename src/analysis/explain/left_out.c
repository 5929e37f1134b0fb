#include "analysis/explain/left_out.h"

#include <math.h>
#include <string.h>

#include "base/units.h"
#include "query/goroutines/goroutines.h"
#include "recording/reader.h"

/* The rest of the tail gets a notice if it has at least this share of the tail's cost. */
#define REST_NOTICE_SHARE 0.2

/* Open async spans may have been cancelled if no thread worked for them during this share of their time. */
#define IDLE_SHARE 0.9

/* Time that is left out gets a notice if it lasted this many times as long as the longest instance. */
#define LONGER_RATIO 2

static bool is_much_longer(uint64_t length_ns, const struct outliers *outliers)
{
	return length_ns / LONGER_RATIO > outliers->max.ns;
}

/* Whether the slow instances contain spans of their own name, which typical instances never do. */
static bool contains_own_name(const struct query *query, const struct outliers *outliers,
                              const struct contrast *contrast)
{
	string_id name = catalog_add_string(recording_catalog(query_recording(query)), outliers->span);
	ARRAY(const struct contrast_sums) children = contrast->item_sums[CATEGORY_CHILD_SPAN];
	return name < arrlenu(children) && children[name].slow.count > 0 && children[name].typical.count <= 0;
}

static void notice_lower_bounds(const struct query *query, const struct outliers *outliers,
                                const struct contrast *contrast, struct notices *notices)
{
	uint64_t count = contrast->slow_lower_bound_count;
	if (!count)
		return;
	const struct selection *selection = query_selection(query);
	const char *time = selection->from_ns || selection->to_ns ? "the selected time" : "the recording";
	AUTO_FREE char *subject = contrast->slow_count == 1
	                                  ? copy_string("The slow instance")
	                                  : format_string("%s of the slow instances", format_count(count).text);
	const char *what = "had not ended within";
	if (contrast->slow_early_count)
		what = contrast->slow_early_count == count ? "began before" : "did not both begin and end within";
	notices_add(notices, "%s %s %s. The figures cover only the part that was seen.", subject, what, time);

	if (contrast->is_async && !contrast->is_from_socket &&
	    contrast_total(contrast, CATEGORY_IDLE).slow.weight > IDLE_SHARE * contrast->slow_ns)
		notices_add(notices,
		            "Hardly any work was done for %s. If the program cancels work without "
		            "%s, an end is missing, and nothing hung.",
		            count == 1 ? "it" : "them",
		            catalog_has_go_code(contrast->catalog) ? "ending its span" : "SPPERF_ASYNC_END");
	if (!contrast->is_from_socket && contains_own_name(query, outliers, contrast))
		notices_add(
			notices,
			"Other instances of '%s' lie inside the slow ones. Unless the span is recursive, the program "
			"has skipped an end marker, and did not hang.",
			outliers->span);
	if (query_session(query)->losses[LOSS_SPAN_EVENTS])
		notices_add(notices, "The recording lost span events, so an open instance may have ended unseen.");
}

static void notice_rest_of_tail(const struct outliers *outliers, struct notices *notices)
{
	struct length_group tail = outliers->groups.tail, slow = outliers->groups.slow;
	uint64_t count = tail.count - slow.count;
	double cost_ns = tail.cost_ns - slow.cost_ns;
	if (!count || cost_ns < REST_NOTICE_SHARE * tail.cost_ns)
		return;
	notices_add(
		notices,
		"The next slowest %s instance%s took only %s%s, and %s left out. To explain %s, use --from and --to to "
		"select a time without the slowest.",
		format_count(count).text, plural(count),
		format_duration(outliers->median_ns + round_weight(cost_ns / (double)count)).text,
		count > 1 ? " on average" : "", count > 1 ? "are" : "is", count > 1 ? "them" : "it");
}

/*
 * Whether a stack seems to lie inside an instance: it has the function that the span is named after, or it follows the
 * instances' stacks to below the functions that enclose the span.
 */
static bool seems_inside_instance(const struct contrast *contrast, const char *span,
                                  const struct subtree_weights *weights, uint32_t node)
{
	const struct call_tree *tree = contrast->tree;
	uint32_t shared = 0, enclosing = 0;
	for (; node; node = call_tree_node(tree, node)->parent) {
		if (strcmp(catalog_string(contrast->catalog, call_tree_node(tree, node)->name), span) == 0)
			return true;
		if (weights->all[node] <= 0 || call_tree_origin(tree, node) == ORIGIN_SYSTEM)
			continue;
		shared = shared ?: node;
		if (!enclosing && subtree_encloses_span(weights, node))
			enclosing = node;
	}
	return enclosing && shared != enclosing;
}

/* An instance has no events at all if it began before the recording, and did not end in it or ended without a name. */
static void notice_early_waits(const struct query *query, const struct outliers *outliers,
                               const struct contrast *contrast, struct notices *notices)
{
	__attribute__((cleanup(subtree_weights_deinit))) struct subtree_weights weights =
		contrast_subtree_weights(contrast);
	struct early_wait longest = { 0 };
	uint64_t count = 0;
	FOR_EACH(wait, contrast->early_waits) {
		uint64_t length_ns = MIN(wait->end_ns, query_window(query).end_ns);
		if (!is_much_longer(length_ns, outliers) ||
		    !seems_inside_instance(contrast, outliers->span, &weights, wait->node))
			continue;
		count++;
		if (length_ns > longest.end_ns)
			longest = (struct early_wait){ wait->key, wait->node, length_ns };
	}
	if (!count)
		return;
	uint32_t last = call_path_last_node(contrast->tree, contrast->catalog, longest.node);
	notices_add(notices,
	            "%s thread%s may have been inside an instance that began before the recording and is not counted. "
	            "The longest wait was at least %s, in %s. See `spperf report --profile wall --thread %u`.",
	            format_count(count).text, plural(count), format_duration(longest.end_ns).text,
	            catalog_string(contrast->catalog, call_tree_node(contrast->tree, last)->name),
	            catalog_thread(contrast->catalog, longest.key)->tid);
}

static void notice_examined(const struct outliers *outliers, struct notices *notices)
{
	AUTO_FREE char *examined = instance_filter_describe(&outliers->examined);
	if (outliers->examined.longer_than_ns)
		notices_add(notices, "All complete instances are %s, so they are compared with each other.", examined);
	else
		notices_add(notices, "Only the instances that are %s are counted and compared.", examined);

	uint64_t others_ns = outliers->unexamined_median_ns;
	if (others_ns && outliers->median_ns / LONGER_RATIO >= others_ns)
		notices_add(notices,
		            "Even the typical one of them is much slower than the other instances, which take %s. To "
		            "see why, "
		            "add --longer-than %.0fus.",
		            format_duration(others_ns).text, ceil((double)others_ns / 1e3));
}

static const char *why_compared_with_all(const struct outliers *outliers)
{
	if (outliers->chosen.longer_than_ns)
		return "Too few with such a tag are shorter";
	return outliers->chosen_count < OUTLIERS_MINIMUM_COUNT ? "That is too few to tell slow from typical"
	                                                       : "None stands out among them";
}

static void notice_compared_with_all(const struct outliers *outliers, struct notices *notices)
{
	AUTO_FREE char *chosen = instance_filter_describe(&outliers->chosen);
	if (outliers->chosen_count == 1)
		notices_add(notices, "Only one instance is %s, so it is compared with the typical one of all others.",
		            chosen);
	else
		notices_add(notices,
		            "%s instances are %s. %s, so they are compared with the typical one of all others.",
		            format_count(outliers->chosen_count).text, chosen, why_compared_with_all(outliers));
}

static void notice_other_requests(const struct outliers *outliers, struct notices *notices)
{
	if (outliers->inner_count)
		notices_add(notices,
		            "%s more instance%s served the calls of other instances, and %s followed from those. To "
		            "explain that server alone, add --pid %u.",
		            format_count(outliers->inner_count).text, plural(outliers->inner_count),
		            outliers->inner_count > 1 ? "are" : "is", outliers->inner_pid);
	for (size_t i = 0; i < OTHER_REQUEST_LIMIT && outliers->other_requests[i].span; i++) {
		const struct other_request *other = &outliers->other_requests[i];
		notices_add(notices, "The recording also has %s instance%s of '%s', of up to %s. See --span '%s'.",
		            format_count(other->count).text, plural(other->count), other->span,
		            format_duration(other->max_ns).text, other->span);
	}
}

void notice_left_out(const struct query *query, const struct outliers *outliers, const struct contrast *contrast,
                     struct notices *notices)
{
	if (instance_filter_is_set(&outliers->examined))
		notice_examined(outliers, notices);
	else if (outliers->chosen.tag || trace_id_is_set(outliers->chosen.trace_id))
		notice_compared_with_all(outliers, notices);
	notice_lower_bounds(query, outliers, contrast, notices);
	/* If no slow instance is complete, the rest of the tail gets an explanation of its own. */
	if (contrast->slow_count > contrast->slow_lower_bound_count && !contrast->is_picked)
		notice_rest_of_tail(outliers, notices);
	/* The explanation that this one follows has the remaining notices already. */
	if (outliers->is_complete_only)
		return;
	notice_other_requests(outliers, notices);
	/*
	 * A server's threads wait for requests in the functions that serve them, so an early wait shows nothing there.
	 */
	if (!contrast->is_from_socket)
		notice_early_waits(query, outliers, contrast, notices);

	struct window last = outliers->endless_iteration;
	if (is_much_longer(last.end_ns - last.start_ns, outliers))
		notices_add(notices,
		            "An instance of up to %s is left out, because it has no end: it may be the shutdown after "
		            "the last "
		            "turn of a loop. If it was a hang, add --to %.3fs, which ends the selection inside it.",
		            format_duration(last.end_ns - last.start_ns).text,
		            floor((0.01 * (double)last.start_ns + 0.99 * (double)last.end_ns) / 1e6) / 1e3);
	if (is_much_longer(outliers->other_open_ns, outliers))
		notices_add(notices, "An instance of '%s' was open for at least %s. Use --span to explain it.",
		            outliers->other_open_span, format_duration(outliers->other_open_ns).text);
}
