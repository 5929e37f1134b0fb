#include "process/file_cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/shortage.h"
#include "binary/elf/usdt.h"

/* Older roots stay open only as long as a process or a file needs them. */
#define SHARED_ROOT_LIMIT 32

/* What a file takes until its code is unwound or named. */
#define FILE_BYTES 1024

/* A lease is broken 45 s after the first attempt to open its file, unless fs.lease-break-time says otherwise. */
#define LEASE_WAIT_NS (60 * NS_PER_SECOND)
#define LEASE_RETRY_US 10000

/* A file that is rewritten in place keeps its inode. For one that could not be opened, only `inode` is known. */
struct file_key {
	uint64_t device;
	uint64_t inode;
	uint64_t size_bytes;
	uint64_t modified_ns;
};

struct file_cache {
	atomic_uint references;
	size_t file_limit;
	struct code_file *vdso;
	struct code_file *unknown;
	/* Guards all below. */
	pthread_mutex_t lock;
	struct cached_file {
		struct file_key key;
		struct code_file *file;
		bool was_idle;
	} * files;
	ARRAY(struct target_root *) roots;
	uint32_t generation_count;
};

struct file_cache *file_cache_create(void)
{
	struct file_cache *cache = NEW(struct file_cache);
	*cache = (struct file_cache){ .references = 1,
		                      .file_limit = SIZE_MAX,
		                      .unknown = code_file_create_unread("[unknown file]"),
		                      .lock = PTHREAD_MUTEX_INITIALIZER };
	struct binary *vdso = NULL;
	/* Without it, the vDSO is listed as a module without symbols. */
	error_free(binary_open_vdso(&vdso));
	cache->vdso = code_file_create(MODULE_VDSO, "[vdso]", vdso, NULL);
	return cache;
}

struct file_cache *file_cache_retain(struct file_cache *cache)
{
	cache->references++;
	return cache;
}

void file_cache_limit_memory(struct file_cache *cache, size_t limit_bytes)
{
	cache->file_limit = limit_bytes / FILE_BYTES;
}

struct code_file *file_cache_vdso(const struct file_cache *cache)
{
	return cache->vdso;
}

struct code_file *file_cache_unknown(const struct file_cache *cache)
{
	return cache->unknown;
}

void file_cache_free(struct file_cache *cache)
{
	if (--cache->references)
		return;
	for (ptrdiff_t i = 0; i < arrlen(cache->files); i++)
		code_file_release(cache->files[i].file);
	map_free(cache->files);
	FOR_EACH(root, cache->roots)
		target_root_release(*root);
	arrfree(cache->roots);
	code_file_release(cache->vdso);
	code_file_release(cache->unknown);
	free(cache);
}

struct target_root *file_cache_root(struct file_cache *cache, uint32_t tid)
{
	AUTO(target_root_release) struct target_root *root = NULL;
	error_free(target_root_open((pid_t)tid, &root));
	if (!root)
		return NULL;
	LOCK_SCOPE(&cache->lock);
	FOR_EACH(shared, cache->roots)
		if (target_root_equal(*shared, root))
			return target_root_retain(*shared);
	if (arrlen(cache->roots) == SHARED_ROOT_LIMIT) {
		target_root_release(cache->roots[0]);
		arrdel(cache->roots, 0);
	}
	arrput(cache->roots, target_root_retain(root));
	return TAKE(root);
}

static uint64_t timespec_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

/* Devices are not compared: on overlayfs and btrfs, stat() gives another than the mapping has. */
static bool is_mapped_file(int fd, const struct mapping_origin *origin, struct stat *status)
{
	return fd >= 0 && fstat(fd, status) == 0 && S_ISREG(status->st_mode) && status->st_ino == origin->mapping.inode;
}

/* This works even for a deleted file, but only while the mapping stands unchanged. */
static int open_through_process(const struct mapping_origin *origin, uint32_t tid)
{
	AUTO_FREE char *link = format_string("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, origin->mapping.start,
	                                     origin->mapping.end);
	/* Opening a device can have effects, so look before that. */
	AUTO_CLOSE int handle = OPEN_WITH_SPARES(open(link, O_PATH | O_CLOEXEC));
	struct stat status;
	if (handle < 0 || fstat(handle, &status) != 0 || !S_ISREG(status.st_mode))
		return -1;
	/* What was read from /proc a moment ago needs no second look, and some file systems would fail it. */
	if (origin->time_ns && !is_mapped_file(handle, origin, &status))
		return -1;
	AUTO_FREE char *reopened = format_string("/proc/self/fd/%d", handle);
	return OPEN_WITH_SPARES(open(reopened, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

static int open_by_path(const struct mapping_origin *origin)
{
	AUTO_CLOSE int fd = -1;
	struct stat status;
	struct error *error = origin->root ? target_root_open_file(origin->root, origin->mapping.path, &fd) : NULL;
	int failure = error ? error_errno(error) : ENOENT;
	error_free(error);
	if (!is_mapped_file(fd, origin, &status)) {
		errno = failure;
		return -1;
	}
	/* A file that was written since then is a new one that got the old one's inode number. */
	uint64_t now_unix_ns = clock_read_ns(CLOCK_REALTIME);
	uint64_t mapped_unix_ns = now_unix_ns - (monotonic_ns() - origin->time_ns);
	uint64_t modified_ns = timespec_ns(status.st_mtim);
	return origin->time_ns && modified_ns > mapped_unix_ns && modified_ns <= now_unix_ns ? -1 : take_fd(&fd);
}

/* Without privileges, this is the only way to a deleted file. */
static int open_executable(const struct mapping_origin *origin)
{
	AUTO_FREE char *link = format_string("/proc/%u/exe", origin->tid);
	AUTO_CLOSE int fd = OPEN_WITH_SPARES(open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
	struct stat status;
	return is_mapped_file(fd, origin, &status) ? take_fd(&fd) : -1;
}

/* After a lease or a shortage, another way to the file would fare no better, and its failure would hide the cause. */
static bool is_worth_another_way(int fd)
{
	return fd < 0 && errno != EWOULDBLOCK && !is_shortage(errno);
}

int mapping_open(const struct mapping_origin *origin)
{
	errno = ENOENT;
	int fd = open_through_process(origin, origin->tid);
	if (is_worth_another_way(fd) && origin->tid != origin->pid)
		fd = open_through_process(origin, origin->pid);
	if (is_worth_another_way(fd))
		fd = open_by_path(origin);
	return is_worth_another_way(fd) ? open_executable(origin) : fd;
}

static int open_past_lease(const struct mapping_origin *origin)
{
	for (uint64_t end_ns = monotonic_ns() + LEASE_WAIT_NS;; usleep(LEASE_RETRY_US)) {
		int fd = mapping_open(origin);
		if (fd >= 0 || errno != EWOULDBLOCK || monotonic_ns() > end_ns)
			return fd;
	}
}

static char *path_without_suffix(const char *path)
{
	static const char suffix[] = " (deleted)";
	size_t length = strlen(path);
	if (length > strlen(suffix) && strcmp(path + length - strlen(suffix), suffix) == 0)
		length -= strlen(suffix);
	return format_string("%.*s", (int)length, path);
}

/* For a file that is gone by now, but that an earlier process has mapped. */
static struct cached_file *find_by_name(struct file_cache *cache, const char *path, uint64_t inode)
{
	struct cached_file *newest = NULL;
	for (struct cached_file *entry = cache->files; entry && entry < cache->files + arrlen(cache->files); entry++)
		if (entry->key.inode == inode && strcmp(entry->file->path, path) == 0 &&
		    (!newest || entry->key.modified_ns > newest->key.modified_ns))
			newest = entry;
	return newest;
}

/* With the lock held. A new reference, or NULL. `path` is given only for a file that could not be opened. */
static struct code_file *find_cached(struct file_cache *cache, struct file_key key, const char *path)
{
	struct cached_file *entry = path ? find_by_name(cache, path, key.inode) : map_find(cache->files, key);
	if (!entry)
		return NULL;
	entry->was_idle = false;
	return code_file_retain(entry->file);
}

static struct code_file *add_file(struct file_cache *cache, struct file_key key, const char *path,
                                  struct binary *binary, const struct mapping_origin *origin)
{
	AUTO(target_root_release) struct target_root *root = file_cache_root(cache, origin->tid);
	AUTO(code_file_release)
	struct code_file *file = code_file_create(MODULE_FILE, path, binary, root ?: origin->root);
	LOCK_SCOPE(&cache->lock);
	struct code_file *added_meanwhile = find_cached(cache, key, NULL);
	if (added_meanwhile)
		return added_meanwhile;
	if (arrlenu(cache->files) >= cache->file_limit)
		return code_file_retain(cache->unknown);
	file->inode = origin->mapping.inode;
	file->generation = ++cache->generation_count;
	map_put_entry(cache->files, (struct cached_file){ .key = key, .file = file });
	code_file_retain(file);
	return TAKE(file);
}

struct code_file *file_cache_find(struct file_cache *cache, const struct mapping_origin *origin)
{
	if (strcmp(origin->mapping.path, cache->vdso->path) == 0)
		return code_file_retain(cache->vdso);
	if (!origin->mapping.inode)
		return NULL;

	AUTO_FREE char *path = path_without_suffix(origin->mapping.path);
	AUTO_CLOSE int fd = open_past_lease(origin);
	struct stat status;
	/* Without a device, the path stands in for it. */
	struct file_key key = { .inode = origin->mapping.inode, .size_bytes = hash_string(path) };
	if (fd >= 0 && fstat(fd, &status) == 0)
		key = (struct file_key){ status.st_dev, status.st_ino, (uint64_t)status.st_size,
			                 timespec_ns(status.st_mtim) };
	pthread_mutex_lock(&cache->lock);
	struct code_file *cached = find_cached(cache, key, fd < 0 ? path : NULL);
	pthread_mutex_unlock(&cache->lock);
	if (cached)
		return cached;

	struct binary *binary = NULL;
	struct error *error = fd >= 0 ? binary_open(fd, &binary) : NULL;
	/* A file that could not be mapped may well be an ELF file. Its next mapping gets another try. */
	bool lacked_memory = error && is_shortage(error_errno(error));
	error_free(error);
	if (lacked_memory)
		return code_file_create_unread(path);
	bool is_memory = strncmp(path, "/memfd:", strlen("/memfd:")) == 0 || strcmp(path, "/dev/zero") == 0;
	if (!binary && (fd >= 0 || is_memory))
		return NULL;
	/* The main thread looks for probes in every file, and must find their pages in memory. */
	if (binary)
		usdt_free_probes(usdt_read_probes(binary));
	return add_file(cache, key, path, binary, origin);
}

void file_cache_sweep(struct file_cache *cache)
{
	LOCK_SCOPE(&cache->lock);
	for (ptrdiff_t i = arrlen(cache->files) - 1; i >= 0; i--) {
		struct cached_file entry = cache->files[i];
		bool is_idle = entry.file->references == 1;
		cache->files[i].was_idle = is_idle;
		if (is_idle && entry.was_idle) {
			code_file_release(entry.file);
			map_remove(cache->files, entry.key);
		}
	}
}
