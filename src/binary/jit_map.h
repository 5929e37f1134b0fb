/*
 * The names that a JIT compiler writes to /tmp/perf-PID.map, as lines of `START SIZE NAME`. The file is read as it
 * grows. Its lines carry no time, so a sample notes at once which line was the latest for its address; the name can
 * then be fetched at leisure. Thread-safe.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/target_root.h"

struct jit_map;

/*
 * Opens nothing yet: the file need not exist. `inner_pid` is the process's id in its own namespace. A file that was
 * last written before `started_unix_ns` (0 if unknown) is an earlier process's. Keeps a reference to `root`.
 */
struct jit_map *jit_map_create(struct target_root *root, uint32_t inner_pid, uint64_t started_unix_ns);
void jit_map_free(struct jit_map *map);
DEFINE_CLEANUP(struct jit_map *, jit_map_free)

/* Before its first use: it stops growing once all maps of this program together take that much memory. */
void jit_map_limit_memory(struct jit_map *map, size_t total_bytes);

/*
 * Which code is at `address` now, as a number for a location's `variant`. Reads a bounded piece of the file, if it was
 * last looked at before `time_ns`, the sample's time.
 */
uint32_t jit_map_generation(struct jit_map *map, uint64_t address, uint64_t time_ns);

/* Reads all that has been written so far. Returns the number of names that are known, which only grows. */
size_t jit_map_update(struct jit_map *map);

/* After an update, when there is no more time to wait for it: takes a last line that has no newline as it is. */
void jit_map_take_last_line(struct jit_map *map);

/* A new string, or NULL if no line names that code yet: the JVM, for one, writes its map only when it ends. */
char *jit_map_name(struct jit_map *map, uint64_t address, uint32_t generation);

/* Why the file was refused or not read to its end, as a new string; NULL if there is nothing to say. */
char *jit_map_problem(struct jit_map *map);
