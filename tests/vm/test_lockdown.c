/*
 * Tests kernel lockdown at the level "confidentiality". Lockdown cannot be lowered again, so a guest runs this program
 * last.
 */
#include <signal.h>
#include <sys/mount.h>

#include "tests/support/profile.h"

#define SECURITY_DIRECTORY "/sys/kernel/security"
#define REASON "kernel lockdown is at confidentiality"

static void lock_down(void)
{
	if (access(SECURITY_DIRECTORY "/lockdown", F_OK) != 0)
		assert_int_equal(mount("securityfs", SECURITY_DIRECTORY, "securityfs", 0, NULL), 0);
	run_ok("cd " SECURITY_DIRECTORY
	       " && { grep -F '[confidentiality]' lockdown || echo confidentiality >lockdown; }");
}

TEST(under_lockdown_record_says_why_and_samples_through_perf_event)
{
	lock_down();
	const char *path = fresh_recording_path();
	struct child target = start_workload("split");
	struct outcome outcome = run_ok("spperf record -F 49 -d 1s -o %s -p %d", path, target.pid);
	stop(&target, SIGKILL);
	assert_contains(outcome.err, "BPF cannot be used: " REASON);
	assert_true(json_bool_at(info_of(path), "without_bpf"));
	assert_true(weight_of(folded(path, ""), "^split;_start;.*;main;(heavy|light)") > 0);
}

TEST(doctor_finds_lockdown_even_without_securityfs)
{
	lock_down();
	assert_int_equal(umount(SECURITY_DIRECTORY), 0);
	assert_contains(run_ok("spperf doctor").out, "limited  BPF             " REASON);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(under_lockdown_record_says_why_and_samples_through_perf_event),
		cmocka_unit_test(doctor_finds_lockdown_even_without_securityfs),
	};
	return RUN_TESTS(tests);
}
