#include "capture/uprobes/probe_coverage.h"

#include "capture/uprobes/expected_files.h"

/* How many processes of each file are checked for moved text in one tick. If there are more, they take turns. */
#define INSPECTIONS_PER_TICK 64

void probe_coverage_deinit(struct probe_coverage *coverage)
{
	arrfree(coverage->first_pids);
	map_free(coverage->with_main_probes);
}

static bool may_be_moved(const struct probe_coverage *coverage, const struct file_probes *probes)
{
	return text_may_move(coverage->risk, probes->file->mover);
}

/* Whether the process may still copy the file's text, and any breakpoints with it. */
static bool must_wait(const struct probe_coverage *coverage, const struct file_probes *probes,
                      const struct probed_process *process)
{
	uint32_t pid = process->key;
	enum text_mover mover = probes->file->mover;
	if (!process->text.end) {
		bool is_waiting_command = pid == coverage->launched_pid && !coverage->has_started;
		return is_waiting_command ? text_may_move_in_command(coverage->risk, mover)
		                          : may_be_moved(coverage, probes);
	}
	/* A forked child may be about to exec the same file with other arguments, and its probes would survive that. */
	bool may_move = process->is_inherited ? may_be_moved(coverage, probes)
	                                      : text_may_move_in_process(coverage->risk, mover, pid);
	return may_move && !process->has_moved_text && !is_past_start_up(pid, process->mapped_ns);
}

static void report_delay(struct probe_coverage *coverage, const struct probed_file *file)
{
	if (!file->plan.is_auxiliary)
		probe_report_loss(
			coverage->reporter,
			"the code of %s may be moved to huge pages at start-up, and a probe in it would then "
			"kill the process; so it is probed only after a second, and what it did until then is "
			"missing",
			file->path);
}

static bool needs_own_probes(const struct probe_coverage *coverage, const struct file_probes *probes,
                             const struct probed_process *process)
{
	if (process->is_attached || probes->is_system_wide || !probes->has_chosen_scope)
		return false;
	if (probes->file->plan.is_auxiliary && !map_contains(coverage->with_main_probes, process->key))
		return false;
	return !other_processes_has_left_cgroup(coverage->others, process->key);
}

void probe_coverage_cover_process(struct probe_coverage *coverage, struct file_probes *probes,
                                  struct probed_process *process)
{
	const struct probed_file *file = probes->file;
	if (!needs_own_probes(coverage, probes, process))
		return;
	if (must_wait(coverage, probes, process)) {
		/*
		 * A launched command may end before the recorder hears of its mappings, so its delay is reported in
		 * advance. The exception is Node.js behind a wrapper, which most often turns out not to move its text.
		 */
		bool is_delay_certain = file->mover != MOVES_TEXT_ON_REQUEST || coverage->risk->command_requests.node;
		if (process->text.end || (process->key == coverage->launched_pid && is_delay_certain))
			report_delay(coverage, file);
		return;
	}
	file_probes_attach_process(probes, process);
	if (!coverage->has_started)
		return;
	/* A busy recorder may first hear of a process after its start-up, and has then not reported the delay yet. */
	if (file->mover == MAY_MOVE_TEXT)
		report_delay(coverage, file);
	if (!file->plan.is_auxiliary)
		probe_report_loss(coverage->reporter,
		                  "a new process or library is probed some milliseconds after its start, and what it "
		                  "did until then is missing");
}

/* Whether per-process probes miss nothing: the file is the program of every target, and it cannot start a process. */
static bool is_only_program(const struct probe_coverage *coverage, const struct file_probes *probes)
{
	const struct probe_targets *targets = coverage->targets;
	if (coverage->has_started || targets->cgroup_path || targets->whole_machine)
		return false;
	FOR_EACH(pid, coverage->first_pids) {
		const struct probed_process *process = map_find(probes->processes, *pid);
		bool is_command =
			*pid == coverage->launched_pid && is_command_program(targets->command, probes->file->path);
		if (!is_command && !(process && process->text.end))
			return false;
	}
	return is_single_process_program(probes->file->binary);
}

static bool should_be_system_wide(struct probe_coverage *coverage, const struct file_probes *probes)
{
	const struct probed_file *file = probes->file;
	if (file->plan.scope == PROBE_PER_PROCESS || coverage->targets->no_children || may_be_moved(coverage, probes) ||
	    is_only_program(coverage, probes))
		return false;
	/* Listen for new processes before searching the existing ones, so that none can start unseen in between. */
	struct error *error = other_processes_listen(coverage->others);
	bool is_listening = !error;
	error_free(error);
	return is_listening && !other_processes_use_file(coverage->others, file->inode, file->path);
}

static void choose_scope(struct probe_coverage *coverage, struct file_probes *probes)
{
	probes->has_chosen_scope = true;
	if (!should_be_system_wide(coverage, probes))
		return;
	other_processes_watch(coverage->others, probes->file->inode);
	file_probes_attach_system_wide(probes);
	if (coverage->has_started)
		probe_report_loss(coverage->reporter,
		                  "%s was probed a moment after it was loaded, so the start of its work may be missing "
		                  "(name it with --probe-file)",
		                  probes->file->path);
}

static void note_main_probes(struct probe_coverage *coverage, const struct file_probes *probes, uint32_t pid)
{
	if (!probes->file->plan.is_auxiliary)
		map_put_entry(coverage->with_main_probes, (struct pid_entry){ pid });
}

void probe_coverage_expect_file(struct probe_coverage *coverage, struct file_probes *probes)
{
	FOR_EACH(pid, coverage->first_pids) {
		note_main_probes(coverage, probes, *pid);
		file_probes_add_process(probes, *pid);
	}
}

void probe_coverage_add_mapping(struct probe_coverage *coverage, struct file_probes *probes,
                                const struct file_mapping *mapped)
{
	note_main_probes(coverage, probes, mapped->origin.pid);
	file_probes_add_mapping(probes, mapped);
	other_processes_note_target(coverage->others, mapped->origin.pid);
	if (coverage->has_started && !probes->has_chosen_scope)
		choose_scope(coverage, probes);
}

static void inspect_text(const struct probe_coverage *coverage, struct file_probes *probes,
                         struct probed_process *process)
{
	/* If the process maps the file again, it goes through another start-up, in which probes are unsafe. */
	if (file_probes_inspect_text(probes, process) && may_be_moved(coverage, probes))
		file_probes_detach_process(probes, process);
}

void probe_coverage_inspect_file(struct probe_coverage *coverage, struct file_probes *probes)
{
	FOR_EACH(process, probes->processes)
		inspect_text(coverage, probes, process);
}

void probe_coverage_start_file(struct probe_coverage *coverage, struct file_probes *probes)
{
	probe_coverage_inspect_file(coverage, probes);
	choose_scope(coverage, probes);
	FOR_EACH(process, probes->processes)
		probe_coverage_cover_process(coverage, probes, process);
}

static void set_paused(const struct probe_coverage *coverage, uint32_t pid, bool is_paused)
{
	if (coverage->planner->set_paused)
		coverage->planner->set_paused(coverage->planner->context, pid, is_paused);
}

static void reattach_process(struct probe_coverage *coverage, struct file_probes *probes,
                             struct probed_process *process)
{
	set_paused(coverage, process->key, true);
	file_probes_reattach_process(probes, process);
	set_paused(coverage, process->key, false);
	if (!probes->file->plan.is_auxiliary)
		probe_report_loss(
			coverage->reporter,
			"the first thread of process %u ended, and its probes were off for some tenths of a second",
			process->key);
}

/* Replaces system-wide probes by per-process ones. The old ones must be gone first, or each hit would count twice. */
static void confine_to_targets(struct probe_coverage *coverage, struct file_probes *probes, const char *reason)
{
	set_paused(coverage, 0, true);
	file_probes_detach_system_wide(probes);
	FOR_EACH(process, probes->processes)
		if (!other_processes_has_left_cgroup(coverage->others, process->key) &&
		    !must_wait(coverage, probes, process))
			file_probes_attach_process(probes, process);
	set_paused(coverage, 0, false);
	probe_report_loss(coverage->reporter,
	                  "%s, so the probes of %s were confined to the targets, and were off for a moment", reason,
	                  probes->file->path);
}

static void spare_other_processes(struct probe_coverage *coverage, struct file_probes *probes)
{
	uint32_t other_pid = other_processes_find_affected(coverage->others, probes->file->inode, probes->file->path);
	if (probes->is_system_wide && other_pid) {
		AUTO_FREE char *reason = format_string("process %u is not recorded and runs the same file", other_pid);
		confine_to_targets(coverage, probes, reason);
	} else if (probes->is_system_wide && may_be_moved(coverage, probes)) {
		confine_to_targets(coverage, probes, "a library that may move code to huge pages was loaded");
	} else if (other_pid && arrlen(probes->processes)) {
		file_probes_remove_inherited(probes);
	}
}

void probe_coverage_update_file(struct probe_coverage *coverage, struct file_probes *probes)
{
	spare_other_processes(coverage, probes);
	size_t count = arrlenu(probes->processes);
	for (size_t i = 0; i < MIN(count, INSPECTIONS_PER_TICK); i++)
		inspect_text(coverage, probes, &probes->processes[probes->inspection_count++ % count]);
	FOR_EACH(process, probes->processes) {
		if (other_processes_has_left_cgroup(coverage->others, process->key))
			file_probes_detach_process(probes, process);
		if (file_probes_have_lost_thread(probes, process))
			reattach_process(coverage, probes, process);
		probe_coverage_cover_process(coverage, probes, process);
	}
}

void probe_coverage_forget_process(struct probe_coverage *coverage, uint32_t pid)
{
	map_remove(coverage->with_main_probes, pid);
}
