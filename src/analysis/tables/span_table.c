#include "analysis/tables/span_table.h"

#include "analysis/call_tree.h"
#include "base/array.h"

/* A span's note is its row's node in `paths`, which has one level unless the table is a tree. */
struct collector {
	struct span_table_options options;
	const struct catalog *catalog;
	const struct session *session;
	struct call_tree *paths;
	/* By name: the node of that name at the first level. */
	uint32_t *first_level;
	/* By node. */
	ARRAY(struct span_row) rows;
	struct tag_totals *tags;
	size_t budget;
};

static uint32_t node_of(struct collector *collector, const struct span *span)
{
	if (collector->options.as_tree && (span->parent || span->async))
		return call_tree_child(collector->paths, (span->parent ? span->parent : span->async)->note, span->name);
	if (!collector->first_level[span->name])
		collector->first_level[span->name] = call_tree_child(collector->paths, CALL_TREE_ROOT, span->name);
	return collector->first_level[span->name];
}

static void begin_span(void *context, struct span *span)
{
	struct collector *collector = context;
	span->note = node_of(collector, span);
	if (span->note == arrlenu(collector->rows)) {
		struct span_row row = { .name = catalog_string(collector->catalog, span->name),
			                .depth = call_tree_node(collector->paths, span->note)->depth - 1,
			                .site = span->site,
			                .is_async = span->flags & SPAN_ASYNC };
		arrput(collector->rows, row);
	}
	collector->rows[span->note].count += !(span->flags & SPAN_CONTINUED);
}

/* Whether a span around this one has the same row, and counts its time already. */
static bool is_counted_outside(const struct collector *collector, const struct span *span)
{
	if (collector->options.as_tree || !(span->flags & SPAN_RECURSIVE))
		return false;
	for (const struct span *outer = span->parent; outer; outer = outer->parent) {
		if (outer->name == span->name)
			return true;
	}
	return false;
}

static void end_span(void *context, struct span *span)
{
	struct collector *collector = context;
	struct span_row *row = &collector->rows[span->note];
	uint64_t piece_ns = span->end_ns - span->start_ns;
	row->self_ns += piece_ns - span->children_ns;
	if (!is_counted_outside(collector, span))
		row->total_ns += piece_ns;
	if (!span_is_measured(span))
		return;

	distribution_add(&row->lengths, span_length_ns(span), &collector->budget);
	instances_offer(&row->slowest, collector->options.slowest, span);
	if (span->tag && collector->options.with_tags)
		tag_totals_add(collector->tags, span->note, span->tag, span_length_ns(span));
}

static void add_to_spans(struct collector *collector, const struct slice *slice,
                         void (*add)(const struct collector *, struct span_row *, const struct slice *))
{
	const struct span *innermost[] = { slice->span, slice->async };
	for (size_t i = 0; i < COUNT_OF(innermost); i++) {
		for (const struct span *span = innermost[i]; span; span = span->parent) {
			if (!is_counted_outside(collector, span))
				add(collector, &collector->rows[span->note], slice);
		}
	}
}

static void add_sample(const struct collector *collector, struct span_row *row, const struct slice *slice)
{
	const struct event *sample = slice->event;
	row->events[sample->source] += (double)slice->weight;
	if (collector->session->sources[sample->source].measures_cpu_time) {
		row->cpu_ns += sample->duration_ns;
		row->kernel_ns += sample->flags & EVENT_FLAG_KERNEL ? sample->duration_ns : 0;
	}
}

static void add_weight(__attribute__((unused)) const struct collector *collector, struct span_row *row,
                       const struct slice *slice)
{
	row->weight += slice->weight;
}

static void take_sample(void *collector, const struct slice *slice)
{
	add_to_spans(collector, slice, add_sample);
}

static void take_slice(void *collector, const struct slice *slice)
{
	add_to_spans(collector, slice, add_weight);
}

static void summarize(struct span_row *row)
{
	row->p50_ns = distribution_percentile(&row->lengths, 50);
	row->p95_ns = distribution_percentile(&row->lengths, 95);
	row->p99_ns = distribution_percentile(&row->lengths, 99);
	row->max_ns = row->lengths.maximum;
}

/* Moves the collector's rows into a table. */
static struct span_table *finish_table(struct collector *collector)
{
	struct span_table *table = NEW(struct span_table);
	bool forgot_tags;
	AUTO_ARRAY(struct tag_total) tags = tag_totals_finish(collector->tags, &forgot_tags);
	FOR_EACH(tag, tags)
		arrput(collector->rows[tag->owner].tags, *tag);
	table->tags_are_exact = !forgot_tags;
	table->percentiles_are_exact = true;
	table->is_tree = collector->options.as_tree;

	/* Weights that make each node's total its row's, which orders the siblings. */
	for (uint32_t node = 1; node < call_tree_count(collector->paths); node++) {
		call_tree_add(collector->paths, node, collector->rows[node].total_ns);
		call_tree_add(collector->paths, call_tree_node(collector->paths, node)->parent,
		              -collector->rows[node].total_ns);
	}
	call_tree_finish(collector->paths);
	for (uint32_t node = CALL_TREE_ROOT; (node = call_tree_next(collector->paths, node, true));) {
		struct span_row *row = &collector->rows[node];
		summarize(row);
		table->percentiles_are_exact &= distribution_is_exact(&row->lengths);
		arrput(table->rows, *row);
	}
	return table;
}

struct error *span_table_of_query(struct query *query, struct span_table_options options, struct span_table **out)
{
	const struct catalog *catalog = query_catalog(query);
	AUTO(call_tree_free) struct call_tree *paths = call_tree_create(catalog);
	AUTO_FREE uint32_t *first_level = NEW_ARRAY(uint32_t, catalog_count(catalog, TABLE_STRINGS));
	struct collector collector = { .options = options,
		                       .catalog = catalog,
		                       .session = query_session(query),
		                       .paths = paths,
		                       .first_level = first_level,
		                       .tags = tag_totals_create(),
		                       .budget = DISTRIBUTION_BUDGET };
	arrput(collector.rows, (struct span_row){ 0 });
	struct visitor visitor = { .context = &collector,
		                   .slice = take_slice,
		                   .sample = take_sample,
		                   .span_begin = begin_span,
		                   .span_end = end_span,
		                   .async_begin = begin_span,
		                   .async_end = end_span };
	struct error *error = query_run(query, &visitor);
	AUTO(span_table_free) struct span_table *table = finish_table(&collector);
	arrfree(collector.rows);
	TRY(error);

	table->duration_ns = query_window(query).end_ns - query_window(query).start_ns;
	*out = TAKE(table);
	return NULL;
}

void span_table_free(struct span_table *table)
{
	if (!table)
		return;
	FOR_EACH(row, table->rows) {
		distribution_deinit(&row->lengths);
		instances_free(row->slowest);
		FOR_EACH(tag, row->tags)
			free(tag->tag);
		arrfree(row->tags);
	}
	arrfree(table->rows);
	free(table);
}
