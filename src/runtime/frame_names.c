#include "runtime/frame_names.h"

#include "base/map.h"

/* Estimates that include the index of the map and the allocator's overhead. */
#define STRING_OVERHEAD_BYTES 48
#define FRAME_BYTES 80

/* The strings are interned, so equal frames have equal bytes. */
struct named_frame_key {
	const char *function;
	const char *long_name;
	const char *function_file;
	const char *file;
	uint32_t line;
	named_frame inlined_into;
	uint64_t is_static;
};

struct frame_names {
	struct symbolizer base;
	atomic_size_t memory_bytes;
	/* Guards the members below. */
	pthread_mutex_t lock;
	MAP(struct { char *key; }) strings;
	/* A frame's number is its position plus 1. */
	MAP(struct { struct named_frame_key key; }) frames;
};

static const char *intern_string(struct frame_names *names, const char *text)
{
	if (!text)
		return NULL;
	if (map_contains(names->strings, text))
		return map_find(names->strings, text)->key;
	names->memory_bytes += strlen(text) + STRING_OVERHEAD_BYTES;
	return map_find_or_add(names->strings, copy_string(text))->key;
}

named_frame frame_names_add(struct frame_names *names, const struct source_frame *frame, named_frame inlined_into)
{
	LOCK_SCOPE(&names->lock);
	struct named_frame_key key = { .function = intern_string(names, frame->function),
		                       .long_name = intern_string(names, frame->long_name),
		                       .function_file = intern_string(names, frame->function_file),
		                       .file = intern_string(names, frame->file),
		                       .line = frame->line,
		                       .inlined_into = inlined_into,
		                       .is_static = frame->is_static };
	size_t old_count = arrlenu(names->frames);
	const void *entry = map_find_or_add(names->frames, key);
	names->memory_bytes += (arrlenu(names->frames) - old_count) * FRAME_BYTES;
	return (named_frame)((__typeof__(names->frames))entry - names->frames) + 1;
}

void frame_names_chain(struct frame_names *names, named_frame frame, ARRAY(struct source_frame) *chain)
{
	LOCK_SCOPE(&names->lock);
	size_t count = 0;
	for (named_frame outer = frame; outer; outer = names->frames[outer - 1].key.inlined_into)
		count++;
	arrsetlen(*chain, count);
	while (count) {
		const struct named_frame_key *key = &names->frames[frame - 1].key;
		(*chain)[--count] = (struct source_frame){ .function = key->function,
			                                   .function_file = key->function_file,
			                                   .file = key->file,
			                                   .line = key->line,
			                                   .is_static = key->is_static,
			                                   .long_name = key->long_name };
		frame = key->inlined_into;
	}
}

size_t frame_names_memory_bytes(const struct frame_names *names)
{
	return names->memory_bytes;
}

static void resolve(struct symbolizer *symbolizer, const struct symbol_batch *batch)
{
	AUTO_ARRAY(struct source_frame) chain = NULL;
	for (size_t i = 0; i < arrlenu(batch->queries); i++) {
		frame_names_chain((struct frame_names *)symbolizer, (named_frame)batch->queries[i].address, &chain);
		struct symbol_answer answer = { .chain = { chain, arrlenu(chain), true }, .quality = QUALITY_LINES };
		batch->receive(batch->context, i, &answer);
	}
}

static void free_names(struct symbolizer *symbolizer)
{
	struct frame_names *names = (struct frame_names *)symbolizer;
	map_free_with_keys(names->strings);
	map_free(names->frames);
	free(names);
}

struct frame_names *frame_names_create(void)
{
	static const struct symbolizer_type type = { .resolve = resolve, .free = free_names };
	struct frame_names *names = NEW(struct frame_names);
	*names = (struct frame_names){ .base.type = &type, .lock = PTHREAD_MUTEX_INITIALIZER };
	return names;
}

struct symbolizer *frame_names_symbolizer(struct frame_names *names)
{
	return &names->base;
}
