/* Names and notices that are the same in every export format. */
#pragma once

#include "query/query.h"

/*
 * Returns a new string that describes the target and the selection, such as `./server, slowest "request", thread
 * worker, from 2.00 s`.
 */
char *export_title(const struct query *query);

/* Returns a new string such as "worker (4183)" or "goroutine 7". */
char *export_thread_name(const struct catalog *catalog, thread_id thread);

/*
 * Adds the notices of `from` to `to`. A format that runs a second query uses this, so that the user sees its notices.
 */
void copy_notices(const struct query *from, struct query *to);
