/*
 * A FUSE file system in a thread of the test, with one file in it. It is slow only for threads whose name starts with
 * "spperf", so a target runs from it at full speed. It needs root.
 */
#pragma once

#include "tests/support/testing.h"

/* For `delay_ms`: until the mount is stopped. */
#define UNTIL_STOPPED UINT32_MAX

struct slow_mount_options {
	/* The file that it serves a copy of. */
	const char *source;
	/* The requests that it delays: those to open the file, or else those to read any byte of this range. */
	bool delays_open;
	uint64_t from_offset;
	uint64_t to_offset;
	uint32_t delay_ms;
	/* Those requests then fail. */
	bool refuses;
};

struct slow_mount;

struct slow_mount *slow_mount_start(struct slow_mount_options options);
void slow_mount_stop(struct slow_mount *mount);

/* The path of its file, which is named "slow". */
const char *slow_mount_path(const struct slow_mount *mount);

unsigned slow_mount_delayed_count(const struct slow_mount *mount);
