/*
 * Tests the recorder with one draining thread for each CPU. `make test-threads` also runs these tests under
 * ThreadSanitizer.
 */
#include <signal.h>

#include "tests/support/pyroscope.h"
#include "tests/support/stalls.h"
#include "tests/support/terminal.h"

#define MULTIPLY built_path("workloads/multiply")
#define UNIT_COUNT 600

TEST(each_cpu_can_have_a_draining_thread_of_its_own)
{
	struct stalls stalls = stalls_start();
	struct child recorder = start_recording(stalls_path(&stalls, "r.data"), "-p %d", stalls.child.pid);
	const char *count = run_ok("cat /proc/%d/task/*/comm | grep -c spperf-drain", recorder.pid).out;
	assert_true(strtol(count, NULL, 10) >= sysconf(_SC_NPROCESSORS_ONLN));
	stalls_order(&stalls, "quit");
	assert_int_equal(finish(&recorder).status, 0);
}

/*
 * Records a workload that has more busy threads than this machine is likely to have free CPUs, and that also starts
 * other programs. Checks that every span arrives and that the stacks are complete.
 */
static void check_recording(const char *name, const char *options)
{
	require_root();
	const char *directory = scratch_path(name), *files = text_of("%s/*", directory);
	struct outcome outcome = run_ok("spperf record -o %s/r.data -F 499 --buffer-size 32M %s -- %s parallel %d",
	                                directory, options, MULTIPLY, UNIT_COUNT);
	const char *err = without_kernel_drops(outcome.err);
	/*
	 * --alloc misses the first moments of each new process. That loss cannot be counted, but it keeps the recorder
	 * from saying "nothing lost".
	 */
	if (!strstr(options, "--alloc"))
		assert_contains(err, "nothing lost");
	assert_lacks(err, "were lost");
	assert_lacks(err, "was lost");
	assert_int_equal(span_figure(files, "unit", "count"), UNIT_COUNT);
	const char *stacks = folded(files, "--profile cpu");
	assert_share(stacks, ";leaf", "start_thread;work_and_wait;leaf", 0.99);
}

TEST(several_draining_threads_record_every_span_and_complete_stacks)
{
	check_recording("plain", "--off-cpu");
}

TEST(several_draining_threads_share_the_probes_of_allocations_and_functions)
{
	check_recording("probes", "--alloc --span-func leaf");
}

TEST(several_draining_threads_lose_nothing_between_rotated_files)
{
	check_recording("rotated", "--off-cpu --rotate 100ms --keep 1000");
}

TEST(several_draining_threads_work_with_a_flight_recorder_s_triggers)
{
	check_recording("flight", "--off-cpu --flight 1m --cooldown 200ms --keep 1000 --trigger 'unit>500us'");
}

TEST(several_draining_threads_work_with_push)
{
	AUTO(mock_server_stop) struct mock_server *server = mock_server_start((struct mock_server_options){ 0 });
	check_recording("pushed", text_of("--push %s --name shop --push-interval 200ms", mock_server_url(server)));
	assert_true(mock_server_total(server, "cpu") > 0);
}

TEST(several_draining_threads_work_with_top)
{
	require_root();
	struct child target = start_workload("multiply parallel 1000000");
	struct terminal top = terminal_start(120, "env TERM=xterm spperf top --interval 100ms -p %d", target.pid);
	terminal_await(&top, "work_and_wait");
	stop(&target, SIGKILL);
	assert_contains(terminal_finish(&top), "Watched pid");
}

/* Each process has a job of its own for its runtime's frames, and segments end while those jobs run. */
TEST(several_draining_threads_hand_stacks_to_the_runtimes_of_several_processes)
{
	require_root();
	require_program("/usr/bin/python3");
	const char *directory = scratch_path("python");
	run_ok("spperf record -o %s/r.data -F 499 --off-cpu --rotate 200ms -- /usr/bin/python3 -I -S -c 'import os, "
	       "time\n"
	       "def spin():\n"
	       "    while time.process_time() < 0.4: sum(range(1000))\n"
	       "children = [os.fork() or os._exit(spin() or 0) for _ in range(3)]\n"
	       "for child in children: os.waitpid(child, 0)'",
	       directory);
	assert_true(weight_of(run_ok("spperf export -f folded -o - %s/*", directory).out, ";spin[; ]") > 100);
}

int main(void)
{
	setenv("SPPERF_CPUS_PER_THREAD", "1", 1);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_cpu_can_have_a_draining_thread_of_its_own),
		cmocka_unit_test(several_draining_threads_record_every_span_and_complete_stacks),
		cmocka_unit_test(several_draining_threads_share_the_probes_of_allocations_and_functions),
		cmocka_unit_test(several_draining_threads_lose_nothing_between_rotated_files),
		cmocka_unit_test(several_draining_threads_work_with_a_flight_recorder_s_triggers),
		cmocka_unit_test(several_draining_threads_work_with_push),
		cmocka_unit_test(several_draining_threads_work_with_top),
		cmocka_unit_test(several_draining_threads_hand_stacks_to_the_runtimes_of_several_processes),
	};
	return RUN_TESTS(tests);
}
