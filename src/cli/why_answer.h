/* The second half of `spperf why`: it reads the recording back, prints the answer, and writes the HTML report. */
#pragma once

#include <stdio.h>

#include "recorder/recorder.h"
#include "recorder/recording_file.h"

struct why_question {
	/* It is finished, and has been kept open. */
	struct recording_file *recording;
	/* The value of --span, or NULL. */
	const char *span;
	/* As in struct why_report. */
	const char *whole_server_command;
	/* The file for the HTML report, which is open and empty. */
	struct recording_file *html;
	FILE *out;
	bool is_json;
	bool shows_interpreter_frames;
	/*
	 * It has finished recording, but still receives the signals. If one interrupts the answer, the process exits.
	 */
	struct recorder *recorder;
};

/* The HTML report is written even if the span cannot be explained. The caller checks `out` for failed writes. */
struct error *why_answer(const struct why_question *question);
