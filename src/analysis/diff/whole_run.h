/* Tells a recording of a command's whole run from one that covers an arbitrary part of a program's life. */
#pragma once

#include "query/query.h"

/*
 * Whether the query reaches to the exit of a command that spperf launched. Only then does the total weight belong to a
 * known amount of work. Reads the recording's events once.
 */
bool is_whole_run(const struct query *query);
