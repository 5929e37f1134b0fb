/*
 * What the commands that read recordings share: the selection options, opening the files, and printing their warnings
 * and notices.
 */
#pragma once

#include "base/array.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "query/query.h"
#include "recording/reader.h"

struct reading_settings {
	/* Its `pid` is unused. --pid fills the member below, because integer options are stored in 64 bits. */
	struct selection selection;
	uint64_t pid;
	ARRAY(const char *) debug_directories;
	bool shows_interpreter_frames;
};

/* The commands that read what they record have this option too. */
#define INTERPRETER_FRAMES_HELP "Show the native frames of CPython, HotSpot and V8, which are otherwise folded away"

extern const struct option_spec reading_options[];

/* The option group for a command whose settings hold a `struct reading_settings` in `field`. */
#define READING_GROUP(settings, field)                                                                                 \
	{                                                                                                              \
		"Selection", reading_options, offsetof(settings, field)                                                \
	}

/*
 * The open recordings of a command, and its query. The struct must not move while it is open. Declare it as
 * `AUTO_READING struct reading reading = { 0 }`.
 */
struct reading {
	struct recording *recording;
	struct query *query;
	/* Set this before opening if the command shows losses and the recorder's notices itself. */
	bool shows_losses;
	/* Set this before opening to put a file's name before each notice. */
	const char *label;
	struct progress progress;
	size_t warnings_shown;
};

#define AUTO_READING __attribute__((cleanup(reading_close)))

/* Opens and merges the files, creates the query, and prints warnings about damaged files and lost events. */
struct error *reading_open(struct reading *reading, const struct reading_settings *settings, const char *const *paths,
                           size_t path_count);

/* Like reading_open(), if the caller has opened `reading->recording` itself. */
struct error *reading_adopt(struct reading *reading, const struct reading_settings *settings);

/*
 * Like reading_open(), for two recordings that are to be compared. The same code gets the same name in both, and each
 * reading is labelled with its path.
 */
struct error *reading_open_pair(struct reading *old, struct reading *new, const struct reading_settings *settings,
                                const char *const paths[2]);

/*
 * Prints the warnings and notices that have arisen since reading_open(), and frees everything. Does nothing if nothing
 * was opened.
 */
void reading_close(struct reading *reading);
