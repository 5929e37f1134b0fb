#include "recording/stream.h"

#include "base/map.h"
#include "base/text.h"
#include "recording/definitions.h"
#include "recording/merge.h"

struct process_epoch {
	/* The pid. */
	uint32_t key;
	uint32_t value;
};

struct event_stream {
	struct recording *recording;
	struct merge *merge;
	struct event event;
	struct event gap;
	/* The last call returned `gap`, so the next call returns `event`. */
	bool is_event_held;
	/* Holds the text of `event`. */
	ARRAY(char) text;
	/*
	 * The epoch (see `struct event_chunk`) of the last span event of each thread, by thread id, and of each
	 * process.
	 */
	uint32_t *thread_epochs;
	MAP(struct process_epoch) process_epochs;
};

struct event_stream *event_stream_create(struct recording *recording)
{
	struct event_stream *stream = NEW(struct event_stream);
	stream->recording = recording;
	stream->merge = merge_create(recording, MERGE_MEMORY_LIMIT_BYTES);
	stream->thread_epochs = NEW_ARRAY(uint32_t, catalog_count(recording->catalog, TABLE_THREADS));
	return stream;
}

void event_stream_free(struct event_stream *stream)
{
	if (!stream)
		return;
	merge_free(stream->merge);
	arrfree(stream->text);
	free(stream->thread_epochs);
	map_free(stream->process_epochs);
	free(stream);
}

/* Whether events of this kind are paired with other events, so that missing events change their meaning. */
static bool is_paired(enum event_kind kind)
{
	return (kind >= EVENT_SPAN_BEGIN && kind <= EVENT_ASYNC_SUSPEND) || kind == EVENT_FRAME;
}

static void make_text_printable(struct event_stream *stream, struct event *event)
{
	size_t length = MIN(event->text_length, EVENT_TEXT_LIMIT);
	AUTO_FREE char *escaped = text_is_printable(event->text, length) ? NULL : text_printable(event->text, length);
	event->text_length = (uint32_t)(escaped ? strlen(escaped) : length);
	arrsetlen(stream->text, event->text_length + 1);
	*(char *)mempcpy(stream->text, escaped ?: event->text, event->text_length) = '\0';
	event->text = stream->text;
}

#define MERGED_ID(ids, id) merged_id(ids, arrlenu(ids), id)

static bool reject(struct event_stream *stream, const struct event_chunk *chunk)
{
	recording_warn(stream->recording, "%s is corrupt: events that refer to undefined ids are left out",
	               chunk->chunk->input->name);
	return false;
}

/* Validates an event, and translates its ids to the merged catalog's. Returns false if the event must be left out. */
static bool translate(struct event_stream *stream, const struct event_chunk *chunk, struct event *event)
{
	const struct recorded_segment *segment = chunk->segment;
	if (!event->kind || event->kind >= EVENT_KIND_END)
		return false;
	event->thread = MERGED_ID(segment->threads, event->thread);
	if (!event->thread) {
		if (!segment->lost_thread)
			return reject(stream, chunk);
		/* All lost threads share one placeholder, on which their spans would be paired with each other. */
		if (is_paired(event->kind))
			return false;
		event->thread = segment->lost_thread;
	}
	if (event->site) {
		event->site = MERGED_ID(segment->sites, event->site) ?: segment->lost_site;
		if (!event->site)
			return reject(stream, chunk);
	}
	if (event->stack && event->stack >= segment->first_moved_stack)
		event->stack = MERGED_ID(segment->stacks, event->stack) ?: STACK_TRUNCATED;
	if (event->peer)
		event->peer = MERGED_ID(segment->threads, event->peer);
	if (event->text)
		make_text_printable(stream, event);
	if (event->kind != EVENT_SAMPLE) {
		event->source = 0;
		return true;
	}
	if (event->source >= segment->summary.session.source_count)
		return reject(stream, chunk);
	event->source = segment->sources[event->source];
	return event->source != SOURCE_DROPPED;
}

/*
 * Records that a thread's span events have reached another epoch. Returns true if a gap is needed, because the thread
 * or its process had span events in an earlier epoch.
 */
static bool enter_epoch(struct event_stream *stream, thread_id thread, uint32_t epoch)
{
	uint32_t pid = catalog_thread(stream->recording->catalog, thread)->pid;
	uint32_t process_epoch = map_get(stream->process_epochs, pid);
	bool follows_missing_data = stream->thread_epochs[thread] || (process_epoch && process_epoch < epoch);
	stream->thread_epochs[thread] = epoch;
	map_put(stream->process_epochs, pid, MAX(process_epoch, epoch));
	return follows_missing_data;
}

const struct event *event_stream_next(struct event_stream *stream)
{
	struct event *event = &stream->event;
	if (stream->is_event_held) {
		stream->is_event_held = false;
		return event;
	}
	for (const struct event_chunk *chunk; (chunk = merge_next(stream->merge, event));) {
		if (!translate(stream, chunk, event))
			continue;
		if (!is_paired(event->kind) || stream->thread_epochs[event->thread] == chunk->epoch ||
		    !enter_epoch(stream, event->thread, chunk->epoch))
			return event;
		stream->gap =
			(struct event){ .time_ns = event->time_ns, .kind = EVENT_SPAN_GAP, .thread = event->thread };
		stream->is_event_held = true;
		return &stream->gap;
	}
	return NULL;
}
