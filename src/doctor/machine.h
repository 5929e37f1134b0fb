/*
 * Checks what this machine's kernel, and the privileges of the calling process, allow a recording to see. Gathering the
 * facts is separate from judging them, so that tests can supply the facts of other machines.
 */
#pragma once

#include <stdbool.h>

#include "capture/bpf/refusal.h"
#include "doctor/findings.h"
#include "doctor/trial.h"
#include "system/perf/pmu_probe.h"
#include "system/restrictions.h"

struct machine_facts {
	/* The kernel's release, as `uname -r` prints it. */
	char kernel[72];
	char clock_source[32];
	bool has_btf;
	bool is_root;
	/* This process has the capabilities that BPF tracing needs. */
	bool is_privileged;
	/* The names of the further capabilities that a recording uses and this process lacks, or an empty string. */
	char missing_capabilities[128];
	/* Whether the kernel's version alone rules out BPF. */
	struct bpf_refusal version_refusal;
	/* Filled in only if `can_sample` is true. */
	struct trial_results trial;
	bool has_perf_events;
	/* The sysctls kernel.perf_event_paranoid and kernel.perf_event_max_sample_rate. */
	long paranoia;
	long max_sample_rate_hz;
	/* This process may open a perf event that samples the CPU clock. */
	bool can_sample;
	/* If `can_sample` is false, the reason and the remedy. */
	struct perf_denial denial;
	enum pmu_state pmu;
	bool has_uprobes;
	/* /proc/kallsyms shows real addresses to this process. */
	bool shows_kernel_symbols;
};

/*
 * Gathers the facts, by trying each feature where that is possible. It attaches only to a child process of its own, and
 * changes no setting.
 */
struct machine_facts examine_machine(void);

/* Appends a finding for each check. It uses only `facts`, and does not look at the machine. */
void diagnose_machine(const struct machine_facts *facts, ARRAY(struct finding) *findings);
