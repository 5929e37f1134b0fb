#include "tests/support/testing.h"

#include <ftw.h>
#include <sys/stat.h>

#include "binary/demangle.h"
#include "binary/elf/mapped_file.h"

static ARRAY(void *) kept;
static char scratch_directory[] = "/tmp/spperf-test-XXXXXX";
static pid_t scratch_owner;

void install_signal_handlers(void)
{
	mapped_file_install_handler(NULL);
	demangle_install_handler();
}

void check_error(struct error *error, const char *expected_part, const char *file, int line)
{
	const char *message = error ? text_of("%s", error_message(error)) : NULL;
	error_free(error);
	if (expected_part) {
		check_contains(message, expected_part, true, file, line);
	} else if (message) {
		print_error("unexpected error: %s\n", message);
		_fail(file, line);
	}
}

void check_contains(const char *text, const char *part, bool expected, const char *file, int line)
{
	if (text && (strstr(text, part) != NULL) == expected)
		return;
	fprintf(stderr, "expected %s\"%s\" in:\n%.4000s\n", expected ? "" : "no ", part, text ? text : "(nothing)");
	_fail(file, line);
}

void check_between(double value, double low, double high, const char *expression, const char *file, int line)
{
	if (value >= low && value <= high)
		return;
	print_error("%s is %g, not between %g and %g\n", expression, value, low, high);
	_fail(file, line);
}

void cannot_run(const char *reason)
{
	const char *ci = getenv("CI");
	print_message("cannot run: %s\n", reason);
	if (ci && *ci)
		fail();
	skip();
}

void *keep(void *memory)
{
	arrput(kept, memory);
	return memory;
}

const char *text_of(const char *format, ...)
{
	return keep(FORMAT_ARGUMENTS(format));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	remove(path);
	return 0;
}

static void remove_scratch_directory(void)
{
	if (getpid() == scratch_owner)
		nftw(scratch_directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

const char *scratch_path(const char *name)
{
	if (!scratch_owner) {
		assert_non_null(mkdtemp(scratch_directory));
		/* Some tests run programs from this directory as another user. */
		assert_int_equal(chmod(scratch_directory, 0755), 0);
		scratch_owner = getpid();
		atexit(remove_scratch_directory);
	}
	return text_of("%s/%s", scratch_directory, name);
}

const char *built_path(const char *name)
{
	const char *directory = getenv("SPPERF_BUILD");
	return text_of("%s/%s", directory ? directory : (char *)keep(realpath("build", NULL)), name);
}

const char *read_whole_file(const char *path, size_t *size_bytes)
{
	AUTO(fclose) FILE *file = fopen(path, "re");
	if (!file)
		fail_msg("cannot open %s", path);
	char *bytes, block[65536];
	size_t size;
	FILE *copy = open_memstream(&bytes, &size);
	for (size_t count; (count = fread(block, 1, sizeof(block), file));)
		fwrite(block, 1, count, copy);
	fclose(copy);
	if (size_bytes)
		*size_bytes = size;
	return keep(bytes);
}

void write_whole_file(const char *path, const void *bytes, size_t size_bytes)
{
	FILE *file = fopen(path, "we");
	assert_non_null(file);
	assert_int_equal(fwrite(bytes, 1, size_bytes, file), size_bytes);
	assert_int_equal(fclose(file), 0);
}
