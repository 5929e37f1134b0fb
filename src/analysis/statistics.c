#include "analysis/statistics.h"

#include "base/map.h"

struct counting {
	struct statistics *statistics;
	const struct catalog *catalog;
	const struct session *session;
	/* By id. */
	uint64_t *stack_counts;
	bool *seen_threads;
	/* The wait that was counted last has not been replaced by another event. It may come as several slices. */
	bool is_wait_counted;
};

static void count_stack(struct counting *counting, const struct slice *slice)
{
	counting->seen_threads[slice->thread] = true;
	counting->stack_counts[slice->stack]++;
	counting->statistics->stacks++;
}

static void on_sample(void *context, const struct slice *slice)
{
	struct counting *counting = context;
	struct statistics *statistics = counting->statistics;
	const struct event *event = slice->event;
	count_stack(counting, slice);
	statistics->samples++;
	statistics->source_samples[event->source]++;
	statistics->complete_stacks += slice->stack && !catalog_stack(counting->catalog, slice->stack)->truncated;
	if (counting->session->sources[event->source].measures_cpu_time)
		*(event->flags & EVENT_FLAG_KERNEL ? &statistics->kernel_ns : &statistics->user_ns) +=
			event->duration_ns;
}

static void on_event(void *context, const struct event *event)
{
	(void)event;
	((struct counting *)context)->is_wait_counted = false;
}

static void on_time(void *context, const struct slice *slice)
{
	struct counting *counting = context;
	if (!slice->event || slice->event->kind != EVENT_WAIT || counting->is_wait_counted)
		return;
	counting->is_wait_counted = true;
	counting->statistics->waits++;
	count_stack(counting, slice);
}

static void on_allocation(void *context, const struct slice *slice)
{
	struct counting *counting = context;
	counting->statistics->allocations++;
	count_stack(counting, slice);
}

static void on_span(void *context, struct span *span)
{
	struct counting *counting = context;
	counting->seen_threads[span->thread] = true;
	counting->statistics->spans += !(span->flags & SPAN_CONTINUED);
}

static void on_mark(void *context, const struct instant *mark)
{
	struct counting *counting = context;
	counting->seen_threads[mark->thread] = true;
	counting->statistics->marks++;
}

static void on_counter(void *context, const struct instant *counter)
{
	struct counting *counting = context;
	counting->seen_threads[counter->thread] = true;
	counting->statistics->counter_values++;
}

/* The catalog has a new thread after each exec. To a user, it is still the same one. */
static void count_threads(const struct counting *counting)
{
	struct {
		uint64_t key;
		bool value;
	} *threads = NULL, *processes = NULL;
	for (thread_id id = 1; id < catalog_count(counting->catalog, TABLE_THREADS); id++) {
		const struct thread *thread = catalog_thread(counting->catalog, id);
		if (!counting->seen_threads[id])
			continue;
		map_put(threads, (uint64_t)thread->pid << 32 | thread->tid, true);
		map_put(processes, thread->pid, true);
	}
	counting->statistics->threads = arrlenu(threads);
	counting->statistics->processes = arrlenu(processes);
	map_free(threads);
	map_free(processes);
}

static int compare_uses(const void *left_pointer, const void *right_pointer)
{
	const struct module_use *left = left_pointer, *right = right_pointer;
	return COMPARE(right->stacks, left->stacks) ?: COMPARE(left->module, right->module);
}

static void count_modules(const struct counting *counting, stack_id stack_count)
{
	const struct catalog *catalog = counting->catalog;
	module_id module_count = catalog_count(catalog, TABLE_MODULES);
	AUTO_FREE uint64_t *counts = NEW_ARRAY(uint64_t, module_count);
	AUTO_FREE stack_id *counted_for = NEW_ARRAY(stack_id, module_count);
	for (stack_id leaf = 1; leaf < stack_count; leaf++) {
		for (stack_id id = counting->stack_counts[leaf] ? leaf : 0; id;
		     id = catalog_stack(catalog, id)->caller) {
			module_id module = catalog_location(catalog, catalog_stack(catalog, id)->location)->module;
			counts[module] += counted_for[module] != leaf ? counting->stack_counts[leaf] : 0;
			counted_for[module] = leaf;
		}
	}
	for (module_id module = 1; module < module_count; module++) {
		if (counts[module])
			arrput(counting->statistics->modules, ((struct module_use){ module, counts[module] }));
	}
	ARRAY_SORT(counting->statistics->modules, compare_uses);
}

/* Only the `alloc` profile shows which allocations are selected. */
static struct error *count_allocations(struct query *query, struct counting *counting)
{
	if (!(counting->session->features & FEATURE_ALLOCATIONS))
		return NULL;
	struct selection selection = *query_selection(query);
	selection.profile = "alloc";
	AUTO(query_free) struct query *allocations = NULL;
	TRY(query_create(query_recording(query), &selection, &allocations));
	return query_run(allocations, &(struct visitor){ .context = counting, .slice = on_allocation });
}

struct error *statistics_collect(struct query *query, struct statistics *statistics)
{
	*statistics = (struct statistics){ 0 };
	const struct catalog *catalog = query_catalog(query);
	stack_id stack_count = catalog_count(catalog, TABLE_STACKS);
	AUTO_FREE uint64_t *stack_counts = NEW_ARRAY(uint64_t, stack_count);
	AUTO_FREE bool *seen_threads = NEW_ARRAY(bool, catalog_count(catalog, TABLE_THREADS));
	struct counting counting = { statistics, catalog, query_session(query), stack_counts, seen_threads, false };
	struct visitor visitor = { .context = &counting,
		                   .time = on_time,
		                   .sample = on_sample,
		                   .event = on_event,
		                   .span_begin = on_span,
		                   .async_begin = on_span,
		                   .mark = on_mark,
		                   .counter = on_counter };
	TRY(query_run(query, &visitor));
	TRY(count_allocations(query, &counting));
	count_threads(&counting);
	count_modules(&counting, stack_count);
	return NULL;
}

void statistics_deinit(struct statistics *statistics)
{
	arrfree(statistics->modules);
}
