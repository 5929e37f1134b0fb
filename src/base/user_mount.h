/*
 * Opens files on a FUSE mount that belongs to an ordinary user, such as the mount of an AppImage. The kernel keeps even
 * root out of such a mount, and admits only a process whose real, effective and saved ids are all those of the owner.
 *
 * A thread of the recorder must not take those ids, because the user could then send signals to the whole recorder. So
 * a short-lived child process takes them, opens the file, and passes the descriptor back.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/array.h"

/* The most child processes at once. Further calls of user_mount_open() wait. */
#define USER_MOUNT_CHILD_LIMIT 4

struct mount_user {
	uid_t uid;
	gid_t gid;
	ARRAY(gid_t) groups;
};

/* Whether the descriptor, which may be from O_PATH, lies on a FUSE mount that the calling thread is kept out of. */
bool is_on_user_mount(int fd);

/*
 * Opens a regular file for reading, as `user` and without any capability. `path` is resolved with `root_fd` as the root
 * directory. Returns the descriptor, or -1 with errno set. The caller can read and map the file, but fstat() fails for
 * it, so `status` receives the file's status. This blocks for as long as the mount's server does. A mount that was
 * made inside another user namespace gives EACCES, because the kernel would refuse the caller's reads.
 */
int user_mount_open(const struct mount_user *user, int root_fd, const char *path, struct stat *status);
