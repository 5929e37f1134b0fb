/* Includes cmocka, and adds the assertions and the helpers for memory and files that every test program may use. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/error.h"

/* Defines a test. cmocka replaces the SIGBUS handler before every test, so each test installs ours again. */
#define TEST(name)                                                                                                     \
	static void name##_body(void **state);                                                                         \
	static void name(void **state)                                                                                 \
	{                                                                                                              \
		install_signal_handlers();                                                                             \
		name##_body(state);                                                                                    \
	}                                                                                                              \
	static void name##_body(__attribute__((unused)) void **state)

/* Installs the handlers that spperf's main() installs. A benchmark that reads binaries calls this at start-up. */
void install_signal_handlers(void);

/* Runs the tests in a C array. If $TEST is set, runs only those whose names match that pattern. */
#define RUN_TESTS(tests) (cmocka_set_test_filter(getenv("TEST")), cmocka_run_group_tests(tests, NULL, NULL))

/* The first two take a call that returns `struct error *`, and free the error. `part` is a substring to look for. */
#define assert_ok(call) check_error(call, NULL, __FILE__, __LINE__)
#define assert_fails_with(call, part) check_error(call, part, __FILE__, __LINE__)
#define assert_contains(text, part) check_contains(text, part, true, __FILE__, __LINE__)
#define assert_lacks(text, part) check_contains(text, part, false, __FILE__, __LINE__)
#define assert_between(value, low, high) check_between(value, low, high, #value, __FILE__, __LINE__)

/* For the macros above. */
void check_error(struct error *error, const char *expected_part, const char *file, int line);
void check_contains(const char *text, const char *part, bool expected, const char *file, int line);
void check_between(double value, double low, double high, const char *expression, const char *file, int line);

/* Ends a test that this machine cannot run, and prints the reason. The test is skipped, or fails if $CI is set. */
void cannot_run(const char *reason);

/* Keeps allocated memory until the program ends, so that a test need not free it. */
void *keep(void *memory);

/* A formatted string that lives until the program ends. */
PRINTF_LIKE(1) const char *text_of(const char *format, ...);

/* A path in a temporary directory that only this test program uses, and that is removed when the program ends. */
const char *scratch_path(const char *name);

/* The absolute path of a file in the build directory, given a name such as "spperf" or "workloads/split". */
const char *built_path(const char *name);

/* A file's contents with a NUL after them, which live until the program ends. `size_bytes` may be NULL. */
const char *read_whole_file(const char *path, size_t *size_bytes);
void write_whole_file(const char *path, const void *bytes, size_t size_bytes);
