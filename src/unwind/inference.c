#include "unwind/inference.h"

#include "base/memory.h"

enum {
	/*
	 * The most instructions that one search executes, paths that it keeps pending, and stores that a path
	 * remembers.
	 */
	STEP_LIMIT = 2048,
	PENDING_LIMIT = 32,
	STORE_LIMIT = 16,
	/* How far from the ELF entry point the start-up code may extend. */
	ENTRY_CODE_LIMIT_BYTES = 160
};

enum symbolic_value_kind {
	VALUE_UNKNOWN,
	/* The value that register `base` had when the search began, plus `offset`. */
	VALUE_SUM,
	/* The word that memory held at that sum when the search began. */
	VALUE_LOADED,
};

struct symbolic_value {
	uint8_t kind;
	uint8_t base;
	int32_t offset;
};

struct symbolic_store {
	struct symbolic_value address;
	struct symbolic_value value;
};

/* The state of the registers and the stack along one path through the code. */
struct code_path {
	/* The next instruction to execute, in bytes from the address whose rule is wanted. */
	int64_t position;
	struct symbolic_value registers[REGISTER_COUNT];
	/* The stores of preserved registers to the stack, oldest first. */
	struct symbolic_store stores[STORE_LIMIT];
	size_t store_count;
	bool has_called;
	/* The stack pointer at the most recent call. */
	struct symbolic_value sp_at_call;
};

/*
 * A depth-first search of the paths. It executes each instruction only once, because all paths to an instruction reach
 * it with the same stack layout.
 */
struct path_search {
	struct code code;
	/* The paths that branched off and are yet to be followed. The last is taken first. */
	struct code_path pending[PENDING_LIMIT];
	size_t pending_count;
	/*
	 * A hash set of the positions that have been executed. Each has its top bit flipped, so that 0 can mark a free
	 * slot.
	 */
	uint32_t visited[2 * STEP_LIMIT];
	unsigned steps;
};

static bool is_same_value(struct symbolic_value left, struct symbolic_value right)
{
	return left.kind == right.kind && left.base == right.base && left.offset == right.offset;
}

static struct symbolic_value initial_value(unsigned number)
{
	return (struct symbolic_value){ .kind = VALUE_SUM, .base = (uint8_t)number };
}

static struct symbolic_value add_offset(struct symbolic_value value, int64_t offset)
{
	if (offset && (value.kind != VALUE_SUM || __builtin_add_overflow(value.offset, offset, &value.offset)))
		return (struct symbolic_value){ 0 };
	return value;
}

static struct symbolic_value load(const struct code_path *path, struct symbolic_value address)
{
	if (address.kind != VALUE_SUM)
		return (struct symbolic_value){ 0 };
	for (size_t i = path->store_count; i--;)
		if (is_same_value(path->stores[i].address, address))
			return path->stores[i].value;
	address.kind = VALUE_LOADED;
	return address;
}

/* Whether a function must hand this register back to its caller: a callee-saved one, or the return address. */
static bool is_preserved(unsigned number)
{
	return CALLEE_SAVED_REGISTERS & REGISTER_BIT(number) || number == REGISTER_RETURN;
}

static void apply_effect(struct code_path *path, const struct instruction_effect *effect)
{
	struct symbolic_value *operand = &path->registers[effect->operand];
	struct symbolic_value sum = add_offset(path->registers[effect->base], effect->offset);
	switch (effect->kind) {
	case EFFECT_ASSIGN:
		*operand = sum;
		break;
	case EFFECT_LOAD:
		*operand = load(path, sum);
		break;
	case EFFECT_STORE:
		if (sum.kind == VALUE_SUM && (sum.base == REGISTER_SP || sum.base == REGISTER_FP) &&
		    is_preserved(effect->operand) && path->store_count < STORE_LIMIT)
			path->stores[path->store_count++] = (struct symbolic_store){ sum, *operand };
		break;
	}
}

static void clobber(struct code_path *path, uint32_t registers)
{
	for (; registers; registers &= registers - 1)
		path->registers[__builtin_ctz(registers)] = (struct symbolic_value){ 0 };
}

static void apply_call(struct code_path *path)
{
	path->has_called = true;
	path->sp_at_call = path->registers[REGISTER_SP];
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		if (number != REGISTER_SP && !(CALLEE_SAVED_REGISTERS & REGISTER_BIT(number)))
			path->registers[number] = (struct symbolic_value){ 0 };
}

static struct code_path path_from(int64_t position)
{
	struct code_path path = { .position = position };
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		path.registers[number] = initial_value(number);
	return path;
}

static struct instruction decode_at(struct code code, int64_t position)
{
	if (position < -(int64_t)code.before_bytes || position >= (int64_t)code.after_bytes)
		return (struct instruction){ .flow = FLOW_UNKNOWN };
	return instruction_decode(code_advance(code, position));
}

/* Marks a position as visited. Returns false if it already was, or if the search has reached STEP_LIMIT. */
static bool visit(struct path_search *search, int64_t position)
{
	uint32_t key = (uint32_t)position ^ UINT32_C(0x80000000);
	size_t slot = key * UINT32_C(2654435761) >> 16;
	for (; search->visited[slot %= COUNT_OF(search->visited)]; slot++)
		if (search->visited[slot] == key)
			return false;
	if (search->steps == STEP_LIMIT)
		return false;
	search->steps++;
	search->visited[slot] = key;
	return true;
}

/* Executes the path's next instruction and returns its flow. FLOW_UNKNOWN means that the path cannot be continued. */
static enum flow step(struct path_search *search, struct code_path *path)
{
	if (!visit(search, path->position))
		return FLOW_UNKNOWN;
	struct instruction instruction = decode_at(search->code, path->position);
	for (size_t i = 0; i < instruction.effect_count; i++)
		apply_effect(path, &instruction.effects[i]);
	clobber(path, instruction.clobbered);
	if (instruction.flow == FLOW_CALL)
		apply_call(path);
	if (instruction.flow == FLOW_BRANCH && search->pending_count < PENDING_LIMIT) {
		search->pending[search->pending_count] = *path;
		search->pending[search->pending_count++].position += instruction.distance_bytes;
	}
	path->position += instruction.flow == FLOW_JUMP ? instruction.distance_bytes : (int64_t)instruction.size_bytes;
	return instruction.flow;
}

static bool take_pending(struct path_search *search, struct code_path *path)
{
	if (!search->pending_count)
		return false;
	*path = search->pending[--search->pending_count];
	return true;
}

/*
 * Moves a path that has just passed a call to the bottom of the pending stack, and continues with another path. The
 * call may never return, in which case unrelated code follows it, so the other paths are more trustworthy.
 */
static void defer_path(struct path_search *search, struct code_path *path)
{
	struct code_path later = *path;
	if (!take_pending(search, path))
		return;
	memmove(search->pending + 1, search->pending, search->pending_count++ * sizeof(later));
	search->pending[0] = later;
}

static struct rule rule_based_on(unsigned number, int32_t offset)
{
	struct rule rule = {
		.kind = RULE_OFFSETS, .flags = RULE_INFERRED, .cfa_register = (uint8_t)number, .cfa_offset = offset
	};
	if (!HAS_LINK_REGISTER)
		rule_add_saved(&rule, REGISTER_RETURN, -CALL_PUSHES_BYTES);
	return rule;
}

/*
 * Makes the rule for the start of a path that has reached a return. Returns false if the path is implausible, or has
 * lost the frame pointer or the return address.
 */
static bool rule_at_return(const struct code_path *path, struct rule *rule)
{
	struct symbolic_value sp = path->registers[REGISTER_SP], cfa = add_offset(sp, CALL_PUSHES_BYTES);
	if (cfa.kind != VALUE_SUM || (cfa.base == REGISTER_SP && sp.offset < 0))
		return false;
	/*
	 * A function has its frame when it makes a call, so the stack pointer must be lower at a call than at the
	 * return. If it is not, the path ran past a call that never returns and into the next function.
	 */
	if (path->sp_at_call.kind == VALUE_SUM && path->sp_at_call.base == sp.base &&
	    path->sp_at_call.offset >= sp.offset)
		return false;

	*rule = rule_based_on(cfa.base, cfa.offset);
	for (unsigned number = 0; number < SNAPSHOT_REGISTER_COUNT; number++) {
		struct symbolic_value value = path->registers[number];
		if (!is_preserved(number) || is_same_value(value, initial_value(number)))
			continue;
		bool saved = value.kind == VALUE_LOADED && value.base == cfa.base &&
		             rule_add_saved(rule, number, (int64_t)value.offset - cfa.offset);
		if (!saved && (number == REGISTER_FP || number == REGISTER_RETURN))
			return false;
	}
	return true;
}

enum inference infer_from_return(struct code code, bool after_call, struct rule *rule)
{
	struct path_search search = { .code = code };
	struct code_path path = path_from(0);
	if (after_call)
		apply_call(&path);
	for (;;) {
		enum flow flow = step(&search, &path);
		if (flow == FLOW_RETURN && rule_at_return(&path, rule))
			return path.has_called ? INFERENCE_LIKELY : INFERENCE_SURE;
		if (flow == FLOW_CALL)
			defer_path(&search, &path);
		if ((flow == FLOW_RETURN || flow == FLOW_UNKNOWN) && !take_pending(&search, &path))
			return INFERENCE_NONE;
	}
}

/* Whether the value is an address at or below the stack pointer that the function had on entry. */
static bool is_on_stack(struct symbolic_value value)
{
	return value.kind == VALUE_SUM && value.base == REGISTER_SP && value.offset <= 0 &&
	       value.offset > INT32_MIN / 2;
}

/*
 * Makes the rule for the end of a path that began at the function's start. Returns false if the path has lost track of
 * the frame or of the return address.
 */
static bool rule_from_start(const struct code_path *path, struct rule *rule)
{
	struct symbolic_value fp = path->registers[REGISTER_FP];
	bool has_frame_pointer = is_on_stack(fp) && is_same_value(load(path, fp), initial_value(REGISTER_FP));
	unsigned base = has_frame_pointer ? REGISTER_FP : REGISTER_SP;
	if (!is_on_stack(path->registers[base]))
		return false;

	*rule = rule_based_on(base, CALL_PUSHES_BYTES - path->registers[base].offset);
	uint32_t saved = 0;
	for (size_t i = 0; i < path->store_count; i++) {
		const struct symbolic_store *store = &path->stores[i];
		unsigned number = store->value.base;
		if (is_on_stack(store->address) && is_same_value(store->value, initial_value(number)) &&
		    is_preserved(number) && !(saved & REGISTER_BIT(number)) &&
		    rule_add_saved(rule, number, store->address.offset - CALL_PUSHES_BYTES))
			saved |= REGISTER_BIT(number);
	}
	return !HAS_LINK_REGISTER || saved & REGISTER_BIT(REGISTER_RETURN) ||
	       is_same_value(path->registers[REGISTER_RETURN], initial_value(REGISTER_RETURN));
}

bool infer_from_start(struct code code, size_t offset_bytes, struct rule *rule)
{
	struct path_search search = { .code = code };
	struct code_path path = path_from(-(int64_t)offset_bytes);
	while (path.position) {
		enum flow flow = step(&search, &path);
		bool ended = flow == FLOW_RETURN || flow == FLOW_UNKNOWN || path.position < -(int64_t)offset_bytes;
		if (ended && !take_pending(&search, &path))
			return false;
	}
	if (!rule_from_start(&path, rule))
		*rule = (struct rule){ .kind = RULE_DEAD_END };
	return true;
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
