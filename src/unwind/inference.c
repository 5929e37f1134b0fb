#include "unwind/inference.h"

#include "base/memory.h"
#include "unwind/inferred_rule.h"

enum {
	/* The most instructions that one search executes. Unrolled kernels have thousands without a branch. */
	STEP_LIMIT = 16384,
	/* The most jumps, branches and calls that one search passes, and the most paths that it keeps pending. */
	TRANSFER_LIMIT = 1024,
	PENDING_LIMIT = 48,
	/* The most instructions that uses_frame_pointer() looks at. */
	FRAME_POINTER_STEP_LIMIT = 256,
	/* Loops up to this size are checked for whether they move the stack pointer. */
	SHORT_LOOP_BYTES = 48,
	/* How far from the ELF entry point the start-up code may extend. */
	ENTRY_CODE_LIMIT_BYTES = 160
};

/* One path through the code, as far as it has been executed. */
struct code_path {
	/* The next instruction to execute, in bytes from the address whose rule is wanted. */
	int64_t position;
	struct symbolic_state state;
	/* The highest stack pointer at a call, if `has_called`. */
	struct symbolic_value sp_at_call;
	bool has_called;
	/* The previous instruction was a call. */
	bool is_after_call;
	bool has_padding_after_call;
	/* The path has passed an indirect jump. */
	bool is_guessed;
	/* The paths of a search are followed in ascending order of this. It grows with each assumption. */
	unsigned doubt;
};

/* What passing a call or an indirect jump adds to a path's doubt. */
enum {
	CALL_DOUBT = 1,
	GUESS_DOUBT = TRANSFER_LIMIT
};

/*
 * A depth-first search of the paths. It passes each jump, branch and call only once, because all paths to an
 * instruction reach it with the same stack layout.
 */
struct path_search {
	const struct inference_request *request;
	/* The paths that branched off and are yet to be followed, oldest first. They point into `storage`. */
	struct code_path *pending[PENDING_LIMIT];
	size_t pending_count;
	struct code_path storage[PENDING_LIMIT];
	/*
	 * A hash set of the positions of the instructions that have been passed. Each has its top bit flipped, so that
	 * 0 can mark a free slot.
	 */
	uint32_t visited[2 * TRANSFER_LIMIT];
	unsigned visited_count;
	unsigned steps;
};

/* The search is large, so only the members that are read before they are written are initialized. */
static void start_search(struct path_search *search, const struct inference_request *request, struct code_path *path,
                         int64_t position)
{
	search->request = request;
	search->pending_count = search->visited_count = search->steps = 0;
	for (size_t i = 0; i < PENDING_LIMIT; i++)
		search->pending[i] = &search->storage[i];
	memset(search->visited, 0, sizeof(search->visited));
	*path = (struct code_path){ .position = position };
	symbolic_state_init(&path->state);
}

static struct instruction decode_at(struct code code, int64_t position)
{
	if (position < -(int64_t)code.before_bytes || position >= (int64_t)code.after_bytes)
		return (struct instruction){ .flow = FLOW_UNKNOWN };
	return instruction_decode(code_advance(code, position));
}

/* Decodes an instruction, and counts it as a step. Gives FLOW_UNKNOWN once the search has used up its steps. */
static struct instruction fetch_instruction(struct path_search *search, int64_t position)
{
	const struct inference_request *request = search->request;
	struct inference_budget *budget = request->budget;
	if (search->steps == STEP_LIMIT || (budget && (budget->was_exceeded |= !budget->steps)))
		return (struct instruction){ .flow = FLOW_UNKNOWN };
	search->steps++;
	if (budget)
		budget->steps--;
	if (!request->fetch)
		return decode_at(request->code, position);
	struct code code;
	return request->fetch(request->context, position, &code) ? decode_at(code, 0)
	                                                         : (struct instruction){ .flow = FLOW_UNKNOWN };
}

/* Marks a position as visited. Returns false if it already was, or if the search has reached TRANSFER_LIMIT. */
static bool visit(struct path_search *search, int64_t position)
{
	uint32_t key = (uint32_t)position ^ UINT32_C(0x80000000);
	size_t slot = key * UINT32_C(2654435761) >> 16;
	for (; search->visited[slot %= COUNT_OF(search->visited)]; slot++)
		if (search->visited[slot] == key)
			return false;
	if (search->visited_count == TRANSFER_LIMIT)
		return false;
	search->visited_count++;
	search->visited[slot] = key;
	return true;
}

/* Keeps a copy of the path, to be continued later at `position`. Returns false if there is no room. */
static bool add_pending(struct path_search *search, const struct code_path *path, int64_t position)
{
	if (search->pending_count == PENDING_LIMIT)
		return false;
	struct code_path *copy = search->pending[search->pending_count++];
	*copy = *path;
	copy->position = position;
	return true;
}

/* Takes the pending path that has the least doubt, and of several such paths the newest. */
static bool take_pending(struct path_search *search, struct code_path *path)
{
	if (!search->pending_count)
		return false;
	size_t best = 0;
	for (size_t i = 1; i < search->pending_count; i++)
		if (search->pending[i]->doubt <= search->pending[best]->doubt)
			best = i;
	struct code_path *taken = search->pending[best];
	for (search->pending_count--; best < search->pending_count; best++)
		search->pending[best] = search->pending[best + 1];
	search->pending[search->pending_count] = taken;
	*path = *taken;
	return true;
}

/* Adds to the doubt of a path, and exchanges it for a pending path if that is now more trustworthy. */
static void add_doubt(struct path_search *search, struct code_path *path, unsigned doubt)
{
	path->doubt += doubt;
	if (!search->pending_count)
		return;
	struct code_path doubted = *path;
	if (add_pending(search, path, path->position)) {
		take_pending(search, path);
	} else {
		take_pending(search, path);
		add_pending(search, &doubted, doubted.position);
	}
}

/* False if the two values cannot be compared. */
static bool is_below(struct symbolic_value left, struct symbolic_value right)
{
	int64_t distance;
	return symbolic_distance(left, right, &distance) && distance < 0;
}

/*
 * The scratch registers are assumed to survive a call. Compiled code never reads them afterwards, so for it the
 * assumption has no effect. Assembly that does read them calls a private helper that leaves them alone.
 */
static void apply_call(struct code_path *path)
{
	struct symbolic_value sp = path->state.registers[REGISTER_SP];
	if (!path->has_called || !is_below(sp, path->sp_at_call))
		path->sp_at_call = sp;
	path->has_called = path->is_after_call = true;
	if (HAS_LINK_REGISTER)
		symbolic_clobber(&path->state, REGISTER_BIT(REGISTER_RETURN));
}

/*
 * Whether each iteration of the short loop that ends in this branch moves the stack pointer, as a loop that probes a
 * large frame does. The number of iterations is not known, so neither is the stack pointer after such a loop.
 */
static bool ends_loop_that_moves_sp(struct path_search *search, int64_t position, const struct instruction *branch)
{
	if (branch->distance_bytes >= 0 || branch->distance_bytes < -SHORT_LOOP_BYTES)
		return false;
	int64_t moved_bytes = 0;
	for (int64_t at = position + branch->distance_bytes; at < position;) {
		struct instruction instruction = fetch_instruction(search, at);
		if (instruction.flow != FLOW_NEXT)
			return false;
		for (size_t i = 0; i < instruction.effect_count; i++) {
			const struct instruction_effect *effect = &instruction.effects[i];
			if (effect->kind == EFFECT_ASSIGN && effect->operand == REGISTER_SP &&
			    effect->base == REGISTER_SP)
				moved_bytes += effect->offset;
		}
		at += (int64_t)instruction.size_bytes;
	}
	return moved_bytes;
}

/*
 * Continues on one side of a branch, and leaves the other pending. The side with the higher address comes first, since
 * that tends to skip the most code, unless it lies beyond `limit`.
 */
static void take_branch(struct path_search *search, struct code_path *path, const struct instruction *branch,
                        int64_t limit)
{
	int64_t next = path->position + (int64_t)branch->size_bytes, target = path->position + branch->distance_bytes;
	if (ends_loop_that_moves_sp(search, path->position, branch))
		symbolic_clobber(&path->state, REGISTER_BIT(REGISTER_SP));
	bool takes_target = target > next && target <= limit;
	add_pending(search, path, takes_target ? next : target);
	path->position = takes_target ? target : next;
}

/*
 * Executes the path's next instruction and returns it. After FLOW_RETURN or FLOW_UNKNOWN, the path is still positioned
 * at that instruction. See take_branch() for `limit`.
 */
static struct instruction step(struct path_search *search, struct code_path *path, int64_t limit)
{
	struct instruction instruction = fetch_instruction(search, path->position);
	if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_RETURN && !visit(search, path->position))
		return (struct instruction){ .flow = FLOW_UNKNOWN };
	path->has_padding_after_call |= path->is_after_call && instruction.is_no_operation;
	path->is_after_call = false;
	symbolic_execute(&path->state, &instruction);
	if (instruction.flow == FLOW_CALL)
		apply_call(path);
	if (instruction.flow == FLOW_BRANCH)
		take_branch(search, path, &instruction, limit);
	else if (instruction.flow == FLOW_JUMP)
		path->position += instruction.distance_bytes;
	else if (instruction.flow == FLOW_NEXT || instruction.flow == FLOW_CALL)
		path->position += (int64_t)instruction.size_bytes;
	return instruction;
}

/* Executes the return that a path has reached, and says how far the registers that result can be trusted. */
static enum inference finish_path(struct code_path *path, const struct instruction *instruction)
{
	struct symbolic_state *state = &path->state;
	struct symbolic_value *registers = state->registers, sp = registers[REGISTER_SP];
	if (!HAS_LINK_REGISTER)
		registers[REGISTER_RETURN] = symbolic_load(state, sp);
	registers[REGISTER_SP] = symbolic_add(state, sp, CALL_PUSHES_BYTES + instruction->popped_bytes);
	struct symbolic_value cfa = registers[REGISTER_SP], return_address = registers[REGISTER_RETURN];
	bool was_never_stored = return_address.base == REGISTER_SP && return_address.offsets[0] < 0;
	if (symbolic_is_opaque(cfa) || symbolic_is_opaque(return_address) || was_never_stored ||
	    is_below(cfa, symbolic_initial(REGISTER_SP)))
		return INFERENCE_NONE;
	if (!path->has_called)
		return path->is_guessed ? INFERENCE_GUESS : INFERENCE_SURE;
	/*
	 * A compiled function has its frame when it makes a call, so its stack pointer is lower at a call than at the
	 * return, and it restores the frame pointer. Otherwise either this is assembly, or the path ran past a call
	 * that never returns and into the next function. Padding after a call points to the latter.
	 */
	if (is_below(sp, path->sp_at_call) || symbolic_equals(sp, path->sp_at_call) ||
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
	return jump->follows_epilogue || is_below(symbolic_initial(REGISTER_SP), path->state.registers[REGISTER_SP]);
}

enum inference infer_from_return(const struct inference_request *request, struct rule *rule)
{
	struct path_search search;
	struct code_path path;
	start_search(&search, request, &path, 0);
	if (request->after_call)
		apply_call(&path);

	enum inference best = INFERENCE_NONE;
	struct symbolic_state at_return;
	/* A path that is itself guessed cannot improve on a guess. */
	while (best < INFERENCE_GUESS || (best == INFERENCE_GUESS && !path.is_guessed)) {
		struct instruction instruction = step(&search, &path, INT64_MAX);
		path.is_guessed |= instruction.is_indirect_jump;
		if (instruction.flow == FLOW_CALL) {
			add_doubt(&search, &path, CALL_DOUBT);
		} else if (instruction.is_indirect_jump && !is_tail_call(&path, &instruction)) {
			path.position += (int64_t)instruction.size_bytes;
			add_doubt(&search, &path, GUESS_DOUBT);
		} else if (instruction.flow == FLOW_RETURN || instruction.flow == FLOW_UNKNOWN) {
			bool leaves = instruction.flow == FLOW_RETURN || instruction.is_indirect_jump;
			enum inference found = leaves ? finish_path(&path, &instruction) : INFERENCE_NONE;
			if (found > best) {
				best = found;
				at_return = path.state;
			}
			if (!take_pending(&search, &path))
				break;
		}
	}
	if (best == INFERENCE_NONE)
		return best;
	*rule = rule_from_caller_registers(&at_return);
	rule->flags |= best == INFERENCE_GUESS ? RULE_GUESSED : 0;
	return best;
}

bool infer_from_start(const struct inference_request *request, size_t offset_bytes, struct rule *rule)
{
	struct path_search search;
	struct code_path path;
	start_search(&search, request, &path, -(int64_t)offset_bytes);
	while (path.position) {
		enum flow flow = step(&search, &path, 0).flow;
		bool ended = flow == FLOW_RETURN || flow == FLOW_UNKNOWN || path.position < -(int64_t)offset_bytes;
		if (ended && !take_pending(&search, &path))
			return false;
	}
	if (!rule_from_function_start(&path.state, rule))
		*rule = (struct rule){ .kind = RULE_DEAD_END };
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
	start_search(&search, request, &path, 0);
	while (search.steps < FRAME_POINTER_STEP_LIMIT) {
		struct instruction instruction = step(&search, &path, INT64_MAX);
		for (size_t i = 0; i < instruction.effect_count; i++)
			if (addresses_frame(&instruction.effects[i]))
				return true;
		bool ended = instruction.flow == FLOW_RETURN || instruction.flow == FLOW_UNKNOWN ||
		             !symbolic_equals(path.state.registers[REGISTER_FP], symbolic_initial(REGISTER_FP));
		if (ended && !take_pending(&search, &path))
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
		struct instruction instruction = decode_at(code, position);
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
