#include "tests/bench/compare/profilers.h"

#include <bpf/bpf.h>
#include <signal.h>

#include "base/clock.h"

/* The delay (-D) makes perf print "Events enabled" when it has started to record. */
#define PERF "perf record -D 1 -F 999 -o $FILE -p $PID "

static const struct {
	const char *name;
	const char *command;
	/* What the profiler prints once it is recording. */
	const char *ready;
} profilers[PROFILER_END] = {
	[UNPROFILED] = { "no profiler", NULL, NULL },
	[SPPERF] = { "spperf", "spperf record -o $FILE -p $PID", "Recording " },
	[SPPERF_OFF_CPU] = { "spperf --off-cpu", "spperf record --off-cpu -o $FILE -p $PID", "Recording " },
	[PERF_FRAME_POINTERS] = { "perf -g", PERF "-g", "Events enabled" },
	[PERF_DWARF_8K] = { "perf dwarf, 8 KB", PERF "--call-graph dwarf", "Events enabled" },
	[PERF_DWARF_64K] = { "perf dwarf, 65528", PERF "--call-graph dwarf,65528", "Events enabled" },
	[BPFTRACE] = { "bpftrace ustack",
	               "bpftrace -B none -e 'profile:hz:999 /pid == $1/ { @[ustack] = count(); } "
	               "interval:ms:50 /!@said/ { @said = 1; printf(\"running\\n\"); }' $PID",
	               "running\n" },
	[OFFCPUTIME] = { "offcputime", "env PYTHONUNBUFFERED=1 offcputime-bpfcc -p $PID", "Tracing " },
};

const char *profiler_name(enum profiler profiler)
{
	return profilers[profiler].name;
}

const char *on_last_cpu(void)
{
	return text_of("taskset -c %ld", sysconf(_SC_NPROCESSORS_ONLN) - 1);
}

bool profiler_works(enum profiler profiler)
{
	const char *check = profiler == OFFCPUTIME ? "offcputime-bpfcc -p $$ 1"
	                    : profiler == BPFTRACE ? "bpftrace -e 'profile:hz:99 { exit(); }'"
	                                           : "true";
	if (run("%s", check).status == 0)
		return true;
	printf("  %s: left out, as `%s` fails here\n", profiler_name(profiler), check);
	return false;
}

static double seconds_since(uint64_t start_ns)
{
	return (double)(monotonic_ns() - start_ns) / NS_PER_SECOND;
}

static double bpf_seconds_of(pid_t pid)
{
	return strtod(run("cat /proc/%d/fdinfo/* | awk '/^run_time_ns:/ { sum += $2 } END { print sum + 0 }'", pid).out,
	              NULL) /
	       NS_PER_SECOND;
}

struct trial run_trial(enum profiler profiler, const char *command, bool counts_bpf_time)
{
	require_root();
	struct trial trial = { .recording = scratch_path("trial.data") };
	const char *gate = scratch_path("gate");
	run_ok("rm -f %s %s; mkfifo %s", trial.recording, gate, gate);
	/*
	 * The target is a shell that waits on the FIFO `gate` until the profiler has attached. To count BPF time, the
	 * shell waits again after the command, so that the profiler and its BPF programs still exist when their
	 * statistics are read.
	 */
	write_whole_file(scratch_path("command"), command, strlen(command));
	const char *script = counts_bpf_time ? "" : "exec";
	struct child target = start("sh -c 'read _ < %s; eval \"%s $(cat %s)\"; echo finished; read _ < %s'", gate,
	                            script, scratch_path("command"), gate);
	struct child recorder = { 0 };
	uint64_t start_ns = monotonic_ns();
	if (profiler != UNPROFILED) {
		setenv("FILE", trial.recording, 1);
		setenv("PID", text_of("%d", target.pid), 1);
		recorder = start("taskset -c 0 %s", profilers[profiler].command);
		await_output(&recorder, profilers[profiler].ready);
	}
	trial.attach_seconds = seconds_since(start_ns);

	AUTO_CLOSE int statistics = counts_bpf_time ? bpf_enable_stats(BPF_STATS_RUN_TIME) : -1;
	start_ns = monotonic_ns();
	write_whole_file(gate, "\n", 1);
	if (counts_bpf_time) {
		assert_true(statistics >= 0);
		await_output(&target, "finished\n");
		trial.bpf_seconds = bpf_seconds_of(recorder.pid);
		write_whole_file(gate, "\n", 1);
	}
	trial.target = finish(&target);
	assert_int_equal(trial.target.status, 0);
	start_ns = monotonic_ns();
	if (recorder.pid)
		trial.profiler = stop(&recorder, SIGINT);
	trial.finish_seconds = seconds_since(start_ns);
	return trial;
}
