#include "model/language.h"

static const struct {
	const char *name;
	const char *module_path;
} languages[LANGUAGE_END] = {
	[LANGUAGE_PYTHON] = { "Python", "[python]" },
	[LANGUAGE_JAVA] = { "Java", "[java]" },
	[LANGUAGE_JAVASCRIPT] = { "JavaScript", "[javascript]" },
};

const char *language_name(enum language language)
{
	return languages[language].name;
}

const char *language_module_path(enum language language)
{
	return languages[language].module_path;
}
