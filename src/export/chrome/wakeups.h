/* Draws each wake-up of one recorded thread by another as a flow arrow. */
#pragma once

#include "export/chrome/trace.h"

/* Takes the slices of a visitor's `time` callback. It draws an arrow if they show both of its ends. */
void wakeups_draw(struct chrome_trace *trace, const struct profile_slice *slice);
