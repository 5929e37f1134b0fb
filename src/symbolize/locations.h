/* Gives locations their frames: while recording, and again when reading with better debug files. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "binary/symbols.h"
#include "model/catalog.h"

/* Returns the innermost frame. */
frame_id naming_add_chain(struct catalog *catalog, module_id module, struct source_chain chain);

/* A frame with only a name. A kernel module's get `_[k]`. */
frame_id naming_add_name(struct catalog *catalog, module_id module, const char *name);

/* `module+0xOFFSET`, for code that nothing is known of. In the kernel, whose addresses are secret, `[unknown]_[k]`. */
frame_id naming_add_unknown(struct catalog *catalog, module_id module, uint64_t address);

enum module_symbols naming_module_symbols(enum symbol_quality quality);

/* Fails if one of --debug-dir's values is no directory that can be read. */
struct error *debug_directories_check(const char *const *directories, size_t count);

/*
 * Symbolizes again each module for which one of the directories has a better file with the same build id. Fails if
 * one of them is no directory. Appends what the user should be told to `*notices`, an array for strings_free().
 */
struct error *locations_symbolize_again(struct catalog *catalog, const char *const *directories, size_t count,
                                        ARRAY(char *) *notices);
