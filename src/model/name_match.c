#include "model/name_match.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"

/* The position after the bracket that closes the one at `text`, or NULL if none does. */
static const char *skip_brackets(const char *text)
{
	char opening = *text, closing = opening == '<' ? '>' : opening == '(' ? ')' : ']';
	size_t depth = 1;
	for (const char *at = text + 1; *at; at++) {
		depth += *at == opening;
		if (*at == closing && (closing != '>' || at[-1] != '-') && !--depth)
			return at + 1;
	}
	return NULL;
}

/* If `name` starts with a part that the user may leave out, returns the position after that part. Otherwise NULL. */
static const char *skip_optional_part(const char *name)
{
	static const char anonymous[] = "(anonymous namespace)::";
	if (strncmp(name, anonymous, strlen(anonymous)) == 0)
		return name + strlen(anonymous);
	if (*name == '#')
		return name + 1 + strspn(name + 1, "0123456789");
	const char *end = *name && strchr("<([", *name) ? skip_brackets(name) : NULL;
	if (end && *name == '(' && strncmp(end, " const", strlen(" const")) == 0)
		end += strlen(" const");
	return end;
}

/* Whether nothing is left of a name but what can follow its parameters, such as `const &` or `[T = int]`. */
static bool is_qualifiers(const char *rest)
{
	rest += strspn(rest, " &abcdefghijklmnopqrstuvwxyz");
	return !*rest || *rest == '[';
}

/* Like name_abbreviates(), except that no outer scope may be left out. */
static bool abbreviates_from_start(const char *typed, const char *name)
{
	for (char previous = 0; name;) {
		typed += strspn(typed, " ");
		name += strspn(name, " ");
		if (!*typed && (!*name || (previous == ')' && is_qualifiers(name))))
			return true;
		if (*typed == *name) {
			previous = *typed++;
			name++;
		} else {
			name = skip_optional_part(name);
		}
	}
	return false;
}

bool name_abbreviates(const char *typed, const char *name)
{
	if (!typed[strspn(typed, " ")])
		return false;
	for (const char *scope = name; !abbreviates_from_start(typed, scope); scope += strlen("::")) {
		while (scope && *scope && strncmp(scope, "::", strlen("::")) != 0)
			scope = strchr("<([", *scope) ? skip_brackets(scope) : scope + 1;
		if (!scope || !*scope)
			return false;
	}
	return true;
}

/* Whether `typed`, which is FILE or FILE:LINE, names this source location. FILE may be the end of the path. */
static bool is_source_location(char *typed, const char *path, uint32_t line)
{
	char *colon = strrchr(typed, ':'), *end = NULL;
	if (colon && isdigit((unsigned char)colon[1])) {
		if (strtoul(colon + 1, &end, 10) != line || *end)
			return false;
		*colon = '\0';
	}
	size_t typed_length = strlen(typed), length = strlen(path);
	if (!typed_length || typed_length > length)
		return false;
	const char *tail = path + length - typed_length;
	return strcmp(tail, typed) == 0 && (tail == path || tail[-1] == '/');
}

static bool abbreviates_either(const struct catalog *catalog, const struct name_details *details, const char *typed)
{
	return name_abbreviates(typed, catalog_string(catalog, details->short_name)) ||
	       name_abbreviates(typed, catalog_string(catalog, details->long_name));
}

static bool details_match(const struct catalog *catalog, const struct name_details *details, string_id file,
                          uint32_t line, const char *typed)
{
	if (abbreviates_either(catalog, details, typed))
		return true;
	const char *opening = strrchr(typed, '(');
	if (!opening || typed[strlen(typed) - 1] != ')')
		return false;
	AUTO_FREE char *name = format_string("%.*s", (int)(opening - typed), typed);
	AUTO_FREE char *location = format_string("%.*s", (int)strlen(opening) - 2, opening + 1);
	return is_source_location(location, catalog_string(catalog, file), line) &&
	       abbreviates_either(catalog, details, name);
}

bool site_matches(const struct catalog *catalog, site_id id, const char *typed)
{
	const struct site *site = catalog_site(catalog, id);
	if (strcmp(catalog_string(catalog, site->name), typed) == 0 ||
	    strcmp(catalog_string(catalog, site->details.short_name), typed) == 0)
		return true;
	return site->details.flags & NAME_OF_FUNCTION &&
	       details_match(catalog, &site->details, site->file, site->line, typed);
}

bool function_matches(const struct catalog *catalog, function_id id, const char *typed)
{
	const struct function *function = catalog_function(catalog, id);
	return strcmp(catalog_string(catalog, function->name), typed) == 0 ||
	       details_match(catalog, &function->details, function->file, 0, typed);
}
