/*
 * Finds out why BPF cannot be used on this machine, and what the user can do about it. Such an explanation is called a
 * refusal. `spperf record` and `spperf doctor` both take their messages from here, so that they agree.
 */
#pragma once

#include <stdbool.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define NO_BTF_REMEDY "boot a kernel with CONFIG_DEBUG_INFO_BTF, as distributions build it; in a container, mount /sys"

enum refusal_cause {
	REFUSAL_NONE,
	/* This process lacks CAP_BPF or CAP_PERFMON. */
	REFUSAL_PRIVILEGES,
	/* The kernel is too old, or has a bug that spperf's BPF programs could trigger. */
	REFUSAL_KERNEL_VERSION,
	REFUSAL_NO_BTF,
	/*
	 * The programs cannot be loaded, because of lockdown, seccomp, the verifier or another cause that `reason`
	 * names.
	 */
	REFUSAL_AT_LOAD,
};

struct bpf_refusal {
	enum refusal_cause cause;
	/* A clause on one line, such as "the kernel has no BTF". */
	char reason[640];
	/* What the user can do, as a static string. NULL with REFUSAL_NONE. */
	const char *remedy;
};

/*
 * Makes the checks that need no program to be loaded: capabilities, kernel version, BTF, and a seccomp filter that
 * would kill the process for calling bpf(). The result's cause is REFUSAL_NONE if they all pass.
 */
struct bpf_refusal bpf_refusal_before_load(void);

/* Checks only the kernel's version. The result's cause is REFUSAL_NONE if that version is supported. */
struct bpf_refusal bpf_refusal_by_version(void);

/*
 * Explains why loading the programs failed with the errno `failure`. It loads tiny test programs to narrow down the
 * cause. `warnings` is libbpf's output, including the verifier's log, or NULL. The cause is never REFUSAL_NONE.
 */
struct bpf_refusal bpf_refusal_explain(int failure, const char *warnings);
