/*
 * Numbered recordings beside a path: spperf.0001.data, spperf.0002.data and so on for spperf.data. The numbers go on
 * from the highest that is there, and only files of this series are ever deleted. It is not thread-safe.
 */
#pragma once

#include "base/array.h"
#include "recorder/recording_file.h"

struct file_series;

/* At most `keep` files are kept, or all for 0. `user` must outlive the series. */
struct file_series *file_series_create(const char *path, uint64_t keep, const struct user *user);
void file_series_free(struct file_series *series);
DEFINE_CLEANUP(struct file_series *, file_series_free)

/* Proves that files can be written there. It leaves none behind. */
struct error *file_series_check(struct file_series *series);

/* Puts the next file in place, holding these parts, and deletes the oldest. Without `out`, it also finishes it. */
struct error *file_series_add(struct file_series *series, const struct backlog_part *parts, size_t count,
                              struct recording_file **out);

/* An array of the paths of the files that are kept, oldest first. */
ARRAY(char *const) file_series_paths(const struct file_series *series);

/* Matches every file, for a shell: spperf.*.data. */
const char *file_series_pattern(const struct file_series *series);
