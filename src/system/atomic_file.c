#include "system/atomic_file.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "system/user.h"

#define LINK_LIMIT 40

struct atomic_file {
	FILE *stream;
	/* The path as the user gave it, for messages. */
	char *name;
	/* Both paths are NULL for a stream that is written directly. */
	char *final_path;
	char *temporary_path;
	/*
	 * Where O_TMPFILE works, the temporary file has no name until it is complete, so that not even SIGKILL leaves
	 * it behind.
	 */
	bool temporary_has_name;
};

/* Returns the directory part of the path with its trailing slash, or "" if there is none. */
static char *directory_of(const char *path)
{
	return format_string("%.*s", (int)(path_basename(path) - path), path);
}

/*
 * Unlike realpath(), this also follows a link to a file that does not exist yet. Root may be working in a directory
 * that other users can write to, so root follows only links that belong to root or to the user that it acts for.
 */
static struct error *follow_links(const char *path, char **out)
{
	AUTO_FREE char *current = copy_string(path);
	for (int i = 0; i < LINK_LIMIT; i++) {
		char target[PATH_MAX];
		struct stat status;
		ssize_t length = readlink(current, target, sizeof(target));
		if (length <= 0 || lstat(current, &status) != 0)
			break;
		if (geteuid() == 0 && is_untrusted_owner(status.st_uid))
			return error_new("will not write %s: it leads through a link that user %u made", path,
			                 status.st_uid);
		AUTO_FREE char *directory = directory_of(current);
		free(current);
		current = format_string("%s%.*s", target[0] == '/' ? "" : directory, (int)length, target);
	}
	*out = TAKE(current);
	return NULL;
}

static struct error *create_directories(const char *path)
{
	for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		AUTO_FREE char *directory = format_string("%.*s", (int)(slash - path), path);
		if (faccessat(AT_FDCWD, directory, F_OK, AT_EACCESS) != 0 && mkdir(directory, 0777) != 0 &&
		    errno != EEXIST)
			return error_from_errno("cannot create the directory %s", directory);
	}
	return NULL;
}

/* `existing` describes the file that will be replaced, or is NULL if there is none. */
static struct error *open_temporary(struct atomic_file *file, const struct stat *existing)
{
	TRY(follow_links(file->name, &file->final_path));
	TRY(create_directories(file->final_path));
	AUTO_FREE char *directory = directory_of(file->final_path);
	file->temporary_path =
		format_string("%s.spperf-%d-%llx", directory, getpid(), (unsigned long long)monotonic_ns());

	AUTO_CLOSE int fd = access("/proc/self/fd", X_OK) == 0
	                            ? open(*directory ? directory : ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)
	                            : -1;
	if (fd < 0) {
		fd = open(file->temporary_path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
		file->temporary_has_name = fd >= 0;
	}
	if (fd < 0)
		return error_from_errno("cannot write %s", file->name);
	/*
	 * Copy the replaced file's mode only if the new file gets the same owner. Otherwise the mode would grant access
	 * to different users than it did.
	 */
	if (existing && (fchown(fd, existing->st_uid, existing->st_gid) == 0 || existing->st_uid == geteuid()))
		fchmod(fd, existing->st_mode & 0777);
	file->stream = fdopen(take_fd(&fd), "w");
	return NULL;
}

static bool is_stdout(const struct stat *other)
{
	struct stat status;
	return fstat(STDOUT_FILENO, &status) == 0 && status.st_dev == other->st_dev && status.st_ino == other->st_ino;
}

static struct error *open_path(struct atomic_file *file)
{
	const char *path = file->name;
	struct stat status;
	bool exists = stat(path, &status) == 0;
	if (!exists && errno != ENOENT)
		return error_from_errno("cannot write %s", path);
	if (!*path_basename(path) || (exists && S_ISDIR(status.st_mode)))
		return error_new("cannot write %s: it is a directory (name a file in it)", path);
	if (!exists)
		return open_temporary(file, NULL);
	if (is_stdout(&status))
		file->stream = stdout;
	else if (!S_ISREG(status.st_mode))
		file->stream = fopen(path, "we");
	else if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0)
		return open_temporary(file, &status);
	return file->stream ? NULL : error_from_errno("cannot write %s", path);
}

struct error *atomic_file_open(const char *path, struct atomic_file **out)
{
	AUTO(atomic_file_free) struct atomic_file *file = NEW(struct atomic_file);
	bool is_dash = strcmp(path, "-") == 0;
	file->name = copy_string(is_dash ? "to standard output" : path);
	if (is_dash)
		file->stream = stdout;
	else
		TRY(error_remedy(open_path(file), "choose another place with -o"));
	*out = TAKE(file);
	return NULL;
}

FILE *atomic_file_stream(const struct atomic_file *file)
{
	return file->stream;
}

struct error *flush_stream(FILE *stream, const char *name)
{
	if (fflush(stream) == 0 && !ferror(stream))
		return NULL;
	/*
	 * stdio does not keep the errno of an earlier failure. The content is damaged anyway, so write one more byte to
	 * learn the reason.
	 */
	if (fputc('\n', stream) != EOF && fflush(stream) == 0)
		errno = EIO;
	return error_from_errno("cannot write %s", name);
}

struct error *atomic_file_commit(struct atomic_file *file)
{
	TRY(flush_stream(file->stream, file->name));
	if (!file->final_path)
		return NULL;
	if (!file->temporary_has_name) {
		AUTO_FREE char *fd_link = format_string("/proc/self/fd/%d", fileno(file->stream));
		file->temporary_has_name =
			linkat(AT_FDCWD, fd_link, AT_FDCWD, file->temporary_path, AT_SYMLINK_FOLLOW) == 0;
	}
	if (!file->temporary_has_name || fclose(TAKE(file->stream)) != 0 ||
	    rename(file->temporary_path, file->final_path) != 0)
		return error_from_errno("cannot write %s", file->name);
	file->temporary_has_name = false;
	return NULL;
}

void atomic_file_free(struct atomic_file *file)
{
	if (!file)
		return;
	if (file->stream && file->stream != stdout)
		fclose(file->stream);
	if (file->temporary_has_name)
		unlink(file->temporary_path);
	free(file->name);
	free(file->final_path);
	free(file->temporary_path);
	free(file);
}
