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

#define UPDATES_PER_CPU_CHECK 5
/* A younger process may not be marked as a target yet, or be about to exec. It waits for the next update. */
#define LEAST_AGE_NS (10 * NS_PER_MS)

struct pid_entry {
	uint32_t key;
};

struct other_processes {
	const struct capture_parts *parts;
	/* NULL until it listens. */
	struct changes *changes;
	unsigned update_count;
	/* An array. */
	ARRAY(uint64_t) watched_inodes;
	/* Those that the last update found. */
	MAP(struct pid_entry) newcomers;
	/* The processes that may have got probes, and when. Each stays for one or two updates. */
	struct {
		uint32_t key;
		uint64_t value;
	} * candidates;
	/* The processes in the recorded cgroup at the last update, and those met there since. */
	MAP(struct pid_entry) members;
	/* False without a cgroup, and for a threaded one: then nobody is known to have left. */
	bool lists_members;
};

struct other_processes *other_processes_create(const struct capture_parts *parts)
{
	struct other_processes *others = NEW(struct other_processes);
	others->parts = parts;
	others->lists_members = parts->options->cgroup_path && !cgroup_is_threaded(parts->options->cgroup_path);
	return others;
}

void other_processes_free(struct other_processes *others)
{
	if (others->changes)
		changes_free(others->changes);
	arrfree(others->watched_inodes);
	map_free(others->newcomers);
	map_free(others->candidates);
	map_free(others->members);
	free(others);
}

struct error *other_processes_listen(struct other_processes *others)
{
	if (others->changes || others->parts->options->whole_machine)
		return NULL;
	others->changes = changes_create(0);
	struct error *error = changes_listen(others->changes);
	if (error)
		changes_free(TAKE(others->changes));
	return error;
}

void other_processes_watch(struct other_processes *others, uint64_t inode)
{
	arrput(others->watched_inodes, inode);
}

static void add_members(struct other_processes *others)
{
	const char *path = others->parts->options->cgroup_path;
	AUTO_ARRAY(uint32_t) pids = path ? cgroup_processes(path) : NULL;
	FOR_EACH(pid, pids)
		map_put_entry(others->members, (struct pid_entry){ *pid });
}

void other_processes_meet(struct other_processes *others, uint32_t pid)
{
	if (!map_contains(others->members, pid))
		add_members(others);
	/* It came and went between two updates. */
	if (other_processes_has_left(others, pid))
		map_put(others->candidates, pid, 0);
}

bool other_processes_has_left(struct other_processes *others, uint32_t pid)
{
	return others->lists_members && !map_contains(others->members, pid);
}

static bool is_target(struct other_processes *others, uint32_t pid)
{
	const struct capture_parts *parts = others->parts;
	return parts->options->cgroup_path ? map_contains(others->members, pid)
	                                   : collector_has_target(parts->collector, pid);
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
		map_remove(others->candidates, change->pid);
	} else if (change->kind == CHANGE_MAPPING) {
		if (is_watched(others, change->mapping.inode) && !map_contains(others->candidates, change->pid))
			map_put(others->candidates, change->pid, change->time_ns);
	} else if (change->kind == CHANGE_FORK) {
		/* A newcomer of the last update may have forked and ended before its mappings were looked at. */
		uint32_t parent = change->parent_pid;
		if (map_contains(others->candidates, parent) || map_contains(others->newcomers, parent) ||
		    is_target(others, parent))
			map_put(others->candidates, change->pid, change->time_ns);
	}
}

static void take_changes(struct other_processes *others)
{
	bool has_lost = false;
	ARRAY(const struct process_change) changes = changes_take(others->changes);
	FOR_EACH(change, changes) {
		apply_change(others, change);
		has_lost |= change->kind == CHANGE_LOST;
	}
	AUTO_ARRAY(uint32_t) pids = has_lost ? procfs_processes() : NULL;
	FOR_EACH(pid, pids)
		map_put(others->candidates, *pid, 0);
}

static void renew_members(struct other_processes *others)
{
	MAP(struct pid_entry) former = TAKE(others->members);
	add_members(others);
	for (ptrdiff_t i = 0; i < arrlen(former); i++)
		if (!map_contains(others->members, former[i].key))
			map_put(others->candidates, former[i].key, 0);
	map_free(former);
}

struct error *other_processes_update(struct other_processes *others)
{
	uint64_t now_ns = monotonic_ns();
	if (others->changes)
		take_changes(others);
	renew_members(others);
	map_free(others->newcomers);
	for (ptrdiff_t i = arrlen(others->candidates) - 1; i >= 0; i--) {
		uint32_t pid = others->candidates[i].key;
		if (others->candidates[i].value + LEAST_AGE_NS > now_ns)
			continue;
		if (pid != (uint32_t)getpid() && !is_target(others, pid))
			map_put_entry(others->newcomers, (struct pid_entry){ pid });
		map_remove(others->candidates, pid);
	}
	bool checks_cpus = others->changes && ++others->update_count % UPDATES_PER_CPU_CHECK == 0;
	return checks_cpus ? changes_listen(others->changes) : NULL;
}

struct search {
	uint64_t inode;
	const char *name;
	bool is_found;
};

/* Devices and folders differ between containers that share a file. */
static void compare_mapping(void *context, const struct kernel_mapping *mapping)
{
	struct search *search = context;
	search->is_found |= mapping->inode == search->inode &&
	                    strncmp(path_basename(mapping->path), search->name, strlen(search->name)) == 0;
}

static bool uses_file(uint32_t pid, uint64_t inode, const char *path)
{
	struct search search = { inode, path_basename(path), false };
	/* Without descriptors nothing can be known, and the answer that does no harm is yes. */
	if (!procfs_visit_mappings(pid, compare_mapping, &search))
		return errno == EMFILE || errno == ENFILE;
	return search.is_found;
}

bool other_processes_use_file(struct other_processes *others, uint64_t inode, const char *path)
{
	if (uses_file((uint32_t)getpid(), inode, path))
		return true;
	AUTO_ARRAY(uint32_t) pids = others->parts->options->whole_machine ? NULL : procfs_processes();
	add_members(others);
	FOR_EACH(pid, pids)
		if (!is_target(others, *pid) && uses_file(*pid, inode, path))
			return true;
	return false;
}

uint32_t other_processes_find_newcomer(const struct other_processes *others, uint64_t inode, const char *path)
{
	for (ptrdiff_t i = 0; i < arrlen(others->newcomers); i++)
		if (uses_file(others->newcomers[i].key, inode, path))
			return others->newcomers[i].key;
	return 0;
}
