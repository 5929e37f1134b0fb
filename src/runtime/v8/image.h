/*
 * Finds parts of V8 in its ELF file. This uses only what a stripped file has: exports, unwind tables and the bytes
 * themselves. All addresses are ELF addresses.
 */
#pragma once

#include "binary/range_index.h"
#include "runtime/v8/positions.h"
#include "unwind/instruction.h"

struct v8_image {
	const struct binary *binary;
	/* The builtins are megabytes of code without unwind tables. Padding may add other such ranges. */
	ARRAY(struct range) builtins;
	/* Heap::CollectGarbage(), which every collection that stops JavaScript runs in. It may be empty. */
	struct range collector;
	/* The start of the last function. */
	uint64_t code_end;
	bool has_searched_sizes;
	struct v8_bytecode_sizes bytecode_sizes;
};

/* `binary` must outlive the image. */
void v8_image_init(struct v8_image *image, const struct binary *binary);
void v8_image_deinit(struct v8_image *image);

/* The code at an address among the builtins. Its `at` is NULL for any other address. */
struct code v8_image_builtin_at(const struct v8_image *image, uint64_t address);

/* Whether memory of that size may be a copy of the builtins. */
bool v8_image_has_builtins_of_size(const struct v8_image *image, uint64_t size_bytes);

/* The address of the first builtin, if it begins with these bytes, or else 0. */
uint64_t v8_image_find_first_builtin(const struct v8_image *image, const void *bytes, size_t size_bytes);

/* The first call searches the file. `opcode_count` is 0 if the table was not found. */
struct v8_bytecode_sizes v8_image_bytecode_sizes(struct v8_image *image);
