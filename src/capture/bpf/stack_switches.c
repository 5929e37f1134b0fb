#include "capture/bpf/stack_switches.h"

#include "base/memory.h"
#include "unwind/rule.h"

enum {
	/* A range extends this far beyond the frames that were seen in it, since the depth of a stack varies. */
	MARGIN_BYTES = 2048,
	/* How much is copied at first from a stack of unknown size, and by what factor that grows if it is too little.
	 */
	FIRST_COPY_BYTES = 8192,
	GROWTH_FACTOR = 4,
	/* How much of a frame is searched for the pointer to its caller's stack, and how close that must point. */
	POINTER_SEARCH_BYTES = 256,
	/* The ranges are dropped once this many snapshots in a row have not needed them. */
	UNUSED_LIMIT = 1000,
};

static bool are_on_one_stack(uint64_t sp, uint64_t caller_sp)
{
	return caller_sp - sp < STACK_COPY_LIMIT;
}

/* The index after the last frame that is on the same stack as the frame at `first`. */
static size_t end_of_stack(const struct unwound_stack *unwound, size_t first)
{
	size_t end = first + 1;
	while (end < unwound->count && are_on_one_stack(unwound->frames[end - 1].sp, unwound->frames[end].sp))
		end++;
	return end;
}

size_t count_frames_on_own_stack(const struct unwound_stack *unwound)
{
	return unwound->count ? end_of_stack(unwound, 0) : 0;
}

static bool read_word(const struct snapshot *snapshot, uint64_t address, uint64_t *word)
{
	return stack_read(&(struct stack_memory){ .snapshot = snapshot }, address, word);
}

/* Where a range of a hint started at the time of the snapshot. 0 if that is not known. */
static uint64_t start_of(const struct snapshot *snapshot, packed_range range)
{
	uint64_t start = packed_start(range);
	return range & RANGE_IS_INDIRECT && !read_word(snapshot, start, &start) ? 0 : start;
}

/* The index of the range that contains `address`, or -1. */
static int find_range(const struct thread_hint *hint, const struct snapshot *snapshot, uint64_t address)
{
	for (int i = 0; i < OTHER_RANGE_LIMIT; i++)
		if (address - start_of(snapshot, hint->ranges[i]) < packed_size_bytes(hint->ranges[i]))
			return i;
	return -1;
}

/*
 * Puts a range first in the hint. It replaces the older ranges that it overlaps, and those for which there is no more
 * room. All ranges together stay within STACK_COPY_LIMIT, apart from the newest one's margins.
 */
static void add_range(struct thread_hint *hint, uint64_t start, uint64_t size_bytes, bool is_indirect)
{
	packed_range kept[OTHER_RANGE_LIMIT];
	size_t kept_count = 0;
	uint64_t end = start + size_bytes;
	for (const packed_range *range = hint->ranges; range < hint->ranges + OTHER_RANGE_LIMIT && *range; range++) {
		uint64_t old_start = packed_start(*range), old_end = old_start + packed_size_bytes(*range);
		if (is_indirect != (*range & RANGE_IS_INDIRECT) ||
		    (is_indirect ? old_start != start : old_start > end || old_end < start)) {
			kept[kept_count++] = *range;
		} else if (MAX(end, old_end) - MIN(start, old_start) <= STACK_COPY_LIMIT) {
			start = MIN(start, old_start);
			end = MAX(end, old_end);
		}
	}
	uint64_t total_bytes = MIN(end - start, STACK_COPY_LIMIT);
	*hint = (struct thread_hint){ hint->key, .ranges = { pack_range(start, total_bytes) | is_indirect } };
	for (size_t i = 0; i < MIN(kept_count, OTHER_RANGE_LIMIT - 1); i++) {
		total_bytes += packed_size_bytes(kept[i]);
		if (total_bytes > STACK_COPY_LIMIT)
			break;
		hint->ranges[i + 1] = kept[i];
	}
}

/* Makes sure that the hint covers the frames that were found on other stacks, perhaps only thanks to a guess. */
static void cover_frames(struct thread_hint *hint, const struct snapshot *snapshot, const struct unwound_stack *unwound,
                         size_t first)
{
	for (size_t end; first < unwound->count; first = end) {
		end = end_of_stack(unwound, first);
		uint64_t low = unwound->frames[first].sp, high = unwound->frames[end - 1].sp;
		if (find_range(hint, snapshot, low) < 0)
			add_range(hint, low - MARGIN_BYTES, high - low + 2 * MARGIN_BYTES, false);
	}
}

/* The address of a word in the frame at `sp` that points just below `target`, or 0. */
static uint64_t find_pointer_to(const struct snapshot *snapshot, uint64_t sp, uint64_t target)
{
	uint64_t word;
	for (uint64_t address = sp; address < sp + POINTER_SEARCH_BYTES; address += WORD_BYTES)
		if (read_word(snapshot, address, &word) && target - word < POINTER_SEARCH_BYTES)
			return address;
	return 0;
}

/* Adds the memory for lack of which unwinding stopped, unless it is more of the stack that the thread was running on.
 */
static void cover_missing(struct thread_hint *hint, const struct snapshot *snapshot, uint64_t guessed_top,
                          uint64_t thread_top, const struct unwound_stack *unwound, bool has_switched)
{
	uint64_t missing = unwound->last_read_address, sp = unwound->frames[unwound->count - 1].sp, word;
	/* An address in a range that was not copied cannot be read. */
	if (!missing || read_word(snapshot, missing, &word) || find_range(hint, snapshot, missing) >= 0)
		return;
	bool is_further_up = missing - sp < UNKNOWN_STACK_COPY_BYTES;
	if (!has_switched && (is_further_up || (guessed_top && are_on_one_stack(sp, missing))))
		return;

	int index = is_further_up ? find_range(hint, snapshot, sp) : -1;
	if (index >= 0) {
		packed_range range = hint->ranges[index];
		uint64_t size_bytes = packed_size_bytes(range), other_bytes = -size_bytes;
		for (int i = 0; i < OTHER_RANGE_LIMIT; i++)
			other_bytes += packed_size_bytes(hint->ranges[i]);
		add_range(hint, packed_start(range), MIN(GROWTH_FACTOR * size_bytes, STACK_COPY_LIMIT - other_bytes),
		          range & RANGE_IS_INDIRECT);
		return;
	}
	/* A frame pointer or an inferred rule may lead anywhere. Only call frame information is trusted to switch
	 * stacks. */
	if (unwound->last_rule_kind == RULE_FRAME_POINTER || unwound->last_rule_flags & RULE_INFERRED)
		return;
	/*
	 * A runtime with many stacks may call C code on the thread's stack, as OCaml does. The calling stack then
	 * differs from one call to the next, but the pointer to it is always kept at the same address.
	 */
	uint64_t pointer = has_switched || hint->key & OFF_THREAD_STACK ? 0 : find_pointer_to(snapshot, sp, missing);
	uint64_t size_bytes = are_on_one_stack(missing, thread_top) ? thread_top - missing : FIRST_COPY_BYTES;
	if (pointer)
		add_range(hint, pointer, FIRST_COPY_BYTES, true);
	else
		add_range(hint, missing - MARGIN_BYTES, MARGIN_BYTES + size_bytes, false);
}

void stack_switches_learn(struct thread_hint *hints, const struct hint_keys *keys, const struct snapshot *snapshot,
                          uint64_t guessed_top, const struct unwound_stack *unwound)
{
	uint32_t key = keys->thread;
	struct thread_hint *slot = &hints[thread_hint_index(key)], hint = { .key = key };
	bool is_published = __atomic_load_n(&slot->key, __ATOMIC_ACQUIRE) == key;
	if (!unwound->count || (unwound->complete && !is_published && !(key & OFF_THREAD_STACK)))
		return;
	for (int i = 0; is_published && i < OTHER_RANGE_LIMIT; i++)
		hint.ranges[i] = __atomic_load_n(&slot->ranges[i], __ATOMIC_RELAXED);

	size_t own_count = count_frames_on_own_stack(unwound);
	bool has_switched = own_count < unwound->count;
	if (is_published && !has_switched)
		hint.unused_count = __atomic_load_n(&slot->unused_count, __ATOMIC_RELAXED) + 1;
	if (hint.unused_count == UNUSED_LIMIT)
		hint = (struct thread_hint){ .key = key };
	cover_frames(&hint, snapshot, unwound, own_count);
	if (!unwound->complete)
		cover_missing(&hint, snapshot, guessed_top, keys->thread_stack_top, unwound, has_switched);

	/* Off the thread's stack, even an empty hint has a use: it ends the copying of that stack on a guess. */
	if (!is_published && !hint.ranges[0] && !(key & OFF_THREAD_STACK))
		return;
	for (int i = 0; i < OTHER_RANGE_LIMIT; i++)
		__atomic_store_n(&slot->ranges[i], hint.ranges[i], __ATOMIC_RELAXED);
	__atomic_store_n(&slot->unused_count, hint.unused_count, __ATOMIC_RELAXED);
	__atomic_store_n(&slot->key, key, __ATOMIC_RELEASE);
}
