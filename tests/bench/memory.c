/*
 * Checks that the recorder's memory stays within the default --memory-limit, while tests/workloads/multiply.c creates
 * more and more stacks, names, threads, mappings or processes. Run it with `make bench-memory`.
 */
#include <sys/wait.h>

#include "system/procfs.h"
#include "tests/support/figures.h"
#include "tests/support/profile.h"
#include "tests/support/pyroscope.h"
#include "tests/support/terminal.h"

#define MULTIPLY built_path("workloads/multiply")
#define LIMIT_MIB 256
#define MIB (1024.0 * 1024)

/*
 * Polls the memory of the recorder `pid` until `target` exits, or until the recorder does if `target` is 0. The goal
 * applies to the peak of anonymous memory, which excludes the ring buffers and the pages of mapped files.
 */
static void watch_memory(const char *what, pid_t pid, pid_t target)
{
	double anonymous_mib = 0, resident_mib = 0;
	for (siginfo_t info = { 0 };
	     waitid(P_PID, (id_t)(target ?: pid), &info, WEXITED | WNOHANG | WNOWAIT) == 0 && !info.si_pid;
	     sleep_ms(10)) {
		AUTO_FREE char *status = read_kernel_file("/proc/%d/status", pid);
		const char *anonymous = status ? strstr(status, "RssAnon:") : NULL,
			   *peak = status ? strstr(status, "VmHWM:") : NULL;
		if (!anonymous || !peak)
			continue;
		anonymous_mib = MAX(anonymous_mib, strtod(anonymous + strlen("RssAnon:"), NULL) / 1024);
		resident_mib = strtod(peak + strlen("VmHWM:"), NULL) / 1024;
	}
	printf("%s: %.0f MiB resident, with the ring buffers and mapped files\n", what, resident_mib);
	expect_at_most(text_of("%s: MiB of anonymous memory", what), anonymous_mib, LIMIT_MIB);
}

/* Records multiply with the arguments in `workload`, and returns the recording's path. `output` labels the figures. */
static const char *measure(const char *output, const char *options, const char *workload)
{
	const char *path = fresh_recording_path();
	struct child recorder =
		start_recording(path, "-F 4000 --buffer-size 16M %s -- %s %s", options, MULTIPLY, workload);
	watch_memory(text_of("%s, %s", workload, output), recorder.pid, 0);
	struct outcome outcome = finish(&recorder);
	assert_int_equal(outcome.status, 0);
	const char *summary = strstr(outcome.err, "Recorded ");
	printf("  %.*s\n", (int)strcspn(summary, "\n"), summary);
	return path;
}

TEST(stacks_in_a_plain_file)
{
	const char *path = measure("a plain file", "", "stacks 15000");
	const char *const readers[] = { "info", "report" };
	for (size_t i = 0; i < COUNT_OF(readers); i++)
		printf("  spperf %s: %.0f MiB\n", readers[i],
		       run_ok("spperf %s %s", readers[i], path).peak_bytes / MIB);
	assert_goals_met();
}

TEST(stacks_in_the_other_outputs)
{
	AUTO(mock_server_stop) struct mock_server *server = mock_server_start((struct mock_server_options){ 0 });
	measure("--flight", "--flight 1m", "stacks 10000");
	measure("--rotate", "--rotate 1m", "stacks 10000");
	measure("--push", text_of("--push %s --name bench", mock_server_url(server)), "stacks 10000");
	assert_goals_met();
}

TEST(stacks_in_top)
{
	struct child target = start_workload("multiply stacks 10000");
	const char *pid_path = scratch_path("top.pid");
	struct terminal top = terminal_start(
		120, "sh -c 'echo $$ > %s; TERM=xterm exec spperf top -F 4000 --buffer-size 16M --window 1m -p %d'",
		pid_path, target.pid);
	terminal_await(&top, "leaf");
	/* Nothing reads the terminal from here on, so switch to the help screen, which produces little output. */
	terminal_type(&top, "?");
	watch_memory("stacks 10000, top", (pid_t)strtol(read_whole_file(pid_path, NULL), NULL, 10), target.pid);
	finish(&target);
	terminal_finish(&top);
	assert_goals_met();
}

TEST(names_threads_mappings_and_processes)
{
	const char *const workloads[] = { "names 1000000", "threads 50000", "mappings 60000", "processes 2000" };
	for (size_t i = 0; i < COUNT_OF(workloads); i++)
		measure("a plain file", "", workloads[i]);
	assert_goals_met();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stacks_in_a_plain_file),
		cmocka_unit_test(stacks_in_the_other_outputs),
		cmocka_unit_test(stacks_in_top),
		cmocka_unit_test(names_threads_mappings_and_processes),
	};
	return RUN_TESTS(tests);
}
