#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "system/atomic_file.h"
#include "tests/support/process.h"

static struct error *write_file(const char *path, const char *text)
{
	AUTO(atomic_file_free) struct atomic_file *file = NULL;
	TRY(atomic_file_open(path, &file));
	fputs(text, atomic_file_stream(file));
	return atomic_file_commit(file);
}

static const char *content_of(const char *name)
{
	return read_whole_file(scratch_path(name), NULL);
}

TEST(missing_directories_are_created_and_no_temporary_file_is_left)
{
	assert_ok(write_file(scratch_path("a/b c/out"), "new"));
	assert_string_equal(content_of("a/b c/out"), "new");
	assert_string_equal(run_ok("ls -A '%s'", scratch_path("a/b c")).out, "out\n");
}

TEST(a_discarded_or_failed_write_leaves_the_existing_file_untouched)
{
	const char *path = scratch_path("kept/out");
	assert_ok(write_file(path, "good"));
	struct atomic_file *file = NULL;
	assert_ok(atomic_file_open(path, &file));
	fputs("half", atomic_file_stream(file));
	atomic_file_free(file);

	signal(SIGXFSZ, SIG_IGN);
	struct rlimit limit;
	getrlimit(RLIMIT_FSIZE, &limit);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4096, limit.rlim_max });
	struct error *error = write_file(path, text_of("%065536d", 0));
	setrlimit(RLIMIT_FSIZE, &limit);
	assert_fails_with(error, "file too large");
	assert_string_equal(content_of("kept/out"), "good");
	assert_string_equal(run_ok("ls -A '%s'", scratch_path("kept")).out, "out\n");
}

TEST(a_replaced_file_keeps_its_mode)
{
	const char *path = scratch_path("private");
	write_whole_file(path, "old", 3);
	chmod(path, 0600);
	assert_ok(write_file(path, "new"));
	assert_string_equal(run_ok("stat -c %%a '%s'", path).out, "600\n");
}

TEST(a_symbolic_link_stays_and_its_target_is_written)
{
	assert_int_equal(symlink("target", scratch_path("link")), 0);
	assert_ok(write_file(scratch_path("link"), "first"));
	assert_ok(write_file(scratch_path("link"), "second"));
	assert_string_equal(content_of("target"), "second");
}

TEST(a_fifo_is_written_to)
{
	const char *path = scratch_path("fifo");
	assert_int_equal(mkfifo(path, 0600), 0);
	AUTO_CLOSE int reader = open(path, O_RDONLY | O_NONBLOCK);
	assert_ok(write_file(path, "piped"));
	char text[8] = "";
	assert_int_equal(read(reader, text, sizeof(text) - 1), 5);
	assert_string_equal(text, "piped");
}

TEST(an_unwritable_path_is_reported_with_the_cause)
{
	write_whole_file(scratch_path("plain"), "", 0);
	assert_fails_with(write_file(scratch_path("plain/out"), "x"), "not a directory");
	assert_fails_with(write_file(scratch_path("."), "x"), "it is a directory");
	assert_fails_with(write_file(scratch_path("new/"), "x"), "it is a directory");
	assert_fails_with(write_file("/dev/full", text_of("%08192d", 0)), "cannot write /dev/full: no space left");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(missing_directories_are_created_and_no_temporary_file_is_left),
		cmocka_unit_test(a_discarded_or_failed_write_leaves_the_existing_file_untouched),
		cmocka_unit_test(a_replaced_file_keeps_its_mode),
		cmocka_unit_test(a_symbolic_link_stays_and_its_target_is_written),
		cmocka_unit_test(a_fifo_is_written_to),
		cmocka_unit_test(an_unwritable_path_is_reported_with_the_cause),
	};
	return RUN_TESTS(tests);
}
