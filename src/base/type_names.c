#include "base/type_names.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"

/* No replacement is longer than what it replaces. */
static const struct {
	const char *gcc, *usual;
} spellings[] = {
	{ "long long unsigned int", "unsigned long long" }, { "long long int", "long long" },
	{ "long unsigned int", "unsigned long" },           { "long int", "long" },
	{ "short unsigned int", "unsigned short" },         { "short int", "short" },
	{ "__int128 unsigned", "unsigned __int128" },
};

static bool is_word_letter(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_';
}

char *respell_integer_types(const char *text)
{
	char *result = copy_string(text), *to = result;
	for (const char *at = text; *at;) {
		size_t i = at > text && is_word_letter(at[-1]) ? COUNT_OF(spellings) : 0;
		while (i < COUNT_OF(spellings) && (strncmp(at, spellings[i].gcc, strlen(spellings[i].gcc)) != 0 ||
		                                   is_word_letter(at[strlen(spellings[i].gcc)])))
			i++;
		if (i == COUNT_OF(spellings)) {
			*to++ = *at++;
			continue;
		}
		to = stpcpy(to, spellings[i].usual);
		at += strlen(spellings[i].gcc);
	}
	*to = '\0';
	return result;
}
