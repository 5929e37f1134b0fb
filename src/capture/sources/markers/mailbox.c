#include "capture/sources/markers/mailbox.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"

#define SEAL_BITS 0x73707066u

/* In the struct that a process's modules share. */
#define SWITCH_OFFSET 0
#define RECORDER_OFFSET 65536

struct mailbox {
	uint32_t value;
	uint32_t seal;
};

struct module_state {
	uint64_t semaphores;
	uint8_t start;
	uint8_t unused[15];
	uint64_t process;
	uint64_t probes;
	uint64_t self;
	int32_t probe_page_offset;
};

enum marker_clock marker_clock_for(struct marker_recorder recorder, uint32_t batch_flags)
{
	/* The vDSO reads the TSC too, and makes a system call where the clock source allows nothing else. */
	if (batch_flags & SPAN_BATCH_TSC_FORBIDDEN)
		return MARKER_NO_CLOCK;
	if (recorder.trusts_tsc)
		return MARKER_TSC_CLOCK;
	return batch_flags & SPAN_BATCH_CLOCK_CALL_FILTERED ? MARKER_NO_CLOCK : MARKER_MONOTONIC_CLOCK;
}

/* A seal is checked through the same descriptor as the write that follows it. `*fd` is -1 if the thread is gone. */
static struct error *open_memory(uint32_t tid, int *fd)
{
	*fd = procfs_open_memory(tid, O_RDWR);
	if (*fd >= 0 || errno == ENOENT || errno == ESRCH)
		return NULL;
	bool is_denied = errno == EACCES || errno == EPERM;
	struct error *error = error_from_errno("cannot open the target's memory");
	return is_denied ? error_remedy(error, "run with sudo, or with CAP_SYS_PTRACE and CAP_SETUID") : error;
}

static bool read_mailbox(int fd, uint64_t address, uint32_t *value)
{
	struct mailbox mailbox;
	if (address % sizeof(mailbox) || pread(fd, &mailbox, sizeof(mailbox), (off_t)address) != sizeof(mailbox))
		return false;
	*value = mailbox.value;
	return mailbox.seal == ((uint32_t)(address >> 3) ^ SEAL_BITS);
}

/*
 * An answer fits the value's first byte, so the target never sees half of one. Returns false if there is no mailbox.
 */
static bool write_answer(int fd, uint64_t address, struct marker_recorder recorder, enum marker_clock clock,
                         uint32_t *former)
{
	uint8_t answer = (uint8_t)(clock * SPAN_READY_SLOTS + recorder.id % SPAN_READY_SLOTS);
	return read_mailbox(fd, address, former) && (*former == answer || pwrite(fd, &answer, 1, (off_t)address) == 1);
}

struct error *mailbox_answer(struct marker_recorder recorder, uint32_t tid, uint64_t address, enum marker_clock clock)
{
	AUTO_CLOSE int fd = -1;
	TRY(open_memory(tid, &fd));
	uint32_t former;
	write_answer(fd, address, recorder, clock, &former);
	return NULL;
}

static bool read_state(int fd, uint64_t address, struct module_state *state)
{
	return pread(fd, state, sizeof(*state), (off_t)address) == sizeof(*state) && state->self == address;
}

/* The mapping is the module's text, or else the second mapping of its probes, which outlasts a move of the text. */
static bool find_state(int fd, const struct file_mapping *mapped, uint64_t state_address, struct module_state *state)
{
	if (read_state(fd, mapped->bias + state_address, state))
		return true;
	size_t size_bytes = 0;
	const void *in_file = binary_bytes_at(mapped->file->binary, state_address, &size_bytes);
	if (!in_file || size_bytes < sizeof(*state))
		return false;
	memcpy(state, in_file, sizeof(*state));
	return read_state(fd, mapped->origin.mapping.start - (uint64_t)(int64_t)state->probe_page_offset, state);
}

struct error *mailbox_switch_on(struct marker_recorder recorder, const struct file_mapping *mapped,
                                uint64_t state_address, bool *was_missed)
{
	*was_missed = false;
	AUTO_CLOSE int fd = -1;
	TRY(open_memory(procfs_live_thread(mapped->origin.pid) ?: mapped->origin.pid, &fd));
	struct module_state state;
	if (!find_state(fd, mapped, state_address, &state) || !state.process)
		return NULL;
	uint32_t former;
	write_answer(fd, state.process + RECORDER_OFFSET, recorder, MARKER_NO_CLOCK, &former);
	if (write_answer(fd, state.process + SWITCH_OFFSET, recorder, MARKER_NO_CLOCK, &former))
		*was_missed = !former && state.start != SPAN_MODULE_STARTING;
	return NULL;
}
