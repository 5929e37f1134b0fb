/*
 * Collects the command lines of the targets for the sink. BPF reports those of the programs that start while spperf is
 * attached. All others are read from /proc, on background threads, because that read waits for as long as another
 * thread holds the lock on the process's mappings.
 */
#pragma once

#include "base/error.h"
#include "ingest/program_table.h"

struct command_lines;
struct sink;

/* Makes the sink keep command lines. Free the result before the sink. */
struct command_lines *command_lines_create(struct sink *sink);
void command_lines_free(struct command_lines *lines);

/* Starts the thread that reads from /proc. */
struct error *command_lines_start(struct command_lines *lines);

/* Any thread may call the next two functions, without holding the sink's lock. */

/* Adds a program. If `command_line` is NULL, it is read from /proc in the background. */
void command_lines_add(struct command_lines *lines, struct program_start start, const char *command_line);

/* Adds a forked child, which has the command line of its parent. */
void command_lines_add_child(struct command_lines *lines, struct program_start start, uint32_t parent_pid);

/* The functions below are for the main thread only. */

/* Call this several times a second. All events from before `handled_ns` have been handled. */
void command_lines_tick(struct command_lines *lines, uint64_t handled_ns);

/* The process had ended by the `handled_ns` of the last tick. */
void command_lines_forget(struct command_lines *lines, uint32_t pid);

/* Waits briefly for the reads that are under way, and reports the command lines that are missing. */
void command_lines_stop(struct command_lines *lines);
