#include "runtime/v8/functions.h"

#include <ctype.h>

/* Indexes of words in objects. */
enum {
	SCRIPT_SOURCE = 1,
	SCRIPT_NAME = 2,
	SCRIPT_LINE_OFFSET = 3,
	SCRIPT_ID = V8_SCRIPT_ID / sizeof(uint64_t),
	SCRIPT_WORDS = 15,
	DEBUG_INFO_SCRIPT = 3,
	INTERPRETER_DATA_BYTECODE = 1,
	SCOPE_FLAGS = 1,
	SCOPE_VARIABLE_COUNT = 3,
	SCOPE_FIXED_WORDS = 4,
};

enum {
	SCOPE_TYPE_MASK = 0xf,
	/* Only in versions with a fixed source range, where a module has one more word before its variables. */
	SCOPE_TYPE_MODULE = 5,
	SCOPE_HAS_CLASS_VARIABLE = 1 << 10,
	SCOPE_HAS_NAME = 3 << 12,
	SCOPE_HAS_INFERRED_NAME = 1 << 14,
	/* From this many variables on, a scope has one hash table in place of their names. */
	SCOPE_HASHED_VARIABLE_COUNT = 75,

	SOURCE_LIMIT_UNITS = 64 << 20,
	LINE_LIMIT = 2 << 20,
};

struct v8_script {
	char *name;
	/* The number of the first line, less 1. */
	int32_t line_offset;
	/* The offset of each line's last character, up to `known_length`. The array belongs to `line_tables`. */
	ARRAY(int32_t) line_ends;
	int32_t known_length;
	bool follows_carriage_return;
	/*
	 * A program that generates scripts drops them too, and the next one often gets the same addresses for both its
	 * bytecode and its closures. So such a script counts only from when it was read. This is 0 for a file.
	 */
	uint64_t witnessed_from_ns;
};

static void free_script(struct v8_script *script)
{
	if (!script)
		return;
	free(script->name);
	free(script);
}

void v8_scripts_deinit(struct v8_scripts *scripts)
{
	FOR_EACH(entry, scripts->by_key)
		free_script(entry->value);
	map_free(scripts->by_key);
	FOR_EACH(entry, scripts->line_tables)
		arrfree(entry->value);
	map_free(scripts->line_tables);
}

static void find_line_ends(void *context, const uint16_t *units, size_t count)
{
	const uint16_t line_separator = 0x2028, paragraph_separator = 0x2029;
	struct v8_script *script = context;
	if (arrlen(script->line_ends) >= LINE_LIMIT)
		return;
	for (size_t i = 0; i < count; i++) {
		uint16_t unit = units[i];
		if (unit > '\r' && unit < line_separator)
			continue;
		if (unit == '\n' && (i ? units[i - 1] == '\r' : script->follows_carriage_return))
			arrlast(script->line_ends)++;
		else if (unit == '\n' || unit == '\r' || unit == line_separator || unit == paragraph_separator)
			arrput(script->line_ends, script->known_length + (int32_t)i);
	}
	script->follows_carriage_return = units[count - 1] == '\r';
	script->known_length += (int32_t)count;
}

/* Returns an equal array that belongs to `scripts`. */
static ARRAY(int32_t) share_line_ends(struct v8_scripts *scripts, ARRAY(int32_t) line_ends)
{
	size_t count = arrlenu(line_ends), size_bytes = count * sizeof(*line_ends);
	if (!count)
		return NULL;
	uint64_t key = hash_bytes(line_ends, size_bytes, 0);
	ARRAY(int32_t) shared;
	for (; (shared = map_get(scripts->line_tables, key)); key++)
		if (arrlenu(shared) == count && !memcmp(shared, line_ends, size_bytes))
			return shared;
	memcpy(arraddnptr(shared, count), line_ends, size_bytes);
	map_put(scripts->line_tables, key, shared);
	scripts->heap->cached_bytes += size_bytes;
	runtime_count_decoded(scripts->heap->host, size_bytes);
	return shared;
}

/* Returns 0 if the line is not known. */
static uint32_t find_line(const struct v8_script *script, int32_t offset)
{
	if (offset < 0 || offset > script->known_length || !script->known_length)
		return 0;
	size_t low = 0, high = arrlenu(script->line_ends);
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (script->line_ends[middle] < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return (uint32_t)MAX((int64_t)low + 1 + script->line_offset, 0);
}

/* An ES module is named by a URL. This gives it the path that a CommonJS module would have. */
static void convert_url_to_path(char *name)
{
	if (strncmp(name, "file:///", strlen("file:///")) != 0)
		return;
	const char *from = name + strlen("file://");
	for (; *from; from++) {
		bool is_escape = *from == '%' && isxdigit((uint8_t)from[1]) && isxdigit((uint8_t)from[2]);
		char decoded = (char)(is_escape ? strtol((char[]){ from[1], from[2], 0 }, NULL, 16) : 0);
		*name++ = (char)(decoded ?: *from);
		from += decoded ? 2 : 0;
	}
	*name = 0;
}

/* Takes the first string that is not empty. Returns "" if there is none, and NULL if one cannot be read. */
static char *read_first_name(struct v8_heap *heap, uint64_t first, uint64_t second)
{
	const uint64_t candidates[] = { first, second };
	for (size_t i = 0; i < COUNT_OF(candidates); i++) {
		if (v8_is_smi(candidates[i]))
			continue;
		if (v8_type_of(heap, candidates[i]) == V8_NO_TYPE)
			return NULL;
		if (!v8_is_string(heap, candidates[i]))
			continue;
		char *name = v8_read_string(heap, candidates[i]);
		if (!name || *name)
			return name;
		free(name);
	}
	return copy_string("");
}

static struct v8_script *read_script(struct v8_scripts *scripts, uint64_t address, const uint64_t words[SCRIPT_WORDS])
{
	struct v8_heap *heap = scripts->heap;
	struct v8_script *script = NEW(struct v8_script);
	script->line_offset = v8_smi_value(words[SCRIPT_LINE_OFFSET]);
	script->name = read_first_name(heap, words[heap->layout.version->script_source_url / sizeof(uint64_t)],
	                               words[SCRIPT_NAME]);
	v8_visit_string(heap, words[SCRIPT_SOURCE], SOURCE_LIMIT_UNITS, find_line_ends, script);
	AUTO_ARRAY(int32_t) line_ends = script->line_ends;
	/* The strings may have moved while they were read. */
	uint64_t again[SCRIPT_NAME + 1];
	v8_read_object(heap, address, again, COUNT_OF(again));
	if (!script->name || memcmp(again, words, sizeof(again)) != 0) {
		free_script(script);
		return NULL;
	}
	convert_url_to_path(script->name);
	if (*script->name != '/' && strncmp(script->name, "node:", strlen("node:")) != 0)
		script->witnessed_from_ns = runtime_now_ns(heap->host);
	heap->cached_bytes += 4 * sizeof(*script) + strlen(script->name);
	script->line_ends = share_line_ends(scripts, line_ends);
	return script;
}

static const struct v8_script *find_script(struct v8_scripts *scripts, uint64_t address,
                                           const uint64_t words[SCRIPT_WORDS])
{
	struct v8_script_key key = { address, words[SCRIPT_ID], words[SCRIPT_SOURCE], words[SCRIPT_NAME] };
	struct v8_script *script = map_get(scripts->by_key, key);
	if (!script && (script = read_script(scripts, address, words)))
		map_put(scripts->by_key, key, script);
	return script;
}

/* A ScopeInfo has the names and the properties of its variables, and after them the fields that its flags announce. */
static bool read_scope(struct v8_heap *heap, uint64_t scope, struct v8_function *function)
{
	bool has_fixed_range = heap->layout.version->has_fixed_scope_range;
	uint64_t words[SCOPE_FIXED_WORDS + 2];
	if (v8_read_object(heap, scope, words, COUNT_OF(words)) != heap->layout.scope_type)
		return false;
	uint32_t flags = (uint32_t)(words[SCOPE_FLAGS] >> (has_fixed_range ? 0 : 32));
	int64_t count = v8_smi_value(words[SCOPE_VARIABLE_COUNT]);
	int64_t index = SCOPE_FIXED_WORDS + (count < SCOPE_HASHED_VARIABLE_COUNT ? count : 1) + count +
	                !!(flags & SCOPE_HAS_CLASS_VARIABLE);
	if (has_fixed_range)
		index += 2 + ((flags & SCOPE_TYPE_MASK) == SCOPE_TYPE_MODULE);

	uint64_t name = 0, inferred_name = 0;
	if (flags & SCOPE_HAS_NAME) {
		name = v8_read_field(heap, scope, index * 8);
		index += 2;
	}
	if (flags & SCOPE_HAS_INFERRED_NAME)
		inferred_name = v8_read_field(heap, scope, index++ * 8);
	uint64_t start = has_fixed_range ? words[SCOPE_FIXED_WORDS] : v8_read_field(heap, scope, index * 8);
	uint64_t end = has_fixed_range ? words[SCOPE_FIXED_WORDS + 1] : v8_read_field(heap, scope, (index + 1) * 8);
	function->start = v8_smi_value(start);
	function->end = v8_smi_value(end);
	function->name = read_first_name(heap, name, inferred_name);
	return function->name && v8_is_smi(start) && v8_is_smi(end) && function->start <= function->end;
}

static bool read_script_function(struct v8_scripts *scripts, uint64_t script, uint64_t scope,
                                 struct v8_function *function, struct v8_evidence *evidence)
{
	struct v8_heap *heap = scripts->heap;
	uint64_t words[SCRIPT_WORDS];
	if (v8_read_object(heap, script, words, COUNT_OF(words)) != heap->layout.script_type ||
	    !read_scope(heap, scope, function))
		return false;
	function->script = find_script(scripts, script, words);
	function->witnessed_from_ns = function->script ? function->script->witnessed_from_ns : 0;
	const int32_t range[] = { function->start, function->end };
	function->identity = hash_bytes(range, sizeof(range), words[SCRIPT_ID]) ^ hash_string(function->name);
	if (evidence)
		v8_evidence_add_guard(evidence, v8_field_address(script, V8_SCRIPT_ID), &words[SCRIPT_ID], 8);
	return function->script;
}

bool v8_function_read(struct v8_scripts *scripts, uint64_t shared, struct v8_function *function,
                      struct v8_evidence *evidence)
{
	struct v8_heap *heap = scripts->heap;
	const struct v8_layout *layout = &heap->layout;
	*function = (struct v8_function){ 0 };
	/* The name or the scope, the metadata that goes when bytecode is flushed, and the script. */
	uint64_t words[3], address = v8_field_address(shared, layout->shared_name);
	if (v8_type_of(heap, shared) != layout->shared_type || !runtime_read(heap->host, address, words, sizeof(words)))
		return false;
	uint64_t script = words[2];
	int script_type = v8_type_of(heap, script);
	if (script_type == layout->debug_info_type) {
		script = v8_read_field(heap, script, DEBUG_INFO_SCRIPT * sizeof(uint64_t));
		script_type = v8_type_of(heap, script);
	}
	bool is_read = false;
	if (script_type == layout->script_type) {
		is_read = read_script_function(scripts, script, words[0], function, evidence);
	} else if (script_type != V8_NO_TYPE) {
		function->name = read_first_name(heap, words[0], 0);
		is_read = function->name;
		function->identity = is_read ? hash_string(function->name) : 0;
	}
	if (!is_read) {
		v8_function_deinit(function);
	} else if (evidence) {
		v8_evidence_add_guard(evidence, address, words, sizeof(words));
		evidence->shared = shared;
		evidence->identity = function->identity;
		evidence->witnessed_from_ns = function->witnessed_from_ns;
	}
	return is_read;
}

void v8_function_deinit(struct v8_function *function)
{
	free(function->name);
	*function = (struct v8_function){ 0 };
}

named_frame v8_function_name_frame(struct v8_heap *heap, const struct v8_function *function, int32_t script_offset,
                                   named_frame inlined_into)
{
	const struct v8_script *script = function->script;
	struct source_frame frame = { .function = *function->name ? function->name : "(anonymous)" };
	if (!script)
		return runtime_name_frame(heap->host, &frame, inlined_into);
	bool is_inside = script_offset >= function->start && script_offset <= function->end;
	uint32_t first_line = find_line(script, function->start);
	AUTO_FREE char *long_name = first_line ? format_string("%s:%u", frame.function, first_line) : NULL;
	frame.long_name = long_name;
	frame.function_file = frame.file = *script->name ? script->name : "<anonymous>";
	frame.line = is_inside ? find_line(script, script_offset) : first_line;
	frame.is_static = true;
	return runtime_name_frame(heap->host, &frame, inlined_into);
}

uint64_t v8_find_bytecode(struct v8_heap *heap, uint64_t object)
{
	const struct v8_layout *layout = &heap->layout;
	const int32_t path[][2] = { { layout->shared_type, V8_SHARED_DATA },
		                    { layout->code_type, layout->version->code_deoptimization_data },
		                    { layout->interpreter_data_type, INTERPRETER_DATA_BYTECODE * sizeof(uint64_t) } };
	int type = v8_type_of(heap, object);
	for (size_t i = 0; i < COUNT_OF(path); i++) {
		if (type != path[i][0])
			continue;
		object = v8_read_field(heap, object, path[i][1]);
		type = v8_type_of(heap, object);
	}
	return type == layout->bytecode_type ? object : 0;
}

ARRAY(struct v8_position_row) v8_read_positions(struct v8_heap *heap, uint64_t table)
{
	AUTO_ARRAY(uint8_t) bytes = NULL;
	v8_read_bytes(heap, table, &bytes);
	ARRAY(struct v8_position_row) rows =
		v8_positions_decode(cursor_over(bytes, arrlenu(bytes)), heap->layout.version->has_position_flags);
	runtime_count_decoded(heap->host, arrcap(rows) * sizeof(*rows));
	return rows;
}

ARRAY(struct v8_position_row) v8_read_bytecode_positions(struct v8_heap *heap, uint64_t bytecode)
{
	return v8_read_positions(heap, v8_read_field(heap, bytecode, heap->layout.version->bytecode_positions));
}
