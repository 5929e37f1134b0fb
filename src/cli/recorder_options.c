#include "cli/recorder_options.h"

#include "system/perf/event_spec.h"

#define SETTING(type, field, ...) OPTION_##type(struct recorder_settings, field, ##__VA_ARGS__)

static const char *const unwind_methods[] = { [UNWIND_DWARF] = "dwarf", [UNWIND_FRAME_POINTERS] = "fp", NULL };

const struct option_spec target_options[] = {
	{ "pid", 'p', SETTING(PIDS, pids), .help = "Record these running processes" },
	{ "cgroup", SETTING(STRING, capture.cgroup_path), .value_name = "PATH", .completion = COMPLETE_DIRECTORY,
	  .help = "Record every process in this cgroup and below it" },
	{ "all", 'a', SETTING(FLAG, capture.whole_machine), .help = "Record the whole machine" },
	{ "no-children", SETTING(FLAG, capture.no_children), .help = "Leave out the targets' child processes" },
	{ "no-command-lines", SETTING(FLAG, capture.no_command_lines),
	  .help = "Leave out the targets' command lines, which may hold secrets" },
	{ 0 },
};

const struct option_spec sampling_options[] = {
	{ "frequency", 'F', SETTING(INTEGER, capture.frequency_hz, 1, 100000), .value_name = "HZ",
	  .default_text = "999", .help = "Take this many samples a second on each busy CPU" },
	{ "event", 'e', SETTING(STRINGS, capture.events), .value_name = "EVENT[/PERIOD]",
	  .choice_at = generic_event_name,
	  .help = "Sample this perf event, once every PERIOD occurrences; repeatable; by default cycles, or cpu-clock "
	          "if there is no PMU" },
	{ "unwind", SETTING(CHOICE, capture.unwind), .choices = unwind_methods, .default_text = "dwarf",
	  .help = "Unwind stacks with the binaries' unwind tables, or with frame pointers only" },
	{ "buffer-size", SETTING(SIZE, capture.buffer_bytes), .minimum = 64 << 10, .maximum = 1 << 30,
	  .help = "The size of each CPU's ring buffer, rounded up to a power of two; by default 8M, but more above "
	          "1,024 Hz, and less on large machines and with --flight, --rotate or --push" },
	{ "memory-limit", SETTING(SIZE, capture.memory.limit_bytes), .minimum = 32 << 20, .maximum = UINT64_C(64) << 30,
	  .default_text = "256M",
	  .help = "The memory limit for the stacks, names, threads, mappings and symbols of the targets; it does not "
	          "include the ring buffers" },
	{ "debug-dir", SETTING(STRINGS, capture.debug_directories), .value_name = "DIR",
	  .completion = COMPLETE_DIRECTORY, .help = "Look for debug files in this directory too; repeatable" },
	{ 0 },
};

const struct option_spec source_options[] = {
	{ "off-cpu", SETTING(FLAG, capture.off_cpu), .help = "Record waits too: locks, sleeps, I/O and the run queue" },
	{ "requests", SETTING(FLAG, capture.requests),
	  .help = "Record a span for every request on the targets' sockets, and for their calls to other servers; "
	          "implies --off-cpu" },
	{ "alloc", SETTING(FLAG, capture.allocations),
	  .help = "Record allocations and frees too; each such call costs the target 1 to 2 microseconds" },
	{ "alloc-interval", SETTING(SIZE, capture.allocation_interval_bytes), .minimum = 1, .maximum = 1 << 30,
	  .default_text = "32K", .help = "The mean number of bytes between two sampled allocations" },
	{ 0 },
};

const struct option_spec probe_options[] = {
	{ "span-func", SETTING(STRINGS, capture.span_functions), .value_name = "[NAME=]FUNCTION",
	  .help = "Record a span for every call of this function, given by its name, a unique part of that, or a "
	          "pattern; "
	          "NAME=BEGIN,END,id=argN makes a span between calls of two functions that have the same argument; "
	          "append ,tag=argN or ,tag=argN:int or ,tag=argN:argM for a tag; `spperf list` shows the functions; "
	          "repeatable" },
	{ "span-usdt", SETTING(STRINGS, capture.span_probes), .value_name = "NAME=PROVIDER:BEGIN,PROVIDER:END",
	  .help = "Record a span between two USDT probes (write END|PROVIDER:END for several end probes); its tag is "
	          "the first argument if that is text, unless you "
	          "append ,tag=argN or ,tag=argN:int or ,tag=argN:argM or ,tag=none; repeatable" },
	{ "runtime-spans", SETTING(FLAG, capture.runtime_spans),
	  .help = "Record spans for CPython's garbage collections and imports, for HotSpot's garbage collections, "
	          "compilations and monitors, and for Node's garbage collections; in Go, record garbage collections "
	          "and the waits of goroutines" },
	{ "probe-file", SETTING(STRINGS, capture.probe_files), .value_name = "PATH", .completion = COMPLETE_FILE,
	  .help = "Attach the probes for spans and allocations to this library or program too, before a target loads "
	          "it; repeatable" },
	{ 0 },
};
