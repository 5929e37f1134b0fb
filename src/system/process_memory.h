/* Reading the memory of another process while it runs. What is read is untrusted, and may be torn by its writes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Reads through any live thread of the process. Returns how many bytes were read. If none were, errno says why. */
size_t process_memory_read(uint32_t tid, uint64_t address, void *to, size_t size_bytes);
