#include "unwind/jit_step.h"

#include "base/memory.h"

enum {
	/* The most by which JIT code is expected to extend a frame that it did not make. */
	FRAME_EXTENSION_LIMIT_BYTES = 2048,
	/* The search through such a frame is slow, and a real stack has only one of them. */
	EXTENDED_FRAME_LIMIT = 2,
	/*
	 * Inferring a rule for each frame is slow, so the frame pointers of a region are trusted once this many rules
	 * have agreed with them. One rule that disagrees cancels as many.
	 */
	TRUSTED_AGREEMENT = 32,
	AGREEMENT_LIMIT = 8 * TRUSTED_AGREEMENT,
	/* In a trusted region, one of this many steps is still checked. */
	CHECK_INTERVAL = 127,
	/* How far above a frame record another one with the same link is looked for. */
	COPIED_RECORD_LIMIT_BYTES = 4096,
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

/* The rule for JIT code in which no return was found. */
static struct rule rule_without_return(const struct jit_fetcher *fetcher, const struct inference_request *request)
{
	struct rule rule = rule_from_exit(fetcher);
	if (rule.kind != RULE_DEAD_END || infer_from_prologue(request, &rule))
		return rule;
	return (struct rule){ .kind = fetcher->session->is_cut_short ? RULE_NOT_LOADED : RULE_DEAD_END };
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
		                             .is_jit_code = true,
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
		rule = rule_without_return(&fetcher, &request);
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
	if (++walk->extended_frames > EXTENDED_FRAME_LIMIT)
		return false;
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

/* Whether the rule restores the frame pointer from the frame record that it points to, at the top of the frame. */
static bool agrees_with_frame_pointer(const struct unwind_walk *walk, const struct rule *rule)
{
	struct stack_memory memory = walk->memory;
	struct registers caller = walk->registers;
	uint64_t record, saved, restored, caller_pc;
	return register_read(&walk->registers, REGISTER_FP, &record) && stack_read(&memory, record, &saved) &&
	       rule_apply(rule, 0, &memory, &caller, &caller_pc) && register_read(&caller, REGISTER_FP, &restored) &&
	       restored == saved && caller.values[REGISTER_SP] - record - 2 * WORD_BYTES <= WORD_BYTES;
}

/* Only a frame that has made a call tells whether its compiler keeps frame pointers. */
static void count_agreement(struct unwind_walk *walk, const struct walk_position *frame, int change)
{
	struct jit_statistics *statistics = rule_cache_jit_statistics(walk->cache, frame->region->start);
	if (frame->is_return_address)
		statistics->agreement = MAX(-AGREEMENT_LIMIT, MIN(statistics->agreement + change, AGREEMENT_LIMIT));
}

static bool step_by_rule(struct unwind_walk *walk, const struct rule *rule, uint32_t serial)
{
	if (rule->flags & RULE_ON_EXTENDED_FRAME)
		return step_from_extended_frame(walk, *rule);
	uint64_t saved_sp = find_sp_below_record(walk);
	if (!saved_sp)
		return walk_try_step(walk, rule);
	return try_step_with_sp(walk, rule, saved_sp) || walk_try_step(walk, find_jit_rule(walk, serial));
}

/* Set `allows_guess` unless the frame pointer is a better bet than a guess. */
static bool step_by_instructions(struct unwind_walk *walk, uint32_t serial, bool allows_guess)
{
	const struct walk_position frame = walk->position;
	const struct rule *rule = find_jit_rule(walk, serial);
	if (rule->kind == RULE_NOT_LOADED)
		return false;
	bool agrees = rule->flags & RULE_INFERRED && agrees_with_frame_pointer(walk, rule);
	if (agrees)
		count_agreement(walk, &frame, 1);
	if (agrees || rule->kind == RULE_FRAME_POINTER)
		return walk_try_step(walk, &FRAME_POINTER_RULE);

	bool is_guess = rule->flags & (RULE_GUESSED | RULE_ON_EXTENDED_FRAME);
	bool has_stepped = (allows_guess || !is_guess) && step_by_rule(walk, rule, serial);
	if (has_stepped && !is_guess)
		count_agreement(walk, &frame, -TRUSTED_AGREEMENT);
	has_stepped = has_stepped || (allows_guess && walk_try_frameless_step(walk));
	/* Even a rule that is no guess may be wrong, if the code has changed between the sample and the copy. */
	walk->position.is_guessed |= has_stepped;
	return has_stepped;
}

/*
 * When .NET replaces a running method by optimized code, the new code stays on top of the old frame, and starts its own
 * record with a copy of the old record's link. Following that link would skip the method's caller. If there seems to
 * be such an old record, this sets `*caller` to the walk after a step through it.
 */
static bool find_original_record(const struct unwind_walk *walk, struct unwind_walk *caller)
{
	struct stack_memory memory = walk->memory;
	uint64_t record, link, word;
	if (!walk->position.region->may_copy_frame_records || !register_read(&walk->registers, REGISTER_FP, &record) ||
	    !stack_read(&memory, record, &link))
		return false;
	for (uint64_t at = record + 2 * WORD_BYTES; at < link && at - record < COPIED_RECORD_LIMIT_BYTES;
	     at += WORD_BYTES) {
		if (!stack_read(&memory, at, &word) || word != link)
			continue;
		*caller = *walk;
		register_write(&caller->registers, REGISTER_FP, at);
		if (walk_try_step(caller, &FRAME_POINTER_RULE))
			return true;
	}
	return false;
}

/* Whether no return has been found from which a rule follows, as in an endless loop. */
static bool lacks_certain_rule(struct unwind_walk *walk, uint32_t serial)
{
	const struct rule *rule = find_jit_rule(walk, serial);
	return rule->kind == RULE_FRAME_POINTER || rule->kind == RULE_DEAD_END || rule->kind == RULE_NOT_LOADED ||
	       rule->flags & RULE_GUESSED;
}

bool walk_step_from_jit_code(struct unwind_walk *walk)
{
	const struct walk_position frame = walk->position;
	struct jit_statistics *statistics = rule_cache_jit_statistics(walk->cache, frame.region->start);
	/* What seems to be an old record may be stale data, so the instructions decide if they can. */
	struct unwind_walk beyond_original;
	bool is_doubtful = find_original_record(walk, &beyond_original);
	bool is_trusted = statistics->agreement >= TRUSTED_AGREEMENT && !is_doubtful;
	bool has_agreed = statistics->agreement > 0;
	if (is_trusted && frame.is_return_address && ++statistics->unchecked_steps % CHECK_INTERVAL &&
	    walk_try_step(walk, &FRAME_POINTER_RULE))
		return true;

	/*
	 * An interrupted function may be in its prologue. Its return address is then below the frame record, unless it
	 * is in a link register.
	 */
	bool is_record_next = walk_record_is_next(walk);
	bool skips_no_frame = is_record_next && !is_doubtful && (frame.is_return_address || !HAS_LINK_REGISTER);
	if (is_trusted && !frame.is_return_address && skips_no_frame && walk_try_step(walk, &FRAME_POINTER_RULE))
		return true;

	struct jit_copy copy =
		frame.region->copy_jit_code(walk->context, frame.region, frame.pc - frame.is_return_address);
	if (is_doubtful && (copy.status != JIT_COPY_READY || lacks_certain_rule(walk, copy.serial))) {
		*walk = beyond_original;
		return true;
	}
	if (copy.status == JIT_COPY_READY && step_by_instructions(walk, copy.serial, !skips_no_frame))
		return true;
	/* A stack that is truncated for lack of a copy is unwound again once the copy is there. */
	if (copy.status == JIT_COPY_PENDING && !skips_no_frame && !(is_trusted && frame.is_return_address))
		return false;
	/* Without a rule, weaker signs that the code keeps frame pointers have to do. */
	bool is_likely =
		copy.status == JIT_COPY_UNREADABLE ? frame.is_from_frame_record : has_agreed && frame.is_return_address;
	return (is_trusted || is_record_next || is_likely) && walk_step(walk, &FRAME_POINTER_RULE);
}
