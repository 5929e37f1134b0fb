#include "capture/uprobes/moved_text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/memory.h"

/* The aligned block around a point that must equal the file, for the memory to count as a copy of it. */
#define COMPARED_BYTES 64

#if defined(__x86_64__)
static const uint8_t BREAKPOINT[] = { 0xcc };
#else
static const uint8_t BREAKPOINT[] = { 0xa0, 0x00, 0x20, 0xd4 };
#endif

struct survey {
	const struct probe_batch *batch;
	struct text_location location;
	bool is_mapped;
	/* An array of the ELF addresses of the points that lie in anonymous memory. */
	ARRAY(uint64_t) anonymous;
};

static void survey_deinit(struct survey *survey)
{
	arrfree(survey->anonymous);
}

#define AUTO_SURVEY __attribute__((cleanup(survey_deinit)))

static void add_mapping(void *context, const struct kernel_mapping *mapping)
{
	struct survey *survey = context;
	/* Memory from hugetlbfs or a memfd appears as a deleted file. */
	bool is_anonymous = !mapping->inode || strstr(mapping->path, " (deleted)");
	FOR_EACH(point, survey->batch->points) {
		uint64_t address = point->address + survey->location.bias;
		if (address < mapping->start || address >= mapping->end)
			continue;
		if (mapping->inode == survey->location.inode) {
			survey->is_mapped = true;
			survey->location.start = mapping->start;
			survey->location.end = mapping->end;
		} else if (is_anonymous) {
			arrput(survey->anonymous, point->address);
		}
	}
}

struct block {
	uint8_t in_file[COMPARED_BYTES];
	uint8_t in_memory[COMPARED_BYTES];
};

/* Reads the block around a point. False unless the memory differs from the file by breakpoints alone. */
static bool read_copy(const struct survey *survey, int memory, uint64_t address, struct block *block)
{
	uint64_t offset, before_bytes = address % COMPARED_BYTES;
	if (!binary_file_offset(survey->batch->binary, address, &offset) ||
	    pread(survey->batch->fd, block->in_file, COMPARED_BYTES, (off_t)(offset - before_bytes)) !=
	            COMPARED_BYTES ||
	    pread(memory, block->in_memory, COMPARED_BYTES, (off_t)(address + survey->location.bias - before_bytes)) !=
	            COMPARED_BYTES)
		return false;
	for (size_t i = 0; i < COMPARED_BYTES; i += sizeof(BREAKPOINT))
		if (memcmp(block->in_memory + i, block->in_file + i, sizeof(BREAKPOINT)) != 0 &&
		    memcmp(block->in_memory + i, BREAKPOINT, sizeof(BREAKPOINT)) != 0)
			return false;
	return true;
}

/* Whether all points lie in one mapping of a file, which is still there. */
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
	AUTO_SURVEY struct survey survey = { .batch = batch, .location = *location };
	uint32_t tid = procfs_live_thread(pid);
	if (!procfs_visit_mappings(tid ? tid : pid, add_mapping, &survey))
		return errno == ENOENT || errno == ESRCH ? TEXT_UNMAPPED : TEXT_IN_FILE;
	AUTO_CLOSE int memory = survey.anonymous ? procfs_open_memory(tid, O_RDONLY) : -1;
	struct block block;
	FOR_EACH(address, survey.anonymous)
		if (memory < 0 || read_copy(&survey, memory, *address, &block))
			return TEXT_MOVED;
	/* Anonymous memory that is no copy yet may be about to be filled. */
	if (survey.anonymous)
		return TEXT_IN_FILE;
	*location = survey.location;
	return survey.is_mapped ? TEXT_IN_FILE : TEXT_UNMAPPED;
}

/*
 * Some kernels let only a tracer write to read-only memory. Seizing a thread does not stop it, and the tracer's exit
 * lets it go with any signal that came meanwhile; so a child of ours does it.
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
	AUTO_SURVEY struct survey survey = { .batch = batch, .location = *location };
	uint32_t tid = procfs_live_thread(pid);
	if (!tid)
		return NULL;
	/* The memory is opened first, so that no write reaches a program that replaces this one meanwhile. */
	AUTO_CLOSE int memory = procfs_open_memory(tid, O_RDWR);
	if (memory < 0 || !procfs_visit_mappings(tid, add_mapping, &survey))
		return error_from_errno("cannot open its memory");
	FOR_EACH(address, survey.anonymous) {
		struct block block;
		size_t index = *address % COMPARED_BYTES;
		if (!read_copy(&survey, memory, *address, &block) ||
		    memcmp(block.in_memory + index, block.in_file + index, sizeof(BREAKPOINT)) == 0)
			continue;
		off_t in_process = (off_t)(*address + location->bias);
		if (pwrite(memory, block.in_file + index, sizeof(BREAKPOINT), in_process) < 0 &&
		    !write_as_tracer(tid, memory, block.in_file + index, in_process))
			return error_from_errno("cannot write to its memory");
	}
	return NULL;
}
