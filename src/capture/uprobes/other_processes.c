#include "capture/uprobes/other_processes.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "capture/bpf/collector.h"
#include "capture/perf/process_changes.h"
#include "system/cgroup.h"
#include "system/procfs.h"

/* How often to start listening on the CPUs that have come online. */
#define UPDATES_PER_CPU_CHECK 5
/*
 * A suspect that forked or mapped a file more recently than this is left for the next update. It may not be marked as a
 * target yet, or may be about to exec.
 */
#define SUSPECT_MIN_AGE_NS (10 * NS_PER_MS)

/* A process that may have become affected, and has not been examined yet. It stays for one or two updates. */
struct suspect_process {
	/* The pid. */
	uint32_t key;
	/* When it forked or mapped a watched file, or 0 to have it examined at the next update. */
	uint64_t value;
};

struct other_processes {
	struct collector *collector;
	const char *cgroup_path;
	bool whole_machine;
	/* NULL until other_processes_listen() succeeds. */
	struct process_changes *changes;
	unsigned update_count;
	ARRAY(uint64_t) watched_inodes;
	MAP(struct suspect_process) suspects;
	/* The suspects that the last update found not to be targets. */
	MAP(struct pid_entry) affected;
	/* The processes that were in the recorded cgroup at the last update, and those seen there since. */
	MAP(struct pid_entry) members;
	/*
	 * False without a cgroup, and for a threaded one, which lists no processes. No process then counts as having
	 * left.
	 */
	bool lists_members;
};

struct other_processes *other_processes_create(struct collector *collector, const char *cgroup_path, bool whole_machine)
{
	struct other_processes *others = NEW(struct other_processes);
	*others = (struct other_processes){ .collector = collector,
		                            .cgroup_path = cgroup_path,
		                            .whole_machine = whole_machine,
		                            .lists_members = cgroup_path && !cgroup_is_threaded(cgroup_path) };
	return others;
}

void other_processes_free(struct other_processes *others)
{
	if (others->changes)
		process_changes_free(others->changes);
	arrfree(others->watched_inodes);
	map_free(others->affected);
	map_free(others->suspects);
	map_free(others->members);
	free(others);
}

struct error *other_processes_listen(struct other_processes *others)
{
	if (others->changes || others->whole_machine)
		return NULL;
	others->changes = process_changes_create(0);
	struct error *error = process_changes_listen_to_machine(others->changes);
	if (error)
		process_changes_free(TAKE(others->changes));
	return error;
}

void other_processes_watch(struct other_processes *others, uint64_t inode)
{
	arrput(others->watched_inodes, inode);
}

static void add_members(struct other_processes *others)
{
	AUTO_ARRAY(uint32_t) pids = others->cgroup_path ? cgroup_processes(others->cgroup_path) : NULL;
	FOR_EACH(pid, pids)
		map_put_entry(others->members, (struct pid_entry){ *pid });
}

void other_processes_note_target(struct other_processes *others, uint32_t pid)
{
	if (!map_contains(others->members, pid))
		add_members(others);
	/* The process joined the cgroup and left it again between two updates. */
	if (other_processes_has_left_cgroup(others, pid))
		map_put(others->suspects, pid, 0);
}

bool other_processes_has_left_cgroup(const struct other_processes *others, uint32_t pid)
{
	return others->lists_members && !map_contains(others->members, pid);
}

static bool is_target(struct other_processes *others, uint32_t pid)
{
	return others->cgroup_path ? map_contains(others->members, pid) : collector_has_target(others->collector, pid);
}

static bool is_watched(const struct other_processes *others, uint64_t inode)
{
	FOR_EACH(watched, others->watched_inodes)
		if (*watched == inode)
			return true;
	return false;
}

static void apply_change(struct other_processes *others, const struct process_change *change)
{
	if (change->kind == CHANGE_EXEC) {
		map_remove(others->suspects, change->pid);
	} else if (change->kind == CHANGE_MAPPING) {
		if (is_watched(others, change->mapping.inode) && !map_contains(others->suspects, change->pid))
			map_put(others->suspects, change->pid, change->time_ns);
	} else if (change->kind == CHANGE_FORK) {
		/*
		 * A process that the last update found to be affected may have forked and ended before its mappings
		 * were read.
		 */
		uint32_t parent = change->parent_pid;
		if (map_contains(others->suspects, parent) || map_contains(others->affected, parent) ||
		    is_target(others, parent))
			map_put(others->suspects, change->pid, change->time_ns);
	}
}

static void take_changes(struct other_processes *others)
{
	bool has_lost = false;
	ARRAY(const struct process_change) changes = process_changes_take(others->changes);
	FOR_EACH(change, changes) {
		apply_change(others, change);
		has_lost |= change->kind == CHANGE_LOST;
	}
	/* If the kernel has dropped some changes, any process may be affected. */
	AUTO_ARRAY(uint32_t) pids = has_lost ? procfs_processes() : NULL;
	FOR_EACH(pid, pids)
		map_put(others->suspects, *pid, 0);
}

/* Reads the members of the cgroup again. Those that have left it become suspects. */
static void update_members(struct other_processes *others)
{
	MAP(struct pid_entry) former = TAKE(others->members);
	add_members(others);
	FOR_EACH(member, former)
		if (!map_contains(others->members, member->key))
			map_put(others->suspects, member->key, 0);
	map_free(former);
}

struct error *other_processes_update(struct other_processes *others)
{
	uint64_t now_ns = monotonic_ns();
	if (others->changes)
		take_changes(others);
	update_members(others);
	map_free(others->affected);
	for (ptrdiff_t i = arrlen(others->suspects) - 1; i >= 0; i--) {
		uint32_t pid = others->suspects[i].key;
		if (others->suspects[i].value + SUSPECT_MIN_AGE_NS > now_ns)
			continue;
		if (pid != (uint32_t)getpid() && !is_target(others, pid))
			map_put_entry(others->affected, (struct pid_entry){ pid });
		map_remove(others->suspects, pid);
	}
	bool checks_cpus = others->changes && ++others->update_count % UPDATES_PER_CPU_CHECK == 0;
	return checks_cpus ? process_changes_listen_to_machine(others->changes) : NULL;
}

struct mapping_search {
	uint64_t inode;
	const char *name;
	bool is_found;
};

/* Only the inode and the base name are compared: containers that share a file see different devices and directories. */
static void compare_mapping(void *context, const struct kernel_mapping *mapping)
{
	struct mapping_search *search = context;
	search->is_found |= mapping->inode == search->inode &&
	                    strncmp(path_basename(mapping->path), search->name, strlen(search->name)) == 0;
}

static bool uses_file(uint32_t pid, uint64_t inode, const char *path)
{
	struct mapping_search search = { inode, path_basename(path), false };
	/* If the mappings cannot be read for lack of descriptors, the safe answer is that the process uses the file. */
	if (!procfs_visit_mappings(pid, compare_mapping, &search))
		return errno == EMFILE || errno == ENFILE;
	return search.is_found;
}

bool other_processes_use_file(struct other_processes *others, uint64_t inode, const char *path)
{
	if (uses_file((uint32_t)getpid(), inode, path))
		return true;
	AUTO_ARRAY(uint32_t) pids = others->whole_machine ? NULL : procfs_processes();
	add_members(others);
	FOR_EACH(pid, pids)
		if (!is_target(others, *pid) && uses_file(*pid, inode, path))
			return true;
	return false;
}

uint32_t other_processes_find_affected(const struct other_processes *others, uint64_t inode, const char *path)
{
	FOR_EACH(process, others->affected)
		if (uses_file(process->key, inode, path))
			return process->key;
	return 0;
}
