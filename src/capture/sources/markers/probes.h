/* Attaches the recorder to the two USDT probes that spperf.h puts into a file. docs/span-protocol.md describes them. */
#pragma once

#include "base/array.h"
#include "binary/elf/usdt.h"
#include "capture/uprobes/attach.h"
#include "process/processes.h"

/* The probes of one version of the span protocol in one file. They point into the array that they were found in. */
struct marker_probes {
	bool is_version_2;
	/* The probe that carries records to the recorder. */
	const struct usdt_probe *batch;
	/*
	 * The first of SPAN_READY_SLOTS no-op instructions. A recorder probes one of them to show that it is attached.
	 */
	const struct usdt_probe *ready;
	/* The ELF address of the module's state. */
	uint64_t state_address;
};

/*
 * Finds the probes of one version among the USDT probes of a file. Returns false unless the file has the whole set. In
 * version 1, `trusts_tsc` chooses the probe "batch_v1_tsc", which lets the module time its markers with the TSC, over
 * "batch_v1".
 */
bool marker_probes_find(ARRAY(struct usdt_probe) probes, bool is_version_2, bool trusts_tsc, struct marker_probes *out);

/* Whether a file has a batch probe of any version, even of one that this recorder does not know. */
bool marker_probes_has_any_version(ARRAY(struct usdt_probe) probes);

/*
 * Attaches to both probes, system-wide, and appends the links to `*links`, even if it then fails. `file_number` is what
 * the BPF program puts into each batch from this file.
 */
struct error *marker_probes_attach(const struct marker_probes *probes, const struct file_mapping *mapped,
                                   const struct uprobe_programs *programs, uint32_t recorder_id, uint32_t file_number,
                                   ARRAY(struct probe_link) *links);
