#include "capture/bpf/stack_hints.h"

#include "base/memory.h"
#include "capture/bpf/stack_switches.h"
#include "unwind/rule.h"

enum {
	/* If a guess copied no more than this beyond the root, no hint is published, because a hint can go stale. */
	TOLERATED_EXCESS_BYTES = 4096,
	/* A function that switches stacks keeps the way back within this distance above its stack pointer. */
	SWITCH_FRAME_BYTES = 1024,
};

static void publish(struct stack_hint *hints, uint32_t pid, uint64_t page, struct stack_hint hint)
{
	hint.key = stack_hint_key(pid, page);
	struct stack_hint *slot = &hints[stack_hint_index(hint.key)];
	__atomic_store_n(&slot->key, 0, __ATOMIC_RELEASE);
	__atomic_store_n(&slot->top, hint.top, __ATOMIC_RELEASE);
	__atomic_store_n(&slot->mark_address, hint.mark_address, __ATOMIC_RELEASE);
	__atomic_store_n(&slot->mark, hint.mark, __ATOMIC_RELEASE);
	__atomic_store_n(&slot->key, hint.key, __ATOMIC_RELEASE);
}

/* Publishes a hint for every page from `sp` to the hint's top, unless the guess was good enough. */
static void publish_top(struct stack_hint *hints, uint32_t pid, uint64_t sp, uint64_t guessed_top,
                        struct stack_hint hint)
{
	if (hint.top + TOLERATED_EXCESS_BYTES > guessed_top || hint.top - sp > STACK_COPY_LIMIT + SWITCH_FRAME_BYTES)
		return;
	/* The target chooses both addresses, so the page after the last one may wrap around to 0. */
	uint64_t first = sp - sp % STACK_PAGE_BYTES;
	for (uint64_t offset = 0; offset < hint.top - first; offset += STACK_PAGE_BYTES)
		publish(hints, pid, first + offset, hint);
}

/* The hint for a stack whose outermost frame has its caller on another stack. The mark is the return to that frame. */
static struct stack_hint hint_at_switch(const struct snapshot *snapshot, const struct unwound_frame *frame)
{
	struct stack_memory memory = { .snapshot = snapshot };
	uint64_t top = frame->sp + SWITCH_FRAME_BYTES, word;
	for (uint64_t address = frame->sp - WORD_BYTES;
	     frame->sp - address < SWITCH_FRAME_BYTES && stack_read(&memory, address, &word); address -= WORD_BYTES)
		if (strip_signature(word) - frame->address <= 1)
			return (struct stack_hint){ .top = top, .mark_address = address, .mark = word };
	return (struct stack_hint){ .top = top };
}

void stack_hints_learn(struct stack_hint *hints, uint32_t pid, const struct snapshot *snapshot, uint64_t guessed_top,
                       const struct unwound_stack *unwound)
{
	uint64_t sp = snapshot->registers[REGISTER_SP], last = unwound->last_read_address;
	size_t own_count = count_frames_on_own_stack(unwound);
	if (own_count < unwound->count) {
		publish_top(hints, pid, sp, guessed_top, hint_at_switch(snapshot, &unwound->frames[own_count - 1]));
		return;
	}
	if (last - sp >= STACK_COPY_LIMIT)
		return;
	struct stack_hint hint = { .mark_address = last };
	uint64_t word;
	bool was_copied = stack_read(&(struct stack_memory){ .snapshot = snapshot }, last, &word);
	if (!was_copied) {
		/*
		 * The copy was too short. The next sample copies the maximum, and the hint becomes exact if it finds
		 * the root.
		 */
		publish(hints, pid, sp, (struct stack_hint){ .top = sp + STACK_COPY_LIMIT });
	} else if (unwound->complete) {
		hint.top = MAX(unwound->last_sp, last + WORD_BYTES);
		hint.mark = word;
		publish_top(hints, pid, sp, guessed_top, hint);
	} else if (guessed_top - sp > STACK_COPY_LIMIT - STACK_PAGE_BYTES) {
		/*
		 * Even a copy of the maximum size did not reach a root. This may be a coroutine whose unwind data does
		 * not mark its outermost frame, so later samples copy only a little past the last address that was
		 * read.
		 */
		publish(hints, pid, sp, (struct stack_hint){ .top = last + UNKNOWN_STACK_COPY_BYTES });
	}
}

/* Asks the programs to search the process for the pointer to its goroutines. They may be updating the same entry. */
static void request_go_search(struct go_hint *hints, uint32_t process)
{
	struct go_hint *hint = &hints[process % GO_HINT_COUNT];
	if (__atomic_exchange_n(&hint->process, process, __ATOMIC_RELAXED) != process)
		__atomic_store_n(&hint->generation, 0, __ATOMIC_RELAXED);
	__atomic_store_n(&hint->is_search_requested, true, __ATOMIC_RELEASE);
}

void stack_hints_update(void *context, uint32_t pid, const struct snapshot *snapshot, uint64_t guessed_top,
                        const struct unwound_stack *unwound)
{
	struct stack_hints *hints = context;
	const struct hint_keys *keys = snapshot_find_section(snapshot, SECTION_HINT_KEYS).bytes;
	if (guessed_top)
		stack_hints_learn(hints->pages, pid, snapshot, guessed_top, unwound);
	if (!keys->thread)
		return;
	/* A thread that the programs had recognized as Go's would have no key. */
	if (unwound->last_rule_flags & RULE_GO_ROLE)
		request_go_search(hints->go, keys->process);
	else
		stack_switches_learn(hints->threads, keys, snapshot, guessed_top, unwound);
}
