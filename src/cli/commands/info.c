#include "report/info.h"
#include "cli/command.h"
#include "cli/reading.h"
#include "cli/result.h"

struct info_settings {
	struct result_settings result;
	struct reading_settings reading;
};

static struct error *run(struct invocation *invocation)
{
	ignore_file_size_signal();
	const struct info_settings *settings = invocation->settings;
	AUTO_READING struct reading reading = { .shows_losses = true };
	TRY(reading_open(&reading, &settings->reading, invocation->operands, invocation->operand_count));
	AUTO_RESULT struct result result = { 0 };
	TRY(result_open(&result, &settings->result));

	__attribute__((cleanup(statistics_deinit))) struct statistics statistics;
	TRY(statistics_collect(reading.query, &statistics));
	if (result.json)
		info_write_json(result.json, reading.query, &statistics);
	else
		info_print_text(&result.printer, reading.query, &statistics);
	return result_commit(&result);
}

const struct command info_command = {
	.name = "info",
	.summary = "Show what was recorded, what was lost, and which modules lack symbols",
	.usage = "[OPTIONS] [FILE...]",
	.description =
		"Shows how a recording was made, how many samples, spans and waits it holds, what it lost and "
		"which option would reduce that loss, and the debug file that each module without symbols is missing.\n"
		"FILE is " DEFAULT_RECORDING
		" unless given. The counts follow the selection; the duration and the losses "
		"are those of the whole recording.",
	.examples = { { "spperf info", "Check a recording before trusting it" },
	              { "spperf info --json | jq .lost_samples", "Check it in a script" } },
	.operands = OPERANDS_RECORDINGS,
	.groups = { RESULT_GROUP(struct info_settings, result), READING_GROUP(struct info_settings, reading) },
	.settings_bytes = sizeof(struct info_settings),
	.run = run,
};
