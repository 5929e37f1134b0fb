/*
 * Gives different code different names. Functions, and spans that are named after functions, are recorded with a short
 * name and with details (struct name_details). Where short names collide in a recording, and only there, this module
 * lengthens them: to `f(int)` for overloads, to `helper (a.c)` for static functions, and to `NAME (main.cpp:9)` for the
 * spans of lambdas. Everything that reads the catalog can then group by name.
 */
#pragma once

#include "model/catalog.h"

/* Call this when the catalog is complete, and again after rows have been added to it. */
void distinct_names_assign(struct catalog *catalog);

/*
 * Renames in two catalogs that are to be compared, so that the same code has the same name in both:
 *
 * - A name that collides in either catalog is lengthened in both.
 * - If the program was rebuilt, and a name that needs a line occurs equally often in both, the old catalog gets the new
 *   one's lines in order, since editing a file moves its lines.
 * - A span that has a function's bare name, as from the first spperf.h, gets the qualified name that it has in the
 * other catalog, if there is only one such name.
 */
void distinct_names_assign_alike(struct catalog *old, struct catalog *new);
