/* Installs seccomp filters that apply one action to one system call, and another action to all the others. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/*
 * Applies `action` to the system call `number`, and `other_action` to the rest. Both are SECCOMP_RET_ values. A caller
 * without root must set PR_SET_NO_NEW_PRIVS first. Returns false on failure.
 */
static inline bool install_filter(unsigned number, unsigned action, unsigned other_action)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, other_action),
	};
	struct sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };
	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

/* From now on, any system call of this thread other than exit kills the process. Returns false on failure. */
static inline bool forbid_all_but_exit(void)
{
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	       install_filter(SYS_exit, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
}
