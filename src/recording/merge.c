/*
 * A chunk holds runs, each in time order. One heap per chunk merges its runs, and one more merges the chunks. A chunk
 * is unpacked only when the merge reaches its earliest time, and is freed after its last event.
 */
#include "recording/merge.h"

#include "base/array.h"
#include "recording/event_codec.h"

/*
 * A chunk that has a few late events is wanted at two or three separate times. If it is wanted more often, many chunks
 * really do overlap, as with files from many machines, and more memory is allowed. Past both limits it is left out, or
 * a forged file could take quadratic time.
 */
#define USUAL_UNPACKINGS 4
#define UNPACKING_LIMIT 64
#define MEMORY_CEILING_BYTES (1u << 30)

struct merge_heap_entry {
	uint64_t time_ns;
	/* Breaks ties. In the heap of a chunk's runs, it is also the run's index. */
	uint32_t order;
	uint32_t chunk_index;
};

/* It has read the head of its next event. */
struct event_run {
	struct cursor cursor;
	struct run_state state;
	struct event_head head;
};

struct open_chunk {
	/* NULL while the chunk is not in memory. */
	uint8_t *plain;
	/* Arrays. Times are the segment's own. */
	ARRAY(struct event_run) runs;
	ARRAY(struct merge_heap_entry) heap;
	unsigned unpackings;
};

struct merge {
	struct recording *recording;
	/* In step with the recording's event chunks. */
	struct open_chunk *chunks;
	ARRAY(struct merge_heap_entry) heap;
	/* An array of the indexes of the chunks that were unpacked since the last drop. */
	ARRAY(uint32_t) held;
	size_t held_bytes;
	size_t memory_limit_bytes;
	size_t finished_count;
	/* The last event's text points into it. */
	uint8_t *finished_plain;
};

/* Without a branch, since the threads' events interleave at random. */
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
	/* They are sorted, and so already a heap. */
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

/* Reads the head of the run's next event. False at the run's end, or at a fault. */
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

/* Leaves out the events before `from_ns`, which were given out before the chunk was dropped. */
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
 * The chunk is at the top of the heap. No other chunk has given out only some of its events of one time, since a
 * chunk that ties with the top stays there until it is past that time. So each can resume from its place in the heap.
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

/* Gives out the chunk's next event. False if it is malformed. */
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
