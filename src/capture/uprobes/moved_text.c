#include "capture/uprobes/moved_text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/memory.h"
#include "binary/elf/code_copy.h"
#include "system/procfs.h"

/* Anonymous memory counts as a copy of the file if an aligned block of this size around a point matches the file. */
#define COMPARED_BYTES 64

/* What a pass over the mappings of a process finds at a batch's points. */
struct text_scan {
	const struct probe_batch *batch;
	struct text_location location;
	/* At least one point still lies in a mapping of the file. */
	bool is_mapped;
	/* The ELF addresses of the points that lie in anonymous memory. */
	ARRAY(uint64_t) anonymous;
};

static void text_scan_deinit(struct text_scan *scan)
{
	arrfree(scan->anonymous);
}

#define AUTO_TEXT_SCAN __attribute__((cleanup(text_scan_deinit)))

static void add_mapping(void *context, const struct kernel_mapping *mapping)
{
	struct text_scan *scan = context;
	FOR_EACH(point, scan->batch->points) {
		uint64_t address = point->address + scan->location.bias;
		if (address < mapping->start || address >= mapping->end)
			continue;
		if (mapping->inode == scan->location.inode) {
			scan->is_mapped = true;
			scan->location.start = mapping->start;
			scan->location.end = mapping->end;
		} else if (mapping_may_be_memory(mapping)) {
			arrput(scan->anonymous, point->address);
		}
	}
}

struct compared_block {
	uint8_t in_file[COMPARED_BYTES];
	uint8_t in_memory[COMPARED_BYTES];
};

/* Reads the block around a point from both the file and the memory. Returns true if they differ only by breakpoints. */
static bool read_copy(const struct text_scan *scan, int memory, uint64_t address, struct compared_block *block)
{
	uint64_t offset, before_bytes = address % COMPARED_BYTES;
	if (!binary_file_offset(scan->batch->binary, address, &offset) ||
	    pread(scan->batch->fd, block->in_file, COMPARED_BYTES, (off_t)(offset - before_bytes)) != COMPARED_BYTES ||
	    pread(memory, block->in_memory, COMPARED_BYTES, (off_t)(address + scan->location.bias - before_bytes)) !=
	            COMPARED_BYTES)
		return false;
	return is_copy_of_code(block->in_memory, block->in_file, COMPARED_BYTES, SIZE_MAX);
}

/* Whether all of the batch's points lie in the known mapping, and that mapping still exists and is backed by a file. */
static bool is_unchanged(uint32_t pid, const struct probe_batch *batch, const struct text_location *location)
{
	FOR_EACH(point, batch->points)
		if (point->address + location->bias - location->start >= location->end - location->start)
			return false;
	AUTO_FREE char *path =
		format_string("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, location->start, location->end);
	struct stat status;
	return lstat(path, &status) == 0;
}

enum text_state moved_text_find(uint32_t pid, const struct probe_batch *batch, struct text_location *location)
{
	if (is_unchanged(pid, batch, location))
		return TEXT_IN_FILE;
	AUTO_TEXT_SCAN struct text_scan scan = { .batch = batch, .location = *location };
	uint32_t tid = procfs_live_thread(pid);
	if (!procfs_visit_mappings(tid ? tid : pid, add_mapping, &scan))
		return errno == ENOENT || errno == ESRCH ? TEXT_UNMAPPED : TEXT_IN_FILE;
	AUTO_CLOSE int memory = scan.anonymous ? procfs_open_memory(tid, O_RDONLY) : -1;
	struct compared_block block;
	FOR_EACH(address, scan.anonymous)
		if (memory < 0 || read_copy(&scan, memory, *address, &block))
			return TEXT_MOVED;
	/* The anonymous memory is not a copy, but the process may be about to fill it, so it is checked again later. */
	if (scan.anonymous)
		return TEXT_IN_FILE;
	*location = scan.location;
	return scan.is_mapped ? TEXT_IN_FILE : TEXT_UNMAPPED;
}

/*
 * Some kernels let only a tracer write to a process's read-only memory. A short-lived child of the recorder becomes
 * that tracer. PTRACE_SEIZE does not stop the thread, and when the child exits, the kernel detaches the thread and
 * delivers any signal that arrived meanwhile.
 */
static bool write_as_tracer(uint32_t tid, int memory, const uint8_t *bytes, off_t address)
{
	pid_t pid = fork();
	if (pid == 0) {
		bool has_written = ptrace(PTRACE_SEIZE, (pid_t)tid, NULL, NULL) == 0 &&
		                   pwrite(memory, bytes, sizeof(BREAKPOINT), address) >= 0;
		_exit(has_written ? 0 : errno);
	}
	int status;
	if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return false;
	errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
	return !errno;
}

struct error *moved_text_repair(uint32_t pid, const struct probe_batch *batch, const struct text_location *location)
{
	AUTO_TEXT_SCAN struct text_scan scan = { .batch = batch, .location = *location };
	uint32_t tid = procfs_live_thread(pid);
	if (!tid)
		return NULL;
	/*
	 * The memory is opened before the mappings are read. If the process then calls exec, no write reaches the new
	 * program.
	 */
	AUTO_CLOSE int memory = procfs_open_memory(tid, O_RDWR);
	if (memory < 0 || !procfs_visit_mappings(tid, add_mapping, &scan))
		return error_from_errno("cannot open its memory");
	FOR_EACH(address, scan.anonymous) {
		struct compared_block block;
		size_t index = *address % COMPARED_BYTES;
		if (!read_copy(&scan, memory, *address, &block) ||
		    memcmp(block.in_memory + index, block.in_file + index, sizeof(BREAKPOINT)) == 0)
			continue;
		off_t in_process = (off_t)(*address + location->bias);
		if (pwrite(memory, block.in_file + index, sizeof(BREAKPOINT), in_process) < 0 &&
		    !write_as_tracer(tid, memory, block.in_file + index, in_process))
			return error_from_errno("cannot write to its memory");
	}
	return NULL;
}
