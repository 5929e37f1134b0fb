/* The stacks here were recorded from Debian's PostgreSQL, CPython and OpenJDK, and then cut down. */
#include "report/short_path.h"
#include "tests/support/testing.h"

#include <string.h>

/* `stack` has ";" between its names. A name that starts with "*" is the distinctive one, and with "!" a library's. */
static const char *shorten(const char *stack, const char *call, size_t columns)
{
	struct call_path path = { .call = call };
	AUTO_FREE char *names = copy_string(stack);
	char *rest = names;
	for (const char *name; (name = strsep(&rest, ";"));) {
		if (*name == '*')
			path.distinctive = arrlenu(path.names);
		arrput(path.is_library, *name == '!');
		arrput(path.names, name + strspn(name, "*!"));
	}
	const char *text = keep(describe_call_path(&path, true, columns));
	call_path_deinit(&path);
	return text;
}

#define ROW_LOCK_WAIT "heap_update;LockTuple;LockAcquireExtended;postgres+0x45d8a0;ProcSleep;WaitLatch;WaitEventSetWait"

TEST(generic_waiting_functions_go_before_the_one_that_says_what_is_awaited)
{
	assert_string_equal(shorten("PostgresMain;postgres+0x326ce0;" ROW_LOCK_WAIT, "epoll_wait", 50),
	                    "… > heap_update > LockTuple > … (epoll_wait)");
	assert_string_equal(shorten(ROW_LOCK_WAIT, "epoll_wait", 1), "… > LockTuple > … (epoll_wait)");
	assert_string_equal(shorten("postgres+0x2f70b0;pg_sleep;WaitLatch;WaitEventSetWait", "epoll_wait", 45),
	                    "… > pg_sleep > WaitLatch > … (epoll_wait)");
}

TEST(an_unnamed_distinctive_function_gives_way_to_its_first_named_callee)
{
	assert_string_equal(
		shorten("PostgresMain;*postgres+0x474bf0;PortalRun;postgres+0x1;" ROW_LOCK_WAIT, "epoll_wait", 1),
		"PortalRun > … > LockTuple > … (epoll_wait)");
}

TEST(addresses_and_the_interpreters_dispatch_go_first)
{
	assert_string_equal(shorten("_PyEval_EvalFrameDefault;PyObject_Vectorcall;python3.11+0x5d6440;"
	                            "PyEval_RestoreThread;python3.11+0x4f92c0",
	                            "pthread_cond_timedwait", 60),
	                    "… > PyEval_RestoreThread > … (pthread_cond_timedwait)");
}

TEST(the_applications_own_function_outlasts_those_of_libraries)
{
	const char *stack = "void java.util.concurrent.FutureTask.run();long Srv.lookupStock();"
			    "_complete_monitor_locking_Java;!ObjectMonitor::enter;!os::PlatformEvent::park(long)";
	assert_string_equal(shorten(stack, "pthread_cond_wait", 80),
	                    "… > long Srv.lookupStock() > … > ObjectMonitor::enter > … (pthread_cond_wait)");
	assert_string_equal(
		shorten("long Srv.lookupStock();void java.util.HashMap.put();void java.util.HashMap.resize()", NULL, 1),
		"long Srv.lookupStock() > … > void java.util.HashMap.resize()");
}

TEST(the_function_that_used_the_cpu_stays_even_if_its_name_is_generic)
{
	assert_string_equal(shorten("serve;render_page;dispatch;execute", NULL, 1), "… > render_page > … > execute");
}

TEST(a_path_without_any_name_keeps_its_innermost_addresses)
{
	assert_string_equal(shorten("app+0x10;app+0x20;app+0x30", NULL, 24), "… > app+0x20 > app+0x30");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(generic_waiting_functions_go_before_the_one_that_says_what_is_awaited),
		cmocka_unit_test(an_unnamed_distinctive_function_gives_way_to_its_first_named_callee),
		cmocka_unit_test(addresses_and_the_interpreters_dispatch_go_first),
		cmocka_unit_test(the_applications_own_function_outlasts_those_of_libraries),
		cmocka_unit_test(the_function_that_used_the_cpu_stays_even_if_its_name_is_generic),
		cmocka_unit_test(a_path_without_any_name_keeps_its_innermost_addresses),
	};
	return RUN_TESTS(tests);
}
