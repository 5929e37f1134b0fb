#include "system/cgroup.h"

#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "system/procfs.h"

DEFINE_CLEANUP(FTS *, fts_close)

/* Returns the cgroup's directory as a new string, or NULL if `path` names no v2 cgroup. */
static char *find_directory(const char *path)
{
	static const char *const roots[] = { "", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/" };
	if (strncmp(path, "0::", 3) == 0)
		path += 3;
	for (size_t i = 0; i < COUNT_OF(roots); i++) {
		AUTO_FREE char *directory = format_string("%s%s/", roots[i], path);
		struct statfs file_system;
		if (statfs(directory, &file_system) == 0 && file_system.f_type == CGROUP2_SUPER_MAGIC)
			return TAKE(directory);
	}
	return NULL;
}

struct error *cgroup_open(const char *path, int *fd, uint64_t *id)
{
	AUTO_FREE char *directory = find_directory(path);
	AUTO_CLOSE int opened = directory ? open(directory, O_PATH | O_CLOEXEC) : -1;
	struct stat status;
	if (opened < 0 || fstat(opened, &status) != 0)
		return error_new(
			"%s is not a cgroup of version 2 (a process's cgroup is on the '0::' line of /proc/PID/cgroup)",
			path);
	*fd = take_fd(&opened);
	*id = status.st_ino;
	return NULL;
}

ARRAY(uint32_t) cgroup_processes(const char *path)
{
	ARRAY(uint32_t) pids = NULL;
	AUTO_FREE char *directory = find_directory(path);
	AUTO(fts_close)
	FTS *walk = directory ? fts_open((char *[]){ directory, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL) : NULL;
	for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
		AUTO_FREE char *list =
			entry->fts_info == FTS_D ? read_kernel_file("%s/cgroup.procs", entry->fts_path) : NULL;
		for (char *at = list; at && *at >= '0' && *at <= '9'; at++) {
			/* A process that is outside our pid namespace is listed as 0. */
			uint32_t pid = (uint32_t)strtoul(at, &at, 10);
			if (pid)
				arrput(pids, pid);
		}
	}
	return pids;
}

bool cgroup_is_threaded(const char *path)
{
	AUTO_FREE char *directory = find_directory(path);
	AUTO_FREE char *type = directory ? read_kernel_file("%s/cgroup.type", directory) : NULL;
	return type && strcmp(type, "threaded\n") == 0;
}

/* `line` is a line of /proc/PID/cgroup, such as "0::/path" or "7:freezer:/path". */
static bool is_frozen(const char *line)
{
	static const char freezer[] = ":freezer:";
	const char *controllers = strchrnul(line, ':');
	if (strncmp(controllers, freezer, strlen(freezer)) == 0) {
		AUTO_FREE char *state =
			read_kernel_file("/sys/fs/cgroup/freezer%s/freezer.state", controllers + strlen(freezer));
		return state && strcmp(state, "FROZEN\n") == 0;
	}
	AUTO_FREE char *directory = strncmp(line, "0::", 3) == 0 ? find_directory(line) : NULL;
	AUTO_FREE char *events = directory ? read_kernel_file("%s/cgroup.events", directory) : NULL;
	return events && strstr(events, "frozen 1");
}

bool cgroup_has_frozen(uint32_t pid)
{
	AUTO_FREE char *lines = read_kernel_file("/proc/%u/cgroup", pid);
	for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
		if (is_frozen(line))
			return true;
	return false;
}
