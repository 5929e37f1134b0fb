#include "ingest/event_copy.h"

#include "base/clock.h"

static size_t aligned(size_t size_bytes)
{
	return roundup(size_bytes, sizeof(uint64_t));
}

size_t event_copy_size_bytes(const struct stack_event *event)
{
	const struct snapshot *snapshot = event->stack.user;
	size_t size_bytes = sizeof(struct event_copy) + aligned(event->event.text_length) +
	                    event->stack.kernel_frame_count * sizeof(uint64_t);
	for (size_t i = 0; i < snapshot->section_count; i++)
		size_bytes += sizeof(struct snapshot_section) + aligned(snapshot->sections[i].size_bytes);
	for (size_t i = 0; i < snapshot->piece_count; i++)
		size_bytes += sizeof(struct stack_piece) + aligned(snapshot->pieces[i].size_bytes);
	return size_bytes;
}

/* Copies the bytes to `*end`, and advances `*end` past them. Returns the copy, or NULL if there are no bytes. */
static void *append(uint8_t **end, const void *bytes, size_t size_bytes)
{
	void *copy = bytes && size_bytes ? memcpy(*end, bytes, size_bytes) : NULL;
	*end += aligned(size_bytes);
	return copy;
}

struct event_copy *event_copy_create(const struct stack_event *event)
{
	size_t size_bytes = event_copy_size_bytes(event);
	struct event_copy *result = reallocate(NULL, size_bytes);
	*result = (struct event_copy){ .event = *event,
		                       .peer = event->peer ? *event->peer : (struct thread_identity){ 0 },
		                       .snapshot = *event->stack.user,
		                       .added_ns = monotonic_ns(),
		                       .size_bytes = size_bytes };
	struct raw_stack *stack = &result->event.stack;
	struct snapshot *snapshot = &result->snapshot;
	uint8_t *end = (uint8_t *)(result + 1);
	result->event.event.text = append(&end, event->event.text, event->event.text_length);
	result->event.peer = event->peer ? &result->peer : NULL;
	stack->user = snapshot;
	stack->kernel_frames = append(&end, stack->kernel_frames, stack->kernel_frame_count * sizeof(uint64_t));
	struct snapshot_section *sections =
		append(&end, snapshot->sections, snapshot->section_count * sizeof(*sections));
	for (size_t i = 0; i < snapshot->section_count; i++)
		sections[i].bytes = append(&end, sections[i].bytes, sections[i].size_bytes);
	snapshot->sections = sections;
	struct stack_piece *pieces = append(&end, snapshot->pieces, snapshot->piece_count * sizeof(*pieces));
	for (size_t i = 0; i < snapshot->piece_count; i++)
		pieces[i].bytes = append(&end, pieces[i].bytes, pieces[i].size_bytes);
	snapshot->pieces = pieces;
	return result;
}

uint64_t event_copies_earliest_ns(const struct event_copies *copies)
{
	uint64_t earliest_ns = UINT64_MAX;
	for (const struct event_copy *copy = TAILQ_FIRST(copies); copy; copy = TAILQ_NEXT(copy, link))
		earliest_ns = MIN(earliest_ns, copy->event.event.time_ns);
	return earliest_ns;
}
