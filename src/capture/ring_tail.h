/*
 * The end of a BPF ring. A program that is preempted between reserving a record and submitting it hides all later
 * records from the reader, so an empty-looking ring is not yet an empty one.
 */
#pragma once

#include "capture/sink.h"

/*
 * Calls `drain` until it has taken every record that was reserved before this call. If that takes seconds, it gives up
 * and tells the sink that records are missing.
 */
void ring_drain_tail(int ring_fd, void (*drain)(void *context), void *context, struct sink *sink);
