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

/* A new string, or NULL. */
static char *find_folder(const char *path)
{
	static const char *const roots[] = { "", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/" };
	if (strncmp(path, "0::", 3) == 0)
		path += 3;
	for (size_t i = 0; i < COUNT_OF(roots); i++) {
		AUTO_FREE char *folder = format_string("%s%s/", roots[i], path);
		struct statfs file_system;
		if (statfs(folder, &file_system) == 0 && file_system.f_type == CGROUP2_SUPER_MAGIC)
			return TAKE(folder);
	}
	return NULL;
}

struct error *cgroup_open(const char *path, int *fd, uint64_t *id)
{
	AUTO_FREE char *folder = find_folder(path);
	AUTO_CLOSE int opened = folder ? open(folder, O_PATH | O_CLOEXEC) : -1;
	struct stat status;
	if (opened < 0 || fstat(opened, &status) != 0)
		return error_new("%s is no cgroup of version 2 (the line '0::' of /proc/PID/cgroup names a process's)",
		                 path);
	*fd = take_fd(&opened);
	*id = status.st_ino;
	return NULL;
}

ARRAY(uint32_t) cgroup_processes(const char *path)
{
	ARRAY(uint32_t) pids = NULL;
	AUTO_FREE char *folder = find_folder(path);
	AUTO(fts_close)
	FTS *walk = folder ? fts_open((char *[]){ folder, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL) : NULL;
	for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
		AUTO_FREE char *list =
			entry->fts_info == FTS_D ? read_kernel_file("%s/cgroup.procs", entry->fts_path) : NULL;
		for (char *at = list; at && *at >= '0' && *at <= '9'; at++) {
			/* 0 is a process that our namespace cannot see. */
			uint32_t pid = (uint32_t)strtoul(at, &at, 10);
			if (pid)
				arrput(pids, pid);
		}
	}
	return pids;
}

bool cgroup_is_threaded(const char *path)
{
	AUTO_FREE char *folder = find_folder(path);
	AUTO_FREE char *type = folder ? read_kernel_file("%s/cgroup.type", folder) : NULL;
	return type && strcmp(type, "threaded\n") == 0;
}
