/* Controls the workload tests/workloads/stalls.c, and inspects the recordings that a test makes of it. */
#pragma once

#include "tests/support/profile.h"

struct stalls {
	struct child child;
	/* A new, empty directory for the recordings. */
	const char *directory;
};

struct stalls stalls_start(void);

/* Gives an order, and waits until the workload has carried it out. The same text must not be given twice. */
void stalls_order(const struct stalls *stalls, const char *order);

/* Gives an order without waiting for it. */
void stalls_send(const struct stalls *stalls, const char *order);

/* The path of a file in `directory`. */
const char *stalls_path(const struct stalls *stalls, const char *name);

/* The sorted names of the files in `directory`, each followed by a space. */
const char *stalls_files(const struct stalls *stalls);

/* A figure of one span in `spperf spans --json`, such as "max_ns". Fails if there is no such span. */
double span_figure(const char *files, const char *span, const char *key);
