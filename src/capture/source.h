/*
 * An event source: a file of BPF programs that write records into the rings, and a `struct source_type` that attaches
 * those programs and turns their records into events.
 */
#pragma once

#include "bpf/records.h"
#include "capture/options.h"

struct bpf_refusal;
struct collector;
struct command_lines;
struct cpu_rings;
struct file_mapping;
struct ingest;
struct process_times;
struct processes;
struct sink;
struct stack_decoder;

/*
 * What a source may use. Only its create() sees this struct, and keeps the members that it needs. What they point to
 * outlives the source.
 */
struct source_context {
	const struct capture_options *options;
	/* create() describes its perf events and features here. */
	struct session *session;
	/* These two are NULL if BPF cannot be used, and `refusal` then says why. */
	struct collector *collector;
	struct cpu_rings *rings;
	const struct bpf_refusal *refusal;
	/* The pipeline that takes stacks, with its process table, and its sink for all other events. */
	struct ingest *ingest;
	struct processes *processes;
	struct sink *sink;
	/* Takes each sample and each process's end, to check the samples against the kernel's count of CPU time. */
	struct process_times *times;
	/* Takes each fork and exec. It is NULL with --no-command-lines. */
	struct command_lines *command_lines;
};

/*
 * Only create() is required. Except for record(), drained() and free(), the functions are called on the recorder's main
 * thread with no lock held, in the order in which they appear here.
 */
struct source_type {
	/* Chooses the BPF programs to load. Leaves `*source` NULL if the options do not ask for this source. */
	struct error *(*create)(const struct source_context *context, void **source);

	/* Returns a new "NAME=VALUE" string for the environment of a launched command, or NULL. */
	char *(*launch_variable)(void *source);

	/* The programs are loaded. `launched_pid` is the child that will run the command, or 0 without a command. */
	struct error *(*attach)(void *source, uint32_t launched_pid);

	/* Only without BPF: starts sampling a thread of a target, and all that the thread starts. */
	struct error *(*follow_thread)(void *source, uint32_t tid, bool is_launch);

	/* A target has mapped an ELF file as code. Called for each such file in each process, until the end. */
	void (*file_mapped)(void *source, const struct file_mapping *mapped);

	/*
	 * file_mapped() has been called for every file that was mapped at attach time; a launched command has none yet.
	 * This is the last chance to refuse, because recording starts next.
	 */
	struct error *(*check)(void *source, bool is_launch);

	/*
	 * Handles one of the source's records, which is valid only during the call. It is called on the draining
	 * threads, possibly on several at once, but never twice at once for one CPU. Records from different CPUs come
	 * in no particular order, even those of one thread.
	 */
	void (*record)(void *source, struct stack_decoder *decoder, const struct record_header *record,
	               size_t size_bytes);

	/*
	 * A draining thread has made a round over its rings, and all records up to `time_ns` have been handled. It may
	 * be called on several threads at once.
	 */
	void (*drained)(void *source, uint64_t time_ns);

	/* Called ten times a second while recording. */
	void (*tick)(void *source);

	/* A process has ended, and all of its records have been handled. */
	void (*process_gone)(void *source, uint32_t pid);

	/*
	 * A segment or the recording is about to end, so the source must hand over what it holds back. The sources of
	 * waits and of goroutines are not called for a plain ROTATE_SEGMENT, which splits no waits.
	 */
	void (*flush)(void *source);

	/* The recording is over, and every record has been handled. The sink still takes events, losses and notices. */
	void (*stop)(void *source);

	/* Detaches and frees the source. All sources do this in parallel, each on a thread of its own. */
	void (*free)(void *source);
};
