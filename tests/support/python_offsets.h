/* Compares spperf's layout of a CPython build with the headers of that build. */
#pragma once

#include "model/python_frames.h"

/* Compiles a program with the headers in `directory`, and fails the test unless each offset is the layout's. */
void check_python_offsets(const struct python_layout *layout, const char *directory);
