/*
 * Opens files as a target process would: inside its root directory, and with its permissions. Every path that comes
 * from a target, including the paths in its ELF and DWARF data, must be opened through this module. A target then
 * cannot make the recorder read a file that the target could not read itself, or open a device or a FIFO, which could
 * block. Thread-safe.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"

struct target_root;

/*
 * Captures the root directory and the credentials of a process. The result holds two descriptors, and stays usable
 * after the process has exited.
 */
struct error *target_root_open(pid_t pid, struct target_root **out);

/* A root is reference-counted, and is freed when its last reference is released. Both functions accept NULL. */
struct target_root *target_root_retain(struct target_root *root);
void target_root_release(struct target_root *root);
DEFINE_CLEANUP(struct target_root *, target_root_release)

/*
 * Whether two roots give access to the same files with the same permissions. Their processes can then share one root,
 * which saves descriptors.
 */
bool target_root_equal(const struct target_root *left, const struct target_root *right);

/* The target's file-system uid, or the recorder's effective uid if `root` is NULL. */
uid_t target_root_uid(const struct target_root *root);

/*
 * Opens a regular file for reading, and fails for any other kind of file. Neither `..` nor a symbolic link can lead out
 * of the root. If `root` is NULL, the file is opened in the recorder's own file system, with its own permissions.
 */
struct error *target_root_open_file(const struct target_root *root, const char *path, int *fd);

/*
 * Like target_root_open_file(), but also opens a file on a FUSE mount that only the target's user may enter
 * (base/user_mount.h). That user then decides how long the open and each read take, so call this only on a thread that
 * may block for ever. fstat() fails for such a file, so `status` receives the file's status.
 */
struct error *target_root_open_on_any_mount(const struct target_root *root, const char *path, int *fd,
                                            struct stat *status);

/* Whether the path leads into a FUSE mount that the recorder is kept out of. This may block, as opening it may. */
bool target_root_is_on_user_mount(const struct target_root *root, const char *path);
