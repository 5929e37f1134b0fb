#include "query/live.h"

#include "base/map.h"

struct allocation_key {
	uint64_t pid;
	uint64_t address;
};

struct live_entry {
	struct allocation_key key;
	uint64_t value;
};

struct live_set {
	MAP(struct live_entry) ordinals;
};

struct live_set *live_set_at(struct recording *recording, uint64_t time_ns)
{
	const struct catalog *catalog = recording_catalog(recording);
	uint64_t start_ns = recording_session(recording)->start_ns;
	struct live_set *set = NEW(struct live_set);
	uint64_t ordinal = 0;

	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	for (const struct event *event; (event = event_stream_next(stream)) && event->time_ns - start_ns <= time_ns;) {
		struct allocation_key key = { catalog_thread(catalog, event->thread)->pid, event->id };
		/*
		 * If an address is allocated again, its earlier allocation must have been freed, even if that was not
		 * recorded.
		 */
		if (event->kind == EVENT_ALLOCATE) {
			map_put(set->ordinals, key, ordinal);
			ordinal++;
		} else if (event->kind == EVENT_FREE && set->ordinals) {
			map_remove(set->ordinals, key);
		}
	}
	return set;
}

void live_set_free(struct live_set *set)
{
	if (set)
		map_free(set->ordinals);
	free(set);
}

bool live_set_has(struct live_set *set, uint32_t pid, uint64_t address, uint64_t ordinal)
{
	struct allocation_key key = { pid, address };
	const struct live_entry *entry = map_find(set->ordinals, key);
	return entry && entry->value == ordinal;
}
