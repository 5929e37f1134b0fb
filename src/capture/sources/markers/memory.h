/* Reads a running thread's span buffer from outside, to get the records that the thread has not handed over. */
#pragma once

#include "bpf/markers.h"

/*
 * Returns a new batch, followed by the words that the thread has published but not yet handed over. `previous` is the
 * last batch from that buffer, and identifies the thread and the buffer. Returns NULL if the buffer could not be read.
 * errno is then EAGAIN if the words were overwritten during the read, or another thread has claimed the buffer.
 */
struct span_batch *marker_buffer_read_batch(const struct span_batch *previous);
