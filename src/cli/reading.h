/* What every command that reads recordings shares: the selection's options, opening the files, and notices. */
#pragma once

#include "base/array.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "query/query.h"
#include "recording/reader.h"

struct reading_settings {
	/* But for the pid, which is filled in from below. */
	struct selection selection;
	uint64_t pid;
	ARRAY(const char *) debug_folders;
};

extern const struct option_spec reading_options[];

/* The option group for a command whose settings hold a `struct reading_settings` in `field`. */
#define READING_GROUP(settings, field)                                                                                 \
	{                                                                                                              \
		"Selection", reading_options, offsetof(settings, field)                                                \
	}

/* It must stay where it is while it is open: declare it as `AUTO_READING struct reading reading = { 0 }`. */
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

/* Opens and merges the files, makes the query, and prints what is wrong with the files and what they lost. */
struct error *reading_open(struct reading *reading, const struct reading_settings *settings, const char *const *paths,
                           size_t path_count);

/* Prints the notices that have come up since, and frees everything. Does nothing if nothing was opened. */
void reading_close(struct reading *reading);
