/*
 * The processes that are not recorded, and may have the targets' probes all the same: by starting from a file that is
 * probed in every process, by a fork that --no-children leaves out, or by leaving the recorded cgroup.
 */
#pragma once

#include "capture/source.h"

struct other_processes;

struct other_processes *other_processes_create(const struct capture_parts *parts);
void other_processes_free(struct other_processes *others);

/* Starts to follow the machine's forks and mappings, unless it does so already or every process is a target. */
struct error *other_processes_listen(struct other_processes *others);

/* From now on, a process that maps the file with this inode is a newcomer too. */
void other_processes_watch(struct other_processes *others, uint64_t inode);

/* Once a tick. Finds the newcomers: the other processes that may have got probes since the last call. */
struct error *other_processes_update(struct other_processes *others);

/* Whether a process whose mappings have been announced is outside the recorded cgroup, as of the last update. */
bool other_processes_has_left(struct other_processes *others, uint32_t pid);

/* Call it before other_processes_has_left() for a process that may be newer than the last update. */
void other_processes_meet(struct other_processes *others, uint32_t pid);

/* Whether any other process has the file with this inode and path mapped as code. The recorder itself is one. */
bool other_processes_use_file(struct other_processes *others, uint64_t inode, const char *path);

/* A newcomer that has it mapped as code, or 0. */
uint32_t other_processes_find_newcomer(const struct other_processes *others, uint64_t inode, const char *path);
