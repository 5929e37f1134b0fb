#include "capture/sources/probed/allocator_code.h"

#include <string.h>

#include "base/map.h"
#include "binary/elf/stubs.h"
#include "bpf/allocation_records.h"
#include "bpf/probe_records.h"

/* How many levels of calls allocator_calls_another() reads. */
#define CALL_LEVEL_LIMIT 2
/* The most functions that it reads in one file. */
#define READ_FUNCTION_LIMIT 2048
/* The most functions that one search follows through the PLT, and the most parts of a function whose paths it walks. */
#define FOLLOW_LIMIT 16

/* These return their first argument. */
static const char *const MEMORY_FUNCTIONS[] = { "memset", "memcpy", "memmove" };

struct allocator_code {
	struct code_reader *reader;
	const struct function_list *functions;
	ARRAY(const struct allocator_function) allocators;
	struct plt *plt;
	/* The addresses of the MEMORY_FUNCTIONS that the file defines, or of their resolvers. */
	ARRAY(uint64_t) memory_functions;
	/* The results of reaches_allocator(), by a function's address times CALL_LEVEL_LIMIT plus the level. */
	MAP(struct known_reach {
		uint64_t key;
		bool value;
	}) reaches;
};

struct allocator_code *allocator_code_create(struct code_reader *reader, const struct function_list *functions,
                                             ARRAY(const struct allocator_function) allocators)
{
	struct allocator_code *code = NEW(struct allocator_code);
	*code = (struct allocator_code){
		.reader = reader, .functions = functions, .allocators = allocators, .plt = plt_create(functions->binary)
	};
	for (size_t i = 0; i < COUNT_OF(MEMORY_FUNCTIONS); i++) {
		const struct function_symbol *symbol = function_list_symbol(functions, MEMORY_FUNCTIONS[i]);
		if (symbol)
			arrput(code->memory_functions, symbol->address);
	}
	return code;
}

void allocator_code_free(struct allocator_code *code)
{
	if (!code)
		return;
	plt_free(code->plt);
	arrfree(code->memory_functions);
	map_free(code->reaches);
	free(code);
}

static bool contains(ARRAY(const uint64_t) addresses, uint64_t address)
{
	FOR_EACH(known, addresses)
		if (*known == address)
			return true;
	return false;
}

/* The function that a call or a jump leads to. */
struct call_target {
	/* Its address if the file defines it, and otherwise 0. */
	uint64_t address;
	/* Its signature if it is an allocator function, and otherwise 0. */
	uint16_t signature;
	bool is_memory_function;
};

/* `address` is a result of disassembly_destination(). */
static struct call_target resolve(const struct allocator_code *code, uint64_t address)
{
	struct call_target found = { 0 };
	struct plt_entry entry = { 0 };
	if (!address)
		return found;
	if (!ranges_find(code_reader_segments(code->reader), address))
		plt_name_by_slot(code->plt, address, &entry);
	else if (!plt_find(code->plt, address, &entry))
		found.address = address;
	if (entry.name) {
		const struct function_symbol *symbol = function_list_symbol(code->functions, entry.name);
		found.address = symbol && !symbol->indirect ? symbol->address : 0;
		found.signature = symbol ? 0 : signature_of_import(entry.name);
	}
	FOR_EACH(allocator, code->allocators)
		if (allocator->symbol->address == found.address)
			found.signature = allocator->signature;
	found.is_memory_function = contains(code->memory_functions, entry.resolver ? entry.resolver : found.address);
	for (size_t i = 0; entry.name && i < COUNT_OF(MEMORY_FUNCTIONS); i++)
		found.is_memory_function |= strcmp(entry.name, MEMORY_FUNCTIONS[i]) == 0;
	return found;
}

static bool allocates_or_frees(uint16_t signature)
{
	return signature_allocates(signature) || (signature & OPERATION_MASK) == OPERATION_FREE;
}

/* `address` is one of the `tail_calls` of a struct function_exits. */
static struct call_target resolve_tail_call(const struct allocator_code *code, uint64_t address)
{
	if (code_reader_find_plt(code->reader, address))
		return resolve(code, address);
	AUTO_DISASSEMBLY struct disassembly part = { 0 };
	struct error *error = code_reader_disassemble(code->reader, address, &part);
	uint64_t target = error ? 0 : disassembly_destination(&part, disassembly_index_of(&part, address));
	error_free(error);
	return resolve(code, target);
}

/* A walk along all paths through one function. */
struct path_walk {
	const struct allocator_code *code;
	bool accepts_calls;
	/* The function takes a heap, which must not get lost on the way. */
	bool takes_heap;
	/* The first instruction of each stretch of code that has been walked or is queued. */
	ARRAY(uint64_t) starts;
	bool has_passed_on;
};

/* Walks from `start` to the end of its path, and queues the branches. False if the path does the work by itself. */
static bool walk_path(struct path_walk *walk, uint64_t start)
{
	const struct code_reader *reader = walk->code->reader;
	AUTO_DISASSEMBLY struct disassembly part = { 0 };
	struct error *error = code_reader_disassemble(reader, start, &part);
	bool is_readable = !error;
	error_free(error);
	if (!is_readable)
		return false;
	for (ptrdiff_t i = disassembly_index_of(&part, start); i < arrlen(part.addresses); i++) {
		enum flow flow = part.instructions[i].flow;
		if (flow == FLOW_NEXT)
			continue;
		if (part.instructions[i].terminator == TERMINATOR_TRAP)
			return true;
		uint64_t jump_target = disassembly_jump_target(&part, i);
		uint16_t signature = disassembly_contains(&part, jump_target)
		                             ? 0
		                             : resolve(walk->code, disassembly_destination(&part, i)).signature;
		if (walk->takes_heap && signature & WITH_THREAD_HEAP)
			return false;
		if (flow == FLOW_CALL) {
			bool passes_on = walk->accepts_calls && signature_allocates(signature);
			walk->has_passed_on |= passes_on;
			if (passes_on || (signature & OPERATION_MASK) == OPERATION_THROW)
				return true;
			continue;
		}
		/* A jump that is made while the function has a frame leads to a cold part of the function. */
		bool stays = jump_target && (disassembly_contains(&part, jump_target) ||
		                             code_reader_has_frame(reader, part.addresses[i]));
		if (allocates_or_frees(signature))
			walk->has_passed_on = true;
		else if (!stays)
			return false;
		else if (!contains(walk->starts, jump_target))
			arrput(walk->starts, jump_target);
		if (flow != FLOW_BRANCH)
			return true;
	}
	/* Only a call that does not return can be a function's last instruction. */
	return true;
}

bool allocator_passes_on(const struct allocator_code *code, const struct allocator_function *function)
{
	struct path_walk walk = { .code = code,
		                  .accepts_calls = function->is_operator &&
		                                   (function->signature & OPERATION_MASK) == OPERATION_ALLOCATE,
		                  .takes_heap = (function->signature & (WITH_HEAP | WITH_THREAD_HEAP)) == WITH_HEAP };
	arrput(walk.starts, function->symbol->address);
	bool may_pass_on = true;
	for (ptrdiff_t i = 0; may_pass_on && i < arrlen(walk.starts); i++)
		may_pass_on = i < FOLLOW_LIMIT && walk_path(&walk, walk.starts[i]);
	arrfree(walk.starts);
	return may_pass_on && walk.has_passed_on;
}

static bool reaches_allocator(struct allocator_code *code, uint64_t function, unsigned level);

/* Whether a function that is reached at that level of calls allocates, or leads to a call of one that does. */
static bool leads_to_allocator(struct allocator_code *code, struct call_target destination, unsigned level)
{
	if (destination.signature)
		return level && signature_allocates(destination.signature);
	return destination.address && !destination.is_memory_function && level < CALL_LEVEL_LIMIT &&
	       reaches_allocator(code, destination.address, level);
}

/* `level` is how many calls lie between the allocator function in question and `function`. */
static bool reaches_allocator(struct allocator_code *code, uint64_t function, unsigned level)
{
	uint64_t key = function * CALL_LEVEL_LIMIT + level;
	if (map_contains(code->reaches, key))
		return map_get(code->reaches, key);
	if (arrlen(code->reaches) == READ_FUNCTION_LIMIT)
		return true;
	/* This entry also ends a cycle of tail calls. */
	map_put(code->reaches, key, false);
	AUTO_ARRAY(uint64_t) boundaries = NULL;
	FOR_EACH(allocator, code->allocators)
		arrput(boundaries, allocator->symbol->address);
	AUTO_EXITS struct function_exits exits = { 0 };
	struct error *error = find_function_exits_within(code->reader, function, boundaries, &exits);
	bool reaches = error && !level;
	error_free(error);
	FOR_EACH(callee, exits.callees)
		reaches = reaches || leads_to_allocator(code, resolve(code, *callee), level + 1);
	FOR_EACH(jump, exits.tail_calls)
		reaches = reaches || leads_to_allocator(code, resolve_tail_call(code, *jump), level);
	/* A conditional jump to an allocator function is not among the tail calls. */
	FOR_EACH(target, exits.jump_targets)
		reaches = reaches ||
		          (contains(boundaries, *target) && leads_to_allocator(code, resolve(code, *target), level));
	map_put(code->reaches, key, reaches);
	return reaches;
}

bool allocator_calls_another(struct allocator_code *code, const struct allocator_function *function)
{
	return reaches_allocator(code, function->symbol->address, 0);
}

static bool can_follow(const struct allocator_code *code, uint64_t function)
{
	if (!function)
		return false;
	AUTO_EXITS struct function_exits exits = { 0 };
	struct error *error = find_function_exits(code->reader, function, &exits);
	bool is_readable = !error;
	error_free(error);
	return is_readable;
}

struct error *allocator_find_exits(const struct allocator_code *code, uint64_t function, ARRAY(const uint64_t) probed,
                                   ARRAY(struct allocator_exit) *exits)
{
	AUTO_ARRAY(uint64_t) boundaries = NULL;
	FOR_EACH(address, probed)
		arrput(boundaries, *address);
	FOR_EACH(address, code->memory_functions)
		arrput(boundaries, *address);
	AUTO_ARRAY(uint64_t) followed = NULL;
	arrput(followed, function);
	for (ptrdiff_t i = 0; i < arrlen(followed); i++) {
		AUTO_EXITS struct function_exits found = { 0 };
		TRY(find_function_exits_within(code->reader, followed[i], boundaries, &found));
		FOR_EACH(address, found.returns)
			arrput(*exits, ((struct allocator_exit){ *address, AT_RETURN }));
		FOR_EACH(address, found.tail_calls) {
			struct call_target to = resolve_tail_call(code, *address);
			uint16_t flags = to.is_memory_function              ? TO_MEMORY_FUNCTION
			                 : allocates_or_frees(to.signature) ? TO_ALLOCATOR
			                                                    : 0;
			if (flags || !can_follow(code, to.address) || arrlen(followed) == FOLLOW_LIMIT)
				arrput(*exits, ((struct allocator_exit){ *address, AT_TAIL_CALL | flags }));
			else if (!contains(followed, to.address))
				arrput(followed, to.address);
		}
	}
	return NULL;
}
