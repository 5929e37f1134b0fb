#include "recording/input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/array.h"
#include "base/cleanup.h"

#define BLOCK_BYTES 16384

/* A file that lacks the magic number is taken for a damaged recording only if a chunk begins within this many bytes. */
#define HEADLESS_SEARCH_BYTES (1u << 20)

#define SIGNATURE(bytes) bytes, sizeof(bytes) - 1

/* Kinds of file that people mistake for a recording. */
static const struct {
	const char *start;
	size_t length;
	const char *what;
	const char *remedy;
} other_formats[] = {
	{ SIGNATURE("PERFILE2"), "a perf.data file", "read it with `perf report`, or record with `spperf record`" },
	{ SIGNATURE("{"), "JSON, such as an export",
	  "open an export in its viewer, and give spperf the file that `spperf record` wrote" },
	{ SIGNATURE("<"), "HTML or SVG", "open it in a browser, and give spperf the file that `spperf record` wrote" },
	{ SIGNATURE("\177ELF"), "a program", "to record it, use `spperf record -- PROGRAM`" },
	{ SIGNATURE("\x1f\x8b"), "a gzip file", "if it holds a recording, unpack it with gunzip" },
	{ SIGNATURE("\x28\xb5\x2f\xfd"), "a zstd file", "if it holds a recording, unpack it with unzstd" },
	{ SIGNATURE("\3757zXZ"), "an xz file", "if it holds a recording, unpack it with unxz" },
	{ SIGNATURE("PK\3\4"), "a zip archive", "if it holds a recording, unpack it with unzip" },
};

static bool starts_with(const void *bytes, size_t size_bytes, const char *start, size_t length)
{
	return size_bytes >= length && memcmp(bytes, start, length) == 0;
}

/* A recording is read several times, so input that cannot be read twice is copied to an unnamed temporary file. */
static struct error *copy_stream(struct input *input)
{
	AUTO(fclose) FILE *source = fdopen(input->fd, "rb");
	if (!source)
		return error_from_errno("cannot read %s", input->name);
	input->fd = -1;
	AUTO(fclose) FILE *copy = tmpfile();
	if (!copy)
		return error_from_errno("cannot make a temporary copy of %s", input->name);

	char block[BLOCK_BYTES];
	for (size_t size_bytes; (size_bytes = fread(block, 1, sizeof(block), source));) {
		bool is_other_format = !input->size_bytes && !memmem(block, size_bytes, SIGNATURE(CHUNK_MAGIC));
		input->size_bytes += fwrite(block, 1, size_bytes, copy);
		/* Input that is not a recording may never end, and its first block is enough to say what it is. */
		if (is_other_format || ferror(copy))
			break;
	}
	if (ferror(source))
		return error_from_errno("cannot read %s", input->name);
	if (fflush(copy) != 0 || ferror(copy) || (input->fd = fcntl(fileno(copy), F_DUPFD_CLOEXEC, 0)) < 0)
		return error_from_errno("cannot make a temporary copy of %s", input->name);
	input->is_copy = true;
	return NULL;
}

static struct error *explain_open_failure(const char *path)
{
	struct error *error = error_from_errno("cannot open %s", path);
	if (error_errno(error) == ENOENT)
		return error_remedy(error, "name a recording, or make one with `spperf record`");
	if (error_errno(error) == EACCES)
		return error_remedy(error, "a recording is private to the user who made it");
	return error;
}

struct error *input_open(struct input *input, const char *path)
{
	bool is_stdin = strcmp(path, "-") == 0;
	*input = (struct input){ .name = copy_string(is_stdin ? "standard input" : path) };
	input->fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat status;
	if (input->fd < 0 || fstat(input->fd, &status) != 0)
		return explain_open_failure(input->name);
	if (S_ISDIR(status.st_mode))
		return error_new("%s is a directory, not a recording (name the recordings in it)", input->name);
	if (isatty(input->fd))
		return error_new("%s is a terminal, not a recording (name a file, or pipe one in)", input->name);
	if (is_stdin || !S_ISREG(status.st_mode))
		return copy_stream(input);
	input->size_bytes = (uint64_t)status.st_size;
	return NULL;
}

void input_init_bytes(struct input *input, const char *name, const void *bytes, size_t size_bytes)
{
	*input = (struct input){ .name = copy_string(name), .bytes = bytes, .fd = -1, .size_bytes = size_bytes };
}

void input_deinit(struct input *input)
{
	cleanup_fd(&input->fd);
	free(input->name);
}

void input_release_fd(struct input *input)
{
	if (!input->is_copy)
		cleanup_fd(&input->fd);
}

/*
 * Returns the number of bytes read. Callers treat bytes that cannot be read as damage. The file is not mapped into
 * memory, because a mapped file that shrinks causes SIGBUS.
 */
static size_t input_read(const struct input *input, uint64_t offset, void *buffer, size_t size_bytes)
{
	if (offset >= input->size_bytes || !size_bytes)
		return 0;
	size_bytes = MIN(size_bytes, input->size_bytes - offset);
	if (input->bytes) {
		memcpy(buffer, input->bytes + offset, size_bytes);
		return size_bytes;
	}
	AUTO_CLOSE int reopened = input->fd < 0 ? open(input->name, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	ssize_t got = TEMP_FAILURE_RETRY(pread(MAX(input->fd, reopened), buffer, size_bytes, (off_t)offset));
	return got < 0 ? 0 : (size_t)got;
}

/*
 * Reads a chunk's compressed content into `*stored`. Returns false unless all of it is read and its checksum matches.
 */
static bool read_stored(const struct chunk *chunk, ARRAY(uint8_t) *stored)
{
	size_t size_bytes = chunk->header.stored_bytes;
	arrsetlen(*stored, size_bytes);
	return input_read(chunk->input, chunk->offset + sizeof(chunk->header), *stored, size_bytes) == size_bytes &&
	       checksum(*stored, size_bytes) == chunk->header.stored_crc;
}

/* Returns the offset of the first valid chunk header from `offset` on, or `limit` if none begins before `limit`. */
static uint64_t find_chunk(const struct input *input, uint64_t offset, uint64_t limit)
{
	struct chunk_header header;
	uint8_t block[BLOCK_BYTES + sizeof(header)];
	for (; offset < limit; offset += BLOCK_BYTES) {
		size_t size_bytes = input_read(input, offset, block, sizeof(block));
		for (size_t at = 0; at + sizeof(header) <= size_bytes; at++) {
			if (block[at] != (uint8_t)CHUNK_MAGIC[0])
				continue;
			memcpy(&header, block + at, sizeof(header));
			if (chunk_header_is_valid(&header))
				return MIN(offset + at, limit);
		}
	}
	return limit;
}

static struct error *check_kind(const struct input *input)
{
	if (!input->size_bytes)
		return error_new("%s is empty, not a recording (make one with `spperf record`)", input->name);
	char start[sizeof(struct file_header)];
	size_t size_bytes = input_read(input, 0, start, sizeof(start));
	if (!size_bytes)
		return error_from_errno("cannot read %s", input->name);
	if (memcmp(start, FILE_MAGIC, MIN(size_bytes, strlen(FILE_MAGIC))) == 0)
		return NULL;
	uint64_t limit = MIN(input->size_bytes, HEADLESS_SEARCH_BYTES);
	if (find_chunk(input, 0, limit) < limit)
		return NULL;

	for (size_t i = 0; i < COUNT_OF(other_formats); i++) {
		if (starts_with(start, size_bytes, other_formats[i].start, other_formats[i].length))
			return error_new("%s is %s, not an spperf recording (%s)", input->name, other_formats[i].what,
			                 other_formats[i].remedy);
	}
	return error_new("%s is not an spperf recording (make one with `spperf record`)", input->name);
}

/* Advances `*offset` past a file header, if there is one. Files joined with `cat` also have headers between chunks. */
static struct error *skip_file_header(struct input *input, uint64_t *offset)
{
	struct file_header header;
	if (input_read(input, *offset, &header, sizeof(header)) < sizeof(header) ||
	    memcmp(header.magic, FILE_MAGIC, sizeof(header.magic)) != 0 || !header.version)
		return NULL;
	if (header.version > FORMAT_VERSION)
		return error_new(
			"%s has format version %u, newer than the version %u that this spperf reads (upgrade spperf)",
			input->name, header.version, FORMAT_VERSION);
	*offset += sizeof(header);
	return NULL;
}

struct error *input_scan(struct input *input, struct progress_hook progress, ARRAY(struct chunk) *chunks)
{
	TRY(check_kind(input));
	input->version = FORMAT_VERSION;
	AUTO_ARRAY(uint8_t) stored = NULL;
	uint64_t wasted_bytes = 0;
	for (uint64_t offset = 0; offset < input->size_bytes;) {
		struct chunk chunk = { .input = input, .offset = offset };
		bool has_header =
			input_read(input, offset, &chunk.header, sizeof(chunk.header)) == sizeof(chunk.header);
		bool is_valid = has_header && chunk_header_is_valid(&chunk.header);
		uint64_t end = offset + sizeof(chunk.header) + (is_valid ? chunk.header.stored_bytes : 0);
		if (is_valid && read_stored(&chunk, &stored)) {
			arrput(*chunks, chunk);
			offset = end;
			report_progress(progress, offset, input->size_bytes);
			continue;
		}
		TRY(skip_file_header(input, &offset));
		if (offset > chunk.offset)
			continue;

		/*
		 * If bytes are missing from a broken chunk, the next chunk begins inside it, so the search starts
		 * there. The total of such searches is bounded, or a forged file could take quadratic time.
		 */
		wasted_bytes += end - offset;
		bool look_inside = wasted_bytes < 4 * input->size_bytes + CHUNK_LIMIT_BYTES;
		uint64_t next = find_chunk(input, look_inside ? offset + 1 : end, input->size_bytes);
		if (next == input->size_bytes && end > input->size_bytes)
			input->is_truncated = true;
		else
			input->damaged_bytes += next - offset;
		offset = next;
	}
	return NULL;
}

int compare_chunk_positions(const struct chunk *left, const struct chunk *right)
{
	return COMPARE(left->input, right->input) ?: COMPARE(left->offset, right->offset);
}

void unpacker_deinit(struct unpacker *unpacker)
{
	ZSTD_freeDCtx(unpacker->zstd);
	arrfree(unpacker->stored);
}

uint8_t *unpack_chunk(struct unpacker *unpacker, const struct chunk *chunk)
{
	if (!unpacker->zstd)
		unpacker->zstd = memory_or_exit(ZSTD_createDCtx());
	if (!read_stored(chunk, &unpacker->stored))
		return NULL;
	AUTO_FREE uint8_t *plain = reallocate(NULL, chunk->header.plain_bytes + 1);
	size_t size_bytes = ZSTD_decompressDCtx(unpacker->zstd, plain, chunk->header.plain_bytes, unpacker->stored,
	                                        chunk->header.stored_bytes);
	return size_bytes == chunk->header.plain_bytes ? TAKE(plain) : NULL;
}
