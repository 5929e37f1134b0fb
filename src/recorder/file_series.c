#include "recorder/file_series.h"

#include <dirent.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/text.h"

/* A name with more digits than this holds a date or a hash, and is not part of a series. */
#define DIGIT_LIMIT 9

struct file_series {
	const struct user *user;
	const struct recorder_listener *listener;
	char *path;
	/* The text before and after the number, such as "logs/spperf." and ".data". */
	char *prefix;
	const char *suffix;
	char *pattern;
	uint64_t keep_count;
	uint64_t last_number;
	ARRAY(char *) kept;
};

struct file_series *file_series_create(const char *path, uint64_t keep_count, const struct user *user,
                                       const struct recorder_listener *listener)
{
	struct file_series *series = NEW(struct file_series);
	*series = (struct file_series){
		.user = user, .listener = listener, .path = copy_string(path), .keep_count = keep_count
	};
	const char *name = path_basename(series->path), *dot = strrchr(name, '.');
	series->suffix = dot && dot != name ? dot : name + strlen(name);
	series->prefix = format_string("%.*s.", (int)(series->suffix - series->path), series->path);
	AUTO_FREE char *before = text_shell_word(series->prefix);
	AUTO_FREE char *after = *series->suffix ? text_shell_word(series->suffix) : copy_string("");
	series->pattern = format_string("%s*%s", before, after);
	return series;
}

void file_series_free(struct file_series *series)
{
	if (!series)
		return;
	strings_free(series->kept);
	free(series->pattern);
	free(series->prefix);
	free(series->path);
	free(series);
}

/* Returns the number in a file name, or 0 if the name does not fit the series. */
static uint64_t number_of(const struct file_series *series, const char *name)
{
	const char *prefix = path_basename(series->prefix);
	if (strncmp(name, prefix, strlen(prefix)) != 0)
		return 0;
	const char *digits = name + strlen(prefix);
	size_t length = strspn(digits, "0123456789");
	return length <= DIGIT_LIMIT && strcmp(digits + length, series->suffix) == 0 ? strtoull(digits, NULL, 10) : 0;
}

static char *next_path(const struct file_series *series)
{
	return format_string("%s%04" PRIu64 "%s", series->prefix, series->last_number + 1, series->suffix);
}

static bool is_next_taken(const struct file_series *series)
{
	AUTO_FREE char *path = next_path(series);
	struct stat status;
	return lstat(path, &status) == 0;
}

/*
 * Runs before every file, because another recorder may be writing to the same directory. The directory may be
 * unreadable or may not exist yet.
 */
static struct error *skip_taken_numbers(void *context)
{
	struct file_series *series = context;
	AUTO_FREE char *directory_path =
		format_string("%.*s.", (int)(path_basename(series->path) - series->path), series->path);
	DIR *directory = opendir(directory_path);
	for (const struct dirent *entry; directory && (entry = readdir(directory));)
		series->last_number = MAX(series->last_number, number_of(series, entry->d_name));
	if (directory)
		closedir(directory);
	while (is_next_taken(series))
		series->last_number++;
	return NULL;
}

static struct error *open_next(struct file_series *series, char **path, struct recording_file **out)
{
	TRY(user_act_as(series->user, skip_taken_numbers, series));
	*path = next_path(series);
	return recording_file_open(*path, series->user, out);
}

static struct error *check_is_file_name(void *context)
{
	const char *path = ((const struct file_series *)context)->path;
	struct stat status;
	if (strcmp(path, "-") == 0 || !*path_basename(path) || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
		return error_usage("numbered files are named after -o, and '%s' is no file's name (give one such as "
		                   "profiles/app.data)",
		                   path);
	return NULL;
}

struct error *file_series_check(struct file_series *series)
{
	TRY(user_act_as(series->user, check_is_file_name, series));
	AUTO_FREE char *path = NULL;
	AUTO(recording_file_free) struct recording_file *trial = NULL;
	return open_next(series, &path, &trial);
}

/* A missing file is not an error: users move a file away in order to keep it. */
static struct error *delete_oldest(void *context)
{
	struct file_series *series = context;
	AUTO_FREE char *path = series->kept[0];
	arrdel(series->kept, 0);
	return unlink(path) == 0 || errno == ENOENT ? NULL : error_from_errno("cannot delete %s", path);
}

struct error *file_series_add(struct file_series *series, const struct backlog_part *parts, size_t count,
                              struct recording_file **out)
{
	AUTO_FREE char *path = NULL;
	AUTO(recording_file_free) struct recording_file *file = NULL;
	TRY(open_next(series, &path, &file));
	TRY(recording_file_write_parts(file, parts, count));
	TRY(recording_file_publish(file));
	series->last_number++;
	if (!out)
		TRY(recording_file_finish(file, series->listener));
	arrput(series->kept, copy_string(recording_file_path(file)));

	bool has_too_many = series->keep_count && arrlenu(series->kept) > series->keep_count;
	struct error *error = has_too_many ? user_act_as(series->user, delete_oldest, series) : NULL;
	if (error)
		listener_message(series->listener, MESSAGE_WARNING, "%s", error_message(error));
	error_free(error);
	if (out)
		*out = TAKE(file);
	return NULL;
}

ARRAY(char *const) file_series_paths(const struct file_series *series)
{
	return series->kept;
}

const char *file_series_pattern(const struct file_series *series)
{
	return series->pattern;
}
