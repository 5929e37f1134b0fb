#include "ingest/language_modules.h"

#include "ingest/file_state.h"

void language_modules_deinit(struct language_modules *modules)
{
	for (size_t language = 0; language < LANGUAGE_END; language++)
		code_file_release(modules->current[language]);
}

struct frame_names *language_module_names(struct code_file *module)
{
	return (struct frame_names *)file_state_of(module)->symbolizer;
}

bool language_module_is_full(const struct language_modules *modules, struct code_file *module)
{
	return frame_names_memory_bytes(language_module_names(module)) > modules->limit_bytes;
}

struct code_file *language_modules_current(struct language_modules *modules, enum language language)
{
	LOCK_SCOPE(&modules->lock);
	struct code_file **module = &modules->current[language];
	if (!*module || language_module_is_full(modules, *module)) {
		code_file_release(*module);
		*module = code_file_create(MODULE_JIT, language_module_path(language), NULL, NULL);
		(*module)->language = language;
		(*module)->generation = ++modules->generation_count % GENERATION_OF_MARKER;
		file_state_of(*module)->symbolizer = frame_names_symbolizer(frame_names_create());
	}
	return code_file_retain(*module);
}
