#include "system/process_memory.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "base/cleanup.h"
#include "base/memory.h"

/* Bits of an entry of /proc/PID/pagemap. */
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SWAPPED (UINT64_C(1) << 62)

size_t process_memory_read(uint32_t tid, uint64_t address, void *to, size_t size_bytes)
{
	ssize_t read_bytes = process_vm_readv((pid_t)tid, &(struct iovec){ to, size_bytes }, 1,
	                                      &(struct iovec){ (void *)address, size_bytes }, 1, 0);
	return MAX(read_bytes, 0);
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
