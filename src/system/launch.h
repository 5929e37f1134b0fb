/* Starts a command in two steps, so that the recorder can attach before its first instruction. */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "base/array.h"
#include "system/user.h"

/* Process state that spperf changes for itself. The command must inherit the original values. */
struct inherited_state {
	sigset_t blocked_signals;
	struct rlimit open_files;
};

/* Saves the current state. Call this before blocking signals or raising the limit on open files. */
void inherited_state_save(struct inherited_state *inheritance);

struct launch {
	pid_t pid;
	/* The socket on which the child waits. It is -1 after launch_release(). */
	int socket;
	const char *program;
	const struct user *user;
};

/*
 * Forks a child that waits for launch_release(), and then runs the command as `user`. `arguments` ends in NULL. Each of
 * `variables` is a "NAME=VALUE" to set in the command's environment. This also resets our own SIGCHLD to its default
 * action, so that launch_wait() can get the exit status.
 */
struct error *launch_prepare(struct launch *launch, const char *const *arguments, ARRAY(char *const) variables,
                             const struct user *user, const struct inherited_state *inheritance);

/* Lets the child call exec, and returns once it has. If exec fails, the child has been reaped when this returns. */
struct error *launch_release(struct launch *launch);

/* Makes a child that was never released exit, and reaps it. Does nothing in any other state. */
void launch_cancel(struct launch *launch);

/* Waits for the command to exit. Returns its status as a shell would: 128 + N if signal N killed it. */
int launch_wait(struct launch *launch);
