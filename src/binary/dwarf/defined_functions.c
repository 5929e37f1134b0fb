#include "binary/dwarf/defined_functions.h"

#include <dwarf.h>
#include <string.h>

#include "binary/dwarf/die.h"

/* Only this much of .debug_info is read. */
#define READ_LIMIT_BYTES (32u << 20)
#define NAME_LIMIT_BYTES 1024

struct defined_function {
	uint64_t key;
};

static uint64_t hash_name(const char *name)
{
	return hash_bytes(name, strnlen(name, NAME_LIMIT_BYTES), 0);
}

static bool add_definition(void *context, Dwarf_Die *die, __attribute__((unused)) uint32_t *value)
{
	struct defined_functions *defined = context;
	bool is_definition = dwarf_tag(die) == DW_TAG_subprogram && !dwarf_hasattr(die, DW_AT_declaration) &&
	                     !dwarf_hasattr(die, DW_AT_inline);
	const char *name = is_definition ? dwarf_diename(die) : NULL;
	if (name)
		map_find_or_add(defined->hashes, hash_name(name));
	return false;
}

static void read_units(struct defined_functions *defined, Dwarf *dwarf)
{
	size_t header_bytes;
	for (Dwarf_Off at = 0, next;
	     !defined->is_partial && dwarf_nextcu(dwarf, at, &next, &header_bytes, NULL, NULL, NULL) == 0; at = next) {
		Dwarf_Die unit;
		defined->is_partial = next > READ_LIMIT_BYTES || !dwarf_offdie(dwarf, at + header_bytes, &unit) ||
		                      dwarf_hasattr(&unit, DW_AT_dwo_name) || dwarf_hasattr(&unit, DW_AT_GNU_dwo_name);
		if (!defined->is_partial)
			die_walk(&unit, 0, add_definition, defined);
	}
}

bool defined_functions_may_have(struct defined_functions *defined, Dwarf *dwarf, const char *name)
{
	if (!defined->is_read)
		read_units(defined, dwarf);
	defined->is_read = true;
	return defined->is_partial || map_contains(defined->hashes, hash_name(name));
}

void defined_functions_deinit(struct defined_functions *defined)
{
	map_free(defined->hashes);
}
