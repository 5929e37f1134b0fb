#include "runtime/python/code_objects.h"

#include "runtime/python/line_table.h"
#include "runtime/python/string_objects.h"

/* An estimate of what the index of a map, or the allocator, adds to an entry. */
#define OVERHEAD_BYTES 32

struct code_object {
	/* Its position is 0. */
	struct python_frame key;
	char *name;
	char *file;
	uint32_t first_line;
	struct python_data line_table;
};

struct known_frame {
	struct python_frame key;
	named_frame value;
};

/* The code that was last found at an address, and the first and the last time at which it was. */
struct code_at_address {
	uint64_t key;
	uint32_t fingerprint;
	uint64_t first_ns;
	uint64_t last_ns;
};

/* The members of a code object, as read from the process. */
struct code_contents {
	uint32_t first_line;
	struct python_data name;
	struct python_data file;
	struct python_data line_table;
};

static void free_contents(struct code_contents *contents)
{
	free(contents->name.bytes);
	free(contents->file.bytes);
	free(contents->line_table.bytes);
}

/* It goes by the name, because the type may have been moved into the program by a copy relocation. */
static bool is_code_type(struct code_objects *objects, uint64_t type)
{
	char name[sizeof("code")];
	if (!objects->code_type &&
	    runtime_read(objects->host, runtime_read_word(objects->host, type + objects->layout->type_name), name,
	                 sizeof(name)) &&
	    memcmp(name, "code", sizeof(name)) == 0)
		objects->code_type = type;
	return type && type == objects->code_type;
}

static uint64_t number_at(const uint8_t *object, size_t offset, size_t size_bytes)
{
	uint64_t value = 0;
	memcpy(&value, object + offset, size_bytes);
	return value;
}

static bool read_contents(struct code_objects *objects, uint64_t address, struct code_contents *contents)
{
	struct runtime_host *host = objects->host;
	const struct python_layout *layout = objects->layout;
	const size_t word_bytes = sizeof(uint64_t);
	uint8_t object[2 * PYTHON_OBJECT_LIMIT_BYTES];
	if (!runtime_read(host, address, object, layout->code_line_table + word_bytes) ||
	    !is_code_type(objects, number_at(object, layout->object_type, word_bytes)))
		return false;
	contents->first_line = (uint32_t)number_at(object, layout->code_first_line, sizeof(uint32_t));
	return python_read_string(host, layout, number_at(object, layout->code_name, word_bytes), &contents->name) &&
	       python_read_string(host, layout, number_at(object, layout->code_file, word_bytes), &contents->file) &&
	       python_read_bytes(host, layout, number_at(object, layout->code_line_table, word_bytes),
	                         &contents->line_table);
}

/*
 * 3.11 and 3.12 have the code of some modules in their own data. It is never freed, and BPF may be unable to take its
 * fingerprint, because the process need not have touched the pages of its strings.
 */
static bool is_in_interpreter_file(const struct code_objects *objects, uint64_t address)
{
	uint64_t file_offset;
	return binary_file_offset(objects->file.file->binary, address - objects->file.bias, &file_offset);
}

static uint32_t fingerprint_of(const struct code_contents *contents)
{
	return python_fingerprint(contents->first_line, python_data_hash(&contents->name),
	                          python_data_hash(&contents->file), python_data_hash(&contents->line_table));
}

static const struct code_object *read_code_object(struct code_objects *objects, struct python_frame identity,
                                                  uint64_t globals)
{
	__attribute__((cleanup(free_contents))) struct code_contents contents = { 0 };
	if (!read_contents(objects, identity.address, &contents))
		return NULL;
	if (fingerprint_of(&contents) != identity.fingerprint && !is_in_interpreter_file(objects, identity.address))
		return NULL;
	struct code_object *code = map_find_or_add(objects->by_identity, identity);
	*code = (struct code_object){ identity, python_data_text(&contents.name), python_data_text(&contents.file),
		                      contents.first_line, contents.line_table };
	contents.line_table.bytes = NULL;
	char *qualified = globals ? method_names_find(&objects->methods, globals, identity.address, code->name) : NULL;
	if (qualified) {
		free(code->name);
		code->name = qualified;
	}
	objects->contents_bytes +=
		strlen(code->name) + strlen(code->file) + code->line_table.size_bytes + 3UL * OVERHEAD_BYTES;
	return code;
}

/* From 3.13, a specialized call of a class puts a frame with this made-up code below that of __init__(). */
static bool is_hidden(const struct code_object *code)
{
	return strcmp(code->file, "__init__") == 0 && strcmp(code->name, "__init__") == 0;
}

static void note_fingerprint(struct code_at_address *known, uint32_t fingerprint, uint64_t time_ns)
{
	if (known->fingerprint != fingerprint)
		*known = (struct code_at_address){ known->key, fingerprint, time_ns, time_ns };
	known->last_ns = MAX(known->last_ns, time_ns);
}

/* A frame without a fingerprint gets that of the code which was at its address both before and after the sample. */
static uint32_t find_fingerprint(struct code_objects *objects, struct python_frame frame, uint64_t time_ns)
{
	struct code_at_address *known = map_find_or_add(objects->by_address, frame.address);
	if (frame.fingerprint != PYTHON_NO_FINGERPRINT) {
		note_fingerprint(known, frame.fingerprint, time_ns);
		return frame.fingerprint;
	}
	if (known->last_ns < time_ns) {
		__attribute__((cleanup(free_contents))) struct code_contents contents = { 0 };
		bool is_read = read_contents(objects, frame.address, &contents);
		note_fingerprint(known, is_read ? fingerprint_of(&contents) : PYTHON_NO_FINGERPRINT,
		                 runtime_now_ns(objects->host));
	}
	return known->first_ns <= time_ns ? known->fingerprint : PYTHON_NO_FINGERPRINT;
}

named_frame code_objects_name(struct code_objects *objects, struct python_frame frame, uint64_t globals,
                              uint64_t time_ns)
{
	if (frame.fingerprint != PYTHON_NO_FINGERPRINT || !is_in_interpreter_file(objects, frame.address))
		frame.fingerprint = find_fingerprint(objects, frame, time_ns);
	named_frame named = map_get(objects->frames, frame);
	if (named)
		return named;
	struct python_frame identity = { frame.address, frame.fingerprint, 0 };
	const struct code_object *code = map_find(objects->by_identity, identity);
	code = code ?: read_code_object(objects, identity, globals);
	if (!code)
		return 0;
	struct source_frame source = {
		.function = code->name,
		.function_file = code->file,
		.file = code->file,
		.line = python_line_at(cursor_over(code->line_table.bytes, code->line_table.size_bytes),
		                       objects->layout->minor_version, code->first_line, frame.position),
		.is_static = true,
	};
	named = is_hidden(code) ? HIDDEN_FRAME : runtime_name_frame(objects->host, &source, 0);
	map_put(objects->frames, frame, named);
	return named;
}

size_t code_objects_memory_bytes(const struct code_objects *objects)
{
	return objects->contents_bytes + method_names_memory_bytes(&objects->methods) +
	       arrcap(objects->by_identity) * (sizeof(struct code_object) + OVERHEAD_BYTES) +
	       arrcap(objects->frames) * (sizeof(struct known_frame) + OVERHEAD_BYTES) +
	       arrcap(objects->by_address) * (sizeof(struct code_at_address) + OVERHEAD_BYTES);
}

void code_objects_deinit(struct code_objects *objects)
{
	FOR_EACH(code, objects->by_identity) {
		free(code->name);
		free(code->file);
		free(code->line_table.bytes);
	}
	map_free(objects->by_identity);
	map_free(objects->frames);
	map_free(objects->by_address);
	method_names_deinit(&objects->methods);
}
