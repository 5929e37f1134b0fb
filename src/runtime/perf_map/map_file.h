/*
 * Reads /tmp/perf-PID.map, in which a JIT compiler names its code with lines of `START SIZE NAME`. The file is read as
 * it grows. Its lines carry no time, and addresses are reused. So each sample notes at once which line is the latest
 * for its address (its generation), and the name is fetched later. Thread-safe.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/target_root.h"
#include "process/jit_code.h"

struct perf_map;

/* A generation takes at most this many bits. */
#define PERF_MAP_GENERATION_BITS 23

/*
 * Opens nothing yet, so the file need not exist. `inner_pid` is the process's id in its own pid namespace. A file that
 * was last written before `started_unix_ns` (0 if unknown) was left by an earlier process, and is ignored. The map
 * keeps a reference to `root`.
 */
struct perf_map *perf_map_create(struct target_root *root, uint32_t inner_pid, uint64_t started_unix_ns);
void perf_map_free(struct perf_map *map);
DEFINE_CLEANUP(struct perf_map *, perf_map_free)

/* Makes the map stop reading once all maps of the recorder together take `total_bytes`. Call it before any look-up. */
void perf_map_limit_memory(struct perf_map *map, size_t total_bytes);

/*
 * Makes the map ignore what other programs with the same pid write, and follow the process to another user or root
 * directory. `jit` must outlive the map. Call it before any look-up.
 */
void perf_map_follow(struct perf_map *map, const struct jit_code *jit);

/*
 * Returns a number that identifies the code which is at `address` now. If the file was last read before `time_ns`, the
 * time of the sample, this first reads up to 256 KiB more of it.
 */
uint32_t perf_map_generation(struct perf_map *map, uint64_t address, uint64_t time_ns);

/* Reads all that has been written so far. Returns the number of names that are known, which never shrinks. */
size_t perf_map_update(struct perf_map *map);

/*
 * Parses the file's last line even though it has no newline yet. Call it after perf_map_update(), when the names are
 * needed now and no later update will be in time.
 */
void perf_map_take_last_line(struct perf_map *map);

/*
 * Returns the name of the code as a new string, or NULL if no line names it yet. The JVM, for example, writes its map
 * only when it exits.
 */
char *perf_map_name(struct perf_map *map, uint64_t address, uint32_t generation);

/* How much of a map had been written at some moment: at least `certain_bytes`, and at most `possible_bytes`. */
struct perf_map_mark {
	uint64_t certain_bytes;
	uint64_t possible_bytes;
};

/* Marks a moment in the past, in nanoseconds since 1970. The sooner this is called, the more exact is the mark. */
struct perf_map_mark perf_map_mark(struct perf_map *map, uint64_t unix_ns);

/*
 * Returns the name that the address had at the mark, as a new string, or NULL. If the mark is too inexact to choose
 * between two names, this returns NULL and sets `*is_ambiguous`. Call perf_map_update() first.
 */
char *perf_map_name_at(struct perf_map *map, uint64_t address, struct perf_map_mark mark, bool *is_ambiguous);

/* Says why the file was refused or not read to its end, as a new string. Returns NULL if there was no problem. */
char *perf_map_problem(struct perf_map *map);
