#include "ingest/stack_decoder.h"

#include "base/array.h"
#include "base/cursor.h"
#include "bpf/snapshot_format.h"
#include "capture/bpf/collector.h"
#include "capture/bpf/stack_hints.h"
#include "ingest/deferred_stacks.h"
#include "ingest/sink.h"
#include "process/processes.h"
#include "unwind/table.h"

/* Leaves room for the kernel's frames and for the truncated root. */
#define USER_FRAME_LIMIT (CATALOG_DEPTH_LIMIT - KERNEL_FRAME_LIMIT - 1)

#define KNOWN_STACK_BITS 15

_Static_assert(sizeof(struct replaced_return) == sizeof(struct probed_return), "the unwinder reads them in place");

struct code_address {
	struct code_file *file;
	uint64_t address;
	uint32_t generation;
};

/* A frame on top of a caller's stack, and the stack that they make in one segment's catalog. */
struct known_stack {
	struct code_file *file;
	uint64_t address;
	uint32_t generation;
	stack_id caller;
	uint32_t segment_number;
	stack_id stack;
};

/* A file that the unwinder has entered, and the serial that its table had before. */
struct visited_file {
	struct code_file *file;
	uint32_t serial;
};

struct stack_decoder {
	const struct capture_parts *parts;
	uint32_t segment_number;
	struct unwinder *unwinder;
	struct code_file *kernel;
	/* Stands for a leaf that no mapping covers. */
	struct code_file *unmapped;
	struct snapshot snapshot;
	/* Arrays, kept for their memory. The frames are leaf first. */
	ARRAY(struct stack_piece) pieces;
	ARRAY(struct code_address) frames;
	ARRAY(struct visited_file) visited;
	/* Most frames have been seen before, and this keeps them from under the sink's lock. */
	struct known_stack known_stacks[1 << KNOWN_STACK_BITS];
};

struct moment {
	const struct address_space *space;
	uint64_t time_ns;
	uint32_t pid;
	ARRAY(struct visited_file) *visited;
};

struct stack_decoder *stack_decoder_create(const struct capture_parts *parts)
{
	struct stack_decoder *decoder = NEW(struct stack_decoder);
	decoder->parts = parts;
	decoder->unwinder = unwinder_create(USER_FRAME_LIMIT);
	decoder->kernel = code_file_create(MODULE_KERNEL, "[kernel]", NULL, NULL);
	decoder->unmapped = code_file_create(MODULE_JIT, "[unmapped]", NULL, NULL);
	return decoder;
}

void stack_decoder_free(struct stack_decoder *decoder)
{
	if (!decoder)
		return;
	unwinder_free(decoder->unwinder);
	code_file_release(decoder->kernel);
	code_file_release(decoder->unmapped);
	arrfree(decoder->pieces);
	arrfree(decoder->frames);
	arrfree(decoder->visited);
	free(decoder);
}

struct raw_stack stack_decoder_parse(struct stack_decoder *decoder, const struct stack_record *record,
                                     size_t size_bytes)
{
	struct cursor cursor = cursor_over(record + 1, size_bytes - sizeof(*record));
	const struct snapshot_header *header = cursor_bytes(&cursor, sizeof(*header));
	struct raw_stack stack = { .kernel_frames = cursor_bytes(&cursor, header->kernel_bytes),
		                   .kernel_frame_count = header->kernel_frame_count,
		                   .user = header->has_user_stack ? &decoder->snapshot : NULL,
		                   .guessed_top = header->guessed_top,
		                   .is_32_bit = header->is_32_bit };
	const struct replaced_return *returns = cursor_bytes(&cursor, header->probed_return_count * sizeof(*returns));
	ARRAY_CLEAR(decoder->pieces);
	for (unsigned i = 0; i < header->piece_count; i++) {
		const struct piece_header *piece = cursor_bytes(&cursor, sizeof(*piece));
		cursor_bytes(&cursor, piece->padding_bytes);
		struct stack_piece copy = { piece->address, piece->size_bytes,
			                    cursor_bytes(&cursor, piece->size_bytes) };
		arrput(decoder->pieces, copy);
	}
	decoder->snapshot = (struct snapshot){
		.pc = header->pc,
		.pieces = decoder->pieces,
		.piece_count = header->piece_count,
		.has_only_frame_records = decoder->parts->options->unwind == UNWIND_FRAME_POINTERS,
		.suspended_sp = header->suspended_sp,
		.return_trampoline = header->return_trampoline,
		.replaced_returns = returns,
		.replaced_return_count = header->probed_return_count,
	};
	memcpy(decoder->snapshot.registers, header->registers, sizeof(header->registers));
	return stack;
}

static const struct code_region *find_code(void *context, uint64_t address)
{
	const struct moment *moment = context;
	const struct mapping *mapping = address_space_find(moment->space, address, moment->time_ns);
	if (mapping && mapping->region.table)
		arrput(*moment->visited,
		       ((struct visited_file){ mapping->file, unwind_table_serial(mapping->region.table) }));
	return mapping ? &mapping->region : NULL;
}

/* A file at which the unwinder may have stopped only because it was not read yet, or NULL. */
static struct code_file *find_unread_file(const struct stack_decoder *decoder)
{
	for (size_t i = arrlenu(decoder->visited); i-- > 0;) {
		struct code_file *file = decoder->visited[i].file;
		if (!code_file_is_ready(file) || unwind_table_serial(file->table) != decoder->visited[i].serial)
			return file;
	}
	return NULL;
}

static void add_frame(struct stack_decoder *decoder, struct code_file *file, uint64_t address, uint64_t time_ns)
{
	struct code_address frame = { file, address,
		                      file->jit_map ? jit_map_generation(file->jit_map, address, time_ns)
		                                    : file->generation };
	arrput(decoder->frames, frame);
}

static void add_user_frames(struct stack_decoder *decoder, const struct raw_stack *stack, const struct moment *moment,
                            struct unwound_stack unwound)
{
	for (const struct unwound_frame *frame = unwound.frames;
	     unwound.count && frame < unwound.frames + unwound.count; frame++) {
		const struct mapping *mapping = (const struct mapping *)frame->region;
		uint64_t address = frame->address - (stack->is_after_call && frame == unwound.frames);
		add_frame(decoder, mapping->file, address - frame->region->bias, moment->time_ns);
	}
	if (!unwound.count && !stack->kernel_frame_count)
		add_frame(decoder, decoder->unmapped, 0, moment->time_ns);
}

static struct known_stack *slot_of(struct stack_decoder *decoder, const struct code_address *frame, stack_id caller)
{
	uint64_t hash = (frame->address + ((uint64_t)caller << 32)) * UINT64_C(0x9e3779b97f4a7c15);
	return &decoder->known_stacks[hash >> (64 - KNOWN_STACK_BITS)];
}

/* A stack's outer frames as a row of the catalog, and how many inner ones are yet to be added. */
struct partial_stack {
	stack_id outer;
	size_t inner_count;
};

/*
 * Needs no lock, but holds only if the segment is still the one that the decoder last saw. A segment holds on to its
 * files, so no other file can take the address of one meanwhile.
 */
static struct partial_stack take_known_frames(struct stack_decoder *decoder, struct partial_stack stack)
{
	for (; stack.inner_count; stack.inner_count--) {
		const struct code_address *frame = &decoder->frames[stack.inner_count - 1];
		const struct known_stack *known = slot_of(decoder, frame, stack.outer);
		if (known->file != frame->file || known->address != frame->address ||
		    known->generation != frame->generation || known->caller != stack.outer ||
		    known->segment_number != decoder->segment_number)
			break;
		stack.outer = known->stack;
	}
	return stack;
}

/* Under the sink's lock, which all draining threads share. */
static stack_id add_other_frames(struct stack_decoder *decoder, struct catalog *catalog, struct partial_stack stack)
{
	while (stack.inner_count) {
		const struct code_address *frame = &decoder->frames[--stack.inner_count];
		location_id location =
			sink_location(decoder->parts->sink, frame->file, frame->address, frame->generation);
		stack_id caller = stack.outer;
		stack.outer = catalog_add_stack(catalog, caller, location);
		*slot_of(decoder, frame, caller) =
			(struct known_stack){ frame->file, frame->address,          frame->generation,
			                      caller,      decoder->segment_number, stack.outer };
		stack = take_known_frames(decoder, stack);
	}
	return stack.outer;
}

/* Adds the event with the decoder's frames as its stack. */
static void add_event(struct stack_decoder *decoder, const struct stack_event *source, bool is_complete)
{
	struct sink *sink = decoder->parts->sink;
	struct partial_stack whole = { is_complete ? 0 : STACK_TRUNCATED, arrlenu(decoder->frames) };
	struct partial_stack rest = take_known_frames(decoder, whole);
	struct catalog *catalog = sink_lock(sink);
	uint32_t segment_number = (uint32_t)sink_segment_number(sink);
	if (decoder->segment_number != segment_number) {
		decoder->segment_number = segment_number;
		rest = whole;
	}
	struct event event = source->event;
	event.time_ns = source->header->time_ns;
	/* The stack of an event that the sink drops must not take memory. */
	if (sink_would_keep(sink, event.time_ns)) {
		event.stack = add_other_frames(decoder, catalog, rest);
		event.thread = sink_thread(sink, &source->header->thread);
		event.peer = source->peer ? sink_thread(sink, source->peer) : 0;
	}
	sink_add(sink, &event);
	sink_unlock(sink);
}

/* With the process table locked. Returns a file that was not ready, as stack_decoder_try() does, but on any try. */
static struct code_file *add_with_user_stack(struct stack_decoder *decoder, const struct stack_event *event,
                                             struct moment *moment, bool is_last_try)
{
	const struct raw_stack *stack = event->stack;
	ARRAY_CLEAR(decoder->visited);
	struct unwound_stack unwound = unwinder_run(decoder->unwinder, stack->user, find_code, moment);
	struct code_file *unread = unwound.complete ? NULL : find_unread_file(decoder);
	if (unread)
		processes_load_table(decoder->parts->processes, code_file_retain(unread));
	if (unread && !is_last_try)
		return unread;
	if (stack->guessed_top && !unread)
		stack_hints_learn(collector_skeleton(decoder->parts->collector)->bss->stack_hints, moment->pid,
		                  stack->user, stack->guessed_top, &unwound);
	add_user_frames(decoder, stack, moment, unwound);
	add_event(decoder, event, unwound.complete);
	return unread;
}

struct code_file *stack_decoder_try(struct stack_decoder *decoder, const struct stack_event *event, bool is_last_try)
{
	const struct record_header *header = event->header;
	const struct raw_stack *stack = event->stack;
	ARRAY_CLEAR(decoder->frames);
	for (size_t i = 0; i < MIN(stack->kernel_frame_count, KERNEL_FRAME_LIMIT); i++)
		add_frame(decoder, decoder->kernel, stack->kernel_frames[i] - (i > 0), header->time_ns);
	if (!stack->user) {
		add_event(decoder, event, true);
		return NULL;
	}
	struct processes *processes = decoder->parts->processes;
	struct moment moment = { processes_lock_at_once(processes, header->thread.pid), header->time_ns,
		                 header->thread.pid, &decoder->visited };
	AUTO(code_file_release) struct code_file *unread = add_with_user_stack(decoder, event, &moment, is_last_try);
	processes_unlock(processes);
	if (unread && !is_last_try)
		return TAKE(unread);
	if (unread)
		sink_notice(decoder->parts->sink,
		            "%s was slow to open or read, so some stacks are truncated there (copy it to a local disk)",
		            unread->path);
	if (stack->is_32_bit)
		sink_notice(decoder->parts->sink,
		            "%s is a 32-bit program: its samples show the running function, but no callers",
		            header->thread.name);
	return NULL;
}

void stack_decoder_add(struct stack_decoder *decoder, const struct record_header *header, const struct raw_stack *stack,
                       const struct thread_identity *peer, struct event event)
{
	const struct stack_event whole = { header, stack, peer, event };
	AUTO(code_file_release) struct code_file *awaited = stack_decoder_try(decoder, &whole, false);
	if (awaited && !deferred_stacks_add(processes_deferred_stacks(decoder->parts->processes), &whole, awaited))
		stack_decoder_try(decoder, &whole, true);
}
