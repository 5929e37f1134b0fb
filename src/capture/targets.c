#include "capture/targets.h"

#include "base/map.h"
#include "capture/bpf/collector.h"
#include "capture/command_lines.h"
#include "capture/cpu_time/process_times.h"
#include "system/cgroup.h"

/* Threads and children are listed repeatedly until no new one appears, but a target may never stop starting them. */
#define ROUND_LIMIT 8

struct id_entry {
	uint32_t key;
};

struct enrollment {
	struct target_follower follower;
	struct processes *table;
	bool is_launch;
	/* The ids that have been enrolled. */
	MAP(struct id_entry) processes;
	MAP(struct id_entry) threads;
};

static struct error *follow_threads(struct enrollment *enrollment, uint32_t pid)
{
	for (ptrdiff_t round = 0, before = -1; round < ROUND_LIMIT && before != arrlen(enrollment->threads); round++) {
		before = arrlen(enrollment->threads);
		AUTO_ARRAY(uint32_t) threads = procfs_threads(pid);
		FOR_EACH(tid, threads) {
			if (map_contains(enrollment->threads, *tid))
				continue;
			map_put_entry(enrollment->threads, (struct id_entry){ *tid });
			TRY(enrollment->follower.follow_thread(enrollment->follower.context, *tid,
			                                       enrollment->is_launch));
		}
	}
	return NULL;
}

static void read_command_line(const struct target_follower *follower, uint32_t pid)
{
	if (follower->command_lines)
		command_lines_add(follower->command_lines, (struct program_start){ .pid = pid }, NULL);
}

static struct error *enroll(struct enrollment *enrollment, uint32_t pid)
{
	map_put_entry(enrollment->processes, (struct id_entry){ pid });
	if (enrollment->follower.collector)
		TRY(collector_add_target(enrollment->follower.collector, pid,
		                         enrollment->is_launch ? TARGET_AWAITS_EXEC : TARGET_FOLLOWED));
	else
		TRY(follow_threads(enrollment, pid));
	process_times_add_target(enrollment->follower.times, pid);
	if (!enrollment->is_launch)
		read_command_line(&enrollment->follower, pid);
	processes_add(enrollment->table, pid, enrollment->is_launch);
	return NULL;
}

static bool is_unfollowed_child(struct enrollment *enrollment, uint32_t pid)
{
	struct collector *collector = enrollment->follower.collector;
	if (pid == (uint32_t)getpid() || map_contains(enrollment->processes, pid) ||
	    (collector && collector_has_target(collector, pid)))
		return false;
	struct process_status status;
	return procfs_status(pid, &status) && !status.is_zombie &&
	       map_contains(enrollment->processes, status.parent_pid);
}

/* Once a process is enrolled, the kernel follows its new children. This finds the children that it had before. */
static struct error *enroll_descendants(struct enrollment *enrollment)
{
	for (ptrdiff_t round = 0, before = 0; round < ROUND_LIMIT && before != arrlen(enrollment->processes); round++) {
		before = arrlen(enrollment->processes);
		AUTO_ARRAY(uint32_t) pids = procfs_processes();
		FOR_EACH(pid, pids)
			if (is_unfollowed_child(enrollment, *pid))
				TRY(enroll(enrollment, *pid));
	}
	return NULL;
}

static struct error *enroll_processes(struct enrollment *enrollment, ARRAY(const uint32_t) pids, bool with_descendants)
{
	FOR_EACH(pid, pids)
		TRY(enroll(enrollment, *pid));
	return with_descendants ? enroll_descendants(enrollment) : NULL;
}

struct error *targets_enroll(const struct capture_options *options, struct target_follower follower,
                             struct processes *processes, ARRAY(const uint32_t) pids, bool is_launch)
{
	if (options->whole_machine || options->cgroup_path) {
		AUTO_ARRAY(uint32_t) members =
			options->whole_machine ? procfs_processes() : cgroup_processes(options->cgroup_path);
		FOR_EACH(pid, members) {
			if (*pid == (uint32_t)getpid())
				continue;
			read_command_line(&follower, *pid);
			processes_add(processes, *pid, false);
		}
		return NULL;
	}
	struct enrollment enrollment = { .follower = follower, .table = processes, .is_launch = is_launch };
	struct error *error = enroll_processes(&enrollment, pids, !is_launch && !options->no_children);
	map_free(enrollment.processes);
	map_free(enrollment.threads);
	return error;
}
