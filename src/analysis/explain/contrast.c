/*
 * Whether an instance is slow is known only at its end. Until then, its samples and waits are collected in a struct
 * instance_totals. At its end they are added to the slow sums, added to the typical sums, or dropped.
 */
#include "analysis/explain/contrast.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "query/function_language.h"
#include "query/sampling_noise.h"
#include "query/wait.h"
#include "recording/reader.h"

#define SLOWEST_LISTED 5

/* The most entries that `contrast.kept` may hold, over all of its instances. */
#define KEPT_ENTRY_LIMIT 1000000

/* An instance's entries are merged when their number exceeds twice what the last merge left, plus this many. */
#define MERGE_SLACK 1024

/* The shares of the weight for subtree_is_common() and subtree_encloses_span(). */
#define COMMON_SHARE 0.05
#define ENCLOSING_SHARE 0.95

/*
 * An example of a chain is taken from an instance only once that has lasted this long, or longer than typical ones.
 * That saves copying the hops of millions of short instances.
 */
#define EXAMPLE_AFTER_NS NS_PER_MS

struct offered_example {
	/* The chain. */
	uint32_t key;
	struct chain_example value;
};

/* What an instance that is still open has done so far. A key may occur several times until the next merge. */
struct instance_totals {
	ARRAY(struct contrast_entry) entries;
	size_t merged_length;
	uint64_t start_ns;
	MAP(struct offered_example) examples;
};

struct contrast_builder {
	struct contrast *contrast;
	const struct query *query;
	const struct outliers *outliers;
	const char *span_name;
	/* The profile that the selection names, or NULL to compare all time. */
	const struct profile *profile;
	bool has_languages;
	/* Working space for add_path_without_wait(). */
	struct critical_path own_path;
	/*
	 * The `note` of an instance, and of each span inside it, is an index into this array. Slot 0 is unused, so a
	 * note of 0 means that the span is outside all instances.
	 */
	ARRAY(struct instance_totals) open_instances;
	ARRAY(uint32_t) free_slots;
	size_t kept_entries;
	/* One slow instance in this many goes into `contrast.kept`. */
	uint64_t keep_every;
};

static int compare_keys(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct contrast_key));
}

static void merge_entry(struct contrast_entry *into, const struct contrast_entry *entry)
{
	into->count += entry->count;
	into->weight += entry->weight;
	into->variance += entry->variance;
}

static void merge_equal_keys(struct instance_totals *totals)
{
	ARRAY_SORT(totals->entries, compare_keys);
	size_t length = 0;
	FOR_EACH(entry, totals->entries) {
		if (length && !compare_keys(&totals->entries[length - 1], entry))
			merge_entry(&totals->entries[length - 1], entry);
		else
			totals->entries[length++] = *entry;
	}
	if (length)
		arrsetlen(totals->entries, length);
	totals->merged_length = length;
}

static void add_to_instance(struct contrast_builder *builder, uint32_t slot, struct contrast_entry entry)
{
	if (!slot)
		return;
	struct instance_totals *totals = &builder->open_instances[slot];
	if (arrlen(totals->entries) && !compare_keys(&arrlast(totals->entries), &entry))
		merge_entry(&arrlast(totals->entries), &entry);
	else
		arrput(totals->entries, entry);
	if (arrlenu(totals->entries) > 2 * totals->merged_length + MERGE_SLACK)
		merge_equal_keys(totals);
}

static struct contrast_entry entry_of(const struct contrast_builder *builder, const struct profile_slice *slice,
                                      uint32_t category, uint32_t item)
{
	double variance = slice_variance(slice, query_session(builder->query), builder->contrast->measure);
	return (struct contrast_entry){ { category, item }, variance > 0, (double)slice->weight, variance };
}

static void add_stack(struct contrast_builder *builder, uint32_t slot, struct contrast_stack_key key, uint64_t weight)
{
	if (!builder->has_languages)
		return;
	struct contrast *contrast = builder->contrast;
	struct contrast_stack *stack = map_find_or_add(contrast->stacks, key);
	stack->node = call_tree_stack(contrast->tree, CALL_TREE_ROOT, key.stack);
	add_to_instance(builder, slot,
	                (struct contrast_entry){ .key = { CATEGORY_STACK, (uint32_t)(stack - contrast->stacks) },
	                                         .weight = (double)weight });
}

/* The slot of the instance that a slice belongs to, or 0 if the slice is not compared. */
static uint32_t slot_of(const struct contrast_builder *builder, const struct profile_slice *slice)
{
	const struct span *span = slice->span ? slice->span : slice->async;
	bool is_covered = builder->contrast->measure != MEASURE_NANOSECONDS || !builder->profile ||
	                  (slice->event ? profile_covers(builder->profile, slice->activity)
	                                : profile_is_wall_time(builder->profile));
	return span && is_covered ? span->note : 0;
}

/* Keeps the piece as its chain's example, in case the instance turns out to be slow and this wait is the longest. */
static void offer_example(struct contrast_builder *builder, struct instance_totals *totals, uint32_t chain,
                          const struct profile_slice *slice, const struct critical_path *path, uint32_t hop)
{
	uint64_t elapsed_ns = slice->start_ns + slice->duration_ns - MIN(totals->start_ns, slice->start_ns);
	if (elapsed_ns < MIN(builder->outliers->upper_quartile_ns, EXAMPLE_AFTER_NS) ||
	    slice->weight <= builder->contrast->chains[chain].example.wait_ns)
		return;
	struct chain_example *example = &map_find_or_add(totals->examples, chain)->value;
	if (slice->weight <= example->wait_ns)
		return;
	chain_example_deinit(example);
	*example = chain_example_of(path, hop, slice->weight);
}

static void on_path(void *context, const struct profile_slice *slice, const struct critical_path *path)
{
	struct contrast_builder *builder = context;
	struct contrast *contrast = builder->contrast;
	uint32_t slot = slot_of(builder, slice);
	if (!slot)
		return;
	uint32_t category = slice->event ? slice->activity : CATEGORY_IDLE;
	uint32_t item =
		slice->event ? call_tree_stack(contrast->tree, CALL_TREE_ROOT, slice->stack) : slice->async->name;
	FOR_EACH(piece, path->pieces) {
		uint32_t chain = wait_chains_find_or_add(&contrast->chains, contrast->tree, contrast->catalog, path,
		                                         piece->hop, category, item);
		struct profile_slice part = { .weight = piece->event.weight, .event = &piece->event };
		struct contrast_entry unsampled = { .key = { CATEGORY_UNSAMPLED_CHAIN, chain },
			                            .weight = (double)slice->weight };
		add_to_instance(builder, slot,
		                part.weight ? entry_of(builder, &part, CATEGORY_CHAIN, chain) : unsampled);
		offer_example(builder, &builder->open_instances[slot], chain, slice, path, piece->hop);
		const struct path_hop *root = &path->hops[piece->hop];
		if (piece->hop)
			add_stack(builder, slot, (struct contrast_stack_key){ root->stack, root->activity },
			          part.weight);
	}
}

/* A sample or an allocation has a path too, with its own thread as the only hop. */
static void add_path_without_wait(struct contrast_builder *builder, const struct profile_slice *slice)
{
	struct path_hop hop = { .thread = slice->thread, .stack = slice->stack, .activity = slice->activity };
	hop.span = span_label_of(slice->span, slice->async);
	ARRAY_CLEAR(builder->own_path.hops);
	ARRAY_CLEAR(builder->own_path.pieces);
	arrput(builder->own_path.hops, hop);
	arrput(builder->own_path.pieces, (struct path_piece){ .event = *slice->event });
	builder->own_path.pieces->event.weight = slice->weight;
	on_path(builder, slice, &builder->own_path);
}

static void on_slice(void *context, const struct profile_slice *slice)
{
	struct contrast_builder *builder = context;
	uint32_t slot = slot_of(builder, slice);
	if (!slot)
		return;
	uint32_t node = call_tree_stack(builder->contrast->tree, CALL_TREE_ROOT, slice->stack);
	add_to_instance(builder, slot, entry_of(builder, slice, slice->activity, node));
	add_stack(builder, slot, (struct contrast_stack_key){ slice->stack, slice->activity }, slice->weight);
	/*
	 * Such a path only gives a cause its thread, span and tag, so it is of no use while the instance may be
	 * typical.
	 */
	uint64_t typical_end_ns = builder->open_instances[slot].start_ns + builder->outliers->upper_quartile_ns;
	if (slice->activity == ACTIVITY_CPU && slice->start_ns + slice->duration_ns > typical_end_ns)
		add_path_without_wait(builder, slice);
}

static void on_idle(void *builder, struct span *span, uint64_t start_ns, uint64_t end_ns)
{
	add_to_instance(builder, span->note,
	                (struct contrast_entry){ .key = { .category = CATEGORY_IDLE, .item = span->name },
	                                         .weight = (double)(end_ns - start_ns) });
}

/* A wait that crosses the boundary of a segment comes in several clipped pieces. */
static void note_early_wait(struct contrast_builder *builder, const struct event *wait)
{
	struct contrast *contrast = builder->contrast;
	struct early_wait *earlier = map_find(contrast->early_waits, wait->thread);
	uint64_t start_ns = blocked_part(wait).start_ns;
	if (earlier && earlier->end_ns == start_ns)
		earlier->end_ns = wait->time_ns;
	else if (!start_ns && !query_selection(builder->query)->from_ns &&
	         query_selects_thread(builder->query, wait->thread))
		map_put_entry(contrast->early_waits,
		              (struct early_wait){ wait->thread,
		                                   call_tree_stack(contrast->tree, CALL_TREE_ROOT, wait->stack),
		                                   wait->time_ns });
}

static void on_event(void *context, const struct event *event)
{
	struct contrast_builder *builder = context;
	if (event->kind == EVENT_WAIT && event->flags & EVENT_FLAG_CLIPPED)
		note_early_wait(builder, event);
}

/*
 * Whether the span is an outermost one of the name that is being explained. The catalog interns strings, so equal names
 * have equal pointers.
 */
static bool is_instance(const struct contrast_builder *builder, const struct span *span)
{
	return !span->parent && catalog_string(builder->contrast->catalog, span->name) == builder->span_name;
}

static bool wants_instance(void *builder, const struct span *span)
{
	return outliers_need_instance(((const struct contrast_builder *)builder)->outliers, span);
}

static void on_span_begin(void *context, struct span *span)
{
	struct contrast_builder *builder = context;
	if (!is_instance(builder, span)) {
		const struct span *outer = span->parent ? span->parent : span->async;
		span->note = outer ? outer->note : 0;
	} else if (!span->note) {
		if (!arrlen(builder->free_slots)) {
			arrput(builder->free_slots, (uint32_t)arrlenu(builder->open_instances));
			arrput(builder->open_instances, (struct instance_totals){ 0 });
		}
		span->note = arrpop(builder->free_slots);
		builder->open_instances[span->note].start_ns = span->start_ns;
	}
}

struct contrast_sums *contrast_sums_at(struct contrast *contrast, unsigned category, uint32_t item)
{
	while (arrlenu(contrast->item_sums[category]) <= item)
		arrput(contrast->item_sums[category], (struct contrast_sums){ 0 });
	return &contrast->item_sums[category][item];
}

/* Exchanges the examples of the chains for those of a slow instance that are from longer waits. */
static void accept_examples(struct contrast *contrast, struct instance_totals *totals)
{
	FOR_EACH(offered, totals->examples) {
		struct chain_example earlier = contrast->chains[offered->key].example;
		if (offered->value.wait_ns <= earlier.wait_ns)
			continue;
		contrast->chains[offered->key].example = offered->value;
		offered->value = earlier;
	}
}

static void free_examples(struct instance_totals *totals)
{
	FOR_EACH(offered, totals->examples)
		chain_example_deinit(&offered->value);
	map_free(totals->examples);
}

static void add_to_sums(struct contrast *contrast, ARRAY(const struct contrast_entry) entries, bool slow)
{
	FOR_EACH(entry, entries) {
		struct contrast_sums *sums = entry->key.category == CATEGORY_STACK
		                                     ? &contrast->stacks[entry->key.item].sums
		                                     : contrast_sums_at(contrast, entry->key.category, entry->key.item);
		struct weight_sum *sum = slow ? &sums->slow : &sums->typical;
		sum->weight += entry->weight;
		sum->variance += entry->variance;
		sum->count += entry->count;
		sum->squares += entry->weight * entry->weight;
	}
}

/* Halves the number of kept instances, and the rate at which further ones are kept. */
static void keep_every_other(struct contrast_builder *builder)
{
	ARRAY(struct slow_instance) kept = builder->contrast->kept;
	size_t length = 0;
	for (size_t i = 0; i < arrlenu(kept); i++) {
		if (i % 2) {
			builder->kept_entries -= arrlenu(kept[i].entries) + 1;
			arrfree(kept[i].entries);
		} else {
			kept[length++] = kept[i];
		}
	}
	arrsetlen(builder->contrast->kept, length);
	builder->keep_every *= 2;
}

static void add_slow_instance(struct contrast_builder *builder, struct instance_totals *totals, const struct span *span)
{
	struct contrast *contrast = builder->contrast;
	uint64_t length_ns = span_selected_length_ns(span);
	add_to_sums(contrast, totals->entries, true);
	accept_examples(contrast, totals);
	contrast->slow_ns += (double)length_ns;
	contrast->slow_thread = span->thread;
	contrast->span_name = span->name;
	contrast->slow_lower_bound_count += span_is_lower_bound(span);
	contrast->slow_early_count +=
		span_is_lower_bound(span) && span->first_start_ns <= query_selection(builder->query)->from_ns;
	contrast->shortest_slow_ns = MIN(contrast->shortest_slow_ns, length_ns);
	if (contrast->slow_count++ % builder->keep_every)
		return;

	merge_equal_keys(totals);
	struct slow_instance instance = { .length_ns = length_ns, .is_lower_bound = span_is_lower_bound(span) };
	FOR_EACH(entry, totals->entries) {
		if (entry->key.category != CATEGORY_STACK)
			arrput(instance.entries, *entry);
	}
	arrput(contrast->kept, instance);
	builder->kept_entries += arrlenu(instance.entries) + 1;
	if (builder->kept_entries > KEPT_ENTRY_LIMIT && arrlen(contrast->kept) > 1)
		keep_every_other(builder);
}

/* Adds an instance that has ended to the slow sums or to the typical sums, if it belongs to either. */
static void classify_instance(struct contrast_builder *builder, struct instance_totals *totals, const struct span *span)
{
	struct contrast *contrast = builder->contrast;
	enum instance_class class = outliers_classify(builder->outliers, span);
	if (class == INSTANCE_LEFT_OUT)
		return;
	slow_periods_add(&contrast->periods, builder->outliers, span, class);
	contrast->is_async |= (span->flags & SPAN_ASYNC) != 0;
	contrast->is_from_socket |= (span->flags & (SPAN_REQUEST | SPAN_CALL)) != 0;
	if (class == INSTANCE_SLOW || !contrast->is_picked)
		slowest_instances_add(&contrast->slowest, SLOWEST_LISTED, span);

	if (class == INSTANCE_SLOW) {
		add_slow_instance(builder, totals, span);
	} else if (class == INSTANCE_TYPICAL) {
		if (contrast->measure != MEASURE_NANOSECONDS)
			merge_equal_keys(totals);
		add_to_sums(contrast, totals->entries, false);
		contrast->typical_count++;
		contrast->typical_ns += (double)span_selected_length_ns(span);
	}
}

static void on_span_end(void *context, struct span *span)
{
	struct contrast_builder *builder = context;
	if (!is_instance(builder, span)) {
		add_to_instance(builder, span->note,
		                (struct contrast_entry){
					.key = { .category = CATEGORY_CHILD_SPAN, .item = span->name },
					.count = !(span->flags & SPAN_CONTINUED),
					.weight = (double)(span->end_ns - span->start_ns - span->children_ns) });
		span->note = 0;
		return;
	}
	if (span->flags & SPAN_CONTINUES)
		return;

	struct instance_totals *totals = &builder->open_instances[span->note];
	classify_instance(builder, totals, span);
	free_examples(totals);
	ARRAY_CLEAR(totals->entries);
	totals->merged_length = 0;
	arrput(builder->free_slots, span->note);
	span->note = 0;
}

/*
 * Typical instances are chosen by their time, so their bytes and events still vary from one to the next, even if each
 * was recorded exactly. Raises the variance of each typical sum to what the instances show.
 */
static void include_variation_between_instances(struct contrast *contrast)
{
	for (unsigned category = 0; category < CATEGORY_IDLE; category++) {
		FOR_EACH(sums, contrast->item_sums[category]) {
			struct weight_sum *typical = &sums->typical;
			double spread =
				typical->squares - contrast_typical_mean(contrast, typical->weight * typical->weight);
			typical->variance = MAX(typical->variance, spread);
		}
	}
}

struct error *contrast_collect(struct query *query, const struct outliers *outliers, struct contrast *out)
{
	const struct catalog *catalog = query_catalog(query);
	const struct profile *profile = query_selection(query)->profile ? query_profile(query) : NULL;
	*out = (struct contrast){ .catalog = catalog,
		                  .measure = profile ? profile->measure : MEASURE_NANOSECONDS,
		                  .tree = call_tree_create_merging_unnamed(recording_catalog(query_recording(query))),
		                  .is_picked = outliers_are_chosen(outliers),
		                  .shortest_slow_ns = UINT64_MAX };
	struct contrast_builder builder = { .contrast = out,
		                            .query = query,
		                            .outliers = outliers,
		                            .span_name = outliers->span,
		                            .profile = profile,
		                            .has_languages = catalog_languages(catalog) != 0,
		                            .keep_every = 1 };
	arrput(builder.open_instances, (struct instance_totals){ 0 });

	bool is_time = out->measure == MEASURE_NANOSECONDS;
	bool has_waits = query_session(query)->features & FEATURE_OFF_CPU;
	struct visitor visitor = { .context = &builder,
		                   .wants_instance = wants_instance,
		                   .slice = is_time ? NULL : on_slice,
		                   .time = is_time ? on_slice : NULL,
		                   .path = is_time && has_waits ? on_path : NULL,
		                   .event = has_waits ? on_event : NULL,
		                   .span_begin = on_span_begin,
		                   .span_end = on_span_end,
		                   .async_begin = on_span_begin,
		                   .async_end = on_span_end,
		                   .async_idle = !profile || profile_is_wall_time(profile) ? on_idle : NULL };
	struct error *error = query_run(query, &visitor);
	FOR_EACH(totals, builder.open_instances) {
		arrfree(totals->entries);
		free_examples(totals);
	}
	arrfree(builder.own_path.hops);
	arrfree(builder.own_path.pieces);
	arrfree(builder.open_instances);
	arrfree(builder.free_slots);
	call_tree_finish(out->tree);
	if (!is_time)
		include_variation_between_instances(out);
	return error;
}

void contrast_deinit(struct contrast *contrast)
{
	call_tree_free(contrast->tree);
	for (unsigned category = 0; category < CATEGORY_END; category++)
		arrfree(contrast->item_sums[category]);
	FOR_EACH(instance, contrast->kept)
		arrfree(instance->entries);
	arrfree(contrast->kept);
	slowest_instances_free(contrast->slowest);
	slow_periods_deinit(&contrast->periods);
	map_free(contrast->early_waits);
	map_free(contrast->stacks);
	wait_chains_free(contrast->chains);
}

double contrast_typical_mean(const struct contrast *contrast, double sum)
{
	return sum / (double)MAX(contrast->typical_count, 1);
}

double contrast_slowdown_ns(const struct contrast *contrast)
{
	return contrast->slow_ns / (double)contrast->slow_count - contrast_typical_mean(contrast, contrast->typical_ns);
}

double contrast_excess(const struct contrast *contrast, const struct contrast_sums *sums)
{
	return sums->slow.weight / (double)contrast->slow_count - contrast_typical_mean(contrast, sums->typical.weight);
}

static void weight_sum_add(struct weight_sum *sum, const struct weight_sum *other, double sign)
{
	sum->weight += sign * other->weight;
	sum->variance += sign * other->variance;
	sum->count += sign * other->count;
}

void contrast_sums_add(struct contrast_sums *sums, const struct contrast_sums *other, double sign)
{
	weight_sum_add(&sums->slow, &other->slow, sign);
	weight_sum_add(&sums->typical, &other->typical, sign);
}

struct contrast_sums contrast_total(const struct contrast *contrast, unsigned category)
{
	struct contrast_sums total = { 0 };
	FOR_EACH(sums, contrast->item_sums[category])
		contrast_sums_add(&total, sums, 1);
	return total;
}

struct subtree_weights contrast_subtree_weights(const struct contrast *contrast)
{
	uint32_t count = call_tree_count(contrast->tree);
	struct subtree_weights weights = { NEW_ARRAY(double, count), NEW_ARRAY(double, count) };
	for (unsigned category = 0; category < CATEGORY_IDLE; category++) {
		ARRAY(const struct contrast_sums) item_sums = contrast->item_sums[category];
		for (size_t node = 0; node < arrlenu(item_sums); node++) {
			weights.typical[node] += item_sums[node].typical.weight;
			weights.all[node] += item_sums[node].typical.weight + item_sums[node].slow.weight;
		}
	}
	for (uint32_t node = count - 1; node > 0; node--) {
		uint32_t parent = call_tree_node(contrast->tree, node)->parent;
		weights.typical[parent] += weights.typical[node];
		weights.all[parent] += weights.all[node];
	}
	return weights;
}

void subtree_weights_deinit(struct subtree_weights *weights)
{
	free(weights->typical);
	free(weights->all);
}

bool subtree_is_common(const struct subtree_weights *weights, uint32_t node)
{
	return weights->typical[node] >= COMMON_SHARE * weights->typical[CALL_TREE_ROOT];
}

bool subtree_encloses_span(const struct subtree_weights *weights, uint32_t node)
{
	return weights->all[node] >= ENCLOSING_SHARE * weights->all[CALL_TREE_ROOT];
}
