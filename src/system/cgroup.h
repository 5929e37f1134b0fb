/*
 * Control groups of the unified (v2) hierarchy. A `path` is either the cgroup's directory, or its name relative to the
 * hierarchy's root, as /proc/PID/cgroup and systemd show it: "/system.slice/redis.service".
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"

/* Returns an O_PATH descriptor of the cgroup's directory, and the kernel's id of the cgroup. */
struct error *cgroup_open(const char *path, int *fd, uint64_t *id);

/* The pids in the cgroup and in all its descendants. The caller frees the array. */
ARRAY(uint32_t) cgroup_processes(const char *path);

/* Whether the cgroup's type is "threaded". The members of such a cgroup are threads, and it lists no processes. */
bool cgroup_is_threaded(const char *path);

/* Whether the process is frozen by its cgroup. This also knows the freezer of a version 1 hierarchy. */
bool cgroup_has_frozen(uint32_t pid);
