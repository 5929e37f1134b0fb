#include "capture/sources/probed/allocators.h"

#include <string.h>

#include "base/array.h"
#include "capture/sources/probed/function_points.h"

static const struct {
	const char *name;
	enum allocator_form form;
} C_FUNCTIONS[] = {
	{ "malloc", FORM_SIZE },
	{ "valloc", FORM_SIZE },
	{ "pvalloc", FORM_SIZE },
	{ "calloc", FORM_COUNT_SIZE },
	{ "realloc", FORM_BLOCK_SIZE },
	{ "reallocarray", FORM_BLOCK_COUNT_SIZE },
	{ "memalign", FORM_ALIGNMENT_SIZE },
	{ "aligned_alloc", FORM_ALIGNMENT_SIZE },
	{ "posix_memalign", FORM_OUT_ALIGNMENT_SIZE },
	{ "free", FORM_FREE },
	{ "free_sized", FORM_FREE },
	{ "free_aligned_sized", FORM_FREE },
	/* jemalloc's own. */
	{ "mallocx", FORM_SIZE },
	{ "rallocx", FORM_BLOCK_SIZE },
	{ "dallocx", FORM_FREE },
	{ "sdallocx", FORM_FREE },
};

/* Builds of jemalloc for C and for Rust that leave the standard names alone. */
static const char *const PREFIXES[] = { "", "je_", "_rjem_" };

/* What only glibc, musl and jemalloc define, in their shared and static builds. */
static const char *const KNOWN_ALLOCATOR_MARKS[] = {
	"gnu_get_libc_version", "_int_malloc",   "_dlstart", "__libc_malloc_impl", "mallctl",
	"je_mallctl",           "_rjem_mallctl",
};

struct allocator {
	const struct function_symbol *symbol;
	enum allocator_form form;
	bool is_operator;
};

/* Aliases share an address. */
static const struct allocator *find_allocator(ARRAY(const struct allocator) allocators, uint64_t address)
{
	FOR_EACH(allocator, allocators)
		if (allocator->symbol->address == address)
			return allocator;
	return NULL;
}

static void add_allocator(ARRAY(struct allocator) *allocators, struct allocator allocator)
{
	if (allocator.symbol && allocator.form && !allocator.symbol->indirect &&
	    !find_allocator(*allocators, allocator.symbol->address))
		arrput(*allocators, allocator);
}

/* The global new and delete, plain, nothrow, aligned and sized; but not those that place an object, nor their parts. */
static enum allocator_form form_of_operator(const char *name)
{
	bool is_new = strncmp(name, "_Znwm", 5) == 0 || strncmp(name, "_Znam", 5) == 0;
	if (!is_new && strncmp(name, "_ZdlPv", 6) != 0 && strncmp(name, "_ZdaPv", 6) != 0)
		return FORM_NONE;
	static const char *const extras[] = { "m", "St11align_val_t", "RKSt9nothrow_t" };
	const char *rest = name + (is_new ? 5 : 6);
	for (size_t i = is_new; i < COUNT_OF(extras); i++)
		if (strncmp(rest, extras[i], strlen(extras[i])) == 0)
			rest += strlen(extras[i]);
	return *rest && *rest != '@' ? FORM_NONE : is_new ? FORM_SIZE : FORM_FREE;
}

static ARRAY(struct allocator) list_allocators(const struct function_list *functions)
{
	ARRAY(struct allocator) allocators = NULL;
	for (size_t prefix = 0; prefix < COUNT_OF(PREFIXES); prefix++) {
		for (size_t i = 0; i < COUNT_OF(C_FUNCTIONS); i++) {
			AUTO_FREE char *name = format_string("%s%s", PREFIXES[prefix], C_FUNCTIONS[i].name);
			add_allocator(&allocators, (struct allocator){ function_list_symbol(functions, name),
			                                               C_FUNCTIONS[i].form, false });
			/* A lone function of such a name, as many programs have for old systems, calls the real ones.
			 */
			if (i == 0 && !function_list_symbol(functions, name))
				break;
		}
	}
	/* The operators of the C++ runtime call malloc and free. */
	if (!allocators && function_list_symbol(functions, "__gxx_personality_v0"))
		return NULL;
	FOR_EACH(function, functions->all)
		add_allocator(&allocators, (struct allocator){ function, form_of_operator(function->name), true });
	return allocators;
}

static bool is_known_allocator(const struct function_list *functions)
{
	for (size_t i = 0; i < COUNT_OF(KNOWN_ALLOCATOR_MARKS); i++)
		if (function_list_symbol(functions, KNOWN_ALLOCATOR_MARKS[i]))
			return true;
	return false;
}

static bool reaches_any(ARRAY(const struct allocator) allocators, ARRAY(const uint64_t) addresses, bool frees)
{
	FOR_EACH(address, addresses) {
		const struct allocator *reached = find_allocator(allocators, *address);
		if (reached && !reached->is_operator && (reached->form == FORM_FREE) == frees)
			return true;
	}
	return false;
}

/*
 * A return probe is far cheaper than a probe on a return instruction, but an exception or a switch of stacks cannot
 * pass it. So only the C functions of allocators that are known to do neither get one.
 */
static struct error *plan_allocator(struct code_reader *reader, ARRAY(const struct allocator) allocators,
                                    const struct allocator *allocator, bool may_probe_return, struct probe_plan *plan)
{
	uint64_t address = allocator->symbol->address;
	bool frees = allocator->form == FORM_FREE;
	bool has_return_probe = may_probe_return && !frees && !allocator->is_operator;
	AUTO_EXITS struct function_exits exits = { 0 };
	if (allocator->is_operator || !(frees || has_return_probe))
		TRY(find_function_exits(reader, address, &exits));
	if (allocator->is_operator &&
	    (reaches_any(allocators, exits.callees, frees) || reaches_any(allocators, exits.jump_targets, frees)))
		return NULL;

	struct function_entry entry;
	unsigned needs = frees || allocator->form == FORM_SIZE ? NEEDS_FIRST_ARGUMENT : NEEDS_ARGUMENTS;
	TRY(find_function_entry(reader, address, needs | (has_return_probe ? NEEDS_STACK_POINTER : 0), &entry));
	plan_entry(plan, entry, AT_ENTRY | (has_return_probe ? HAS_RETURN_PROBE : 0), allocator->form);
	if (!frees)
		plan_exits(plan, &exits);
	return NULL;
}

struct error *allocators_plan(const struct function_list *functions, bool has_return_probes, struct probe_plan *plan,
                              bool *allocates)
{
	AUTO_ARRAY(struct allocator) allocators = list_allocators(functions);
	if (!allocators)
		return NULL;
	AUTO(code_reader_free) struct code_reader *reader = code_reader_create(functions->binary, functions->all);
	bool may_probe_return = has_return_probes && is_known_allocator(functions);
	FOR_EACH(allocator, allocators) {
		struct error *error = plan_allocator(reader, allocators, allocator, may_probe_return, plan);
		if (error) {
			arrfree(plan->points);
			return error_prefix(error, "cannot probe %s", allocator->symbol->name);
		}
		*allocates |= allocator->form != FORM_FREE;
	}
	return NULL;
}
