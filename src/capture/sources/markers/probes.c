#include "capture/sources/markers/probes.h"

#include <sys/syscall.h>

#include "base/array.h"
#include "bpf/markers.h"

#define NO_OP_BYTES (USDT_THIS_MACHINE == USDT_ARM64 ? 4 : 1)

/* BPF_TRACE_UPROBE_MULTI and its part of union bpf_attr, which are newer than the headers that we build with. */
#define ATTACH_TYPE_UPROBE_MULTI 48

struct uprobe_multi_request {
	uint32_t program_fd, target_fd, attach_type, link_flags;
	const char *path;
	const uint64_t *offsets, *semaphore_offsets, *cookies;
	uint32_t count, flags, pid, padding;
};

void marker_probes_prepare(struct bpf_program *program)
{
	/* Older kernels ignore it. */
	bpf_program__set_expected_attach_type(program, (enum bpf_attach_type)ATTACH_TYPE_UPROBE_MULTI);
}

static int attach_as_one(const struct file_mapping *mapped, const struct uprobe probes[2])
{
	uint64_t offsets[2], semaphore_offsets[2] = { 0 }, cookies[2];
	for (int i = 0; i < 2; i++) {
		cookies[i] = probes[i].cookie;
		if (!binary_file_offset(mapped->file->binary, probes[i].address, &offsets[i]) ||
		    (probes[i].semaphore_address &&
		     !binary_file_offset(mapped->file->binary, probes[i].semaphore_address, &semaphore_offsets[i])))
			return -1;
	}
	AUTO_CLOSE int fd = mapping_open(&mapped->origin);
	AUTO_FREE char *path = format_string("/proc/self/fd/%d", fd);
	struct uprobe_multi_request request = {
		.program_fd = bpf_program__fd(probes[0].program),
		.attach_type = ATTACH_TYPE_UPROBE_MULTI,
		.path = path,
		.offsets = offsets,
		.semaphore_offsets = semaphore_offsets,
		.cookies = cookies,
		.count = 2,
	};
	return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
}

struct error *marker_probes_attach(const struct file_mapping *mapped, const struct bpf_program *program,
                                   const struct usdt_probe *batch, const struct usdt_probe *ready, uint32_t recorder_id,
                                   uint64_t cookie, struct marker_probes *out)
{
	uint64_t slot = recorder_id % SPAN_READY_SLOTS;
	/* In version 2 all slots share the semaphore that switches the markers on. */
	uint64_t semaphore_step = cookie & SPAN_COOKIE_VERSION_2 ? 0 : sizeof(uint16_t);
	struct uprobe probes[2] = {
		{ program, batch->address, batch->semaphore_address, cookie, .everywhere = true },
		{ program, ready->address + slot * NO_OP_BYTES, ready->semaphore_address + slot * semaphore_step,
		  cookie, .everywhere = true },
	};
	*out = (struct marker_probes){ .link_fd = attach_as_one(mapped, probes) };
	if (out->link_fd >= 0)
		return NULL;
	TRY(uprobe_attach(mapped, &probes[0], &out->links));
	return uprobe_attach(mapped, &probes[1], &out->links);
}

void marker_probes_detach(struct marker_probes *probes)
{
	cleanup_fd(&probes->link_fd);
	links_destroy(TAKE(probes->links));
}
