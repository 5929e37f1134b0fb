#include "system/user.h"

#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/memory.h"

static unsigned long number_from_environment(const char *name)
{
	const char *text = getenv(name);
	return text ? strtoul(text, NULL, 10) : 0;
}

void user_init(struct user *user)
{
	*user = (struct user){ 0 };
	uid_t uid = (uid_t)number_from_environment("SUDO_UID");
	if (geteuid() != 0 || uid == 0)
		return;
	const struct passwd *entry = getpwuid(uid);
	user->is_behind_sudo = true;
	user->uid = uid;
	user->gid = getenv("SUDO_GID") ? (gid_t)number_from_environment("SUDO_GID") : entry ? entry->pw_gid : uid;
	if (!entry)
		return;
	user->name = copy_string(entry->pw_name);
	user->home = copy_string(entry->pw_dir);
	/* The first call only counts the groups. */
	getgrouplist(user->name, user->gid, NULL, &user->group_count);
	user->groups = NEW_ARRAY(gid_t, user->group_count);
	if (getgrouplist(user->name, user->gid, user->groups, &user->group_count) < 0)
		user->group_count = 0;
}

void user_deinit(struct user *user)
{
	free(user->groups);
	free(user->name);
	free(user->home);
}

/* libc's setgroups() would change every thread. */
static bool set_thread_groups(int count, const gid_t *groups)
{
	return syscall(SYS_setgroups, count, groups) == 0;
}

struct error *user_act_as(const struct user *user, struct error *(*work)(void *context), void *context)
{
	/* In a nested call, the thread has the user's permissions already. */
	if (!user->is_behind_sudo || (uid_t)setfsuid(-1) == user->uid)
		return work(context);
	int own_count = getgroups(0, NULL);
	AUTO_FREE gid_t *own_groups = NEW_ARRAY(gid_t, own_count);
	if (getgroups(own_count, own_groups) < 0 || !set_thread_groups(user->group_count, user->groups))
		return error_from_errno("cannot act as user %u", user->uid);
	gid_t own_gid = (gid_t)setfsgid(user->gid);
	uid_t own_uid = (uid_t)setfsuid(user->uid);
	/*
	 * setfsuid() reports no failure, but it returns the previous uid, so a second call shows if the first worked.
	 */
	struct error *error =
		(uid_t)setfsuid(user->uid) == user->uid ? work(context) : error_new("cannot act as user %u", user->uid);
	setfsuid(own_uid);
	setfsgid(own_gid);
	set_thread_groups(own_count, own_groups);
	return user_explain_denial(user, error);
}

bool is_untrusted_owner(uid_t owner)
{
	return owner != 0 && owner != geteuid() && owner != (uid_t)setfsuid(-1);
}

struct error *user_explain_denial(const struct user *user, struct error *error)
{
	if (!user->is_behind_sudo || !error || (error_errno(error) != EACCES && error_errno(error) != EPERM))
		return error;
	return error_remedy(error, "tried as user %u, who ran sudo; unset SUDO_UID to act as root", user->uid);
}

bool user_become(const struct user *user)
{
	return !user->is_behind_sudo ||
	       (setgroups((size_t)user->group_count, user->groups) == 0 &&
	        setresgid(user->gid, user->gid, user->gid) == 0 && setresuid(user->uid, user->uid, user->uid) == 0);
}
