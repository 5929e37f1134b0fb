/* Reads a running thread's span buffer from outside, to get the records that the thread has not handed over. */
#pragma once

#include "bpf/markers.h"

/*
 * Returns a new batch like `previous`, followed by the words that the thread has published since its last handover.
 * Returns NULL if the buffer could not be read. errno is then EAGAIN if the thread overwrote it during the read.
 */
struct span_batch *target_read_batch(const struct span_batch *previous);
