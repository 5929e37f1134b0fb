/*
 * The segments of one run of the recorder share a clock. Different runs may come from different boots or machines, so
 * they are ordered by the time of day. Those that overlap keep their offset. The pauses between others are left out,
 * as two short recordings made a week apart would otherwise be two specks on an empty axis.
 */
#pragma once

#include "recording/contents.h"

/* Sorts the segments, puts them on one time axis, and merges their sessions. There must be at least one. */
struct error *align_segment_clocks(struct recording *recording);
