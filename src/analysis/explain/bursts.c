#include "analysis/explain/bursts.h"

#include <math.h>

#include "analysis/call_path.h"
#include "base/clock.h"
#include "query/goroutines/park_reason.h"
#include "query/wait.h"

/* A burst ends if its thread is not seen for this share of a mean slow period, and for this many sampling intervals. */
#define GAP_PERIOD_SHARE 0.5
#define GAP_SAMPLES 4

/* A burst of bytes or events lasts while they come at this many times their function's mean rate. */
#define BURST_RATE_RATIO 2

/* The edges of a burst are known only roughly, so a greater similarity to a slow period counts as this one. */
#define SIMILARITY_LIMIT 0.9

/* A burst of time that is less similar than this to a slow period, such as a long sleep around it, is no match. */
#define SIMILARITY_MINIMUM 0.05

#define MATCH_LIMIT 500000

struct burst {
	uint32_t node;
	struct window time;
	/* Active weight only (see struct node_weights). */
	double weight;
	/* The end of its last slice. The burst ends if the next comes more than `patience_ns` later. */
	uint64_t last_ns;
	double patience_ns;
	/* The span of its last slice, or 0. */
	uint64_t last_span_serial;
	/* The span that leads in a majority vote among the slices in slow periods, and the weight by which it leads. */
	string_id span;
	uint64_t span_serial;
	uint64_t span_origin_ns;
	char *tag;
	double span_lead;
};

/* A slice, as it counts towards the weights of each function on its stack. */
struct weighed_slice {
	struct window time;
	enum activity activity;
	const struct span *span;
	double active;
	double slow;
	double elsewhere;
	double typical;
};

struct bursts *bursts_create(const struct query *query, const struct slow_periods *periods, enum measure measure)
{
	struct bursts *bursts = NEW(struct bursts);
	*bursts = (struct bursts){
		.periods = periods, .query = query, .measure = measure, .tree = call_tree_create(query_catalog(query))
	};
	arrput(bursts->nodes, (struct node_weights){ 0 });
	for (uint32_t i = 0; i < catalog_count(query_catalog(query), TABLE_THREADS); i++)
		arrput(bursts->open, NULL);
	return bursts;
}

void bursts_free(struct bursts *bursts)
{
	if (!bursts)
		return;
	FOR_EACH(open, bursts->open) {
		FOR_EACH(burst, *open)
			free(burst->tag);
		arrfree(*open);
	}
	FOR_EACH(match, bursts->matches)
		free(match->tag);
	map_free(bursts->matches);
	arrfree(bursts->open);
	arrfree(bursts->nodes);
	arrfree(bursts->path);
	call_tree_free(bursts->tree);
	free(bursts);
}

static double similarity_of(struct window left, struct window right)
{
	double overlap_ns = window_overlap_ns(left, right);
	return overlap_ns / (window_length_ns(left) + window_length_ns(right) - overlap_ns);
}

/* `chance` is 1 for all periods but the one that the burst fits best, since a burst is evidence only once. */
static void add_match(struct bursts *bursts, thread_id thread, const struct burst *burst, uint32_t period,
                      double chance)
{
	struct window period_time = bursts->periods->periods[period];
	double weight = burst->weight * window_overlap_ns(burst->time, period_time) / window_length_ns(burst->time);
	if (bursts->measure == MEASURE_NANOSECONDS && (weight < MATCHED_PERIOD_SHARE * window_length_ns(period_time) ||
	                                               similarity_of(burst->time, period_time) < SIMILARITY_MINIMUM))
		return;
	struct match_key key = { burst->node, period };
	if (arrlen(bursts->matches) >= MATCH_LIMIT && !map_contains(bursts->matches, key)) {
		bursts->is_truncated = true;
		return;
	}

	struct burst_match *match = map_find_or_add(bursts->matches, key);
	match->time.start_ns =
		match->weight > 0 ? MIN(match->time.start_ns, burst->time.start_ns) : burst->time.start_ns;
	match->time.end_ns = MAX(match->time.end_ns, burst->time.end_ns);
	match->weight += weight;
	match->whole_weight += burst->weight;
	if (weight <= match->heaviest_weight)
		return;
	match->heaviest_weight = weight;
	match->chance = chance;
	match->thread = thread;
	match->span = burst->span;
	match->is_span_new = burst->span && burst->span_origin_ns >= period_time.start_ns;
	free(match->tag);
	match->tag = copy_string(burst->tag);
}

static double sampling_interval_ns(const struct bursts *bursts)
{
	return (double)NS_PER_SECOND / MAX(query_session(bursts->query)->frequency_hz, 1);
}

/* A burst fits a period if the two are similar, or if they share their start or their end. */
static double chance_of_fit(const struct bursts *bursts, struct window burst, struct window period)
{
	const struct slow_periods *periods = bursts->periods;
	double similarity = fmin(similarity_of(burst, period), SIMILARITY_LIMIT);
	double distance_ns = fmin(fabs((double)burst.start_ns - (double)period.start_ns),
	                          fabs((double)burst.end_ns - (double)period.end_ns));
	/* Work that runs in step with all instances is always within one typical instance of an edge. */
	distance_ns = fmax(distance_ns, fmax(periods->median_ns, sampling_interval_ns(bursts)));
	/* Taking the better of two tests doubles the chance. */
	return fmin(2 * fmin(chance_of_similarity(periods, window_length_ns(burst), similarity),
	                     chance_of_shared_edge(periods, distance_ns)),
	            1);
}

static void match_burst(struct bursts *bursts, thread_id thread, const struct burst *burst)
{
	if (burst->weight <= 0)
		return;
	const struct slow_periods *periods = bursts->periods;
	struct node_weights *node = &bursts->nodes[burst->node];
	size_t first = first_window_after(periods->periods, burst->time.start_ns), end = first, best = first;
	/* Most bursts are single samples, which are too light to match any period. */
	bool is_heavy =
		bursts->measure != MEASURE_NANOSECONDS || burst->weight >= MATCHED_PERIOD_SHARE * periods->lengths[0];
	if (!is_heavy && first < arrlenu(periods->periods) && periods->periods[first].start_ns < burst->time.end_ns)
		return;
	for (; end < arrlenu(periods->periods) && periods->periods[end].start_ns < burst->time.end_ns; end++) {
		if (similarity_of(burst->time, periods->periods[end]) >
		    similarity_of(burst->time, periods->periods[best]))
			best = end;
	}
	if (first == end && is_in_nearly_slow_instance(periods, burst->time))
		return;
	node->heavy_bursts += is_heavy;
	if (first == end) {
		node->usual_bursts++;
		node->usual_weight += burst->weight;
		return;
	}
	double chance = chance_of_fit(bursts, burst->time, periods->periods[best]);
	for (size_t period = first; period < end; period++)
		add_match(bursts, thread, burst, (uint32_t)period, period == best ? chance : 1);
}

/* Ends all but the outermost `kept` of the thread's bursts. */
static void end_bursts(struct bursts *bursts, thread_id thread, size_t kept)
{
	while (arrlenu(bursts->open[thread]) > kept) {
		struct burst burst = arrpop(bursts->open[thread]);
		match_burst(bursts, thread, &burst);
		free(burst.tag);
	}
}

/* A thread that another one woke was idle, or was held up itself. What the waker did is what matters. */
static bool was_woken_by_target(const struct catalog *catalog, const struct event *event)
{
	return event && event->kind == EVENT_WAIT && event->peer && catalog_thread(catalog, event->peer)->pid &&
	       wait_has_trusted_waker(event);
}

/* Go's servers and clients park a goroutine on each connection for as long as a request lasts, however slow. */
static bool is_parked_on_network(const struct event *event)
{
	return event && event->goroutine && event->text && !strcmp(event->text, NETWORK_WAIT_OBJECT);
}

static struct weighed_slice weigh_slice(const struct bursts *bursts, const struct profile_slice *slice)
{
	struct weighed_slice weighed = { .time = { slice->start_ns, slice->start_ns + MAX(slice->duration_ns, 1) },
		                         .activity = slice->activity,
		                         .span = slice->span ? slice->span : slice->async };
	if (slice->activity == ACTIVITY_RUNQUEUE)
		return weighed;
	double weight = (double)slice->weight, length_ns = window_length_ns(weighed.time);
	double slow_share = slow_overlap_ns(bursts->periods, weighed.time) / length_ns;
	bool is_passive =
		was_woken_by_target(query_catalog(bursts->query), slice->event) || is_parked_on_network(slice->event);
	weighed.active = is_passive ? 0 : weight;
	weighed.slow = weighed.active * slow_share;
	weighed.elsewhere = weight * (1 - slow_share);
	weighed.typical = weight * typical_overlap_ns(bursts->periods, weighed.time) / length_ns;
	return weighed;
}

/*
 * Adds a slice to the weights of all functions on its stack. Leaves in `bursts->path` those that can have bursts,
 * innermost first. System functions have none, unless the stack has no others.
 */
static void add_to_nodes(struct bursts *bursts, stack_id stack, const struct weighed_slice *slice)
{
	uint32_t leaf = call_tree_stack(bursts->tree, CALL_TREE_ROOT, stack);
	while (arrlenu(bursts->nodes) < call_tree_count(bursts->tree))
		arrput(bursts->nodes, (struct node_weights){ 0 });
	uint32_t last = call_path_last_node(bursts->tree, query_catalog(bursts->query), leaf);
	bool is_all_system = last && call_tree_origin(bursts->tree, last) == ORIGIN_SYSTEM;

	ARRAY_CLEAR(bursts->path);
	for (uint32_t node = leaf;; node = call_tree_node(bursts->tree, node)->parent) {
		struct node_weights *weights = &bursts->nodes[node];
		weights->slow[slice->activity] += slice->slow;
		weights->total += slice->active;
		weights->elsewhere += slice->elsewhere;
		weights->typical += slice->typical;
		if (node == CALL_TREE_ROOT)
			return;
		if (is_all_system ? node <= last : call_tree_origin(bursts->tree, node) != ORIGIN_SYSTEM)
			arrput(bursts->path, node);
	}
}

static void vote_for_span(struct burst *burst, const struct span *span, double weight)
{
	uint64_t serial = span ? span->serial : 0;
	burst->span_lead += serial == burst->span_serial ? weight : -weight;
	if (burst->span_lead >= 0)
		return;
	free(burst->tag);
	burst->span_lead = -burst->span_lead;
	burst->span_serial = serial;
	burst->span = span ? span->name : 0;
	burst->span_origin_ns = span ? span->origin_ns : 0;
	burst->tag = span ? copy_string(span->tag) : NULL;
}

/* In a span, the thread is at work. If it is not seen for a while there, it has probably just lost its CPU. */
static double longest_gap_ns(const struct bursts *bursts, bool is_in_span)
{
	if (is_in_span)
		return fmax(arrlast(bursts->periods->lengths), GAP_SAMPLES * sampling_interval_ns(bursts));
	return fmax(GAP_PERIOD_SHARE * bursts->periods->slow_ns / (double)arrlenu(bursts->periods->periods),
	            GAP_SAMPLES * sampling_interval_ns(bursts));
}

static double gap_before_ns(const struct burst *burst, const struct weighed_slice *slice)
{
	return fmax((double)slice->time.start_ns - (double)burst->last_ns, 0);
}

static bool continues_burst(const struct bursts *bursts, const struct burst *burst, const struct weighed_slice *slice)
{
	bool is_in_same_span = slice->span && slice->span->serial == burst->last_span_serial;
	return gap_before_ns(burst, slice) <= fmin(burst->patience_ns, longest_gap_ns(bursts, is_in_same_span));
}

static void extend_burst(const struct bursts *bursts, struct burst *burst, const struct weighed_slice *slice)
{
	double patience_ns = longest_gap_ns(bursts, slice->span != NULL), gap_ns = gap_before_ns(burst, slice);
	bool keeps_pace = true;
	/* A function may allocate or fault all the time. Its slices then earn less patience than their gaps use up. */
	if (bursts->measure != MEASURE_NANOSECONDS) {
		double elapsed_ns = (double)slice->time.end_ns - (double)query_selection(bursts->query)->from_ns;
		double earned_ns = slice->active / bursts->nodes[burst->node].total * elapsed_ns / BURST_RATE_RATIO;
		patience_ns = fmin(patience_ns, burst->patience_ns - gap_ns + earned_ns);
		keeps_pace = earned_ns >= gap_ns;
	}
	burst->patience_ns = patience_ns;
	burst->last_span_serial = slice->span ? slice->span->serial : 0;
	burst->last_ns = MAX(burst->last_ns, slice->time.end_ns);
	if (keeps_pace)
		burst->time.end_ns = burst->last_ns;
	burst->weight += slice->active;
	if (slice->slow > 0)
		vote_for_span(burst, slice->span, slice->slow);
}

void bursts_add(struct bursts *bursts, const struct profile_slice *slice)
{
	/* The causes of the explanation already cover the slow instances' own slices. */
	if (is_in_slow_instance(bursts->periods, slice)) {
		end_bursts(bursts, slice->thread, 0);
		return;
	}
	if (!slice->stack || !slice->weight)
		return;
	struct weighed_slice weighed = weigh_slice(bursts, slice);
	add_to_nodes(bursts, slice->stack, &weighed);

	ARRAY(struct burst) *open = &bursts->open[slice->thread];
	size_t depth = arrlenu(bursts->path), kept = 0;
	while (kept < MIN(depth, arrlenu(*open)) && (*open)[kept].node == bursts->path[depth - 1 - kept])
		kept++;
	end_bursts(bursts, slice->thread, kept);
	for (size_t level = 0; level < depth; level++) {
		struct burst fresh = { .node = bursts->path[depth - 1 - level],
			               .time = weighed.time,
			               .last_ns = weighed.time.start_ns };
		if (level >= kept) {
			arrput(*open, fresh);
		} else if (!continues_burst(bursts, &(*open)[level], &weighed)) {
			match_burst(bursts, slice->thread, &(*open)[level]);
			free((*open)[level].tag);
			(*open)[level] = fresh;
		}
		extend_burst(bursts, &(*open)[level], &weighed);
	}
}

void bursts_finish(struct bursts *bursts)
{
	for (thread_id thread = 0; thread < arrlenu(bursts->open); thread++)
		end_bursts(bursts, thread, 0);
	call_tree_finish(bursts->tree);
}
