#include "system/process_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "base/cleanup.h"
#include "base/memory.h"

/* Bits of an entry of /proc/PID/pagemap. */
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SWAPPED (UINT64_C(1) << 62)

#define RANGES_PER_CALL 128

size_t process_memory_read(uint32_t tid, uint64_t address, void *to, size_t size_bytes)
{
	ssize_t read_bytes = process_vm_readv((pid_t)tid, &(struct iovec){ to, size_bytes }, 1,
	                                      &(struct iovec){ (void *)address, size_bytes }, 1, 0);
	return MAX(read_bytes, 0);
}

int process_memory_read_ranges(uint32_t tid, struct memory_range *ranges, size_t count)
{
	while (count) {
		struct iovec local[RANGES_PER_CALL], remote[RANGES_PER_CALL];
		size_t asked_count = MIN(count, RANGES_PER_CALL), done_count = 0;
		for (size_t i = 0; i < asked_count; i++) {
			local[i] = (struct iovec){ ranges[i].to, ranges[i].size_bytes };
			remote[i] = (struct iovec){ (void *)ranges[i].address, ranges[i].size_bytes };
		}
		ssize_t result = process_vm_readv((pid_t)tid, local, asked_count, remote, asked_count, 0);
		if (result < 0 && errno != EFAULT)
			return errno;
		size_t left_bytes = MAX(result, 0);
		for (; done_count < asked_count && ranges[done_count].size_bytes <= left_bytes; done_count++) {
			left_bytes -= ranges[done_count].size_bytes;
			ranges[done_count].is_read = true;
		}
		/* The kernel stops at the first range that it cannot read, so the next call starts after that one. */
		done_count += done_count < asked_count;
		ranges += done_count;
		count -= done_count;
	}
	return 0;
}

size_t process_memory_count_touched(uint32_t tid, uint64_t address, size_t size_bytes)
{
	size_t page_bytes = (size_t)getpagesize(), page_count = size_bytes / page_bytes, touched_count = 0;
	AUTO_FREE char *path = format_string("/proc/%u/pagemap", tid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_FREE uint64_t *entries = NEW_ARRAY(uint64_t, page_count);
	size_t entries_bytes = page_count * sizeof(*entries);
	if (pread(fd, entries, entries_bytes, (off_t)(address / page_bytes * sizeof(*entries))) !=
	    (ssize_t)entries_bytes)
		return size_bytes;
	while (touched_count < page_count && entries[touched_count] & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED))
		touched_count++;
	return touched_count * page_bytes;
}
