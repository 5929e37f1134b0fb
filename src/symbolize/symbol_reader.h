/*
 * Reads the symbols of binaries on a thread of its own, and keeps them within their share of memory. If a file blocks
 * that thread, it is left behind, and another takes over the other files. A reader belongs to one calling thread.
 */
#pragma once

#include "base/array.h"
#include "capture/options.h"
#include "process/code_file.h"

struct symbol_reader;

/* The options must outlive it. */
struct symbol_reader *symbol_reader_create(const struct capture_options *options);
void symbol_reader_free(struct symbol_reader *reader);

/* Gets the result for the address with that index. It may be called on another thread, while the caller waits. */
typedef void (*symbol_receiver)(void *context, size_t index, struct source_chain chain, enum symbol_quality quality);

/* Resolves an array of addresses in a file that has a binary. Returns how many: fewer than all if the file blocks. */
size_t symbol_reader_resolve(struct symbol_reader *reader, struct code_file *file, ARRAY(const uint64_t) addresses,
                             symbol_receiver receive, void *context);

/* Whether the file's symbols were dropped so lately that it is better to collect more addresses first. */
bool symbol_reader_is_resting(const struct code_file *file);

/* Drops the symbols of files that are no longer in use. Returns what the user should be told, for strings_free(). */
ARRAY(char *) symbol_reader_sweep(struct symbol_reader *reader);
