#include "binary/dwarf/die.h"

#include <dwarf.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "binary/demangle.h"

#define REFERENCE_LIMIT 16
#define SCOPE_LIMIT 32

/*
 * Visits the children of `parent`. Returns the address of the null entry that ends them, or NULL if that is not known.
 *
 * clang writes no DW_AT_sibling, so dwarf_siblingof() has to parse a DIE's whole subtree, and calling it at every level
 * would take quadratic time. After visiting a DIE's children we know where they end, and the sibling starts there.
 */
static uint8_t *walk_children(Dwarf_Die *parent, uint32_t inherited, int depth, die_visitor visit, void *context)
{
	Dwarf_Die die;
	if (depth > DIE_DEPTH_LIMIT || dwarf_child(parent, &die) != 0)
		return NULL;
	for (;;) {
		uint32_t value = inherited;
		uint8_t *end =
			visit(context, &die, &value) ? walk_children(&die, value, depth + 1, visit, context) : NULL;
		Dwarf_Die next = { 0 };
		if (end) {
			if (!dwarf_die_addr_die(dwarf_cu_getdwarf(die.cu), end + 1, &next) || next.cu != die.cu)
				return NULL;
			if (end[1] == 0)
				return end + 1;
		} else {
			int status = dwarf_siblingof(&die, &next);
			if (status != 0)
				return status > 0 ? next.addr : NULL;
		}
		die = next;
	}
}

void die_walk(Dwarf_Die *root, uint32_t value, die_visitor visit, void *context)
{
	walk_children(root, value, 0, visit, context);
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;
	Dwarf_Word number;
	return dwarf_formudata(dwarf_attr(die, attribute, &found), &number) == 0 ? number : 0;
}

/*
 * Follows an inlined call to the function's definition, and the definition to its declaration, which is the DIE that
 * lies inside the function's class or namespace.
 */
static Dwarf_Die find_declaration(Dwarf_Die die)
{
	for (int step = 0; step < REFERENCE_LIMIT; step++) {
		Dwarf_Attribute found;
		Dwarf_Die next;
		if (!dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &found)
		                               ?: dwarf_attr(&die, DW_AT_specification, &found),
		                       &next))
			break;
		die = next;
	}
	return die;
}

/*
 * Finds the child of `parent` that has `inner` as a descendant. DIEs have no links to their parents, but they are
 * stored in order, so it is the last child that starts before `inner`. False if `inner` is itself a child.
 */
static bool find_child_containing(Dwarf_Die *parent, const Dwarf_Die *inner, Dwarf_Die *child)
{
	if (dwarf_child(parent, child) != 0)
		return false;
	for (Dwarf_Die next;
	     child->addr < inner->addr && dwarf_siblingof(child, &next) == 0 && next.addr <= inner->addr;)
		*child = next;
	return child->addr < inner->addr;
}

static bool is_call_operator(Dwarf_Die *function)
{
	const char *name = dwarf_diename(function);
	return name && strncmp(name, "operator()", strlen("operator()")) == 0;
}

static const char *scope_name(Dwarf_Die *scope, Dwarf_Die *member)
{
	switch (dwarf_tag(scope)) {
	case DW_TAG_namespace:
		return dwarf_diename(scope) ?: "(anonymous namespace)";
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
		return dwarf_diename(scope) ?: is_call_operator(member) ? "{lambda}" : "{unnamed type}";
	default:
		return NULL;
	}
}

static char *qualified_name(Dwarf_Die *die, int nesting);

/*
 * The scopes around a declaration, as "outer::inner::", or "". The caller frees the result. An enclosing function is
 * named only while `nesting` is 0, which bounds the recursion.
 */
static char *scope_prefix(Dwarf_Die *declaration, int nesting)
{
	char *prefix = copy_string("");
	Dwarf_Die scope, child;
	if (!dwarf_diecu(declaration, &scope, NULL, NULL))
		return prefix;
	for (int depth = 0; depth < SCOPE_LIMIT && find_child_containing(&scope, declaration, &child); depth++) {
		scope = child;
		AUTO_FREE char *function = NULL;
		if (dwarf_tag(&scope) == DW_TAG_subprogram && !nesting)
			function = qualified_name(&scope, nesting + 1);
		const char *name = scope_name(&scope, declaration);
		if (!function && !name)
			continue;
		AUTO_FREE char *outer = prefix;
		prefix = function ? format_string("%s::", function) : format_string("%s%.1024s::", outer, name);
	}
	return prefix;
}

static bool has_scoped_names(Dwarf_Die *die)
{
	Dwarf_Die unit;
	int language = dwarf_diecu(die, &unit, NULL, NULL) ? dwarf_srclang(&unit) : DW_LANG_C;
	return language != DW_LANG_C89 && language != DW_LANG_C && language != DW_LANG_C99 && language != DW_LANG_C11;
}

static char *qualified_name(Dwarf_Die *die, int nesting)
{
	Dwarf_Attribute found;
	const char *mangled = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &found)
	                                               ?: dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &found));
	const char *name = dwarf_diename(die);
	/* Prefer the linkage name only if it is mangled. In C it is an alias, such as glibc's __GI_strlen. */
	if (mangled && is_mangled(mangled))
		return demangle(mangled);
	if (!name || !*name)
		return mangled && *mangled ? demangle(mangled) : NULL;

	/* gcc gives no linkage name to a function with internal linkage, so build the name from its scopes. */
	Dwarf_Die declaration = find_declaration(*die);
	AUTO_FREE char *prefix = has_scoped_names(&declaration) ? scope_prefix(&declaration, nesting) : NULL;
	return format_string("%s%.4096s", prefix ?: "", name);
}

char *die_function_name(Dwarf_Die *die)
{
	return qualified_name(die, 0);
}
