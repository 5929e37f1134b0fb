/* Tests that a wait for a CPU names the cgroup whose quota caused it. */
#include "tests/support/thread_events.h"

/*
 * In each cgroup, two shells with the cgroup's version as their name spin on one CPU for 0.7 s. So each also waits
 * behind the other, and is often throttled while it does. The unified hierarchy releases the controller a moment after
 * its last use. Under "v2-brief", the periods are so short that a wait lasts for dozens of them. After each part,
 * note() saves the kernel's own count of the throttled time so far.
 */
static const char script[] =
	"set -e\n"
	"look_at_clock() { read now idle </proc/uptime; now=${now%.*}${now#*.}; }\n"
	"spin() { echo 0 >$2/cgroup.procs; printf $1 >/proc/self/comm; look_at_clock; end=$((now + 70))\n"
	"  while [ $now -lt $end ]; do look_at_clock; done; }\n"
	"spin_twice() { spin $1 $2 & spin $1 $2 & wait; }\n"
	"note() { echo $(($(sed -n \"s/^$2 //p\" $4/cpu.stat) * $3)) >$0.$1; }\n"
	"cd /sys/fs/cgroup\n"
	"mkdir -p pods/pod/container\n"
	"for level in . pods pods/pod; do echo +cpu >$level/cgroup.subtree_control; done\n"
	"echo 20000 100000 >pods/pod/cpu.max\n"
	"spin_twice v2 pods/pod/container\n"
	"note v2 throttled_usec 1000 pods/pod\n"
	"echo 1000 5000 >pods/pod/cpu.max\n"
	"for shell in $(seq 8); do spin v2-brief pods/pod/container & done; wait\n"
	"note v2-brief throttled_usec 1000 pods/pod\n"
	"rmdir pods/pod/container pods/pod pods\n"
	"echo -cpu >cgroup.subtree_control\n"
	"mkdir /tmp/cpu\n"
	"for try in $(seq 100); do mount -t cgroup -o cpu cgroup /tmp/cpu && break; sleep 0.1; done\n"
	"mkdir /tmp/cpu/limited\n"
	"echo 20000 >/tmp/cpu/limited/cpu.cfs_quota_us\n"
	"spin_twice v1 /tmp/cpu/limited\n"
	"note v1 throttled_time 1 /tmp/cpu/limited\n"
	"rmdir /tmp/cpu/limited\n"
	"umount /tmp/cpu\n";

static ARRAY(struct named_event) events(void)
{
	static ARRAY(struct named_event) result;
	if (!result) {
		write_whole_file(scratch_path("script"), script, strlen(script));
		result = read_named_events(record("-F 20 --off-cpu -- taskset -c 0 sh %s", scratch_path("script")));
	}
	return result;
}

static double counted_ns(const char *part)
{
	events();
	return strtod(read_whole_file(scratch_path(text_of("script.%s", part)), NULL), NULL);
}

/* While the cgroup is throttled, all of its shells wait, except those that have finished. */
static void check_throttling(const char *thread, const char *limited_path, int shell_count, double cgroup_throttled_ns)
{
	double runnable_ns = 0, throttled_ns = 0;
	FOR_EACH(named, events()) {
		if (is_event_of(named, EVENT_WAIT, thread))
			runnable_ns += (double)named->event.runnable_ns;
		if (!is_event_of(named, EVENT_CPU_HOLDER, thread) || !(named->event.flags & EVENT_FLAG_THROTTLED))
			continue;
		assert_string_equal(named->text, limited_path);
		assert_int_equal(named->event.peer, 0);
		throttled_ns += (double)wait_after(events(), named)->event.runnable_ns;
	}
	assert_true(cgroup_throttled_ns > 0);
	assert_between(throttled_ns, 0.3 * shell_count * cgroup_throttled_ns, runnable_ns);
}

TEST(a_parent_s_quota_of_cgroup_v2_is_named)
{
	check_throttling("v2", "/pods/pod", 2, counted_ns("v2"));
}

TEST(a_wait_that_lasts_for_many_periods_names_the_quota)
{
	check_throttling("v2-brief", "/pods/pod", 8, counted_ns("v2-brief") - counted_ns("v2"));
}

TEST(a_quota_of_cgroup_v1_is_named)
{
	check_throttling("v1", "/limited", 2, counted_ns("v1"));
}

TEST(a_thread_without_a_quota_is_never_throttled)
{
	FOR_EACH(named, events()) {
		if (named->event.kind == EVENT_CPU_HOLDER && named->event.flags & EVENT_FLAG_THROTTLED)
			assert_int_equal(named->thread[0], 'v');
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_parent_s_quota_of_cgroup_v2_is_named),
		cmocka_unit_test(a_wait_that_lasts_for_many_periods_names_the_quota),
		cmocka_unit_test(a_quota_of_cgroup_v1_is_named),
		cmocka_unit_test(a_thread_without_a_quota_is_never_throttled),
	};
	return RUN_TESTS(tests);
}
