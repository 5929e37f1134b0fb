/*
 * The probes in one file with markers. Linux 6.6 and later hold them all in one link, which can be closed side by side
 * with others; before that each is a perf event, and those are removed one at a time, in a tenth of a second each.
 */
#pragma once

#include "base/array.h"
#include "binary/elf/usdt.h"
#include "capture/uprobes/attach.h"

struct marker_probes {
	/* One or the other: a descriptor or -1, and an array. */
	int link_fd;
	ARRAY(struct bpf_link *) links;
};

/* Before the program is loaded. */
void marker_probes_prepare(struct bpf_program *program);

/*
 * Attaches to `batch` for all processes, and then to this recorder's slot of `ready`: the kernel sets a semaphore
 * before the program is on its probe, so it takes a second one to say that it is.
 */
struct error *marker_probes_attach(const struct file_mapping *mapped, const struct bpf_program *program,
                                   const struct usdt_probe *batch, const struct usdt_probe *ready, uint32_t recorder_id,
                                   uint64_t cookie, struct marker_probes *out);

/* Does nothing the second time. */
void marker_probes_detach(struct marker_probes *probes);
