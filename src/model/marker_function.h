/*
 * The first spperf.h records SPPERF_FUNCTION() like a scope whose name happens to be that of the function. For such a
 * site, the recorder also finds the function that contains the marker (see `marker` in struct site). This module draws
 * the conclusion when the recording is read.
 */
#pragma once

#include "model/catalog.h"

/*
 * If the site's marker lies in a function with the site's name, returns the site as SPPERF_FUNCTION() would describe
 * it. It keeps its name, and gets the function's qualified name as its long name. Otherwise returns the site as it is.
 */
struct site marker_function_apply(struct catalog *catalog, struct site site);

/*
 * The name of a span that may stand for several functions, or 0 if there is none: it has markers of the first spperf.h
 * on different lines, and no symbols show which functions contain them.
 */
string_id marker_function_find_undecided(const struct catalog *catalog);
