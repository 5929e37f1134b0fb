/*
 * Writes span events as text that tests can compare, with one word for each event:
 *
 *	name{  name[tag]{  }        a span begins, and ends
 *	name#7{  +#7  -#7  }#7      an async span begins, is resumed, is suspended, and ends
 *	!name  name=2.5  |frame     a mark, a counter and a frame
 *	GAP                         span events were lost
 */
#pragma once

#include "recording/reader.h"
#include "tests/support/testing.h"

/*
 * Writes the event's word, after a space unless the stream is empty. Writes nothing for a kind of event not listed
 * above.
 */
void transcribe_event(FILE *stream, const struct catalog *catalog, const struct event *event);

struct transcript {
	/* The events of all threads, in time order. */
	const char *text;
	/* The recording's notices, one on each line. */
	const char *notices;
	uint64_t lost_events;
	/* The command's standard output. Only transcribe_command() sets it. */
	const char *out;
};

/* Fails the test if the recording cannot be opened. */
struct recording *open_for_test(const char *path);

struct transcript transcribe(const char *path);

/* Runs a command under `spperf record`, into scratch_path("spans.data"), and expects it to end with `status`. */
PRINTF_LIKE(2) struct transcript transcribe_command(int status, const char *format, ...);

/* Counts the occurrences of `part` in `text` that do not overlap. */
size_t count_parts(const char *text, const char *part);
