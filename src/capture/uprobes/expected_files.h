/* The programs and libraries that the targets are going to load, so that they can be probed before they run. */
#pragma once

#include "capture/options.h"

/*
 * Paths, as an array for strings_free(): the command's program and libraries; those of the programs that its arguments
 * and its #! line name, since it may be a wrapper; and the files of --probe-file with theirs. A program's loader is
 * asked for its libraries, as ldd does it, with the user's rights. Fails if a --probe-file is no ELF file.
 */
struct error *expected_files_list(const struct capture_options *options, char ***paths);

/* Whether one of those paths is the very program that the command names first. */
bool is_command_program(const struct capture_options *options, const char *path);
