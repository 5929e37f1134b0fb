/* Tests files that are hard or impossible to read, and that the reason given for missing names is the true one. */
#include <signal.h>
#include <sys/stat.h>

#include "binary/function_list.h"
#include "tests/support/binaries.h"
#include "tests/support/profile.h"
#include "tests/support/slow_mount.h"

#define NOBODY 65534
#define AS_NOBODY "setpriv --reuid=65534 --regid=65534 --clear-groups"

#define HOT_STACK "_start;.*;main;hot_outer;hot_inner"

/* A scratch directory that the user nobody may enter and write to, with a copy `p` of a program that waits. */
static const char *public_directory(const char *name)
{
	require_root();
	assert_int_equal(chmod(scratch_path("."), 0755), 0);
	return build_in(name, "chmod 777 . && cp %s p", built_path("workloads/origins/moved"));
}

/* `how` says how the program moves its text. */
static struct child start_as_nobody(const char *program, const char *how)
{
	struct child target = start(AS_NOBODY " %s %s later", program, how);
	await_output(&target, "ready");
	return target;
}

/* Records the target's work with the command `spperf`, and returns the recording's path. */
static const char *record_work(const struct child *target, const char *spperf, const char *directory)
{
	const char *path = text_of("%s/data", directory);
	struct child recorder = start("%s record -o %s -p %d", spperf, path, target->pid);
	await_output(&recorder, "Recording ");
	kill(target->pid, SIGUSR1);
	await_output(target, "done");
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	stop(target, SIGKILL);
	return path;
}

/* What `spperf info` prints, without its line breaks and indentation. */
static const char *advice_in(const char *path)
{
	return run_ok("spperf info %s | tr -s ' \\n' ' '", path).out;
}

TEST(root_reads_a_program_on_a_fuse_mount_that_only_its_user_may_enter)
{
	const char *directory = public_directory("fuse");
	struct slow_mount *mount =
		slow_mount_start((struct slow_mount_options){ .source = text_of("%s/p", directory), .owner = NOBODY });
	assert_int_equal(access(slow_mount_path(mount), R_OK), -1);
	struct child target = start_as_nobody(slow_mount_path(mount), "protect");
	const char *path = record_work(&target, "spperf", directory);

	/* The same way must not lead into the mount for a target of another user. */
	AUTO(target_root_release) struct target_root *root = NULL;
	assert_ok(target_root_open(getpid(), &root));
	AUTO_CLOSE int fd = -1;
	struct stat status;
	assert_fails_with(target_root_open_on_any_mount(root, slow_mount_path(mount), &fd, &status), "denied");
	slow_mount_stop(mount);
	assert_share(folded(path, ""), "", HOT_STACK, 0.7);
}

TEST(markers_on_a_users_fuse_mount_are_reported_as_lost)
{
	const char *directory = public_directory("marked");
	struct slow_mount *mount = slow_mount_start((struct slow_mount_options){
		.source = built_path("workloads/modules/linked-gcc-bfd-gc"), .owner = NOBODY });
	struct outcome outcome = run("spperf record -o %s/data -- " AS_NOBODY " %s", directory, slow_mount_path(mount));
	slow_mount_stop(mount);
	assert_contains(outcome.err, "are missing, because spperf sets no probes on a user's FUSE mount");
	assert_lacks(outcome.err, "nothing lost");
}

TEST(a_file_that_cannot_be_opened_is_not_called_stripped)
{
	const char *directory = public_directory("refused");
	struct slow_mount *mount = slow_mount_start((struct slow_mount_options){
		.source = text_of("%s/p", directory), .owner = NOBODY, .delays_open = true, .refuses = true });
	struct child target = start_as_nobody(slow_mount_path(mount), "stay");
	const char *advice = advice_in(record_work(&target, "spperf", directory));
	slow_mount_stop(mount);
	assert_contains(advice, "slow (no symbols) it is on a FUSE mount that refused both spperf and user 65534");
	assert_lacks(advice, "not stripped");
}

TEST(text_that_was_moved_from_an_unreadable_file_is_not_called_jit_code_in_silence)
{
	const char *directory = public_directory("unverified");
	struct slow_mount *mount = slow_mount_start((struct slow_mount_options){
		.source = text_of("%s/p", directory), .owner = NOBODY, .delays_open = true, .refuses = true });
	struct child target = start_as_nobody(slow_mount_path(mount), "protect");
	const char *advice = advice_in(record_work(&target, "spperf", directory));
	slow_mount_stop(mount);
	assert_contains(advice, "/slow, but is shown as JIT code");
}

TEST(a_deleted_library_that_only_root_could_open_is_called_that)
{
	const char *directory = public_directory("deleted");
	/* Under the dynamic loader the program is not /proc/PID/exe, through which even its user could open it. */
	const char *loader =
		run_ok("readelf -l %s/p | sed -n 's/.*interpreter: \\(.*\\)]/\\1/p' | tr -d '\\n'", directory).out;
	struct child target = start_as_nobody(text_of("%s %s/p", loader, directory), "stay");
	run_ok("cd %s && cp p new && mv new p", directory);
	const char *limited = "setpriv --bounding-set=-sys_admin,-checkpoint_restore spperf";
	const char *advice = advice_in(record_work(&target, limited, directory));
	assert_contains(advice, "/p (no symbols) it was deleted or replaced, and only root can still open it");
}

TEST(a_debug_file_that_the_target_may_not_read_is_named)
{
	const char *directory = public_directory("debug");
	run_ok("cd %s && objcopy --only-keep-debug p p.debug && objcopy -S --add-gnu-debuglink=p.debug p && chmod 600 "
	       "p.debug",
	       directory);
	struct child target = start_as_nobody(text_of("%s/p", directory), "stay");
	assert_contains(advice_in(record_work(&target, "spperf", directory)),
	                "/p.debug, but user 65534 may not open that");
}

TEST(a_debug_file_on_a_users_fuse_mount_gives_names_but_is_not_opened_for_probes)
{
	const char *directory = public_directory("linked");
	run_ok("cd %s && objcopy --only-keep-debug p slow && objcopy -S --add-gnu-debuglink=slow p && mv slow source",
	       directory);
	struct slow_mount *mount = slow_mount_start(
		(struct slow_mount_options){ .source = text_of("%s/source", directory), .owner = NOBODY });
	run_ok("ln -s $(dirname %s) %s/.debug", slow_mount_path(mount), directory);
	const char *program = text_of("%s/p", directory);
	struct child target = start_as_nobody(program, "stay");
	struct located_binary file = { open_binary(program), copy_string(program), NULL };
	assert_ok(target_root_open(target.pid, &file.root));
	stop(&target, SIGKILL);

	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	AUTO_FUNCTION_LIST struct function_list functions;
	function_list_init(&functions, file.binary);
	function_list_complete(&functions, search, &file);
	struct located_binary for_names = debug_search_for(search, &file);
	bool has_names = for_names.binary;
	located_binary_release(&for_names);
	located_binary_release(&file);
	slow_mount_stop(mount);
	assert_true(has_names);
	assert_null(functions.debug_file);
	assert_contains(notices_of(search), "uses no file on a user's FUSE mount to set probes");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(root_reads_a_program_on_a_fuse_mount_that_only_its_user_may_enter),
		cmocka_unit_test(markers_on_a_users_fuse_mount_are_reported_as_lost),
		cmocka_unit_test(a_file_that_cannot_be_opened_is_not_called_stripped),
		cmocka_unit_test(text_that_was_moved_from_an_unreadable_file_is_not_called_jit_code_in_silence),
		cmocka_unit_test(a_deleted_library_that_only_root_could_open_is_called_that),
		cmocka_unit_test(a_debug_file_that_the_target_may_not_read_is_named),
		cmocka_unit_test(a_debug_file_on_a_users_fuse_mount_gives_names_but_is_not_opened_for_probes),
	};
	return RUN_TESTS(tests);
}
