/*
 * A library for LD_PRELOAD that makes spperf see a different kernel or PMU. It replaces syscall() and uname().
 * Environment variables choose what it imitates:
 *
 *	PRETEND_PMU=working        Hardware events can be opened. The cpu-clock timer takes their place, and
 *	                           counts one event each nanosecond.
 *	PRETEND_PMU=silent         Hardware events can be opened, but never fire.
 *	PRETEND_PMU=hybrid         Like "working", but the only hardware event of CPU 1 is cycles.
 *	PRETEND_DEAF=1             Events that are opened for a whole CPU never fire.
 *	PRETEND_RELEASE=TEXT       The kernel's release, as `uname -r` prints it.
 *	PRETEND_BUILD=TEXT         The kernel's version, as `uname -v` prints it. Needs PRETEND_RELEASE.
 *	PRETEND_OLD_CALLS=1        perf_event_open() refuses the attributes that Linux 5.4 does not know, and
 *	                           openat2() does not exist.
 *	PRETEND_USER_ONLY=1        perf_event_open() refuses events that count in the kernel.
 *	PRETEND_NO_UPROBES=1       perf_event_open() refuses dynamic PMUs, which include uprobes and kprobes.
 *	PRETEND_BAD_PROGRAM=NAME   The BPF program of that name is damaged as it is loaded, so that the real
 *	                           verifier rejects it.
 *	PRETEND_LOG=PATH           With PRETEND_PMU, each hardware event that is opened for a whole CPU appends
 *	                           its frequency or period to this file.
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define ARGUMENT_COUNT 6

static long call_kernel(long number, const long *arguments)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	return real(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
}

static long fail_with(int failure)
{
	errno = failure;
	return -1;
}

static bool is_newer_than_5_4(const struct perf_event_attr *attributes)
{
	return attributes->cgroup || attributes->text_poke || attributes->build_id || attributes->inherit_thread ||
	       attributes->remove_on_exec || attributes->sigtrap || attributes->sample_type > PERF_SAMPLE_PHYS_ADDR ||
	       attributes->read_format > (PERF_FORMAT_GROUP << 1) - 1;
}

static void log_event(const struct perf_event_attr *attributes)
{
	const char *path = getenv("PRETEND_LOG");
	FILE *log = path ? fopen(path, "ae") : NULL;
	if (!log)
		return;
	fprintf(log, "%s %llu\n", attributes->freq ? "frequency" : "period", attributes->sample_period);
	fclose(log);
}

static long open_perf_event(long *arguments)
{
	struct perf_event_attr attributes = *(const struct perf_event_attr *)arguments[0];
	int pid = (int)arguments[1], cpu = (int)arguments[2];
	if (getenv("PRETEND_OLD_CALLS") && is_newer_than_5_4(&attributes))
		return fail_with(EINVAL);
	if (getenv("PRETEND_USER_ONLY") && !attributes.exclude_kernel)
		return fail_with(EACCES);
	if (getenv("PRETEND_NO_UPROBES") && attributes.type >= PERF_TYPE_MAX)
		return fail_with(EACCES);
	const char *pmu = getenv("PRETEND_PMU");
	if (pmu && attributes.type == PERF_TYPE_HARDWARE) {
		if (strcmp(pmu, "hybrid") == 0 && cpu == 1 && (__u32)attributes.config != PERF_COUNT_HW_CPU_CYCLES)
			return fail_with(ENOENT);
		if (pid == -1)
			log_event(&attributes);
		attributes.type = PERF_TYPE_SOFTWARE;
		attributes.config = strcmp(pmu, "silent") == 0 ? PERF_COUNT_SW_DUMMY : PERF_COUNT_SW_CPU_CLOCK;
	}
	if (getenv("PRETEND_DEAF") && pid == -1 && attributes.type == PERF_TYPE_SOFTWARE)
		attributes.config = PERF_COUNT_SW_DUMMY;
	arguments[0] = (long)&attributes;
	return call_kernel(SYS_perf_event_open, arguments);
}

/* Makes the first instruction read register 7. That register is uninitialized on entry, so the verifier rejects it. */
static void damage_program(const union bpf_attr *attributes)
{
	const char *name = getenv("PRETEND_BAD_PROGRAM");
	if (!name || strncmp(attributes->prog_name, name, sizeof(attributes->prog_name) - 1) != 0)
		return;
	struct bpf_insn *instructions = (struct bpf_insn *)attributes->insns;
	/* An instruction that loads a 64-bit constant takes two slots, and both must be replaced. */
	for (int i = instructions[0].code == (BPF_LD | BPF_IMM | BPF_DW); i >= 0; i--)
		instructions[i] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_X, .src_reg = BPF_REG_7 };
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved. */
long syscall(long number, ...)
{
	long arguments[ARGUMENT_COUNT];
	va_list list;
	va_start(list, number);
	for (int i = 0; i < ARGUMENT_COUNT; i++)
		arguments[i] = va_arg(list, long);
	va_end(list);
	if (number == SYS_perf_event_open && arguments[0] != -1)
		return open_perf_event(arguments);
	if (number == SYS_openat2 && getenv("PRETEND_OLD_CALLS"))
		return fail_with(ENOSYS);
	if (number == SYS_bpf && (int)arguments[0] == BPF_PROG_LOAD)
		damage_program((const union bpf_attr *)arguments[1]);
	return call_kernel(number, arguments);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved. */
int uname(struct utsname *system)
{
	long result = call_kernel(SYS_uname, (long[ARGUMENT_COUNT]){ (long)system });
	const char *release = getenv("PRETEND_RELEASE"), *build = getenv("PRETEND_BUILD");
	if (release) {
		snprintf(system->release, sizeof(system->release), "%s", release);
		snprintf(system->version, sizeof(system->version), "%s", build ?: "#1 SMP");
	}
	return (int)result;
}
