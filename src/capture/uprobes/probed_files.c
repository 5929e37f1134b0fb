#include "capture/uprobes/probed_files.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/map.h"

/* The most files with points to probe. Each of them keeps a descriptor open. */
#define PROBED_FILE_LIMIT 1024
/* The most files in the cache. Once it is full, a new file without points is planned each time that it is mapped. */
#define PLANNED_FILE_LIMIT 65536

struct file_identity {
	uint64_t device;
	uint64_t inode;
	uint64_t size_bytes;
	uint64_t modified_ns;
};

struct planned_file {
	struct file_identity key;
	/* NULL for a file with no points. */
	struct probed_file *value;
};

static struct error *plan_file(struct probed_files *files, const struct located_binary *located, int *fd,
                               struct file_identity identity, struct probed_file **out)
{
	struct probe_plan plan = { 0 };
	struct error *error = files->planner->plan(files->planner->context, located, &plan);
	if (files->keeps_binaries)
		arrput(files->binaries, binary_retain(located->binary));
	if (!plan.points) {
		text_move_risk_add_file(files->risk, located->binary, identity.size_bytes);
		return error;
	}
	if (arrlen(files->with_points) == PROBED_FILE_LIMIT) {
		arrfree(plan.points);
		return error_first(error, error_new("only the first %d files are probed (record fewer processes)",
		                                    PROBED_FILE_LIMIT));
	}
	*out = NEW(struct probed_file);
	**out = (struct probed_file){ .binary = binary_retain(located->binary),
		                      .path = copy_string(located->path),
		                      .fd = take_fd(fd),
		                      .inode = identity.inode,
		                      .plan = plan,
		                      .mover = classify_text_mover(located->binary) };
	arrput(files->with_points, *out);
	return error;
}

/*
 * Finds a file that was planned by its path before any target mapped it. The device is ignored: on an overlay file
 * system, a file has one device when it is opened by its path, and another when it is opened through a mapping.
 */
static struct probed_file *find_expected(const struct probed_files *files, struct file_identity identity)
{
	for (ptrdiff_t i = 0; i < arrlen(files->planned); i++) {
		identity.device = files->planned[i].key.device;
		struct probed_file *file = files->planned[i].value;
		if (file && !file->code && memcmp(&identity, &files->planned[i].key, sizeof(identity)) == 0)
			return file;
	}
	return NULL;
}

struct error *probed_files_find_or_plan(struct probed_files *files, const struct located_binary *located, int *fd,
                                        struct probed_file **out)
{
	*out = NULL;
	struct stat status;
	if (fstat(*fd, &status) != 0)
		return error_from_errno("cannot examine %s", located->path);
	struct file_identity identity = { status.st_dev, status.st_ino, (uint64_t)status.st_size,
		                          timespec_to_ns(status.st_mtim) };
	if (map_contains(files->planned, identity)) {
		*out = map_get(files->planned, identity);
		return NULL;
	}
	*out = find_expected(files, identity);
	struct error *error = *out ? NULL : plan_file(files, located, fd, identity, out);
	if (*out || arrlen(files->planned) < PLANNED_FILE_LIMIT)
		map_put(files->planned, identity, *out);
	return error;
}

void probed_files_drop_binaries(struct probed_files *files)
{
	FOR_EACH(binary, files->binaries)
		binary_free(*binary);
	arrfree(files->binaries);
}

void probed_files_deinit(struct probed_files *files)
{
	FOR_EACH(entry, files->with_points) {
		struct probed_file *file = *entry;
		arrfree(file->plan.points);
		code_file_release(file->code);
		binary_free(file->binary);
		close(file->fd);
		free(file->path);
		free(file);
	}
	arrfree(files->with_points);
	map_free(files->planned);
	probed_files_drop_binaries(files);
}
