/*
 * A FUSE file system with a single file, served by a thread of the test. It delays only the requests of threads whose
 * name starts with "spperf", so a target runs from it at full speed. This needs root.
 */
#pragma once

#include "tests/support/testing.h"

/* A value for `delay_ms` that delays requests until the mount is stopped. */
#define UNTIL_STOPPED UINT32_MAX

struct slow_mount_options {
	/* The path of the file whose contents the mount serves. */
	const char *source;
	/*
	 * If this is true, requests to open the file are delayed. Otherwise, reads that overlap the byte range
	 * [from_offset, to_offset) are delayed.
	 */
	bool delays_open;
	uint64_t from_offset;
	uint64_t to_offset;
	uint32_t delay_ms;
	/* The delayed requests fail with EACCES when their delay is over. */
	bool refuses;
	/* The user and group that the mount belongs to. The kernel keeps all others out of it, even root. */
	unsigned owner;
};

struct slow_mount;

struct slow_mount *slow_mount_start(struct slow_mount_options options);
void slow_mount_stop(struct slow_mount *mount);

/* Returns the path of the mount's only file, which is named "slow". */
const char *slow_mount_path(const struct slow_mount *mount);

/* Returns how many requests have been delayed or refused so far. */
unsigned slow_mount_delayed_count(const struct slow_mount *mount);
