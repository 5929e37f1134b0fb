/* The options that decide which processes get uprobes, and which files are probed before those processes load them. */
#pragma once

#include "capture/options.h"

/* Each member is that of the same name in struct capture_options. */
struct probe_targets {
	const char *cgroup_path;
	bool whole_machine;
	bool no_children;
	const char *const *command;
	ARRAY(const char *) probe_files;
};

static inline struct probe_targets probe_targets_of(const struct capture_options *options)
{
	return (struct probe_targets){ .cgroup_path = options->cgroup_path,
		                       .whole_machine = options->whole_machine,
		                       .no_children = options->no_children,
		                       .command = options->command,
		                       .probe_files = options->probe_files };
}
