/*
 * Stores the results of symbolization in a catalog. This happens while recording, and again while reading if
 * --debug-dir offers better debug files.
 */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "model/catalog.h"
#include "symbolize/symbolizer.h"

/* Adds the frames of a function and of the calls that are inlined into it. Returns the innermost frame. */
frame_id locations_add_chain(struct catalog *catalog, module_id module, struct source_chain chain);

/* Gives the location the frames of the answer, and records how good its module's symbols are. */
void location_store_answer(struct catalog *catalog, location_id id, const struct symbol_answer *answer);

/* Fails if one of the values of --debug-dir is not a readable directory. */
struct error *debug_directories_check(const char *const *directories, size_t count);

/*
 * Symbolizes each module again for which one of the directories has a file with the same build id, and with symbols
 * that are at least as good. Fails if a directory cannot be read. Messages for the user are added to `notices`.
 */
struct error *locations_symbolize_again(struct catalog *catalog, const char *const *directories, size_t count,
                                        struct notices *notices);
