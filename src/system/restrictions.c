#include "system/restrictions.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "system/privileges.h"
#include "system/procfs.h"

/*
 * With a higher perf_event_paranoid, a patch in Debian's and Ubuntu's kernels requires CAP_SYS_ADMIN for any perf
 * event.
 */
#define HIGHEST_UPSTREAM_PARANOIA 2

bool read_kernel_setting(const char *name, long *value)
{
	AUTO_FREE char *text = read_kernel_file("/proc/sys/kernel/%s", name);
	*value = text ? strtol(text, NULL, 10) : 0;
	return text;
}

bool is_in_user_namespace(void)
{
	AUTO_FREE char *map = read_kernel_file("/proc/self/uid_map");
	return map && !strstr(map, " 4294967295");
}

bool is_in_time_namespace(void)
{
	AUTO_FREE char *offsets = read_kernel_file("/proc/self/timens_offsets");
	/*
	 * The first line is "monotonic SECONDS NANOSECONDS". Older kernels show the clock's number instead of its name.
	 */
	char *rest = offsets ? strchr(offsets, ' ') : NULL;
	return rest && (strtoll(rest, &rest, 10) != 0 || strtoll(rest, NULL, 10) != 0);
}

bool lacks_openat2(void)
{
	return syscall(SYS_openat2, -1L, 0L, 0L, 0L) < 0 && errno == ENOSYS;
}

/*
 * `setting` is a sysctl that exists only if the kernel has the system call. If it exists, ENOSYS comes from the filter.
 */
static enum seccomp_answer seccomp_try(long system_call, const char *setting)
{
	AUTO_FREE char *status = read_kernel_file("/proc/self/status");
	if (!status || !strstr(status, "\nSeccomp:\t2"))
		return SECCOMP_ALLOWS;
	/* This child sends no signal when it exits, so it can be waited for even if SIGCHLD is ignored. */
	pid_t child = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0L);
		/* The arguments are an unknown command for bpf(), and unknown flags for perf_event_open(). */
		syscall(system_call, -1L, 0L, 0L, -1L, -1L);
		syscall(SYS_exit_group, (long)errno);
	}
	int wait_status;
	if (child < 0 || waitpid(child, &wait_status, __WALL) != child)
		return SECCOMP_ALLOWS;
	if (!WIFEXITED(wait_status))
		return SECCOMP_KILLS;
	long value;
	int failure = WEXITSTATUS(wait_status);
	bool is_refused = failure == ENOSYS ? read_kernel_setting(setting, &value) : failure != EINVAL;
	return is_refused ? SECCOMP_REFUSES : SECCOMP_ALLOWS;
}

enum seccomp_answer seccomp_try_bpf(void)
{
	return seccomp_try(SYS_bpf, "unprivileged_bpf_disabled");
}

enum seccomp_answer seccomp_try_perf_events(void)
{
	return seccomp_try(SYS_perf_event_open, "perf_event_paranoid");
}

struct perf_denial explain_perf_denial(int failure)
{
	if (seccomp_try_perf_events() != SECCOMP_ALLOWS)
		return (struct perf_denial){ "a seccomp filter forbids perf_event_open(), as in a container",
			                     "docker run --privileged ..., or record from the host with -p" };
	if (failure == ENOSYS)
		return (struct perf_denial){ "the kernel has no perf events", "boot a kernel with CONFIG_PERF_EVENTS" };
	struct perf_denial denial = { .remedy = "check the limits on open files and memory, and the kernel's log" };
	if (failure != EACCES && failure != EPERM) {
		snprintf(denial.reason, sizeof(denial.reason), "perf_event_open() fails: %s", strerror(failure));
		return denial;
	}
	long paranoia;
	read_kernel_setting("perf_event_paranoid", &paranoia);
	if (paranoia <= HIGHEST_UPSTREAM_PARANOIA || (has_cap_sys_admin() && !is_in_user_namespace()))
		return (struct perf_denial){ "a security module, such as SELinux, forbids perf events",
			                     "find the denial in the audit log, and allow it" };
	denial.remedy = "sudo sysctl kernel.perf_event_paranoid=2, or run with sudo";
	snprintf(denial.reason, sizeof(denial.reason),
	         "kernel.perf_event_paranoid is %ld, at which this kernel demands CAP_SYS_ADMIN for any perf event%s",
	         paranoia, is_in_user_namespace() ? ", and outside of a user namespace" : "");
	return denial;
}
