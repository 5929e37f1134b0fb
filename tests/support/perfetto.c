#include "tests/support/perfetto.h"

#include <inttypes.h>
#include <math.h>

#include "base/map.h"

#define PERFETTO_DEPTH_LIMIT 512
#define STACK_TID_BIT (1 << 22)

/* The end of a slice whose `e` event has not come yet. */
#define STILL_OPEN INT64_MAX

struct sorted_event {
	yajl_val json;
	char phase;
	int64_t time_ns;
	/* 0 except for an `X` event. */
	int64_t duration_ns;
	size_t position;
};

struct imported_track {
	const char *key;
	/* The indexes of the open slices, outermost first. */
	ARRAY(size_t) open;
};

struct imported_text {
	const char *key;
	const char *value;
};

struct imported_clock {
	const char *key;
	int64_t value;
};

struct begun_flow {
	const char *key;
	size_t slice;
	bool has_ended;
};

struct importer {
	struct imported_trace trace;
	MAP(struct imported_track) tracks;
	/* The names of processes and threads, and the paths of the profiles' nodes. */
	MAP(struct imported_text) texts;
	/* The time of each profile's latest sample, in microseconds. */
	MAP(struct imported_clock) clocks;
	MAP(struct begun_flow) flows;
};

static int64_t nanoseconds_at(yajl_val event, const char *key)
{
	return llround(json_number_at(event, key) * 1000);
}

static const char *join_path(const char *parent, const char *name)
{
	return parent ? text_of("%s;%s", parent, name) : name;
}

static const char *node_path(struct importer *importer, const char *profile, int64_t id)
{
	const char *path = map_get(importer->texts, text_of("%s node %" PRId64, profile, id));
	assert_non_null(path);
	return path;
}

static void define_once(struct importer *importer, const char *key, const char *text)
{
	if (map_contains(importer->texts, key))
		fail_msg("%s is both %s and %s", key, map_get(importer->texts, key), text);
	map_put(importer->texts, key, text);
}

/* Perfetto reads `P` events in the order of the file, before it sorts. */
static void import_profile_event(struct importer *importer, yajl_val event)
{
	if (!json_lookup(event, "id"))
		return;
	int64_t pid = json_integer_at(event, "pid");
	const char *profile = text_of("%" PRId64 " %s", pid, json_text_at(event, "id"));
	yajl_val data = json_at(event, "args.data");
	if (json_lookup(data, "startTime")) {
		map_put(importer->clocks, profile, json_integer_at(data, "startTime"));
		return;
	}
	assert_true(map_contains(importer->clocks, profile));
	if (json_lookup(data, "cpuProfile.nodes")) {
		JSON_FOR_EACH(node, data, "cpuProfile.nodes") {
			const char *parent = json_lookup(node, "parent")
			                             ? node_path(importer, profile, json_integer_at(node, "parent"))
			                             : NULL;
			define_once(importer, text_of("%s node %" PRId64, profile, json_integer_at(node, "id")),
			            join_path(parent, json_text_at(node, "callFrame.functionName")));
		}
	}
	assert_int_equal(json_length_at(data, "cpuProfile.samples"), json_length_at(data, "timeDeltas"));
	JSON_FOR_EACH(node, data, "cpuProfile.samples") {
		int64_t *time_us = &map_find_or_add(importer->clocks, profile)->value;
		*time_us += json_integer_at(json_item(json_at(data, "timeDeltas"), node_index), "");
		struct imported_sample sample = { pid, json_integer_at(event, "tid"), *time_us * 1000,
			                          node_path(importer, profile, json_integer_at(node, "")) };
		arrput(importer->trace.samples, sample);
	}
}

static void import_name(struct importer *importer, yajl_val event)
{
	const char *kind = json_text_at(event, "name");
	if (strcmp(kind, "process_name") == 0 || strcmp(kind, "thread_name") == 0)
		define_once(importer,
		            text_of("%s %" PRId64 " %" PRId64, kind, json_integer_at(event, "pid"),
		                    *kind == 't' ? json_integer_at(event, "tid") : 0),
		            json_text_at(event, "args.name"));
}

static int compare_events(const void *left_event, const void *right_event)
{
	const struct sorted_event *left = left_event, *right = right_event;
	return COMPARE(left->time_ns, right->time_ns) ?: COMPARE(right->duration_ns, left->duration_ns) ?:
	       COMPARE(left->position, right->position);
}

/* A slice covers its start but not its end. Only two slices of no length nest at the same time. */
static void close_ended_slices(struct importer *importer, struct imported_track *track,
                               const struct imported_slice *next)
{
	while (arrlen(track->open)) {
		const struct imported_slice *top = &importer->trace.slices[arrlast(track->open)];
		bool are_instants = top->start_ns == top->end_ns && next->start_ns == next->end_ns;
		if (top->end_ns > next->start_ns || (top->end_ns == next->start_ns && are_instants))
			return;
		(void)arrpop(track->open);
	}
}

static void import_slice(struct importer *importer, const struct sorted_event *event)
{
	bool is_async = event->phase == 'b' || event->phase == 'e';
	struct imported_slice slice = {
		.pid = json_integer_at(event->json, "pid"),
		.tid = is_async ? 0 : json_integer_at(event->json, "tid"),
		.category = json_text_at(event->json, "cat"),
		.start_ns = event->time_ns,
		.end_ns = is_async ? STILL_OPEN : event->time_ns + event->duration_ns,
	};
	/* An `id` takes precedence over `id2`, and makes the track global. */
	assert_null(json_lookup(event->json, "id"));
	const char *key = text_of("%" PRId64 " %" PRId64 " %s", slice.pid, slice.tid,
	                          is_async ? json_text_at(event->json, "id2.local") : "");
	struct imported_track *track = map_find_or_add(importer->tracks, key);
	close_ended_slices(importer, track, &slice);
	struct imported_slice *parent = arrlen(track->open) ? &importer->trace.slices[arrlast(track->open)] : NULL;
	if (event->phase == 'e') {
		assert_non_null(parent);
		importer->trace.slices[arrpop(track->open)].end_ns = event->time_ns;
		return;
	}
	slice.path = join_path(parent ? parent->path : NULL, json_text_at(event->json, "name"));
	slice.depth = arrlenu(track->open);
	if (parent && slice.end_ns > parent->end_ns)
		fail_msg("%s ends after its parent, at %" PRId64 " ns on track %s", slice.path, slice.end_ns, key);
	assert_true(slice.depth < PERFETTO_DEPTH_LIMIT);
	arrput(track->open, arrlenu(importer->trace.slices));
	arrput(importer->trace.slices, slice);
}

/* A flow event binds to the slice that was last opened on its track. Perfetto does not check that it is still open. */
static void import_flow(struct importer *importer, const struct sorted_event *event)
{
	yajl_val json = event->json;
	const struct imported_track *track =
		map_find(importer->tracks, text_of("%" PRId64 " %" PRId64 " ", json_integer_at(json, "pid"),
	                                           json_integer_at(json, "tid")));
	assert_true(track && arrlen(track->open));
	size_t slice = arrlast(track->open);
	assert_true(importer->trace.slices[slice].end_ns >= event->time_ns);
	const char *key = text_of("%" PRId64 " %s %s", json_integer_at(json, "id"), json_text_at(json, "cat"),
	                          json_text_at(json, "name"));
	struct begun_flow *begun = map_find(importer->flows, key);
	if (event->phase == 's') {
		assert_null(begun);
		map_put_entry(importer->flows, (struct begun_flow){ key, slice, false });
		return;
	}
	assert_non_null(begun);
	assert_string_equal(json_text_at(json, "bp"), "e");
	begun->has_ended = true;
	arrput(importer->trace.flows, ((struct imported_flow){ begun->slice, slice }));
}

struct imported_trace perfetto_import(yajl_val trace)
{
	struct importer importer = { 0 };
	AUTO_ARRAY(struct sorted_event) events = NULL;
	JSON_FOR_EACH(event, trace, "traceEvents") {
		char phase = *json_text_at(event, "ph");
		if (phase == 'P')
			import_profile_event(&importer, event);
		else if (phase == 'M')
			import_name(&importer, event);
		else if (phase != 'C')
			arrput(events,
			       ((struct sorted_event){ event, phase, nanoseconds_at(event, "ts"),
			                               phase == 'X' ? nanoseconds_at(event, "dur") : 0, event_index }));
	}
	ARRAY_SORT(events, compare_events);
	FOR_EACH(event, events)
		(event->phase == 's' || event->phase == 'f' ? import_flow : import_slice)(&importer, event);
	FOR_EACH(flow, importer.flows)
		assert_true(flow->has_ended);
	FOR_EACH(slice, importer.trace.slices)
		assert_true(slice->end_ns != STILL_OPEN);

	FOR_EACH(track, importer.tracks)
		arrfree(track->open);
	map_free(importer.tracks);
	map_free(importer.texts);
	map_free(importer.clocks);
	map_free(importer.flows);
	static ARRAY(struct imported_trace) kept;
	arrput(kept, importer.trace);
	return arrlast(kept);
}

const struct imported_slice *imported_slice_at(const struct imported_trace *trace, const char *category, int64_t tid,
                                               int64_t time_ns)
{
	const struct imported_slice *found = NULL;
	FOR_EACH(slice, trace->slices) {
		if ((slice->tid & ~STACK_TID_BIT) == tid && slice->start_ns <= time_ns && time_ns < slice->end_ns &&
		    strcmp(slice->category, category) == 0)
			found = slice;
	}
	return found;
}
