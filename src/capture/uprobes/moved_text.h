/*
 * Detects that a process has replaced probed code by an anonymous copy, as programs do to get huge pages, and takes
 * the breakpoints out of that copy. The kernel does not recognize a copied breakpoint, and kills the process at it.
 */
#pragma once

#include "capture/uprobes/attach.h"

/* Where a process has mapped a file's code. */
struct text_location {
	/* The bounds of the mapping. moved_text_find() updates them if the process splits the mapping. */
	uint64_t start;
	uint64_t end;
	/* An ELF address plus this is the address in the process. */
	uint64_t bias;
	uint64_t inode;
};

enum text_state {
	/* The code is still mapped from the file, or its state cannot be found out at the moment. */
	TEXT_IN_FILE,
	/* The process has ended, has unloaded the file, or has replaced its program. */
	TEXT_UNMAPPED,
	/* Some of the batch's points lie in an anonymous copy. */
	TEXT_MOVED,
};

/* Finds the state of the code around the batch's points. While the mapping is unchanged, that takes one lstat(). */
enum text_state moved_text_find(uint32_t pid, const struct probe_batch *batch, struct text_location *location);

/* Restores the file's instruction at each of the batch's points where the anonymous copy has a breakpoint. */
struct error *moved_text_repair(uint32_t pid, const struct probe_batch *batch, const struct text_location *location);
