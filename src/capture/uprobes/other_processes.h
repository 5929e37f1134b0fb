/*
 * Finds the processes that are not recorded but may have the breakpoints of the targets' probes, so that those
 * breakpoints can be removed. Such a process is called affected. A process becomes affected in three ways: it maps a
 * file that has system-wide probes, it is forked by a target under --no-children, or it leaves the recorded cgroup.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct collector;
struct other_processes;

/* The entry of a map that serves as a set of pids. */
struct pid_entry {
	uint32_t key;
};

/* `cgroup_path` is the recorded cgroup, or NULL. With `whole_machine`, every process but the recorder is a target. */
struct other_processes *other_processes_create(struct collector *collector, const char *cgroup_path,
                                               bool whole_machine);
void other_processes_free(struct other_processes *others);

/* Starts to follow the whole machine's forks and mappings, unless it does so already or every process is a target. */
struct error *other_processes_listen(struct other_processes *others);

/* From now on, another process that maps the file with this inode counts as affected. */
void other_processes_watch(struct other_processes *others, uint64_t inode);

/* Finds the other processes that may have become affected since the last call. Call it once at each tick. */
struct error *other_processes_update(struct other_processes *others);

/* Call it when a target maps a file. The process may have joined the recorded cgroup since the last update. */
void other_processes_note_target(struct other_processes *others, uint32_t pid);

/* Whether a process that was given to other_processes_note_target() was outside the recorded cgroup when last seen. */
bool other_processes_has_left_cgroup(const struct other_processes *others, uint32_t pid);

/*
 * Whether any process that is not a target, the recorder included, has this file mapped as code. It reads all of /proc.
 */
bool other_processes_use_file(struct other_processes *others, uint64_t inode, const char *path);

/* The pid of a process that the last update found to be affected and that has this file mapped as code, or 0. */
uint32_t other_processes_find_affected(const struct other_processes *others, uint64_t inode, const char *path);
