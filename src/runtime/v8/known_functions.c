#include "runtime/v8/known_functions.h"

/* The words of a BytecodeArray that never change, except that it may get a position table. */
#define BYTECODE_HEADER_WORDS 6

static void free_function(struct v8_known_function *known)
{
	v8_function_deinit(&known->function);
	arrfree(known->positions);
	arrfree(known->frames);
	free(known);
}

void v8_known_functions_deinit(struct v8_known_functions *functions)
{
	FOR_EACH(entry, functions->by_address)
		free_function(entry->value);
	map_free(functions->by_address);
}

static size_t function_memory_bytes(const struct v8_known_function *known)
{
	return sizeof(*known) + strlen(known->function.name) + arrcap(known->positions) * sizeof(*known->positions) +
	       frame_cache_memory_bytes(known->frames);
}

/* Takes over `known`. Returns it, or NULL if it has changed while it was read. */
static struct v8_known_function *keep_function(struct v8_known_functions *functions, uint64_t address,
                                               struct v8_known_function *known)
{
	struct v8_heap *heap = functions->checker->heap;
	if (!v8_evidence_seal(functions->checker, &known->evidence)) {
		free_function(known);
		return NULL;
	}
	struct v8_known_function *old = map_get(functions->by_address, address);
	if (old) {
		v8_evidence_replace(functions->checker, &known->evidence, &old->evidence);
		heap->cached_bytes -= function_memory_bytes(old);
		free_function(old);
	}
	map_put(functions->by_address, address, known);
	heap->cached_bytes += function_memory_bytes(known);
	return known;
}

static struct v8_known_function *read_owner(struct v8_known_functions *functions, uint64_t bytecode, uint64_t shared)
{
	struct v8_heap *heap = functions->checker->heap;
	uint64_t header[BYTECODE_HEADER_WORDS];
	if (v8_find_bytecode(heap, shared) != bytecode ||
	    v8_read_object(heap, bytecode, header, COUNT_OF(header)) != heap->layout.bytecode_type)
		return NULL;
	struct v8_known_function *known = NEW(struct v8_known_function);
	v8_evidence_add_guard(&known->evidence, v8_field_address(bytecode, 0), header, sizeof(header));
	if (!v8_function_read(functions->scripts, shared, &known->function, &known->evidence) ||
	    v8_find_bytecode(heap, shared) != bytecode) {
		free_function(known);
		return NULL;
	}
	known->positions = v8_read_positions(heap, header[heap->layout.version->bytecode_positions / sizeof(uint64_t)]);
	return keep_function(functions, bytecode, known);
}

struct v8_known_function *v8_find_owner(struct v8_known_functions *functions, uint64_t bytecode, uint64_t shared)
{
	struct v8_known_function *known = map_get(functions->by_address, bytecode);
	/* A freed function may keep its guards for a while, so another claim to its bytecode is always examined. */
	if (known && !known->evidence.is_broken && known->evidence.shared == shared)
		return known;
	struct v8_known_function *read = v8_is_pointer(shared) ? read_owner(functions, bytecode, shared) : NULL;
	if (!read && known && known->evidence.is_broken && known->evidence.shared != shared)
		read = read_owner(functions, bytecode, known->evidence.shared);
	return read ?: (known && known->function.script ? known : NULL);
}

struct v8_known_function *v8_find_builtin(struct v8_known_functions *functions, uint64_t shared)
{
	struct v8_heap *heap = functions->checker->heap;
	struct v8_known_function *known = map_get(functions->by_address, shared);
	if (known && !known->evidence.is_broken)
		return known->function.script ? NULL : known;
	if (v8_type_of(heap, v8_read_field(heap, shared, heap->layout.shared_script)) == heap->layout.script_type)
		return NULL;
	known = NEW(struct v8_known_function);
	if (!v8_function_read(functions->scripts, shared, &known->function, &known->evidence) ||
	    known->function.script) {
		free_function(known);
		return NULL;
	}
	return keep_function(functions, shared, known);
}

named_frame v8_name_known_function(struct v8_heap *heap, struct v8_known_function *known, int32_t script_offset)
{
	named_frame named = frame_cache_find(known->frames, script_offset);
	if (!named) {
		named = v8_function_name_frame(heap, &known->function, script_offset, 0);
		heap->cached_bytes += frame_cache_add(&known->frames, script_offset, named);
	}
	return named;
}
