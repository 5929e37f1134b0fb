#include "runtime/perf_map/map_file.h"

#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "runtime/perf_map/name_index.h"
#include "runtime/perf_map/published_file.h"

/* A child's first line may replace a name that it has inherited, so its file is looked for more often. */
#define CHILD_OPEN_PAUSE_NS (10 * NS_PER_MS)
/* The tolerance when a file's time is compared with a process's start time, since the clock may have been set. */
#define CLOCK_SLACK_NS NS_PER_SECOND

/*
 * A generation is one of:
 *   0                    No line covered the address. The first line that covers it later gives the name.
 *   N                    The Nth line gives the name.
 *   GENERATION_BACKLOG   The lines that the file had when it was first opened (its backlog) were still being read. The
 *                        last of them that covers the address gives the name.
 */
#define GENERATION_BACKLOG ((UINT32_C(1) << PERF_MAP_GENERATION_BITS) - 1)
_Static_assert(PERF_MAP_GENERATION_BITS > NAME_INDEX_LINE_BITS, "a generation must hold the number of any line");

struct perf_map {
	pthread_mutex_t lock;
	struct published_file file;
	ino_t inode;
	uint64_t offset;
	/* A copy of the last bytes before `offset`. If the file no longer has them, it has been rewritten. */
	char tail[128];
	size_t tail_bytes;
	bool inside_long_line;
	uint64_t total_bytes;
	uint64_t read_at_ns;
	/* Set until reading first reaches the end of the file. `backlog_count` is the number of lines by then. */
	bool in_backlog;
	uint32_t backlog_count;

	struct name_index index;
	bool has_valid_line;
	struct name_memory memory;
};

struct perf_map *perf_map_create(struct target_root *root, uint32_t inner_pid, uint64_t started_unix_ns)
{
	struct perf_map *map = NEW(struct perf_map);
	pthread_mutex_init(&map->lock, NULL);
	AUTO_FREE char *path = format_string("/tmp/perf-%u.map", inner_pid);
	map->file = published_file_at("perf map", root, path, started_unix_ns);
	map->in_backlog = true;
	map->memory.limit_bytes = SIZE_MAX;
	return map;
}

void perf_map_limit_memory(struct perf_map *map, size_t total_bytes)
{
	map->memory.limit_bytes = total_bytes;
}

void perf_map_follow(struct perf_map *map, const struct jit_code *jit)
{
	map->file.jit = jit;
}

void perf_map_free(struct perf_map *map)
{
	if (!map)
		return;
	name_memory_set(&map->memory, 0);
	name_index_deinit(&map->index);
	published_file_deinit(&map->file);
	pthread_mutex_destroy(&map->lock);
	free(map);
}

static void add_line(struct perf_map *map, char *line, uint64_t position)
{
	map->has_valid_line |= name_index_add(&map->index, line, position);
	name_memory_set(&map->memory, name_index_memory_bytes(&map->index));
}

static bool is_full(const struct perf_map *map)
{
	return map->memory.is_over_limit || map->total_bytes >= PUBLISHED_LIMIT_BYTES ||
	       name_index_is_full(&map->index);
}

static void rewind_file(struct perf_map *map)
{
	map->offset = 0;
	map->tail_bytes = 0;
	map->inside_long_line = false;
}

/* Whether the file's last write certainly came before that time. Some file systems keep only whole seconds. */
static bool was_written_before(const struct stat *status, uint64_t unix_ns)
{
	return timespec_to_ns(status->st_mtim) + (status->st_mtim.tv_nsec ? TICK_SLACK_NS : CLOCK_SLACK_NS) < unix_ns;
}

/* After the process has ended or called exec, a file that is new or rewritten is about another program's code. */
static bool refuse_later_program(struct perf_map *map, const struct stat *status)
{
	uint64_t until_ns = map->file.jit ? map->file.jit->until_ns : 0;
	if (!until_ns || timespec_to_ns(status->st_mtim) <= monotonic_to_unix_ns(until_ns))
		return false;
	if (!map->has_valid_line)
		published_file_set_problem(
			&map->file,
			"%s was ignored: a later program with the same pid wrote to it before spperf read it",
			map->file.path);
	return true;
}

/* /tmp may still have the map of an earlier process that had the same pid. */
static bool belongs_to_target(struct perf_map *map, const struct stat *status)
{
	if (timespec_to_ns(status->st_mtim) + CLOCK_SLACK_NS < map->file.started_unix_ns) {
		published_file_set_problem(&map->file, "%s was ignored: it is older than the process", map->file.path);
		return false;
	}
	if (map->file.jit && map->file.jit->since_ns &&
	    was_written_before(status, monotonic_to_unix_ns(map->file.jit->since_ns))) {
		published_file_set_problem(&map->file, "%s was ignored: an earlier program with the same pid wrote it",
		                           map->file.path);
		return false;
	}
	return !refuse_later_program(map, status);
}

static void open_file(struct perf_map *map)
{
	struct stat status;
	AUTO_CLOSE int fd = published_file_open(&map->file, &status);
	if (fd < 0 || (map->file.fd >= 0 && status.st_ino == map->inode) || !belongs_to_target(map, &status))
		return;
	cleanup_fd(&map->file.fd);
	map->file.fd = take_fd(&fd);
	map->inode = status.st_ino;
	free(TAKE(map->file.problem));
	rewind_file(map);
}

/* A line ends in LF, CR or both. The empty line between a CR and its LF is skipped like any other. */
static bool is_line_end(char byte)
{
	return byte == '\n' || byte == '\r';
}

static size_t length_of_whole_lines(const char *text, size_t length)
{
	while (length && !is_line_end(text[length - 1]))
		length--;
	return length;
}

static void parse_lines(struct perf_map *map, char *text, size_t length)
{
	for (char *line = text, *end = text; end < text + length && !is_full(map); end++) {
		if (!is_line_end(*end))
			continue;
		while (!*line)
			line++;
		*end = '\0';
		if (!map->inside_long_line)
			add_line(map, line, map->total_bytes + (line - text));
		map->inside_long_line = false;
		line = end + 1;
	}
}

/* If someone truncates the map of a running process, the process writes on at its old offset, which leaves a hole. */
static void skip_hole(struct perf_map *map, off_t file_bytes)
{
	off_t data = lseek(map->file.fd, map->offset, SEEK_DATA);
	data = data < 0 && errno == ENXIO ? file_bytes : MIN(data, file_bytes);
	if (data > (off_t)map->offset) {
		rewind_file(map);
		map->offset = data;
	}
}

/* Prepares to read a file that has been rewritten. If another program rewrote it, closes it and returns false. */
static bool start_again(struct perf_map *map, const struct stat *status)
{
	rewind_file(map);
	if (refuse_later_program(map, status))
		cleanup_fd(&map->file.fd);
	return map->file.fd >= 0;
}

/*
 * Reads a piece of the file, and returns whether there may be more. Only whole lines are consumed, since the writer may
 * be in the middle of one. A line that is longer than a piece is skipped.
 */
static bool read_piece(struct perf_map *map)
{
	/* Reading no more than the file's size keeps us out of synthetic files such as /proc/kmsg, whose size is 0. */
	struct stat status;
	if (map->file.fd < 0 || is_full(map) || fstat(map->file.fd, &status) != 0)
		return false;
	if ((uint64_t)status.st_size < map->offset && !start_again(map, &status))
		return false;
	if (status.st_size - map->offset > PUBLISHED_PIECE_BYTES)
		skip_hole(map, status.st_size);
	size_t wanted = MIN(status.st_size - map->offset, PUBLISHED_PIECE_BYTES) + map->tail_bytes;
	AUTO_FREE char *buffer = reallocate(NULL, wanted + 1);
	ssize_t count = wanted ? pread(map->file.fd, buffer, wanted, map->offset - map->tail_bytes) : -1;
	if (count < (ssize_t)map->tail_bytes)
		return false;
	if (memcmp(buffer, map->tail, map->tail_bytes) != 0) {
		map->total_bytes += count;
		return start_again(map, &status);
	}

	char *text = buffer + map->tail_bytes;
	size_t length = count - map->tail_bytes;
	size_t whole_bytes = length_of_whole_lines(text, length);
	bool is_long_line = !whole_bytes && length == PUBLISHED_PIECE_BYTES;
	size_t consumed = is_long_line ? length : whole_bytes;
	map->tail_bytes = MIN(sizeof(map->tail), map->tail_bytes + consumed);
	memcpy(map->tail, text + consumed - map->tail_bytes, map->tail_bytes);
	parse_lines(map, text, consumed);
	map->inside_long_line |= is_long_line;
	map->offset += consumed;
	map->total_bytes += consumed;
	if (is_full(map))
		published_file_set_problem(&map->file,
		                           "%s is too large: after its first %td lines, JIT code stays unnamed%s",
		                           map->file.path, arrlen(map->index.lines),
		                           map->memory.is_over_limit ? " (raise --memory-limit)" : "");
	return length == PUBLISHED_PIECE_BYTES;
}

static bool advance(struct perf_map *map)
{
	uint64_t now_ns = monotonic_ns();
	if (read_piece(map))
		return true;
	map->read_at_ns = now_ns;
	if (map->in_backlog)
		map->backlog_count = arrlenu(map->index.lines);
	map->in_backlog = false;
	return false;
}

uint32_t perf_map_generation(struct perf_map *map, uint64_t address, uint64_t time_ns)
{
	LOCK_SCOPE(&map->lock);
	if (time_ns >= map->read_at_ns) {
		uint64_t pause_ns = map->file.fd < 0 && map->file.jit && map->file.jit->parent ? CHILD_OPEN_PAUSE_NS
		                                                                               : REOPEN_PAUSE_NS;
		if (!map->file.opened_at_ns || monotonic_ns() - map->file.opened_at_ns > pause_ns)
			open_file(map);
		advance(map);
	}
	if (map->in_backlog)
		return GENERATION_BACKLOG;
	/* Once the map is full, an unread line may have given the address to other code, so no name is safe. */
	return is_full(map) ? 0 : name_index_find_newest(&map->index, address, UINT32_MAX);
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
	size_t count = arrlenu(map->index.lines);
	pthread_mutex_unlock(&map->lock);
	return count;
}

void perf_map_take_last_line(struct perf_map *map)
{
	LOCK_SCOPE(&map->lock);
	struct stat status;
	if (map->file.fd < 0 || is_full(map) || map->inside_long_line || fstat(map->file.fd, &status) != 0)
		return;
	size_t length = MIN(status.st_size - map->offset, PUBLISHED_PIECE_BYTES);
	AUTO_FREE char *line = allocate(length + 1, 1);
	if (length && pread(map->file.fd, line, length, map->offset) > 0 && !strpbrk(line, "\r\n"))
		add_line(map, line, map->total_bytes);
}

char *perf_map_name(struct perf_map *map, uint64_t address, uint32_t generation)
{
	LOCK_SCOPE(&map->lock);
	uint32_t number = generation;
	if (generation == GENERATION_BACKLOG)
		number = is_full(map) ? 0 : name_index_find_newest(&map->index, address, map->backlog_count);
	if (!number && !map->in_backlog && !is_full(map))
		number = name_index_find_oldest(&map->index, address);
	return number && number <= arrlenu(map->index.lines) ? copy_string(name_index_name(&map->index, number)) : NULL;
}

struct perf_map_mark perf_map_mark(struct perf_map *map, uint64_t unix_ns)
{
	LOCK_SCOPE(&map->lock);
	if (map->file.fd < 0)
		open_file(map);
	struct perf_map_mark mark = { .possible_bytes = map->total_bytes };
	struct stat status;
	if (map->file.fd < 0 || fstat(map->file.fd, &status) != 0)
		return mark;
	mark.possible_bytes += (uint64_t)status.st_size - MIN(map->offset, (uint64_t)status.st_size);
	if (was_written_before(&status, unix_ns))
		mark.certain_bytes = mark.possible_bytes;
	else if (!map->in_backlog && monotonic_to_unix_ns(map->read_at_ns) < unix_ns)
		mark.certain_bytes = map->total_bytes;
	return mark;
}

char *perf_map_name_at(struct perf_map *map, uint64_t address, struct perf_map_mark mark, bool *is_ambiguous)
{
	LOCK_SCOPE(&map->lock);
	const struct name_index *index = &map->index;
	*is_ambiguous = false;
	if (map->total_bytes < mark.possible_bytes && is_full(map))
		return NULL;
	uint32_t certain_count = name_index_count_before(index, mark.certain_bytes);
	uint32_t newest = name_index_find_newest(index, address, name_index_count_before(index, mark.possible_bytes));
	if (!newest)
		return NULL;
	uint32_t before =
		name_index_find_newest(index, address, certain_count) ?: name_index_find_oldest(index, address);
	*is_ambiguous = before && strcmp(name_index_name(index, before), name_index_name(index, newest)) != 0;
	return *is_ambiguous ? NULL : copy_string(name_index_name(index, newest));
}

char *perf_map_problem(struct perf_map *map)
{
	LOCK_SCOPE(&map->lock);
	if (!map->file.problem && map->total_bytes && !map->has_valid_line)
		return format_string("%s has no line of the form START SIZE NAME, with hexadecimal numbers, in UTF-8",
		                     map->file.path);
	return copy_string(map->file.problem);
}
