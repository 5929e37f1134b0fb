#include "capture/sources/probed/allocators.h"

#include "binary/elf/probe_hazards.h"
#include "bpf/allocation_records.h"
#include "capture/sources/probed/allocator_code.h"
#include "capture/sources/probed/function_points.h"

struct allocator_planner {
	struct code_reader *reader;
	struct allocator_code *code;
	struct probe_plan *plan;
	bool may_probe_returns;
	/* The addresses of the probed functions that allocate. */
	ARRAY(uint64_t) allocating;
	/*
	 * The address of glibc's realloc(), or 0. It calls malloc() only when an arena is full or mremap() has failed,
	 * which is too rare to be worth a return probe on every call.
	 */
	uint64_t glibc_realloc;
};

static unsigned argument_needs(uint16_t signature)
{
	uint16_t operation = signature & OPERATION_MASK;
	bool has_more_arguments =
		signature & (WITH_HEAP | WITH_BLOCK_POINTER | WITH_ALIGNMENT | WITH_COUNT | WITH_OPTIONAL_BUFFER) ||
		operation == OPERATION_REALLOCATE || operation == OPERATION_RESIZE;
	if (signature & WITH_HEAP && signature & WITH_COUNT)
		return NEEDS_FOUR_ARGUMENTS;
	return has_more_arguments ? NEEDS_ARGUMENTS : NEEDS_FIRST_ARGUMENT;
}

/*
 * A return probe is far cheaper than a probe on a return instruction. But it replaces the return address, which breaks
 * exceptions and switches of stacks. So only the C functions of known allocators, which do neither, get a return probe.
 */
static struct error *plan_function(struct allocator_planner *planner, const struct allocator_function *function)
{
	uint64_t address = function->symbol->address;
	uint16_t signature = function->signature;
	bool allocates = signature_allocates(signature);
	bool has_return_probe = planner->may_probe_returns && allocates && !function->is_operator;
	AUTO_ARRAY(struct allocator_exit) exits = NULL;
	if (allocates && !has_return_probe)
		TRY(allocator_find_exits(planner->code, address, planner->allocating, &exits));
	if (has_return_probe && address != planner->glibc_realloc && allocator_calls_another(planner->code, function))
		signature |= CALLS_ALLOCATOR;

	struct function_entry entry;
	unsigned needs = argument_needs(signature) | (has_return_probe ? NEEDS_STACK_POINTER : 0);
	TRY(find_function_entry(planner->reader, address, needs, &entry));
	plan_entry(planner->plan, entry, AT_ENTRY | (has_return_probe ? HAS_RETURN_PROBE : 0), signature);
	FOR_EACH(exit, exits)
		plan_entry(planner->plan, (struct function_entry){ .address = exit->address }, exit->flags, 0);
	return NULL;
}

/*
 * Returns the functions that need probes, and fills in `planner->allocating`. A function that passes all its work on
 * to another needs none. An unknown allocator may change a block's address on the way, so its frees are always probed.
 */
static ARRAY(struct allocator_function)
choose_functions(struct allocator_planner *planner, ARRAY(const struct allocator_function) functions, bool is_known)
{
	ARRAY(struct allocator_function) chosen = NULL;
	FOR_EACH(function, functions) {
		if (signature_allocates(function->signature) && !allocator_passes_on(planner->code, function)) {
			arrput(chosen, *function);
			arrput(planner->allocating, function->symbol->address);
		}
	}
	bool may_skip_frees = is_known || !planner->allocating;
	FOR_EACH(function, functions) {
		bool frees = (function->signature & OPERATION_MASK) == OPERATION_FREE;
		if (frees ? !may_skip_frees || !allocator_passes_on(planner->code, function)
		          : !signature_allocates(function->signature))
			arrput(chosen, *function);
	}
	return chosen;
}

/* The operators of libstdc++ and libc++ only call malloc() and free(), however their code may look. */
static void drop_runtime_operators(const struct function_list *functions, ARRAY(struct allocator_function) allocators)
{
	FOR_EACH(function, allocators)
		if (signature_allocates(function->signature) && !function->is_operator)
			return;
	bool is_runtime = function_list_symbol(functions, "__gxx_personality_v0") ||
	                  function_list_symbol(functions, "_ZNSt3__19to_stringEi");
	if (!is_runtime || !is_shared_library(functions->binary))
		return;
	size_t count = 0;
	FOR_EACH(function, allocators)
		if (!function->is_operator)
			allocators[count++] = *function;
	ARRAY_TRUNCATE(allocators, count);
}

static uint64_t find_glibc_realloc(const struct function_list *functions)
{
	const struct function_symbol *symbol = function_list_symbol(functions, "__libc_realloc");
	bool is_glibc = function_list_symbol(functions, "gnu_get_libc_version") ||
	                function_list_symbol(functions, "_int_realloc");
	return symbol && is_glibc ? symbol->address : 0;
}

struct error *allocators_plan(const struct function_list *functions, bool has_return_probes, struct probe_plan *plan,
                              enum allocator_finding *finding)
{
	*finding = FOUND_NO_ALLOCATOR;
	AUTO_ARRAY(struct allocator_function) allocators = NULL;
	TRY(allocator_functions_list(functions, &allocators));
	if (!allocators)
		return NULL;
	drop_runtime_operators(functions, allocators);
	AUTO(code_reader_free) struct code_reader *reader = code_reader_create(functions->binary, functions->all);
	code_reader_limit_work(reader);
	AUTO(allocator_code_free) struct allocator_code *code = allocator_code_create(reader, functions, allocators);
	bool is_known = has_known_allocator(functions);
	/* A stripped musl has neither symbols nor unwind data for the functions that do the work. */
	if (is_known)
		code_reader_infer_bounds(reader);
	struct allocator_planner planner = { reader, code,
		                             plan,   has_return_probes && is_known,
		                             NULL,   find_glibc_realloc(functions) };
	AUTO_ARRAY(struct allocator_function) chosen = choose_functions(&planner, allocators, is_known);
	AUTO_ARRAY(uint64_t) allocating = planner.allocating;
	FOR_EACH(function, chosen) {
		struct error *error = plan_function(&planner, function);
		if (error) {
			arrfree(plan->points);
			return error_prefix(error, "cannot probe %s", function->symbol->name);
		}
	}
	if (allocating)
		*finding = is_known ? FOUND_KNOWN_ALLOCATOR : FOUND_UNKNOWN_ALLOCATOR;
	plan->is_auxiliary = !allocating;
	return NULL;
}
