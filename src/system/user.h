/* The user who ran sudo. spperf writes files and launches a command with that user's permissions, not with root's. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct user {
	/*
	 * False if spperf does not run as root through sudo. It then keeps its own permissions, and the other members
	 * are empty.
	 */
	bool is_behind_sudo;
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	int group_count;
	/* Both are NULL if the password database has no entry for the uid. */
	char *name;
	char *home;
};

/* Identifies the user from $SUDO_UID and $SUDO_GID. */
void user_init(struct user *user);
void user_deinit(struct user *user);

/* Runs `work` on the calling thread with the user's file permissions. Other threads keep their own permissions. */
struct error *user_act_as(const struct user *user, struct error *(*work)(void *context), void *context);

/* Whether `owner` is none of root, our effective user, and the user that the calling thread is acting as. */
bool is_untrusted_owner(uid_t owner);

/*
 * If the error is EACCES or EPERM, appends to its message that the operation ran as the user, which is surprising in a
 * root shell from `sudo -i`. Any other error, and NULL, are returned unchanged.
 */
struct error *user_explain_denial(const struct user *user, struct error *error);

/*
 * Permanently switches the process to the user. It is safe between fork and exec. Returns false, with errno set, on
 * failure.
 */
bool user_become(const struct user *user);
