#include "cli/recorder_options.h"

#include <string.h>

#include "symbolize/locations.h"
#include "system/perf/event_spec.h"
#include "system/procfs.h"

#define SETTING(type, field, ...) OPTION_##type(struct recorder_settings, field, ##__VA_ARGS__)

static const char *const unwind_methods[] = { [UNWIND_DWARF] = "dwarf", [UNWIND_FRAME_POINTERS] = "fp", NULL };

const struct option_spec target_options[] = {
	{ "pid", 'p', SETTING(PIDS, pids), .help = "Record these running processes" },
	{ "cgroup", SETTING(STRING, capture.cgroup_path), .value_name = "PATH", .completion = COMPLETE_FOLDER,
	  .help = "Record every process in this cgroup and below it" },
	{ "all", 'a', SETTING(FLAG, capture.whole_machine), .help = "Record the whole machine" },
	{ "no-children", SETTING(FLAG, capture.no_children), .help = "Leave out the targets' child processes" },
	{ 0 },
};

const struct option_spec sampling_options[] = {
	{ "frequency", 'F', SETTING(INTEGER, capture.frequency_hz, 1, 100000), .value_name = "HZ", .preset = "999",
	  .help = "Samples a second on each busy CPU" },
	{ "event", 'e', SETTING(STRINGS, capture.events), .value_name = "EVENT[/PERIOD]",
	  .choice_at = generic_event_name,
	  .help = "Sample this event, every PERIOD counts; repeatable; without it cycles, or cpu-clock where there is "
	          "no PMU" },
	{ "unwind", SETTING(CHOICE, capture.unwind), .choices = unwind_methods, .preset = "dwarf",
	  .help = "Unwind by the binaries' own tables, or by frame pointers alone" },
	{ "buffer-size", SETTING(SIZE, capture.buffer_bytes), .minimum = 64 << 10, .maximum = 1 << 30,
	  .help = "The size of each CPU's ring, rounded up to a power of two; without it 8M, more above 1,024 Hz, "
	          "and less on large machines and with --flight, --rotate or --push" },
	{ "memory-limit", SETTING(SIZE, capture.memory.limit_bytes), .minimum = 32 << 20, .maximum = UINT64_C(64) << 30,
	  .preset = "256M",
	  .help = "The most memory for the stacks, names, threads, mappings and symbols of the targets; the rings come "
	          "on top" },
	{ "debug-dir", SETTING(STRINGS, capture.debug_directories), .value_name = "DIR", .completion = COMPLETE_FOLDER,
	  .help = "Look for debug files in this folder too; repeatable" },
	{ 0 },
};

const struct option_spec source_options[] = {
	{ "off-cpu", SETTING(FLAG, capture.off_cpu), .help = "Record waits too: locks, sleeps, I/O and the run queue" },
	{ "alloc", SETTING(FLAG, capture.allocations),
	  .help = "Record allocations and frees too; each such call costs the target 1 to 2 microseconds" },
	{ "alloc-interval", SETTING(SIZE, capture.allocation_interval_bytes), .minimum = 1, .maximum = 1 << 30,
	  .preset = "32K", .help = "The mean number of bytes between two sampled allocations" },
	{ "span-func", SETTING(STRINGS, capture.span_functions), .value_name = "SYMBOL",
	  .help = "Record a span for every call of this function; repeatable" },
	{ "span-usdt", SETTING(STRINGS, capture.span_probes), .value_name = "NAME=PROVIDER:BEGIN,PROVIDER:END",
	  .help = "Record a span between two USDT probes, tagged with the first argument if that is text, or as a "
	          "last ,tag=argN or ,tag=argN:int or ,tag=argN:argM or ,tag=none says; repeatable" },
	{ "runtime-spans", SETTING(FLAG, capture.runtime_spans),
	  .help = "Record CPython's collections and imports, and HotSpot's collections, compilations and monitors" },
	{ "probe-file", SETTING(STRINGS, capture.probe_files), .value_name = "PATH", .completion = COMPLETE_FILE,
	  .help = "Put those probes into this library or program too, before a target loads it; repeatable" },
	{ 0 },
};

/* If `*pid` is the id of a thread, it is replaced by the id of that thread's process. */
static struct error *check_process(uint32_t *pid)
{
	struct process_status status;
	if (!procfs_status(*pid, &status))
		return error_new("cannot attach to %u: no such process (find its id with pgrep or ps)", *pid);
	if (status.is_zombie)
		return error_new("cannot attach to %u: it has exited (find a running process with pgrep or ps)", *pid);
	if (status.pid == (uint32_t)getpid())
		return error_new("cannot attach to %u: that is this spperf (give another process)", *pid);
	*pid = status.pid;
	return NULL;
}

static bool is_number(const char *word)
{
	return *word && !word[strspn(word, "0123456789")];
}

struct error *recorder_options_check(struct recorder_settings *settings)
{
	const struct capture_options *capture = &settings->capture;
	int kinds = !!settings->pids + !!settings->command + !!capture->cgroup_path + capture->whole_machine;
	if (kinds == 0)
		return error_usage("nothing to record (give -p PID, -- COMMAND, --cgroup PATH or -a)");
	if (settings->command && is_number(settings->command[0]))
		return error_usage("'%s' looks like a process id, not a command (give ids as -p PID[,PID])",
		                   settings->command[0]);
	if (kinds > 1 && settings->command)
		return error_usage("'%s' would be launched, but there is a target already (give only one of -p, "
		                   "--cgroup, -a and a command)",
		                   settings->command[0]);
	if (kinds > 1)
		return error_usage("more than one kind of target (give only one of -p, --cgroup and -a)");
	if (capture->no_children && (capture->cgroup_path || capture->whole_machine))
		return error_usage("--no-children does not go with --cgroup or -a (leave it out)");
	if (capture->allocations && capture->whole_machine)
		return error_usage("--alloc with -a would slow every program on the machine (give -p or --cgroup)");
	if (capture->probe_files &&
	    !(capture->allocations || capture->span_functions || capture->span_probes || capture->runtime_spans))
		return error_usage("--probe-file has no probes to place (give --span-func, --span-usdt, "
		                   "--runtime-spans or --alloc)");
	settings->capture.command = settings->command;
	TRY(debug_directories_check(capture->debug_directories, arrlenu(capture->debug_directories)));
	TRY(procfs_check());
	FOR_EACH(pid, settings->pids)
		TRY(check_process(pid));
	return NULL;
}
