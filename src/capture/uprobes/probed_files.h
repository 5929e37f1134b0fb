/* A cache of the files that an event source's planner has examined, so that each file is planned only once. */
#pragma once

#include "base/map.h"
#include "capture/uprobes/probe_plan.h"
#include "capture/uprobes/text_move_risk.h"
#include "process/code_file.h"

/* A file that has points to probe. It lives as long as the cache, which owns all of its members. */
struct probed_file {
	struct binary *binary;
	char *path;
	int fd;
	uint64_t inode;
	struct probe_plan plan;
	enum text_mover mover;
	/*
	 * A reference to the process table's entry for the file. The cache's user sets it when a target maps the file.
	 */
	struct code_file *code;
};

/* Starts as all zeros, except for the first three members. */
struct probed_files {
	const struct probe_planner *planner;
	/*
	 * Each file that has nothing to probe is passed to text_move_risk_add_file() with this, since it may be a
	 * library that moves the text of other files.
	 */
	struct text_move_risk *risk;
	/* While this is set, the binary of each planned file is added to `binaries`, whether it has points or not. */
	bool keeps_binaries;
	ARRAY(struct binary *) binaries;
	/* These two are private. */
	ARRAY(struct probed_file *) with_points;
	MAP(struct planned_file) planned;
};

void probed_files_deinit(struct probed_files *files);

/*
 * Finds a file in the cache, or has the planner examine it. `*fd` is a descriptor for the file; if the cache takes it
 * over, it becomes -1. `*out` is NULL if the file has nothing to probe. It may be set even if an error is returned.
 */
struct error *probed_files_find_or_plan(struct probed_files *files, const struct located_binary *located, int *fd,
                                        struct probed_file **out);

/* Empties `binaries`, so that files with nothing to probe need not stay in memory. */
void probed_files_drop_binaries(struct probed_files *files);
