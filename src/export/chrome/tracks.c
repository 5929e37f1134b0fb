#include "export/chrome/tracks.h"

#include "base/text.h"
#include "export/names.h"

/* A track's name lists at most this many names. If there are more, it lists the first ones and the last. */
#define LISTED_NAME_LIMIT 4

struct thread_lifetime {
	thread_id id;
	const struct thread *row;
	/* The time that the thread's events cover. Both are 0 if it has no events, or if they were not read. */
	uint64_t start_ns;
	uint64_t end_ns;
};

static bool have_same_ids(const struct thread_lifetime *left, const struct thread_lifetime *right)
{
	return left->row->pid == right->row->pid && left->row->tid == right->row->tid;
}

static int compare_lifetimes(const void *left_lifetime, const void *right_lifetime)
{
	const struct thread_lifetime *left = left_lifetime, *right = right_lifetime;
	return COMPARE(left->row->pid, right->row->pid) ?: COMPARE(left->row->tid, right->row->tid) ?:
	       COMPARE(left->row->start_time, right->row->start_time);
}

static void measure_lifetimes(struct recording *recording, ARRAY(struct thread_lifetime) lifetimes)
{
	AUTO_FREE uint32_t *positions = NEW_ARRAY(uint32_t, arrlenu(lifetimes) + 1);
	FOR_EACH(lifetime, lifetimes)
		positions[lifetime->id] = (uint32_t)(lifetime - lifetimes);
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	for (const struct event *event; (event = event_stream_next(stream));) {
		/* At an exec, these two can be dated after the first events of the new program. */
		if (event->kind == EVENT_THREAD_EXIT || event->kind == EVENT_SPAN_GAP)
			continue;
		struct thread_lifetime *lifetime = &lifetimes[positions[event->thread]];
		if (!lifetime->end_ns)
			lifetime->start_ns = event->time_ns -
			                     (event->kind == EVENT_WAIT ? MIN(event->duration_ns, event->time_ns) : 0);
		lifetime->end_ns = event->time_ns;
	}
}

/* The threads of the catalog, ordered by pid, tid and start. The caller frees the array. */
static ARRAY(struct thread_lifetime) list_lifetimes(struct recording *recording)
{
	const struct catalog *catalog = recording_catalog(recording);
	ARRAY(struct thread_lifetime) lifetimes = NULL;
	for (thread_id id = 1; id < catalog_count(catalog, TABLE_THREADS); id++)
		arrput(lifetimes, ((struct thread_lifetime){ .id = id, .row = catalog_thread(catalog, id) }));
	ARRAY_SORT(lifetimes, compare_lifetimes);
	bool shares_ids = false;
	for (size_t i = 1; i < arrlenu(lifetimes); i++)
		shares_ids |= have_same_ids(&lifetimes[i - 1], &lifetimes[i]);
	if (shares_ids)
		measure_lifetimes(recording, lifetimes);
	return lifetimes;
}

static char *join_names(const struct catalog *catalog, ARRAY(const string_id) names)
{
	char *text;
	size_t length, count = arrlenu(names);
	FILE *out = open_memstream(&text, &length);
	for (size_t i = 0; i < count; i++) {
		if (i + 1 < LISTED_NAME_LIMIT || i + 1 == count)
			fprintf(out, "%s%s", i ? " → " : "", catalog_string(catalog, names[i]));
		else if (i + 1 == LISTED_NAME_LIMIT)
			fputs(" → …", out);
	}
	fclose(out);
	return text;
}

static void add_separate_track(struct chrome_tracks *tracks, const struct catalog *catalog,
                               const struct thread_lifetime *thread)
{
	/* The made-up tid lies above those of all stack tracks, and leaves room for this track's own stack track. */
	uint64_t index = arrlenu(tracks->all);
	struct chrome_track track = {
		.pid = thread->row->pid,
		.tid = 2 * STACK_TRACK_OFFSET * (1 + index / STACK_TRACK_OFFSET) + index % STACK_TRACK_OFFSET,
		.name = format_string("%s (tid %u)", catalog_thread_name(catalog, thread->id), thread->row->tid),
	};
	tracks->of_thread[thread->id] = (uint32_t)index;
	arrput(tracks->all, track);
}

/* Adds the tracks for `count` threads that have the same pid and tid. */
static void add_tracks(struct chrome_tracks *tracks, const struct catalog *catalog,
                       const struct thread_lifetime *threads, size_t count)
{
	uint32_t shared = (uint32_t)arrlenu(tracks->all);
	const struct thread *row = threads->row;
	arrput(tracks->all, ((struct chrome_track){ row->pid, row->tid, NULL, row->pid == row->tid }));
	AUTO_ARRAY(string_id) names = NULL;
	uint64_t busy_until_ns = 0;
	for (const struct thread_lifetime *thread = threads; thread < threads + count; thread++) {
		if (thread->end_ns && thread->start_ns < busy_until_ns) {
			add_separate_track(tracks, catalog, thread);
			continue;
		}
		tracks->of_thread[thread->id] = shared;
		busy_until_ns = MAX(busy_until_ns, thread->end_ns);
		if (!names || arrlast(names) != thread->row->name)
			arrput(names, thread->row->name);
	}
	tracks->all[shared].name =
		thread_is_goroutine(row) ? export_thread_name(catalog, threads->id) : join_names(catalog, names);
}

struct chrome_tracks chrome_tracks_assign(struct recording *recording)
{
	AUTO_ARRAY(struct thread_lifetime) lifetimes = list_lifetimes(recording);
	struct chrome_tracks tracks = { .of_thread = NEW_ARRAY(uint32_t, arrlenu(lifetimes) + 1) };
	for (size_t first = 0, end = 0; first < arrlenu(lifetimes); first = end) {
		while (end < arrlenu(lifetimes) && have_same_ids(&lifetimes[first], &lifetimes[end]))
			end++;
		add_tracks(&tracks, recording_catalog(recording), &lifetimes[first], end - first);
	}
	return tracks;
}

void chrome_tracks_deinit(struct chrome_tracks *tracks)
{
	FOR_EACH(track, tracks->all)
		free(track->name);
	arrfree(tracks->all);
	free(tracks->of_thread);
}
