#include "analysis/statistics.h"

#include "analysis/slice_node.h"
#include "base/map.h"
#include "recording/reader.h"

struct statistics_builder {
	struct statistics *statistics;
	struct catalog *catalog;
	const struct session *session;
	/* Indexed by stack id and by thread id. */
	uint64_t *stack_counts;
	bool *seen_threads;
	/* The current event is a wait that has been counted. One wait may be visited as several slices. */
	bool is_wait_counted;
	/* May be NULL. */
	struct call_tree *tree;
};

static void count_stack(struct statistics_builder *builder, const struct profile_slice *slice)
{
	builder->seen_threads[slice->thread] = true;
	builder->stack_counts[slice->stack]++;
	builder->statistics->stacks++;
}

static void on_sample(void *context, const struct profile_slice *slice)
{
	struct statistics_builder *builder = context;
	struct statistics *statistics = builder->statistics;
	const struct event *event = slice->event;
	count_stack(builder, slice);
	statistics->samples++;
	statistics->source_samples[event->source]++;
	statistics->complete_stacks += slice->stack && !catalog_stack(builder->catalog, slice->stack)->truncated;
	if (builder->session->sources[event->source].measures_cpu_time)
		*(event->flags & EVENT_FLAG_KERNEL ? &statistics->kernel_ns : &statistics->user_ns) +=
			event->duration_ns;
}

static void on_slice(void *context, const struct profile_slice *slice)
{
	struct statistics_builder *builder = context;
	call_tree_add(builder->tree, slice_node(builder->tree, builder->catalog, CALL_TREE_ROOT, slice), slice->weight);
}

static void on_event(void *context, const struct event *event)
{
	(void)event;
	((struct statistics_builder *)context)->is_wait_counted = false;
}

static void on_time(void *context, const struct profile_slice *slice)
{
	struct statistics_builder *builder = context;
	if (!slice->event || slice->event->kind != EVENT_WAIT || builder->is_wait_counted)
		return;
	builder->is_wait_counted = true;
	builder->statistics->waits++;
	count_stack(builder, slice);
}

static void on_allocation(void *context, const struct profile_slice *slice)
{
	struct statistics_builder *builder = context;
	builder->statistics->allocations++;
	count_stack(builder, slice);
}

static void on_span(void *context, struct span *span)
{
	struct statistics_builder *builder = context;
	builder->seen_threads[span->thread] = true;
	builder->statistics->spans += !(span->flags & SPAN_CONTINUED);
}

static void on_mark(void *context, const struct instant *mark)
{
	struct statistics_builder *builder = context;
	builder->seen_threads[mark->thread] = true;
	builder->statistics->marks++;
}

static void on_counter(void *context, const struct instant *counter)
{
	struct statistics_builder *builder = context;
	builder->seen_threads[counter->thread] = true;
	builder->statistics->counter_values++;
}

/*
 * The catalog has a new thread after each exec, but a user sees the same thread. So threads are counted by pid and tid.
 */
static void count_threads(const struct statistics_builder *builder)
{
	struct seen_id {
		uint64_t key;
		bool value;
	};
	MAP(struct seen_id) threads = NULL, processes = NULL;
	for (thread_id id = 1; id < catalog_count(builder->catalog, TABLE_THREADS); id++) {
		const struct thread *thread = catalog_thread(builder->catalog, id);
		if (!builder->seen_threads[id])
			continue;
		if (!thread_is_goroutine(thread))
			map_put(threads, (uint64_t)thread->pid << 32 | thread->tid, true);
		map_put(processes, thread->pid, true);
	}
	builder->statistics->threads = arrlenu(threads);
	builder->statistics->processes = arrlenu(processes);
	map_free(threads);
	map_free(processes);
}

static int compare_uses(const void *left_pointer, const void *right_pointer)
{
	const struct module_use *left = left_pointer, *right = right_pointer;
	return COMPARE(right->stacks, left->stacks) ?: COMPARE(left->module, right->module);
}

static void count_modules(const struct statistics_builder *builder, stack_id stack_count)
{
	const struct catalog *catalog = builder->catalog;
	module_id module_count = catalog_count(catalog, TABLE_MODULES);
	AUTO_FREE uint64_t *counts = NEW_ARRAY(uint64_t, module_count);
	/* Indexed by module: the last stack that it was counted for, so that no stack counts twice. */
	AUTO_FREE stack_id *counted_for = NEW_ARRAY(stack_id, module_count);
	for (stack_id leaf = 1; leaf < stack_count; leaf++) {
		for (stack_id id = builder->stack_counts[leaf] ? leaf : 0; id;
		     id = catalog_stack(catalog, id)->caller) {
			module_id module = catalog_location(catalog, catalog_stack(catalog, id)->location)->module;
			counts[module] += counted_for[module] != leaf ? builder->stack_counts[leaf] : 0;
			counted_for[module] = leaf;
		}
	}
	for (module_id module = 1; module < module_count; module++) {
		if (counts[module])
			arrput(builder->statistics->modules, ((struct module_use){ module, counts[module] }));
	}
	ARRAY_SORT(builder->statistics->modules, compare_uses);
}

/* Allocations need a query of their own, since only the `alloc` profile visits them as slices. */
static struct error *count_allocations(struct query *query, struct statistics_builder *builder)
{
	if (!(builder->session->features & FEATURE_ALLOCATIONS))
		return NULL;
	struct selection selection = *query_selection(query);
	selection.profile = "alloc";
	AUTO(query_free) struct query *allocations = NULL;
	TRY(query_create(query_recording(query), &selection, &allocations));
	return query_run(allocations, &(struct visitor){ .context = builder, .slice = on_allocation });
}

struct error *statistics_collect_with_tree(struct query *query, struct call_tree *tree, struct statistics *statistics)
{
	*statistics = (struct statistics){ 0 };
	struct catalog *catalog = recording_catalog(query_recording(query));
	stack_id stack_count = catalog_count(catalog, TABLE_STACKS);
	AUTO_FREE uint64_t *stack_counts = NEW_ARRAY(uint64_t, stack_count);
	AUTO_FREE bool *seen_threads = NEW_ARRAY(bool, catalog_count(catalog, TABLE_THREADS));
	struct statistics_builder builder = { statistics, catalog, query_session(query), stack_counts, seen_threads,
		                              false,      tree };
	struct visitor visitor = { .context = &builder,
		                   .slice = tree ? on_slice : NULL,
		                   .time = on_time,
		                   .sample = on_sample,
		                   .event = on_event,
		                   .span_begin = on_span,
		                   .async_begin = on_span,
		                   .mark = on_mark,
		                   .counter = on_counter,
		                   .owner = tree ? OWNER_AS_NEEDED : OWNER_THREAD };
	TRY(query_run(query, &visitor));
	if (tree)
		call_tree_finish(tree);
	TRY(count_allocations(query, &builder));
	count_threads(&builder);
	count_modules(&builder, stack_count);
	return NULL;
}

struct error *statistics_collect(struct query *query, struct statistics *statistics)
{
	return statistics_collect_with_tree(query, NULL, statistics);
}

void statistics_deinit(struct statistics *statistics)
{
	arrfree(statistics->modules);
}
