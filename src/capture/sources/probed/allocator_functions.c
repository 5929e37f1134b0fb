#include "capture/sources/probed/allocator_functions.h"

#include <string.h>

#include "bpf/allocation_records.h"

/* The most symbols in one file that may have the names of allocator functions. mimalloc has about 150. */
#define NAME_LIMIT 1024

struct named_signature {
	const char *name;
	uint16_t signature;
};

/* These names follow the prefix of any family. */
static const struct named_signature C_FUNCTIONS[] = {
	{ "malloc", OPERATION_ALLOCATE },
	{ "valloc", OPERATION_ALLOCATE },
	{ "pvalloc", OPERATION_ALLOCATE },
	{ "calloc", OPERATION_ALLOCATE | WITH_COUNT },
	{ "memalign", OPERATION_ALLOCATE | WITH_ALIGNMENT },
	{ "aligned_alloc", OPERATION_ALLOCATE | WITH_ALIGNMENT },
	{ "posix_memalign", OPERATION_ALLOCATE | WITH_BLOCK_POINTER | WITH_ALIGNMENT },
	{ "realloc", OPERATION_REALLOCATE },
	{ "reallocf", OPERATION_REALLOCATE | FREES_ON_FAILURE },
	{ "reallocarray", OPERATION_REALLOCATE | WITH_COUNT },
	{ "reallocarr", OPERATION_REALLOCATE | WITH_BLOCK_POINTER | WITH_COUNT },
	{ "free", OPERATION_FREE },
	{ "cfree", OPERATION_FREE },
	{ "free_sized", OPERATION_FREE },
	{ "free_aligned_sized", OPERATION_FREE },
	/* The extensions of jemalloc, which other allocators have adopted. */
	{ "mallocx", OPERATION_ALLOCATE },
	{ "rallocx", OPERATION_REALLOCATE },
	{ "xallocx", OPERATION_RESIZE },
	{ "dallocx", OPERATION_FREE },
	{ "sdallocx", OPERATION_FREE },
	{ NULL, 0 },
};

/* Redis adds these to its copy of jemalloc, after "je_". */
static const struct named_signature REDIS_FUNCTIONS[] = {
	{ "malloc_with_usize", OPERATION_ALLOCATE },
	{ "calloc_with_usize", OPERATION_ALLOCATE | WITH_COUNT },
	{ "realloc_with_usize", OPERATION_REALLOCATE },
	{ "free_with_usize", OPERATION_FREE },
	{ NULL, 0 },
};

/* These follow "tc_". */
static const struct named_signature TCMALLOC_FUNCTIONS[] = {
	{ "malloc_skip_new_handler", OPERATION_ALLOCATE },
	{ "new*", OPERATION_ALLOCATE },
	{ "delete*", OPERATION_FREE },
	{ NULL, 0 },
};

/* These follow "mi_", or "mi_heap_" or "mi_theap_" in the functions that take a heap. */
static const struct named_signature MIMALLOC_FUNCTIONS[] = {
	{ "malloc_small", OPERATION_ALLOCATE },
	{ "malloc_aligned*", OPERATION_ALLOCATE },
	{ "zalloc*", OPERATION_ALLOCATE },
	{ "mallocn", OPERATION_ALLOCATE | WITH_COUNT },
	{ "calloc_aligned*", OPERATION_ALLOCATE | WITH_COUNT },
	{ "realloc_aligned*", OPERATION_REALLOCATE },
	{ "rezalloc*", OPERATION_REALLOCATE },
	{ "expand", OPERATION_REALLOCATE },
	{ "_expand", OPERATION_REALLOCATE },
	{ "reallocn", OPERATION_REALLOCATE | WITH_COUNT },
	{ "recalloc*", OPERATION_REALLOCATE | WITH_COUNT },
	{ "aligned_recalloc", OPERATION_REALLOCATE | WITH_COUNT },
	{ "aligned_offset_recalloc", OPERATION_REALLOCATE | WITH_COUNT },
	{ "strdup", OPERATION_DUPLICATE },
	{ "strndup", OPERATION_DUPLICATE },
	{ "mbsdup", OPERATION_DUPLICATE },
	{ "realpath", OPERATION_DUPLICATE | WITH_OPTIONAL_BUFFER },
	{ "new", OPERATION_ALLOCATE },
	{ "new_aligned*", OPERATION_ALLOCATE },
	{ "new_nothrow", OPERATION_ALLOCATE },
	{ "new_n", OPERATION_ALLOCATE | WITH_COUNT },
	{ "new_realloc", OPERATION_REALLOCATE },
	{ "new_reallocn", OPERATION_REALLOCATE | WITH_COUNT },
	{ "alloc_new", OPERATION_ALLOCATE },
	{ "alloc_new_n", OPERATION_ALLOCATE | WITH_COUNT },
	{ "umalloc*", OPERATION_ALLOCATE },
	{ "uzalloc*", OPERATION_ALLOCATE },
	{ "ucalloc", OPERATION_ALLOCATE | WITH_COUNT },
	{ "urealloc", OPERATION_REALLOCATE },
	{ "ufree", OPERATION_FREE },
	{ "free_small", OPERATION_FREE },
	{ "free_size*", OPERATION_FREE },
	{ "free_aligned", OPERATION_FREE },
	{ NULL, 0 },
};

static const struct named_signature MIMALLOC_HEAP_FUNCTIONS[] = {
	{ "mi_heap_destroy", OPERATION_DESTROY_HEAP },
	{ "mi_heap_delete", OPERATION_DELETE_HEAP },
	{ "mi_heap_set_default", OPERATION_SET_DEFAULT_HEAP },
	{ NULL, 0 },
};

/*
 * A family is a set of functions with one prefix. Other programs use the same prefixes, and many define one of the
 * standard functions for old systems. So a family counts only in a file that has one of its `markers`. A static linker
 * drops the functions that are not used, which is why there are several.
 */
static const struct family {
	const char *prefix;
	const char *markers[2];
	const struct named_signature *extensions;
	uint16_t flags;
} FAMILIES[] = {
	{ "mi_heap_", { "mi_heap_malloc", "_mi_malloc_generic" }, MIMALLOC_FUNCTIONS, WITH_HEAP },
	{ "mi_theap_", { "mi_theap_malloc", "_mi_malloc_generic" }, MIMALLOC_FUNCTIONS, WITH_HEAP | WITH_THREAD_HEAP },
	{ "mi_", { "mi_heap_malloc", "_mi_malloc_generic" }, MIMALLOC_FUNCTIONS, 0 },
	{ "tc_", { "tc_new_nothrow" }, TCMALLOC_FUNCTIONS, 0 },
	{ "je_", { "je_malloc", "je_mallocx" }, REDIS_FUNCTIONS, 0 },
	/* jemalloc in a Rust program. */
	{ "_rjem_", { "_rjem_malloc", "_rjem_mallocx" }, NULL, 0 },
	{ "__libc_", { "__libc_malloc" }, NULL, 0 },
	{ "", { "malloc", "mallocx" }, NULL, 0 },
};

static const struct family *const MIMALLOC_FAMILY = &FAMILIES[0];

/* Symbols by which the known allocators are recognized, in their shared and in their static builds. */
static const char *const KNOWN_ALLOCATOR_SYMBOLS[] = {
	"gnu_get_libc_version", "_int_malloc",       "_dlstart",      "__libc_malloc_impl", "mallctl",
	"je_mallctl",           "je_malloc_default", "_rjem_mallocx", "tc_new_nothrow",     "mi_heap_malloc",
	"_mi_malloc_generic",
};

/* Returns what follows the prefix in `name`, or NULL if `name` does not start with it. */
static const char *after_prefix(const char *name, const char *prefix)
{
	size_t length = strlen(prefix);
	return strncmp(name, prefix, length) == 0 ? name + length : NULL;
}

/* A name in the table that ends in `*` matches any suffix. A version, such as `@GLIBC_2.2.5`, is ignored. */
static uint16_t look_up(const struct named_signature *table, const char *name)
{
	for (; table && table->name; table++) {
		size_t length = 0;
		while (name[length] && name[length] == table->name[length])
			length++;
		if (table->name[length] == '*' || (!table->name[length] && (!name[length] || name[length] == '@')))
			return table->signature;
	}
	return 0;
}

/* Recognizes all forms of the global operators new and delete, except the placement forms. */
static uint16_t signature_of_operator(const char *name)
{
	static const char *const extras[] = { "m", "St11align_val_t", "RKSt9nothrow_t", "12__hot_cold_t" };
	bool is_new = after_prefix(name, "_Znwm") || after_prefix(name, "_Znam");
	if (!is_new && !after_prefix(name, "_ZdlPv") && !after_prefix(name, "_ZdaPv"))
		return 0;
	const char *rest = name + (is_new ? strlen("_Znwm") : strlen("_ZdlPv"));
	for (size_t i = is_new; i < COUNT_OF(extras); i++)
		if (after_prefix(rest, extras[i]))
			rest += strlen(extras[i]);
	return *rest && *rest != '@' ? 0 : is_new ? OPERATION_ALLOCATE : OPERATION_FREE;
}

/* `family_bits` has a bit for each element of FAMILIES that is to be considered. The result has no symbol. */
static struct allocator_function recognize(const char *name, unsigned family_bits)
{
	uint16_t signature = signature_of_operator(name);
	if (signature)
		return (struct allocator_function){ .signature = signature, .is_operator = true };
	if (strcmp(name, "__cxa_allocate_exception") == 0 || after_prefix(name, "__cxa_allocate_exception@"))
		return (struct allocator_function){ .signature = OPERATION_THROW };
	if (family_bits & 1U << (MIMALLOC_FAMILY - FAMILIES) && (signature = look_up(MIMALLOC_HEAP_FUNCTIONS, name)))
		return (struct allocator_function){ .signature = signature };
	for (size_t i = 0; i < COUNT_OF(FAMILIES); i++) {
		const char *rest = family_bits & 1U << i ? after_prefix(name, FAMILIES[i].prefix) : NULL;
		if (!rest)
			continue;
		signature = look_up(C_FUNCTIONS, rest) | look_up(FAMILIES[i].extensions, rest);
		/* mi_heap_new() makes a heap and not a block, and no function that takes a heap frees one block. */
		if (FAMILIES[i].flags & WITH_HEAP && (after_prefix(rest, "new") || !signature_allocates(signature)))
			break;
		if (signature)
			return (struct allocator_function){ NULL, signature | FAMILIES[i].flags,
				                            after_prefix(rest, "new") || strstr(rest, "alloc_new") };
	}
	return (struct allocator_function){ 0 };
}

uint16_t signature_of_import(const char *name)
{
	return recognize(name, ~0U).signature;
}

static bool has_any_symbol(const struct function_list *functions, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count && names[i]; i++)
		if (function_list_symbol(functions, names[i]))
			return true;
	return false;
}

bool has_known_allocator(const struct function_list *functions)
{
	return has_any_symbol(functions, KNOWN_ALLOCATOR_SYMBOLS, COUNT_OF(KNOWN_ALLOCATOR_SYMBOLS));
}

/* Whether the symbol is a function that can be called: no resolver, and no part or clone that a compiler has made. */
static bool is_entry_point(const struct function_list *functions, const struct function_symbol *symbol)
{
	if (symbol->indirect || symbol->name[strcspn(symbol->name, ".@")] == '.')
		return false;
	/* A static function may have the name of a global one, and has nothing to do with it. */
	return !symbol->local || function_list_symbol(functions, symbol->name)->local;
}

static void add_function(ARRAY(struct allocator_function) *allocators, struct allocator_function added)
{
	FOR_EACH(known, *allocators) {
		if (known->symbol->address == added.symbol->address) {
			known->is_operator |= added.is_operator && signature_allocates(added.signature);
			return;
		}
	}
	arrput(*allocators, added);
}

struct error *allocator_functions_list(const struct function_list *functions,
                                       ARRAY(struct allocator_function) *allocators)
{
	unsigned family_bits = 0;
	for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
		if (has_any_symbol(functions, FAMILIES[i].markers, COUNT_OF(FAMILIES[i].markers)))
			family_bits |= 1U << i;
	size_t name_count = 0;
	FOR_EACH(symbol, functions->all) {
		struct allocator_function function = recognize(symbol->name, family_bits);
		if (function.signature && ++name_count > NAME_LIMIT)
			return error_new("it has more than %d names of allocator functions", NAME_LIMIT);
		if (!function.signature || !is_entry_point(functions, symbol))
			continue;
		function.symbol = symbol;
		if (family_bits & 1U << (MIMALLOC_FAMILY - FAMILIES))
			function.signature |= USES_DEFAULT_HEAP;
		add_function(allocators, function);
	}
	return NULL;
}
