#include "system/process_memory.h"

#include <sys/param.h>
#include <sys/uio.h>

size_t process_memory_read(uint32_t tid, uint64_t address, void *to, size_t size_bytes)
{
	ssize_t read_bytes = process_vm_readv((pid_t)tid, &(struct iovec){ to, size_bytes }, 1,
	                                      &(struct iovec){ (void *)address, size_bytes }, 1, 0);
	return MAX(read_bytes, 0);
}
