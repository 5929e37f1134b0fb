#include "unwind/inference.h"

#include "base/memory.h"

enum {
	STEP_LIMIT = 2048,
	PENDING_LIMIT = 32,
	STORE_LIMIT = 16,
	ENTRY_CODE_LIMIT_BYTES = 160
};

enum value_kind {
	VALUE_UNKNOWN,
	/* What `base` held when the search began, plus `offset`. */
	VALUE_SUM,
	/* The word that stood at that sum. */
	VALUE_LOADED,
};

struct value {
	uint8_t kind;
	uint8_t base;
	int32_t offset;
};

struct store {
	struct value address;
	struct value value;
};

/* One way through the code. */
struct path {
	/* In bytes, from the code whose rule is wanted. */
	int64_t position;
	struct value registers[REGISTER_COUNT];
	struct store stores[STORE_LIMIT];
	size_t store_count;
	bool has_called;
	struct value sp_at_call;
};

/* Depth first, and through each instruction once: all ways to it leave the stack alike. */
struct search {
	struct code code;
	struct path pending[PENDING_LIMIT];
	size_t pending_count;
	/* Positions plus a bias, so that 0 marks a free slot. */
	uint32_t visited[2 * STEP_LIMIT];
	unsigned steps;
};

static bool is_same(struct value left, struct value right)
{
	return left.kind == right.kind && left.base == right.base && left.offset == right.offset;
}

static struct value initial(unsigned number)
{
	return (struct value){ .kind = VALUE_SUM, .base = (uint8_t)number };
}

static struct value plus(struct value value, int64_t offset)
{
	if (offset && (value.kind != VALUE_SUM || __builtin_add_overflow(value.offset, offset, &value.offset)))
		return (struct value){ 0 };
	return value;
}

static struct value load(const struct path *path, struct value address)
{
	if (address.kind != VALUE_SUM)
		return (struct value){ 0 };
	for (size_t i = path->store_count; i--;)
		if (is_same(path->stores[i].address, address))
			return path->stores[i].value;
	address.kind = VALUE_LOADED;
	return address;
}

static bool is_preserved(unsigned number)
{
	return CALLEE_SAVED_REGISTERS & REGISTER_BIT(number) || number == REGISTER_RETURN;
}

static void apply_effect(struct path *path, const struct instruction_effect *effect)
{
	struct value *operand = &path->registers[effect->operand];
	struct value sum = plus(path->registers[effect->base], effect->offset);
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
			path->stores[path->store_count++] = (struct store){ sum, *operand };
		break;
	}
}

static void clobber(struct path *path, uint32_t registers)
{
	for (; registers; registers &= registers - 1)
		path->registers[__builtin_ctz(registers)] = (struct value){ 0 };
}

static void apply_call(struct path *path)
{
	path->has_called = true;
	path->sp_at_call = path->registers[REGISTER_SP];
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		if (number != REGISTER_SP && !(CALLEE_SAVED_REGISTERS & REGISTER_BIT(number)))
			path->registers[number] = (struct value){ 0 };
}

static struct path path_from(int64_t position)
{
	struct path path = { .position = position };
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		path.registers[number] = initial(number);
	return path;
}

static struct instruction decode_at(struct code code, int64_t position)
{
	if (position < -(int64_t)code.before_bytes || position >= (int64_t)code.after_bytes)
		return (struct instruction){ .flow = FLOW_UNKNOWN };
	return instruction_decode(code_advance(code, position));
}

/* False if the search has been there, or has gone on for too long. */
static bool visit(struct search *search, int64_t position)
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

/* Runs one instruction, and gives its flow: FLOW_UNKNOWN where the path is of no further use. */
static enum flow step(struct search *search, struct path *path)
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

static bool take_pending(struct search *search, struct path *path)
{
	if (!search->pending_count)
		return false;
	*path = search->pending[--search->pending_count];
	return true;
}

/* A call may not return, and then any code at all follows it: the other paths deserve more trust. */
static void put_off(struct search *search, struct path *path)
{
	struct path later = *path;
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

static bool rule_at_return(const struct path *path, struct rule *rule)
{
	struct value sp = path->registers[REGISTER_SP], cfa = plus(sp, CALL_PUSHES_BYTES);
	if (cfa.kind != VALUE_SUM || (cfa.base == REGISTER_SP && sp.offset < 0))
		return false;
	/* A function that calls has a frame. This path ran past a call that does not return, into the next function. */
	if (path->sp_at_call.kind == VALUE_SUM && path->sp_at_call.base == sp.base &&
	    path->sp_at_call.offset >= sp.offset)
		return false;

	*rule = rule_based_on(cfa.base, cfa.offset);
	for (unsigned number = 0; number < SNAPSHOT_REGISTER_COUNT; number++) {
		struct value value = path->registers[number];
		if (!is_preserved(number) || is_same(value, initial(number)))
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
	struct search search = { .code = code };
	struct path path = path_from(0);
	if (after_call)
		apply_call(&path);
	for (;;) {
		enum flow flow = step(&search, &path);
		if (flow == FLOW_RETURN && rule_at_return(&path, rule))
			return path.has_called ? INFERENCE_LIKELY : INFERENCE_SURE;
		if (flow == FLOW_CALL)
			put_off(&search, &path);
		if ((flow == FLOW_RETURN || flow == FLOW_UNKNOWN) && !take_pending(&search, &path))
			return INFERENCE_NONE;
	}
}

static bool is_on_stack(struct value value)
{
	return value.kind == VALUE_SUM && value.base == REGISTER_SP && value.offset <= 0 &&
	       value.offset > INT32_MIN / 2;
}

static bool rule_since_start(const struct path *path, struct rule *rule)
{
	struct value fp = path->registers[REGISTER_FP];
	bool has_frame_pointer = is_on_stack(fp) && is_same(load(path, fp), initial(REGISTER_FP));
	unsigned base = has_frame_pointer ? REGISTER_FP : REGISTER_SP;
	if (!is_on_stack(path->registers[base]))
		return false;

	*rule = rule_based_on(base, CALL_PUSHES_BYTES - path->registers[base].offset);
	uint32_t saved = 0;
	for (size_t i = 0; i < path->store_count; i++) {
		const struct store *store = &path->stores[i];
		unsigned number = store->value.base;
		if (is_on_stack(store->address) && is_same(store->value, initial(number)) && is_preserved(number) &&
		    !(saved & REGISTER_BIT(number)) &&
		    rule_add_saved(rule, number, store->address.offset - CALL_PUSHES_BYTES))
			saved |= REGISTER_BIT(number);
	}
	return !HAS_LINK_REGISTER || saved & REGISTER_BIT(REGISTER_RETURN) ||
	       is_same(path->registers[REGISTER_RETURN], initial(REGISTER_RETURN));
}

bool infer_from_start(struct code code, size_t offset_bytes, struct rule *rule)
{
	struct search search = { .code = code };
	struct path path = path_from(-(int64_t)offset_bytes);
	while (path.position) {
		enum flow flow = step(&search, &path);
		bool ended = flow == FLOW_RETURN || flow == FLOW_UNKNOWN || path.position < -(int64_t)offset_bytes;
		if (ended && !take_pending(&search, &path))
			return false;
	}
	if (!rule_since_start(&path, rule))
		*rule = (struct rule){ .kind = RULE_DEAD_END };
	return true;
}

bool is_entry_code(struct code code, uint64_t offset_bytes)
{
	if (offset_bytes > ENTRY_CODE_LIMIT_BYTES)
		return false;
	/* Old linkers give a library an entry too, at some ordinary function: a branch or a return gives that away. */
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
