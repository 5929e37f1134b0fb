#include "query/goroutines/goroutines.h"

#include <string.h>

#include "base/map.h"
#include "query/placeholder.h"
#include "recording/stream.h"

struct goroutine_row {
	struct goroutine_identity {
		uint64_t pid;
		uint64_t id;
	} key;
	thread_id value;
};

struct process_with_waits {
	uint32_t key;
};

struct goroutines {
	MAP(struct goroutine_row) rows;
	MAP(struct process_with_waits) probed;
	stack_id not_running_stack;
};

/* A goroutine that an event names, and a thread of its process. */
struct named_goroutine {
	struct goroutine_identity key;
	thread_id thread;
	bool needs_row;
};

static thread_id add_row(struct catalog *catalog, const struct named_goroutine *named)
{
	struct thread carrier = *catalog_thread(catalog, named->thread);
	thread_id row = catalog_add_thread(
		catalog, (struct thread){ .pid = carrier.pid,
	                                  .tid = GOROUTINE_TID_BASE + (uint32_t)(named->key.id % GOROUTINE_TID_BASE),
	                                  .start_time = carrier.start_time });
	catalog_set_thread_name(catalog, row, catalog_add_string(catalog, GOROUTINE_THREAD_NAME));
	catalog_set_thread_command_line(catalog, row, carrier.command_line);
	return row;
}

static void note_goroutine(MAP(struct named_goroutine) *all, struct goroutine_identity key, const struct event *event)
{
	struct named_goroutine *named = key.id ? map_find_or_add(*all, key) : NULL;
	if (!named)
		return;
	named->thread = named->thread ?: event->thread;
	named->needs_row |= event_needs_goroutine(event);
}

struct goroutines *goroutines_find(struct recording *recording)
{
	if (!(recording_session(recording)->features & FEATURE_GOROUTINES))
		return NULL;
	struct catalog *catalog = recording_catalog(recording);
	struct goroutines *goroutines = NEW(struct goroutines);
	MAP(struct named_goroutine) all = NULL;
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	for (const struct event *event; (event = event_stream_next(stream));) {
		uint32_t pid = catalog_thread(catalog, event->thread)->pid;
		note_goroutine(&all, (struct goroutine_identity){ pid, event->goroutine }, event);
		note_goroutine(&all, (struct goroutine_identity){ pid, event->peer_goroutine }, event);
		if (event->kind == EVENT_GOROUTINE_WAIT)
			map_find_or_add(goroutines->probed, pid);
	}
	FOR_EACH(named, all)
		if (named->needs_row || goroutines_have_waits(goroutines, (uint32_t)named->key.pid))
			map_put(goroutines->rows, named->key, add_row(catalog, named));
	map_free(all);
	goroutines->not_running_stack = add_placeholder(catalog, 0, NOT_RUNNING_FRAME_NAME);
	return goroutines;
}

void goroutines_free(struct goroutines *goroutines)
{
	if (!goroutines)
		return;
	map_free(goroutines->rows);
	map_free(goroutines->probed);
	free(goroutines);
}

thread_id goroutines_row(const struct goroutines *goroutines, uint32_t pid, uint64_t id)
{
	struct goroutine_identity key = { pid, id };
	return id ? map_get(goroutines->rows, key) : 0;
}

bool goroutines_have_waits(const struct goroutines *goroutines, uint32_t pid)
{
	return map_contains(goroutines->probed, pid);
}

bool goroutines_include_any(const struct goroutines *goroutines, const bool *threads)
{
	FOR_EACH(row, goroutines->rows)
		if (threads[row->value])
			return true;
	return false;
}

bool goroutines_have_wrapped_ids(const struct goroutines *goroutines)
{
	FOR_EACH(row, goroutines->rows)
		if (row->key.id >= GOROUTINE_TID_BASE)
			return true;
	return false;
}

stack_id goroutines_not_running_stack(const struct goroutines *goroutines)
{
	return goroutines->not_running_stack;
}

bool catalog_has_go_code(const struct catalog *catalog)
{
	for (function_id id = 1; id < catalog_count(catalog, TABLE_FUNCTIONS); id++) {
		const char *name = catalog_string(catalog, catalog_function(catalog, id)->name);
		if (!strcmp(name, "runtime.goexit") || !strcmp(name, "runtime.mstart"))
			return true;
	}
	return false;
}
