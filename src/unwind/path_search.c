#include "unwind/path_search.h"

#include <string.h>

#include "base/memory.h"

enum {
	/* The most instructions that one search executes. Unrolled kernels have thousands without a branch. */
	SEARCH_STEP_LIMIT = 16384,
	/* Loops up to this size are checked for whether they move the stack pointer. */
	SHORT_LOOP_BYTES = 48,
	/* A JIT compiler puts its many slow paths after the function's return, so a longer branch seldom leads to it.
	 */
	SLOW_PATH_DISTANCE_BYTES = 512,
};

/* The search is large, so only the members that are read before they are written are initialized. */
void path_search_start(struct path_search *search, const struct inference_request *request, struct code_path *path,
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

struct instruction inference_decode(const struct inference_request *request, int64_t position)
{
	struct inference_session *session = request->session;
	if (session) {
		session->is_cut_short |= !session->may_search;
		if (session->is_cut_short)
			return (struct instruction){ .flow = FLOW_UNKNOWN };
		session->steps--;
	}
	if (!request->fetch)
		return instruction_decode_at(request->code, position);
	struct code code;
	/* Zeros are memory that had no code yet when it was copied, although x86-64 could execute them. */
	bool has_code = request->fetch(request->context, position, &code) &&
	                (code.after_bytes < 2 || code.at[0] || code.at[1] || HAS_LINK_REGISTER);
	return has_code ? instruction_decode_at(code, 0) : (struct instruction){ .flow = FLOW_UNKNOWN };
}

static struct instruction fetch_instruction(struct path_search *search, int64_t position)
{
	return ++search->steps > SEARCH_STEP_LIMIT ? (struct instruction){ .flow = FLOW_UNKNOWN }
	                                           : inference_decode(search->request, position);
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

/* Removes a pending path. The result is valid until the next one is added. */
static const struct code_path *remove_pending(struct path_search *search, size_t index)
{
	struct code_path *removed = search->pending[index];
	for (search->pending_count--; index < search->pending_count; index++)
		search->pending[index] = search->pending[index + 1];
	return search->pending[search->pending_count] = removed;
}

/*
 * Keeps a copy of the path, to be continued later at `position`. If there is no room, it replaces the path that would
 * be taken last.
 */
static void add_pending(struct path_search *search, const struct code_path *path, int64_t position)
{
	if (search->pending_count == PENDING_LIMIT) {
		size_t worst = 0;
		for (size_t i = 1; i < search->pending_count; i++)
			if (search->pending[i]->doubt > search->pending[worst]->doubt)
				worst = i;
		remove_pending(search, worst);
	}
	struct code_path *copy = search->pending[search->pending_count++];
	*copy = *path;
	copy->position = position;
}

bool path_search_take_pending(struct path_search *search, struct code_path *path)
{
	if (!search->pending_count)
		return false;
	size_t best = 0;
	for (size_t i = 1; i < search->pending_count; i++)
		if (search->pending[i]->doubt <= search->pending[best]->doubt)
			best = i;
	*path = *remove_pending(search, best);
	return true;
}

void path_search_add_doubt(struct path_search *search, struct code_path *path, unsigned doubt)
{
	path->doubt += doubt;
	add_pending(search, path, path->position);
	path_search_take_pending(search, path);
}

void path_apply_call(struct code_path *path)
{
	struct symbolic_value sp = path->state.registers[REGISTER_SP];
	if (!path->has_called || !symbolic_is_below(sp, path->sp_at_call))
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
	bool is_slow_path = search->request->is_jit_code && branch->distance_bytes > SLOW_PATH_DISTANCE_BYTES;
	bool takes_target = target > next && target <= limit && !is_slow_path;
	add_pending(search, path, takes_target ? next : target);
	path->position = takes_target ? target : next;
}

struct instruction path_search_step(struct path_search *search, struct code_path *path, int64_t limit)
{
	struct instruction instruction = fetch_instruction(search, path->position);
	if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_RETURN && !visit(search, path->position))
		return (struct instruction){ .flow = FLOW_UNKNOWN };
	path->has_padding_after_call |= path->is_after_call && instruction.is_no_operation;
	path->is_after_call = false;
	symbolic_execute(&path->state, &instruction);
	if (instruction.flow == FLOW_CALL)
		path_apply_call(path);
	if (instruction.flow == FLOW_BRANCH)
		take_branch(search, path, &instruction, limit);
	else if (instruction.flow == FLOW_JUMP)
		path->position += instruction.distance_bytes;
	else if (instruction.flow == FLOW_NEXT || instruction.flow == FLOW_CALL)
		path->position += (int64_t)instruction.size_bytes;
	return instruction;
}
