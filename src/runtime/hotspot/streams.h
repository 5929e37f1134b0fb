/* Decodes HotSpot's compressed streams. Any bytes are safe to pass. */
#pragma once

#include "base/cursor.h"

struct vm_stream {
	struct cursor cursor;
	/* From version 20 on, each byte of a number is stored plus 1, so that no byte is 0. */
	uint8_t bias;
};

struct vm_stream vm_stream_over(const void *bytes, size_t size_bytes, unsigned version);

/* Reads a number in the UNSIGNED5 coding. On an error, it returns 0 and the cursor has failed. */
uint32_t vm_stream_number(struct vm_stream *stream);

/* The source line of a bytecode index, from a method's line number table. 0 if the table has none. */
uint32_t vm_stream_find_line(struct vm_stream table, uint32_t bytecode_index);

/* One level of inlining at some pc of a compiled method. */
struct vm_scope {
	/* A position in the method's metadata, counted from 1. */
	uint32_t method_index;
	/* -1 at the method's entry. */
	int32_t bytecode_index;
};

/* Decodes the scope at `offset` and its callers, innermost first. Returns 0 if they are damaged or too many. */
size_t vm_stream_read_scopes(struct vm_stream scopes, uint32_t offset, struct vm_scope *chain, size_t limit);

struct vm_field {
	/* A position in the constant pool of the class. */
	uint32_t name_index;
	uint32_t offset;
};

/* Decodes the fields that a class declares, from version 21 on. Returns how many it stored. */
size_t vm_stream_read_fields(struct vm_stream stream, struct vm_field *fields, size_t limit);
