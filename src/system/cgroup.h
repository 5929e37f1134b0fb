/*
 * Control groups of the unified (v2) hierarchy. A path is the cgroup's folder, or its name below the hierarchy's root
 * as /proc/PID/cgroup and systemd give it: "/system.slice/redis.service".
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"

/* Gives a descriptor of its folder, and the id that the kernel knows it by. */
struct error *cgroup_open(const char *path, int *fd, uint64_t *id);

/* The processes in it and below it, as an array for arrfree(). */
ARRAY(uint32_t) cgroup_processes(const char *path);

/* Whether its members are threads. Such a cgroup lists no processes. */
bool cgroup_is_threaded(const char *path);
