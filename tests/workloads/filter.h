/* A seccomp filter that treats one system call in one way, and all others in another. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* The actions are SECCOMP_RET_ values. Without root, set PR_SET_NO_NEW_PRIVS first. */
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

/* Any system call but exit is fatal from here on. */
static inline bool forbid_all_but_exit(void)
{
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	       install_filter(SYS_exit, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
}
