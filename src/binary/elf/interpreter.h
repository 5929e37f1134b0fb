/* Reads which dynamic loader a program asks for, in its PT_INTERP segment. */
#pragma once

#include "binary/binary.h"

/*
 * The loader's path, which the caller frees, or NULL if the program has no loader. Also NULL if the program names an
 * audit library (DT_AUDIT or DT_DEPAUDIT): the loader would run that library's code even when it is only asked to list
 * the program's dependencies, so it is not safe to run.
 */
char *binary_interpreter(const struct binary *binary);

/* Whether the file is a program that loads no libraries. A dynamic loader does not count as one. */
bool binary_is_static_program(const struct binary *binary);
