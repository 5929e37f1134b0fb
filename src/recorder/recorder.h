/* What `record` and `top` share: the options for what to record, and a capture's life among signals and targets. */
#pragma once

#include "base/array.h"
#include "capture/capture.h"
#include "cli/options.h"
#include "system/user.h"

struct recorder_settings {
	struct capture_options capture;
	ARRAY(uint32_t) pids;
	/* The command to launch, ending in NULL; or NULL. The caller sets it. */
	const char *const *command;
};

/* They all fill a struct recorder_settings. */
extern const struct option_spec target_options[], sampling_options[], source_options[];

struct recorder;

/* Refuses settings that name no target, several kinds, or a process that is not there. It changes nothing. */
struct error *recorder_check(struct recorder_settings *settings);

/*
 * Attaches. From here on SIGINT, SIGTERM, SIGHUP and SIGUSR1 only come through recorder_step(). Without a `notify`, the
 * output's notices are printed. The settings and the user must outlive the recorder.
 */
struct error *recorder_create(const struct recorder_settings *settings, const struct user *user,
                              struct sink_output output, struct recorder **out);

/* Launches the command, if there is one, lets `delay_ns` pass, and starts recording. No output is written yet. */
struct error *recorder_start(struct recorder *recorder, uint64_t delay_ns);

/* Prints the notices so far, and then the line that scripts wait for. `ending` says how it will end. */
void recorder_announce(struct recorder *recorder, const char *ending);

enum recorder_news {
	NEWS_NONE,
	/* A signal, or the targets' exit. It is given again at each further step. */
	NEWS_END,
	NEWS_USER_SIGNAL,
};

/* Keeps the capture going for at most `timeout_ns`. Returns early for news, or if `extra_fd` (or -1) is readable. */
struct error *recorder_step(struct recorder *recorder, int extra_fd, uint64_t timeout_ns, enum recorder_news *news);

struct capture *recorder_capture(struct recorder *recorder);

/* Such as "pid 4182 (redis-server)". */
const char *recorder_target(const struct recorder *recorder);

/*
 * Stops, completes the output and detaches. A repeated signal skips the names that are still missing. `totals` is
 * filled even after an error; call totals_deinit() on it.
 */
struct error *recorder_finish(struct recorder *recorder, struct totals *totals);

/* After the end: the number of a signal that has come to ask for it once more, or 0. It does not wait. */
int recorder_take_repeated_signal(struct recorder *recorder);

/*
 * The last step, once all is written and said. It prints and frees `error`, which may be NULL, and returns the exit
 * status. A launched command is waited for even after an error, since a service or a container would end with us. If
 * names were skipped, it exits at once.
 */
int recorder_conclude(struct recorder *recorder, struct error *error);

void recorder_free(struct recorder *recorder);
DEFINE_CLEANUP(struct recorder *, recorder_free)
