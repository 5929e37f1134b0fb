#include "capture/bpf/stack_decoder.h"

#include "base/cursor.h"
#include "capture/bpf/stack_hints.h"

_Static_assert(KERNEL_FRAME_LIMIT <= STACK_KERNEL_FRAME_LIMIT, "no kernel frame is dropped");

/*
 * A section waits for its snapshot only while another program interrupts or preempts the one that sends both. A
 * snapshot may also never come, so the section that has been held longest makes room for a new one.
 */
#define HELD_SECTION_LIMIT 256

struct held_section {
	uint64_t time_ns;
	uint32_t tid;
	struct snapshot_section section;
};

struct stack_decoder {
	struct ingest *ingest;
	struct stack_processor *processor;
	struct stack_hints *hints;
	bool uses_frame_pointers;
	/* The snapshot that was parsed last. Its bytes stay in the ring. */
	struct snapshot snapshot;
	ARRAY(struct snapshot_section) sections;
	ARRAY(struct stack_piece) pieces;
	/* Oldest first. The decoder owns their bytes, and those of the held section that `snapshot` has. */
	ARRAY(struct held_section) held;
	void *taken_bytes;
};

struct stack_decoder *stack_decoder_create(struct ingest *ingest, struct stack_hints *hints, bool uses_frame_pointers)
{
	struct stack_decoder *decoder = NEW(struct stack_decoder);
	*decoder = (struct stack_decoder){ .ingest = ingest,
		                           .processor = ingest_create_processor(ingest),
		                           .hints = hints,
		                           .uses_frame_pointers = uses_frame_pointers };
	return decoder;
}

void stack_decoder_free(struct stack_decoder *decoder)
{
	if (!decoder)
		return;
	stack_processor_free(decoder->processor);
	arrfree(decoder->sections);
	arrfree(decoder->pieces);
	FOR_EACH(held, decoder->held)
		free((void *)held->section.bytes);
	arrfree(decoder->held);
	free(decoder->taken_bytes);
	free(decoder);
}

void stack_decoder_hold_section(struct stack_decoder *decoder, const struct record_header *header,
                                struct snapshot_section section)
{
	if (arrlen(decoder->held) == HELD_SECTION_LIMIT) {
		free((void *)decoder->held[0].section.bytes);
		arrdel(decoder->held, 0);
	}
	section.bytes = memcpy(reallocate(NULL, section.size_bytes), section.bytes, section.size_bytes);
	arrput(decoder->held, ((struct held_section){ header->time_ns, header->thread.tid, section }));
}

static void take_held_section(struct stack_decoder *decoder, const struct record_header *header)
{
	for (ptrdiff_t i = arrlen(decoder->held) - 1; i >= 0; i--) {
		const struct held_section *held = &decoder->held[i];
		if (held->time_ns != header->time_ns || held->tid != header->thread.tid)
			continue;
		free(decoder->taken_bytes);
		decoder->taken_bytes = (void *)held->section.bytes;
		arrput(decoder->sections, held->section);
		arrdel(decoder->held, i);
		return;
	}
}

static void parse_sections(struct stack_decoder *decoder, struct cursor *cursor, unsigned count)
{
	ARRAY_CLEAR(decoder->sections);
	for (unsigned i = 0; i < count; i++) {
		const struct section_header *header = cursor_bytes(cursor, sizeof(*header));
		struct snapshot_section section = { header->type, header->size_bytes,
			                            cursor_bytes(cursor, header->size_bytes) };
		arrput(decoder->sections, section);
	}
}

static void parse_pieces(struct stack_decoder *decoder, struct cursor *cursor, unsigned count)
{
	ARRAY_CLEAR(decoder->pieces);
	for (unsigned i = 0; i < count; i++) {
		const struct piece_header *header = cursor_bytes(cursor, sizeof(*header));
		cursor_bytes(cursor, header->padding_bytes);
		struct stack_piece piece = { header->address, header->size_bytes,
			                     cursor_bytes(cursor, header->size_bytes) };
		arrput(decoder->pieces, piece);
	}
}

struct raw_stack stack_decoder_parse(struct stack_decoder *decoder, const struct stack_record *record,
                                     size_t size_bytes)
{
	struct cursor cursor = cursor_over(record + 1, size_bytes - sizeof(*record));
	const struct snapshot_header *header = cursor_bytes(&cursor, sizeof(*header));
	struct raw_stack stack = {
		.kernel_frames = cursor_bytes(&cursor, header->kernel_bytes),
		.kernel_frame_count = header->kernel_frame_count,
		.user = header->has_user_stack ? &decoder->snapshot : NULL,
		.feedback = { stack_hints_update, decoder->hints, header->guessed_top },
		.is_32_bit = header->is_32_bit,
	};
	parse_sections(decoder, &cursor, header->section_count);
	struct snapshot_section keys = { SECTION_HINT_KEYS, sizeof(header->hint_keys), &header->hint_keys };
	arrput(decoder->sections, keys);
	take_held_section(decoder, &record->header);
	parse_pieces(decoder, &cursor, header->piece_count);
	decoder->snapshot = (struct snapshot){
		.pc = header->pc,
		.pieces = decoder->pieces,
		.piece_count = header->piece_count,
		.sections = decoder->sections,
		.section_count = arrlenu(decoder->sections),
		.has_only_frame_records = decoder->uses_frame_pointers,
		.return_trampoline = header->return_trampoline,
	};
	memcpy(decoder->snapshot.registers, header->registers, sizeof(header->registers));
	return stack;
}

static void note_goroutine(struct event *event, const struct snapshot *snapshot)
{
	const struct go_thread *thread = snapshot ? snapshot_find_section(snapshot, SECTION_GO_THREAD).bytes : NULL;
	if (!thread)
		return;
	/* The scheduler gives a thread its next goroutine a moment before that one's wait ends. */
	if (!thread->goroutine.m || goroutine_status_in(&thread->id) == GO_RUNNABLE)
		event->flags |= EVENT_FLAG_NO_GOROUTINE;
	else
		event->goroutine = goroutine_id_in(&thread->id);
}

void stack_decoder_add(struct stack_decoder *decoder, const struct record_header *header, const struct raw_stack *stack,
                       const struct thread_identity *peer, struct event event)
{
	event.time_ns = header->time_ns;
	note_goroutine(&event, stack->user);
	ingest_add_stack(
		decoder->ingest, decoder->processor,
		&(struct stack_event){ .event = event, .thread = header->thread, .peer = peer, .stack = *stack });
}
