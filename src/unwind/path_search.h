/* Follows the paths through machine code one at a time, and executes each on symbolic values. For inference.c. */
#pragma once

#include "unwind/inference_request.h"

enum {
	/* The most jumps, branches and calls that one search passes, and the most paths that it keeps pending. */
	TRANSFER_LIMIT = 1024,
	PENDING_LIMIT = 48,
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
	/* The path has passed an indirect jump, or a jump that was taken for a tail call. */
	bool is_guessed;
	/* The paths of a search are followed in ascending order of this. It grows with each assumption. */
	unsigned doubt;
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

/* Starts a search, and its first path at `position`. */
void path_search_start(struct path_search *search, const struct inference_request *request, struct code_path *path,
                       int64_t position);

/* Decodes an instruction, and counts it as a step of the session. Gives FLOW_UNKNOWN once that is cut short. */
struct instruction inference_decode(const struct inference_request *request, int64_t position);

/*
 * Executes the path's next instruction and returns it. After FLOW_RETURN or FLOW_UNKNOWN, the path is still positioned
 * at that instruction. At a branch, the side with the higher address comes first unless it lies beyond `limit`.
 */
struct instruction path_search_step(struct path_search *search, struct code_path *path, int64_t limit);

/*
 * The scratch registers are assumed to survive a call. Compiled code never reads them afterwards, so for it the
 * assumption has no effect. Assembly that does read them calls a private helper that leaves them alone.
 */
void path_apply_call(struct code_path *path);

/* Takes the pending path that has the least doubt, and of several such paths the newest. */
bool path_search_take_pending(struct path_search *search, struct code_path *path);

/* Adds to the doubt of a path, and exchanges it for a pending path if that is now more trustworthy. */
void path_search_add_doubt(struct path_search *search, struct code_path *path, unsigned doubt);
