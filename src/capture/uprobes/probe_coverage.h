/*
 * Decides which processes get a file's probes, and when.
 *
 * The kernel offers two scopes. System-wide probes cover a child from its first instruction, but every process that
 * runs the file pays for them. Per-process probes spare other processes, but a child is covered only once the recorder
 * has heard of it. System-wide probes are used for as long as only targets run the file. They are never used for a
 * file whose text may be moved (text_move_risk.h): there, each process gets its probes when it has started up.
 */
#pragma once

#include "base/map.h"
#include "capture/uprobes/file_probes.h"
#include "capture/uprobes/other_processes.h"
#include "capture/uprobes/probe_targets.h"

/* Starts as all zeros, except for the first five members. What they point to must outlive it. */
struct probe_coverage {
	const struct probe_targets *targets;
	const struct probe_planner *planner;
	const struct text_move_risk *risk;
	struct other_processes *others;
	struct probe_reporter *reporter;

	/*
	 * The caller sets the next three members. `launched_pid` is the child that will run the launched command, or 0.
	 */
	uint32_t launched_pid;
	/* The processes that were targets before the recording began. */
	ARRAY(uint32_t) first_pids;
	/* The first probes have been attached. Any that are attached from now on may have missed events. */
	bool has_started;

	/* Private: the processes that have a file whose plan is not auxiliary. */
	MAP(struct pid_entry) with_main_probes;
};

void probe_coverage_deinit(struct probe_coverage *coverage);

/* Notes that any of the first targets may load the file later. Call it before the recording begins. */
void probe_coverage_expect_file(struct probe_coverage *coverage, struct file_probes *probes);

/* Notes that a target has mapped the file. Once the recording has begun, it also chooses the scope for a new file. */
void probe_coverage_add_mapping(struct probe_coverage *coverage, struct file_probes *probes,
                                const struct file_mapping *mapped);

/* Chooses the scope of a file's probes and attaches them, just before the recording begins. */
void probe_coverage_start_file(struct probe_coverage *coverage, struct file_probes *probes);

/* Gives a target its own probes in the file, if it needs them and if that is safe by now. */
void probe_coverage_cover_process(struct probe_coverage *coverage, struct file_probes *probes,
                                  struct probed_process *process);

/*
 * Call it for each file at each tick, after other_processes_update(). It removes the probes from processes that are not
 * targets, looks for moved text, and attaches the probes that had to wait or have stopped.
 */
void probe_coverage_update_file(struct probe_coverage *coverage, struct file_probes *probes);

/* Looks for moved text in every process that has the file. */
void probe_coverage_inspect_file(struct probe_coverage *coverage, struct file_probes *probes);

void probe_coverage_forget_process(struct probe_coverage *coverage, uint32_t pid);
