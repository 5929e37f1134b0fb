/*
 * Writes numbered recordings next to a path: spperf.0001.data, spperf.0002.data and so on for spperf.data. Numbering
 * continues after the highest number in the directory. A series deletes only files that it wrote itself. Not
 * thread-safe.
 */
#pragma once

#include "base/array.h"
#include "recorder/recording_file.h"

struct file_series;

/*
 * The series keeps its newest `keep_count` files, or all of them if that is 0. The listener gets warnings. The user and
 * the listener must outlive the series.
 */
struct file_series *file_series_create(const char *path, uint64_t keep_count, const struct user *user,
                                       const struct recorder_listener *listener);
void file_series_free(struct file_series *series);
DEFINE_CLEANUP(struct file_series *, file_series_free)

/* Checks that the next file can be written, without leaving a file behind. */
struct error *file_series_check(struct file_series *series);

/*
 * Writes these parts to the next file and publishes it, then deletes the oldest file if there are too many. If `out` is
 * NULL, the new file is finished too. Otherwise the caller gets it, and must finish and free it.
 */
struct error *file_series_add(struct file_series *series, const struct backlog_part *parts, size_t count,
                              struct recording_file **out);

/* The paths of the files that the series has written and not deleted, oldest first. */
ARRAY(char *const) file_series_paths(const struct file_series *series);

/* A quoted shell pattern that matches every file of the series, such as spperf.*.data. */
const char *file_series_pattern(const struct file_series *series);
