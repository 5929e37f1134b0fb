/* Tests recording under sudo, with a few capabilities, and with no privileges at all. */
#include <signal.h>
#include <sys/stat.h>

#include "tests/support/profile.h"

#define NOBODY 65534
#define AS_NOBODY "setpriv --reuid 65534 --regid 65534 --clear-groups "

/* The environment that sudo sets when the user "nobody" runs it. */
#define UNDER_SUDO "env SUDO_UID=65534 SUDO_GID=65534 SUDO_USER=nobody "

/*
 * Returns a directory that the user "nobody" owns. It holds copies of the programs, because that user may have no
 * access to the build directory.
 */
static const char *home(void)
{
	require_root();
	const char *directory = scratch_path("home");
	run_ok("test -d %s || { mkdir %s && cp %s %s/split %s/processes %s && chown -R 65534:65534 %s; }", directory,
	       directory, built_path("spperf"), built_path("workloads"), built_path("workloads"), directory, directory);
	return directory;
}

static void require_unprivileged_perf_events(void)
{
	if (strtol(read_whole_file("/proc/sys/kernel/perf_event_paranoid", NULL), NULL, 10) > 2)
		cannot_run("kernel.perf_event_paranoid is above 2");
}

TEST(under_sudo_the_user_owns_the_file_and_runs_the_command)
{
	struct outcome outcome =
		run_ok("cd %s && " UNDER_SUDO
	               "./spperf record -o new/out.data -- sh -c 'id -u; id -G; echo $USER; ./split 50'",
	               home());
	assert_string_equal(outcome.out, "65534\n65534\nnobody\nready\n");
	struct stat status;
	assert_int_equal(stat(text_of("%s/new", home()), &status), 0);
	assert_int_equal(status.st_uid, NOBODY);
	assert_int_equal(stat(text_of("%s/new/out.data", home()), &status), 0);
	assert_int_equal(status.st_uid, NOBODY);
	assert_int_equal(status.st_mode & 0777, 0600);
	assert_contains(run_ok("cd %s && " AS_NOBODY "./spperf export new/out.data -f folded -o -", home()).out,
	                ";main;heavy");
}

TEST(under_sudo_the_output_is_opened_with_the_user_s_permissions)
{
	const char *closed = scratch_path("closed");
	run_ok("cd %s && mkdir %s && echo secret > %s/file && ln -s %s/file link.data", home(), closed, closed, closed);
	const char *const outputs[] = { "link.data", text_of("%s/file", closed), text_of("%s/new/out.data", closed) };
	for (size_t i = 0; i < COUNT_OF(outputs); i++) {
		struct outcome outcome =
			run("cd %s && " UNDER_SUDO "./spperf record -o %s -- true", home(), outputs[i]);
		assert_int_equal(outcome.status, 1);
		assert_contains(outcome.err, "permission denied");
	}
	assert_string_equal(run_ok("ls -A %s; cat %s/file", closed, closed).out, "file\nsecret\n");
}

TEST(without_root_a_command_gets_complete_user_stacks)
{
	require_unprivileged_perf_events();
	struct outcome outcome = run_ok("cd %s && " AS_NOBODY
	                                "./spperf record -o own.data -- sh -c './split 600; ./processes names pool'",
	                                home());
	assert_contains(outcome.err, "without root, spans, waits");
	assert_contains(outcome.err, "sudo");
	const char *stacks = folded(text_of("%s/own.data", home()), "");
	assert_between(100 * weight_of(stacks, "^split;_start;.*;main;heavy") / weight_of(stacks, "^split;"), 71, 79);
	assert_true(weight_of(stacks, "^pool;.*;renamed;worker") > 10);
	assert_between(percent_of(stacks, "truncated"), 0, 0.5);
}

TEST(without_root_one_s_own_process_can_be_attached_to)
{
	require_unprivileged_perf_events();
	run_ok("cp %s/processes %s/deleted", home(), home());
	struct child target = start(AS_NOBODY "%s/deleted family", home());
	await_output(&target, "ready");
	run_ok("rm %s/deleted", home());
	const char *path = text_of("%s/attached.data", home());
	struct child recorder = start(AS_NOBODY "%s/spperf record -o %s -p %d", home(), path, target.pid);
	await_output(&recorder, "Recording ");
	stop(&target, SIGUSR1);
	assert_int_equal(finish(&recorder).status, 0);
	const char *stacks = folded(path, "");
	assert_between(weight_of(stacks, ";worker"), 50, 150);
	assert_between(weight_of(stacks, ";main;.*late_child_work"), 50, 150);
	assert_true(weight_of(stacks, ";main;.*;child_work") > 0);
}

TEST(root_refuses_a_link_or_fifo_that_another_user_made_at_the_output_path)
{
	const char *precious = scratch_path("precious");
	run_ok("cd %s && echo mine >%s && " AS_NOBODY "sh -c 'ln -s %s planted.data; mkfifo planted.fifo'", home(),
	       precious, precious);
	const char *const outputs[] = { "planted.data", "planted.fifo" };
	for (size_t i = 0; i < COUNT_OF(outputs); i++) {
		struct outcome outcome =
			run("env -u SUDO_UID timeout 30 spperf record -o %s/%s -- true", home(), outputs[i]);
		assert_int_equal(outcome.status, 1);
		assert_contains(outcome.err, "that user 65534 made");
	}
	/* This symbolic link is created after the recorder has opened its output. */
	run_ok("cd %s && env -u SUDO_UID spperf record --delay 1m -o late.data -- " AS_NOBODY "ln -s %s late.data",
	       home(), precious);
	assert_contains(run("cd %s && env -u SUDO_UID spperf export late.data -o planted.data", home()).err,
	                "that user 65534 made");
	assert_string_equal(run_ok("cat %s*", precious).out, "mine\n");
	assert_true(json_bool_at(info_of(text_of("%s/late.data", home())), "ended_cleanly"));
}

TEST(under_sudo_a_permission_error_says_which_user_was_denied)
{
	const char *secret = scratch_path("secret");
	run_ok("install -m 700 /bin/true %s", secret);
	const char *const push = "--push http://127.0.0.1:1 --name shop";
	const char *const arguments[] = { "-o /out.data -- true", text_of("-- %s", secret),
		                          text_of("%s --token-file %s -- true", push, secret),
		                          text_of("%s --ca-file %s -- true", push, secret) };
	for (size_t i = 0; i < COUNT_OF(arguments); i++) {
		struct outcome outcome = run("cd %s && " UNDER_SUDO "./spperf record %s", home(), arguments[i]);
		assert_int_equal(outcome.status, 1);
		assert_contains(outcome.err, "as user 65534, who ran sudo");
		assert_contains(outcome.err, "permission denied");
	}
}

TEST(missing_capabilities_are_named_and_adding_them_is_enough)
{
#define WITH(capabilities) AS_NOBODY "--inh-caps " capabilities " --ambient-caps " capabilities " ./spperf "
#define FEW "+bpf,+perfmon,+sys_ptrace"
#define ALL FEW ",+sys_admin,+dac_read_search,+setuid,+setgid,+syslog"
	const char *directory = home(),
		   *lacking = "without CAP_SYS_ADMIN, CAP_DAC_READ_SEARCH, CAP_SETUID, CAP_SETGID, CAP_SYSLOG,";
	struct child target = start_workload("split");
	assert_contains(run_ok("cd %s && " WITH(FEW) "record -d 1ms -p %d", directory, target.pid).err, lacking);
	assert_contains(run_ok("cd %s && " WITH(FEW) "doctor", directory).out, lacking);
	assert_lacks(run_ok("cd %s && " WITH(ALL) "record -d 200ms -p %d", directory, target.pid).err, "without CAP");
	stop(&target, SIGKILL);
	assert_share(folded(text_of("%s/spperf.data", directory), ""), "", "^split;_start;.*;main", 0.9);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(under_sudo_the_user_owns_the_file_and_runs_the_command),
		cmocka_unit_test(under_sudo_the_output_is_opened_with_the_user_s_permissions),
		cmocka_unit_test(without_root_a_command_gets_complete_user_stacks),
		cmocka_unit_test(without_root_one_s_own_process_can_be_attached_to),
		cmocka_unit_test(root_refuses_a_link_or_fifo_that_another_user_made_at_the_output_path),
		cmocka_unit_test(under_sudo_a_permission_error_says_which_user_was_denied),
		cmocka_unit_test(missing_capabilities_are_named_and_adding_them_is_enough),
	};
	return RUN_TESTS(tests);
}
