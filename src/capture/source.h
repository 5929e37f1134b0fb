/* A source of events: a BPF file that fills the rings, and one of these tables that turns its records into events. */
#pragma once

#include "bpf/records.h"
#include "capture/options.h"

struct bpf_refusal;
struct collector;
struct file_mapping;
struct processes;
struct rings;
struct sink;
struct stack_decoder;

/* What the sources share. It outlives them. */
struct capture_parts {
	const struct capture_options *options;
	/* For create() to describe its sources and features in. */
	struct session *session;
	/* These two are NULL without BPF. */
	struct collector *collector;
	struct rings *rings;
	/* Why they are. */
	const struct bpf_refusal *refusal;
	struct processes *processes;
	struct sink *sink;
	/* From attach() on: the child that will run the command, or 0. */
	uint32_t launched_pid;
};

/*
 * All but create() are optional. They are called on the recorder's main thread with no lock held, in the
 * order in which they stand, except for record().
 */
struct source_type {
	/* Chooses its programs, before they are loaded. Leaves `*source` NULL if the options do not ask for it. */
	struct error *(*create)(const struct capture_parts *parts, void **source);

	/* A new "NAME=VALUE" for a command that is launched, or NULL. */
	char *(*launch_variable)(void *source);

	/* The programs are loaded. `launched_pid` is the child that will run the command, or 0 without a command. */
	struct error *(*attach)(void *source, uint32_t launched_pid);

	/* Without a collector: a thread of a target, to be sampled with all that it starts. */
	struct error *(*follow_thread)(void *source, uint32_t tid, bool is_launch);

	/* A target has an ELF file mapped as code. From now on it is called for each, in each process. */
	void (*file_mapped)(void *source, const struct file_mapping *mapped);

	/* The files that the targets have at first have been told. A launched command has none yet. Recording begins
	 * next. */
	struct error *(*check)(void *source, bool is_launch);

	/* Recording has just begun. */
	struct error *(*start)(void *source);

	/*
	 * One of its records, which lasts for the call. It is called on the draining threads, perhaps on several at
	 * once, but for each CPU on one. Records of different CPUs come in no order, even for one thread.
	 */
	void (*record)(void *source, struct stack_decoder *decoder, const struct record_header *record,
	               size_t size_bytes);

	/* Ten times a second, while recording. */
	void (*tick)(void *source);

	/* A process has ended, and its records have been handled. */
	void (*process_gone)(void *source, uint32_t pid);

	/* A segment or the recording is about to end: hand over all that is held back. The rings are drained next. */
	void (*flush)(void *source);

	/* The recording is over, and every record has been handled. The sink still takes events, losses and notices. */
	void (*stop)(void *source);

	/* Detaches and frees, on a thread of its own and beside the other sources. The rings are gone by then. */
	void (*free)(void *source);
};

/* By enum source_number. An entry may be NULL. */
extern const struct source_type *const source_types[SOURCE_END];

/* Stands in for them all where BPF cannot be used. */
extern const struct source_type perf_source;
