#include "capture/uprobes/return_probe_check.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"

/* The number of the uretprobe system call on x86-64. */
#define SYSCALL_URETPROBE 335

/* What happened when a child made the uretprobe system call. It is the child's exit status. */
enum syscall_outcome {
	/* The kernel ran the call. */
	OUTCOME_RAN = 10,
	/* The kernel does not have the call. */
	OUTCOME_ABSENT,
	/* The child's seccomp filter refused the call. */
	OUTCOME_FILTERED,
	OUTCOME_UNKNOWN,
};

/* The handler for SIGILL, with which the kernel answers the call when it does not come from a trampoline. */
static void exit_as_having_run(__attribute__((unused)) int signal_number)
{
	_exit(OUTCOME_RAN);
}

/* Installs a seccomp filter that makes the call fail with EDOM. */
static bool forbid_call(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYSCALL_URETPROBE, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ COUNT_OF(rules), rules }, 0, 0) == 0;
}

static enum syscall_outcome make_call(bool is_forbidden)
{
	sigset_t none;
	sigemptyset(&none);
	pthread_sigmask(SIG_SETMASK, &none, NULL);
	signal(SIGILL, exit_as_having_run);
	/* An inherited seccomp filter may kill this child for making the call, which must not leave a core file. */
	prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
	if (is_forbidden && !forbid_call())
		return OUTCOME_UNKNOWN;
	if (syscall(SYSCALL_URETPROBE) >= 0)
		return OUTCOME_UNKNOWN;
	/* If several filters return an error, the newest one wins. So any error but EDOM comes from the call itself. */
	if (is_forbidden)
		return errno == EDOM ? OUTCOME_FILTERED : OUTCOME_RAN;
	return errno == ENOSYS ? OUTCOME_ABSENT : OUTCOME_UNKNOWN;
}

static enum syscall_outcome make_call_in_child(bool is_forbidden)
{
	pid_t pid = fork();
	if (pid == 0)
		_exit(make_call(is_forbidden));
	int status;
	while (pid > 0 && waitpid(pid, &status, 0) < 0)
		if (errno != EINTR)
			return OUTCOME_UNKNOWN;
	return pid > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : OUTCOME_UNKNOWN;
}

/*
 * Whether the kernel predates the call. A container's seccomp filter may answer ENOSYS just as such a kernel does, so
 * under a filter only the kernel's version can tell.
 */
static bool lacks_call(void)
{
	struct utsname system;
	if (prctl(PR_GET_SECCOMP, 0, 0, 0, 0) > 0)
		return uname(&system) == 0 && strverscmp(system.release, "6.11") < 0;
	return make_call_in_child(false) == OUTCOME_ABSENT;
}

bool seccomp_sees_return_probes(void)
{
	return make_call_in_child(true) != OUTCOME_RAN && !lacks_call();
}
