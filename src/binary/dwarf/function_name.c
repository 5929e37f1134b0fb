#include "binary/dwarf/function_name.h"

#include <dwarf.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/type_names.h"
#include "binary/demangle.h"

/* The most DIEs that go into one name. References can form cycles, so the DWARF's size does not bound their number. */
#define STEP_LIMIT 128
#define NAME_LIMIT_BYTES 4096

struct name_writer {
	struct die_index *index;
	ARRAY(char) text;
	/* Whether functions get their parameters, and the first lambda of a function its number. */
	bool is_long;
	unsigned step_count;
};

static void put(struct name_writer *writer, const char *text)
{
	while (*text && arrlen(writer->text) < NAME_LIMIT_BYTES)
		arrput(writer->text, *text++);
}

static char *finish(struct name_writer *writer)
{
	arrput(writer->text, '\0');
	char *name = respell_integer_types(writer->text);
	arrfree(writer->text);
	return name;
}

static const char *linkage_name(Dwarf_Die *die)
{
	Dwarf_Attribute found;
	return dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &found)
	                                ?: dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &found));
}

static bool has_flag(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;
	bool value = false;
	return dwarf_formflag(dwarf_attr_integrate(die, attribute, &found), &value) == 0 && value;
}

/* NULL if the type is void. */
static Dwarf_Die *type_of(Dwarf_Die *die, Dwarf_Die *type)
{
	Dwarf_Attribute found;
	return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &found), type);
}

static bool name_starts_with(Dwarf_Die *die, const char *prefix)
{
	const char *name = dwarf_diename(die);
	return name && strncmp(name, prefix, strlen(prefix)) == 0;
}

static bool is_class(Dwarf_Die *die)
{
	int tag = dwarf_tag(die);
	return tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

/* Whether the DIE is the type of a lambda: a class without a name. If so, sets `*call` to its operator(). */
static bool is_lambda_type(Dwarf_Die *die, Dwarf_Die *call)
{
	if (!is_class(die) || dwarf_diename(die) || dwarf_child(die, call) != 0)
		return false;
	while (!name_starts_with(call, "operator()"))
		if (dwarf_siblingof(call, call) != 0)
			return false;
	return true;
}

/* The state of counting the lambdas that come before one in the source code. */
struct lambda_count {
	Dwarf_Die *lambda;
	unsigned earlier;
};

static bool count_lambda(void *context, Dwarf_Die *die, __attribute__((unused)) uint32_t *value)
{
	struct lambda_count *count = context;
	Dwarf_Die call;
	if (!is_lambda_type(die, &call))
		return dwarf_tag(die) == DW_TAG_lexical_block;
	int order = COMPARE(die_number(die, DW_AT_decl_line), die_number(count->lambda, DW_AT_decl_line));
	order = order ?: COMPARE(die_number(die, DW_AT_decl_column), die_number(count->lambda, DW_AT_decl_column));
	count->earlier += (order ?: COMPARE(die->addr, count->lambda->addr)) < 0;
	return false;
}

static void put_scoped_name(struct name_writer *writer, Dwarf_Die *die);
static void put_type(struct name_writer *writer, Dwarf_Die *type);
static void put_parameters(struct name_writer *writer, Dwarf_Die *function);

static void put_function_type(struct name_writer *writer, Dwarf_Die *type, const char *declarator)
{
	Dwarf_Die result;
	put_type(writer, type_of(type, &result));
	put(writer, declarator);
	put_parameters(writer, type);
}

static void put_type(struct name_writer *writer, Dwarf_Die *type)
{
	static const char *const suffixes[] = {
		[DW_TAG_pointer_type] = "*",           [DW_TAG_reference_type] = "&",
		[DW_TAG_const_type] = " const",        [DW_TAG_array_type] = " []",
		[DW_TAG_rvalue_reference_type] = "&&", [DW_TAG_volatile_type] = " volatile",
		[DW_TAG_ptr_to_member_type] = " ::*",  [DW_TAG_typedef] = "",
		[DW_TAG_restrict_type] = "",
	};
	if (!type || ++writer->step_count > STEP_LIMIT) {
		put(writer, type ? "…" : "void");
		return;
	}
	size_t tag = (size_t)dwarf_tag(type);
	Dwarf_Die inner;
	Dwarf_Die *base = type_of(type, &inner);
	int base_tag = base ? dwarf_tag(base) : 0;
	/* A typedef is the only name that the type in `typedef struct { ... } name` has. */
	bool names_base = tag == DW_TAG_typedef && base && (is_class(base) || base_tag == DW_TAG_enumeration_type) &&
	                  !dwarf_diename(base);
	if (tag == DW_TAG_base_type) {
		put(writer, dwarf_diename(type) ?: "?");
	} else if (tag == DW_TAG_subroutine_type) {
		put_function_type(writer, type, " ");
	} else if (tag == DW_TAG_pointer_type && base_tag == DW_TAG_subroutine_type) {
		put_function_type(writer, base, " (*)");
	} else if (tag >= COUNT_OF(suffixes) || !suffixes[tag] || names_base) {
		put_scoped_name(writer, type);
	} else {
		put_type(writer, base);
		put(writer, suffixes[tag]);
	}
}

/* Removes the qualifiers that a function's signature ignores, as in `const int x` and `char *const p`. */
static Dwarf_Die *unqualified(Dwarf_Die *type)
{
	for (int i = 0;
	     type && i < 2 && (dwarf_tag(type) == DW_TAG_const_type || dwarf_tag(type) == DW_TAG_volatile_type); i++)
		type = type_of(type, type);
	return type;
}

/* The state of writing a parameter list. */
struct parameter_list {
	struct name_writer *writer;
	const char *separator;
	bool is_const_method;
};

static bool put_parameter(void *context, Dwarf_Die *die, __attribute__((unused)) uint32_t *value)
{
	struct parameter_list *list = context;
	int tag = dwarf_tag(die);
	if (tag != DW_TAG_formal_parameter && tag != DW_TAG_unspecified_parameters)
		return tag == DW_TAG_GNU_formal_parameter_pack;
	Dwarf_Die storage;
	Dwarf_Die *type = unqualified(type_of(die, &storage));
	if (has_flag(die, DW_AT_artificial)) {
		list->is_const_method |= type && type_of(type, type) && dwarf_tag(type) == DW_TAG_const_type;
		return false;
	}
	put(list->writer, list->separator);
	list->separator = ", ";
	if (tag == DW_TAG_formal_parameter)
		put_type(list->writer, type);
	else
		put(list->writer, "...");
	return false;
}

static bool put_parameter_list(struct name_writer *writer, Dwarf_Die *function)
{
	struct parameter_list list = { .writer = writer, .separator = "" };
	put(writer, "(");
	if (++writer->step_count <= STEP_LIMIT)
		die_walk(function, 0, put_parameter, &list);
	put(writer, ")");
	return list.is_const_method;
}

static void put_parameters(struct name_writer *writer, Dwarf_Die *function)
{
	put(writer, put_parameter_list(writer, function) ? " const" : "");
}

/*
 * Lambdas are numbered within `scope` in the order of the source code, so a lambda keeps its name when lines move. The
 * short name of the first has no number, and so stays the same when a second one is added.
 */
static void put_lambda(struct name_writer *writer, Dwarf_Die *lambda, Dwarf_Die *call, Dwarf_Die *scope)
{
	struct lambda_count count = { .lambda = lambda };
	die_walk(scope, 0, count_lambda, &count);
	put(writer, "{lambda");
	if (writer->is_long)
		put_parameter_list(writer, call);
	AUTO_FREE char *number = format_string("#%u", count.earlier + 1);
	put(writer, writer->is_long || count.earlier ? number : "");
	put(writer, "}");
}

static bool is_named_by_mangling(Dwarf_Die *function)
{
	const char *symbol = linkage_name(function);
	/* clang's mangled names number the lambdas of a whole file, as `$_7`, so they change with unrelated edits. */
	return symbol && is_mangled(symbol) && !(strstr(symbol, "$_") && name_starts_with(function, "operator()"));
}

/* Replaces what has been written since `start` with the qualified name of a function that encloses a scope. */
static void put_enclosing_function(struct name_writer *writer, Dwarf_Die *function, size_t start)
{
	ARRAY_TRUNCATE(writer->text, start);
	Dwarf_Die declaration = die_declaration(*function);
	if (!is_named_by_mangling(function)) {
		put_scoped_name(writer, &declaration);
		return;
	}
	AUTO_FREE char *name = (writer->is_long ? demangle_with_parameters : demangle)(linkage_name(function));
	put(writer, name);
}

/* Writes the qualified name of a type or of a function's declaration. */
static void put_scoped_name(struct name_writer *writer, Dwarf_Die *die)
{
	AUTO_ARRAY(Dwarf_Die) path = ++writer->step_count <= STEP_LIMIT ? die_path(writer->index, die) : NULL;
	size_t start = arrlenu(writer->text);
	for (size_t i = 1, scope = 0; i < arrlenu(path); i++) {
		Dwarf_Die *part = &path[i], call;
		int tag = dwarf_tag(part);
		if (part->addr != die->addr && !is_class(part) && tag != DW_TAG_namespace && tag != DW_TAG_subprogram)
			continue;
		put(writer, arrlenu(writer->text) > start ? "::" : "");
		if (tag == DW_TAG_subprogram && part->addr != die->addr &&
		    (is_named_by_mangling(part) || die_declaration(*part).addr != part->addr)) {
			put_enclosing_function(writer, part, start);
		} else if (is_lambda_type(part, &call)) {
			put_lambda(writer, part, &call, &path[scope]);
		} else {
			put(writer, dwarf_diename(part)
			                    ?: tag == DW_TAG_namespace ? "(anonymous namespace)"
			                                               : "{unnamed type}");
			if (tag == DW_TAG_subprogram && writer->is_long)
				put_parameters(writer, part);
		}
		scope = i;
	}
}

static char *scoped_name(struct die_index *index, Dwarf_Die *declaration, bool is_long)
{
	struct name_writer writer = { .index = index, .is_long = is_long };
	put_scoped_name(&writer, declaration);
	if (!arrlen(writer.text))
		put(&writer, dwarf_diename(declaration) ?: "");
	return finish(&writer);
}

/*
 * Rust's legacy mangling calls every closure `{{closure}}`, while its DWARF numbers them. Returns `name` with those
 * numbers, as in `main::{closure#2}::{closure#0}`.
 */
static char *number_closures(struct die_index *index, const char *name, Dwarf_Die *declaration)
{
	static const char unnumbered[] = "{{closure}}";
	AUTO_ARRAY(Dwarf_Die) path = die_path(index, declaration);
	char *result = copy_string(name);
	FOR_EACH(part, path) {
		const char *numbered = dwarf_diename(part);
		const char *found = strstr(result, unnumbered);
		if (!found || (!name_starts_with(part, "{closure#") && !name_starts_with(part, "{async_")))
			continue;
		AUTO_FREE char *before = result;
		result = format_string("%.*s%.*s}%s", (int)(found - before), before,
		                       (int)MIN(strcspn(numbered, "}"), 32), numbered, found + strlen(unnumbered));
	}
	return result;
}

static bool is_c(int language)
{
	return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 || language == DW_LANG_C11;
}

/* Only gcc leaves out linkage names while it describes parameters, and with -g1 it leaves out the parameters too. */
static bool describes_parameters(Dwarf_Die *unit)
{
	Dwarf_Attribute found;
	const char *producer = dwarf_formstring(dwarf_attr(unit, DW_AT_producer, &found));
	return producer && strncmp(producer, "GNU C++", strlen("GNU C++")) == 0 && !strstr(producer, " -g1");
}

/* Names a function that has no mangled name, or a lambda whose mangled name is not stable. */
static void name_by_scopes(struct die_index *index, struct dwarf_names *names, Dwarf_Die *declaration, Dwarf_Die *unit,
                           Dwarf_Die *definition)
{
	const char *mangled = names->symbol && is_mangled(names->symbol) ? names->symbol : NULL;
	AUTO_ARRAY(Dwarf_Die) path = name_starts_with(declaration, "operator()") ? die_path(index, declaration) : NULL;
	Dwarf_Die call;
	names->replaces_symbol = arrlen(path) > 2 && is_lambda_type(&path[arrlen(path) - 2], &call);
	if (names->replaces_symbol)
		*definition = path[arrlen(path) - 2];
	names->name = scoped_name(index, declaration, false);
	/* clang may leave a lambda's type outside its function, or inside a function that has no name. */
	if (mangled && (!names->replaces_symbol || names->name[0] == '{')) {
		free(names->name);
		names->name = demangle(mangled);
	}
	/* A function with C linkage has no overloads, and its symbol has no parameters to agree with. */
	bool has_c_linkage = !names->is_static && !strchr(names->name, ':');
	if (mangled)
		names->long_name = demangle_long(mangled);
	else if (describes_parameters(unit) && !has_c_linkage)
		names->long_name = scoped_name(index, declaration, true);
}

/*
 * Finds the unit that says which language and compiler a function is from. After link-time optimization, only the unit
 * of the declaration does. After dwz, the declaration can be in a partial unit, which says neither.
 */
static bool find_source_unit(Dwarf_Die *die, Dwarf_Die *declaration, Dwarf_Die *unit)
{
	return (dwarf_diecu(declaration, unit, NULL, NULL) && dwarf_tag(unit) != DW_TAG_partial_unit) ||
	       dwarf_diecu(die, unit, NULL, NULL);
}

struct dwarf_names dwarf_names_of(struct die_index *index, Dwarf_Die *die, Dwarf_Die *definition)
{
	*definition = *die;
	Dwarf_Die declaration = die_declaration(*die), unit;
	int language = find_source_unit(die, &declaration, &unit) ? dwarf_srclang(&unit) : DW_LANG_C;
	const char *name = dwarf_diename(die);
	name = name && *name ? name : NULL;
	struct dwarf_names names = { .symbol = linkage_name(die) ?: name, .is_static = !has_flag(die, DW_AT_external) };
	if (!names.symbol || !*names.symbol)
		return (struct dwarf_names){ 0 };

	if (language == DW_LANG_Mips_Assembler) {
		/* An assembler describes each of a function's aliases, so none of them is more true than the symbol. */
		names.name = demangle(TAKE(names.symbol));
	} else if (language == DW_LANG_Ada83 || language == DW_LANG_Ada95) {
		names.name = demangle_ada(name ?: names.symbol);
		names.long_name = format_string("%.4096s", name ?: names.symbol);
		names.replaces_symbol = true;
	} else if (is_named_by_mangling(die) || !name) {
		names.name = demangle(names.symbol);
		names.replaces_symbol = language == DW_LANG_Rust && strstr(names.name, "{{closure}}");
		names.long_name = names.replaces_symbol ? number_closures(index, names.name, &declaration)
		                                        : demangle_long(names.symbol);
	} else if (is_c(language)) {
		/* A linkage name in C is an alias, such as glibc's __GI_strlen, so the source's name is better. */
		names.name = format_string("%.4096s", name);
	} else {
		name_by_scopes(index, &names, &declaration, &unit, definition);
	}
	return names;
}

void dwarf_names_deinit(struct dwarf_names *names)
{
	free(names->name);
	free(names->long_name);
}
