#include "process/file_cache.h"

#include <elf.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/shortage.h"
#include "base/user_mount.h"
#include "binary/elf/usdt.h"

/* How many roots the cache keeps for sharing. Older ones stay open only while a process or a file refers to them. */
#define SHARED_ROOT_LIMIT 32

/* The memory that a file takes before its unwind data or its symbols are read. */
#define FILE_BYTES 1024

/*
 * Identifies one version of a file. The size and the time are needed because a file that is rewritten in place keeps
 * its inode. For a file that could not be opened, only the inode is known, and `size_bytes` holds a hash of the path.
 */
struct file_key {
	uint64_t device;
	uint64_t inode;
	uint64_t size_bytes;
	uint64_t modified_ns;
};

struct cached_file {
	struct file_key key;
	struct code_file *file;
	/* At the last sweep, only the cache referred to the file. */
	bool was_idle;
};

struct file_cache {
	atomic_uint references;
	const struct system_access *system;
	struct runtime_recognizer recognizer;
	size_t file_limit;
	ARRAY(struct code_file *) kernel_code;
	struct code_file *unknown;
	/* Guards the members below. */
	pthread_mutex_t lock;
	MAP(struct cached_file) files;
	ARRAY(struct target_root *) roots;
	uint32_t generation_count;
};

/* The kernel generates the code in such a page, so it is unwound as JIT code is, but no perf map names it. */
static void add_kernel_page(struct file_cache *cache, const char *path, const char *purpose)
{
	struct code_file *file = code_file_create(MODULE_JIT, path, NULL, NULL);
	file->problem = format_string("the kernel provides this page %s, and it never has names", purpose);
	arrput(cache->kernel_code, file);
}

struct file_cache *file_cache_create(const struct system_access *system, struct runtime_recognizer recognizer,
                                     size_t limit_bytes)
{
	struct file_cache *cache = NEW(struct file_cache);
	*cache = (struct file_cache){ .references = 1,
		                      .system = system,
		                      .recognizer = recognizer,
		                      .file_limit = limit_bytes / FILE_BYTES,
		                      .unknown = code_file_create_unread("[unknown file]"),
		                      .lock = PTHREAD_MUTEX_INITIALIZER };
	cache->unknown->problem = copy_string(
		"the targets have more mappings or files than fit in the recorder's memory (raise --memory-limit)");
	struct binary *vdso = NULL;
	/* If this fails, the vDSO is listed as a module without symbols. */
	error_free(binary_open_vdso(&vdso));
	arrput(cache->kernel_code, code_file_create(MODULE_VDSO, "[vdso]", vdso, NULL));
	add_kernel_page(cache, "[uprobes]", "to run the instructions that probes have replaced");
	add_kernel_page(cache, "[uprobes-trampoline]", "to enter probes");
	add_kernel_page(cache, "[vsyscall]", "for the system calls of very old programs");
	return cache;
}

struct file_cache *file_cache_retain(struct file_cache *cache)
{
	cache->references++;
	return cache;
}

struct code_file *file_cache_kernel_code(const struct file_cache *cache, const char *path)
{
	FOR_EACH(file, cache->kernel_code)
		if (strcmp((*file)->path, path) == 0)
			return *file;
	return NULL;
}

struct code_file *file_cache_unknown(const struct file_cache *cache)
{
	return cache->unknown;
}

void file_cache_release(struct file_cache *cache)
{
	if (--cache->references)
		return;
	FOR_EACH(entry, cache->files)
		code_file_release(entry->file);
	map_free(cache->files);
	FOR_EACH(root, cache->roots)
		target_root_release(*root);
	arrfree(cache->roots);
	FOR_EACH(file, cache->kernel_code)
		code_file_release(*file);
	arrfree(cache->kernel_code);
	code_file_release(cache->unknown);
	free(cache);
}

struct target_root *file_cache_root(struct file_cache *cache, uint32_t tid)
{
	AUTO(target_root_release) struct target_root *root = cache->system->open_root(tid);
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

static char *path_without_deleted_suffix(const char *path)
{
	static const char suffix[] = " (deleted)";
	size_t length = strlen(path);
	if (length > strlen(suffix) && strcmp(path + length - strlen(suffix), suffix) == 0)
		length -= strlen(suffix);
	return format_string("%.*s", (int)length, path);
}

/* Finds a file that can no longer be opened, but that was opened when an earlier process mapped it. */
static struct cached_file *find_by_name(struct file_cache *cache, const char *path, uint64_t inode)
{
	struct cached_file *newest = NULL;
	FOR_EACH(entry, cache->files)
		if (entry->key.inode == inode && strcmp(entry->file->path, path) == 0 &&
		    (!newest || entry->key.modified_ns > newest->key.modified_ns))
			newest = entry;
	return newest;
}

/*
 * Returns a new reference to the cached file, or NULL. For a file that could not be opened, `path` is given, and the
 * search is by path and inode. The caller holds the lock.
 */
static struct code_file *find_cached(struct file_cache *cache, struct file_key key, const char *path)
{
	struct cached_file *entry = path ? find_by_name(cache, path, key.inode) : map_find(cache->files, key);
	if (!entry)
		return NULL;
	entry->was_idle = false;
	return code_file_retain(entry->file);
}

/* Takes over `new_file`, and returns a new reference to the file that the cache has for the key. */
static struct code_file *add_file(struct file_cache *cache, struct file_key key, struct code_file *new_file)
{
	AUTO(code_file_release) struct code_file *file = new_file;
	LOCK_SCOPE(&cache->lock);
	struct code_file *added_meanwhile = find_cached(cache, key, NULL);
	if (added_meanwhile)
		return added_meanwhile;
	if (arrlenu(cache->files) >= cache->file_limit)
		return code_file_retain(cache->unknown);
	file->generation = ++cache->generation_count;
	map_put_entry(cache->files, (struct cached_file){ .key = key, .file = file });
	code_file_retain(file);
	return TAKE(file);
}

/* Whether the file can be read, and is something other than an ELF file. A JIT may keep its code in such a file. */
static bool has_other_format(int fd)
{
	char magic[SELFMAG];
	return fd >= 0 && pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) != 0;
}

/* Makes the code_file for a file that the cache does not have. `error` is from opening the file, and is freed. */
static struct code_file *read_file(struct file_cache *cache, const struct mapping_origin *origin, const char *path,
                                   int fd, struct error *error)
{
	struct binary *binary = NULL;
	error = error ?: binary_open(fd, &binary);
	AUTO_FREE char *problem = error ? copy_string(error_message(error)) : NULL;
	/* A file that we lacked the memory to map may still be ELF. */
	bool lacked_memory = error && fd >= 0 && is_shortage(error_errno(error));
	error_free(error);
	bool is_memory = mapping_is_memory(&origin->mapping) || (fd >= 0 && mapping_may_be_memory(&origin->mapping));
	if (!binary && !lacked_memory && (is_memory || has_other_format(fd)))
		return NULL;

	AUTO(target_root_release) struct target_root *root = file_cache_root(cache, origin->tid);
	struct code_file *file = code_file_create(MODULE_FILE, path, binary, root ?: origin->root);
	file->problem = TAKE(problem);
	file->is_unread = lacked_memory;
	file->inode = origin->mapping.inode;
	file->is_on_user_mount = binary && is_on_user_mount(fd);
	/* The main thread reads the USDT notes of every file. Faulting them in here keeps that thread from blocking. */
	if (binary) {
		AUTO(usdt_free_probes) ARRAY(struct usdt_probe) probes = usdt_read_probes(binary);
		file->has_markers = usdt_find_probe(probes, "spperf", "span_begin");
	}
	if (binary && cache->recognizer.recognize)
		file->language = cache->recognizer.recognize(cache->recognizer.context, binary);
	return file;
}

struct code_file *file_cache_find(struct file_cache *cache, const struct mapping_origin *origin)
{
	struct code_file *from_kernel = file_cache_kernel_code(cache, origin->mapping.path);
	if (from_kernel)
		return code_file_retain(from_kernel);
	if (!origin->mapping.inode)
		return NULL;

	AUTO_FREE char *path = path_without_deleted_suffix(origin->mapping.path);
	AUTO_CLOSE int fd = -1;
	struct stat status;
	struct error *error = cache->system->open_mapped_file(origin, &fd, &status);
	struct file_key key = { .inode = origin->mapping.inode, .size_bytes = hash_string(path) };
	if (!error)
		key = (struct file_key){ status.st_dev, status.st_ino, (uint64_t)status.st_size,
			                 timespec_to_ns(status.st_mtim) };
	pthread_mutex_lock(&cache->lock);
	struct code_file *cached = find_cached(cache, key, error ? path : NULL);
	pthread_mutex_unlock(&cache->lock);
	if (cached) {
		error_free(error);
		return cached;
	}
	struct code_file *file = read_file(cache, origin, path, fd, error);
	/* A file that is unread for lack of memory is not cached, so that it is tried again. */
	return file && !file->is_unread ? add_file(cache, key, file) : file;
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
