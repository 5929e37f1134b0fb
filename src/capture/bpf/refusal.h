/* Why BPF cannot be used here. `record` and `doctor` both get their words from this. */
#pragma once

#include <stdbool.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define NO_BTF_REMEDY "boot a kernel with CONFIG_DEBUG_INFO_BTF, as distributions build it; in a container, mount /sys"

enum refusal_cause {
	REFUSAL_NONE,
	/* The process lacks the capabilities. */
	REFUSAL_PRIVILEGES,
	/* The kernel is too old, or unsafe. */
	REFUSAL_KERNEL_VERSION,
	REFUSAL_NO_BTF,
	/* Lockdown, seccomp, the verifier or anything else: the reason tells. */
	REFUSAL_AT_LOAD,
};

struct bpf_refusal {
	enum refusal_cause cause;
	/* A clause on one line, such as "the kernel has no BTF". */
	char reason[640];
	const char *remedy;
};

/* What rules BPF out before any program is loaded. The cause is REFUSAL_NONE if nothing does. */
struct bpf_refusal bpf_refusal_foresee(void);

/* The part of that which depends on the kernel's version alone. */
struct bpf_refusal bpf_refusal_by_version(void);

/* Finds out why loading failed with this errno. `warnings` is what libbpf had to say, with the verifier's log; or NULL.
 */
struct bpf_refusal bpf_refusal_explain(int failure, const char *warnings);
