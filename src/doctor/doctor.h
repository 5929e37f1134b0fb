/* What this machine, and a process on it, allow a recording to see; and how to mend what they do not. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "capture/bpf/refusal.h"
#include "system/perf/pmu_probe.h"
#include "system/restrictions.h"

enum verdict {
	VERDICT_OK,
	/* Recording works, but gives less than it could. */
	VERDICT_LIMITED,
	VERDICT_BROKEN,
	VERDICT_END
};

struct finding {
	const char *topic;
	enum verdict verdict;
	/* May hold untrusted bytes. */
	char *text;
	/* NULL if nothing is wrong. */
	const char *remedy;
};

/* Appends to the array `*findings`. `topic` and `remedy` are not copied. */
PRINTF_LIKE(5)
void findings_add(ARRAY(struct finding) *findings, const char *topic, enum verdict verdict, const char *remedy,
                  const char *format, ...);
void findings_free(ARRAY(struct finding) findings);
DEFINE_CLEANUP(struct finding *, findings_free)

/* The parts of a recording that can fail while plain samples work. */
enum trial_part {
	TRIAL_MARKERS,
	TRIAL_OFF_CPU,
	TRIAL_ALLOCATIONS,
	TRIAL_FUNCTION_SPANS,
	TRIAL_PROBE_SPANS,
	TRIAL_CGROUP,
	TRIAL_FRAME_POINTERS,
	TRIAL_PART_END
};

/* What came of setting up real recordings. A failure is the message that `record` would give, and empty for none. */
struct trial_results {
	struct bpf_refusal refusal;
	char failure[1024];
	/* Tried only if a plain recording works, and with BPF. */
	char part_failures[TRIAL_PART_END][1024];
};

/* Loads the programs of every source, and attaches them to an idle child process. Nothing is written. */
void try_recording(struct trial_results *results);

/* Found out apart from judging them, so that machines other than this one can be tested. */
struct machine_facts {
	char kernel[72];
	char clock_source[32];
	bool has_btf;
	bool is_root;
	/* It has the capabilities that BPF needs. */
	bool is_privileged;
	char lacking_capabilities[128];
	/* What its version alone rules out. */
	struct bpf_refusal version_refusal;
	struct trial_results trial;
	bool has_perf_events;
	long paranoia;
	long max_sample_rate_hz;
	bool can_sample;
	/* Why not. */
	struct perf_denial denial;
	enum pmu_state pmu;
	bool has_uprobes;
	bool shows_kernel_symbols;
};

/* Tries things out where it can. It attaches to no process but a child of its own, and changes nothing. */
struct machine_facts examine_machine(void);

void diagnose_machine(const struct machine_facts *facts, ARRAY(struct finding) *findings);

/* Its markers, and the symbols of the files that it has mapped. */
void diagnose_process(uint32_t pid, ARRAY(struct finding) *findings);
