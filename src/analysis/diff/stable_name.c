#include "analysis/diff/stable_name.h"

#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "base/text.h"
#include "query/function_language.h"

static bool has_build(const struct catalog *catalog, const char *build_id)
{
	for (module_id module = 1; *build_id && module < catalog_count(catalog, TABLE_MODULES); module++) {
		if (!strcmp(catalog_string(catalog, catalog_module(catalog, module)->build_id), build_id))
			return true;
	}
	return false;
}

/*
 * The JVM and its frameworks number the classes that they generate, in the order in which a run needs them. Returns a
 * new string without that number, such as "Shop$$Lambda.run" for "Shop$$Lambda$14/0x0000000800c01234.run".
 */
static char *without_class_number(const char *name)
{
	static const char *const prefixes[] = { "$$Lambda",        "$Proxy",         "CGLIB$$",
		                                "$HibernateProxy", "MethodAccessor", "ConstructorAccessor" };
	const char *method = strrchr(name, '.'), *number = strstr(name, "/0x") ?: strstr(name, ".0x");
	for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
		const char *found = strstr(name, prefixes[i]);
		const char *end = found ? found + strlen(prefixes[i]) : NULL;
		if (end && (strchr("$/0123456789", *end) || end[-1] == '$'))
			number = end;
	}
	if (!number || !method || method < number)
		return copy_string(name);
	return format_string("%.*s%s", (int)(number - name), name, method);
}

static char *name_in_language(const struct catalog *catalog, function_id id)
{
	const struct function *function = catalog_function(catalog, id);
	const char *name = catalog_string(catalog, function->name);
	if (function_language(catalog, id) == LANGUAGE_JAVA)
		return without_class_number(name);
	/* JavaScript's functions are told apart by the lines on which they start, and any edit moves those. */
	const char *short_name = catalog_string(catalog, function->details.short_name);
	const char *line = function_language(catalog, id) == LANGUAGE_JAVASCRIPT ? strrchr(name, ':') : NULL;
	if (line && line == name + strlen(short_name) && isdigit((unsigned char)line[1]))
		return format_string("%s (%s)", short_name, path_basename(catalog_string(catalog, function->file)));
	return copy_string(name);
}

string_id stable_name(struct catalog *catalog, function_id id, const struct catalog *other_catalog)
{
	static const char *const suffixes[] = { " [clone ", ".constprop.", ".isra.", ".part.",
		                                ".cold",    ".lto_priv.",  ".llvm.", ".__uniq." };
	const struct function *function = catalog_function(catalog, id);
	const char *name = catalog_string(catalog, function->name);
	if (function_language(catalog, id)) {
		AUTO_FREE char *stable = name_in_language(catalog, id);
		return catalog_add_string(catalog, stable);
	}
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
