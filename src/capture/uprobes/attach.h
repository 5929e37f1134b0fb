/* Probes in the targets' code. */
#pragma once

#include "base/array.h"
#include "capture/bpf/collector.h"
#include "process/processes.h"

struct uprobe {
	const struct bpf_program *program;
	/* ELF addresses. The semaphore is a USDT probe's, or 0. */
	uint64_t address;
	uint64_t semaphore_address;
	uint64_t cookie;
	bool on_return;
	/*
	 * In every process that maps the file, now or later, and not only in the one that was seen to. Only this covers
	 * a child from its first instruction, and only this outlives the thread that it was attached through; but other
	 * processes then pay for the hits too.
	 */
	bool everywhere;
};

/* Appends a link to the array `*links`, for links_destroy(). */
struct error *uprobe_attach(const struct file_mapping *mapped, const struct uprobe *probe,
                            ARRAY(struct bpf_link *) *links);

/*
 * One program, loaded once for each way of attaching that the kernel has. Every kernel takes a perf event for each
 * probe. From Linux 6.6 on one link holds a whole batch, and is as quick to remove as one event. From 6.13 on a batch
 * can be a session, whose program decides at each entry whether it will hear of the return.
 */
struct uprobe_programs {
	struct bpf_program *single;
	struct bpf_program *batched;
	/* Optional. */
	struct bpf_program *session;
};

/* Before loading. Those that the kernel cannot use become NULL. */
void uprobe_programs_choose(struct uprobe_programs *programs);

/* Whether a return probe is harmless in a function that neither throws nor switches stacks. It forks. */
bool uprobes_may_probe_returns(void);

struct probe_point {
	/* ELF addresses. The semaphore is a USDT probe's, or 0. */
	uint64_t address;
	uint64_t semaphore_address;
	uint64_t cookie;
	/* Not 0 if the function gets a return probe. A session's program gets `cookie` both times. */
	uint64_t return_cookie;
	/* It begins something that other probes end, so it goes in after them. */
	bool begins;
};

struct probe_batch {
	const struct uprobe_programs *programs;
	const struct binary *binary;
	/* The binary's file. */
	int fd;
	/* An array. */
	ARRAY(const struct probe_point) points;
};

/* One or the other. */
struct probe_link {
	struct bpf_link *event;
	int batch_fd;
};

/*
 * Probes the process `pid`, for as long as its thread `tid` lives; or with 0 for both, every process. Appends to the
 * array `*links`, even if it fails.
 */
struct error *uprobes_attach(const struct probe_batch *batch, uint32_t pid, uint32_t tid,
                             ARRAY(struct probe_link) *links);

/*
 * A child inherits its parent's breakpoints and raised semaphores with its memory. This takes the batch's out of every
 * process that no link covers. It takes as long as removing a link does.
 */
struct error *uprobes_remove_inherited(const struct probe_batch *batch);

/* Removes an array of them side by side, and frees it. */
void uprobes_detach(ARRAY(struct probe_link) links);
