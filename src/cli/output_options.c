/* The options that say how a recording is kept, and which of them go together. */
#include "base/clock.h"
#include "cli/pushing.h"
#include "recorder/outputs/outputs.h"

#define SETTING(type, field, ...) OPTION_##type(struct keeping_settings, field, ##__VA_ARGS__)

/* Cuts are made between two polls of the capture, which are this far apart. */
#define SHORTEST_NS (100 * NS_PER_MS)
#define LONGEST_NS (7 * 24 * 3600 * NS_PER_SECOND)

const struct option_spec keeping_options[] = {
	{ "flight", SETTING(DURATION, flight_ns), .minimum = SHORTEST_NS, .maximum = LONGEST_NS,
	  .help = "Keep only this much of the past, in memory; write it on exit, on SIGUSR1 and when a trigger fires" },
	{ "trigger", SETTING(STRINGS, triggers), .value_name = "'SPAN>DURATION'",
	  .help = "Write the flight window when a span of this name took longer; repeatable" },
	{ "cooldown", SETTING(DURATION, cooldown_ns), .maximum = LONGEST_NS,
	  .help = "The least time between two triggered dumps; without it the window, and at least 1s" },
	{ "flight-memory", SETTING(SIZE, flight_bytes), .minimum = 64 << 10,
	  .help = "The most memory for the flight window; without it a quarter of --memory-limit" },
	{ "rotate", SETTING(DURATION, rotate_ns), .minimum = SHORTEST_NS, .maximum = LONGEST_NS,
	  .help = "Begin a new numbered file this often, and on SIGUSR1" },
	{ "keep", SETTING(INTEGER, keep, 1, 100000), .value_name = "COUNT", .preset = "20",
	  .help = "How many of its numbered files a run keeps; the oldest is deleted" },
	{ "push", SETTING(STRING, server.url), .value_name = "URL",
	  .help = "Send profiles to this Pyroscope server, such as http://localhost:4040" },
	{ "push-interval", SETTING(DURATION, push_interval_ns), .minimum = SHORTEST_NS, .maximum = 600 * NS_PER_SECOND,
	  .preset = "10s", .help = "How often to send a profile" },
	{ "push-queue", SETTING(SIZE, push_queue_bytes), .minimum = 1 << 10,
	  .help = "The most memory for profiles that wait to be sent, after which the oldest is dropped; without it an "
	          "eighth of --memory-limit" },
	{ 0 },
};

static struct error *check_need(const struct invocation *invocation, const char *option, bool is_met, const char *need)
{
	if (is_met || !invocation_has(invocation, option))
		return NULL;
	return error_usage("--%s does nothing without %s (add that, or leave it out)", option, need);
}

struct error *keeping_check(struct keeping_settings *settings, const struct invocation *invocation)
{
	bool flies = settings->flight_ns, rotates = settings->rotate_ns, pushes = settings->server.url;
	if (flies && rotates)
		return error_usage("--flight keeps only the recent past, and --rotate all of it (give one of them)");
	TRY(check_need(invocation, "trigger", flies, "--flight DURATION"));
	TRY(check_need(invocation, "flight-memory", flies, "--flight DURATION"));
	TRY(check_need(invocation, "cooldown", settings->triggers, "--trigger"));
	TRY(check_need(invocation, "keep", flies || rotates, "--flight or --rotate"));
	TRY(check_need(invocation, "push-interval", pushes, "--push URL"));
	TRY(check_need(invocation, "push-queue", pushes, "--push URL"));
	for (const struct option_spec *option = pushing_options; option->name; option++)
		TRY(check_need(invocation, option->name, pushes, "--push URL"));

	if (!invocation_has(invocation, "cooldown"))
		settings->cooldown_ns = MAX(settings->flight_ns, NS_PER_SECOND);
	if (pushes && !flies && !rotates && !invocation_has(invocation, "output"))
		settings->output = NULL;
	return NULL;
}

void keeping_plan_memory(struct keeping_settings *settings, const struct invocation *invocation,
                         struct memory_plan *plan)
{
	plan->output_holds_segments = settings->flight_ns || settings->server.url;
	uint64_t output_bytes = memory_for_output(plan);
	if (!invocation_has(invocation, "flight-memory"))
		settings->flight_bytes = output_bytes;
	/* The other half is for the profile that is being encoded, which takes a few times as much as its catalog. */
	if (!invocation_has(invocation, "push-queue"))
		settings->push_queue_bytes = output_bytes / 2;
	settings->push_catalog_bytes = output_bytes / 8;
}
