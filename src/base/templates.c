#include "base/templates.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "base/array.h"

static bool is_operator(const char *name, const char *at)
{
	size_t length = strlen("operator");
	return (size_t)(at - name) >= length && !strncmp(at - length, "operator", length);
}

static bool opens_arguments(const char *name, const char *at)
{
	return *at == '<' && at > name && (isalnum((unsigned char)at[-1]) || at[-1] == '_') && !is_operator(name, at);
}

/* Returns the position just after the `>` that closes the `<` at `at`, or NULL if none does. Skips each `->`. */
static const char *skip_arguments(const char *at)
{
	for (size_t depth = 0; *at; at++) {
		depth += *at == '<';
		if (*at == '>' && at[-1] != '-' && !--depth)
			return at + 1;
	}
	return NULL;
}

char *replace_templates(const char *name, const char *replacement)
{
	AUTO_ARRAY(char) letters = NULL;
	const char *at = name;
	while (*at) {
		if (!opens_arguments(name, at)) {
			arrput(letters, *at);
			at++;
			continue;
		}
		const char *end = skip_arguments(at);
		if (!end)
			break;
		for (const char *letter = replacement; *letter; letter++)
			arrput(letters, *letter);
		at = end;
	}
	arrput(letters, '\0');
	return format_string("%s%s", letters, at);
}
