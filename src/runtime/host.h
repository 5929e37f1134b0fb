/*
 * What a runtime (runtime.h) may do for one process: read its memory, name frames, add them to the current stack, and
 * tell the user something. All that is read is untrusted, and may have changed since the sample or be torn by a write.
 */
#pragma once

#include "runtime/frame_names.h"
#include "system/process_memory.h"

/* For estimates of memory: what a MAP with a single entry takes, with its index and the allocator's overhead. */
#define SMALLEST_MAP_BYTES 400

/* How a host reaches the process. */
struct memory_reader {
	void *context;
	/* Reads as process_memory_read_ranges() does, and may block. */
	void (*read)(void *context, struct memory_range *ranges, size_t count);
	/* The clock of the samples. */
	uint64_t (*now_ns)(void);
};

struct added_frame {
	size_t native_index;
	named_frame frame;
};

/* What a runtime has done to the current stack. */
struct stack_changes {
	ARRAY(struct added_frame) added;
	/* The indexes of native frames. */
	ARRAY(size_t) dropped;
	/* The native frame with this index and all its callers are left out. SIZE_MAX keeps all. */
	size_t truncated_index;
	bool has_unknown_frame;
	bool waits_for_lock;
	/* Each of these may be NULL. */
	char *thread_name;
	char *lock_name;
};

/* The owner sets the first three members, and reads the changes and the notices. A runtime uses only the functions. */
struct runtime_host {
	uint32_t pid;
	struct memory_reader reader;
	struct frame_names *names;

	struct stack_changes changes;
	struct notices notices;
	named_frame unknown_frame;
	/* What the current stack has read so far. */
	size_t read_count;
	size_t read_bytes;
};

/* For the owner: forgets the last stack's changes, and allows new reads. Call it before the runtime is opened, too. */
void runtime_host_start_stack(struct runtime_host *host);
void runtime_host_deinit(struct runtime_host *host);

/*
 * Reads several ranges with one system call, and sets `is_read` in each that could be read whole. The others are filled
 * with zeros. A call costs one or two microseconds, and each further range a fraction of that. All reads fail once the
 * process has ended or called exec, and once a stack has read far more than any real stack needs.
 */
void runtime_read_ranges(struct runtime_host *host, struct memory_range *ranges, size_t count);

/* Reads one range in the same way, and returns whether it could. */
bool runtime_read(struct runtime_host *host, uint64_t address, void *to, size_t size_bytes);

/* Reads an unsigned integer of 1 to 8 bytes. Returns 0 if it cannot. */
uint64_t runtime_read_number(struct runtime_host *host, uint64_t address, size_t size_bytes);

static inline uint64_t runtime_read_word(struct runtime_host *host, uint64_t address)
{
	return runtime_read_number(host, address, sizeof(uint64_t));
}

/* Counts a table that is larger than the bytes that it was decoded from against the stack's limit on reads. */
static inline void runtime_count_decoded(struct runtime_host *host, size_t size_bytes)
{
	host->read_bytes += size_bytes;
}

/* The id of the process in our pid namespace. */
static inline uint32_t runtime_pid(const struct runtime_host *host)
{
	return host->pid;
}

/*
 * The time, on the clock of the samples. An object that was the same before a sample and after it was the same at the
 * sample, so one check that starts now serves all samples that have been taken so far.
 */
static inline uint64_t runtime_now_ns(const struct runtime_host *host)
{
	return host->reader.now_ns();
}

/*
 * Names a frame, as frame_names_add() does. The strings may hold any bytes. This takes a lock and hashes the strings,
 * so keep the result, which is valid until the state is closed.
 */
named_frame runtime_name_frame(struct runtime_host *host, const struct source_frame *frame, named_frame inlined_into);

/* The same for a frame that has only a name, such as FRAME_GIL_WAIT (model/language.h). */
named_frame runtime_name_state(struct runtime_host *host, const char *name);

/*
 * Adds a frame that the native frame with that index calls. Frames with the same index are added innermost first. An
 * index equal to the number of native frames puts the frame outside all of them. A `frame` of 0 is counted, and shown
 * as FRAME_UNKNOWN_FUNCTION.
 */
void runtime_add_frame(struct runtime_host *host, size_t native_index, named_frame frame);

/*
 * Leaves out a native frame, such as JIT code that an added frame replaces. Do not drop frames in the runtime's ELF
 * file: readers fold those away, unless the user asks to see them.
 */
void runtime_drop_native_frame(struct runtime_host *host, size_t native_index);

/* Leaves out that native frame and all its callers, and marks the stack as truncated. Frames added to it stay. */
void runtime_truncate_stack(struct runtime_host *host, size_t native_index);

/* Gives the stack's thread the name that it has in the runtime. Call it for each stack. */
void runtime_name_thread(struct runtime_host *host, const char *name);

/*
 * For a wait: says that it is for a lock of the runtime, even if it timed out and so looked like a sleep. `name` says
 * which lock, and may be NULL.
 */
void runtime_note_lock_wait(struct runtime_host *host, const char *name);

/* Tells the user something. A repeated message is dropped, so leave pids and addresses out of it. */
PRINTF_LIKE(2) void runtime_notice(struct runtime_host *host, const char *format, ...);
