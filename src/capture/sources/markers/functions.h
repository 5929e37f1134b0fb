/*
 * Symbolizes the functions that -finstrument-functions reports by address, with the same kind of symbolizer as is used
 * for stacks. Not thread-safe.
 */
#pragma once

#include "ingest/sink.h"
#include "process/processes.h"
#include "symbolize/symbolizer.h"

struct function_names;

/* Takes over `symbolizer`, which must be one for ELF files. Its notices go to `sink`. */
struct function_names *function_names_create(struct symbolizer *symbolizer, struct processes *processes,
                                             struct sink *sink);
void function_names_free(struct function_names *names);

/* A function without a symbol is named `module+0xOFFSET`. The result's strings are valid until the next call. */
struct source_frame function_names_find(struct function_names *names, uint32_t pid, uint64_t address, uint64_t time_ns);
