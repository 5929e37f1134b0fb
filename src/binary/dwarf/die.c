#include "binary/dwarf/die.h"

#include <dwarf.h>

#define REFERENCE_LIMIT 16
#define SCOPE_LIMIT 32
/* An index is emptied when it holds more than this many DIEs. */
#define INDEX_LIMIT (1 << 18)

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

Dwarf_Die die_declaration(Dwarf_Die die)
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

/* The children of one DIE, in order. The key and the children are addresses of DIEs in memory. */
struct die_children {
	void *key;
	ARRAY(void *) addresses;
};

void die_index_clear(struct die_index *index)
{
	FOR_EACH(parent, index->parents)
		arrfree(parent->addresses);
	map_free(index->parents);
	index->child_count = 0;
}

static ARRAY(void *) children_of(struct die_index *index, Dwarf_Die *parent)
{
	const struct die_children *known = map_find(index->parents, parent->addr);
	if (known)
		return known->addresses;
	if (index->child_count > INDEX_LIMIT)
		die_index_clear(index);
	struct die_children children = { .key = parent->addr };
	Dwarf_Die child;
	for (int status = dwarf_child(parent, &child); status == 0; status = dwarf_siblingof(&child, &child))
		arrput(children.addresses, child.addr);
	index->child_count += 1 + arrlenu(children.addresses);
	map_put_entry(index->parents, children);
	return children.addresses;
}

/*
 * Finds the child of `parent` that has `inner` as a descendant. DIEs have no links to their parents, but they are
 * stored in order, so it is the last child that starts before `inner`. False if `inner` is itself a child.
 */
static bool find_child_containing(struct die_index *index, Dwarf_Die *parent, const Dwarf_Die *inner, Dwarf_Die *child)
{
	ARRAY(void *) children = children_of(index, parent);
	void *const *last = children;
	for (size_t count = arrlenu(children); count > 1; count -= count / 2)
		if (last[count / 2] <= inner->addr)
			last += count / 2;
	return children && *last < inner->addr && dwarf_die_addr_die(dwarf_cu_getdwarf(parent->cu), *last, child);
}

ARRAY(Dwarf_Die) die_path(struct die_index *index, Dwarf_Die *die)
{
	ARRAY(Dwarf_Die) path = NULL;
	Dwarf_Die scope, child;
	if (!dwarf_diecu(die, &scope, NULL, NULL))
		return NULL;
	arrput(path, scope);
	for (; arrlen(path) < SCOPE_LIMIT && find_child_containing(index, &scope, die, &child); scope = child)
		arrput(path, child);
	arrput(path, *die);
	return path;
}
