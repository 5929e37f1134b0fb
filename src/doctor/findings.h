/* The results of `spperf doctor`. Each finding says what was checked, what was found, and how to fix it. */
#pragma once

#include "base/array.h"
#include "base/cleanup.h"
#include "base/error.h"

enum verdict {
	VERDICT_OK,
	/* Recording works, but shows less than it could. */
	VERDICT_LIMITED,
	/* Recording would fail. */
	VERDICT_BROKEN,
	VERDICT_END
};

struct finding {
	/* The name of the check, such as "BTF". */
	const char *topic;
	enum verdict verdict;
	/* What was found. It may contain untrusted bytes, such as a target's paths, so sanitize it before printing. */
	char *text;
	/* How to fix the problem. NULL if nothing is wrong, or if there is no separate advice. */
	const char *remedy;
};

/* Appends a finding whose text is formatted as by printf(). `topic` and `remedy` are not copied. */
PRINTF_LIKE(5)
void findings_add(ARRAY(struct finding) *findings, const char *topic, enum verdict verdict, const char *remedy,
                  const char *format, ...);
void findings_free(ARRAY(struct finding) findings);
DEFINE_CLEANUP(struct finding *, findings_free)
