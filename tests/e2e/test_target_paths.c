/*
 * Tests that a path which comes from the target is opened inside the target's root directory, and with the target's
 * permissions.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/user_mount.h"
#include "runtime/perf_map/map_file.h"
#include "tests/support/binaries.h"
#include "tests/support/profile.h"
#include "tests/support/slow_mount.h"

#define AS_NOBODY "setpriv --reuid=65534 --regid=65534 --groups=4242"

/*
 * Runs the shell command `setup` in a private /tmp, and starts a process there as the user nobody. Returns that
 * process's root directory, after killing the process.
 */
static struct target_root *root_after(const char *setup, pid_t *pid)
{
	require_root();
	struct child child = start("unshare -m sh -c 'mount -t tmpfs none /tmp && cd /tmp && %s && "
	                           "exec " AS_NOBODY " sh -c \"echo ready; exec sleep 60\"'",
	                           setup);
	await_output(&child, "ready");
	struct target_root *root = NULL;
	assert_ok(target_root_open(child.pid, &root));
	stop(&child, SIGKILL);
	*pid = child.pid;
	return root;
}

static struct error *try_to_open(const struct target_root *root, const char *path)
{
	AUTO_CLOSE int fd = -1;
	return target_root_open_file(root, path, &fd);
}

TEST(only_regular_files_that_the_target_may_read_are_opened)
{
	pid_t pid;
	AUTO(target_root_release)
	struct target_root *root =
		root_after("touch public && umask 027 && touch private shared && chgrp 4242 shared && "
	                   "ln -s private link && mkfifo -m 666 fifo",
	                   &pid);
	assert_ok(try_to_open(root, "/tmp/public"));
	assert_ok(try_to_open(root, "/../../tmp/shared"));
	assert_fails_with(try_to_open(root, "/tmp/private"), "denied");
	assert_fails_with(try_to_open(root, "/tmp/link"), "denied");
	assert_fails_with(try_to_open(root, "/tmp/fifo"), "not a regular file");
	assert_fails_with(try_to_open(root, "/dev/zero"), "not a regular file");

	/*
	 * This file lies outside the target's root, and only the test may read it. Opening it directly shows that the
	 * test has its own credentials back.
	 */
	const char *ours = text_of("%s/ours", build_in("ours", "touch ours && chmod 0 ours"));
	assert_fails_with(try_to_open(root, text_of("/proc/self/root%s", ours)), "cannot open");
	assert_ok(try_to_open(NULL, ours));
}

static void assert_map_is_refused(const char *setup, const char *reason)
{
	pid_t pid;
	AUTO(target_root_release)
	struct target_root *root = root_after(text_of("echo 1000 10 secret >file && %s", setup), &pid);
	AUTO(perf_map_free) struct perf_map *map = perf_map_create(root, pid, 0);
	assert_int_equal(perf_map_update(map), 0);
	assert_contains(keep(perf_map_problem(map)), reason);
}

TEST(a_perf_map_is_refused_if_the_target_cannot_read_it_or_another_user_owns_it)
{
	assert_map_is_refused("chmod 600 file && ln -s file perf-$$.map", "denied");
	assert_map_is_refused("chown 4243 file && mv file perf-$$.map", "belongs to user 4243");
}

TEST(a_debug_file_is_found_in_the_container_if_the_target_may_read_it)
{
	require_root();
	const char *directory =
		build_in("container", "gcc -O2 -g -Wl,--build-id=0xc0ffee01 $S/chain.c $S/library.c -o full && "
	                              "strip full -o p");
	const char *const modes[] = { "644", "600" };
	for (size_t i = 0; i < COUNT_OF(modes); i++) {
		run_ok("cd %s && spperf record -o data -- unshare -m sh -c 'mount -t tmpfs none /usr/lib/debug && "
		       "install -D -m %s full /usr/lib/debug/.build-id/c0/ffee01.debug && install p /usr/lib/debug && "
		       "exec " AS_NOBODY " /usr/lib/debug/p'",
		       directory, modes[i]);
		const char *stacks = folded(text_of("%s/data", directory), "");
		assert_share(stacks, "", i == 0 ? ";main;outer;middle;inner" : ";p\\+0x", 0.2);
		if (i == 1)
			assert_lacks(stacks, "outer");
	}
}

TEST(a_root_process_overrides_permissions_only_if_it_has_the_capability)
{
	require_root();
	const char *path =
		text_of("%s/theirs", build_in("theirs", "touch theirs && chown 4243 theirs && chmod 600 theirs"));
	AUTO(target_root_release) struct target_root *privileged = NULL;
	assert_ok(target_root_open(getpid(), &privileged));
	assert_ok(try_to_open(privileged, path));

	struct child child = start("setpriv --bounding-set=-all --inh-caps=-all sh -c 'echo ready; exec sleep 60'");
	await_output(&child, "ready");
	AUTO(target_root_release) struct target_root *confined = NULL;
	assert_ok(target_root_open(child.pid, &confined));
	stop(&child, SIGKILL);
	assert_fails_with(try_to_open(confined, path), "denied");
}

struct name_swapper {
	int directory_fd;
	atomic_bool is_stopping;
};

static void *swap_names(void *context)
{
	struct name_swapper *swapper = context;
	while (!swapper->is_stopping)
		renameat2(swapper->directory_fd, "file", swapper->directory_fd, "fifo", RENAME_EXCHANGE);
	return NULL;
}

TEST(a_fifo_that_replaces_a_file_is_not_opened_as_the_targets_user)
{
	require_root();
	const char *directory =
		build_in("swapped", "chmod 755 . && install -m 644 /dev/null file && mkfifo -m 666 fifo");
	AUTO_CLOSE int directory_fd = open(directory, O_PATH | O_CLOEXEC);
	run_ok("cd %s && ln fifo same_fifo", directory);
	/* The writer's open() returns as soon as anyone opens the FIFO for reading. */
	struct child writer = start("sh -c 'echo ready; : >%s/same_fifo; echo opened'", directory);
	await_output(&writer, "ready");

	struct name_swapper swapper = { .directory_fd = directory_fd };
	pthread_t thread;
	assert_int_equal(pthread_create(&thread, NULL, swap_names, &swapper), 0);
	unsigned opened_count = 0;
	for (uint64_t end_ns = monotonic_ns() + 500 * NS_PER_MS;
	     monotonic_ns() < end_ns + (opened_count ? 0 : 10 * NS_PER_SECOND);) {
		struct stat status;
		AUTO_CLOSE int fd =
			user_mount_open(&(struct mount_user){ 65534, 65534, NULL }, directory_fd, "/file", &status);
		opened_count += fd >= 0;
	}
	swapper.is_stopping = true;
	pthread_join(thread, NULL);
	assert_lacks(stop(&writer, SIGKILL).out, "opened");
	assert_true(opened_count > 0);
}

static void *open_as_nobody(void *path)
{
	pthread_setname_np(pthread_self(), "spperf-test");
	AUTO_CLOSE int root_fd = open("/", O_PATH);
	struct stat status;
	int fd = user_mount_open(&(struct mount_user){ 65534, 65534, NULL }, root_fd, path, &status);
	cleanup_fd(&fd);
	return NULL;
}

TEST(a_users_mount_that_does_not_answer_holds_only_a_few_child_processes)
{
	require_root();
	struct slow_mount *mount =
		slow_mount_start((struct slow_mount_options){ .source = built_path("workloads/split"),
	                                                      .delays_open = true,
	                                                      .delay_ms = UNTIL_STOPPED,
	                                                      .owner = 65534 });
	pthread_t threads[3 * USER_MOUNT_CHILD_LIMIT];
	const char *path = text_of("%s", slow_mount_path(mount));
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, open_as_nobody, (void *)path), 0);
	for (int i = 0; i < 1000 && slow_mount_delayed_count(mount) < USER_MOUNT_CHILD_LIMIT; i++)
		sleep_ms(10);
	sleep_ms(100);
	unsigned waiting_count = slow_mount_delayed_count(mount);
	slow_mount_stop(mount);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(waiting_count, USER_MOUNT_CHILD_LIMIT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_regular_files_that_the_target_may_read_are_opened),
		cmocka_unit_test(a_perf_map_is_refused_if_the_target_cannot_read_it_or_another_user_owns_it),
		cmocka_unit_test(a_debug_file_is_found_in_the_container_if_the_target_may_read_it),
		cmocka_unit_test(a_root_process_overrides_permissions_only_if_it_has_the_capability),
		cmocka_unit_test(a_fifo_that_replaces_a_file_is_not_opened_as_the_targets_user),
		cmocka_unit_test(a_users_mount_that_does_not_answer_holds_only_a_few_child_processes),
	};
	return RUN_TESTS(tests);
}
