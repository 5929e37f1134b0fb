/* Tests that Python frames are copied on this kernel and architecture. tests/e2e/test_python.c tests the rest. */
#include <signal.h>
#include <sys/prctl.h>

#include "tests/support/profile.h"

/* It imports only modules that are built in, since a guest has hardly any of Python's library. */
static const char script[] = "import _thread, gc, time\n"
			     "def sort_key(item):\n"
			     "    sum(range(100000))\n"
			     "    gc.collect()\n"
			     "def hold():\n"
			     "    while True: sorted([1], key=sort_key)\n"
			     "def stay_blocked(): time.sleep(1000)\n"
			     "def want():\n"
			     "    for turn in range(100000):\n"
			     "        time.sleep(0.001)\n"
			     "        if turn == 3: print('ready', flush=True)\n"
			     "cycles = [[] for _ in range(20000)]\n"
			     "_thread.start_new_thread(stay_blocked, ())\n"
			     "_thread.start_new_thread(hold, ())\n"
			     "want()\n";

TEST(samples_and_waits_have_python_frames)
{
	require_root();
	const char *script_path = scratch_path("script.py"), *path = fresh_recording_path();
	write_whole_file(script_path, script, strlen(script));
	/* BPF cannot read memory while khugepaged moves it, which takes long in a guest. Python inherits this. */
	assert_int_equal(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
	struct child python = start("/usr/bin/python3 -I -S -X utf8 %s", script_path);
	await_output(&python, "ready");
	run_ok("spperf record --off-cpu -F 199 -d 1 -o %s -p %d", path, python.pid);
	stop(&python, SIGKILL);

	const char *samples = folded(path, ""), *waits = folded(path, "--profile off-cpu");
	/* In a slow guest, the first native stacks may be truncated, because the unwind tables take seconds to load. */
	assert_share(samples, ";sort_key", "^python3;(\\[truncated\\];)?([^[]*;)?hold;([^[]*;)?sort_key[; ]", 1);
	assert_share(samples, ";sort_key", "^python3;hold;sort_key[; ]", 0.5);
	assert_true(weight_of(samples, ";sort_key;(.*;)?\\[garbage collection\\]") > 0);
	assert_true(weight_of(waits, ";<module>;(.*;)?want;(.*;)?\\[waiting for the GIL\\]") > 0);
	assert_true(weight_of(waits, ";stay_blocked;") > 0);
	assert_lacks(samples, "[unknown function]");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_and_waits_have_python_frames),
	};
	return RUN_TESTS(tests);
}
