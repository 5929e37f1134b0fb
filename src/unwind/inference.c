#include "unwind/inference.h"

#include "unwind/inferred_rule.h"
#include "unwind/path_search.h"

enum {
	/* In code without jumps, the distance between the addresses for which summaries are made. */
	SUMMARY_STRIDE_BYTES = 256,
	/* The most instructions that uses_frame_pointer() looks at. */
	FRAME_POINTER_STEP_LIMIT = 256,
	/* How far back infer_from_prologue() looks, and how many bytes of that cost one step of the budget. */
	PROLOGUE_DISTANCE_LIMIT_BYTES = 1 << 16,
	SCANNED_BYTES_PER_STEP = 16,
	/* How far from the ELF entry point the start-up code may extend. */
	ENTRY_CODE_LIMIT_BYTES = 160
};

/* What passing a call or an indirect jump adds to a path's doubt. */
enum {
	CALL_DOUBT = 1,
	GUESS_DOUBT = TRANSFER_LIMIT
};

/* Whether a state just after a return has a known CFA and return address, which lie above the initial stack pointer. */
static bool has_plausible_caller(const struct symbolic_state *state)
{
	struct symbolic_value cfa = state->registers[REGISTER_SP], return_address = state->registers[REGISTER_RETURN];
	return !symbolic_is_opaque(cfa) && !symbolic_is_opaque(return_address) &&
	       !symbolic_is_below(cfa, symbolic_initial(REGISTER_SP)) &&
	       !(return_address.base == REGISTER_SP && return_address.offsets[0] < 0);
}

/* Executes the return that a path has reached, and says how far the registers that result can be trusted. */
static enum inference finish_path(struct code_path *path, const struct instruction *instruction)
{
	struct symbolic_state *state = &path->state;
	struct symbolic_value *registers = state->registers, sp = registers[REGISTER_SP];
	if (!HAS_LINK_REGISTER)
		registers[REGISTER_RETURN] = symbolic_load(state, sp);
	registers[REGISTER_SP] = symbolic_add(state, sp, CALL_PUSHES_BYTES + instruction->popped_bytes);
	if (!has_plausible_caller(state))
		return INFERENCE_NONE;
	if (!path->has_called)
		return path->is_guessed ? INFERENCE_GUESS : INFERENCE_SURE;
	/*
	 * A compiled function has its frame when it makes a call, so its stack pointer is lower at a call than at the
	 * return, and it restores the frame pointer. Otherwise either this is assembly, or the path ran past a call
	 * that never returns and into the next function. Padding after a call points to the latter.
	 */
	if (symbolic_is_below(sp, path->sp_at_call) || symbolic_equals(sp, path->sp_at_call) ||
	    symbolic_is_opaque(registers[REGISTER_FP]))
		return path->has_padding_after_call ? INFERENCE_NONE : INFERENCE_GUESS;
	return path->is_guessed ? INFERENCE_GUESS : INFERENCE_LIKELY;
}

/*
 * An indirect jump that follows the removal of a frame is taken to be a tail call. Any other is taken to go through a
 * jump table. The code after it is then usually one of the table's cases, and all cases have the same stack layout.
 */
static bool is_tail_call(const struct code_path *path, const struct instruction *jump)
{
	return jump->follows_epilogue ||
	       symbolic_is_below(symbolic_initial(REGISTER_SP), path->state.registers[REGISTER_SP]);
}

/*
 * In JIT code, a direct jump just after the frame pointer was popped is taken to be a tail call too. It often leads to
 * the runtime's code for exceptions, which does not return in the usual way.
 */
static bool has_just_popped_fp(struct symbolic_state *state)
{
	struct symbolic_value slot = symbolic_add(state, state->registers[REGISTER_SP], -WORD_BYTES);
	return symbolic_equals(state->registers[REGISTER_FP], symbolic_load(state, slot));
}

/* Searches for the most trustworthy path from `position` to a return. */
static enum inference search_return(const struct inference_request *request, int64_t position,
                                    struct symbolic_state *at_return)
{
	struct path_search search;
	struct code_path path;
	path_search_start(&search, request, &path, position);
	if (request->after_call)
		path_apply_call(&path);

	enum inference best = INFERENCE_NONE;
	/* A path that is itself guessed cannot improve on a guess. */
	while (best < INFERENCE_GUESS || (best == INFERENCE_GUESS && !path.is_guessed)) {
		struct instruction instruction = path_search_step(&search, &path, INT64_MAX);
		bool guesses_tail_call = instruction.is_indirect_jump
		                                 ? is_tail_call(&path, &instruction)
		                                 : instruction.flow == FLOW_JUMP && request->is_jit_code &&
		                                           has_just_popped_fp(&path.state);
		bool leaves = guesses_tail_call || instruction.flow == FLOW_RETURN;
		path.is_guessed |= guesses_tail_call || instruction.is_indirect_jump;
		if (instruction.flow == FLOW_CALL && !request->is_jit_code) {
			path_search_add_doubt(&search, &path, CALL_DOUBT);
		} else if (instruction.is_indirect_jump && !leaves) {
			path.position += (int64_t)instruction.size_bytes;
			path_search_add_doubt(&search, &path, GUESS_DOUBT);
		} else if (leaves || instruction.flow == FLOW_UNKNOWN) {
			enum inference found = leaves ? finish_path(&path, &instruction) : INFERENCE_NONE;
			if (found > best) {
				best = found;
				*at_return = path.state;
			}
			if (!path_search_take_pending(&search, &path))
				break;
		}
	}
	return best;
}

/* Like search_return(), but reuses the session's summary for that position, or makes one. */
static enum inference summarize(const struct inference_request *request, int64_t position,
                                struct symbolic_state *at_return)
{
	struct inference_session *session = request->session;
	if (!session)
		return search_return(request, position, at_return);
	uint64_t address = session->address + (uint64_t)position;
	uint64_t hash = (address + (session->code_id << 24)) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
	struct return_summary *summary = &session->summaries[hash % SUMMARY_COUNT];
	if (summary->code_id != session->code_id || summary->address != address) {
		summary->inference = search_return(request, position, &summary->at_return);
		summary->address = address;
		/* After a failure, the caller wants to see where JIT code jumps to, so the search is repeated. */
		bool is_reusable = !session->is_cut_short && (summary->inference || !request->is_jit_code);
		summary->code_id = is_reusable ? session->code_id : 0;
	}
	*at_return = summary->at_return;
	return summary->inference;
}

/*
 * A thread can be interrupted at any of the thousands of instructions of an unrolled loop. So that they share searches,
 * this only executes them up to the next jump or the next multiple of SUMMARY_STRIDE_BYTES, and uses a summary there.
 */
static enum inference follow_to_return(const struct inference_request *request, struct symbolic_state *state)
{
	uint64_t address = request->session ? request->session->address : 0;
	int64_t position = 0, end = SUMMARY_STRIDE_BYTES - (int64_t)(address % SUMMARY_STRIDE_BYTES);
	symbolic_state_init(state);
	while (position < end) {
		struct instruction instruction = inference_decode(request, position);
		if (instruction.flow != FLOW_NEXT)
			break;
		symbolic_execute(state, &instruction);
		position += (int64_t)instruction.size_bytes;
	}
	struct symbolic_state later;
	enum inference inference = summarize(request, position, &later);
	if (inference == INFERENCE_NONE)
		return inference;
	symbolic_append(state, &later);
	return has_plausible_caller(state) ? inference : INFERENCE_NONE;
}

enum inference infer_from_return(const struct inference_request *request, struct rule *rule)
{
	struct symbolic_state state;
	enum inference inference =
		request->after_call ? search_return(request, 0, &state) : follow_to_return(request, &state);
	if (inference == INFERENCE_NONE)
		return inference;
	*rule = rule_from_caller_registers(&state);
	rule->flags |= inference == INFERENCE_GUESS ? RULE_GUESSED : 0;
	return inference;
}

bool infer_from_start(const struct inference_request *request, size_t offset_bytes, struct rule *rule)
{
	struct path_search search;
	struct code_path path;
	path_search_start(&search, request, &path, -(int64_t)offset_bytes);
	while (path.position) {
		enum flow flow = path_search_step(&search, &path, 0).flow;
		bool ended = flow == FLOW_RETURN || flow == FLOW_UNKNOWN || path.position < -(int64_t)offset_bytes;
		if (ended && !path_search_take_pending(&search, &path))
			return false;
	}
	if (!rule_from_function_start(&path.state, rule))
		*rule = (struct rule){ .kind = RULE_DEAD_END };
	return true;
}

/* Returns how far before the address the nearest prologue begins, or 0 if none is found. */
static size_t find_prologue(const struct inference_request *request)
{
	struct code code = { 0 };
	for (size_t distance_bytes = 1; distance_bytes <= PROLOGUE_DISTANCE_LIMIT_BYTES; distance_bytes++) {
		if (code.before_bytes)
			code = code_advance(code, -1);
		else if (!request->fetch(request->context, -(int64_t)distance_bytes, &code))
			return 0;
		request->session->steps -= distance_bytes % SCANNED_BYTES_PER_STEP == 0;
		if (code_is_prologue(code))
			return distance_bytes;
	}
	return 0;
}

bool infer_from_prologue(const struct inference_request *request, struct rule *rule)
{
	size_t offset_bytes = find_prologue(request);
	if (!offset_bytes || !infer_from_start(request, offset_bytes, rule) || rule->kind == RULE_DEAD_END)
		return false;
	rule->flags |= RULE_GUESSED;
	return true;
}

static bool addresses_frame(const struct instruction_effect *effect)
{
	return effect->base == REGISTER_FP && effect->operand != REGISTER_FP &&
	       (effect->offset < 0 || effect->operand == REGISTER_SP);
}

bool uses_frame_pointer(const struct inference_request *request)
{
	struct path_search search;
	struct code_path path;
	path_search_start(&search, request, &path, 0);
	while (search.steps < FRAME_POINTER_STEP_LIMIT) {
		struct instruction instruction = path_search_step(&search, &path, INT64_MAX);
		for (size_t i = 0; i < instruction.effect_count; i++)
			if (addresses_frame(&instruction.effects[i]))
				return true;
		bool ended = instruction.flow == FLOW_RETURN || instruction.flow == FLOW_UNKNOWN ||
		             !symbolic_equals(path.state.registers[REGISTER_FP], symbolic_initial(REGISTER_FP));
		if (ended && !path_search_take_pending(&search, &path))
			break;
	}
	return false;
}

bool is_entry_code(struct code code, uint64_t offset_bytes)
{
	if (offset_bytes > ENTRY_CODE_LIMIT_BYTES)
		return false;
	/*
	 * Old linkers also give a library an entry point, which lies at some ordinary function. A return, or a branch
	 * before the first call, shows that the code is such a function.
	 */
	bool has_called = false;
	for (int64_t position = -(int64_t)offset_bytes; position < ENTRY_CODE_LIMIT_BYTES;) {
		struct instruction instruction = instruction_decode_at(code, position);
		has_called |= instruction.flow == FLOW_CALL;
		if (position >= 0 && has_called)
			return true;
		if ((instruction.flow == FLOW_BRANCH && !has_called) || instruction.flow == FLOW_RETURN)
			return false;
		if (instruction.flow == FLOW_JUMP || instruction.flow == FLOW_UNKNOWN)
			return position >= 0;
		position += (int64_t)instruction.size_bytes;
	}
	return false;
}
