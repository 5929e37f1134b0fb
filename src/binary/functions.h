/* Lists the functions in a binary's ELF symbol tables, and finds them by name. Thread-safe. */
#pragma once

#include "base/array.h"
#include "binary/binary.h"

struct function_symbol {
	/* As the file spells it, so it may be mangled (see demangle.h). Lives as long as the binary. */
	const char *name;
	/* An ELF address. */
	uint64_t address;
	/* 0 if the symbol states no size. */
	uint64_t size_bytes;
	/* The type is STT_GNU_IFUNC: the code at `address` is a resolver, which only chooses the implementation. */
	bool indirect;
	/* The binding is STB_LOCAL, or STB_WEAK. */
	bool local;
	bool weak;
	/* The symbol is local, and has neither a type nor a size: a label in assembly, which may be inside a function.
	 */
	bool is_label;
	/*
	 * For a symbol that is private to one source file: that file's name, if the symbol table gives it. Otherwise
	 * NULL. See also keep_files_of_static_functions().
	 */
	const char *file;
};

/*
 * The functions that the file defines, from its full symbol table. For a stripped file, only the exported functions.
 * Each alias of a function is an element of its own, with the same address. The caller frees the array.
 */
ARRAY(struct function_symbol) binary_functions(const struct binary *binary);

/*
 * Clears the `file` of each symbol that does not belong to a static function. The pieces and clones that a compiler
 * makes of a global function, such as `f.cold`, are private to their file too, but are not functions of their own.
 */
void keep_files_of_static_functions(ARRAY(struct function_symbol) functions);

/*
 * The functions that a user may mean by `name`, with one element for each address. The name may be mangled
 * (`_ZN2ns1fEi`), have parameters (`ns::f(int)`), or have none (`ns::f`) and then match every overload. Clones that the
 * compiler made (`f.isra.0`) match too, but function fragments do not. The caller frees the array.
 */
ARRAY(struct function_symbol) binary_find_functions(const struct binary *binary, const char *name);

/*
 * A word of a function's name that its symbol is sure to contain, so that a search need not demangle every symbol. It
 * is "" if there is no such word. The caller frees it.
 */
char *function_filter_word(const char *name);

/*
 * Whether a symbol names code that the compiler split off a function, such as `f.cold` or `f.part.0`. Entering such a
 * fragment continues a call of the function, and is not a new call.
 */
bool is_function_fragment(const char *symbol);
