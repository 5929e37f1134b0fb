/*
 * Puts the segments of a recording on one time axis.
 *
 * The segments from one run of the recorder share a clock. Different runs may come from different boots or machines, so
 * they are ordered by wall-clock time. Runs that overlap keep their offset from each other. The pauses between other
 * runs are removed, because two short recordings made a week apart would otherwise be invisible on a timeline.
 */
#pragma once

#include "recording/contents.h"

/*
 * Sorts `recording->segments`, which must not be empty, and sets their members from `shift_ns` to `sources`. Merges
 * their sessions into `recording->session`, fills `recording->clock_anchors`, and warns where the runs were recorded
 * with different options.
 */
struct error *align_segment_clocks(struct recording *recording);
