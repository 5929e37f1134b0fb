#include <signal.h>

#include "base/units.h"
#include "cli/command.h"
#include "cli/push_options.h"
#include "cli/reading.h"

struct push_settings {
	struct pyroscope_settings server;
	struct reading_settings reading;
};

static const struct option_spec options[] = {
	{ "url", OPTION_STRING(struct push_settings, server.url), .value_name = "URL",
	  .help = "The server, such as http://localhost:4040" },
	{ "now", OPTION_FLAG(struct push_settings, server.as_now),
	  .help = "Shift the recording's timestamps as if it had just ended" },
	{ 0 },
};

static struct error *run(struct invocation *invocation)
{
	const struct push_settings *settings = invocation->settings;
	AUTO(pyroscope_free) struct pyroscope *client = NULL;
	TRY(pyroscope_create(&settings->server, &client));
	if (pyroscope_warning(client))
		print_warning("%s", pyroscope_warning(client));
	AUTO_READING struct reading reading = { 0 };
	TRY(reading_open(&reading, &settings->reading, invocation->operands, invocation->operand_count));

	/*
	 * SIGPIPE would end spperf silently. That suits a reader of stdout that goes away, but a server that hangs up
	 * is an error to report.
	 */
	signal(SIGPIPE, SIG_IGN);
	struct error *error = pyroscope_push(client, reading.query);
	struct pyroscope_totals totals = pyroscope_totals(client);
	if (totals.requests)
		print_line("Sent %s stack%s in %s request%s (%s)%s", format_count(totals.stacks).text,
		           plural(totals.stacks), format_count(totals.requests).text, plural(totals.requests),
		           format_size(totals.sent_bytes).text, error ? ", but not the rest" : "");
	else if (!error)
		print_notice("nothing was sent, as the selection holds no stacks");
	return error;
}

const struct command push_command = {
	.name = "push",
	.summary = "Send a recording to a Pyroscope server",
	.usage = "[OPTIONS] [FILE...] --url URL --name APP",
	.description = "Sends the stacks of a recording to Grafana Pyroscope, labelled with their thread and span. "
	               "Without --profile, CPU time, waits, allocations and other events are all sent.\n"
	               "Credentials come from $SPPERF_PUSH_TOKEN (a bearer token), from $SPPERF_PUSH_BASIC_AUTH "
	               "(USER:PASSWORD), or from a file. They are never printed. TLS is always verified.",
	.examples = {
		{ "spperf push --url http://localhost:4040 --name shop", "Send spperf.data" },
		{ "spperf push old.data --url https://profiles.example.com --name shop --label region=eu --now",
		  "Send a recording that is more than an hour old" },
	},
	.operands = OPERANDS_RECORDINGS,
	.groups = {
		{ "Options", options, 0 },
		PUSH_GROUP(struct push_settings, server),
		READING_GROUP(struct push_settings, reading),
	},
	.settings_bytes = sizeof(struct push_settings),
	.run = run,
};
