#include "capture/sources/markers/probes.h"

#include <string.h>

#include "base/shortage.h"
#include "bpf/markers.h"
#include "process/live_system.h"

#define PROVIDER "spperf"
#define NO_OP_BYTES (USDT_THIS_MACHINE == USDT_ARM64 ? 4 : 1)

bool marker_probes_find(ARRAY(struct usdt_probe) probes, bool is_version_2, bool trusts_tsc, struct marker_probes *out)
{
	const struct usdt_probe *plain = usdt_find_probe(probes, PROVIDER, is_version_2 ? "batch_v2" : "batch_v1");
	const struct usdt_probe *ready = usdt_find_probe(probes, PROVIDER, is_version_2 ? "ready_v2" : "ready_v1");
	const struct usdt_probe *batch =
		!is_version_2 && trusts_tsc ? usdt_find_probe(probes, PROVIDER, "batch_v1_tsc") : plain;
	if (!plain || !batch || !ready || !ready->semaphore_address)
		return false;
	/* A module's state starts with the semaphore of "ready_v2", or with that of "batch_v1". */
	*out = (struct marker_probes){ is_version_2, batch, ready, (is_version_2 ? ready : plain)->semaphore_address };
	return out->state_address != 0;
}

bool marker_probes_has_any_version(ARRAY(struct usdt_probe) probes)
{
	FOR_EACH(probe, probes)
		if (strcmp(probe->provider, PROVIDER) == 0 && strncmp(probe->name, "batch_", strlen("batch_")) == 0)
			return true;
	return false;
}

struct error *marker_probes_attach(const struct marker_probes *probes, const struct file_mapping *mapped,
                                   const struct uprobe_programs *programs, uint32_t recorder_id, uint32_t file_number,
                                   ARRAY(struct probe_link) *links)
{
	uint64_t cookie = file_number | (probes->is_version_2 ? SPAN_COOKIE_VERSION_2 : 0);
	uint64_t slot = recorder_id % SPAN_READY_SLOTS;
	/* Version 1 has a semaphore for each slot. In version 2, all slots share the one that switches markers on. */
	uint64_t semaphore_step = probes->is_version_2 ? 0 : sizeof(uint16_t);
	struct probe_point batch_point = { .address = probes->batch->address,
		                           .semaphore_address = probes->batch->semaphore_address,
		                           .cookie = cookie };
	/*
	 * The kernel increments a probe's semaphore before the program is attached to that probe. So it takes a second
	 * probe, which is attached after the first, to tell the module that its batches will be received.
	 */
	struct probe_point ready_point = { .address = probes->ready->address + slot * NO_OP_BYTES,
		                           .semaphore_address =
		                                   probes->ready->semaphore_address + slot * semaphore_step,
		                           .cookie = cookie,
		                           .begins = true };
	AUTO_ARRAY(struct probe_point) points = NULL;
	arrput(points, batch_point);
	arrput(points, ready_point);

	const struct code_file *file = mapped->file;
	AUTO_CLOSE int fd = mapping_open(&mapped->origin);
	if (fd < 0) {
		/*
		 * The file could be opened a moment ago. Unless resources ran out, the process that mapped it has
		 * ended.
		 */
		if (!is_shortage(errno))
			errno = ESRCH;
		return error_from_errno("cannot probe %s", file->path);
	}
	struct probe_batch batch = { programs, file->binary, fd, file->path, points };
	return uprobes_attach(&batch, UPROBES_SYSTEM_WIDE, links);
}
