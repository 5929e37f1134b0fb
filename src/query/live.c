#include "query/live.h"

#include "base/map.h"

struct block {
	uint64_t pid;
	uint64_t address;
};

struct live_entry {
	struct block key;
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
		struct block block = { catalog_thread(catalog, event->thread)->pid, event->id };
		/* An address that is handed out again was freed, whether or not that was seen. */
		if (event->kind == EVENT_ALLOCATE) {
			map_put(set->ordinals, block, ordinal);
			ordinal++;
		} else if (event->kind == EVENT_FREE && set->ordinals) {
			map_remove(set->ordinals, block);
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
	struct block block = { pid, address };
	const struct live_entry *entry = map_find(set->ordinals, block);
	return entry && entry->value == ordinal;
}
