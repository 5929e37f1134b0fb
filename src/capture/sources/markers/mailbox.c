#include "capture/sources/markers/mailbox.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"

/* A mailbox's seal is bits 3 to 34 of its address, XORed with this constant. */
#define SEAL_BITS 0x73707066u

/*
 * The offsets of two mailboxes in the state that all modules of a process share. The switch enables the markers, and an
 * answer in the recorder mailbox tells the process that it is a target.
 */
#define SWITCH_OFFSET 0
#define RECORDER_OFFSET 65536

struct mailbox {
	uint32_t value;
	uint32_t seal;
};

/* A module's state in the target's memory, as "A module's state" in docs/span-protocol.md specifies it. */
struct module_state {
	uint64_t semaphores;
	/* An enum span_module_start. */
	uint8_t start;
	uint8_t unused[15];
	/* The address of the state that all modules of the process share, or 0. */
	uint64_t process;
	uint64_t probes;
	/* The address of this struct itself, once the module has been relocated. */
	uint64_t self;
	/* The distance from this struct to the second mapping of the module's page of probes. */
	int32_t probe_page_offset;
};

enum marker_clock marker_clock_for(struct marker_recorder recorder, uint32_t batch_flags)
{
	/*
	 * clock_gettime() is not a safe fallback in every case. In the vDSO it may read the TSC itself, and with some
	 * clock sources it makes a system call, which a seccomp filter may forbid.
	 */
	if (batch_flags & SPAN_BATCH_TSC_FORBIDDEN)
		return MARKER_NO_CLOCK;
	if (recorder.trusts_tsc)
		return MARKER_TSC_CLOCK;
	return batch_flags & SPAN_BATCH_CLOCK_CALL_FILTERED ? MARKER_NO_CLOCK : MARKER_MONOTONIC_CLOCK;
}

/*
 * Opens /proc/TID/mem. Checking a seal and writing the answer through one descriptor guarantees that both reach the
 * same address space. If the thread has exited, this succeeds and sets `*fd` to -1.
 */
static struct error *open_memory(uint32_t tid, int *fd)
{
	*fd = procfs_open_memory(tid, O_RDWR);
	if (*fd >= 0 || errno == ENOENT || errno == ESRCH)
		return NULL;
	bool is_denied = errno == EACCES || errno == EPERM;
	struct error *error = error_from_errno("cannot open the target's memory");
	return is_denied ? error_remedy(error, "run with sudo, or with CAP_SYS_PTRACE and CAP_SETUID") : error;
}

/* Reads a mailbox's value. Returns false if the address is misaligned or unreadable, or its seal is wrong. */
static bool read_mailbox(int fd, uint64_t address, uint32_t *value)
{
	struct mailbox mailbox;
	if (address % sizeof(mailbox) || pread(fd, &mailbox, sizeof(mailbox), (off_t)address) != sizeof(mailbox))
		return false;
	*value = mailbox.value;
	return mailbox.seal == ((uint32_t)(address >> 3) ^ SEAL_BITS);
}

/*
 * Writes an answer, and stores the mailbox's earlier value in `*previous_value`. An answer is a single byte, so the
 * target can never see a partial one. Returns false if there is no mailbox at `address`, or the write fails.
 */
static bool write_answer(int fd, uint64_t address, struct marker_recorder recorder, enum marker_clock clock,
                         uint32_t *previous_value)
{
	uint8_t answer = (uint8_t)(clock * SPAN_READY_SLOTS + recorder.id % SPAN_READY_SLOTS);
	return read_mailbox(fd, address, previous_value) &&
	       (*previous_value == answer || pwrite(fd, &answer, 1, (off_t)address) == 1);
}

struct error *mailbox_answer(struct marker_recorder recorder, uint32_t tid, uint64_t address, enum marker_clock clock)
{
	AUTO_CLOSE int fd = -1;
	TRY(open_memory(tid, &fd));
	uint32_t previous_value;
	write_answer(fd, address, recorder, clock, &previous_value);
	return NULL;
}

static bool read_state(int fd, uint64_t address, struct module_state *state)
{
	return pread(fd, state, sizeof(*state), (off_t)address) == sizeof(*state) && state->self == address;
}

/*
 * Reads the state of the module that `mapped` belongs to. The mapping is usually the module's text, whose load bias
 * gives the state's address. Otherwise it is the second mapping of the module's probes, which remains even if the
 * program has moved its text. The state is then found through the probe_page_offset that is stored in the file.
 */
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
	uint32_t previous_value;
	write_answer(fd, state.process + RECORDER_OFFSET, recorder, MARKER_NO_CLOCK, &previous_value);
	if (write_answer(fd, state.process + SWITCH_OFFSET, recorder, MARKER_NO_CLOCK, &previous_value))
		*was_missed = !previous_value && state.start != SPAN_MODULE_STARTING;
	return NULL;
}
