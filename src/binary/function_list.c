#include "binary/function_list.h"

#include "base/array.h"
#include "binary/demangle.h"
#include "binary/elf/elf.h"
#include "binary/elf/go_table.h"
#include "binary/elf/symbol_table.h"

static void append_all(ARRAY(struct function_symbol) *functions, ARRAY(const struct function_symbol) more)
{
	FOR_EACH(function, more)
		arrput(*functions, *function);
}

void function_list_init(struct function_list *list, const struct binary *binary)
{
	*list = (struct function_list){ .all = binary_functions(binary),
		                        .is_stripped = !binary_has_section(binary, ".symtab"),
		                        .binary = binary };
	struct go_table *table = list->is_stripped ? go_table_open(binary) : NULL;
	if (!table)
		return;
	go_table_list(table, &list->go_functions);
	go_table_free(table);
	append_all(&list->all, list->go_functions);
}

void function_list_deinit(struct function_list *list)
{
	arrfree(list->all);
	arrfree(list->go_functions);
	binary_free(list->debug_file);
}

void function_list_complete(struct function_list *list, struct debug_search *search, const struct located_binary *file)
{
	if (!list->is_stripped)
		return;
	struct located_binary found = debug_search_for_probes(search, file);
	list->debug_file = found.binary ? binary_retain(found.binary) : mini_debug_info_open(list->binary);
	list->is_stripped = false;
	located_binary_release(&found);
	AUTO_ARRAY(struct function_symbol) more = list->debug_file ? binary_functions(list->debug_file) : NULL;
	append_all(&list->all, more);
}

/* Returns the position after the bracket that closes the one at `text`, or the end of the string. */
static const char *skip_brackets(const char *text)
{
	int depth = 0;
	do
		depth += (*text == '<' || *text == '[') - (*text == '>' || *text == ']');
	while (*++text && depth);
	return text;
}

/*
 * Whether the name that the user typed equals `name`, except that it may omit spaces, template arguments, ABI tags and
 * Go's type parameters.
 */
static bool abbreviates(const char *typed, const char *name)
{
	for (;;) {
		typed += strspn(typed, " ");
		name += strspn(name, " ");
		if (*typed != *name && (*name == '<' || *name == '['))
			name = skip_brackets(name);
		else if (*typed != *name || !*name)
			return *typed == *name;
		else
			typed++, name++;
	}
}

static bool matches_abbreviation(const char *symbol, const char *typed)
{
	if (is_function_fragment(symbol))
		return false;
	AUTO_FREE char *name = strchr(typed, '(') ? demangle_with_parameters(symbol) : NULL;
	AUTO_FREE char *plain = demangle(symbol);
	return abbreviates(typed, plain) || (name && abbreviates(typed, name));
}

static bool has_address(ARRAY(const struct function_symbol) functions, uint64_t address)
{
	FOR_EACH(function, functions)
		if (function->address == address)
			return true;
	return false;
}

ARRAY(struct function_symbol) function_list_find(const struct function_list *list, const char *name)
{
	ARRAY(struct function_symbol) found = binary_find_functions(list->binary, name);
	if (!found && list->debug_file)
		found = binary_find_functions(list->debug_file, name);
	/* In an operator's name, such as `operator[]`, the brackets are part of the name and may not be omitted. */
	if (found || strstr(name, "::operator") || strncmp(name, "operator", strlen("operator")) == 0)
		return found;
	AUTO_FREE char *word = function_filter_word(name);
	FOR_EACH(function, list->all)
		if (strstr(function->name, word) && matches_abbreviation(function->name, name) &&
		    !has_address(found, function->address))
			arrput(found, *function);
	keep_files_of_static_functions(found);
	return found;
}

const struct function_symbol *function_list_symbol(const struct function_list *list, const char *name)
{
	size_t length = strlen(name);
	const struct function_symbol *local = NULL;
	FOR_EACH(function, list->all) {
		if (strncmp(function->name, name, length) != 0 ||
		    (function->name[length] && function->name[length] != '@'))
			continue;
		if (!function->local)
			return function;
		local = function;
	}
	return local;
}
