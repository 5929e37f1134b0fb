/*
 * The fourth step of explain (see explain.h): follows each cause that is a wait to its roots. The waiting thread's own
 * stacks look the same whichever job or holder it waits for, so the slow and the typical instances are compared once
 * more, by the roots of that cause's critical paths. Each root that stands out becomes a cause of its own.
 */
#pragma once

#include "analysis/explain/contrast.h"
#include "analysis/explain/explanation.h"

/*
 * Takes the result of causes_find() and returns what replaces it, in no particular order. Every cause in the result has
 * at least one hop. Their excesses add up to no more than before.
 */
ARRAY(struct cause) roots_split_causes(const struct contrast *contrast, double slowdown, ARRAY(struct cause) causes);
