/*
 * How recorder/ reports to the program that uses it. Nothing in recorder/ prints or exits: it calls these callbacks,
 * and the command decides what the terminal shows. A callback may be NULL, unless its comment says that it is required.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "ingest/totals.h"

enum recorder_message_kind {
	/* Something that was done, such as a file that was written. */
	MESSAGE_INFO,
	/* Something that the user may not expect. */
	MESSAGE_NOTICE,
	/* Data was lost, or is at risk. */
	MESSAGE_WARNING,
	/* What the recorder is waiting for. The next message of any kind makes it obsolete. */
	MESSAGE_STATUS,
};

/* Only `message` is called from background threads. The others are called from the thread that drives the recorder. */
struct recorder_listener {
	void *context;
	/* Required. Receives one line for the user, which may contain untrusted bytes. */
	void (*message)(void *context, enum recorder_message_kind kind, const char *text);
	/* The command to record, whose process has this pid, is about to exec. */
	void (*launching)(void *context, pid_t pid);
	/*
	 * Recording has started. `plan` says what the outputs will do and how it will end, such as "stops after 5 s".
	 */
	void (*started)(void *context, const struct session *session, const char *plan);
	/* Receives the totals so far, at most 20 times a second. They are not collected if this is NULL. */
	void (*progress)(void *context, const struct totals *totals);
	/* Recording is about to stop. Calls of `symbolizing` follow. */
	void (*stopping)(void *context);
	/* Receives the share of the remaining symbolization that is done. The last call gives 1. */
	void (*symbolizing)(void *context, double share);
	/*
	 * Symbolization has already been skipped, and the user has sent yet another signal because the output is still
	 * blocked. The listener should end the process. If it returns, the recorder keeps waiting.
	 */
	void (*give_up)(void *context, int signal_number);
	/*
	 * The capture has ended and the outputs have received all of it. They write their last files after this call.
	 */
	void (*finished)(void *context, const struct totals *totals);
	/* The final recording is complete at `path`. `size` is text such as "1.2 MB" or "10.0 s, 1.2 MB". */
	void (*saved_file)(void *context, const struct totals *totals, const char *path, const char *size);
	/* The recording is complete in numbered files, which the shell pattern matches. */
	void (*saved_series)(void *context, const struct totals *totals, const char *pattern);
};

/* Calls an optional callback of the listener, with its context and the other arguments. */
#define LISTENER_CALL(listener, callback, ...)                                                                         \
	((listener)->callback ? (listener)->callback((listener)->context, ##__VA_ARGS__) : (void)0)

/* Formats a line and passes it to the listener's `message`. */
PRINTF_LIKE(3)
void listener_message(const struct recorder_listener *listener, enum recorder_message_kind kind, const char *format,
                      ...);
