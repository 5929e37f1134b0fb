/* Drives `spperf top` in a tmux server of its own, and reads the screen. */
#include <regex.h>
#include <signal.h>

#include "base/clock.h"
#include "tests/support/stalls.h"

static const char *tmux(void)
{
	return text_of("env LC_ALL=C.UTF-8 tmux -f /dev/null -S %s", scratch_path("tmux"));
}

static const char *screen(void)
{
	return run_ok("%s capture-pane -p", tmux()).out;
}

static bool matches(const char *text, const char *pattern)
{
	regex_t expression;
	assert_int_equal(regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB | REG_NEWLINE), 0);
	bool is_match = regexec(&expression, text, 0, NULL, 0) == 0;
	regfree(&expression);
	return is_match;
}

static const char *await_screen(const char *pattern)
{
	const char *text = screen();
	for (uint64_t end_ns = monotonic_ns() + 30 * NS_PER_SECOND; !matches(text, pattern); text = screen()) {
		if (monotonic_ns() > end_ns)
			fail_msg("the screen never matched %s:\n%s", pattern, text);
		sleep_ms(30);
	}
	return text;
}

static void press(const char *keys)
{
	run_ok("%s send-keys %s", tmux(), keys);
}

static struct child server;

static void start_server(void)
{
	require_root();
	require_program("tmux");
	server = start("%s -D", tmux());
	run_ok("for i in $(seq 3000); do test -S %s && exit; sleep 0.02; done; false", scratch_path("tmux"));
}

static int stop_server(__attribute__((unused)) void **state)
{
	if (server.pid)
		stop(&server, SIGTERM);
	server.pid = 0;
	unlink(scratch_path("tmux"));
	return 0;
}

/*
 * Starts `top` in tmux. After it has ended, the screen shows its exit status, and whether the terminal modes were
 * restored.
 */
static void start_top(const char *directory, const char *arguments)
{
	start_server();
	const char *script = text_of("trap : INT QUIT; ulimit -c 0; cd %s; modes=$(stty -g); echo before\n"
	                             "sh -c 'echo $$ > %s; exec %s top --interval 200ms %s'\n"
	                             "echo status $? modes $([ $modes = $(stty -g) ] && echo same); read line\n",
	                             directory, scratch_path("pid"), built_path("spperf"), arguments);
	write_whole_file(scratch_path("top.sh"), script, strlen(script));
	run_ok("%s new-session -d -x 100 -y 30 sh %s", tmux(), scratch_path("top.sh"));
}

static pid_t top_pid(void)
{
	return (pid_t)strtol(read_whole_file(scratch_path("pid"), NULL), NULL, 10);
}

static void check_restored(int status)
{
	assert_contains(await_screen(text_of("status %d modes same", status)), "before\n");
	assert_string_equal(run_ok("%s display -p '#{alternate_on} #{cursor_flag} #{keypad_flag}'", tmux()).out,
	                    "0 1 0\n");
}

TEST(top_shows_hot_functions_and_their_callers_and_sorts_and_filters_them)
{
	require_root();
	struct child target = start_workload("split");
	start_top(scratch_path(""), text_of("-p %d", target.pid));
	await_screen("▾Self .*\n +(9[0-9]|100)\\.[0-9]% .* burn +split$");
	await_screen("Callers of burn\n +[678][0-9]\\.[0-9]% .* heavy < main < .*\n .* light < main");
	press("Tab Down Enter");
	await_screen("Callers of light\n 100\\.0% .* main < ");
	press("BTab s");
	await_screen("▾Total");
	press("/ h e a x BSpace Enter");
	assert_lacks(await_screen("Function with 'hea' .*\n.* heavy +split\n$"), "light");
	press("Escape");
	await_screen(" light +split");
	press("'?'");
	await_screen("Save the window as a recording");
	press("x q");
	check_restored(0);
	stop(&target, SIGKILL);
}

TEST(top_shows_span_percentiles_and_what_ran_or_waited_inside_a_span)
{
	struct stalls stalls = stalls_start();
	start_top(stalls.directory, text_of("-p %d --window 1m --off-cpu", stalls.child.pid));
	await_screen("p50 +p95 +p99 +Max +Span");
	await_screen(" 6[0-9][0-9] us .* parse$");
	stalls_order(&stalls, "job 200");
	await_screen(" 1 +[0-9.]+ m?s .* job$");
	press("BTab s s s s s s Down Down Enter");
	assert_lacks(await_screen("CPU inside parse"), " stall ");
	press("m");
	await_screen("of wall time inside parse");
	stalls_order(&stalls, "quit");
	check_restored(0);
}

TEST(a_paused_window_stands_still_follows_resizes_and_is_what_gets_saved)
{
	struct stalls stalls = stalls_start();
	start_top(stalls.directory, text_of("-p %d --window 1m", stalls.child.pid));
	await_screen(" request$");
	press("p");
	const char *paused = await_screen("PAUSED");
	stalls_order(&stalls, "job 500");
	assert_string_equal(screen(), paused);

	run_ok("%s resize-window -x 40 -y 10", tmux());
	await_screen("^ spperf top .* PAUSED\n.*\n  ▾Self  Total  Function");
	run_ok("%s resize-window -x 3 -y 2", tmux());
	press("Down End PPage Home");
	run_ok("%s resize-window -x 140 -y 50", tmux());
	await_screen("^ spperf top .{115,} PAUSED$");

	press("w");
	await_screen("Saved spperf.0001.data");
	press("Space");
	await_screen(" job$");
	kill(top_pid(), SIGUSR1);
	await_screen("Saved spperf.0002.data");
	stalls_order(&stalls, "quit");
	check_restored(0);
	const char *first = stalls_path(&stalls, "spperf.0001.data");
	assert_true(json_bool_at(info_of(first), "ended_cleanly"));
	assert_true(matches(paused, text_of(" %.0f .* request$", span_figure(first, "request", "count"))));
	assert_true(span_figure(stalls_path(&stalls, "spperf.0002.data"), "job", "count") == 1);
}

TEST(the_terminal_is_restored_whatever_signal_ends_it)
{
	static const int signals[][2] = { { SIGINT, 0 },    { SIGTERM, 0 },   { SIGHUP, 0 },
		                          { SIGQUIT, 131 }, { SIGSEGV, 139 }, { SIGBUS, 135 } };
	struct stalls stalls = stalls_start();
	for (size_t i = 0; i < COUNT_OF(signals); i++) {
		start_top(stalls.directory, text_of("-p %d", stalls.child.pid));
		await_screen("Self");
		kill(top_pid(), signals[i][0]);
		check_restored(signals[i][1]);
		stop_server(NULL);
	}
	stalls_order(&stalls, "quit");
}

TEST(a_failure_to_attach_is_reported_on_the_restored_screen)
{
	require_root();
	start_top(scratch_path(""), text_of("-p %d -e no-such-event", getpid()));
	assert_contains(await_screen("status [12] modes same"), "no-such-event");
	assert_string_equal(run_ok("%s display -p '#{alternate_on}'", tmux()).out, "0\n");
}

TEST(control_characters_in_the_target_s_names_are_escaped)
{
	require_root();
	const char *program = scratch_path("\033[2J%s\xff漢");
	run_ok("cp %s '%s'", built_path("workloads/split"), program);
	struct child target = start("'%s'", program);
	await_output(&target, "ready");
	start_top(scratch_path(""), text_of("-p %d", target.pid));
	const char *text = await_screen(" burn +\\\\x1b\\[2J%s\\\\xff漢$");
	assert_contains(text, text_of("spperf top  pid %d (\\x1b[2J%%s\\xff漢)", target.pid));
	stop(&target, SIGKILL);
	check_restored(0);
}

TEST(top_needs_a_target_and_a_terminal)
{
	assert_int_equal(run("spperf top").status, 2);
	struct outcome outcome = run("spperf top -p %d", getpid());
	assert_int_equal(outcome.status, 1);
	assert_contains(outcome.err, "top needs a terminal");
	assert_string_equal(outcome.out, "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(top_shows_hot_functions_and_their_callers_and_sorts_and_filters_them,
		                          stop_server),
		cmocka_unit_test_teardown(top_shows_span_percentiles_and_what_ran_or_waited_inside_a_span, stop_server),
		cmocka_unit_test_teardown(a_paused_window_stands_still_follows_resizes_and_is_what_gets_saved,
		                          stop_server),
		cmocka_unit_test_teardown(the_terminal_is_restored_whatever_signal_ends_it, stop_server),
		cmocka_unit_test_teardown(a_failure_to_attach_is_reported_on_the_restored_screen, stop_server),
		cmocka_unit_test_teardown(control_characters_in_the_target_s_names_are_escaped, stop_server),
		cmocka_unit_test_teardown(top_needs_a_target_and_a_terminal, stop_server),
	};
	return RUN_TESTS(tests);
}
