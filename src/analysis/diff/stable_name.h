/* Names by which the functions of two recordings are matched. */
#pragma once

#include "model/catalog.h"

/*
 * A name for the function that stays the same when the program is rebuilt. It lacks the suffixes, often
 * numbered, that compilers give to their copies of a function. A name of the form `module+0xOFFSET` means the same code
 * only in the same build, so it becomes `module+[unnamed]` if the other recording has another build. A Java method
 * loses the number of a generated class, and a JavaScript function its line.
 */
string_id stable_name(struct catalog *catalog, function_id id, const struct catalog *other_catalog);
