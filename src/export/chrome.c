/*
 * Exports Trace Event JSON, for Perfetto and chrome://tracing. Events are written while the query runs, and none are
 * merged or dropped. Not every viewer shows sample events, so each thread also gets a second track, on which its stacks
 * and waits are drawn as a flame chart.
 */
#include <inttypes.h>
#include <math.h>

#include "base/array.h"
#include "base/json.h"
#include "base/units.h"
#include "export/lanes.h"
#include "export/names.h"
#include "export/request.h"
#include "export/stacks.h"
#include "recording/reader.h"

/* A thread's stack track has the thread's tid plus this offset as its tid. No real tid is this high. */
#define STACK_TRACK_OFFSET (UINT64_C(1) << 22)

/* This many events take about a gigabyte, which is the most that a browser can load. */
#define EVENT_COUNT_TO_WARN 10000000

/* The state of one thread's stack track. */
struct stack_chart {
	/* Whether any event of the thread was written, on either of its tracks. */
	bool has_events;
	bool has_stacks;
	/* The stack whose frames are still open, the start time of each of those frames, and their end so far. */
	uint32_t node;
	ARRAY(uint64_t) starts_ns;
	uint64_t end_ns;
};

struct chrome_trace {
	struct json *json;
	struct catalog *catalog;
	const struct profile *profile;
	struct call_tree *tree;
	struct lanes *lanes;
	/* Indexed by thread id. */
	struct stack_chart *charts;
	uint64_t event_count;
	bool has_samples;
};

static void begin_event(struct chrome_trace *trace, const char *phase, const char *name, thread_id thread,
                        uint64_t tid_offset)
{
	const struct thread *row = catalog_thread(trace->catalog, thread);
	json_begin_object(trace->json, NULL);
	json_string(trace->json, "ph", phase);
	json_string(trace->json, "name", name);
	json_unsigned(trace->json, "pid", row->pid);
	json_unsigned(trace->json, "tid", row->tid + tid_offset);
	trace->charts[thread].has_events = true;
	trace->event_count++;
}

static void write_time(struct chrome_trace *trace, const char *category, uint64_t time_ns)
{
	json_string(trace->json, "cat", category);
	json_thousandths(trace->json, "ts", time_ns);
}

static void end_event_and_arguments(struct chrome_trace *trace)
{
	json_end_object(trace->json);
	json_end_object(trace->json);
}

static void write_span_arguments(struct chrome_trace *trace, const struct span *span)
{
	if (span->tag)
		json_string(trace->json, "tag", span->tag);
	if (span->flags & SPAN_UNFINISHED)
		json_bool(trace->json, "unfinished", true);
	if (span->flags & SPAN_CLIPPED)
		json_bool(trace->json, "clipped", true);
}

static void write_span(void *context, struct span *span)
{
	struct chrome_trace *trace = context;
	begin_event(trace, "X", catalog_string(trace->catalog, span->name), span->thread, 0);
	write_time(trace, "span", span->start_ns);
	json_thousandths(trace->json, "dur", span->end_ns - span->start_ns);
	json_begin_object(trace->json, "args");
	write_span_arguments(trace, span);
	end_event_and_arguments(trace);
}

/*
 * Viewers draw the events that share an id on one row, so the event's id is that of the lane. The id that the
 * application gave the span is written as an argument.
 */
static void write_async(struct chrome_trace *trace, const struct span *span, uint32_t lane, bool begins)
{
	char text[24];
	begin_event(trace, begins ? "b" : "e", catalog_string(trace->catalog, span->name), span->thread, 0);
	write_time(trace, "async", begins ? span->start_ns : span->end_ns);
	snprintf(text, sizeof(text), "0x%" PRIx32, lane + 1);
	json_string(trace->json, "id", text);
	json_begin_object(trace->json, "args");
	if (begins) {
		snprintf(text, sizeof(text), "%" PRIu64, span->id);
		json_string(trace->json, "id", text);
	}
	write_span_arguments(trace, span);
	end_event_and_arguments(trace);
}

static void begin_async(void *context, struct span *span)
{
	struct chrome_trace *trace = context;
	write_async(trace, span, lanes_enter(trace->lanes, span, catalog_thread(trace->catalog, span->thread)->pid),
	            true);
}

static void end_async(void *context, struct span *span)
{
	struct chrome_trace *trace = context;
	write_async(trace, span, lanes_leave(trace->lanes, span), false);
}

static const char *instant_name(const struct chrome_trace *trace, const struct instant *instant)
{
	return catalog_string(trace->catalog, catalog_site(trace->catalog, instant->site)->name);
}

static void write_mark(void *context, const struct instant *mark)
{
	struct chrome_trace *trace = context;
	begin_event(trace, "i", instant_name(trace, mark), mark->thread, 0);
	write_time(trace, "mark", mark->time_ns);
	json_string(trace->json, "s", "t");
	json_end_object(trace->json);
}

static void write_counter(void *context, const struct instant *counter)
{
	struct chrome_trace *trace = context;
	if (!isfinite(counter->value))
		return;
	begin_event(trace, "C", instant_name(trace, counter), counter->thread, 0);
	write_time(trace, "counter", counter->time_ns);
	json_begin_object(trace->json, "args");
	json_double(trace->json, "value", counter->value);
	end_event_and_arguments(trace);
}

static void write_sample(void *context, const struct profile_slice *slice)
{
	struct chrome_trace *trace = context;
	uint32_t node = call_tree_stack(trace->tree, CALL_TREE_ROOT, slice->stack);
	trace->has_samples = true;
	begin_event(trace, "P", trace->profile->name, slice->thread, 0);
	write_time(trace, "sample", slice->start_ns + slice->duration_ns);
	if (node)
		json_unsigned(trace->json, "sf", node);
	json_begin_object(trace->json, "args");
	json_unsigned(trace->json, measure_names[trace->profile->measure], slice->weight);
	end_event_and_arguments(trace);
}

/* Writes an event for each open frame below `ancestor`, innermost first. */
static void close_frames(struct chrome_trace *trace, thread_id thread, uint32_t ancestor)
{
	struct stack_chart *chart = &trace->charts[thread];
	while (chart->node != ancestor) {
		const struct call_node *node = call_tree_node(trace->tree, chart->node);
		uint64_t start_ns = arrpop(chart->starts_ns);
		begin_event(trace, "X", catalog_string(trace->catalog, node->name), thread, STACK_TRACK_OFFSET);
		write_time(trace, "stack", start_ns);
		json_thousandths(trace->json, "dur", chart->end_ns - start_ns);
		json_end_object(trace->json);
		chart->node = node->parent;
	}
}

static void draw_stack(void *context, const struct profile_slice *slice)
{
	struct chrome_trace *trace = context;
	struct stack_chart *chart = &trace->charts[slice->thread];
	uint64_t start_ns = MAX(slice->start_ns, chart->end_ns);
	uint64_t end_ns = slice->start_ns + slice->duration_ns;
	if (start_ns >= end_ns)
		return;
	/* A gap of up to half a sample is timer jitter, so the previous stack is extended to fill it. */
	if (chart->node && slice->activity == ACTIVITY_CPU && start_ns <= chart->end_ns + slice->weight / 2)
		chart->end_ns = start_ns;

	uint32_t node = slice_node(trace->tree, trace->catalog, CALL_TREE_ROOT, slice);
	close_frames(trace, slice->thread,
	             start_ns > chart->end_ns ? CALL_TREE_ROOT : common_ancestor(trace->tree, chart->node, node));
	while (arrlenu(chart->starts_ns) < call_tree_node(trace->tree, node)->depth)
		arrput(chart->starts_ns, start_ns);
	chart->node = node;
	chart->end_ns = end_ns;
	chart->has_stacks = true;
}

static void write_name(struct chrome_trace *trace, const char *key, thread_id thread, uint64_t tid_offset,
                       const char *name)
{
	begin_event(trace, "M", key, thread, tid_offset);
	json_begin_object(trace->json, "args");
	json_string(trace->json, "name", name);
	end_event_and_arguments(trace);
}

static void describe_track(struct chrome_trace *trace, thread_id thread, bool of_stacks)
{
	uint64_t tid_offset = of_stacks ? STACK_TRACK_OFFSET : 0;
	AUTO_FREE char *name =
		format_string("%s%s", catalog_thread_name(trace->catalog, thread), of_stacks ? " stacks" : "");
	write_name(trace, "thread_name", thread, tid_offset, name);
	begin_event(trace, "M", "thread_sort_index", thread, tid_offset);
	json_begin_object(trace->json, "args");
	json_unsigned(trace->json, "sort_index", UINT64_C(2) * catalog_thread(trace->catalog, thread)->tid + of_stacks);
	end_event_and_arguments(trace);
}

static void finish_threads(struct chrome_trace *trace)
{
	for (thread_id thread = 1; thread < catalog_count(trace->catalog, TABLE_THREADS); thread++) {
		struct stack_chart *chart = &trace->charts[thread];
		close_frames(trace, thread, CALL_TREE_ROOT);
		arrfree(chart->starts_ns);
		if (!chart->has_events)
			continue;
		const struct thread *row = catalog_thread(trace->catalog, thread);
		if (row->tid == row->pid)
			write_name(trace, "process_name", thread, 0, catalog_thread_name(trace->catalog, thread));
		describe_track(trace, thread, false);
		if (chart->has_stacks)
			describe_track(trace, thread, true);
	}
}

static void write_stack_frames(struct chrome_trace *trace)
{
	struct json *json = trace->json;
	char id[16];
	json_begin_object(json, "stackFrames");
	for (uint32_t index = 1; index < call_tree_count(trace->tree); index++) {
		const struct call_node *node = call_tree_node(trace->tree, index);
		module_id module = catalog_function(trace->catalog, node->function)->module;
		snprintf(id, sizeof(id), "%" PRIu32, index);
		json_begin_object(json, id);
		json_string(json, "name", catalog_string(trace->catalog, node->name));
		json_string(json, "category",
		            catalog_string(trace->catalog, catalog_module(trace->catalog, module)->path));
		if (node->parent) {
			snprintf(id, sizeof(id), "%" PRIu32, node->parent);
			json_string(json, "parent", id);
		}
		json_end_object(json);
	}
	json_end_object(json);
}

struct error *chrome_write(const struct export_request *request)
{
	struct catalog *catalog = recording_catalog(query_recording(request->query));
	struct chrome_trace trace = {
		.json = json_start(request->out, JSON_COMPACT),
		.catalog = catalog,
		.profile = query_profile(request->query),
		.tree = call_tree_create(catalog),
		.lanes = lanes_create(),
		.charts = NEW_ARRAY(struct stack_chart, catalog_count(catalog, TABLE_THREADS)),
	};
	struct visitor visitor = {
		.context = &trace,
		.surroundings = true,
		.slice = write_sample,
		.time = draw_stack,
		.span_end = write_span,
		.async_begin = begin_async,
		.async_end = end_async,
		.mark = write_mark,
		.counter = write_counter,
	};
	json_begin_object(trace.json, NULL);
	json_begin_array(trace.json, "traceEvents");
	struct error *error = query_run(request->query, &visitor);
	finish_threads(&trace);
	json_end_array(trace.json);
	write_stack_frames(&trace);
	json_string(trace.json, "displayTimeUnit", "ns");
	json_end_object(trace.json);
	json_finish(trace.json);

	if (!trace.has_samples)
		query_notice_empty_profile(request->query);
	if (trace.event_count > EVENT_COUNT_TO_WARN)
		query_notice(
			request->query,
			"the trace has %s events, which may be more than a browser loads (narrow it with --from and "
			"--to, or with --span and --pick)",
			format_count(trace.event_count).text);
	free(trace.charts);
	lanes_free(trace.lanes);
	call_tree_free(trace.tree);
	return error;
}
