#include "runtime/perf_map/map_file.h"

#include <ctype.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/map.h"

#define FILE_LIMIT_BYTES (UINT64_C(1) << 30)
#define ENTRY_LIMIT (1 << 22)
/* 2 GiB of code, which is the most that the JVM allows itself. */
#define PAGE_LIMIT (1 << 19)
#define PAGE_LINK_LIMIT (4 * ENTRY_LIMIT)
#define CODE_LIMIT_BYTES (UINT64_C(64) << 20)
/* The size of one read. A line that is longer than this is skipped. */
#define PIECE_BYTES (256 << 10)
#define PAGE_SHIFT 12
/* What a page takes in the index, besides its list of lines. */
#define PAGE_ENTRY_BYTES 96
/* How many of the lines that touch a page are tried, so that a look-up takes bounded time. */
#define SEARCH_LIMIT 16384
/* How often the file is opened again, in case it has appeared or has been replaced. */
#define REOPEN_PAUSE_NS (100 * NS_PER_MS)
/* The tolerance when a file's time is compared with a process's start time, since both are coarse. */
#define CLOCK_SLACK_NS NS_PER_SECOND

/*
 * A generation is one of:
 *   0                    No line covered the address. The first line that covers it later gives the name.
 *   N                    The Nth line gives the name.
 *   GENERATION_BACKLOG   The lines that the file had when it was first opened (its backlog) were still being read. The
 *                        last of them that covers the address gives the name.
 */
#define GENERATION_BACKLOG UINT32_MAX

struct map_line {
	uint64_t start;
	uint32_t size_bytes;
	/* An offset into `names`. */
	uint32_t name;
};

struct page_lines {
	uint64_t key;
	ARRAY(uint32_t) value;
};

struct perf_map {
	pthread_mutex_t lock;
	struct target_root *root;
	char *path;
	uint64_t started_unix_ns;
	char *problem;

	int fd;
	ino_t inode;
	uint64_t offset;
	/* A copy of the last bytes before `offset`. If the file no longer has them, it has been rewritten. */
	char tail[128];
	size_t tail_bytes;
	bool inside_long_line;
	uint64_t total_bytes;
	uint64_t opened_at_ns, read_at_ns;
	/* Set until reading first reaches the end of the file. `backlog_count` is the number of entries by then. */
	bool in_backlog;
	uint32_t backlog_count;

	ARRAY(struct map_line) entries;
	ARRAY(char) names;
	/* For each page, the numbers of the entries that touch it, oldest first. */
	MAP(struct page_lines) pages;
	size_t page_link_count;

	/* What this map contributes to `total_memory_bytes`. */
	size_t memory_bytes;
	size_t memory_limit_bytes;
	bool is_over_memory_limit;
};

/* The memory of all maps. It is global because a map can outlive every object that could hold the sum. */
static atomic_size_t total_memory_bytes;

struct perf_map *perf_map_create(struct target_root *root, uint32_t inner_pid, uint64_t started_unix_ns)
{
	struct perf_map *map = NEW(struct perf_map);
	pthread_mutex_init(&map->lock, NULL);
	map->root = target_root_retain(root);
	map->path = format_string("/tmp/perf-%u.map", inner_pid);
	map->started_unix_ns = started_unix_ns;
	map->fd = -1;
	map->in_backlog = true;
	map->memory_limit_bytes = SIZE_MAX;
	return map;
}

void perf_map_limit_memory(struct perf_map *map, size_t total_bytes)
{
	map->memory_limit_bytes = total_bytes;
}

void perf_map_free(struct perf_map *map)
{
	if (!map)
		return;
	FOR_EACH(page, map->pages)
		arrfree(page->value);
	total_memory_bytes -= map->memory_bytes;
	map_free(map->pages);
	arrfree(map->entries);
	arrfree(map->names);
	cleanup_fd(&map->fd);
	target_root_release(map->root);
	free(map->problem);
	free(map->path);
	pthread_mutex_destroy(&map->lock);
	free(map);
}

PRINTF_LIKE(2) static void set_problem(struct perf_map *map, const char *format, ...)
{
	free(map->problem);
	map->problem = FORMAT_ARGUMENTS(format);
}

/* Of the first `count` entries, the number of the newest that covers the address, or 0. Numbers start at 1. */
static uint32_t find_newest(struct perf_map *map, uint64_t address, uint32_t count)
{
	uint64_t key = address >> PAGE_SHIFT;
	ARRAY(const uint32_t) numbers = map_get(map->pages, key);
	for (size_t left = arrlenu(numbers), tried = 0; left && tried < SEARCH_LIMIT; left--, tried++) {
		const struct map_line *entry = &map->entries[numbers[left - 1] - 1];
		if (numbers[left - 1] <= count && address - entry->start < entry->size_bytes)
			return numbers[left - 1];
	}
	return 0;
}

static uint32_t find_oldest(struct perf_map *map, uint64_t address)
{
	uint64_t key = address >> PAGE_SHIFT;
	ARRAY(const uint32_t) numbers = map_get(map->pages, key);
	for (size_t i = 0; i < MIN(arrlenu(numbers), SEARCH_LIMIT); i++) {
		const struct map_line *entry = &map->entries[numbers[i] - 1];
		if (address - entry->start < entry->size_bytes)
			return numbers[i];
	}
	return 0;
}

static void add_entry(struct perf_map *map, uint64_t start, uint32_t size_bytes, const char *name)
{
	/* The JVM writes all of its names at each dump, so a line that changes nothing is skipped. */
	uint32_t number = find_newest(map, start, UINT32_MAX);
	const struct map_line *same = number ? &map->entries[number - 1] : NULL;
	if (same && same->start == start && same->size_bytes == size_bytes &&
	    strcmp(map->names + same->name, name) == 0 &&
	    find_newest(map, start + size_bytes - 1, UINT32_MAX) == number)
		return;

	arrput(map->entries, ((struct map_line){ start, size_bytes, arrlenu(map->names) }));
	size_t name_bytes = strlen(name) + 1;
	memcpy(arraddnptr(map->names, name_bytes), name, name_bytes);
	for (uint64_t key = start >> PAGE_SHIFT; key <= (start + size_bytes - 1) >> PAGE_SHIFT; key++) {
		struct page_lines *page = map_find_or_add(map->pages, key);
		arrput(page->value, arrlenu(map->entries));
		map->page_link_count++;
	}
	size_t memory_bytes = arrlenu(map->entries) * sizeof(struct map_line) + arrlenu(map->names) +
	                      arrlenu(map->pages) * PAGE_ENTRY_BYTES + map->page_link_count * 2 * sizeof(uint32_t);
	total_memory_bytes += memory_bytes - map->memory_bytes;
	map->is_over_memory_limit = total_memory_bytes > map->memory_limit_bytes;
	map->memory_bytes = memory_bytes;
}

static bool is_full(const struct perf_map *map)
{
	return map->is_over_memory_limit || map->total_bytes >= FILE_LIMIT_BYTES ||
	       arrlen(map->entries) >= ENTRY_LIMIT || arrlen(map->pages) >= PAGE_LIMIT ||
	       map->page_link_count >= PAGE_LINK_LIMIT;
}

/* Both numbers are hexadecimal, with or without 0x. The name is the rest of the line. */
static void parse_line(struct perf_map *map, char *line)
{
	char *after_start, *name;
	uint64_t start = strtoull(line, &after_start, 16);
	uint64_t size_bytes = strtoull(after_start, &name, 16);
	if (!isblank((unsigned char)*after_start) || !isblank((unsigned char)*name) || !size_bytes ||
	    size_bytes > CODE_LIMIT_BYTES || start > UINT64_MAX - size_bytes)
		return;
	name += strspn(name, " \t");
	for (char *end = name + strlen(name); end > name && isspace((unsigned char)end[-1]);)
		*--end = '\0';
	if (*name)
		add_entry(map, start, size_bytes, name);
}

static void rewind_file(struct perf_map *map)
{
	map->offset = 0;
	map->tail_bytes = 0;
	map->inside_long_line = false;
}

/* Any user can write to /tmp, and it may still have the map of an earlier process that had the same pid. */
static bool belongs_to_target(struct perf_map *map, const struct stat *status)
{
	if (status->st_uid != 0 && status->st_uid != target_root_uid(map->root)) {
		set_problem(map, "%s was ignored: it belongs to user %u, and the process to user %u", map->path,
		            status->st_uid, target_root_uid(map->root));
		return false;
	}
	uint64_t written_ns = timespec_to_ns(status->st_mtim);
	if (written_ns + CLOCK_SLACK_NS < map->started_unix_ns) {
		set_problem(map, "%s was ignored: it is older than the process", map->path);
		return false;
	}
	return true;
}

static void open_file(struct perf_map *map)
{
	map->opened_at_ns = monotonic_ns();
	AUTO_CLOSE int fd = -1;
	struct error *error = target_root_open_file(map->root, map->path, &fd);
	if (error && error_errno(error) != ENOENT)
		set_problem(map, "%s", error_message(error));
	error_free(error);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) != 0 || (map->fd >= 0 && status.st_ino == map->inode) ||
	    !belongs_to_target(map, &status))
		return;
	cleanup_fd(&map->fd);
	map->fd = take_fd(&fd);
	map->inode = status.st_ino;
	free(TAKE(map->problem));
	rewind_file(map);
}

static void parse_lines(struct perf_map *map, char *text, size_t length)
{
	for (char *line = text, *end; !is_full(map) && (end = memchr(line, '\n', text + length - line));
	     line = end + 1) {
		while (!*line)
			line++;
		*end = '\0';
		if (!map->inside_long_line)
			parse_line(map, !map->offset && strncmp(line, "\xef\xbb\xbf", 3) == 0 ? line + 3 : line);
		map->inside_long_line = false;
	}
}

/* If someone truncates the map of a running process, the process writes on at its old offset, which leaves a hole. */
static void skip_hole(struct perf_map *map, off_t file_bytes)
{
	off_t data = lseek(map->fd, map->offset, SEEK_DATA);
	data = data < 0 && errno == ENXIO ? file_bytes : MIN(data, file_bytes);
	if (data > (off_t)map->offset) {
		rewind_file(map);
		map->offset = data;
	}
}

/*
 * Reads up to PIECE_BYTES of the file, and returns whether there may be more. Only whole lines are consumed, since the
 * writer may be in the middle of one.
 */
static bool read_piece(struct perf_map *map)
{
	/* Reading no more than the file's size keeps us out of synthetic files such as /proc/kmsg, whose size is 0. */
	struct stat status;
	if (map->fd < 0 || is_full(map) || fstat(map->fd, &status) != 0)
		return false;
	if ((uint64_t)status.st_size < map->offset)
		rewind_file(map);
	if (status.st_size - map->offset > PIECE_BYTES)
		skip_hole(map, status.st_size);
	size_t wanted = MIN(status.st_size - map->offset, PIECE_BYTES) + map->tail_bytes;
	AUTO_FREE char *buffer = reallocate(NULL, wanted + 1);
	ssize_t count = wanted ? pread(map->fd, buffer, wanted, map->offset - map->tail_bytes) : -1;
	if (count < (ssize_t)map->tail_bytes)
		return false;
	if (memcmp(buffer, map->tail, map->tail_bytes) != 0) {
		map->total_bytes += count;
		rewind_file(map);
		return true;
	}

	char *text = buffer + map->tail_bytes;
	size_t length = count - map->tail_bytes;
	const char *last_newline = memrchr(text, '\n', length);
	bool is_long_line = !last_newline && length == PIECE_BYTES;
	size_t consumed = is_long_line ? length : last_newline ? (size_t)(last_newline + 1 - text) : 0;
	map->tail_bytes = MIN(sizeof(map->tail), map->tail_bytes + consumed);
	memcpy(map->tail, text + consumed - map->tail_bytes, map->tail_bytes);
	parse_lines(map, text, consumed);
	map->inside_long_line |= is_long_line;
	map->offset += consumed;
	map->total_bytes += consumed;
	if (is_full(map))
		set_problem(map, "%s is too large: after its first %td lines, JIT code stays unnamed%s", map->path,
		            arrlen(map->entries), map->is_over_memory_limit ? " (raise --memory-limit)" : "");
	return length == PIECE_BYTES;
}

static bool advance(struct perf_map *map)
{
	uint64_t now_ns = monotonic_ns();
	if (read_piece(map))
		return true;
	map->read_at_ns = now_ns;
	if (map->in_backlog)
		map->backlog_count = arrlenu(map->entries);
	map->in_backlog = false;
	return false;
}

uint32_t perf_map_generation(struct perf_map *map, uint64_t address, uint64_t time_ns)
{
	LOCK_SCOPE(&map->lock);
	if (time_ns >= map->read_at_ns) {
		if (!map->opened_at_ns || monotonic_ns() - map->opened_at_ns > REOPEN_PAUSE_NS)
			open_file(map);
		advance(map);
	}
	if (map->in_backlog)
		return GENERATION_BACKLOG;
	/* Once the map is full, an unread line may have given the address to other code, so no name is safe. */
	return is_full(map) ? 0 : find_newest(map, address, UINT32_MAX);
}

size_t perf_map_update(struct perf_map *map)
{
	pthread_mutex_lock(&map->lock);
	open_file(map);
	while (advance(map)) {
		/* This gives the threads that drain samples a chance to take the lock. */
		pthread_mutex_unlock(&map->lock);
		sched_yield();
		pthread_mutex_lock(&map->lock);
	}
	size_t count = arrlenu(map->entries);
	pthread_mutex_unlock(&map->lock);
	return count;
}

void perf_map_take_last_line(struct perf_map *map)
{
	LOCK_SCOPE(&map->lock);
	struct stat status;
	if (map->fd < 0 || is_full(map) || map->inside_long_line || fstat(map->fd, &status) != 0)
		return;
	size_t length = MIN(status.st_size - map->offset, PIECE_BYTES);
	AUTO_FREE char *line = allocate(length + 1, 1);
	if (length && pread(map->fd, line, length, map->offset) > 0 && !strchr(line, '\n'))
		parse_line(map, line);
}

char *perf_map_name(struct perf_map *map, uint64_t address, uint32_t generation)
{
	LOCK_SCOPE(&map->lock);
	uint32_t number = generation;
	if (generation == GENERATION_BACKLOG)
		number = is_full(map) ? 0 : find_newest(map, address, map->backlog_count);
	if (!number && !map->in_backlog && !is_full(map))
		number = find_oldest(map, address);
	return number && number <= arrlenu(map->entries) ? copy_string(map->names + map->entries[number - 1].name)
	                                                 : NULL;
}

char *perf_map_problem(struct perf_map *map)
{
	LOCK_SCOPE(&map->lock);
	return copy_string(map->problem);
}
