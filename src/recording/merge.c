/*
 * A chunk holds runs of events, each in time order. One heap for each chunk merges its runs, and one more heap merges
 * the chunks. A chunk is decompressed only when the merge reaches its earliest time, and is freed after its last event.
 */
#include "recording/merge.h"

#include "base/array.h"
#include "recording/event_codec.h"

/*
 * A chunk with a few late events is needed at two or three separate times, and may be decompressed each time. If a
 * chunk is decompressed more than USUAL_UNPACKINGS times, then many chunks really do overlap, as with files from many
 * machines, and the memory limit is raised, up to MEMORY_CEILING_BYTES. After UNPACKING_LIMIT times, the rest of the
 * chunk is left out, because a forged file could otherwise take quadratic time.
 */
#define USUAL_UNPACKINGS 4
#define UNPACKING_LIMIT 64
#define MEMORY_CEILING_BYTES (1u << 30)

struct merge_heap_entry {
	uint64_t time_ns;
	/* Orders entries with equal times. In the heap of a chunk's runs, it is also the run's index. */
	uint32_t order;
	uint32_t chunk_index;
};

/* A run that is being read. The head of its next event has already been decoded. */
struct event_run {
	struct cursor cursor;
	struct run_state state;
	struct event_head head;
};

struct open_chunk {
	/* NULL while the chunk is not in memory. */
	uint8_t *plain;
	/* The times in these two arrays are on the segment's own clock. */
	ARRAY(struct event_run) runs;
	ARRAY(struct merge_heap_entry) heap;
	unsigned unpackings;
};

struct merge {
	struct recording *recording;
	/* Has the same indexes as `recording->event_chunks`. */
	struct open_chunk *chunks;
	ARRAY(struct merge_heap_entry) heap;
	/* The indexes of the chunks that have been decompressed since the last drop_all_chunks(). */
	ARRAY(uint32_t) held;
	size_t held_bytes;
	size_t memory_limit_bytes;
	size_t finished_count;
	/*
	 * The content of the chunk that was dropped last. It is kept because the latest event's text may point into it.
	 */
	uint8_t *finished_plain;
};

/* This has no branch, because the events of different threads interleave too randomly for branch prediction. */
static bool is_before(struct merge_heap_entry left, struct merge_heap_entry right)
{
	return left.time_ns < right.time_ns + (left.order < right.order);
}

static inline void sift_down(ARRAY(struct merge_heap_entry) heap, size_t at)
{
	size_t count = arrlenu(heap);
	struct merge_heap_entry moving = heap[at];
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && is_before(heap[child + 1], heap[child]);
		if (!is_before(heap[child], moving))
			break;
		heap[at] = heap[child];
	}
	heap[at] = moving;
}

static void remove_top(ARRAY(struct merge_heap_entry) heap)
{
	heap[0] = arrpop(heap);
	sift_down(heap, 0);
}

struct merge *merge_create(struct recording *recording, size_t memory_limit_bytes)
{
	struct merge *merge = NEW(struct merge);
	merge->recording = recording;
	merge->memory_limit_bytes = memory_limit_bytes;
	merge->chunks = NEW_ARRAY(struct open_chunk, arrlenu(recording->event_chunks) + 1);
	/* The event chunks are sorted by time, so in that order they already form a heap. */
	FOR_EACH(event_chunk, recording->event_chunks) {
		struct merge_heap_entry entry = { event_chunk->earliest_ns, event_chunk->order,
			                          (uint32_t)(event_chunk - recording->event_chunks) };
		arrput(merge->heap, entry);
	}
	return merge;
}

static size_t memory_of(const struct merge *merge, size_t index)
{
	return merge->recording->event_chunks[index].chunk->header.plain_bytes +
	       arrlenu(merge->chunks[index].runs) * (sizeof(struct event_run) + sizeof(struct merge_heap_entry));
}

static void drop_chunk(struct merge *merge, size_t index)
{
	struct open_chunk *chunk = &merge->chunks[index];
	if (!chunk->plain)
		return;
	merge->held_bytes -= memory_of(merge, index);
	free(merge->finished_plain);
	merge->finished_plain = TAKE(chunk->plain);
	arrfree(chunk->runs);
	arrfree(chunk->heap);
}

static void drop_all_chunks(struct merge *merge)
{
	FOR_EACH(index, merge->held)
		drop_chunk(merge, *index);
	ARRAY_CLEAR(merge->held);
}

void merge_free(struct merge *merge)
{
	drop_all_chunks(merge);
	arrfree(merge->held);
	arrfree(merge->heap);
	free(merge->finished_plain);
	free(merge->chunks);
	free(merge);
}

static void warn_malformed(struct merge *merge, const struct event_chunk *event_chunk)
{
	recording_warn(merge->recording, "%s is corrupt, or changed while it was read: some events are left out",
	               event_chunk->chunk->input->name);
}

/* Decodes the head of the run's next event. Returns false at the end of the run, or if the run is malformed. */
static inline bool advance(struct merge *merge, const struct event_chunk *event_chunk, struct event_run *run)
{
	if (!run->cursor.left && !run->cursor.failed)
		return false;
	run->head = decode_event_head(&run->cursor, &run->state);
	if (!run->cursor.failed && run->state.time_ns <= event_chunk->chunk->header.latest_ns)
		return true;
	warn_malformed(merge, event_chunk);
	return false;
}

/*
 * Skips the run's events before `from_ns`, which were returned before the chunk was dropped. Returns false if none is
 * left.
 */
static bool seek(struct merge *merge, const struct event_chunk *event_chunk, struct event_run *run, uint64_t from_ns)
{
	while (advance(merge, event_chunk, run)) {
		if (run->state.time_ns >= from_ns)
			return true;
		struct event skipped;
		decode_event_body(&run->cursor, &run->state, run->head, &skipped);
	}
	return false;
}

static void read_runs(struct merge *merge, const struct event_chunk *event_chunk, struct open_chunk *chunk,
                      uint64_t from_ns)
{
	const struct chunk_header *header = &event_chunk->chunk->header;
	struct cursor content = cursor_over(chunk->plain, header->plain_bytes);
	struct cursor table = cursor_block(&content);
	for (uint64_t start_ns = 0; table.left && !content.failed;) {
		start_ns += unzigzag(cursor_varint(&table));
		uint64_t size_bytes = cursor_varint(&table);
		struct event_run run = { cursor_over(cursor_bytes(&content, size_bytes), size_bytes),
			                 { start_ns, 0 },
			                 { 0 } };
		if (table.failed || start_ns < header->earliest_ns || start_ns > header->latest_ns)
			cursor_fail(&content);
		if (content.failed || !seek(merge, event_chunk, &run, from_ns))
			continue;
		struct merge_heap_entry entry = { .time_ns = run.state.time_ns,
			                          .order = (uint32_t)arrlen(chunk->runs) };
		arrput(chunk->heap, entry);
		arrput(chunk->runs, run);
	}
	if (content.failed)
		warn_malformed(merge, event_chunk);
	for (size_t at = arrlenu(chunk->heap) / 2; at-- > 0;)
		sift_down(chunk->heap, at);
}

/*
 * Decompresses the chunk at the top of the heap, dropping the others first if memory is short. A dropped chunk can
 * resume from the time in its heap entry, because it has returned either all or none of its events with that time:
 * among chunks with equal times, the top one stays on top until it has passed that time.
 */
static void open_top_chunk(struct merge *merge)
{
	struct merge_heap_entry top = merge->heap[0];
	const struct event_chunk *event_chunk = &merge->recording->event_chunks[top.chunk_index];
	struct open_chunk *chunk = &merge->chunks[top.chunk_index];
	if (++chunk->unpackings > UNPACKING_LIMIT) {
		recording_warn(merge->recording,
		               "too many recordings overlap in time: some events of %s are left out (merge fewer)",
		               event_chunk->chunk->input->name);
		return;
	}
	if (merge->held_bytes > merge->memory_limit_bytes && chunk->unpackings > USUAL_UNPACKINGS)
		merge->memory_limit_bytes = MIN(2 * merge->held_bytes, MEMORY_CEILING_BYTES);
	if (merge->held_bytes > merge->memory_limit_bytes)
		drop_all_chunks(merge);
	chunk->plain = unpack_chunk(&merge->recording->unpacker, event_chunk->chunk);
	if (!chunk->plain) {
		warn_malformed(merge, event_chunk);
		return;
	}
	read_runs(merge, event_chunk, chunk, top.time_ns - event_chunk->segment->shift_ns);
	arrput(merge->held, top.chunk_index);
	merge->held_bytes += memory_of(merge, top.chunk_index);
}

static void finish_top_chunk(struct merge *merge)
{
	const struct recording *recording = merge->recording;
	drop_chunk(merge, merge->heap[0].chunk_index);
	remove_top(merge->heap);
	report_progress(recording->progress, ++merge->finished_count, arrlenu(recording->event_chunks));
}

/* Decodes the chunk's next event into `*event`. Returns false if the event is malformed. */
static inline bool take_event(struct merge *merge, const struct event_chunk *event_chunk, struct open_chunk *chunk,
                              struct event *event)
{
	struct event_run *run = &chunk->runs[chunk->heap[0].order];
	decode_event_body(&run->cursor, &run->state, run->head, event);
	event->time_ns += event_chunk->segment->shift_ns;
	bool is_whole = !run->cursor.failed;
	if (advance(merge, event_chunk, run)) {
		chunk->heap[0].time_ns = run->state.time_ns;
		sift_down(chunk->heap, 0);
	} else {
		remove_top(chunk->heap);
	}
	return is_whole;
}

const struct event_chunk *merge_next(struct merge *merge, struct event *event)
{
	while (arrlen(merge->heap)) {
		size_t index = merge->heap[0].chunk_index;
		const struct event_chunk *event_chunk = &merge->recording->event_chunks[index];
		struct open_chunk *chunk = &merge->chunks[index];
		bool has_event = false;
		if (chunk->plain)
			has_event = take_event(merge, event_chunk, chunk, event);
		else
			open_top_chunk(merge);

		if (arrlen(chunk->heap)) {
			merge->heap[0].time_ns = chunk->heap[0].time_ns + event_chunk->segment->shift_ns;
			sift_down(merge->heap, 0);
		} else {
			finish_top_chunk(merge);
		}
		if (has_event)
			return event_chunk;
	}
	return NULL;
}
