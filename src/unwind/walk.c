/*
 * A step counts only if it leads to a plausible frame: further up the stack, in executable memory, and just after a
 * call where the code is in an ELF file.
 */
#include "unwind/walk.h"

#include "base/memory.h"
#include "unwind/table.h"

enum {
	/*
	 * The most times that one walk may move down to another stack. A real stack needs only a few: for example, from
	 * a signal handler's alternate stack to a coroutine's, and from there to a third.
	 */
	STACK_SWITCH_LIMIT = 8,
	/* A frame pointer that leads further than this points into another stack. */
	FRAME_SIZE_LIMIT_BYTES = 1 << 20,
	/* The most words that walk_record_is_next() examines in one frame, and in one walk. */
	FRAME_SCAN_LIMIT = 1024,
	WALK_SCAN_LIMIT = 16384,
	/* No program maps code in the first page. */
	LOWEST_CODE_ADDRESS = 4096,
	USER_ADDRESS_BITS = 48,
};

const struct rule FRAME_POINTER_RULE = { .kind = RULE_FRAME_POINTER };

const struct rule *walk_find_rule(struct unwind_walk *walk, enum rule_source source)
{
	const struct walk_position *position = &walk->position;
	struct unwind_table *table = position->region->table;
	if (!table)
		return &FRAME_POINTER_RULE;

	struct rule_key key = { position->pc - position->region->bias, walk->table_serial, source,
		                position->is_return_address };
	const struct rule *cached = rule_cache_find(walk->cache, key);
	if (cached)
		return cached;
	struct inference_session *session = rule_cache_session(walk->cache, key);
	struct rule rule = source == RULE_SOURCE_TABLE
	                           ? unwind_table_find_rule_within(table, key.address, key.is_return_address, session)
	                           : unwind_table_infer_rule(table, key.address, key.is_return_address, session);
	return rule_cache_add(walk->cache, key, rule);
}

bool walk_move_to(struct unwind_walk *walk, uint64_t pc, bool is_return_address)
{
	struct walk_position *position = &walk->position;
	position->pc = pc;
	position->is_return_address = is_return_address;
	uint64_t inside = pc - is_return_address;
	if (!position->region || inside < position->region->start || inside >= position->region->end) {
		position->region = walk->find_code(walk->context, inside);
		if (!position->region)
			return false;
		walk->table_serial = position->region->table ? unwind_table_serial(position->region->table) : 0;
	}
	position->rule = walk_find_rule(walk, RULE_SOURCE_TABLE);
	return !(position->rule->flags & RULE_NO_RETURN_ADDRESS);
}

/*
 * Whether all memory between two addresses was copied, which shows that they are on the same stack. The pieces of one
 * stack are sorted by address.
 */
static bool is_one_stack(const struct snapshot *snapshot, uint64_t low, uint64_t high)
{
	for (size_t i = 0; i < snapshot->piece_count; i++) {
		const struct stack_piece *piece = &snapshot->pieces[i];
		if (low - piece->address < piece->size_bytes)
			low = piece->address + piece->size_bytes;
	}
	return low >= high;
}

/*
 * A caller's frame must lie at a higher address, or on another stack. The stack pointer may stay the same only in a
 * step out of a function that was stopped before it had made a frame.
 */
static bool made_progress(struct unwind_walk *walk, uint64_t old_sp, bool through_signal)
{
	uint64_t sp = walk->registers.values[REGISTER_SP];
	if (sp > old_sp || (sp == old_sp && !walk->position.is_return_address && !through_signal))
		return true;
	if (sp == old_sp || (!through_signal && is_one_stack(walk->memory.snapshot, sp, old_sp)))
		return false;
	return ++walk->stack_switches <= STACK_SWITCH_LIMIT;
}

/*
 * Returns the return address that a return probe replaced in the frame that returns to `sp`, or 0. The snapshot's list
 * still has the entries of functions that a longjmp has left. Those lie below `sp`, and are skipped.
 */
static uint64_t original_return_address(const struct snapshot *snapshot, uint64_t sp)
{
	struct snapshot_section section = snapshot_find_section(snapshot, SECTION_REPLACED_RETURNS);
	const struct replaced_return *returns = section.bytes;
	for (size_t i = 0; i < section.size_bytes / sizeof(*returns); i++)
		if (returns[i].sp >= sp)
			return returns[i].address;
	return 0;
}

/* The walk already has the caller's registers. */
static bool move_to_caller(struct unwind_walk *walk, uint64_t pc, bool is_return_address)
{
	const struct snapshot *snapshot = walk->memory.snapshot;
	pc = strip_signature(pc);
	if (pc == snapshot->return_trampoline)
		pc = original_return_address(snapshot, walk->registers.values[REGISTER_SP]);
	return walk_move_to(walk, pc, is_return_address);
}

bool walk_step(struct unwind_walk *walk, const struct rule *rule)
{
	const struct snapshot *snapshot = walk->memory.snapshot;
	uint64_t old_sp = walk->registers.values[REGISTER_SP], caller_pc;
	bool interrupted = rule->flags & RULE_INTERRUPTED_CALLER;
	if (rule->flags & RULE_GO_ROLE) {
		if (!go_step(&walk->go, rule, &walk->memory, &walk->registers, &caller_pc))
			return false;
	} else if (!rule_apply(rule, walk->position.region->bias, &walk->memory, &walk->registers, &caller_pc) ||
	           !made_progress(walk, old_sp, interrupted)) {
		return false;
	}
	/* A coroutine may inherit the frame pointer of its creator, whose frames have long been gone. */
	if (rule->kind == RULE_FRAME_POINTER && !snapshot->has_only_frame_records &&
	    walk->registers.values[REGISTER_SP] - old_sp > FRAME_SIZE_LIMIT_BYTES)
		return false;
	walk->position.is_from_frame_record = rule->kind == RULE_FRAME_POINTER;
	walk->position.is_guessed = rule->flags & RULE_GUESSED;
	return move_to_caller(walk, caller_pc, !interrupted);
}

bool walk_step_to(struct unwind_walk *walk, const struct registers *registers, uint64_t caller_pc)
{
	uint64_t old_sp = walk->registers.values[REGISTER_SP];
	walk->registers = *registers;
	if (!made_progress(walk, old_sp, false))
		return false;
	walk->position.is_from_frame_record = walk->position.is_guessed = false;
	return move_to_caller(walk, caller_pc, true);
}

bool walk_try_step(struct unwind_walk *walk, const struct rule *rule)
{
	struct unwind_walk before = *walk;
	if (walk_step(walk, rule))
		return true;
	/* The caller of the unwinder learns from this address whether too little of the stack was copied. */
	before.memory.last_address = walk->memory.last_address;
	*walk = before;
	return false;
}

bool walk_try_frameless_step(struct unwind_walk *walk)
{
	static const struct rule as_on_entry = { .kind = RULE_OFFSETS,
		                                 .flags = RULE_GUESSED,
		                                 .cfa_register = REGISTER_SP,
		                                 .cfa_offset = CALL_PUSHES_BYTES,
		                                 .saved_count = 1,
		                                 .saved_registers = { REGISTER_RETURN },
		                                 .saved_slots = { -1 } };
	/* A runtime need not keep the stack aligned between its own functions. */
	bool is_aligned_as_on_entry =
		!walk->position.region->table ||
		(walk->registers.values[REGISTER_SP] + CALL_PUSHES_BYTES) % STACK_ALIGNMENT_BYTES == 0;
	/* The link register keeps a plausible address long after a function has built its frame. */
	return !HAS_LINK_REGISTER && !walk->position.is_return_address && is_aligned_as_on_entry &&
	       walk_try_step(walk, &as_on_entry);
}

/*
 * The frame's own return address does not count, since HotSpot's adapters leave a copy of it in the frame. If such a
 * word is the return address of a recursive call instead, then that of the outermost call lies above it, and counts.
 */
static bool is_code_address(const struct unwind_walk *walk, const struct stack_memory *memory, uint64_t word)
{
	word = strip_signature(word);
	return word != walk->position.pc && word >= LOWEST_CODE_ADDRESS && !(word >> USER_ADDRESS_BITS) &&
	       !piece_holds_word(&memory->recent, word) && walk->find_code(walk->context, word);
}

bool walk_record_is_next(struct unwind_walk *walk)
{
	uint64_t sp = walk->registers.values[REGISTER_SP], record, word;
	if (!register_read(&walk->registers, REGISTER_FP, &record) || (record - sp) / WORD_BYTES > FRAME_SCAN_LIMIT)
		return false;
	struct stack_memory memory = walk->memory;
	for (uint64_t address = sp; address < record; address += WORD_BYTES)
		if (++walk->scanned_words > WALK_SCAN_LIMIT || !stack_read(&memory, address, &word) ||
		    is_code_address(walk, &memory, word))
			return false;
	return true;
}
