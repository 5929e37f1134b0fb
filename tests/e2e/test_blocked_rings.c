/*
 * Tests recording while a BPF ring is blocked by a record that a preempted thread has reserved but not submitted. The
 * records behind it must arrive late, and must not be lost.
 */
#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "tests/support/ring_block.h"
#include "tests/support/stalls.h"
#include "tests/support/transcript.h"

#define DATA scratch_path("blocked.data")
#define PAIR "outer{ inner{ } }"
/* This many pairs of spans fill a thread's marker buffer several times. */
#define PAIRS_PER_ROUND 1000

static void run_round(const struct child *target, int round)
{
	kill(target->pid, SIGUSR1);
	await_output(target, text_of("done %d", round));
}

static struct child start_marked_workload(void)
{
	require_root();
	return start_workload("marked --await --buffered pairs %d", PAIRS_PER_ROUND);
}

TEST(an_idle_thread_s_buffer_does_not_overtake_its_batches_in_the_ring)
{
	struct child target = start_marked_workload();
	struct child recorder = start_recording(DATA, "-p %d", target.pid);
	run_round(&target, 1);
	/* When the stopped recorder resumes, it sees that the thread has been busy, and reads the thread's buffer. */
	kill(recorder.pid, SIGSTOP);
	waitpid(recorder.pid, NULL, WUNTRACED);
	run_round(&target, 2);
	struct ring_block *block = ring_block_start(&recorder, SPAN_RING);
	run_round(&target, 3);
	kill(recorder.pid, SIGCONT);
	sleep_ms(600);
	ring_block_stop(block);

	/* The spans that are still in the thread's buffer must reach the file without the recorder's final flush. */
	for (int tries = 0; count_parts(transcribe(DATA).text, PAIR) < 3 * PAIRS_PER_ROUND && tries < 50; tries++)
		sleep_ms(200);
	stop(&recorder, SIGKILL);
	stop(&target, SIGKILL);
	struct transcript spans = transcribe(DATA);
	assert_int_equal(spans.lost_events, 0);
	assert_int_equal(count_parts(spans.text, PAIR), 3 * PAIRS_PER_ROUND);
}

/*
 * Records two rounds of spans, and sends the recorder SIGINT while the second round is in the blocked ring. Returns the
 * recorder's stderr.
 */
static const char *end_while_blocked(void (*wait_before_unblocking)(void))
{
	struct child target = start_marked_workload();
	struct child recorder = start_recording(DATA, "-p %d", target.pid);
	run_round(&target, 1);
	struct ring_block *block = ring_block_start(&recorder, SPAN_RING);
	run_round(&target, 2);
	kill(recorder.pid, SIGINT);
	wait_before_unblocking();
	ring_block_stop(block);
	const char *err = finish(&recorder).err;
	stop(&target, SIGKILL);
	return err;
}

static void wait_briefly(void)
{
	sleep_ms(300);
}

static void wait_until_recording_has_ended(void)
{
	for (int tries = 0; !json_bool_at(info_of(DATA), "ended_cleanly") && tries < 100; tries++)
		sleep_ms(200);
}

TEST(the_recorder_gives_up_on_a_ring_that_stays_blocked_and_says_so)
{
	const char *err = end_while_blocked(wait_until_recording_has_ended);
	assert_contains(err, "got no CPU time");
	assert_lacks(err, "nothing lost");
}

TEST(a_recording_that_ends_while_the_ring_is_blocked_has_every_span)
{
	assert_contains(without_kernel_drops(end_while_blocked(wait_briefly)), "nothing lost");
	assert_int_equal(count_parts(transcribe(DATA).text, PAIR), 2 * PAIRS_PER_ROUND);
}

/*
 * Asks a flight recorder for a dump while the records of a 200 ms request are still in the blocked rings. Returns the
 * path of the dump.
 */
static const char *dump_while_blocked(const char *ring_name)
{
	require_root();
	struct stalls stalls = stalls_start();
	struct child recorder = start_recording(stalls_path(&stalls, "f.data"), "-p %d --flight 1m", stalls.child.pid);
	struct ring_block *block = ring_block_start(&recorder, ring_name);
	stalls_order(&stalls, "request 200");
	kill(recorder.pid, SIGUSR1);
	sleep_ms(500);
	ring_block_stop(block);
	const char *path = stalls_path(&stalls, "f.0001.data");
	await_output(&recorder, text_of("Wrote %s (", path));
	stalls_order(&stalls, "quit");
	finish(&recorder);
	return path;
}

TEST(a_dump_waits_for_the_spans_before_it)
{
	const char *path = dump_while_blocked(SPAN_RING);
	assert_int_equal(json_integer_at(info_of(path), "lost_span_events"), 0);
	assert_true(span_figure(path, "request", "max_ns") >= 200 * NS_PER_MS);
}

TEST(a_dump_waits_for_the_samples_before_it)
{
	assert_true(weight_of(folded(dump_while_blocked(CPU_RINGS), ""), ";stall") > 0);
}

TEST(samples_are_symbolized_though_their_process_ended_seconds_before_they_were_read)
{
	require_root();
	struct child shell =
		start("sh -c 'trap \"%s 200; echo done 1\" USR1; echo ready; while :; do sleep 0.05; done'",
	              built_path("workloads/split"));
	await_output(&shell, "ready");
	struct child recorder = start_recording(DATA, "-p %d", shell.pid);
	struct ring_block *block = ring_block_start(&recorder, CPU_RINGS);
	run_round(&shell, 1);
	sleep_ms(1600);
	ring_block_stop(block);
	stop(&recorder, SIGINT);
	stop(&shell, SIGKILL);
	assert_share(folded(DATA, ""), "^split;", ";main;(heavy|light)", 0.9);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_idle_thread_s_buffer_does_not_overtake_its_batches_in_the_ring),
		cmocka_unit_test(the_recorder_gives_up_on_a_ring_that_stays_blocked_and_says_so),
		cmocka_unit_test(a_recording_that_ends_while_the_ring_is_blocked_has_every_span),
		cmocka_unit_test(a_dump_waits_for_the_spans_before_it),
		cmocka_unit_test(a_dump_waits_for_the_samples_before_it),
		cmocka_unit_test(samples_are_symbolized_though_their_process_ended_seconds_before_they_were_read),
	};
	return RUN_TESTS(tests);
}
