/* Starts a command in two steps, so that the recorder can attach before its first instruction. */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "base/array.h"
#include "system/user.h"

/* What the command must inherit as we got it, and not as we changed it for ourselves. */
struct inheritance {
	sigset_t blocked_signals;
	struct rlimit open_files;
};

void inheritance_save(struct inheritance *inheritance);

struct launch {
	pid_t pid;
	/* To the child, until it is released. */
	int socket;
	const char *program;
	const struct user *user;
};

/*
 * Forks a child that waits, as the user. `arguments` ends in NULL. `variables` is an array of "NAME=VALUE", to be set
 * in its environment.
 */
struct error *launch_prepare(struct launch *launch, const char *const *arguments, ARRAY(char *const) variables,
                             const struct user *user, const struct inheritance *inheritance);

/* Lets the child exec, and returns once it has. On failure the child is gone. */
struct error *launch_release(struct launch *launch);

/* Ends a child that was never released; otherwise it does nothing. */
void launch_cancel(struct launch *launch);

/* Waits for the end of the command. Gives its status as a shell does: 128 + the signal, if one killed it. */
int launch_wait(struct launch *launch);
