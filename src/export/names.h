/* Names and notices that are the same in every export format. */
#pragma once

#include "query/query.h"

/*
 * Returns a new string that describes the target and the selection, such as `./server, slowest "request", thread
 * worker, from 2.00 s`.
 */
char *export_title(const struct query *query);

/*
 * Adds the notices of `from` to `to`. A format that runs a second query uses this, so that the user sees its notices.
 */
void copy_notices(const struct query *from, struct query *to);
