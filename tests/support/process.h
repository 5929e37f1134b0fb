/* Runs programs from a test. A command is a line for /bin/sh, which runs with the build directory first on its PATH. */
#pragma once

#include <sys/types.h>

#include "tests/support/testing.h"

/* The result of a command that has ended. */
struct outcome {
	/* The exit status, or 128 plus the signal's number if a signal ended the command. */
	int status;
	const char *out;
	const char *err;
	/* The CPU time and the peak resident memory of the command and of the children that it waited for. */
	double cpu_seconds;
	double peak_bytes;
};

/* A command that runs in the background. If it is still running when the test program ends, it is killed. */
struct child {
	pid_t pid;
	const char *out_path;
	const char *err_path;
};

/* Runs a command and waits for it to end. */
PRINTF_LIKE(1) struct outcome run(const char *format, ...);

/* Like run(), but fails the test and shows the command's output unless the command exits with 0. */
PRINTF_LIKE(1) struct outcome run_ok(const char *format, ...);

/* Starts one simple command in the background. The shell runs it with `exec`, so `pid` is the program's own pid. */
PRINTF_LIKE(1) struct child start(const char *format, ...);

/*
 * Waits until the child has printed `text` to stdout or stderr. Fails the test if the child ends first, or after a
 * minute.
 */
void await_output(const struct child *child, const char *text);

/* Waits for the child to end. */
struct outcome finish(const struct child *child);

/* Sends the child a signal, and then waits for the child to end. */
struct outcome stop(const struct child *child, int signal_number);

/* The CPU time that a running process has used. */
double cpu_seconds_so_far(pid_t pid);

void sleep_ms(unsigned duration_ms);

/* These call cannot_run() if the test is not running as root, or if the program is not installed. */
void require_root(void);
void require_program(const char *name);

/* Like require_root(). In a guest, it also brings the loopback device up. */
void require_loopback(void);
