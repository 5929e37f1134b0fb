/*
 * Compares the growth of each target's memory with the allocations that --alloc has seen there, and tells the user when
 * most of the growth is unexplained. That reveals an allocator which no name gives away.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct memory_growth;
struct sink;

struct memory_growth *memory_growth_create(struct sink *sink, uint64_t interval_bytes);
void memory_growth_free(struct memory_growth *growth);

/* Any thread may call these two. They count a sampled block, and the peak of a process that is exiting. */
void memory_growth_count_block(struct memory_growth *growth, uint32_t pid, uint64_t size_bytes, bool is_freed);
void memory_growth_note_exit(struct memory_growth *growth, uint32_t pid, const char *name, uint64_t peak_bytes);

/* The rest are for the main thread. */

/* Starts to watch the child that has yet to exec the launched command. */
void memory_growth_add_launch(struct memory_growth *growth, uint32_t pid);

/* Notes that a process has mapped a program or a library of that size, and starts to watch the process if need be. */
void memory_growth_add_file(struct memory_growth *growth, uint32_t pid, uint64_t size_bytes);

/* Call it ten times a second. */
void memory_growth_tick(struct memory_growth *growth);

/* Judges one process and forgets it, or judges all. Every record of the process must have been handled. */
void memory_growth_process_gone(struct memory_growth *growth, uint32_t pid);
void memory_growth_stop(struct memory_growth *growth);
