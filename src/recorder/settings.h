/* What a recorder is to record. */
#pragma once

#include "base/array.h"
#include "capture/options.h"

/* Exactly one kind of target must be set: `pids`, `command`, or a cgroup or the whole machine in `capture`. */
struct recorder_settings {
	struct capture_options capture;
	ARRAY(uint32_t) pids;
	/* The arguments of the command to launch, ending in NULL. NULL if there is no command. */
	const char *const *command;
};

/*
 * Call this before recorder_create(). It rejects settings that have no target or several kinds of target, options that
 * do not fit the target, and pids that cannot be attached to. It replaces each thread id by the id of its process, and
 * copies `command` into `capture`.
 */
struct error *recorder_check(struct recorder_settings *settings);
