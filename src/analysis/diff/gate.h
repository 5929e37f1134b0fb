/*
 * The decision of `spperf diff --fail-above`. Finding no regression is not enough to pass: the recordings must also be
 * good enough that a regression would have been found.
 */
#pragma once

#include "analysis/diff/comparison.h"
#include "base/array.h"
#include "base/notices.h"

struct gate_input {
	struct query *query;
	/* What messages call the recording. */
	const char *name;
};

/* The gate passes if there are neither regressions nor obstacles. */
struct gate {
	ARRAY(struct regression) regressions;
	/* The reasons why the recordings cannot be judged. */
	struct notices obstacles;
	/* If the gate passes: what it could not have seen, and growth that it saw but does not count. */
	struct notices caveats;
};

/* `comparison` must come from the two queries, and must outlive the result. */
struct gate gate_judge(const struct comparison *comparison, struct gate_input old, struct gate_input new,
                       double percent);
void gate_deinit(struct gate *gate);
