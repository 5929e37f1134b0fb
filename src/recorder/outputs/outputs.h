/*
 * Where `record` keeps what it captures: in one file, in rotated files or in a flight recorder's window, and beside or
 * in place of that on a Pyroscope server. The calls belong to the capture's thread, in the order in which they stand.
 */
#pragma once

#include "base/array.h"
#include "cli/command.h"
#include "recorder/recorder.h"
#include "recorder/upload.h"
#include "system/user.h"

struct keeping_settings {
	/* After keeping_check(): NULL if no file is to be written. */
	const char *output;
	uint64_t flight_ns;
	uint64_t flight_bytes;
	ARRAY(const char *) triggers;
	uint64_t cooldown_ns;
	uint64_t rotate_ns;
	uint64_t keep;
	struct pyroscope_settings server;
	uint64_t push_interval_ns;
	uint64_t push_queue_bytes;
	/* After keeping_plan_memory(): the largest catalog of a profile that is pushed in one piece. */
	uint64_t push_catalog_bytes;
};

/* They fill a struct keeping_settings, but for `output` and what pushing_options fill. */
extern const struct option_spec keeping_options[];

/* Refuses options that do not go together, and fills in what depends on others. */
struct error *keeping_check(struct keeping_settings *settings, const struct invocation *invocation);

/* Completes the plan, and sizes the window and the queue by it unless their own options are given. */
void keeping_plan_memory(struct keeping_settings *settings, const struct invocation *invocation,
                         struct memory_plan *plan);

struct keeping;

/* Proves that the files can be written, and changes none. The settings and the user must outlive the result. */
struct error *keeping_create(const struct keeping_settings *settings, const struct user *user, struct keeping **out);

struct sink_output keeping_output(struct keeping *keeping);

/* The capture has started. */
struct error *keeping_start(struct keeping *keeping);

/* For the line that announces the recording: a new string of phrases, each followed by "; ". */
char *keeping_describe(const struct keeping *keeping);

/* The user has sent SIGUSR1. */
void keeping_request(struct keeping *keeping);

/* Cuts the capture when that is due. Call it after each poll. The capture will stop at `end_ns`, if not before. */
void keeping_step(struct keeping *keeping, struct capture *capture, uint64_t end_ns);

/* Once the capture's output is whole: writes or sends what is left, and says where everything went. */
struct error *keeping_finish(struct keeping *keeping, struct recorder *recorder, const struct totals *totals);

/* After the capture has been freed. */
void keeping_free(struct keeping *keeping);
DEFINE_CLEANUP(struct keeping *, keeping_free)
