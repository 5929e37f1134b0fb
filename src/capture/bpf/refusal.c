#include "capture/bpf/refusal.h"

#include <bpf/bpf.h>
#include <ctype.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "system/kernel_version.h"
#include "system/privileges.h"
#include "system/procfs.h"
#include "system/restrictions.h"

#define USE_THE_HOST "use docker run --privileged, or record from the host with -p"
/* How many lines of libbpf's output a reason quotes, and how many bytes of each. */
#define QUOTED_LINE_LIMIT 3
#define QUOTED_COLUMN_LIMIT 160

/* The text that libbpf prints before and after the verifier's log. The program's name comes just before LOG_BEGIN. */
#define LOG_BEGIN "': -- BEGIN PROG LOAD LOG --\n"
#define LOG_END "-- END PROG LOAD LOG --"

PRINTF_LIKE(3) static struct bpf_refusal refuse(enum refusal_cause cause, const char *remedy, const char *format, ...)
{
	AUTO_FREE char *reason = FORMAT_ARGUMENTS(format);
	struct bpf_refusal refusal = { .cause = cause, .remedy = remedy };
	snprintf(refusal.reason, sizeof(refusal.reason), "%s", reason);
	return refusal;
}

static struct bpf_refusal refuse_for_seccomp(void)
{
	return refuse(REFUSAL_AT_LOAD, USE_THE_HOST, "a seccomp filter forbids bpf(), as in a container");
}

struct bpf_refusal bpf_refusal_by_version(void)
{
	struct kernel_version version = kernel_version_running();
	if (kernel_version_is_before(version, 6, 1, 0))
		return refuse(REFUSAL_KERNEL_VERSION, "install Linux 6.1.36 or later",
		              "Linux %u.%u is older than 6.1, the first that can run spperf's programs", version.major,
		              version.minor);
	if (kernel_version_can_deadlock(version))
		return refuse(REFUSAL_KERNEL_VERSION, "install a kernel with the fix: 6.1.36, 6.3.10, or 6.4 and later",
		              "Linux %u.%u.%u has a bug by which reading a stack from BPF can lock up the machine",
		              version.major, version.minor, version.patch);
	return (struct bpf_refusal){ .cause = REFUSAL_NONE };
}

struct bpf_refusal bpf_refusal_before_load(void)
{
	if (!has_tracing_capabilities())
		return refuse(REFUSAL_PRIVILEGES, geteuid() ? "run with sudo" : USE_THE_HOST,
		              "BPF needs CAP_BPF and CAP_PERFMON");
	struct bpf_refusal refusal = bpf_refusal_by_version();
	if (refusal.cause)
		return refusal;
	if (access(KERNEL_BTF, R_OK) != 0)
		return refuse(REFUSAL_NO_BTF, NO_BTF_REMEDY, "the kernel has no BTF in " KERNEL_BTF);
	return seccomp_try_bpf() == SECCOMP_KILLS ? refuse_for_seccomp() : refusal;
}

/*
 * Loads a minimal tracing program, and returns 0 or the errno of the failure. With `reads_kernel`, the program calls
 * bpf_probe_read_kernel(). Without it, the program is only the last two instructions, which return 0.
 */
static int try_program(bool reads_kernel)
{
	const struct bpf_insn instructions[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_10 },
		{ .code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_1, .imm = -8 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2, .imm = 8 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3 },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	size_t count = reads_kernel ? COUNT_OF(instructions) : 2;
	AUTO_CLOSE int fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "GPL",
	                                  instructions + COUNT_OF(instructions) - count, count, NULL);
	return fd < 0 ? errno : 0;
}

/*
 * Whether kernel lockdown is in confidentiality mode. securityfs is often not mounted, so the fallback is to test for
 * the effect of that mode: nothing else makes bpf_probe_read_kernel() unavailable to a tracing program.
 */
static bool is_locked_down(void)
{
	AUTO_FREE char *modes = read_kernel_file("/sys/kernel/security/lockdown");
	return modes ? strstr(modes, "[confidentiality]") != NULL : try_program(true) == EINVAL;
}

/* Explains why even a minimal program failed to load. The cause is REFUSAL_NONE if the errno does not say why. */
static struct bpf_refusal explain_general_denial(int failure)
{
	if (seccomp_try_bpf() != SECCOMP_ALLOWS)
		return refuse_for_seccomp();
	if (failure == ENOSYS)
		return refuse(REFUSAL_AT_LOAD, "boot a kernel with CONFIG_BPF_SYSCALL", "the kernel has no BPF");
	if (failure == EINVAL)
		return refuse(REFUSAL_AT_LOAD, "boot a kernel with CONFIG_BPF_EVENTS",
		              "the kernel has no BPF for tracing");
	if (failure != EPERM && failure != EACCES)
		return (struct bpf_refusal){ .cause = REFUSAL_NONE };
	if (is_in_user_namespace())
		return refuse(REFUSAL_AT_LOAD, "record from the host with -p",
		              "capabilities do not count for BPF in a user namespace, as in a rootless container");
	return refuse(REFUSAL_AT_LOAD, "find the denial in the audit log, and allow it",
	              "a security module, such as SELinux, forbids BPF");
}

/*
 * Returns the last few lines of the text from `start` to `end`, joined into one line, as a new string. Empty lines and
 * the verifier's line of statistics are left out.
 */
static char *quote_last_lines(const char *start, const char *end)
{
	char *text = NULL;
	for (int count = 0; end > start && count < QUOTED_LINE_LIMIT;) {
		const char *line = memrchr(start, '\n', (size_t)(end - start));
		line = line ? line + 1 : start;
		if (line < end && strncmp(line, "processed ", strlen("processed ")) != 0) {
			AUTO_FREE char *later = text;
			text = format_string("%.*s%s%s", (int)MIN(end - line, QUOTED_COLUMN_LIMIT), line,
			                     later ? " | " : "", later ?: "");
			count++;
		}
		end = line > start ? line - 1 : start;
	}
	return text ?: copy_string("");
}

/* Quotes the end of the verifier's log if the verifier rejected a program, and otherwise the end of libbpf's output. */
static struct bpf_refusal explain_by_warnings(int failure, const char *warnings)
{
	const char *remedy = "run with SPPERF_DEBUG=1 for the whole log, and report it";
	const char *begin = strstr(warnings, LOG_BEGIN), *end = begin ? strstr(begin, LOG_END) : NULL;
	if (end && failure != ENOMEM) {
		const char *name = begin;
		while (name > warnings && name[-1] != '\'')
			name--;
		AUTO_FREE char *lines = quote_last_lines(begin + strlen(LOG_BEGIN), end);
		return refuse(REFUSAL_AT_LOAD, remedy, "the kernel's verifier refuses the program %.*s: \"%s\"",
		              (int)(begin - name), name, lines);
	}
	if (failure == ENOMEM)
		remedy = "free some memory, or raise the memory limit of spperf's cgroup";
	else if (failure == EMFILE)
		remedy = "raise ulimit -n";
	const char *meaning = strerror(failure);
	AUTO_FREE char *lines = quote_last_lines(warnings, warnings + strlen(warnings));
	return refuse(REFUSAL_AT_LOAD, remedy, "the BPF programs do not load: %c%s: \"%s\"", tolower(meaning[0]),
	              meaning + 1, lines);
}

struct bpf_refusal bpf_refusal_explain(int failure, const char *warnings)
{
	int general_failure = try_program(false);
	struct bpf_refusal refusal = { .cause = REFUSAL_NONE };
	if (general_failure)
		refusal = explain_general_denial(general_failure);
	else if (is_locked_down())
		refusal = refuse(REFUSAL_AT_LOAD, "boot with lockdown=integrity",
		                 "kernel lockdown is at confidentiality, which forbids BPF to read kernel memory");
	return refusal.cause ? refusal : explain_by_warnings(failure, warnings ?: "");
}
