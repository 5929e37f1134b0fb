#include "runtime/perf_map/published_file.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "system/procfs.h"

/* How often the process's user and root directory are read again while it has no file. */
#define REFRESH_PAUSE_NS NS_PER_SECOND

/* The memory of all readers. It is global because a reader can outlive every object that could hold the sum. */
static atomic_size_t total_memory_bytes;

void name_memory_set(struct name_memory *memory, size_t own_bytes)
{
	total_memory_bytes += own_bytes - memory->own_bytes;
	memory->is_over_limit = total_memory_bytes > memory->limit_bytes;
	memory->own_bytes = own_bytes;
}

struct published_file published_file_at(const char *kind, struct target_root *root, const char *path,
                                        uint64_t started_unix_ns)
{
	return (struct published_file){ .kind = kind,
		                        .path = copy_string(path),
		                        .root = target_root_retain(root),
		                        .started_unix_ns = started_unix_ns,
		                        .fd = -1 };
}

void published_file_deinit(struct published_file *file)
{
	cleanup_fd(&file->fd);
	target_root_release(file->root);
	free(file->problem);
	free(file->path);
}

void published_file_set_problem(struct published_file *file, const char *format, ...)
{
	free(file->problem);
	file->problem = FORMAT_ARGUMENTS(format);
}

static bool has_other_owner(const struct published_file *file, const struct stat *status)
{
	return status->st_uid != 0 && status->st_uid != target_root_uid(file->root);
}

/* A server's worker changes its user or its root directory after the fork, and the kernel reports neither. */
static bool refresh_root(struct published_file *file)
{
	file->refreshed_at_ns = monotonic_ns();
	if (!file->jit || !file->jit->pid || file->jit->until_ns)
		return false;
	AUTO(target_root_release) struct target_root *root = NULL;
	error_free(target_root_open((pid_t)file->jit->pid, &root));
	/* The pid may belong to another process by now. */
	uint64_t started_unix_ns = procfs_started_unix_ns(file->jit->pid);
	if (!root || !started_unix_ns || started_unix_ns > file->started_unix_ns + TICK_SLACK_NS ||
	    target_root_equal(root, file->root))
		return false;
	target_root_release(file->root);
	file->root = TAKE(root);
	return true;
}

/* Returns -1 if the file cannot be opened. */
static int open_path(struct published_file *file, struct stat *status)
{
	AUTO_CLOSE int fd = -1;
	struct error *error = target_root_open_file(file->root, file->path, &fd);
	if (error && error_errno(error) == EACCES && target_root_is_on_user_mount(file->root, file->path))
		published_file_set_problem(file,
		                           "spperf reads no %s from a user's FUSE mount, where %s would be (give the "
		                           "process a /tmp on tmpfs)",
		                           file->kind, file->path);
	else if (error && error_errno(error) != ENOENT)
		published_file_set_problem(file, "%s", error_message(error));
	error_free(error);
	return fd >= 0 && fstat(fd, status) == 0 ? take_fd(&fd) : -1;
}

int published_file_open(struct published_file *file, struct stat *status)
{
	file->opened_at_ns = monotonic_ns();
	AUTO_CLOSE int fd = open_path(file, status);
	bool may_have_changed =
		fd >= 0 ? has_other_owner(file, status) : file->opened_at_ns > file->refreshed_at_ns + REFRESH_PAUSE_NS;
	if (file->fd < 0 && may_have_changed && refresh_root(file)) {
		cleanup_fd(&fd);
		fd = open_path(file, status);
	}
	if (fd < 0 || !has_other_owner(file, status))
		return take_fd(&fd);
	/* Any user can write to /tmp. */
	published_file_set_problem(file, "%s was ignored: it belongs to user %u, and the process to user %u",
	                           file->path, status->st_uid, target_root_uid(file->root));
	return -1;
}
