/* Names, lines and inlined calls from the table that Go's runtime uses for tracebacks, which stripping leaves in. */
#pragma once

#include "base/array.h"
#include "base/cursor.h"
#include "binary/functions.h"
#include "binary/source_frame.h"

struct go_table;

/* NULL unless the binary has a table of Go 1.16 or later. It must outlive the result. */
struct go_table *go_table_open(const struct binary *binary);

/*
 * `text_address` is where Go's code starts, and `function_data` what the functions' FUNCDATA offsets count from;
 * without it there are no inlined calls. Both cursors' bytes must outlive the result.
 */
struct go_table *go_table_from_bytes(struct cursor table, uint64_t text_address, struct cursor function_data);

void go_table_free(struct go_table *table);

/* Appends the frames at an address to the array `*frames`, outermost first. False if it is not in Go's code. */
bool go_table_resolve(const struct go_table *table, uint64_t address, ARRAY(struct source_frame) *frames);

/* Appends every function to the array `*functions`. The names live as long as the table's bytes. */
void go_table_list(const struct go_table *table, ARRAY(struct function_symbol) *functions);

/* What Go's runtime knows of a function's frame. */
struct go_frame {
	const char *name;
	uint64_t entry;
	/* How far the function has moved the stack pointer down, at the address that was asked for. */
	int32_t sp_delta;
	uint8_t flags;
};

/* The function is the first of its stack. */
#define GO_FLAG_TOP_FRAME 1
/* It sets the stack pointer to another stack, so `sp_delta` may not hold. */
#define GO_FLAG_WRITES_SP 2

/* False if the address is not in Go's code. Like go_table_resolve(), it is thread-safe. */
bool go_table_frame(const struct go_table *table, uint64_t address, struct go_frame *frame);
