/*
 * usage: forbid bpf|perf_event_open refuse|kill COMMAND...
 *
 * Runs a command under a seccomp filter that forbids one system call, as a container runtime does. With "refuse" the
 * call fails with EPERM, and with "kill" it kills the process. Installing the filter needs root.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argument_count, char **arguments)
{
	if (argument_count < 4)
		return 2;
	unsigned call = strcmp(arguments[1], "bpf") == 0 ? SYS_bpf : SYS_perf_event_open;
	unsigned action = strcmp(arguments[2], "kill") == 0 ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM;
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(rules) / sizeof(rules[0]), rules };
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
		execvp(arguments[3], arguments + 3);
	return 127;
}
