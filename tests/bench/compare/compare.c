/*
 * Compares the overhead of spperf with that of perf, bpftrace and offcputime. Run it with `make bench-compare`. The
 * profilers take turns, so that a change in the machine's speed affects them all. Each test prints its figures, and
 * fails if it misses one of the goals in docs/performance.md.
 */
#include <sys/stat.h>

#include "base/clock.h"
#include "tests/bench/compare/profilers.h"
#include "tests/support/figures.h"
#include "tests/support/profile.h"

#define LOOP_ROUNDS 21
#define ROUNDS 7
#define SLOW_ROUNDS 3
#define MEGABYTE 1e6

#define SQLITE "sqlite3 :memory: '.read tests/workloads/queries.sql'"
#define CLANG "clang++ -O2 -c -o /dev/null tests/workloads/templates.cpp"

/*
 * The numbers that a workload of loops.c printed, by profiler and round. Each run with a profiler is paired with a run
 * without one just before it, because the machine's noise changes from second to second. The arrays of a profiler that
 * was not run are NULL.
 */
struct paired_series {
	ARRAY(double) with[PROFILER_END];
	ARRAY(double) without[PROFILER_END];
};

static double printed_under(enum profiler profiler, const char *command)
{
	return strtod(run_trial(profiler, command, false).target.out, NULL);
}

static struct paired_series measure_loop(const char *command, const enum profiler *profilers, size_t count)
{
	struct paired_series series = { 0 };
	AUTO_ARRAY(enum profiler) working = NULL;
	for (size_t i = 0; i < count; i++)
		if (profiler_works(profilers[i]))
			arrput(working, profilers[i]);
	for (int round = 0; round < LOOP_ROUNDS; round++) {
		FOR_EACH(profiler, working) {
			arrput(series.without[*profiler], printed_under(UNPROFILED, command));
			arrput(series.with[*profiler], printed_under(*profiler, command));
		}
	}
	return series;
}

/* Prints how long spperf's BPF programs run for each sample of a command, and checks that its stacks are complete. */
static void measure_bpf_time(const char *name, const char *command)
{
	AUTO_ARRAY(double) sample_us = NULL;
	AUTO_ARRAY(double) complete = NULL;
	for (int round = 0; round < SLOW_ROUNDS; round++) {
		struct trial trial = run_trial(SPPERF, command, true);
		yajl_val info = info_of(trial.recording);
		double samples = json_number_at(info, "samples");
		arrput(sample_us, trial.bpf_seconds * 1e6 / samples);
		arrput(complete, 100 * json_number_at(info, "complete_stacks") / samples);
	}
	report_figure(text_of("%s: BPF run time for a sample", name), sample_us, "us");
	expect_at_most("percentage of truncated stacks",
	               100 - report_figure(text_of("%s: complete stacks", name), complete, "%"), 0.5);
}

/*
 * Measures the share of the loop's time that each profiler takes, beyond the interruptions that occur without a
 * profiler. The goal is that spperf takes at most `highest_ratio` times as much as `rival`.
 */
static void compare_time_taken(unsigned depth, enum profiler rival, double highest_ratio)
{
	const enum profiler profilers[] = { SPPERF, PERF_FRAME_POINTERS, PERF_DWARF_8K, PERF_DWARF_64K, BPFTRACE };
	const char *command = text_of("%s %s interruptions %u", on_last_cpu(), built_path("bench/loops"), depth);
	struct paired_series taken = measure_loop(command, profilers, COUNT_OF(profilers));
	report_figure("interrupted without a profiler", taken.without[SPPERF], "%");
	double medians[PROFILER_END] = { 0 };
	for (enum profiler profiler = SPPERF; profiler < PROFILER_END; profiler++) {
		ARRAY(double) added = taken.with[profiler];
		for (ptrdiff_t i = 0; i < arrlen(added); i++)
			added[i] -= taken.without[profiler][i];
		if (added)
			medians[profiler] = report_figure(text_of("taken by %s", profiler_name(profiler)), added, "%");
	}
	measure_bpf_time("spperf", command);
	expect_at_most(text_of("spperf / %s", profiler_name(rival)), medians[SPPERF] / medians[rival], highest_ratio);
	assert_goals_met();
}

TEST(time_taken_from_a_shallow_stack)
{
	compare_time_taken(0, PERF_DWARF_8K, 1);
}

TEST(time_taken_from_200_frames_of_512_bytes)
{
	compare_time_taken(200, PERF_DWARF_64K, 0.7);
}

/* Measures how much each profiler slows down context switches. `prefix` is put before the workload's command. */
static void compare_ping_pong(const char *prefix)
{
	const enum profiler profilers[] = { SPPERF, SPPERF_OFF_CPU, PERF_FRAME_POINTERS, PERF_DWARF_8K, OFFCPUTIME };
	struct paired_series trips = measure_loop(text_of("%s %s ping-pong", prefix, built_path("bench/loops")),
	                                          profilers, COUNT_OF(profilers));
	report_figure("a round trip", trips.without[SPPERF], "ns");
	double slowdown[PROFILER_END] = { 0 };
	for (enum profiler profiler = SPPERF; profiler < PROFILER_END; profiler++)
		if (trips.with[profiler])
			slowdown[profiler] = report_ratio(text_of("under %s", profiler_name(profiler)),
			                                  trips.with[profiler], trips.without[profiler]);
	expect_at_most("slowdown under spperf", slowdown[SPPERF], 1.03);
	expect_at_most("slowdown under spperf --off-cpu", slowdown[SPPERF_OFF_CPU], 1.25);
	assert_goals_met();
}

TEST(pipe_ping_pong_on_one_cpu)
{
	compare_ping_pong(on_last_cpu());
}

TEST(pipe_ping_pong_on_any_cpus)
{
	compare_ping_pong("");
}

TEST(real_programs)
{
	measure_bpf_time("sqlite3", SQLITE);
	measure_bpf_time("clang++", CLANG);
	require_program("redis-benchmark");
	measure_bpf_time("Redis", "scripts/bench-redis.sh");
	measure_bpf_time("spans", text_of("%s spans", built_path("bench/marker_loop")));
	assert_goals_met();
}

static double size_of(const char *path)
{
	struct stat status;
	assert_int_equal(stat(path, &status), 0);
	return (double)status.st_size;
}

/* The costs of one profiler, with one value from each round. */
struct costs {
	ARRAY(double) bytes_per_sample;
	/* CPU time. */
	ARRAY(double) recorder_seconds;
	ARRAY(double) recorder_megabytes;
	/* Wall time. */
	ARRAY(double) export_seconds;
	/* The CPU time of recording and exporting together. */
	ARRAY(double) total_seconds;
	ARRAY(double) attach_ms;
	/* The wall time of attaching, stopping and exporting together. */
	ARRAY(double) elapsed_ms;
};

/* Records and exports a command once, and appends what that cost. For perf, `perf script` serves as the export. */
static void add_costs(struct costs *costs, enum profiler profiler, const char *command)
{
	struct trial trial = run_trial(profiler, command, false);
	uint64_t start_ns = monotonic_ns();
	struct outcome export =
		profiler == SPPERF ? run_ok("spperf export %s -o %s", trial.recording, scratch_path("out"))
				   : run_ok("perf script --no-inline -i %s > %s", trial.recording, scratch_path("out"));
	double export_seconds = (double)(monotonic_ns() - start_ns) / NS_PER_SECOND;
	double samples = profiler == SPPERF ? json_number_at(info_of(trial.recording), "samples")
	                                    : strtod(run_ok("grep -c '^$' %s", scratch_path("out")).out, NULL);
	arrput(costs->bytes_per_sample, size_of(trial.recording) / samples);
	arrput(costs->recorder_seconds, trial.profiler.cpu_seconds);
	arrput(costs->recorder_megabytes, trial.profiler.peak_bytes / MEGABYTE);
	arrput(costs->export_seconds, export_seconds);
	arrput(costs->total_seconds, trial.profiler.cpu_seconds + export.cpu_seconds);
	arrput(costs->attach_ms, 1000 * trial.attach_seconds);
	arrput(costs->elapsed_ms, 1000 * (trial.attach_seconds + trial.finish_seconds + export_seconds));
}

TEST(the_recorder_and_the_export_on_clang)
{
	struct costs ours = { 0 }, perf = { 0 };
	for (int round = 0; round < SLOW_ROUNDS; round++) {
		add_costs(&ours, SPPERF, CLANG);
		add_costs(&perf, PERF_DWARF_64K, CLANG);
	}
	report_figure("perf: file size per sample", perf.bytes_per_sample, "bytes");
	expect_at_most("bytes per sample",
	               report_figure("spperf: file size per sample", ours.bytes_per_sample, "bytes"), 100);
	report_figure("perf: recorder memory", perf.recorder_megabytes, "MB");
	expect_at_most("recorder memory, in MB",
	               report_figure("spperf: recorder memory", ours.recorder_megabytes, "MB"), 120);
	report_figure("perf: recorder CPU", perf.recorder_seconds, "s");
	report_figure("spperf: recorder CPU", ours.recorder_seconds, "s");
	report_figure("perf script --no-inline", perf.export_seconds, "s");
	report_figure("spperf export", ours.export_seconds, "s");
	expect_at_most(
		"CPU time relative to perf",
		report_ratio("CPU of recording and export, spperf / perf", ours.total_seconds, perf.total_seconds),
		0.25);
	expect_at_most("export time relative to perf",
	               report_ratio("export, spperf / perf", ours.export_seconds, perf.export_seconds), 0.1);
	assert_goals_met();
}

TEST(attaching_to_a_small_program_stopping_and_exporting)
{
	struct costs ours = { 0 }, perf = { 0 };
	for (int round = 0; round < ROUNDS; round++) {
		add_costs(&ours, SPPERF, text_of("%s 200", built_path("workloads/split")));
		add_costs(&perf, PERF_DWARF_8K, text_of("%s 200", built_path("workloads/split")));
	}
	report_figure("perf: attach", perf.attach_ms, "ms");
	expect_at_most("milliseconds to attach", report_figure("spperf: attach", ours.attach_ms, "ms"), 150);
	report_figure("perf: attach, stop and export", perf.elapsed_ms, "ms");
	report_figure("spperf: attach, stop and export", ours.elapsed_ms, "ms");
	expect_at_most("elapsed time relative to perf", report_ratio("spperf / perf", ours.elapsed_ms, perf.elapsed_ms),
	               1);
	assert_goals_met();
}

TEST(ten_kilohertz_on_every_cpu)
{
	const char *path = record("-F 10000 -- sh -c 'for i in $(seq $(nproc)); do " CLANG " & done; wait'");
	yajl_val info = info_of(path);
	printf("  %.0f samples in %.1f s\n", json_number_at(info, "samples"),
	       json_number_at(info, "duration_ns") / NS_PER_SECOND);
	expect_at_most("lost samples", json_number_at(info, "lost_samples"), 0);
	assert_goals_met();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(time_taken_from_a_shallow_stack),
		cmocka_unit_test(time_taken_from_200_frames_of_512_bytes),
		cmocka_unit_test(pipe_ping_pong_on_one_cpu),
		cmocka_unit_test(pipe_ping_pong_on_any_cpus),
		cmocka_unit_test(real_programs),
		cmocka_unit_test(the_recorder_and_the_export_on_clang),
		cmocka_unit_test(attaching_to_a_small_program_stopping_and_exporting),
		cmocka_unit_test(ten_kilohertz_on_every_cpu),
	};
	return RUN_TESTS(tests);
}
