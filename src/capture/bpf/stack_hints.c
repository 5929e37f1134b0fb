#include "capture/bpf/stack_hints.h"

#include "base/memory.h"
#include "unwind/state.h"

/* If a guess copied no more than this beyond the root, no hint is published, because a hint can go stale. */
enum {
	TOLERATED_EXCESS_BYTES = 4096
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

void stack_hints_learn(struct stack_hint *hints, uint32_t pid, const struct snapshot *snapshot, uint64_t guessed_top,
                       const struct unwound_stack *unwound)
{
	uint64_t sp = snapshot->registers[REGISTER_SP], last = unwound->last_read_address;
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
		if (hint.top + TOLERATED_EXCESS_BYTES > guessed_top)
			return;
		for (uint64_t page = sp - sp % STACK_PAGE_BYTES; page < hint.top; page += STACK_PAGE_BYTES)
			publish(hints, pid, page, hint);
	} else if (guessed_top - sp > STACK_COPY_LIMIT - STACK_PAGE_BYTES) {
		/*
		 * Even a copy of the maximum size did not reach a root. This may be a coroutine whose unwind data does
		 * not mark its outermost frame, so later samples copy only a little past the last address that was
		 * read.
		 */
		publish(hints, pid, sp, (struct stack_hint){ .top = last + UNKNOWN_STACK_COPY_BYTES });
	}
}
