/* Which frames of a catalog are those of a language (model/language.h), and not native code. */
#pragma once

#include "model/catalog.h"

/* A set of languages has this bit for each of them. */
#define LANGUAGE_BIT(language) (1u << (language))

/* The language whose frames the module holds. For a runtime's ELF file that is LANGUAGE_NONE. */
static inline enum language module_frame_language(const struct module *module)
{
	return module->kind == MODULE_JIT ? module->language : LANGUAGE_NONE;
}

static inline enum language function_language(const struct catalog *catalog, function_id function)
{
	return module_frame_language(catalog_module(catalog, catalog_function(catalog, function)->module));
}

/* The set of languages that have frames in the catalog. */
static inline unsigned catalog_languages(const struct catalog *catalog)
{
	unsigned languages = 0;
	for (module_id id = 1; id < catalog_count(catalog, TABLE_MODULES); id++)
		languages |= LANGUAGE_BIT(module_frame_language(catalog_module(catalog, id)));
	return languages & ~LANGUAGE_BIT(LANGUAGE_NONE);
}
