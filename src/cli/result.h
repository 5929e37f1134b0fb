/* Where a report goes, and in which form: the options that info, report, spans, explain and diff share. */
#pragma once

#include "base/json.h"
#include "cli/command.h"
#include "cli/output.h"
#include "report/page.h"

struct result_settings {
	bool json;
	const char *output;
};

extern const struct option_spec result_options[];

#define RESULT_GROUP(settings, field)                                                                                  \
	{                                                                                                              \
		"Output", result_options, offsetof(settings, field)                                                    \
	}

bool result_is_json(const struct result_settings *settings);

struct result {
	struct atomic_file *file;
	struct page page;
	/* NULL for text. */
	struct json *json;
};

#define AUTO_RESULT __attribute__((cleanup(result_discard)))

struct error *result_open(struct result *result, const struct result_settings *settings);
struct error *result_commit(struct result *result);
void result_discard(struct result *result);

/* The most rows that --limit allows. Unless it was typed, JSON has them all. */
size_t result_row_limit(const struct invocation *invocation, const struct result_settings *settings, uint64_t limit);
