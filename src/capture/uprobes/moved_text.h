/* Finds probed code that a process has replaced by an anonymous copy, and takes the breakpoints out of the copy. */
#pragma once

#include "capture/uprobes/attach.h"

/* Where a process has a file's code. */
struct text_location {
	/* Of the mapping, which is kept up to date as the process splits it. */
	uint64_t start;
	uint64_t end;
	uint64_t bias;
	uint64_t inode;
};

enum text_state {
	/* Also if that cannot be found out now. */
	TEXT_IN_FILE,
	/* The process has ended, unloaded the file, or replaced its program. */
	TEXT_UNMAPPED,
	/* Some of the points lie in a copy. */
	TEXT_MOVED,
};

/* It takes one look-up in /proc for as long as the mapping stays as it is. */
enum text_state moved_text_find(uint32_t pid, const struct probe_batch *batch, struct text_location *location);

/* Puts the file's instruction back at each point of the copy that has a breakpoint. */
struct error *moved_text_repair(uint32_t pid, const struct probe_batch *batch, const struct text_location *location);
