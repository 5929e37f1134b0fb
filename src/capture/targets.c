#include "capture/targets.h"

#include "base/map.h"
#include "capture/bpf/collector.h"
#include "capture/perf/process_changes.h"
#include "process/processes.h"
#include "system/cgroup.h"

/* A target that starts threads without pause would otherwise be chased for ever. */
#define ROUND_LIMIT 8

struct id_entry {
	uint32_t key;
};

struct enrollment {
	const struct capture_parts *parts;
	const struct thread_follower *follower;
	bool is_launch;
	/* Sets. */
	MAP(struct id_entry) processes;
	MAP(struct id_entry) threads;
};

/* False if it was there already. */
static bool add_id(MAP(struct id_entry) *set, uint32_t id)
{
	ptrdiff_t before = arrlen(*set);
	struct id_entry entry = { id };
	map_put_entry(*set, entry);
	return arrlen(*set) > before;
}

static struct error *follow_threads(struct enrollment *enrollment, uint32_t pid)
{
	for (ptrdiff_t round = 0, before = -1; round < ROUND_LIMIT && before != arrlen(enrollment->threads); round++) {
		before = arrlen(enrollment->threads);
		AUTO_ARRAY(uint32_t) threads = procfs_threads(pid);
		FOR_EACH(tid, threads) {
			if (!add_id(&enrollment->threads, *tid))
				continue;
			TRY(processes_listen_to_thread(enrollment->parts->processes, *tid, enrollment->is_launch));
			TRY(enrollment->follower->follow(enrollment->follower->context, *tid, enrollment->is_launch));
		}
	}
	return NULL;
}

static struct error *enroll(struct enrollment *enrollment, uint32_t pid)
{
	const struct capture_parts *parts = enrollment->parts;
	add_id(&enrollment->processes, pid);
	if (parts->collector)
		TRY(collector_add_target(parts->collector, pid,
		                         enrollment->is_launch ? TARGET_AWAITS_EXEC : TARGET_FOLLOWED));
	else
		TRY(follow_threads(enrollment, pid));
	processes_add(parts->processes, pid, enrollment->is_launch);
	return NULL;
}

static bool is_unfollowed_child(struct enrollment *enrollment, uint32_t pid)
{
	struct collector *collector = enrollment->parts->collector;
	if (pid == (uint32_t)getpid() || map_contains(enrollment->processes, pid) ||
	    (collector && collector_has_target(collector, pid)))
		return false;
	struct process_status status;
	return procfs_status(pid, &status) && !status.is_zombie &&
	       map_contains(enrollment->processes, status.parent_pid);
}

/* Once a process is enrolled, the kernel follows its new children: only those born before that need finding. */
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

static struct error *enroll_processes(struct enrollment *enrollment, ARRAY(const uint32_t) pids)
{
	FOR_EACH(pid, pids)
		TRY(enroll(enrollment, *pid));
	return enrollment->is_launch || enrollment->parts->options->no_children ? NULL : enroll_descendants(enrollment);
}

struct error *targets_enroll(const struct capture_parts *parts, const struct thread_follower *follower,
                             ARRAY(const uint32_t) pids, bool is_launch)
{
	const struct capture_options *options = parts->options;
	if (options->whole_machine || options->cgroup_path) {
		if (!parts->collector)
			TRY(processes_listen_to_thread(parts->processes, EVERY_THREAD, false));
		AUTO_ARRAY(uint32_t) members =
			options->whole_machine ? procfs_processes() : cgroup_processes(options->cgroup_path);
		FOR_EACH(pid, members)
			if (*pid != (uint32_t)getpid())
				processes_add(parts->processes, *pid, false);
		return NULL;
	}
	struct enrollment enrollment = { .parts = parts, .follower = follower, .is_launch = is_launch };
	struct error *error = enroll_processes(&enrollment, pids);
	map_free(enrollment.processes);
	map_free(enrollment.threads);
	return error;
}
