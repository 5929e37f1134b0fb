#include "ingest/stack_interner.h"

#define CACHE_BITS 15

/* A cache entry: in the segment `segment_number`, adding this frame to the stack `caller` gives `stack`. */
struct known_stack {
	struct code_file *file;
	uint64_t address;
	uint32_t generation;
	stack_id caller;
	uint32_t segment_number;
	stack_id stack;
};

struct stack_interner {
	struct sink *sink;
	/* The segment that was current when the sink was last locked. */
	uint32_t segment_number;
	struct known_stack cache[1 << CACHE_BITS];
};

/*
 * A stack whose outer frames are already interned, as `outer`. The first `inner_count` of `frames`, which are the
 * innermost ones, are still to be added.
 */
struct partial_stack {
	stack_id outer;
	const struct code_address *frames;
	size_t inner_count;
};

struct stack_interner *stack_interner_create(struct sink *sink)
{
	struct stack_interner *interner = NEW(struct stack_interner);
	interner->sink = sink;
	return interner;
}

void stack_interner_free(struct stack_interner *interner)
{
	free(interner);
}

static struct known_stack *slot_of(struct stack_interner *interner, const struct code_address *frame, stack_id caller)
{
	uint64_t hash = (frame->address + ((uint64_t)caller << 32)) * UINT64_C(0x9e3779b97f4a7c15);
	return &interner->cache[hash >> (64 - CACHE_BITS)];
}

/*
 * Follows the cache as far as it goes. This needs no lock, but the result is valid only if the segment has not changed.
 * Comparing file pointers is safe, because a segment holds a reference to each of its files.
 */
static struct partial_stack skip_known_frames(struct stack_interner *interner, struct partial_stack stack)
{
	for (; stack.inner_count; stack.inner_count--) {
		const struct code_address *frame = &stack.frames[stack.inner_count - 1];
		const struct known_stack *known = slot_of(interner, frame, stack.outer);
		if (known->file != frame->file || known->address != frame->address ||
		    known->generation != frame->generation || known->caller != stack.outer ||
		    known->segment_number != interner->segment_number)
			break;
		stack.outer = known->stack;
	}
	return stack;
}

/* The caller holds the sink's lock, which all draining threads compete for. */
static stack_id add_remaining_frames(struct stack_interner *interner, struct catalog *catalog,
                                     struct partial_stack stack)
{
	while (stack.inner_count) {
		const struct code_address *frame = &stack.frames[--stack.inner_count];
		location_id location = sink_location(interner->sink, frame->file, frame->address, frame->generation);
		stack_id caller = stack.outer;
		stack.outer = catalog_add_stack(catalog, caller, location);
		*slot_of(interner, frame, caller) = (struct known_stack){ .file = frame->file,
			                                                  .address = frame->address,
			                                                  .generation = frame->generation,
			                                                  .caller = caller,
			                                                  .segment_number = interner->segment_number,
			                                                  .stack = stack.outer };
		stack = skip_known_frames(interner, stack);
	}
	return stack.outer;
}

void stack_interner_add(struct stack_interner *interner, const struct stack_event *event,
                        ARRAY(const struct code_address) frames, bool is_complete)
{
	struct sink *sink = interner->sink;
	struct partial_stack whole = { is_complete ? 0 : STACK_TRUNCATED, frames, arrlenu(frames) };
	struct partial_stack rest = skip_known_frames(interner, whole);
	struct catalog *catalog = sink_lock(sink);
	uint32_t segment_number = (uint32_t)sink_segment_number(sink);
	if (interner->segment_number != segment_number) {
		interner->segment_number = segment_number;
		rest = whole;
	}
	struct event added = event->event;
	/* An event that the sink drops must not grow the catalog. */
	if (sink_would_keep(sink, added.time_ns)) {
		added.stack = add_remaining_frames(interner, catalog, rest);
		added.thread = event->thread_name ? sink_runtime_thread(sink, &event->thread, event->thread_name)
		                                  : sink_thread(sink, &event->thread);
		added.peer = event->peer ? sink_thread(sink, event->peer) : 0;
	}
	sink_add(sink, &added);
	sink_unlock(sink);
}
