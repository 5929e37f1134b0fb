/* The files that a source's planner has been asked about, so that it is asked once for each. */
#pragma once

#include "base/map.h"
#include "binary/elf/probe_hazards.h"
#include "capture/uprobes/probe_set.h"

/* A file that has points to probe. */
struct probed_file {
	struct binary *binary;
	char *path;
	int fd;
	uint64_t inode;
	struct probe_plan plan;
	enum text_mover mover;
	/* NULL until a target has mapped it. */
	struct code_file *code;

	/* The rest is the probe set's. */
	bool has_chosen_reach;
	bool is_probed_everywhere;
	/* An array: the probes in every process. */
	struct probe_link *links;
	/* Whether some of its probes have been removed, for which the kernel reviews those of all processes. */
	bool has_had_removals;
	/* By pid. */
	MAP(struct attachment) attachments;
	/* The index of the attachment whose text is looked at next. */
	size_t next_inspected;
};

/* Starts as all zeros, but for the planner. */
struct probed_files {
	struct probe_planner planner;
	/* An array. */
	ARRAY(struct probed_file *) all;
	/* An array of the binaries that were planned while `keeps_binaries` was set. */
	ARRAY(struct binary *) binaries;
	bool keeps_binaries;
	/* One of them is a library that seems to move the text of other files. */
	bool has_remapping_library;
	/* Private. */
	MAP(struct planned_file) planned;
};

void probed_files_deinit(struct probed_files *files);

/* May take the descriptor. `*out` is NULL if the file has nothing to probe. It may be set even with an error. */
struct error *probed_files_find_or_plan(struct probed_files *files, const struct located_binary *located, int *fd,
                                        struct probed_file **out);

void probed_files_drop_binaries(struct probed_files *files);
