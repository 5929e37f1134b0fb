#include "runtime/perf_map/jitdump_file.h"

#include <string.h>

#include "base/cursor.h"

#define JITDUMP_MAGIC 0x4a695444
#define FLAG_PROCESSOR_COUNTER 1
#define RECORD_HEADER_BYTES 16
/* V8 writes this into the header's padding, and adds the size of an ELF header to the addresses of its lines. */
#define V8_PADDING 0xdeadbeef
#define V8_LINE_BIAS 64
/* In place of a source file's name, this stands for the name in the entry before. */
#define REPEATED_FILE_NAME "\xff"
/* A timestamp that is further than this outside the life of the process is on some other clock. */
#define CLOCK_TOLERANCE_NS NS_PER_SECOND
/* A record that turns up this long after its timestamp was in a buffer, and not merely in a thread that had to wait. */
#define BUFFER_DELAY_NS (100 * NS_PER_MS)
/* What an entry of a hash map takes, with its share of the map's index. */
#define MAP_ENTRY_BYTES 48

#define DAMAGED_RECORD "has a damaged record, so JIT code stays unnamed from there on"
#define TOO_LARGE "is too large, so JIT code stays unnamed from some point on"

enum jitdump_record_type {
	JIT_CODE_LOAD = 0,
	JIT_CODE_MOVE = 1,
	JIT_CODE_DEBUG_INFO = 2,
};

struct jitdump_record {
	uint32_t type;
	uint64_t time_ns;
	/* Of a record that is larger than a piece, this is only the start. */
	struct cursor body;
};

void jitdump_file_deinit(struct jitdump_file *file)
{
	published_file_deinit(&file->published);
	map_free(file->by_code_index);
	map_free(file->lines_by_address);
}

size_t jitdump_file_memory_bytes(const struct jitdump_file *file)
{
	return (arrlenu(file->by_code_index) + arrlenu(file->lines_by_address)) * MAP_ENTRY_BYTES;
}

void jitdump_file_stop(struct jitdump_file *file, const char *reason)
{
	if (!file->has_stopped)
		published_file_set_problem(&file->published, "%s %s", file->published.path, reason);
	file->has_stopped = true;
}

enum record_owner {
	OWNER_OTHER,
	OWNER_UNCERTAIN,
	OWNER_PROCESS,
};

/* A parent and its forked children may all write to one file, and each then has its own code at the same addresses. */
static enum record_owner owner_of(const struct jitdump_file *file, uint32_t pid, uint64_t time_ns)
{
	bool is_of_writer = !pid || pid == file->writer_pid;
	if (!file->is_inherited)
		return is_of_writer || pid == file->inner_pid ? OWNER_PROCESS : OWNER_OTHER;
	if (!is_of_writer)
		return pid == file->inner_pid ? OWNER_PROCESS : OWNER_OTHER;
	const struct published_file *published = &file->published;
	if (published->jit->since_ns)
		return time_ns <= published->jit->since_ns ? OWNER_PROCESS : OWNER_OTHER;
	uint64_t unix_ns = monotonic_to_unix_ns(time_ns);
	if (unix_ns <= published->started_unix_ns)
		return OWNER_PROCESS;
	return unix_ns <= published->started_unix_ns + TICK_SLACK_NS ? OWNER_UNCERTAIN : OWNER_OTHER;
}

static void read_load(struct jitdump_file *file, struct code_history *history, struct jitdump_record *record)
{
	struct cursor *body = &record->body;
	enum record_owner owner = owner_of(file, cursor_fixed(body, 4), record->time_ns);
	/* These are the thread's id, and an address that is normally the same as the next. */
	cursor_bytes(body, 4 + 8);
	uint64_t address = cursor_fixed(body, 8), size_bytes = cursor_fixed(body, 8);
	uint64_t code_index = cursor_fixed(body, 8);
	if (body->failed)
		return jitdump_file_stop(file, DAMAGED_RECORD);
	const char *name = cursor_string(body);
	struct code_entry entry = { record->time_ns, map_get(file->lines_by_address, address) };
	map_remove(file->lines_by_address, address);
	if (owner == OWNER_OTHER)
		return;
	uint32_t number =
		code_history_add(history, address, size_bytes, name && owner == OWNER_PROCESS ? name : "", entry);
	map_put(file->by_code_index, code_index, number);
}

static void read_move(struct jitdump_file *file, struct code_history *history, struct jitdump_record *record)
{
	struct cursor *body = &record->body;
	enum record_owner owner = owner_of(file, cursor_fixed(body, 4), record->time_ns);
	cursor_bytes(body, 4 + 8);
	uint64_t from = cursor_fixed(body, 8), to = cursor_fixed(body, 8), size_bytes = cursor_fixed(body, 8);
	uint64_t code_index = cursor_fixed(body, 8);
	if (body->failed)
		return jitdump_file_stop(file, DAMAGED_RECORD);
	if (owner == OWNER_OTHER)
		return;
	uint32_t moved = owner == OWNER_PROCESS ? map_get(file->by_code_index, code_index) : 0;
	if (moved && history->index.lines[moved - 1].start != from)
		moved = 0;
	AUTO_FREE char *name = copy_string(moved ? name_index_name(&history->index, moved) : "");
	struct code_entry entry = { .time_ns = record->time_ns };
	/* When a collector compacts code, it may report the code that took this place first. */
	uint32_t at_old_place = code_history_find(history, from, record->time_ns);
	if (!moved || at_old_place == moved)
		code_history_add(history, from, size_bytes, "", entry);
	if (moved)
		entry.lines = history->entries[moved - 1].lines;
	uint32_t number = code_history_add(history, to, size_bytes, name, entry);
	map_put(file->by_code_index, code_index, number);
}

static void read_lines(struct jitdump_file *file, struct code_history *history, struct cursor *body)
{
	uint64_t address = cursor_fixed(body, 8), count = cursor_fixed(body, 8);
	struct line_range range = { .first = arrlenu(history->lines) };
	for (; range.count < count; range.count++) {
		uint64_t offset = cursor_fixed(body, 8) - file->line_bias - address;
		uint32_t line = cursor_fixed(body, 4);
		/* This is the column. */
		cursor_bytes(body, 4);
		const char *name = cursor_string(body);
		if (!name)
			break;
		if (strcmp(name, REPEATED_FILE_NAME) == 0)
			name = range.count ? NULL : "";
		code_history_add_line(history, MIN(offset, UINT32_MAX), line, name);
	}
	/* With only the first lines, the last of them would be given to all the code after it. */
	if (body->failed)
		range.count = 0;
	map_put(file->lines_by_address, address, range);
}

/* The others need no handling: code may still run after JIT_CODE_CLOSE, and the unwinder has its own rules. */
static void read_record(struct jitdump_file *file, struct code_history *history, struct jitdump_record *record)
{
	if (record->type == JIT_CODE_LOAD)
		read_load(file, history, record);
	else if (record->type == JIT_CODE_MOVE)
		read_move(file, history, record);
	else if (record->type == JIT_CODE_DEBUG_INFO)
		read_lines(file, history, &record->body);
}

/* Returns false if the record's time is impossible. Only the times of loads and moves matter. */
static bool note_time(struct jitdump_file *file, const struct jitdump_record *record, uint64_t now_ns)
{
	if (record->type != JIT_CODE_LOAD && record->type != JIT_CODE_MOVE)
		return true;
	uint64_t since_ns = file->is_inherited ? 0 : file->published.jit->since_ns;
	/* The counter's conversion is not exact for a record that is very old, and may then give 0. */
	if ((!record->time_ns && !file->clock.is_counter) || record->time_ns > now_ns + CLOCK_TOLERANCE_NS ||
	    record->time_ns + CLOCK_TOLERANCE_NS < since_ns) {
		jitdump_file_stop(file, "has timestamps that are neither on CLOCK_MONOTONIC nor marked as the "
		                        "processor's counter, so its names cannot be used");
		return false;
	}
	file->is_buffered |= record->time_ns + BUFFER_DELAY_NS < file->read_at_ns;
	file->latest_ns = MAX(file->latest_ns, record->time_ns);
	return true;
}

/* Reads the records that start in the piece. Returns whether the file has further whole records. */
static bool read_records(struct jitdump_file *file, struct code_history *history, struct cursor piece,
                         uint64_t file_bytes)
{
	uint64_t now_ns = monotonic_ns(), piece_offset = file->offset;
	bool reaches_end = piece_offset + piece.left == file_bytes;
	while (piece.left >= RECORD_HEADER_BYTES && !file->has_stopped) {
		struct jitdump_record record = { .type = cursor_fixed(&piece, 4) };
		uint32_t size_bytes = cursor_fixed(&piece, 4);
		record.time_ns = jitdump_clock_convert(&file->clock, cursor_fixed(&piece, 8));
		if (size_bytes < RECORD_HEADER_BYTES)
			jitdump_file_stop(file, DAMAGED_RECORD);
		else if (name_index_is_full(&history->index))
			jitdump_file_stop(file, TOO_LARGE);
		if (file->has_stopped || !note_time(file, &record, now_ns) || size_bytes > file_bytes - file->offset)
			return false;
		size_t body_bytes = MIN(size_bytes - RECORD_HEADER_BYTES, piece.left);
		if (body_bytes < size_bytes - RECORD_HEADER_BYTES && file->offset != piece_offset)
			return true;
		record.body = cursor_over(cursor_bytes(&piece, body_bytes), body_bytes);
		read_record(file, history, &record);
		file->offset += size_bytes;
	}
	return !reaches_end && file->offset != piece_offset && !file->has_stopped;
}

/* Any version is accepted, because the header and each record give their own sizes. */
static void read_header(struct jitdump_file *file)
{
	struct cursor header = cursor_over(file->header, sizeof(file->header));
	uint32_t magic = cursor_fixed(&header, 4);
	cursor_bytes(&header, 4);
	file->offset = cursor_fixed(&header, 4);
	/* This is the kind of processor. */
	cursor_bytes(&header, 4);
	file->line_bias = cursor_fixed(&header, 4) == V8_PADDING ? V8_LINE_BIAS : 0;
	file->writer_pid = cursor_fixed(&header, 4);
	/* The header's timestamp is of no use, since CPython takes it from another clock than those of its records. */
	cursor_bytes(&header, 8);
	file->clock.is_counter = false;
	if (magic != JITDUMP_MAGIC || file->offset < JITDUMP_HEADER_BYTES)
		jitdump_file_stop(file, "is not a jitdump file for this processor");
	else if (cursor_fixed(&header, 8) & FLAG_PROCESSOR_COUNTER)
		jitdump_clock_use_counter(&file->clock);
}

/*
 * Returns whether there are records to read. A file that was rewritten may now be that of a process with the same pid
 * in another container, so it is not read again.
 */
static bool check_header(struct jitdump_file *file, uint64_t file_bytes)
{
	uint8_t header[JITDUMP_HEADER_BYTES];
	/* Reading no more than the file's size keeps us out of synthetic files such as /proc/kmsg, whose size is 0. */
	bool has_header =
		file_bytes >= sizeof(header) && pread(file->published.fd, header, sizeof(header), 0) == sizeof(header);
	if (file->offset && (!has_header || memcmp(header, file->header, sizeof(header)) != 0)) {
		jitdump_file_stop(file, "was truncated or rewritten, so JIT code stays unnamed from then on");
	} else if (!file->offset && has_header) {
		memcpy(file->header, header, sizeof(header));
		read_header(file);
	}
	return has_header && !file->has_stopped && file->offset < file_bytes;
}

static bool open_file(struct jitdump_file *file)
{
	struct published_file *published = &file->published;
	if (published->fd >= 0 ||
	    (published->opened_at_ns && monotonic_ns() - published->opened_at_ns < REOPEN_PAUSE_NS))
		return published->fd >= 0;
	struct stat status;
	published->fd = published_file_open(published, &status);
	if (published->fd >= 0)
		free(TAKE(published->problem));
	else if (!published->problem)
		published_file_set_problem(published, "%s was deleted, or lies outside the process's root directory",
		                           published->path);
	return published->fd >= 0;
}

static bool read_piece(struct jitdump_file *file, struct code_history *history, uint64_t file_bytes)
{
	if (file_bytes == file->offset || !check_header(file, file_bytes))
		return false;
	size_t wanted = MIN(file_bytes - file->offset, PUBLISHED_PIECE_BYTES);
	AUTO_FREE uint8_t *piece = reallocate(NULL, wanted);
	ssize_t count = pread(file->published.fd, piece, wanted, (off_t)file->offset);
	if (count != (ssize_t)wanted)
		return false;
	jitdump_clock_refresh(&file->clock);
	uint64_t offset = file->offset;
	bool has_more = read_records(file, history, cursor_over(piece, wanted), file_bytes);
	file->total_bytes += MIN(file->offset - offset, wanted);
	if (file->total_bytes >= PUBLISHED_LIMIT_BYTES)
		jitdump_file_stop(file, TOO_LARGE);
	return has_more;
}

bool jitdump_file_read(struct jitdump_file *file, struct code_history *history)
{
	uint64_t now_ns = monotonic_ns();
	struct stat status;
	if (!file->has_stopped && open_file(file) && fstat(file->published.fd, &status) == 0) {
		if (read_piece(file, history, status.st_size))
			return true;
		file->is_half_written = !file->offset || file->offset != (uint64_t)status.st_size;
		file->is_buffered |= file->is_half_written;
		if (!file->is_half_written && !file->has_stopped)
			file->complete_ns = now_ns;
	}
	file->read_at_ns = now_ns;
	return false;
}
