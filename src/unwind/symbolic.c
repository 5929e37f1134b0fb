#include "unwind/symbolic.h"

#include <string.h>

bool symbolic_distance(struct symbolic_value left, struct symbolic_value right, int64_t *distance)
{
	if (left.base != right.base || left.load_count != right.load_count)
		return false;
	for (unsigned i = 0; i < left.load_count; i++)
		if (left.offsets[i] != right.offsets[i])
			return false;
	*distance = (int64_t)left.offsets[left.load_count] - right.offsets[left.load_count];
	return true;
}

bool symbolic_equals(struct symbolic_value left, struct symbolic_value right)
{
	int64_t distance;
	return symbolic_distance(left, right, &distance) && !distance;
}

bool symbolic_is_below(struct symbolic_value left, struct symbolic_value right)
{
	int64_t distance;
	return symbolic_distance(left, right, &distance) && distance < 0;
}

void symbolic_state_init(struct symbolic_state *state)
{
	*state = (struct symbolic_state){ 0 };
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		state->registers[number] = symbolic_initial(number);
}

static struct symbolic_value new_opaque(struct symbolic_state *state)
{
	return (struct symbolic_value){ .base = SYMBOLIC_SUM + 1 +
		                                state->opaque_count++ % (UINT16_MAX - SYMBOLIC_SUM) };
}

struct symbolic_value symbolic_add(struct symbolic_state *state, struct symbolic_value value, int64_t offset)
{
	int32_t *last = &value.offsets[value.load_count];
	return __builtin_add_overflow(*last, offset, last) ? new_opaque(state) : value;
}

static struct symbolic_store *find_store(struct symbolic_state *state, struct symbolic_value address)
{
	for (size_t i = 0; i < state->store_count; i++)
		if (symbolic_equals(state->stores[i].address, address))
			return &state->stores[i];
	return NULL;
}

/*
 * Whether the address lies below the initial frame pointer, while something has been pushed below the initial stack
 * pointer. The distance between the two is not known, so they may be the same word, as in the middle of a prologue.
 */
static bool may_have_been_pushed(const struct symbolic_state *state, struct symbolic_value address)
{
	if (!symbolic_is_below(address, symbolic_initial(REGISTER_FP)))
		return false;
	for (size_t i = 0; i < state->store_count; i++)
		if (symbolic_is_below(state->stores[i].address, symbolic_initial(REGISTER_SP)))
			return true;
	return false;
}

struct symbolic_value symbolic_load(struct symbolic_state *state, struct symbolic_value address)
{
	const struct symbolic_store *store = find_store(state, address);
	if (store)
		return store->value;
	if (address.load_count == SYMBOLIC_LOAD_LIMIT || may_have_been_pushed(state, address))
		return new_opaque(state);
	address.load_count++;
	return address;
}

static bool is_stack_address(const struct symbolic_state *state, struct symbolic_value value)
{
	int64_t distance;
	return symbolic_distance(value, state->registers[REGISTER_SP], &distance) ||
	       symbolic_distance(value, symbolic_initial(REGISTER_SP), &distance) ||
	       symbolic_distance(value, symbolic_initial(REGISTER_FP), &distance);
}

/*
 * Most stores are of a function's own data. They are not remembered, so that there is room for the ones that save a
 * register or a stack pointer.
 */
static void store(struct symbolic_state *state, struct symbolic_value address, struct symbolic_value value)
{
	struct symbolic_store *earlier = find_store(state, address);
	if (earlier)
		earlier->value = value;
	else if (state->store_count < SYMBOLIC_STORE_LIMIT && is_stack_address(state, address) &&
	         (!symbolic_is_opaque(value) || is_stack_address(state, value) ||
	          symbolic_equals(value, state->subtrahend)))
		state->stores[state->store_count++] = (struct symbolic_store){ address, value };
}

void symbolic_clobber(struct symbolic_state *state, uint32_t registers)
{
	for (; registers; registers &= registers - 1)
		state->registers[__builtin_ctz(registers)] = new_opaque(state);
}

static struct symbolic_value subtract_values(struct symbolic_state *state, struct symbolic_value left,
                                             struct symbolic_value right)
{
	state->has_difference = true;
	state->minuend = left;
	state->subtrahend = right;
	return state->difference = new_opaque(state);
}

static struct symbolic_value add_values(struct symbolic_state *state, struct symbolic_value left,
                                        struct symbolic_value right)
{
	int64_t distance;
	if (state->has_difference && symbolic_equals(right, state->subtrahend) &&
	    symbolic_distance(left, state->difference, &distance))
		return symbolic_add(state, state->minuend, distance);
	if (state->has_sum || symbolic_is_opaque(left) || symbolic_is_opaque(right))
		return new_opaque(state);
	state->has_sum = true;
	state->summands[0] = left;
	state->summands[1] = right;
	return (struct symbolic_value){ .base = SYMBOLIC_SUM };
}

void symbolic_execute(struct symbolic_state *state, const struct instruction *instruction)
{
	for (size_t i = 0; i < instruction->effect_count; i++) {
		const struct instruction_effect *effect = &instruction->effects[i];
		struct symbolic_value *operand = &state->registers[effect->operand];
		struct symbolic_value sum = symbolic_add(state, state->registers[effect->base], effect->offset);
		switch (effect->kind) {
		case EFFECT_ASSIGN:
			*operand = sum;
			break;
		case EFFECT_LOAD:
			*operand = symbolic_load(state, sum);
			break;
		case EFFECT_STORE:
			store(state, sum, *operand);
			break;
		case EFFECT_ADD:
			*operand = add_values(state, *operand, sum);
			break;
		case EFFECT_SUBTRACT:
			*operand = subtract_values(state, *operand, sum);
			break;
		}
	}
	symbolic_clobber(state, instruction->clobbered);
}

/* Applies the offsets and loads of `value` to `base`. */
static struct symbolic_value rebase(struct symbolic_state *state, struct symbolic_value value,
                                    struct symbolic_value base)
{
	base = symbolic_add(state, base, value.offsets[0]);
	for (unsigned i = 1; i <= value.load_count; i++)
		base = symbolic_add(state, symbolic_load(state, base), value.offsets[i]);
	return base;
}

void symbolic_append(struct symbolic_state *state, const struct symbolic_state *later)
{
	/* What each base of `later` stands for. */
	struct symbolic_value bases[SYMBOLIC_SUM + 1] = { 0 };
	memcpy(bases, state->registers, sizeof(state->registers));
	if (later->has_sum) {
		struct symbolic_value left = rebase(state, later->summands[0], bases[later->summands[0].base]);
		struct symbolic_value right = rebase(state, later->summands[1], bases[later->summands[1].base]);
		bases[SYMBOLIC_SUM] = add_values(state, left, right);
	}
	for (unsigned number = 0; number < REGISTER_COUNT; number++) {
		struct symbolic_value value = later->registers[number];
		state->registers[number] =
			symbolic_is_opaque(value) ? new_opaque(state) : rebase(state, value, bases[value.base]);
	}
}
