#include "capture/sources/probed/allocators.h"

#include <string.h>

#include "base/array.h"
#include "binary/functions.h"
#include "capture/sources/probed/function_points.h"

static const struct {
	const char *name;
	enum allocator_signature signature;
} C_FUNCTIONS[] = {
	{ "malloc", SIGNATURE_SIZE },
	{ "valloc", SIGNATURE_SIZE },
	{ "pvalloc", SIGNATURE_SIZE },
	{ "calloc", SIGNATURE_COUNT_SIZE },
	{ "realloc", SIGNATURE_BLOCK_SIZE },
	{ "reallocarray", SIGNATURE_BLOCK_COUNT_SIZE },
	{ "memalign", SIGNATURE_ALIGNMENT_SIZE },
	{ "aligned_alloc", SIGNATURE_ALIGNMENT_SIZE },
	{ "posix_memalign", SIGNATURE_OUT_ALIGNMENT_SIZE },
	{ "free", SIGNATURE_FREE },
	{ "free_sized", SIGNATURE_FREE },
	{ "free_aligned_sized", SIGNATURE_FREE },
	/* These four are jemalloc's extensions. */
	{ "mallocx", SIGNATURE_SIZE },
	{ "rallocx", SIGNATURE_BLOCK_SIZE },
	{ "dallocx", SIGNATURE_FREE },
	{ "sdallocx", SIGNATURE_FREE },
};

/* Some builds of jemalloc, for C and for Rust, put a prefix on their functions and leave the standard names to libc. */
static const char *const PREFIXES[] = { "", "je_", "_rjem_" };

/* Symbols by which glibc, musl and jemalloc are recognized, in their shared and in their static builds. */
static const char *const KNOWN_ALLOCATOR_SYMBOLS[] = {
	"gnu_get_libc_version", "_int_malloc",   "_dlstart", "__libc_malloc_impl", "mallctl",
	"je_mallctl",           "_rjem_mallctl",
};

struct allocator {
	const struct function_symbol *symbol;
	enum allocator_signature signature;
	/* It is C++'s operator new or operator delete. */
	bool is_operator;
};

/* Functions are compared by address, so that one with several names is probed only once. */
static const struct allocator *find_allocator(ARRAY(const struct allocator) allocators, uint64_t address)
{
	FOR_EACH(allocator, allocators)
		if (allocator->symbol->address == address)
			return allocator;
	return NULL;
}

static void add_allocator(ARRAY(struct allocator) *allocators, struct allocator allocator)
{
	if (allocator.symbol && allocator.signature && !allocator.symbol->indirect &&
	    !find_allocator(*allocators, allocator.symbol->address))
		arrput(*allocators, allocator);
}

/*
 * Recognizes the mangled names of the global operators new and delete, in their plain, nothrow, aligned and sized
 * forms. It returns SIGNATURE_NONE for placement new and delete, and for the parts that a compiler splits off, such as
 * NAME.cold.
 */
static enum allocator_signature signature_of_operator(const char *name)
{
	bool is_new = strncmp(name, "_Znwm", 5) == 0 || strncmp(name, "_Znam", 5) == 0;
	if (!is_new && strncmp(name, "_ZdlPv", 6) != 0 && strncmp(name, "_ZdaPv", 6) != 0)
		return SIGNATURE_NONE;
	static const char *const extras[] = { "m", "St11align_val_t", "RKSt9nothrow_t" };
	const char *rest = name + (is_new ? 5 : 6);
	for (size_t i = is_new; i < COUNT_OF(extras); i++)
		if (strncmp(rest, extras[i], strlen(extras[i])) == 0)
			rest += strlen(extras[i]);
	return *rest && *rest != '@' ? SIGNATURE_NONE : is_new ? SIGNATURE_SIZE : SIGNATURE_FREE;
}

static ARRAY(struct allocator) list_allocators(const struct function_list *functions)
{
	ARRAY(struct allocator) allocators = NULL;
	for (size_t prefix = 0; prefix < COUNT_OF(PREFIXES); prefix++) {
		for (size_t i = 0; i < COUNT_OF(C_FUNCTIONS); i++) {
			AUTO_FREE char *name = format_string("%s%s", PREFIXES[prefix], C_FUNCTIONS[i].name);
			add_allocator(&allocators, (struct allocator){ function_list_symbol(functions, name),
			                                               C_FUNCTIONS[i].signature, false });
			/*
			 * Without malloc, the file is no allocator. Many programs define one of the other functions for
			 * old systems, and such a function only calls the real allocator.
			 */
			if (i == 0 && !function_list_symbol(functions, name))
				break;
		}
	}
	/* The operators of the C++ runtime library only call malloc and free, which have probes of their own. */
	if (!allocators && function_list_symbol(functions, "__gxx_personality_v0"))
		return NULL;
	FOR_EACH(function, functions->all)
		add_allocator(&allocators, (struct allocator){ function, signature_of_operator(function->name), true });
	return allocators;
}

static bool is_known_allocator(const struct function_list *functions)
{
	for (size_t i = 0; i < COUNT_OF(KNOWN_ALLOCATOR_SYMBOLS); i++)
		if (function_list_symbol(functions, KNOWN_ALLOCATOR_SYMBOLS[i]))
			return true;
	return false;
}

/* Whether any of the addresses is a C function that frees, or with `frees` false, one that allocates. */
static bool reaches_any(ARRAY(const struct allocator) allocators, ARRAY(const uint64_t) addresses, bool frees)
{
	FOR_EACH(address, addresses) {
		const struct allocator *reached = find_allocator(allocators, *address);
		if (reached && !reached->is_operator && (reached->signature == SIGNATURE_FREE) == frees)
			return true;
	}
	return false;
}

/*
 * A return probe is far cheaper than a probe on a return instruction. But it replaces the return address, which breaks
 * exceptions and switches of stacks. So only the C functions of known allocators, which do neither, get a return probe.
 */
static struct error *plan_allocator(struct code_reader *reader, ARRAY(const struct allocator) allocators,
                                    const struct allocator *allocator, bool may_probe_return, struct probe_plan *plan)
{
	uint64_t address = allocator->symbol->address;
	bool frees = allocator->signature == SIGNATURE_FREE;
	bool has_return_probe = may_probe_return && !frees && !allocator->is_operator;
	AUTO_EXITS struct function_exits exits = { 0 };
	if (allocator->is_operator || !(frees || has_return_probe))
		TRY(find_function_exits(reader, address, &exits));
	/* An operator that passes its work to one of the probed C functions needs no probes of its own. */
	if (allocator->is_operator &&
	    (reaches_any(allocators, exits.callees, frees) || reaches_any(allocators, exits.jump_targets, frees)))
		return NULL;

	struct function_entry entry;
	unsigned needs = frees || allocator->signature == SIGNATURE_SIZE ? NEEDS_FIRST_ARGUMENT : NEEDS_ARGUMENTS;
	TRY(find_function_entry(reader, address, needs | (has_return_probe ? NEEDS_STACK_POINTER : 0), &entry));
	plan_entry(plan, entry, AT_ENTRY | (has_return_probe ? HAS_RETURN_PROBE : 0), allocator->signature);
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
		*allocates |= allocator->signature != SIGNATURE_FREE;
	}
	return NULL;
}
