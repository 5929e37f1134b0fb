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

/* Its number on x86-64. */
#define SYSCALL_URETPROBE 335

/* The child's exit status. */
enum outcome {
	/* The kernel ran the call. */
	OUTCOME_RAN = 10,
	OUTCOME_ABSENT,
	OUTCOME_FILTERED,
	OUTCOME_UNKNOWN,
};

/* Outside a trampoline, the kernel answers the call with this signal. */
static void exit_as_having_run(__attribute__((unused)) int signal_number)
{
	_exit(OUTCOME_RAN);
}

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

static enum outcome make_call(bool is_forbidden)
{
	sigset_t none;
	sigemptyset(&none);
	pthread_sigmask(SIG_SETMASK, &none, NULL);
	signal(SIGILL, exit_as_having_run);
	/* A filter that we inherited may kill for the call, and that is not worth a core file. */
	prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
	if (is_forbidden && !forbid_call())
		return OUTCOME_UNKNOWN;
	if (syscall(SYSCALL_URETPROBE) >= 0)
		return OUTCOME_UNKNOWN;
	/* Among filters that give an error, the newest one's counts. */
	if (is_forbidden)
		return errno == EDOM ? OUTCOME_FILTERED : OUTCOME_RAN;
	return errno == ENOSYS ? OUTCOME_ABSENT : OUTCOME_UNKNOWN;
}

static enum outcome make_call_in_child(bool is_forbidden)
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

/* A container's filter answers as a kernel without the call does, so there only the version can tell. */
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
