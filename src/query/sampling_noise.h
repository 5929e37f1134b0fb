/* How uncertain the weight of a slice is, given the way in which the recorder sampled it. */
#pragma once

#include "model/session.h"
#include "query/visitor.h"

/*
 * An estimate of the variance that sampling gives to the slice's weight. The variances of several slices add up. It is
 * 0 for what was recorded exactly: a long wait, a large allocation, or a perf event with a period of 1.
 */
double slice_variance(const struct profile_slice *slice, const struct session *session, enum measure measure);
