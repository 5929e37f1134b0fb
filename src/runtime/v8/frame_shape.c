#include "runtime/v8/frame_shape.h"

#include <string.h>

#include "base/memory.h"

enum {
	STORE_LIMIT = 4,
	BRANCH_LIMIT = 8,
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

/* Returns true if the effect settles the shape, and then sets `*result`. */
static bool apply_effect(struct v8_path *path, const struct instruction_effect *effect, struct v8_origin *result)
{
	if (effect->operand >= REGISTER_COUNT || effect->base >= REGISTER_COUNT)
		return false;
	bool is_on_stack = effect->base == REGISTER_SP;
	int64_t offset = path->sp + effect->offset;
	if (effect->operand == REGISTER_FP) {
		/* The prologue saves the frame pointer and then sets it. Whatever else sets it is an epilogue. */
		if (is_on_stack && effect->kind == EFFECT_STORE)
			*result = origin_of_return(path, offset + WORD_BYTES);
		else if (is_on_stack && effect->kind == EFFECT_ASSIGN)
			*result = origin_of_slot(path, offset + WORD_BYTES);
		return is_on_stack || effect->kind != EFFECT_STORE;
	}
	if (effect->kind == EFFECT_STORE) {
		if (is_on_stack) {
			path->stores[path->store_count % STORE_LIMIT].offset = offset;
			path->stores[path->store_count++ % STORE_LIMIT].value = path->registers[effect->operand];
		}
	} else if (effect->operand == REGISTER_SP) {
		path->sp = is_on_stack && effect->kind == EFFECT_ASSIGN ? offset : path->sp + LOST_OFFSET;
		return effect->base == REGISTER_FP;
	} else if (effect->kind == EFFECT_LOAD && is_on_stack) {
		path->registers[effect->operand] = origin_of_slot(path, offset);
	} else {
		bool is_move = effect->kind == EFFECT_ASSIGN && !effect->offset && !is_on_stack;
		path->registers[effect->operand] = is_move ? path->registers[effect->base] : (struct v8_origin){ 0 };
	}
	return false;
}

static bool apply_instruction(struct v8_path *path, const struct instruction *instruction, struct v8_origin *result)
{
	for (size_t i = 0; i < instruction->effect_count; i++)
		if (apply_effect(path, &instruction->effects[i], result))
			return true;
	for (uint32_t left = instruction->clobbered; left; left &= left - 1)
		if (__builtin_ctz(left) < REGISTER_COUNT)
			path->registers[__builtin_ctz(left)] = (struct v8_origin){ 0 };
	if (instruction->clobbered & REGISTER_BIT(REGISTER_SP))
		path->sp += LOST_OFFSET;
	if (instruction->flow == FLOW_RETURN)
		*result = origin_of_return(path, path->sp);
	return instruction->flow == FLOW_RETURN || instruction->flow == FLOW_CALL;
}

struct v8_frame_shape v8_find_frame_shape(struct code code, size_t limit)
{
	struct v8_path path = { 0 }, branches[BRANCH_LIMIT];
	size_t branch_count = 0;
	for (int32_t number = 0; number < SNAPSHOT_REGISTER_COUNT; number++)
		path.registers[number] = (struct v8_origin){ V8_SHAPE_RETURN_IN_REGISTER, number };
	struct v8_origin guess = { 0 };
	while (limit--) {
		struct instruction instruction = instruction_decode_at(code, path.position);
		struct v8_origin result = { 0 };
		if (apply_instruction(&path, &instruction, &result))
			return (struct v8_frame_shape){ result.kind, result.place, false };
		if (instruction.is_indirect_jump && guess.kind == V8_SHAPE_FRAMED)
			guess = origin_of_return(&path, path.sp);
		if (instruction.flow == FLOW_BRANCH && branch_count < BRANCH_LIMIT) {
			branches[branch_count] = path;
			branches[branch_count++].position += instruction.distance_bytes;
		}
		if (instruction.flow != FLOW_UNKNOWN)
			path.position += instruction.flow == FLOW_JUMP ? instruction.distance_bytes
			                                               : (int64_t)instruction.size_bytes;
		else if (branch_count)
			path = branches[--branch_count];
		else
			break;
	}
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
