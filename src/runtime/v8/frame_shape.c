#include "runtime/v8/frame_shape.h"

#include <string.h>

#include "base/memory.h"

enum {
	/* Builtins may run for long without a frame. JIT code lacks one only in its first and last few instructions. */
	BUILTIN_INSTRUCTION_LIMIT = 600,
	JIT_INSTRUCTION_LIMIT = 24,
	STORE_LIMIT = 4,
	BRANCH_LIMIT = 16,
	JUMP_LIMIT = 128,
	/* After a change by an unknown amount, offsets count from here, so that they match no earlier slot. */
	LOST_OFFSET = 1 << 28,
	SLOT_LIMIT_BYTES = 4096,
};

/* Where a value was at the interruption. V8_SHAPE_FRAMED stands for "unknown". */
struct v8_origin {
	enum v8_shape_kind kind;
	int32_t place;
};

/* One way through the instructions. Offsets count from the stack pointer at the interruption. */
struct v8_path {
	int64_t position;
	int64_t sp;
	struct v8_origin registers[REGISTER_COUNT];
	/* The latest stores to the stack. Builtins move the return address when they add or drop arguments. */
	struct {
		int64_t offset;
		struct v8_origin value;
	} stores[STORE_LIMIT];
	size_t store_count;
};

static struct v8_origin origin_of_slot(const struct v8_path *path, int64_t offset)
{
	for (size_t age = 1; age <= MIN(path->store_count, STORE_LIMIT); age++)
		if (path->stores[(path->store_count - age) % STORE_LIMIT].offset == offset)
			return path->stores[(path->store_count - age) % STORE_LIMIT].value;
	bool is_old = offset >= 0 && offset < SLOT_LIMIT_BYTES;
	return is_old ? (struct v8_origin){ V8_SHAPE_RETURN_ON_STACK, (int32_t)offset } : (struct v8_origin){ 0 };
}

/* Where the return address comes from, if the code is left with the stack pointer at `offset`. */
static struct v8_origin origin_of_return(const struct v8_path *path, int64_t offset)
{
	return HAS_LINK_REGISTER ? path->registers[REGISTER_RETURN] : origin_of_slot(path, offset);
}

enum v8_finding {
	FINDING_NONE,
	FINDING_FRAME,
	/* The path returns or makes a frame, so it had none. */
	FINDING_NO_FRAME,
};

/* For FINDING_NO_FRAME it sets `*origin` to that of the return address. */
static enum v8_finding apply_effect(struct v8_path *path, const struct instruction_effect *effect,
                                    struct v8_origin *origin)
{
	if (effect->operand >= REGISTER_COUNT || effect->base >= REGISTER_COUNT)
		return FINDING_NONE;
	bool is_on_stack = effect->base == REGISTER_SP;
	int64_t offset = path->sp + effect->offset;
	/* A prologue saves the frame pointer and then sets it. Whatever else sets it is an epilogue. */
	if (effect->operand == REGISTER_FP && is_on_stack && effect->kind != EFFECT_LOAD) {
		*origin = (effect->kind == EFFECT_STORE ? origin_of_return : origin_of_slot)(path, offset + WORD_BYTES);
		return FINDING_NO_FRAME;
	}
	if (effect->kind == EFFECT_STORE) {
		if (is_on_stack) {
			path->stores[path->store_count % STORE_LIMIT].offset = offset;
			path->stores[path->store_count++ % STORE_LIMIT].value = path->registers[effect->operand];
		}
	} else if (effect->operand == REGISTER_FP || (effect->operand == REGISTER_SP && effect->base == REGISTER_FP)) {
		return FINDING_FRAME;
	} else if (effect->operand == REGISTER_SP) {
		path->sp = is_on_stack && effect->kind == EFFECT_ASSIGN ? offset : path->sp + LOST_OFFSET;
	} else if (effect->kind == EFFECT_LOAD && is_on_stack) {
		path->registers[effect->operand] = origin_of_slot(path, offset);
	} else {
		bool is_move = effect->kind == EFFECT_ASSIGN && !effect->offset && !is_on_stack;
		path->registers[effect->operand] = is_move ? path->registers[effect->base] : (struct v8_origin){ 0 };
	}
	return FINDING_NONE;
}

static enum v8_finding apply_instruction(struct v8_path *path, const struct instruction *instruction,
                                         struct v8_origin *origin)
{
	for (size_t i = 0; i < instruction->effect_count; i++) {
		enum v8_finding finding = apply_effect(path, &instruction->effects[i], origin);
		if (finding != FINDING_NONE)
			return finding;
	}
	for (uint32_t left = instruction->clobbered; left; left &= left - 1)
		if (__builtin_ctz(left) < REGISTER_COUNT)
			path->registers[__builtin_ctz(left)] = (struct v8_origin){ 0 };
	if (instruction->clobbered & REGISTER_BIT(REGISTER_SP))
		path->sp += LOST_OFFSET;
	*origin = origin_of_return(path, path->sp);
	return instruction->flow == FLOW_RETURN ? FINDING_NO_FRAME : FINDING_NONE;
}

struct v8_shape_search {
	struct v8_path path;
	/* The branches that were not taken. The last one is tried next. */
	struct v8_path branches[BRANCH_LIMIT];
	size_t branch_count;
	/* The positions of the jumps that have been passed, so that a loop is followed only once. */
	int64_t jumps[JUMP_LIMIT];
	size_t jump_count;
};

/* Returns false if the path ends at this instruction. */
static bool advance(struct v8_shape_search *search, const struct instruction *instruction)
{
	struct v8_path *path = &search->path;
	if (instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH) {
		for (size_t i = 0; i < search->jump_count; i++)
			if (search->jumps[i] == path->position)
				return false;
		if (search->jump_count < JUMP_LIMIT)
			search->jumps[search->jump_count++] = path->position;
	}
	if (instruction->flow == FLOW_BRANCH && search->branch_count < BRANCH_LIMIT) {
		search->branches[search->branch_count] = *path;
		search->branches[search->branch_count++].position += instruction->distance_bytes;
	}
	path->position +=
		instruction->flow == FLOW_JUMP ? instruction->distance_bytes : (int64_t)instruction->size_bytes;
	return instruction->flow != FLOW_UNKNOWN;
}

struct v8_frame_shape v8_find_frame_shape(struct code code, bool is_builtin)
{
	struct v8_shape_search search;
	search.path = (struct v8_path){ 0 };
	search.branch_count = search.jump_count = 0;
	for (int32_t number = 0; number < SNAPSHOT_REGISTER_COUNT; number++)
		search.path.registers[number] = (struct v8_origin){ V8_SHAPE_RETURN_IN_REGISTER, number };
	const struct v8_origin as_on_entry = origin_of_return(&search.path, 0);
	struct v8_origin guess = { 0 };
	bool lacks_frame = false, may_lack_frame = false;
	for (size_t left = is_builtin ? BUILTIN_INSTRUCTION_LIMIT : JIT_INSTRUCTION_LIMIT; left; left--) {
		struct instruction instruction = instruction_decode_at(code, search.path.position);
		struct v8_origin origin = { 0 };
		enum v8_finding finding = apply_instruction(&search.path, &instruction, &origin);
		/* A builtin needs no frame to call the write barrier, unless that would cost it its link register. */
		if (instruction.flow == FLOW_CALL && (!is_builtin || HAS_LINK_REGISTER))
			finding = FINDING_FRAME;
		if (finding == FINDING_FRAME && !lacks_frame)
			return (struct v8_frame_shape){ .kind = V8_SHAPE_FRAMED };
		if (finding == FINDING_NO_FRAME && origin.kind != V8_SHAPE_FRAMED)
			return (struct v8_frame_shape){ origin.kind, origin.place, false };
		/* A path that loses track of the return address may be followed by one that does not. */
		lacks_frame |= finding == FINDING_NO_FRAME;
		may_lack_frame |= lacks_frame || instruction.is_indirect_jump;
		if (instruction.is_indirect_jump && guess.kind == V8_SHAPE_FRAMED)
			guess = origin;
		if (finding == FINDING_NONE && advance(&search, &instruction))
			continue;
		if (!search.branch_count)
			break;
		search.path = search.branches[--search.branch_count];
	}
	if (may_lack_frame && guess.kind == V8_SHAPE_FRAMED)
		guess = as_on_entry;
	return (struct v8_frame_shape){ guess.kind, guess.place, true };
}

#if defined(__x86_64__)

/* The dispatch table is in r15: `mov (%r15,%r10,8), %rcx; call *%rcx`. */
bool v8_follows_dispatch(struct code code)
{
	static const uint8_t dispatch[] = { 0x4b, 0x8b, 0x0c, 0xd7, 0xff, 0xd1 };
	return code.before_bytes >= sizeof(dispatch) && !memcmp(code.at - sizeof(dispatch), dispatch, sizeof(dispatch));
}

#else

/* The dispatch table is in x21: `ldr x2, [x21, xN]; blr x2`. */
bool v8_follows_dispatch(struct code code)
{
	uint32_t words[2];
	if (code.before_bytes < sizeof(words))
		return false;
	memcpy(words, code.at - sizeof(words), sizeof(words));
	return (words[0] & 0xffe00fff) == 0xf8600aa2 && words[1] == 0xd63f0040;
}

#endif
