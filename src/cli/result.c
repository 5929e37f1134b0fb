#include "cli/result.h"

#include "cli/terminal.h"
#include "export/format.h"

const struct option_spec result_options[] = {
	{ "json", OPTION_FLAG(struct result_settings, json),
	  .help = "Print JSON, for scripts; -o FILE.json implies it" },
	{ "output", 'o', OPTION_STRING(struct result_settings, output), .value_name = "FILE", .default_text = "-",
	  .completion = COMPLETE_FILE, .help = "Where to write; - is stdout" },
	{ 0 },
};

bool result_is_json(const struct result_settings *settings)
{
	return settings->json || path_has_suffix(settings->output, ".json");
}

struct error *result_open(struct result *result, const struct result_settings *settings)
{
	TRY(open_unless_recording(settings->output, &result->file));
	FILE *out = atomic_file_stream(result->file);
	result->printer = (struct printer){ out, terminal_width(out), terminal_has_colour(out) };
	if (result_is_json(settings))
		result->json = json_start(out, JSON_INDENTED);
	return NULL;
}

struct error *result_commit(struct result *result)
{
	if (result->json)
		json_finish(TAKE(result->json));
	return atomic_file_commit(result->file);
}

void result_discard(struct result *result)
{
	if (result->json)
		json_finish(TAKE(result->json));
	if (result->file)
		atomic_file_free(TAKE(result->file));
}

size_t result_row_limit(const struct invocation *invocation, const struct result_settings *settings, uint64_t limit)
{
	return !limit || (result_is_json(settings) && !invocation_has(invocation, "limit")) ? SIZE_MAX : limit;
}
