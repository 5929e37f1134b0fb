/*
 * The uprobes that one event source has in one file: either one system-wide set, or a set for each target process.
 * This module attaches and removes them, and watches where each process has the file's text. Which processes get
 * probes, and when, is decided in probe_coverage.h.
 */
#pragma once

#include "base/map.h"
#include "capture/uprobes/moved_text.h"
#include "capture/uprobes/probe_remover.h"
#include "capture/uprobes/probe_reporter.h"
#include "capture/uprobes/probed_files.h"
#include "process/processes.h"

/* A target process that has mapped the file, or is expected to. */
struct probed_process {
	/* The pid. */
	uint32_t key;
	/* It has per-process probes, or the attempt to attach them has failed and is not to be repeated. */
	bool is_attached;
	/* The thread through which `links` were attached. */
	uint32_t tid;
	ARRAY(struct probe_link) links;
	/* All zeros while the file is only expected, and after the process has unmapped it. */
	struct text_location text;
	/* When it mapped the file, or 0 if that was before the recorder first looked at the process. */
	uint64_t mapped_ns;
	/* It got the mapping from its parent, by fork. */
	bool is_inherited;
	/* Its memory has had breakpoints: per-process, system-wide or inherited ones. */
	bool has_had_probes;
	/* It has replaced the file's text by an anonymous copy. */
	bool has_moved_text;
	/*
	 * The last inspection found no mapping of the file's text. The file counts as unmapped only after two such
	 * inspections in a row, because code that is being moved is briefly not executable.
	 */
	bool seems_unmapped;
};

/* Starts as all zeros, except for the first four members. What they point to must outlive it. */
struct file_probes {
	const struct probed_file *file;
	const struct uprobe_programs *programs;
	struct probe_reporter *reporter;
	struct probe_remover *remover;

	/* It has been decided whether the probes are system-wide or per-process. */
	bool has_chosen_scope;
	bool is_system_wide;
	ARRAY(struct probe_link) system_wide_links;
	MAP(struct probed_process) processes;
	/*
	 * One of the file's links has been queued for removal. A removal makes the kernel check the file's probes in
	 * every process, which stops a multi-link whose thread has ended (see file_probes_have_lost_thread()).
	 */
	bool has_had_removals;
	/* Counts inspections, so that the processes take turns. */
	size_t inspection_count;
};

/* Returns the entry for a process, which is added if need be. It is valid until a process is added or forgotten. */
struct probed_process *file_probes_add_process(struct file_probes *probes, uint32_t pid);

/* Notes where a process has mapped the file, and adds the process if need be. */
void file_probes_add_mapping(struct file_probes *probes, const struct file_mapping *mapped);

/* Drops the entry for a process, if there is one, and has its probes removed in the background. */
void file_probes_forget_process(struct file_probes *probes, uint32_t pid);

/* Forgets every process, and has the system-wide probes removed in the background too. It frees all that it owns. */
void file_probes_remove_all(struct file_probes *probes);

/* These two attach all of the file's points or none, and report a failure themselves. */
void file_probes_attach_system_wide(struct file_probes *probes);
void file_probes_attach_process(struct file_probes *probes, struct probed_process *process);

/* Removes the system-wide probes, and waits until they are gone. */
void file_probes_detach_system_wide(struct file_probes *probes);

/* Has the probes of a process removed in the background. The process can be given new ones later. */
void file_probes_detach_process(struct file_probes *probes, struct probed_process *process);

/* Has the file's breakpoints removed, in the background, from the processes that only inherited them by fork. */
void file_probes_remove_inherited(struct file_probes *probes);

/* Whether the probes of a live process have stopped, because the thread through which they were attached has ended. */
bool file_probes_have_lost_thread(const struct file_probes *probes, const struct probed_process *process);

/* Removes the probes of a process, waits until they are gone, and attaches new ones through a live thread. */
void file_probes_reattach_process(struct file_probes *probes, struct probed_process *process);

/*
 * Checks that a process still runs the file's text from the file. If the process has moved the text, this takes the
 * breakpoints out of the copy and tells the user. Returns true, once, when the process has unmapped the file.
 */
bool file_probes_inspect_text(struct file_probes *probes, struct probed_process *process);
