/* The words that all formats share: for waits and titles. */
#pragma once

#include "query/query.h"

/* The frame on top of a waiting stack, such as "[waiting: lock]". NULL for ACTIVITY_CPU. */
const char *wait_frame_name(enum activity activity);

/* What was recorded and selected, as a new string: `./server, slowest "request", thread worker, from 2.00 s`. */
char *export_title(const struct query *query);

/* For a query that a format made on the side. */
void copy_notices(const struct query *from, struct query *to);
