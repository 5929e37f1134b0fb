/*
 * Decides whether a name that the user typed means a function, or a span that is named after one.
 *
 * The user may leave out outer scopes, template arguments, parameters, ABI tags, the numbers of lambdas, and spaces. So
 * `weigh`, `Basket::weigh` and `weigh(int)` all mean `shop::Basket<long, 3>::weigh(int) const`. The user may also add
 * the source file, as in `helper (parser.c)`, and for a span the line, as in `operator() (main.cpp:9)`. What matches
 * does not depend on which name reports show for the function (see model/distinct_names.h).
 */
#pragma once

#include "model/catalog.h"

/* Whether `typed` is `name` with some or none of those parts left out. */
bool name_abbreviates(const char *typed, const char *name);

/* A site whose name the user chose, as with SPPERF_SCOPE(), matches only that exact name. */
bool site_matches(const struct catalog *catalog, site_id id, const char *typed);

bool function_matches(const struct catalog *catalog, function_id id, const char *typed);
