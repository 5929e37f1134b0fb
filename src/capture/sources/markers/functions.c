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
	char *value;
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
		free(entry->value);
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
	/* NULL if the function has no symbol. */
	char *name;
};

static void keep_answer(void *context, __attribute__((unused)) size_t index, const struct symbol_answer *answer)
{
	*(struct function_answer *)context = (struct function_answer){
		.has_come = true, .name = answer->chain.named ? copy_string(answer->chain.frames[0].function) : NULL
	};
}

/*
 * Returns the function's name as a new string, or NULL. A span's name cannot change once it is recorded, and all calls
 * of one function must have the same name. So the symbolizer is asked only once.
 */
static char *symbolize(struct function_names *names, struct function_key key)
{
	struct symbolizer *symbolizer = names->symbolizer;
	AUTO_ARRAY(struct symbol_query) queries = NULL;
	arrput(queries, (struct symbol_query){ .address = key.address });
	struct function_answer answer = { 0 };
	symbolizer->type->resolve(symbolizer, &(struct symbol_batch){ key.file, queries, true, keep_answer, &answer });

	struct notices notices = { 0 };
	if (!answer.has_come)
		symbolizer->type->give_up(symbolizer, key.file, &notices);
	symbolizer->type->sweep(symbolizer, &notices);
	sink_take_notices(names->sink, &notices);
	return answer.name;
}

char *function_names_find(struct function_names *names, uint32_t pid, uint64_t address, uint64_t time_ns)
{
	const struct mapping *mapping = address_space_find(processes_lock(names->processes, pid), address, time_ns);
	AUTO(code_file_release) struct code_file *file = mapping ? code_file_retain(mapping->file) : NULL;
	struct function_key key = { file, mapping ? address - mapping->range.bias : 0 };
	processes_unlock(names->processes);
	if (!file)
		return copy_string("[unknown]");

	char *name = map_get(names->cache, key);
	if (!name) {
		if (names->cache_bytes > CACHE_LIMIT_BYTES)
			clear_cache(names);
		name = file->binary ? symbolize(names, key) : NULL;
		name = name ?: format_string("%s+0x%" PRIx64, path_basename(file->path), key.address);
		code_file_retain(file);
		map_put(names->cache, key, name);
		names->cache_bytes += strlen(name) + ENTRY_OVERHEAD_BYTES;
	}
	return copy_string(name);
}
