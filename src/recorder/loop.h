/* The main loop of `record`: it runs a recorder and feeds its outputs, from the start to the last file. */
#pragma once

#include "recorder/outputs/outputs.h"
#include "recorder/recorder.h"

struct record_schedule {
	/* How long to wait before recording starts. */
	uint64_t delay_ns;
	/* How long to record. With 0, only a signal or the exit of all targets ends the recording. */
	uint64_t duration_ns;
	/*
	 * The caller will wait for a launched command after the duration. This only changes the `plan` that the
	 * listener's `started` receives.
	 */
	bool awaits_command;
};

/*
 * Starts the recorder, runs it until the recording ends, and finishes both it and the outputs. The recorder must be
 * attached, and must have been created with outputs_sink() of these outputs.
 */
struct error *record_loop_run(struct recorder *recorder, struct outputs *outputs, struct record_schedule schedule,
                              const struct recorder_listener *listener);
