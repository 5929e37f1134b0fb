/*
 * Names the JIT code of one process from the jitdump files that it has mapped. Thread-safe.
 *
 * Records have timestamps, but a frame has no time, and a record may be read long after the samples that it applies to.
 * So a frame gets the number of an observation: an address, with the times of the first and the last sample there. A
 * new observation begins whenever other code is known to be at the address. If records that are read later show that
 * the code changed during an observation, its frames stay unnamed.
 */
#pragma once

#include "base/notices.h"
#include "binary/source_frame.h"
#include "process/jit_code.h"
#include "process/system_access.h"

struct jitdump;

/* The number of an observation takes at most this many bits. */
#define JITDUMP_OBSERVATION_BITS 24

/*
 * Opens nothing yet. `jit` lists the files, may gain more, and must outlive the result. Reading stops once the
 * recorder's jitdumps and perf maps together take `limit_bytes`.
 */
struct jitdump *jitdump_create(struct jit_code *jit, struct target_root *root, struct process_identity owner,
                               size_t limit_bytes);
void jitdump_free(struct jitdump *dump);
DEFINE_CLEANUP(struct jitdump *, jitdump_free)

struct jitdump_sample {
	/* 0 if the process has no jitdump, or if there is no room for another observation. */
	uint32_t observation;
	/* The files have been read up to the sample, and so far have no name for the address. */
	bool is_unlisted;
};

/* Notes a sample. If a file was last read before `time_ns`, this first reads up to 256 KiB more of it. */
struct jitdump_sample jitdump_observe(struct jitdump *dump, uint64_t address, uint64_t time_ns);

/* Reads all that has been written so far. Returns the number of entries that are known, which never shrinks. */
size_t jitdump_update(struct jitdump *dump);

enum jitdump_outcome {
	JITDUMP_NAMED,
	/* No record names the address at the time of the samples. */
	JITDUMP_UNLISTED,
	/* No name is safe, or none is safe yet. */
	JITDUMP_UNCERTAIN,
};

/* The caller frees the strings. `file` is NULL if the line is not known. */
struct jitdump_name {
	char *function;
	char *file;
	uint32_t line;
};

/*
 * Sets `*name` if the outcome is JITDUMP_NAMED. The code of a JIT that buffers its records is named only with
 * `is_last_chance`. Call jitdump_update() before that.
 */
enum jitdump_outcome jitdump_name(struct jitdump *dump, uint32_t observation, bool is_last_chance,
                                  struct jitdump_name *name);

/* Whether a file ended in the middle of a record when it was last read. */
bool jitdump_is_half_written(struct jitdump *dump);

/* Adds the reasons why files were refused or not read to their ends, and returns whether there are any. */
bool jitdump_add_problems(struct jitdump *dump, struct notices *notices);

/* Hands over what jitdump_name() has found to say about names that it left out or is not sure of. */
void jitdump_take_notices(struct jitdump *dump, struct notices *notices);
