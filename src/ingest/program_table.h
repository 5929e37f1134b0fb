/*
 * Remembers the command lines of the targets from one segment to the next, and gives each thread of a catalog the
 * command line of its program. A program is what a process runs from its fork or an exec until the next exec.
 *
 * Programs and threads may be added in any order, because they come from the rings of different CPUs. A thread that was
 * added before its program is corrected. The table is not thread-safe: the sink's lock guards it.
 */
#pragma once

#include "model/catalog.h"

/* Both times are 0 for the program that a process was already running when it became a target. */
struct program_start {
	uint32_t pid;
	/* The `start_time` of the program's main thread. */
	uint64_t start_time;
	/* The time of the fork or the exec. The program's other threads all start later. */
	uint64_t time_ns;
};

struct program_table;

/* A command line that would take the table past `limit_bytes` is dropped and counted. */
struct program_table *program_table_create(size_t limit_bytes);
void program_table_free(struct program_table *table);

size_t program_table_memory_bytes(const struct program_table *table);
uint64_t program_table_dropped_count(const struct program_table *table);

/* Call this once for each new thread of the current catalog. */
void program_table_add_thread(struct program_table *table, struct catalog *catalog, thread_id id);

/* If `command_line` is NULL, the program is unread: its command line is still to be read from /proc. */
void program_table_add(struct program_table *table, struct catalog *catalog, struct program_start start,
                       const char *command_line);

/* Adds a forked child with the command line of its parent's latest program, or as unread if that is not known. */
void program_table_add_child(struct program_table *table, struct catalog *catalog, struct program_start start,
                             uint32_t parent_pid);

/* Returns the unread programs that were added since the last call and may still run. The caller frees the array. */
ARRAY(struct program_start) program_table_take_unread(struct program_table *table);

/*
 * Completes an unread program with what /proc showed at `read_ns`. If the process had started another program by then,
 * the text is not used, or is withdrawn when that program is added.
 */
void program_table_set_read(struct program_table *table, struct catalog *catalog, struct program_start start,
                            const char *command_line, uint64_t read_ns);

/* The pids of all processes in the table. The caller frees the array. */
ARRAY(uint32_t) program_table_pids(const struct program_table *table);

/* Forgets a process that had ended by `time_ns`, unless a later one has its pid. */
void program_table_forget(struct program_table *table, uint32_t pid, uint64_t time_ns);
