#include "recorder/loop.h"

#include <string.h>

#include "base/clock.h"
#include "base/units.h"

/*
 * Limits the rate of progress reports. A step returns early whenever a target maps a file, which can happen thousands
 * of times a second.
 */
#define PROGRESS_INTERVAL_NS (50 * NS_PER_MS)

static void announce(struct recorder *recorder, const struct outputs *outputs, struct record_schedule schedule)
{
	AUTO_FREE char *phrases = outputs_describe(outputs);
	const char *then = schedule.awaits_command ? ", and then waits for the command" : "";
	AUTO_FREE char *plan = schedule.duration_ns ? format_string("%sstops after %s%s", phrases,
	                                                            format_duration(schedule.duration_ns).text, then)
	                                            : format_string("%sCtrl-C stops", phrases);
	recorder_announce(recorder, plan);
}

static void report_progress(struct capture *capture, const struct recorder_listener *listener)
{
	if (!listener->progress)
		return;
	struct totals totals;
	capture_totals(capture, &totals);
	listener->progress(listener->context, &totals);
	totals_deinit(&totals);
}

static struct error *run_until_end(struct recorder *recorder, struct outputs *outputs, uint64_t duration_ns,
                                   const struct recorder_listener *listener)
{
	uint64_t now_ns = monotonic_ns(), end_ns = duration_ns ? now_ns + duration_ns : UINT64_MAX;
	for (uint64_t next_progress_ns = 0;;) {
		enum recorder_event event;
		TRY(recorder_step(recorder, -1, MAX(end_ns, now_ns) - now_ns, &event));
		if (event == RECORDER_EVENT_SIGUSR1 && !outputs_request_file(outputs))
			listener_message(listener, MESSAGE_NOTICE, "SIGUSR1 does nothing without --flight or --rotate");
		if (event == RECORDER_EVENT_END || monotonic_ns() >= end_ns)
			return NULL;
		enum rotation_kind rotation = outputs_step(outputs, end_ns);
		if (rotation != ROTATE_NONE)
			capture_rotate(recorder_capture(recorder), rotation);
		now_ns = monotonic_ns();
		if (now_ns >= next_progress_ns) {
			report_progress(recorder_capture(recorder), listener);
			next_progress_ns = now_ns + PROGRESS_INTERVAL_NS;
		}
	}
}

static bool has_repeated_signal(void *recorder)
{
	return recorder_take_repeated_signal(recorder) != 0;
}

struct error *record_loop_run(struct recorder *recorder, struct outputs *outputs, struct record_schedule schedule,
                              const struct recorder_listener *listener)
{
	TRY(recorder_start(recorder, schedule.delay_ns));
	TRY(outputs_start(outputs));
	announce(recorder, outputs, schedule);

	struct error *error = run_until_end(recorder, outputs, schedule.duration_ns, listener);
	struct totals totals;
	struct error *output_error = recorder_finish(recorder, &totals);
	/* Even if an error ended the recording, the outputs are worth finishing as long as they received everything. */
	if (!output_error) {
		LISTENER_CALL(listener, finished, &totals);
		output_error = outputs_finish(outputs, &totals, (struct cancel_check){ has_repeated_signal, recorder });
	}
	if (error && output_error && strcmp(error_message(error), error_message(output_error)) != 0)
		listener_message(listener, MESSAGE_NOTICE, "%s", error_message(output_error));
	totals_deinit(&totals);
	return error_first(error, output_error);
}
