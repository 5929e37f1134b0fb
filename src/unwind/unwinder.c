/*
 * Each frame costs one look-up in a cache of rules and a few reads of the copied stack. A step counts only if it leads
 * to a plausible frame: further up the stack, in executable memory, and just after a call where the code can be read.
 * So a wrong rule or a damaged stack gives a stack that is truncated, and never one with invented frames.
 */
#include "unwind/unwinder.h"

#include <stdlib.h>

#include "base/memory.h"
#include "unwind/go.h"
#include "unwind/table.h"

enum {
	CACHE_SET_BITS = 14,
	/*
	 * The most times that one walk may move down to another stack. A real stack needs only a few: for example, from
	 * a signal handler's alternate stack to a coroutine's, and from there to a third.
	 */
	STACK_SWITCH_LIMIT = 8,
	/* A frame pointer that leads further than this points into another stack. */
	FRAME_SIZE_LIMIT_BYTES = 1 << 20,
};

struct cached_rule {
	uint64_t address;
	uint32_t table_serial;
	bool is_return_address;
	struct rule rule;
};

/* The more recently used rule comes first. */
struct cache_set {
	struct cached_rule ways[2];
};

struct unwinder {
	struct cache_set *cache;
	struct unwound_frame *frames;
	size_t frame_limit;
};

/* The frame that a walk has reached. */
struct walk_position {
	uint64_t pc;
	/* False for the innermost frame and for one that a signal interrupted: there the thread was stopped at `pc`. */
	bool is_return_address;
	const struct code_region *region;
	/* Points into the cache, and is valid until the next look-up. */
	const struct rule *rule;
};

struct unwind_walk {
	struct unwinder *unwinder;
	code_finder find_code;
	void *context;
	struct stack_memory memory;
	struct registers registers;
	struct walk_position position;
	uint32_t table_serial;
	unsigned stack_switches;
	struct go_walk go;
};

static const struct rule FRAME_POINTER_RULE = { .kind = RULE_FRAME_POINTER };

struct unwinder *unwinder_create(size_t frame_limit)
{
	struct unwinder *unwinder = NEW(struct unwinder);
	unwinder->cache = NEW_ARRAY(struct cache_set, 1 << CACHE_SET_BITS);
	unwinder->frames = NEW_ARRAY(struct unwound_frame, frame_limit);
	unwinder->frame_limit = frame_limit;
	return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	for (size_t set = 0; set < 1 << CACHE_SET_BITS; set++) {
		rule_release(&unwinder->cache[set].ways[0].rule);
		rule_release(&unwinder->cache[set].ways[1].rule);
	}
	free(unwinder->cache);
	free(unwinder->frames);
	free(unwinder);
}

static bool is_cached(const struct cached_rule *way, uint32_t serial, uint64_t address, bool is_return_address)
{
	return way->address == address && way->table_serial == serial && way->is_return_address == is_return_address;
}

static const struct rule *find_rule(struct unwind_walk *walk)
{
	const struct walk_position *position = &walk->position;
	if (!position->region->table)
		return &FRAME_POINTER_RULE;

	uint32_t serial = walk->table_serial;
	uint64_t address = position->pc - position->region->bias;
	uint64_t hash = (address + ((uint64_t)serial << 32)) * UINT64_C(0x9e3779b97f4a7c15);
	struct cached_rule *ways = walk->unwinder->cache[hash >> (64 - CACHE_SET_BITS)].ways;
	if (is_cached(&ways[0], serial, address, position->is_return_address))
		return &ways[0].rule;

	struct cached_rule found = ways[1];
	if (!is_cached(&found, serial, address, position->is_return_address)) {
		rule_release(&found.rule);
		found = (struct cached_rule){ address, serial, position->is_return_address,
			                      unwind_table_find_rule(position->region->table, address,
			                                             position->is_return_address) };
	}
	ways[1] = ways[0];
	ways[0] = found;
	return &ways[0].rule;
}

/* Makes `pc` the current frame. Returns false if no frame can be at that address. */
static bool move_to(struct unwind_walk *walk, uint64_t pc, bool is_return_address)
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
	position->rule = find_rule(walk);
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

static bool step_by(struct unwind_walk *walk, const struct rule *rule)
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
	caller_pc = strip_signature(caller_pc);
	if (caller_pc == snapshot->return_trampoline)
		caller_pc = original_return_address(snapshot, walk->registers.values[REGISTER_SP]);
	return move_to(walk, caller_pc, !interrupted);
}

static bool step_by_own_rule_or_frame_pointer(struct unwind_walk *walk)
{
	struct unwind_walk before = *walk;
	if (step_by(walk, walk->position.rule))
		return true;
	*walk = before;
	return step_by(walk, &FRAME_POINTER_RULE);
}

/*
 * Unwind rules are still used at both ends of a frame-pointer chain: for an innermost function that has no frame
 * record, and for the start-up code that comes before the first record.
 */
static bool step_along_frame_records(struct unwind_walk *walk)
{
	if (!walk->position.is_return_address)
		return step_by_own_rule_or_frame_pointer(walk);
	struct unwind_walk before = *walk;
	if (step_by(walk, &FRAME_POINTER_RULE))
		return true;
	*walk = before;
	return step_by(walk, find_rule(walk));
}

static bool step_to_caller(struct unwind_walk *walk)
{
	const struct rule *rule = walk->position.rule;
	/* Following the frame pointer from here could skip a caller without any sign of it, so the walk stops. */
	if (rule->kind == RULE_NOT_LOADED)
		return false;
	/* DWARF expressions, such as those for a PLT, read the frame's own pc from the return address column. */
	if (!HAS_LINK_REGISTER)
		register_write(&walk->registers, REGISTER_RETURN, walk->position.pc);
	if (walk->memory.snapshot->has_only_frame_records)
		return step_along_frame_records(walk);
	return rule->flags & RULE_INFERRED ? step_by_own_rule_or_frame_pointer(walk) : step_by(walk, rule);
}

static bool is_at_root(const struct unwind_walk *walk)
{
	const struct rule *rule = walk->position.rule;
	return rule->kind == RULE_ROOT ||
	       (rule->flags & RULE_AFTER_CLONE && walk->registers.values[REGISTER_RESULT] == 0);
}

/*
 * The kernel's return trampoline on x86-64 makes a system call that ends 13 bytes in, pops r11 and rcx, and returns.
 * By then the kernel has dropped the probe from its list, and put the real return address above those two words.
 */
static uint64_t leave_return_trampoline(struct unwind_walk *walk, uint64_t pc)
{
	uint64_t offset = pc - walk->memory.snapshot->return_trampoline;
	if (HAS_LINK_REGISTER || offset < 13 || offset > 16)
		return pc;
	uint64_t slot = walk->registers.values[REGISTER_SP] + WORD_BYTES * ((offset < 15) + (offset < 16));
	if (stack_read(&walk->memory, slot, &pc))
		register_write(&walk->registers, REGISTER_SP, slot + WORD_BYTES);
	return pc;
}

struct unwound_stack unwinder_run(struct unwinder *unwinder, const struct snapshot *snapshot, code_finder find_code,
                                  void *context)
{
	struct unwind_walk walk = { .unwinder = unwinder, .find_code = find_code, .context = context };
	walk.memory.snapshot = snapshot;
	memcpy(walk.registers.values, snapshot->registers, sizeof(snapshot->registers));
	walk.registers.known = UINT32_MAX >> (32 - SNAPSHOT_REGISTER_COUNT);

	struct unwound_stack stack = { .frames = unwinder->frames };
	uint64_t pc = leave_return_trampoline(&walk, snapshot->pc);
	for (bool found = move_to(&walk, pc, false); found && stack.count < unwinder->frame_limit;
	     found = step_to_caller(&walk)) {
		const struct walk_position *position = &walk.position;
		bool in_call = position->is_return_address && !(position->rule->flags & RULE_TRAMPOLINE);
		unwinder->frames[stack.count++] = (struct unwound_frame){ .address = position->pc - in_call,
			                                                  .sp = walk.registers.values[REGISTER_SP],
			                                                  .region = position->region };
		stack.last_rule_kind = position->rule->kind;
		stack.last_rule_flags = position->rule->flags;
		bool is_go_root = position->rule->flags & RULE_GO_ROLE &&
		                  go_enter_frame(&walk.go, position->rule, position->is_return_address, snapshot);
		if (is_go_root || is_at_root(&walk)) {
			stack.complete = true;
			break;
		}
	}
	stack.last_sp = walk.registers.values[REGISTER_SP];
	stack.last_read_address = walk.memory.last_address;
	return stack;
}
