/*
 * The interface through which addresses are symbolized. It is implemented for ELF files (elf_symbolizer.h), for the
 * kernel (kernel_symbolizer.h), for perf maps (runtime/perf_map/) and for the frames of languages
 * (runtime/frame_names.h).
 *
 * A symbolizer need not answer at once: a file may block, and a JIT may publish a name later. The caller keeps the
 * queries that have no final answer, and asks again when should_retry() says so. A symbolizer is used by one thread at
 * a time, and its calls may take long.
 */
#pragma once

#include "base/notices.h"
#include "binary/symbols.h"
#include "process/code_file.h"

struct symbol_query {
	/* As in struct location: the ELF address, or the process's own address for JIT code and the kernel. */
	uint64_t address;
	uint32_t generation;
	/* This query already has a provisional answer. */
	bool is_repeat;
};

struct symbol_answer {
	/* Has no frames if nothing is known about the address. Valid only during the call that receives it. */
	struct source_chain chain;
	/* The best kind of symbols that the file has. */
	enum symbol_quality quality;
	/* The address has no name because the file lacks symbols, so the file is listed to the user. */
	bool lacks_symbols;
	/* A better answer may come later, so the query should be asked again. */
	bool is_provisional;
};

/* A batch of queries about one file. */
struct symbol_batch {
	struct code_file *file;
	ARRAY(const struct symbol_query) queries;
	/* These queries will not be asked again, so the symbolizer must not postpone them. */
	bool is_last_chance;
	/* Gets the answer to the query with that index. It may run on another thread, while the caller waits. */
	void (*receive)(void *context, size_t index, const struct symbol_answer *answer);
	void *context;
};

struct symbolizer;

/* resolve() and free() are required. */
struct symbolizer_type {
	/* Answers as many of the queries as it can now, each at most once. */
	void (*resolve)(struct symbolizer *symbolizer, const struct symbol_batch *batch);

	/* Whether the file's queries that have no final answer could get one now. */
	bool (*should_retry)(struct symbolizer *symbolizer, struct code_file *file, bool is_last_chance);

	/*
	 * Some of the file's queries never got a final answer. Adds the reason to `notices`, if there is one to give,
	 * and returns whether the file should be listed as lacking symbols.
	 */
	bool (*give_up)(struct symbolizer *symbolizer, struct code_file *file, struct notices *notices);

	/* Called a few times a second. Drops what is no longer needed, and hands over the notices that have come up. */
	void (*sweep)(struct symbolizer *symbolizer, struct notices *notices);

	void (*free)(struct symbolizer *symbolizer);
};

/* The first member of each implementation's struct. */
struct symbolizer {
	const struct symbolizer_type *type;
};

/* Accepts NULL. */
void symbolizer_free(struct symbolizer *symbolizer);
DEFINE_CLEANUP(struct symbolizer *, symbolizer_free)

/* For a symbolizer that knows only function names: answers the query with that index. `name` must not be NULL. */
void symbol_batch_answer_name(const struct symbol_batch *batch, size_t index, const char *name);
