/*
 * Reads Go's function table (pclntab), which the Go runtime uses for its own tracebacks, and which stripping therefore
 * leaves in the binary. It gives function names, lines, inlined calls and frame sizes. Look-ups are thread-safe.
 */
#pragma once

#include "base/array.h"
#include "base/cursor.h"
#include "binary/functions.h"
#include "binary/source_frame.h"

struct go_table;

/* NULL unless the binary has a table in the format of Go 1.16 or later. The binary must outlive the result. */
struct go_table *go_table_open(const struct binary *binary);

/*
 * Opens a table that the caller has already found, or returns NULL if its header is invalid. `text_address` is the
 * address at which Go's code starts. `function_data` is the data that the functions' FUNCDATA offsets refer to; if it
 * is empty, no inlined calls are reported. The bytes of both cursors must outlive the result.
 */
struct go_table *go_table_from_bytes(struct cursor table, uint64_t text_address, struct cursor function_data);

void go_table_free(struct go_table *table);

/* Appends the frames at an ELF address to `*frames`, outermost first. False if the address is not in Go code. */
bool go_table_resolve(const struct go_table *table, uint64_t address, ARRAY(struct source_frame) *frames);

/* Appends every function to `*functions`. The names live as long as the table's bytes. */
void go_table_list(const struct go_table *table, ARRAY(struct function_symbol) *functions);

/* What the table says about the stack frame at one address, for unwinding. */
struct go_frame {
	const char *name;
	/* The ELF address of the function's first instruction. */
	uint64_t entry;
	/* How many bytes the stack pointer is below its value at the function's entry. */
	int32_t sp_delta;
	/* A combination of the GO_FLAG_ values. */
	uint8_t flags;
};

/* The function is the outermost one of its stack, so unwinding ends there. */
#define GO_FLAG_TOP_FRAME 1
/* The function switches the stack pointer to another stack, so `sp_delta` may be wrong. */
#define GO_FLAG_WRITES_SP 2

/* False if the ELF address is not in Go code. */
bool go_table_frame(const struct go_table *table, uint64_t address, struct go_frame *frame);
