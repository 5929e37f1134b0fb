#include "capture/sources/markers/functions.h"

#include <inttypes.h>

#include "base/map.h"
#include "base/text.h"

/* The cache of names is emptied when it reaches about this size. */
#define CACHE_LIMIT_BYTES (4u << 20)
#define ENTRY_OVERHEAD_BYTES 64

struct function_key {
	/* Each entry of the cache holds a reference to its file. */
	struct code_file *file;
	uint64_t address;
};

struct named_function {
	struct function_key key;
	/* The entry owns these strings. The last two may be NULL. */
	char *name, *long_name, *file;
};

struct function_names {
	struct symbolizer *symbolizer;
	struct processes *processes;
	struct sink *sink;
	MAP(struct named_function) cache;
	size_t cache_bytes;
};

struct function_names *function_names_create(struct symbolizer *symbolizer, struct processes *processes,
                                             struct sink *sink)
{
	struct function_names *names = NEW(struct function_names);
	*names = (struct function_names){ .symbolizer = symbolizer, .processes = processes, .sink = sink };
	return names;
}

static void clear_cache(struct function_names *names)
{
	FOR_EACH(entry, names->cache) {
		code_file_release(entry->key.file);
		free(entry->name);
		free(entry->long_name);
		free(entry->file);
	}
	map_free(names->cache);
	names->cache_bytes = 0;
}

void function_names_free(struct function_names *names)
{
	clear_cache(names);
	symbolizer_free(names->symbolizer);
	free(names);
}

struct function_answer {
	bool has_come;
	struct named_function *function;
};

static void keep_answer(void *context, __attribute__((unused)) size_t index, const struct symbol_answer *answer)
{
	struct function_answer *kept = context;
	kept->has_come = true;
	if (!answer->chain.named)
		return;
	const struct source_frame *frame = answer->chain.frames;
	kept->function->name = copy_string(frame->function);
	kept->function->long_name = frame->long_name ? copy_string(frame->long_name) : NULL;
	kept->function->file = frame->is_static ? format_string("%.4096s", frame->function_file ?: "") : NULL;
}

/*
 * Sets the function's names, if it has a symbol. A span's name cannot change once it is recorded, and all calls
 * of one function must have the same name. So the symbolizer is asked only once.
 */
static void symbolize(struct function_names *names, struct named_function *function)
{
	struct function_key key = function->key;
	struct symbolizer *symbolizer = names->symbolizer;
	AUTO_ARRAY(struct symbol_query) queries = NULL;
	arrput(queries, (struct symbol_query){ .address = key.address });
	struct function_answer answer = { .function = function };
	symbolizer->type->resolve(symbolizer, &(struct symbol_batch){ key.file, queries, true, keep_answer, &answer });

	struct notices notices = { 0 };
	if (!answer.has_come)
		symbolizer->type->give_up(symbolizer, key.file, &notices);
	symbolizer->type->sweep(symbolizer, &notices);
	sink_take_notices(names->sink, &notices);
}

static const struct named_function *add_function(struct function_names *names, struct function_key key)
{
	if (names->cache_bytes > CACHE_LIMIT_BYTES)
		clear_cache(names);
	struct named_function function = { .key = { code_file_retain(key.file), key.address } };
	if (key.file->binary)
		symbolize(names, &function);
	function.name = function.name ?: format_string("%s+0x%" PRIx64, path_basename(key.file->path), key.address);
	names->cache_bytes += strlen(function.name) + strlen(function.long_name ?: "") + strlen(function.file ?: "") +
	                      ENTRY_OVERHEAD_BYTES;
	map_put_entry(names->cache, function);
	return map_find(names->cache, key);
}

struct source_frame function_names_find(struct function_names *names, uint32_t pid, uint64_t address, uint64_t time_ns)
{
	const struct mapping *mapping = address_space_find(processes_lock(names->processes, pid), address, time_ns);
	AUTO(code_file_release) struct code_file *file = mapping ? code_file_retain(mapping->file) : NULL;
	struct function_key key = { file, mapping ? address - mapping->range.bias : 0 };
	processes_unlock(names->processes);
	if (!file)
		return (struct source_frame){ .function = "[unknown]" };

	const struct named_function *known = map_find(names->cache, key) ?: add_function(names, key);
	return (struct source_frame){ .function = known->name,
		                      .long_name = known->long_name,
		                      .function_file = known->file,
		                      .is_static = known->file };
}
