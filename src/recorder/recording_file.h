/* A recording on its way to the disk. It is private to the user who ran sudo, and is written with their rights. */
#pragma once

#include <stdint.h>

#include "base/cleanup.h"
#include "recording/backlog.h"
#include "system/user.h"

struct recording_file;

/*
 * Proves that `path` can be written, and leaves alone what is there. If it is stdout, all else that is printed there
 * goes to stderr from now on. `user` must outlive the file.
 */
struct error *recording_file_open(const char *path, const struct user *user, struct recording_file **out);

/* Puts the file in place, with what it holds so far. An earlier one is kept as PATH.old. */
struct error *recording_file_publish(struct recording_file *file);

/* Appends bytes of segments. Once it returns, they survive our death. */
struct error *recording_file_write(struct recording_file *file, const uint8_t *bytes, size_t size_bytes);
struct error *recording_file_write_parts(struct recording_file *file, const struct backlog_part *parts, size_t count);

/*
 * Ends a published file: flushes it to the disk, closes it, and checks that it is whole and has a name. One that was
 * renamed is followed, and one that was removed or replaced is written anew, at its path if that is free. It warns of
 * both. After success, and only then, the user may be told that recording_file_path() was written.
 */
struct error *recording_file_finish(struct recording_file *file);
const char *recording_file_path(const struct recording_file *file);

/* For a recording that cannot go where it should: opens a file with a new name in $TMPDIR or /var/tmp. */
struct error *recording_file_open_elsewhere(const struct user *user, struct recording_file **out);

/* A file that was not published is discarded. */
void recording_file_free(struct recording_file *file);
DEFINE_CLEANUP(struct recording_file *, recording_file_free)
