/*
 * Reads objects in V8's heap. An `object` is a tagged value: a pointer with 1 added, or a small integer (Smi) in the
 * upper half of the word. Any value may be passed, as it may come from memory that has been reused.
 */
#pragma once

#include "base/map.h"
#include "runtime/host.h"
#include "runtime/v8/layout.h"

/* The type of a Smi, and of anything that is no object. It differs from all members of struct v8_layout. */
#define V8_NO_TYPE (-2)

/* Set the first two members, and leave the others zero. */
struct v8_heap {
	struct runtime_host *host;
	struct v8_layout layout;
	/* The types that the maps of V8's internal objects stand for. Those maps never move. */
	MAP(struct {
		uint64_t key;
		int value;
	}) map_types;
	/* An estimate for everything that has been cached about the process. */
	size_t cached_bytes;
};

void v8_heap_deinit(struct v8_heap *heap);

static inline bool v8_is_pointer(uint64_t object)
{
	return (object & 7) == 1 && object >> 48 == 0 && object >> 16;
}

static inline bool v8_is_smi(uint64_t object)
{
	return (uint32_t)object == 0;
}

static inline int32_t v8_smi_value(uint64_t object)
{
	return (int32_t)(object >> 32);
}

static inline uint64_t v8_field_address(uint64_t object, int64_t offset)
{
	return object - 1 + (uint64_t)offset;
}

/* Returns 0 if the field cannot be read. */
uint64_t v8_read_field(struct v8_heap *heap, uint64_t object, int64_t offset);

/* The type of the objects that have this map. */
int v8_map_type(struct v8_heap *heap, uint64_t map);
int v8_type_of(struct v8_heap *heap, uint64_t object);

/* Reads the first words of an object, and returns its type. */
int v8_read_object(struct v8_heap *heap, uint64_t object, uint64_t *words, size_t count);

/* These replace the contents of the array. They return false, and leave it empty, if the object is no such array. */
bool v8_read_bytes(struct v8_heap *heap, uint64_t object, ARRAY(uint8_t) *bytes);
bool v8_read_elements(struct v8_heap *heap, uint64_t object, ARRAY(uint64_t) *elements);

bool v8_is_string(struct v8_heap *heap, uint64_t object);

/* Receives the next UTF-16 code units of a string. */
typedef void (*v8_text_receiver)(void *context, const uint16_t *units, size_t count);

/* Passes on at most `limit` code units of a string of any shape. Returns false if they cannot all be read. */
bool v8_visit_string(struct v8_heap *heap, uint64_t string, size_t limit, v8_text_receiver receive, void *context);

/* Returns a new UTF-8 string, or NULL. A very long string is truncated. */
char *v8_read_string(struct v8_heap *heap, uint64_t string);
