/* Reading a running thread's span buffer from outside, for what it has not handed over. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "bpf/markers.h"

/* Returns how many bytes could be read. If none could, errno says why. */
size_t target_read(uint32_t tid, uint64_t address, void *to, size_t size_bytes);

/*
 * A new batch like `previous`, followed by the words that the thread has published since it last handed some over.
 * NULL if the buffer could not be read, or with errno set to EAGAIN if the thread wrote over it meanwhile.
 */
struct span_batch *target_read_batch(const struct span_batch *previous);
