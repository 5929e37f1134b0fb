#include "symbolize/locations.h"

#include <dirent.h>

#include "base/array.h"
#include "model/distinct_names.h"
#include "recording/definitions.h"

static frame_id add_frame(struct catalog *catalog, module_id module, const struct source_frame *source, frame_id outer)
{
	struct name_details details = { .long_name = catalog_add_string(catalog, source->long_name),
		                        .flags = source->is_static ? NAME_IS_PER_FILE : 0 };
	function_id function =
		catalog_add_named_function(catalog, module, source->function, source->function_file, details);
	struct frame frame = { .function = function,
		               .file = catalog_add_string(catalog, source->file),
		               .line = source->line,
		               .inlined_into = outer };
	return catalog_add_frame(catalog, frame);
}

frame_id locations_add_chain(struct catalog *catalog, module_id module, struct source_chain chain)
{
	frame_id frame = 0;
	/* Readers refuse a longer chain, so one last frame stands for all the calls that are inlined more deeply. */
	size_t count = chain.count > INLINE_DEPTH_LIMIT ? INLINE_DEPTH_LIMIT - 1 : chain.count;
	for (size_t i = 0; i < count; i++)
		frame = add_frame(catalog, module, &chain.frames[i], frame);
	if (count < chain.count)
		frame = add_frame(catalog, module, &(struct source_frame){ .function = "[more inlined calls]" }, frame);
	return frame;
}

static enum module_symbols module_symbols_of(enum symbol_quality quality)
{
	static const enum module_symbols by_quality[] = {
		[QUALITY_NONE] = SYMBOLS_NONE,
		[QUALITY_EXPORTED] = SYMBOLS_EXPORTED,
		[QUALITY_FUNCTIONS] = SYMBOLS_FUNCTIONS,
		[QUALITY_LINES] = SYMBOLS_LINES,
	};
	return by_quality[quality];
}

void location_store_answer(struct catalog *catalog, location_id id, const struct symbol_answer *answer)
{
	struct location location = *catalog_location(catalog, id);
	catalog_set_location_frame(catalog, id,
	                           answer->chain.count
	                                   ? locations_add_chain(catalog, location.module, answer->chain)
	                                   : catalog_add_unknown_frame(catalog, location.module, location.address));
	/* One unknown address does not mean that the module has no symbols. */
	if (answer->chain.count || catalog_module(catalog, location.module)->symbols == SYMBOLS_NOT_READ)
		catalog_set_module_symbols(catalog, location.module, module_symbols_of(answer->quality));
}

struct module_location {
	module_id module;
	location_id id;
	uint64_t address;
};

static int compare_by_module_and_address(const void *left_location, const void *right_location)
{
	const struct module_location *left = left_location, *right = right_location;
	return left->module != right->module ? COMPARE(left->module, right->module)
	                                     : COMPARE(left->address, right->address);
}

/* Returns whether the directories have a file for the module. */
static bool symbolize_module(struct catalog *catalog, struct debug_search *search,
                             const struct module_location *locations, size_t count, struct notices *notices)
{
	module_id id = locations->module;
	struct module module = *catalog_module(catalog, id);
	if (!module.build_id || (module.kind != MODULE_FILE && module.kind != MODULE_VDSO))
		return false;
	AUTO(symbols_free)
	struct symbols *symbols = symbols_from_build_id(search, catalog_string(catalog, module.build_id),
	                                                catalog_string(catalog, module.path));
	if (!symbols)
		return false;
	enum module_symbols found = module_symbols_of(symbols_quality(symbols));
	/* A file of equal quality is still used, since it may add something, such as .dwo files that were missing. */
	if (found < module.symbols)
		return true;

	/*
	 * A debug file holds no code, so it cannot give a name that was derived from code, such as a PLT entry's. A
	 * location keeps its old frame if the new result has no name, or would lose the inlined calls.
	 */
	for (const struct module_location *location = locations; location < locations + count; location++) {
		struct source_chain chain = symbols_resolve(symbols, location->address);
		frame_id before = catalog_location(catalog, location->id)->frame;
		bool loses_calls = chain.count == 1 && catalog_frame(catalog, before)->inlined_into;
		if ((chain.named && !loses_calls) || !before)
			catalog_set_location_frame(catalog, location->id, locations_add_chain(catalog, id, chain));
	}
	catalog_set_module_symbols(catalog, id, found);
	AUTO_FREE char *folding = symbols_describe_folding(symbols);
	if (folding)
		notices_add(notices, "%s", folding);
	return true;
}

static struct error *check_directory(const char *path)
{
	DIR *directory = opendir(path);
	if (!directory)
		return error_remedy(error_from_errno("cannot read the directory %s", path),
		                    "--debug-dir takes a directory that holds debug files or unstripped binaries");
	closedir(directory);
	return NULL;
}

struct error *debug_directories_check(const char *const *directories, size_t count)
{
	for (size_t i = 0; i < count; i++)
		TRY(check_directory(directories[i]));
	return NULL;
}

struct error *locations_symbolize_again(struct catalog *catalog, const char *const *directories, size_t count,
                                        struct notices *notices)
{
	if (!count)
		return NULL;
	TRY(debug_directories_check(directories, count));
	AUTO_ARRAY(struct module_location) locations = NULL;
	for (location_id id = 1; id < catalog_count(catalog, TABLE_LOCATIONS); id++) {
		const struct location *location = catalog_location(catalog, id);
		if (location->generation != GENERATION_OF_MARKER)
			arrput(locations, ((struct module_location){ location->module, id, location->address }));
	}
	ARRAY_SORT(locations, compare_by_module_and_address);

	AUTO(debug_search_free) struct debug_search *search = debug_search_create(directories, count);
	bool found_any = false;
	for (size_t first = 0, end = 0; first < arrlenu(locations); first = end) {
		while (end < arrlenu(locations) && locations[end].module == locations[first].module)
			end++;
		found_any |= symbolize_module(catalog, search, locations + first, end - first, notices);
	}
	distinct_names_assign(catalog);
	notices_move(notices, &(struct notices){ .lines = debug_search_take_notices(search) });
	if (!found_any)
		notices_add(notices,
		            "no file in --debug-dir has the build id of a recorded module (`spperf info` lists them)");
	return NULL;
}
