#include "export/speedscope/evented.h"

#include "base/array.h"
#include "export/stacks.h"

/* The state of writing the events of one profile. */
struct event_writer {
	struct speedscope_writer *writer;
	/* The time of the last event written. The next event must not be earlier. */
	uint64_t time_ns;
	/* The stack that is open on top of the spans, and the time up to which that stack is known to last. */
	uint32_t node;
	uint64_t node_end_ns;
};

static void write_event(struct event_writer *events, bool opens, uint32_t frame, uint64_t time_ns)
{
	struct json *json = events->writer->json;
	events->time_ns = MAX(events->time_ns, time_ns);
	json_begin_object(json, NULL);
	json_string(json, "type", opens ? "O" : "C");
	json_unsigned(json, "frame", frame);
	json_unsigned(json, "at", speedscope_time(events->writer, events->time_ns));
	json_end_object(json);
}

static void change_stack(struct event_writer *events, uint32_t node, uint64_t time_ns)
{
	struct speedscope_writer *writer = events->writer;
	const struct call_tree *tree = writer->tracks->tree;
	uint32_t shared = common_ancestor(tree, events->node, node);
	for (; events->node != shared; events->node = call_tree_node(tree, events->node)->parent)
		write_event(events, false, speedscope_node_frame(writer, events->node), time_ns);
	path_below(tree, shared, node, &writer->path);
	FOR_EACH(step, writer->path)
		write_event(events, true, speedscope_node_frame(writer, *step), time_ns);
	events->node = node;
}

/* Whether `sample` is a CPU sample that starts so soon after `time_ns` that the gap is only timer jitter. */
static bool follows_closely(const struct merged_sample *sample, uint64_t time_ns)
{
	return !sample->is_wait && sample->start_ns <= time_ns + sample->weight / 2;
}

static void draw_sample(struct event_writer *events, const struct merged_sample *sample, uint64_t limit_ns)
{
	/*
	 * The width is the sample's weight, not the whole time range of its slices. It is positioned to end with the
	 * representative slice, or as soon after that as the range allows.
	 */
	uint64_t width_ns = MIN(sample->weight, sample->end_ns - sample->start_ns);
	uint64_t end_ns = MAX(sample->time_ns, sample->start_ns + width_ns);
	uint64_t start_ns = MAX(end_ns - width_ns, events->node_end_ns);
	if (events->node && follows_closely(sample, events->node_end_ns))
		start_ns = events->node_end_ns;
	end_ns = MIN(end_ns, limit_ns);
	if (start_ns >= end_ns)
		return;

	if (start_ns > events->node_end_ns)
		change_stack(events, CALL_TREE_ROOT, events->node_end_ns);
	change_stack(events, speedscope_limit_depth(events->writer, sample->node), start_ns);
	events->node_end_ns = end_ns;
}

/*
 * Draws the samples from index `next` on that were taken up to `limit_ns`, and closes their frames. Returns the index
 * of the first sample after `limit_ns`.
 */
static size_t draw_samples_until(struct event_writer *events, ARRAY(const struct merged_sample) samples, size_t next,
                                 uint64_t limit_ns)
{
	for (; next < arrlenu(samples) && samples[next].time_ns <= limit_ns; next++)
		draw_sample(events, &samples[next], limit_ns);

	/* If the thread kept running across `limit_ns`, extend its last sample up to that time, as the best guess. */
	if (events->node && next < arrlenu(samples) && !samples[next - 1].is_wait &&
	    follows_closely(&samples[next], events->node_end_ns))
		events->node_end_ns = limit_ns;
	change_stack(events, CALL_TREE_ROOT, events->node_end_ns);
	events->node_end_ns = limit_ns;
	return next;
}

void write_evented_profile(struct speedscope_writer *writer, const char *name, const struct span_edges *edges,
                           const struct sample_list *timeline)
{
	struct json *json = writer->json;
	ARRAY(const struct merged_sample) samples = timeline ? timeline->samples : NULL;
	struct event_writer events = { .writer = writer, .node_end_ns = writer->window.start_ns };
	json_begin_object(json, NULL);
	json_string(json, "type", "evented");
	json_string(json, "name", name);
	json_string(json, "unit", "nanoseconds");
	json_begin_array(json, "events");
	size_t next = 0;
	FOR_EACH(edge, edges->all) {
		next = draw_samples_until(&events, samples, next, edge->time_ns);
		write_event(&events, edge->opens, speedscope_edge_frame(writer, edge), edge->time_ns);
	}
	draw_samples_until(&events, samples, next, writer->window.end_ns);
	json_end_array(json);
	json_unsigned(json, "startValue", 0);
	json_unsigned(json, "endValue", speedscope_time(writer, MAX(events.time_ns, writer->window.end_ns)));
	json_end_object(json);
}
