#include "cli/output_options.h"

#include "base/clock.h"
#include "cli/push_options.h"

#define SETTING(type, field, ...) OPTION_##type(struct output_settings, field, ##__VA_ARGS__)

/* The capture rotates between two polls, which can be this far apart. */
#define SHORTEST_NS (100 * NS_PER_MS)
#define LONGEST_NS (7 * 24 * 3600 * NS_PER_SECOND)

const struct option_spec output_options[] = {
	{ "flight", SETTING(DURATION, flight.window_ns), .minimum = SHORTEST_NS, .maximum = LONGEST_NS,
	  .help = "Keep only a window of this length in memory, and write it on exit, on SIGUSR1 and when a trigger "
	          "fires" },
	{ "trigger", SETTING(STRINGS, flight.triggers), .value_name = "'SPAN>DURATION'",
	  .help = "Write the flight window when a span named SPAN takes longer than DURATION; repeatable" },
	{ "cooldown", SETTING(DURATION, flight.cooldown_ns), .maximum = LONGEST_NS,
	  .help = "The minimum time between two triggered dumps; by default the length of the window, but at least "
	          "1s" },
	{ "flight-memory", SETTING(SIZE, flight.memory_bytes), .minimum = 64 << 10,
	  .help = "The memory limit for the flight window; by default a quarter of --memory-limit" },
	{ "rotate", SETTING(DURATION, rotate_ns), .minimum = SHORTEST_NS, .maximum = LONGEST_NS,
	  .help = "Begin a new numbered file this often, and on SIGUSR1" },
	{ "keep", SETTING(INTEGER, keep_count, 1, 100000), .value_name = "COUNT", .default_text = "20",
	  .help = "Keep this many of the numbered files that this run writes, and delete its older ones" },
	{ "push", SETTING(STRING, push.server.url), .value_name = "URL",
	  .help = "Send profiles to this Pyroscope server, such as http://localhost:4040" },
	{ "push-interval", SETTING(DURATION, push.interval_ns), .minimum = SHORTEST_NS, .maximum = 600 * NS_PER_SECOND,
	  .default_text = "10s", .help = "How often to send a profile" },
	{ "push-queue", SETTING(SIZE, push.queue_bytes), .minimum = 1 << 10,
	  .help = "The memory limit for profiles that wait to be sent, beyond which the oldest is dropped; by default "
	          "an eighth of --memory-limit" },
	{ "interpreter-frames", SETTING(FLAG, push.shows_interpreter_frames),
	  .help = "Push the native frames of CPython, HotSpot and V8 too; a recording always has them" },
	{ 0 },
};

static struct error *check_requirement(const struct invocation *invocation, const char *option, bool is_met,
                                       const char *requirement)
{
	if (is_met || !invocation_has(invocation, option))
		return NULL;
	return error_usage("--%s does nothing without %s (add that, or leave it out)", option, requirement);
}

struct error *output_options_check(struct output_settings *settings, const struct invocation *invocation)
{
	bool has_flight = settings->flight.window_ns, rotates = settings->rotate_ns, pushes = settings->push.server.url;
	if (has_flight && rotates)
		return error_usage("--flight keeps only the recent past, and --rotate all of it (give one of them)");
	TRY(check_requirement(invocation, "trigger", has_flight, "--flight DURATION"));
	TRY(check_requirement(invocation, "flight-memory", has_flight, "--flight DURATION"));
	TRY(check_requirement(invocation, "cooldown", settings->flight.triggers, "--trigger"));
	TRY(check_requirement(invocation, "keep", has_flight || rotates, "--flight or --rotate"));
	TRY(check_requirement(invocation, "push-interval", pushes, "--push URL"));
	TRY(check_requirement(invocation, "push-queue", pushes, "--push URL"));
	TRY(check_requirement(invocation, "interpreter-frames", pushes, "--push URL"));
	for (const struct option_spec *option = push_options; option->name; option++)
		TRY(check_requirement(invocation, option->name, pushes, "--push URL"));

	if (!invocation_has(invocation, "cooldown"))
		settings->flight.cooldown_ns = MAX(settings->flight.window_ns, NS_PER_SECOND);
	if (pushes && !has_flight && !rotates && !invocation_has(invocation, "output"))
		settings->path = NULL;
	return NULL;
}

void output_options_plan_memory(struct output_settings *settings, const struct invocation *invocation,
                                struct memory_plan *plan)
{
	plan->output_holds_segments = settings->flight.window_ns || settings->push.server.url;
	uint64_t output_bytes = memory_for_output(plan);
	if (!invocation_has(invocation, "flight-memory"))
		settings->flight.memory_bytes = output_bytes;
	/*
	 * The queue gets half of the outputs' share of memory. The other half is for the profile that is being encoded,
	 * which takes several times the size of its catalog.
	 */
	if (!invocation_has(invocation, "push-queue"))
		settings->push.queue_bytes = output_bytes / 2;
	settings->push.catalog_bytes = output_bytes / 8;
}
