#include "unwind/jit_step.h"

enum {
	/* The most by which JIT code is expected to extend a frame that it did not make. */
	FRAME_EXTENSION_LIMIT_BYTES = 2048,
};

/* What fetch_code() needs and finds out during the inference of one rule. */
struct jit_fetcher {
	const struct unwind_walk *walk;
	const struct code_region *region;
	struct inference_session *session;
	/* The first address in an ELF file that the code jumps to, and its region. They are 0 if there is none. */
	uint64_t exit_address;
	const struct code_region *exit_region;
};

static bool fetch_code(void *context, int64_t position, struct code *code)
{
	struct jit_fetcher *fetcher = context;
	const struct unwind_walk *walk = fetcher->walk;
	uint64_t address = walk->position.pc + (uint64_t)position;
	const struct code_region *region = fetcher->region;
	if (address < region->start || address >= region->end)
		region = walk->find_code(walk->context, address);
	if (region && region->table && !fetcher->exit_region) {
		fetcher->exit_address = address;
		fetcher->exit_region = region;
	}
	if (!region || !region->copy_jit_code)
		return false;
	fetcher->region = region;
	struct jit_copy copy = region->copy_jit_code(walk->context, region, address);
	fetcher->session->is_cut_short |= copy.status == JIT_COPY_PENDING;
	*code = copy.code;
	return copy.status == JIT_COPY_READY;
}

/*
 * The rule for JIT code that never returns, but jumps into an ELF file. If the file's table has a frame at the
 * destination, the code is a trace that runs on the frame of its interpreter, as in LuaJIT.
 */
static struct rule rule_from_exit(const struct jit_fetcher *fetcher)
{
	struct unwind_walk at_exit = *fetcher->walk;
	if (!fetcher->exit_region || !walk_move_to(&at_exit, fetcher->exit_address, false))
		return (struct rule){ .kind = RULE_DEAD_END };
	struct rule rule = *at_exit.position.rule;
	if (rule.kind == RULE_NOT_LOADED)
		return rule;
	if (rule.kind != RULE_OFFSETS || rule.flags || rule.cfa_register != REGISTER_SP ||
	    rule.cfa_offset <= CALL_PUSHES_BYTES)
		return (struct rule){ .kind = RULE_DEAD_END };
	rule.flags = RULE_ON_EXTENDED_FRAME;
	return rule;
}

static const struct rule *find_jit_rule(struct unwind_walk *walk, uint32_t serial)
{
	const struct walk_position *position = &walk->position;
	struct rule_key key = { position->pc, serial, RULE_SOURCE_JIT, position->is_return_address };
	const struct rule *cached = rule_cache_find(walk->cache, key);
	if (cached)
		return cached;

	struct jit_fetcher fetcher = { .walk = walk,
		                       .region = position->region,
		                       .session = rule_cache_session(walk->cache, key) };
	struct inference_request request = { .after_call = position->is_return_address,
		                             .session = fetcher.session,
		                             .fetch = fetch_code,
		                             .context = &fetcher };
	struct rule rule = { .kind = RULE_DEAD_END };
	enum inference inference = infer_from_return(&request, &rule);
	if (inference < INFERENCE_LIKELY && uses_frame_pointer(&request)) {
		rule_release(&rule);
		return rule_cache_add(walk->cache, key, FRAME_POINTER_RULE);
	}
	if (inference < INFERENCE_LIKELY && fetcher.session->is_cut_short) {
		rule_release(&rule);
		rule = (struct rule){ .kind = RULE_NOT_LOADED };
	} else if (inference == INFERENCE_NONE) {
		rule = rule_from_exit(&fetcher);
	}
	fetcher.session->is_cut_short |= rule.kind == RULE_NOT_LOADED;
	return rule_cache_add(walk->cache, key, rule);
}

static bool try_step_with_sp(struct unwind_walk *walk, const struct rule *rule, uint64_t sp)
{
	struct unwind_walk moved = *walk;
	register_write(&moved.registers, REGISTER_SP, sp);
	if (!walk_step(&moved, rule))
		return false;
	*walk = moved;
	return true;
}

/*
 * The code has lowered the stack pointer by an amount that its instructions do not show, so this takes the smallest
 * amount that gives a plausible caller.
 */
static bool step_from_extended_frame(struct unwind_walk *walk, struct rule rule)
{
	uint64_t sp = walk->registers.values[REGISTER_SP];
	uint64_t first = (sp + STACK_ALIGNMENT_BYTES - 1) & -(uint64_t)STACK_ALIGNMENT_BYTES;
	for (uint64_t extension = 0; extension <= FRAME_EXTENSION_LIMIT_BYTES; extension += STACK_ALIGNMENT_BYTES) {
		/* Any address in JIT code passes for a return address, which is too weak a test for a search. */
		struct unwind_walk caller = *walk;
		if (try_step_with_sp(&caller, &rule, first + extension) && caller.position.region->table) {
			*walk = caller;
			return true;
		}
	}
	return false;
}

/*
 * HotSpot's interpreter puts its local variables between its frame record and the frame of a compiled caller, so the
 * step by frame pointer leaves the stack pointer too low. The true value is in the word below the record. Returns that
 * word if it can be such a value, and otherwise 0.
 */
static uint64_t find_sp_below_record(const struct unwind_walk *walk)
{
	struct stack_memory memory = walk->memory;
	uint64_t sp = walk->registers.values[REGISTER_SP], saved;
	if (!walk->position.is_from_frame_record || !stack_read(&memory, sp - 3 * WORD_BYTES, &saved))
		return 0;
	return saved > sp && saved - sp <= FRAME_EXTENSION_LIMIT_BYTES && saved % STACK_ALIGNMENT_BYTES == 0 ? saved
	                                                                                                     : 0;
}

/* Whether the rule finds the CFA just above the frame record that the frame pointer points to. */
static bool agrees_with_frame_pointer(const struct unwind_walk *walk, const struct rule *rule)
{
	uint64_t base, record;
	return rule->kind == RULE_OFFSETS && register_read(&walk->registers, rule->cfa_register, &base) &&
	       register_read(&walk->registers, REGISTER_FP, &record) &&
	       base + (uint64_t)rule->cfa_offset == record + 2 * WORD_BYTES;
}

static bool step_by_instructions(struct unwind_walk *walk, uint32_t serial)
{
	const struct rule *rule = find_jit_rule(walk, serial);
	if (rule->kind == RULE_NOT_LOADED)
		return false;
	if (rule->kind == RULE_FRAME_POINTER || agrees_with_frame_pointer(walk, rule))
		return walk_try_step(walk, &FRAME_POINTER_RULE);

	bool has_stepped;
	uint64_t saved_sp = find_sp_below_record(walk);
	if (rule->flags & RULE_ON_EXTENDED_FRAME)
		has_stepped = step_from_extended_frame(walk, *rule);
	else if (saved_sp)
		has_stepped =
			try_step_with_sp(walk, rule, saved_sp) || walk_try_step(walk, find_jit_rule(walk, serial));
	else
		has_stepped = walk_try_step(walk, rule);
	has_stepped = has_stepped || walk_try_frameless_step(walk);
	/* The code may have changed between the sample and the copy. */
	walk->position.is_guessed |= has_stepped;
	return has_stepped;
}

bool walk_step_from_jit_code(struct unwind_walk *walk)
{
	const struct walk_position position = walk->position;
	bool is_record_next = walk_record_is_next(walk);
	/* With a link register, an interrupted function may have a return address that is not on the stack. */
	if (is_record_next && (position.is_return_address || !HAS_LINK_REGISTER) &&
	    walk_try_step(walk, &FRAME_POINTER_RULE))
		return true;

	struct jit_copy copy = position.region->copy_jit_code(walk->context, position.region,
	                                                      position.pc - position.is_return_address);
	if (copy.status == JIT_COPY_PENDING)
		return false;
	if (copy.status == JIT_COPY_READY && step_by_instructions(walk, copy.serial))
		return true;
	/* Without the code, a frame record is trusted if the callee had one too. */
	bool continues_chain = copy.status == JIT_COPY_UNREADABLE && position.is_from_frame_record;
	return (is_record_next || continues_chain) && walk_step(walk, &FRAME_POINTER_RULE);
}
