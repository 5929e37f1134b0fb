/* What commands that write files need on top of system/atomic_file.h. */
#pragma once

#include "system/atomic_file.h"

/*
 * Ignores SIGXFSZ in the whole process, so that a write beyond `ulimit -f` fails with an error that can be reported.
 * Every command that writes files calls this first.
 */
void ignore_file_size_signal(void);

/*
 * Like atomic_file_open(), but refuses to replace a recording. Users often repeat the `-o FILE` that they gave to
 * `record` when they mean to read that file.
 */
struct error *open_unless_recording(const char *path, struct atomic_file **out);
