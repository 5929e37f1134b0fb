/*
 * Attaches BPF programs to uprobes, and detaches them. Every uprobe that spperf creates goes through uprobes_attach().
 *
 * The kernel has three ways to attach, and a program is tied to one of them when it is loaded:
 *
 * - A perf event for each probe. Every kernel has these. They are removed one at a time, in about 0.1 s each.
 * - A multi-link (BPF_TRACE_UPROBE_MULTI, from Linux 6.6). It holds any number of probes in one file, and is as quick
 *   to remove as one perf event.
 * - A session (BPF_TRACE_UPROBE_SESSION, from Linux 6.13). It is a multi-link whose program decides at each function
 *   entry whether it runs again when that call returns.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "binary/binary.h"

struct bpf_link;
struct bpf_program;

/* The copies of one BPF program, one for each way of attaching. A way whose member is NULL is not used. */
struct uprobe_programs {
	struct bpf_program *perf_event;
	struct bpf_program *multi;
	struct bpf_program *session;
};

/*
 * Call it before the programs are loaded. It marks for loading those that this kernel can use, and sets the others to
 * NULL. `perf_event` is always loaded, since a multi-link cannot cover a process whose main thread has ended.
 */
void uprobe_programs_choose(struct uprobe_programs *programs);

/*
 * Like uprobe_programs_choose(), for a program that is only ever attached system-wide. Such a program needs no second
 * copy: it is marked for loading for multi-links if the kernel has them, and otherwise for perf events.
 */
struct uprobe_programs uprobe_programs_choose_system_wide(struct bpf_program *program);

/*
 * Whether a return probe is harmless on this machine, in a function that neither throws nor switches stacks, and also
 * cheaper than probing the function's return instructions. It forks a child to find out.
 */
bool uprobes_may_probe_returns(void);

/* One instruction to probe. */
struct probe_point {
	/* The ELF address of the instruction. */
	uint64_t address;
	/* The ELF address of a USDT semaphore, which the kernel increments while the probe is attached; or 0. */
	uint64_t semaphore_address;
	/* What bpf_get_attach_cookie() gives the program. */
	uint64_t cookie;
	/*
	 * If not 0, the function also gets a return probe, with this cookie. A session's program gets `cookie` at both
	 * the entry and the return.
	 */
	uint64_t return_cookie;
	/*
	 * The probe begins something that other probes complete, such as a span. It is attached after the points that
	 * do not have this flag, so that it never fires before they are in place.
	 */
	bool begins;
};

/* The points to probe in one file, and the programs to run at them. It owns none of its members. */
struct probe_batch {
	const struct uprobe_programs *programs;
	const struct binary *binary;
	/* A descriptor for the binary's file. The kernel probes this very file, whatever has happened to its path. */
	int fd;
	/* For error messages only. */
	const char *path;
	ARRAY(const struct probe_point) points;
};

/* The processes in which probes fire. */
struct uprobe_filter {
	uint32_t pid;
	/*
	 * A live thread of that process. The kernel finds the process through this thread, so the probes may stop
	 * firing when the thread ends.
	 */
	uint32_t tid;
};

/*
 * Every process that maps the file, now or later. Only such probes cover a child from its first instruction, and only
 * they depend on no thread. But processes that are not recorded then pay for each hit too.
 */
#define UPROBES_SYSTEM_WIDE ((struct uprobe_filter){ 0, 0 })

/* Keeps probes attached. It is either a perf event or a multi-link. */
struct probe_link {
	/* NULL for a multi-link. */
	struct bpf_link *perf_event;
	/* -1 for a perf event. */
	int multi_fd;
};

/*
 * Attaches the batch in the best way for which it has a program, and appends the new links to `*links`. After a
 * failure, `*links` has the links that were made until then. The error names the file and the probe.
 */
struct error *uprobes_attach(const struct probe_batch *batch, struct uprobe_filter filter,
                             ARRAY(struct probe_link) *links);

/* Removes the links in parallel, waits until the kernel is done, and frees the array. */
void uprobes_detach(ARRAY(struct probe_link) links);

/*
 * A forked child inherits its parent's breakpoints and incremented semaphores with its memory, even if no link covers
 * the child. This removes those of the batch from every process that no link covers. It is as slow as uprobes_detach().
 */
struct error *uprobes_remove_inherited(const struct probe_batch *batch);
