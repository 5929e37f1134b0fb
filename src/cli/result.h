/*
 * The --json and -o options that info, report, spans, explain and diff share, and the stream that those commands write
 * their result to.
 */
#pragma once

#include "base/json.h"
#include "cli/command.h"
#include "cli/output.h"
#include "report/printer.h"

struct result_settings {
	bool json;
	const char *output;
};

extern const struct option_spec result_options[];

/* The option group for a command whose settings hold a `struct result_settings` in `field`. */
#define RESULT_GROUP(settings, field)                                                                                  \
	{                                                                                                              \
		"Output", result_options, offsetof(settings, field)                                                    \
	}

/* True with --json, and if -o names a file that ends in ".json". */
bool result_is_json(const struct result_settings *settings);

/* Declare it as `AUTO_RESULT struct result result = { 0 }`. */
struct result {
	struct atomic_file *file;
	struct printer printer;
	/* Write the result to `json` if it is not NULL, and otherwise print it as text with `printer`. */
	struct json *json;
};

#define AUTO_RESULT __attribute__((cleanup(result_discard)))

struct error *result_open(struct result *result, const struct result_settings *settings);
/* Completes the result. Without this call, a file that -o names is left as it was. */
struct error *result_commit(struct result *result);
void result_discard(struct result *result);

/*
 * The number of rows that --limit allows, or SIZE_MAX for all. JSON has all rows unless --limit was given explicitly.
 */
size_t result_row_limit(const struct invocation *invocation, const struct result_settings *settings, uint64_t limit);
