#include "binary/symbol_names.h"

#include <string.h>

#include "binary/demangle.h"

/* What one entry of the cache uses, with its names. */
#define DEMANGLED_BYTES 320

struct demangled_symbol {
	const struct table_symbol *key;
	char *name;
	char *long_name;
	/* The linkage name from the DWARF for which `is_other_function` was last worked out. */
	const char *compared_with;
	bool is_other_function;
};

void symbol_names_deinit(struct symbol_names *names)
{
	FOR_EACH(entry, names->demangled) {
		free(entry->name);
		free(entry->long_name);
	}
	map_free(names->demangled);
	free(names->folded_example);
}

size_t symbol_names_memory_bytes(const struct symbol_names *names)
{
	return arrlenu(names->demangled) * DEMANGLED_BYTES;
}

/* Whether a name is another with a prefix or a suffix, as `tc_malloc` and `pread64` are. */
static bool is_variant_of(const char *name, const char *base)
{
	size_t length = strlen(name), base_length = strlen(base);
	if (length <= base_length)
		return false;
	const char *tail = name + length - base_length;
	return (tail[-1] == '_' && strcmp(tail, base) == 0) ||
	       (strncmp(name, base, base_length) == 0 && strcmp(name + base_length, "64") == 0);
}

/* Whether two mangled names differ at most in the letter that starts a parameter pack, which was I and is now J. */
static bool differ_only_in_packs(const char *left, const char *right)
{
	while (*left && (*left == *right || (*left == 'I' && *right == 'J') || (*left == 'J' && *right == 'I')))
		left++, right++;
	return *left == *right;
}

/*
 * Whether a symbol names another function than `other`, which has the same address. Mangled names do unless they
 * demangle alike. A name in C does if the DWARF has a definition for it. Searching for that is slow, so names that
 * follow a convention for aliases are ruled out first.
 */
static bool is_folded_with(const struct table_symbol *symbol, const char *other, struct debug_info *info)
{
	/* A library keeps the old names of a function as aliases with a version. */
	if (strchr(symbol->name, '@') || strchr(other, '@') || is_mangled(symbol->name) != is_mangled(other))
		return false;
	AUTO_FREE char *name = demangle_with_parameters(symbol->name);
	AUTO_FREE char *other_name = demangle_with_parameters(other);
	if (strcmp(name, other_name) == 0)
		return false;
	if (is_mangled(other))
		return !differ_only_in_packs(symbol->name, other);
	return info && !symbol->is_alias && *name != '_' && *other_name != '_' && !is_variant_of(name, other_name) &&
	       !is_variant_of(other_name, name) && debug_info_may_define(info, name);
}

static void note_folding(struct symbol_names *names, const char *first, const char *second)
{
	AUTO_FREE char *first_name = demangle_with_parameters(first);
	AUTO_FREE char *second_name = demangle_with_parameters(second);
	names->folded_example = format_string("%.160s and %.160s", first_name, second_name);
}

static struct demangled_symbol *look_up(struct symbol_names *names, const struct table_symbol *symbol)
{
	struct demangled_symbol *entry = map_find_or_add(names->demangled, symbol);
	if (entry->name)
		return entry;
	entry->name = demangle(symbol->name);
	entry->long_name = demangle_long(symbol->name);
	for (uint32_t i = 1; i <= symbol->alias_count && !names->folded_example; i++)
		if (is_folded_with(symbol + i, symbol->name, NULL))
			note_folding(names, symbol->name, symbol[i].name);
	return entry;
}

/* Whether the function that the DWARF describes at a symbol's address is another one, which was folded with it. */
static bool describes_other_function(struct symbol_names *names, struct demangled_symbol *entry,
                                     struct debug_info *info, const char *described)
{
	const struct table_symbol *symbol = entry->key;
	if (!described || !symbol->alias_count)
		return false;
	if (entry->compared_with == described)
		return entry->is_other_function;
	entry->compared_with = described;
	entry->is_other_function = is_folded_with(symbol, described, info);
	for (uint32_t i = 0; i <= symbol->alias_count && !names->folded_example; i++)
		if (is_folded_with(symbol + i, described, info))
			note_folding(names, described, symbol[i].name);
	return entry->is_other_function;
}

void symbol_names_apply(struct symbol_names *names, const struct table_symbol *symbol, struct debug_info *info,
                        struct debug_info_function described, struct source_frame *frame)
{
	/* Usually the DWARF has this very symbol, and demangling it again would only take time. */
	if (frame->function_file && !symbol->alias_count && described.symbol && is_mangled(symbol->name) &&
	    strcmp(described.symbol, symbol->name) == 0)
		return;
	struct demangled_symbol *entry = look_up(names, symbol);
	if (described.replaces_symbol || describes_other_function(names, entry, info, described.symbol))
		return;
	/* Inlined calls have the DWARF's long name. If this one were spelled differently, it would look like an
	 * overload. */
	if (!frame->function || !frame->long_name || strcmp(frame->function, entry->name) != 0)
		frame->long_name = entry->long_name;
	frame->function = entry->name;
	if (!frame->function_file) {
		frame->function_file = symbol->file;
		frame->is_static = symbol->file;
	}
}
