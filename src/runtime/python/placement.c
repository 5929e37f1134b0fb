#include "runtime/python/placement.h"

#define FIRST_MINOR_VERSION_WITH_MARKS 11

struct loop_caller {
	uint64_t key;
};

static bool is_in_main_part(const struct frame_placer *placer, const struct native_frame *frame)
{
	uint64_t address = frame->address - placer->file.bias;
	return frame->file == placer->file.file && address >= placer->build->loop_start &&
	       address < placer->build->loop_end;
}

/*
 * The cold part of the loop has no symbol in a stripped file. But up to 3.10, an instruction that calls the loop calls
 * nothing else, so that part is known by its caller.
 */
static void find_loops(struct frame_placer *placer, const struct native_stack *stack)
{
	const struct native_frame *frames = stack->frames;
	if (placer->build->layout.minor_version < FIRST_MINOR_VERSION_WITH_MARKS)
		for (size_t i = 0; i + 1 < stack->count; i++)
			if (is_in_main_part(placer, &frames[i]) && frames[i + 1].file == frames[i].file)
				map_find_or_add(placer->loop_callers, frames[i + 1].address);
	ARRAY_CLEAR(placer->loops);
	for (size_t i = 0; i < stack->count; i++)
		if (is_in_main_part(placer, &frames[i]) ||
		    (i + 1 < stack->count && map_contains(placer->loop_callers, frames[i + 1].address)))
			arrput(placer->loops, i);
}

static void place(struct frame_placer *placer, const struct python_frame *frames, size_t count, size_t native_index)
{
	for (size_t i = 0; i < count; i++) {
		if (frames[i].position > PYTHON_LAST_MARK)
			arrput(placer->placed, ((struct placed_python_frame){ frames[i], 0, native_index }));
		else if (frames[i].position == PYTHON_MARK_GLOBALS && arrlen(placer->placed))
			arrlast(placer->placed).globals = frames[i].address;
	}
}

/* Returns the index of the native frame from `first` on that contains `address`, or the number of frames. */
static size_t find_native_frame(const struct native_stack *stack, size_t first, uint64_t address)
{
	/* The extent of the outermost frame is not known. */
	for (size_t i = first; i + 1 < stack->count; i++)
		if (address >= stack->frames[i].sp && address < stack->frames[i].caller_sp)
			return i;
	return stack->count;
}

/* The first call of the loop from `first` on, or the number of native frames. */
static size_t next_loop(const struct frame_placer *placer, const struct native_stack *stack, size_t first)
{
	FOR_EACH(index, placer->loops)
		if (*index >= first)
			return *index;
	return stack->count;
}

static void place_by_marks(struct frame_placer *placer, const struct python_frames *frames,
                           const struct native_stack *stack)
{
	size_t start = 0, first_free = 0;
	for (size_t i = 0; i < frames->count; i++) {
		const struct python_frame *mark = &frames->frames[i];
		/* In 3.11, a sub-interpreter's state names the thread that created it, even while another one runs it.
		 */
		if (mark->position == PYTHON_MARK_INTERPRETER && stack->is_complete && first_free > stack->count) {
			ARRAY_CLEAR(placer->placed);
			start = i + 1, first_free = 0;
		}
		if (mark->position != PYTHON_MARK_ENTRY)
			continue;
		if (i > start) {
			size_t index = find_native_frame(stack, first_free, mark->address);
			place(placer, &frames->frames[start], i - start, index);
			first_free = index + 1;
		}
		start = i + 1;
	}
	place(placer, &frames->frames[start], frames->count - start, next_loop(placer, stack, first_free));
}

static void place_in_order(struct frame_placer *placer, const struct python_frames *frames,
                           const struct native_stack *stack)
{
	place(placer, frames->frames, frames->count, stack->count);
	size_t loop_count = arrlenu(placer->loops);
	/*
	 * The innermost call of the loop may be just starting or ending, and have no frame. And generator.throw() links
	 * frames that no call runs. So the pairs are made from the outermost end, if both lists reach that.
	 */
	ptrdiff_t shift = 0;
	if (stack->is_complete && !frames->is_truncated)
		shift = (ptrdiff_t)loop_count - arrlen(placer->placed);
	for (ptrdiff_t i = 0; i < arrlen(placer->placed); i++) {
		size_t loop = (size_t)MAX(i + shift, 0);
		if (loop < loop_count)
			placer->placed[i].native_index = placer->loops[loop];
	}
}

void frame_placer_run(struct frame_placer *placer, const struct python_frames *frames, const struct native_stack *stack)
{
	ARRAY_CLEAR(placer->placed);
	find_loops(placer, stack);
	if (placer->build->layout.minor_version >= FIRST_MINOR_VERSION_WITH_MARKS)
		place_by_marks(placer, frames, stack);
	else
		place_in_order(placer, frames, stack);
}

size_t frame_placer_memory_bytes(const struct frame_placer *placer)
{
	return 2 * arrcap(placer->loop_callers) * sizeof(struct loop_caller) + arrcap(placer->loops) * sizeof(size_t) +
	       arrcap(placer->placed) * sizeof(struct placed_python_frame);
}

void frame_placer_deinit(struct frame_placer *placer)
{
	map_free(placer->loop_callers);
	arrfree(placer->loops);
	arrfree(placer->placed);
}
