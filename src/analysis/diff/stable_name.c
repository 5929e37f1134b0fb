#include "analysis/diff/stable_name.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "base/text.h"

static bool has_build(const struct catalog *catalog, const char *build_id)
{
	for (module_id module = 1; *build_id && module < catalog_count(catalog, TABLE_MODULES); module++) {
		if (!strcmp(catalog_string(catalog, catalog_module(catalog, module)->build_id), build_id))
			return true;
	}
	return false;
}

string_id stable_name(struct catalog *catalog, function_id id, const struct catalog *other_catalog)
{
	static const char *const suffixes[] = { " [clone ", ".constprop.", ".isra.", ".part.",
		                                ".cold",    ".lto_priv.",  ".llvm.", ".__uniq." };
	const struct function *function = catalog_function(catalog, id);
	const char *name = catalog_string(catalog, function->name);
	const char *offset = strstr(name, "+0x");
	const char *build_id = catalog_string(catalog, catalog_module(catalog, function->module)->build_id);
	if (offset && !has_build(other_catalog, build_id)) {
		AUTO_FREE char *unnamed = format_string("%.*s+[unnamed]", (int)(offset - name), name);
		return catalog_add_string(catalog, unnamed);
	}

	size_t length = strlen(name);
	for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
		const char *found = strstr(name, suffixes[i]);
		const char *rest = found ? found + strlen(suffixes[i]) : NULL;
		if (found && (i == 0 || !rest[strspn(rest, ".0123456789")] || strchr(rest, '.')))
			length = MIN(length, (size_t)(found - name));
	}
	return catalog_add_bytes(catalog, name, length);
}
