/* The dynamic loader that a program asks for. */
#pragma once

#include "binary/binary.h"

/*
 * Its path as a new string, or NULL if there is none. Also NULL for a program that names an audit library, whose code
 * the loader would run even when it is only asked for a list.
 */
char *binary_interpreter(const struct binary *binary);
