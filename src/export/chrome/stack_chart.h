/* Draws each thread's stacks and waits as a flame chart, on a second track beside the thread's own. */
#pragma once

#include "export/chrome/trace.h"

/* Replaces the frames that a stack loses to the depth limit. */
#define NAME_DEEPER_CALLS "[deeper calls]"

/* The `time` callback of a visitor whose context is a `struct chrome_trace`. */
void stack_chart_draw(void *context, const struct profile_slice *slice);

/* Writes the frames that are still open on a track. */
void stack_chart_finish(struct chrome_trace *trace, struct track_progress *progress);
