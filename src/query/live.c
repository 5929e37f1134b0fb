#include "query/live.h"

#include "base/map.h"

/* Each exec adds 1 ns to a thread's start time. A pid cannot be reused as soon as this after a process has started. */
#define EXEC_COUNT_LIMIT 10000

struct allocation_key {
	uint64_t process;
	uint64_t address;
};

struct live_entry {
	struct allocation_key key;
	uint64_t value;
};

struct live_set {
	/* A bit for each allocation, by its ordinal. */
	ARRAY(uint64_t) bits;
};

struct sorted_thread {
	struct thread thread;
	thread_id id;
};

static int compare_threads(const void *left, const void *right)
{
	const struct thread *a = left, *b = right;
	return a->pid != b->pid ? COMPARE(a->pid, b->pid) : COMPARE(a->start_time, b->start_time);
}

/*
 * Returns a number for the process of each thread, indexed by thread id. When a pid has been reused, each main thread
 * begins another process. The caller frees the array.
 */
static uint32_t *number_processes(const struct catalog *catalog)
{
	uint32_t count = catalog_count(catalog, TABLE_THREADS);
	AUTO_FREE struct sorted_thread *threads = NEW_ARRAY(struct sorted_thread, count);
	for (thread_id id = 0; id < count; id++)
		threads[id] = (struct sorted_thread){ *catalog_thread(catalog, id), id };
	qsort(threads, count, sizeof(*threads), compare_threads);
	uint32_t *numbers = NEW_ARRAY(uint32_t, count);
	for (uint32_t i = 0, first = 0; i < count; i++) {
		const struct thread *thread = &threads[i].thread, *oldest = &threads[first].thread;
		if (thread->pid != oldest->pid ||
		    (thread->tid == thread->pid && thread->start_time - oldest->start_time > EXEC_COUNT_LIMIT))
			first = i;
		numbers[threads[i].id] = first;
	}
	return numbers;
}

struct live_set *live_set_at(struct recording *recording, uint64_t time_ns)
{
	uint64_t start_ns = recording_session(recording)->start_ns;
	AUTO_FREE uint32_t *processes = number_processes(recording_catalog(recording));
	MAP(struct live_entry) ordinals = NULL;
	struct live_set *set = NEW(struct live_set);
	uint64_t ordinal = 0;

	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	for (const struct event *event; (event = event_stream_next(stream)) && event->time_ns - start_ns <= time_ns;) {
		struct allocation_key key = { processes[event->thread], event->id };
		/*
		 * If an address is allocated again, its earlier allocation must have been freed, even if that was not
		 * recorded.
		 */
		if (event->kind == EVENT_ALLOCATE) {
			if (ordinal % 64 == 0)
				arrput(set->bits, 0);
			map_put(ordinals, key, ordinal);
			ordinal++;
		} else if (event->kind == EVENT_FREE && ordinals) {
			map_remove(ordinals, key);
		}
	}
	FOR_EACH(entry, ordinals)
		set->bits[entry->value / 64] |= UINT64_C(1) << entry->value % 64;
	map_free(ordinals);
	return set;
}

void live_set_free(struct live_set *set)
{
	if (set)
		arrfree(set->bits);
	free(set);
}

bool live_set_contains(const struct live_set *set, uint64_t ordinal)
{
	return ordinal / 64 < arrlenu(set->bits) && set->bits[ordinal / 64] >> ordinal % 64 & 1;
}
