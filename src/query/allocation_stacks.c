#include "query/allocation_stacks.h"

#include <fnmatch.h>

#include "base/memory.h"

/* Patterns for the names of the functions that only pass a request for memory on to an allocator. */
static const char *const ALLOCATOR_FUNCTIONS[] = {
	/* The C library, and the functions of mimalloc and tcmalloc that have no probes of their own. */
	"strdup",
	"strndup",
	"wcsdup",
	"__strdup",
	"__strndup",
	"__GI___strdup",
	"__GI___strndup",
	"reallocarray",
	"realloc",
	"__*libc_realloc",
	"mi_new",
	"mi_new_*",
	"mi_heap_alloc_new*",
	"mi_*dup",
	"mi_*dupenv_s",
	"tc_new*",
	/* C++, with libstdc++ or libc++. An ABI tag or a list of parameters may follow a name. */
	"operator new*",
	"*::operator new*",
	"__gnu_cxx::new_allocator<*>::allocate*",
	"std::__new_allocator<*>::allocate*",
	"std::allocator<*>::allocate*",
	"std::allocator_traits<*>::allocate*",
	"std::__*::allocator<*>::allocate*",
	"std::__*::allocator_traits<*>::allocate*",
	"std::__*::__allocate_at_least*",
	"std::__*::__libcpp_allocate*",
	"std::__*::__libcpp_operator_new*",
	"std::__*::__libcpp_aligned_alloc*",
	/* Rust: the compiler's shims, the global allocator, and the standard library's calls of both. */
	"*__rust_alloc*",
	"*__rust_realloc",
	"*__rdl_*alloc*",
	"*__rg_*alloc*",
	"*core::alloc::global::GlobalAlloc*::*alloc*",
	"std::sys::*alloc::*aligned_malloc",
	"std::sys::*alloc::realloc_fallback",
	"alloc::alloc::*",
	"<alloc::alloc::Global*>::*",
};

enum function_role {
	ROLE_NOT_KNOWN_YET,
	ROLE_ALLOCATOR,
	ROLE_OTHER,
};

static bool is_allocator_name(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(ALLOCATOR_FUNCTIONS); i++)
		if (fnmatch(ALLOCATOR_FUNCTIONS[i], name, 0) == 0)
			return true;
	return false;
}

/*
 * Of a frame and the frames that it is inlined into, returns the outermost one that belongs to an allocator, or 0.
 * `roles` holds an enum function_role for each function.
 */
static frame_id find_allocator_frame(const struct catalog *catalog, frame_id innermost, uint8_t *roles)
{
	frame_id found = 0;
	for (frame_id id = innermost; id; id = catalog_frame(catalog, id)->inlined_into) {
		uint8_t *role = &roles[catalog_frame(catalog, id)->function];
		if (*role == ROLE_NOT_KNOWN_YET)
			*role = is_allocator_name(catalog_frame_name(catalog, id)) ? ROLE_ALLOCATOR : ROLE_OTHER;
		if (*role == ROLE_ALLOCATOR)
			found = id;
	}
	return found;
}

stack_id *trim_allocation_stacks(struct catalog *catalog)
{
	stack_id count = catalog_count(catalog, TABLE_STACKS);
	stack_id *trimmed = NEW_ARRAY(stack_id, count);
	AUTO_FREE uint8_t *roles = NEW_ARRAY(uint8_t, catalog_count(catalog, TABLE_FUNCTIONS));
	for (stack_id id = 1; id < count; id++) {
		struct stack stack = *catalog_stack(catalog, id);
		struct location location = *catalog_location(catalog, stack.location);
		frame_id allocator = find_allocator_frame(catalog, location.frame, roles);
		location.frame = catalog_frame(catalog, allocator)->inlined_into;
		if (location.frame) {
			/* The generation tells this location from the one that has all the frames of the address. */
			location.generation = ~location.generation;
			trimmed[id] = catalog_add_stack(catalog, stack.caller, catalog_add_location(catalog, location));
		} else {
			trimmed[id] = allocator && stack.caller ? trimmed[stack.caller] : id;
		}
	}
	return trimmed;
}
