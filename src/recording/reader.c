#include "recording/reader.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/units.h"
#include "model/distinct_names.h"
#include "recording/clock_alignment.h"
#include "recording/contents.h"
#include "recording/definitions.h"

/* Only this many files stay open. The others are reopened for each read. */
#define OPEN_FILE_LIMIT 64
#define SESSION_LIMIT_BYTES (64u << 10)

/* The definitions of any recording may unpack to this size, in addition to what EXPANSION_LIMIT allows. */
#define EXPANSION_ALLOWANCE_BYTES (16u << 20)

/*
 * spperf 0.1 did not pad its definitions, and the stacks of a deep recursion compress to almost nothing, so its files
 * can exceed EXPANSION_LIMIT. But each such stack came with an event, which takes at least one byte of the file. So
 * each stored byte of events allows another STACK_LIMIT_BYTES, which is enough for the deepest stack. Beyond
 * STACK_ALLOWANCE_BYTES in total, the user must say that the file is trusted.
 */
#define STACK_LIMIT_BYTES (CATALOG_DEPTH_LIMIT * 4)
#define STACK_ALLOWANCE_BYTES (UINT64_C(256) << 20)

bool path_holds_recording(const char *path)
{
	struct stat status;
	AUTO_CLOSE int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	char start[sizeof(struct file_header)];
	return fd >= 0 && read(fd, start, sizeof(start)) == sizeof(start) &&
	       memcmp(start, FILE_MAGIC, strlen(FILE_MAGIC)) == 0;
}

static int compare_identities(const struct chunk_header *left, const struct chunk_header *right)
{
	int order = COMPARE(left->segment, right->segment) ?: COMPARE(left->type, right->type);
	return order ?: COMPARE(left->sequence, right->sequence);
}

static int compare_chunks(const void *left_pointer, const void *right_pointer)
{
	const struct chunk *left = left_pointer, *right = right_pointer;
	return compare_identities(&left->header, &right->header) ?: compare_chunk_positions(left, right);
}

/*
 * Chunks can be duplicated, because overlapping dumps of a flight recorder share segments, and a user may name a file
 * twice.
 */
static void sort_and_drop_duplicates(ARRAY(struct chunk) chunks)
{
	if (!chunks)
		return;
	ARRAY_SORT(chunks, compare_chunks);
	size_t kept = 0;
	FOR_EACH(chunk, chunks) {
		if (!kept || compare_identities(&chunks[kept - 1].header, &chunk->header) != 0)
			chunks[kept++] = *chunk;
	}
	ARRAY_TRUNCATE(chunks, kept);
}

static bool read_summary(struct recording *recording, const struct chunk *chunk, struct segment_summary *summary)
{
	if (chunk->header.type != CHUNK_SESSION || chunk->header.plain_bytes > SESSION_LIMIT_BYTES)
		return false;
	AUTO_FREE uint8_t *plain = unpack_chunk(&recording->unpacker, chunk);
	return plain && parse_summary(cursor_over(plain, chunk->header.plain_bytes), summary);
}

/*
 * Finds an input's chunks, and warns of any damage. Clears `*ended_cleanly` unless the input's last chunk says that the
 * recorder finished the file.
 */
static struct error *scan_input(struct recording *recording, struct input *input, bool *ended_cleanly)
{
	ptrdiff_t first = arrlen(recording->chunks);
	TRY(input_scan(input, recording->progress, &recording->chunks));
	ptrdiff_t last = arrlen(recording->chunks) - 1;
	while (last >= first && recording->chunks[last].header.type >= CHUNK_SEGMENT_TYPE_END)
		last--;
	struct segment_summary summary;
	bool is_finished = !input->is_truncated && last >= first &&
	                   read_summary(recording, &recording->chunks[last], &summary) && summary.session.ended_cleanly;
	*ended_cleanly &= is_finished;

	if (input->damaged_bytes)
		recording_warn(recording, "%s is damaged: %s of it cannot be read, and the rest is used", input->name,
		               format_size(input->damaged_bytes).text);
	if (input->is_truncated)
		recording_warn(recording,
		               "%s is truncated (an incomplete copy, a full disk or a killed recorder): what is intact "
		               "is used",
		               input->name);
	else if (!is_finished && !input->damaged_bytes)
		recording_warn(recording,
		               "%s did not end cleanly (its recorder was killed or is still running, or it was "
		               "truncated): its end may be missing",
		               input->name);
	return NULL;
}

static void find_segments(struct recording *recording)
{
	ARRAY(const struct chunk) chunks = recording->chunks;
	for (size_t first = 0, end = 0; first < arrlenu(chunks); first = end) {
		while (end < arrlenu(chunks) && chunks[end].header.segment == chunks[first].header.segment)
			end++;
		struct recorded_segment segment = { .chunks = chunks + first, .chunk_count = end - first };
		size_t latest = end;
		while (latest > first && !read_summary(recording, &chunks[latest - 1], &segment.summary))
			latest--;
		if (latest > first)
			arrput(recording->segments, segment);
		else
			recording_warn(recording, "%s is damaged: a segment has lost its metadata, and is left out",
			               chunks[first].input->name);
	}
}

/* Rejects a small file whose definitions would unpack to a huge size. The check reads only the chunks' headers. */
static struct error *check_expansion(const struct recording *recording)
{
	uint64_t plain_bytes = 0, event_bytes = 0;
	const struct chunk *largest = recording->chunks;
	FOR_EACH(chunk, recording->chunks) {
		event_bytes += chunk->header.type == CHUNK_EVENTS ? chunk->header.stored_bytes : 0;
		if (chunk->header.type != CHUNK_DEFINITIONS)
			continue;
		plain_bytes += chunk->header.plain_bytes;
		if (largest->header.type != CHUNK_DEFINITIONS ||
		    chunk->header.plain_bytes > largest->header.plain_bytes)
			largest = chunk;
	}
	uint64_t usual_bytes = EXPANSION_ALLOWANCE_BYTES + EXPANSION_LIMIT * recording_size_bytes(recording);
	if (plain_bytes > usual_bytes + event_bytes * STACK_LIMIT_BYTES)
		return error_new("%s is corrupt: its symbols and stacks unpack to more than its events can account for",
		                 largest->input->name);
	if (plain_bytes > usual_bytes + STACK_ALLOWANCE_BYTES && !*(getenv("SPPERF_TRUST_RECORDINGS") ?: ""))
		return error_new(
			"%s unpacks to %s of stacks, and would take about %s of memory (if you trust the file, "
			"set SPPERF_TRUST_RECORDINGS=1)",
			largest->input->name, format_size(plain_bytes).text, format_size(6 * plain_bytes).text);
	return NULL;
}

/* Calls `parse` for each of a segment's chunks of definitions. Returns false if any of them is malformed or missing. */
static bool read_definitions(struct recording *recording, const struct recorded_segment *segment,
                             struct definitions *definitions,
                             bool (*parse)(struct definitions *definitions, struct cursor chunk))
{
	uint64_t expected = segment->summary.definition_chunks, intact = 0;
	for (const struct chunk *chunk = segment->chunks; chunk < segment->chunks + segment->chunk_count; chunk++) {
		if (chunk->header.type != CHUNK_DEFINITIONS)
			continue;
		AUTO_FREE uint8_t *plain = unpack_chunk(&recording->unpacker, chunk);
		intact += plain && parse(definitions, cursor_over(plain, chunk->header.plain_bytes));
		expected = MAX(expected, (uint64_t)chunk->header.sequence + 1);
	}
	return intact == expected;
}

static void find_first_moved_stack(struct recorded_segment *segment)
{
	stack_id id = 0;
	while (id < arrlenu(segment->stacks) && segment->stacks[id] == id)
		id++;
	segment->first_moved_stack = id;
}

static void load_definitions(struct recording *recording, struct recorded_segment *segment, uint64_t *spare_ids)
{
	struct definitions definitions = { .catalog = recording->catalog,
		                           .spare_ids = spare_ids,
		                           .notices = &recording->notices };
	bool is_whole = read_definitions(recording, segment, &definitions, definitions_parse);
	definitions_import(&definitions, segment->start_time_offset);
	is_whole &= read_definitions(recording, segment, &definitions, definitions_import_stacks);
	segment->threads = TAKE(definitions.ids[TABLE_THREADS]);
	segment->stacks = TAKE(definitions.ids[TABLE_STACKS]);
	find_first_moved_stack(segment);
	segment->sites = TAKE(definitions.ids[TABLE_SITES]);
	definitions_deinit(&definitions);
	if (is_whole)
		return;

	string_id lost = catalog_add_string(recording->catalog, "[lost]");
	segment->lost_thread = catalog_add_thread(recording->catalog, (struct thread){ .start_time = 1, .name = lost });
	segment->lost_site = catalog_add_site(recording->catalog, (struct site){ .name = lost });
	recording_warn(recording,
	               "%s has lost names: some stacks show as [truncated], some threads and spans as [lost], and the "
	               "spans of such threads are left out",
	               segment->chunks->input->name);
}

/*
 * Appends a segment's chunks of events to `recording->event_chunks`. `*epoch` is the current epoch, which is
 * incremented wherever events are missing: before the segment, between its chunks or after its last chunk.
 */
static void list_event_chunks(struct recording *recording, const struct recorded_segment *segment, uint32_t *epoch)
{
	*epoch += !segment->continues_previous;
	uint32_t first_epoch = *epoch;
	uint64_t next_sequence = 0;
	for (const struct chunk *chunk = segment->chunks; chunk < segment->chunks + segment->chunk_count; chunk++) {
		if (chunk->header.type != CHUNK_EVENTS)
			continue;
		*epoch += chunk->header.sequence != next_sequence;
		next_sequence = (uint64_t)chunk->header.sequence + 1;
		struct event_chunk event_chunk = { chunk, segment, chunk->header.earliest_ns + segment->shift_ns,
			                           (uint32_t)arrlen(recording->event_chunks), *epoch };
		arrput(recording->event_chunks, event_chunk);
	}
	*epoch += next_sequence < segment->summary.event_chunks;
	if (*epoch != first_epoch)
		recording_warn(
			recording,
			"%s has lost events: totals are too low, and no span is paired across the missing events",
			segment->chunks->input->name);
}

static void load_dump_causes(struct recording *recording, const struct recorded_segment *segment)
{
	for (const struct chunk *chunk = segment->chunks; chunk < segment->chunks + segment->chunk_count; chunk++) {
		if (chunk->header.type != CHUNK_DUMP_CAUSE || chunk->header.plain_bytes > SESSION_LIMIT_BYTES)
			continue;
		AUTO_FREE uint8_t *plain = unpack_chunk(&recording->unpacker, chunk);
		struct dump_cause cause;
		if (!plain || !parse_dump_cause(cursor_over(plain, chunk->header.plain_bytes), &cause))
			continue;
		/* A span that began before its run's first segment can get a negative time here, which becomes 0. */
		uint64_t length_ns = cause.span.end_ns - cause.span.start_ns;
		cause.span.start_ns = (uint64_t)MAX((int64_t)(cause.span.start_ns + segment->shift_ns), 0);
		cause.span.end_ns = cause.span.start_ns + length_ns;
		arrput(recording->dump_causes, cause);
	}
}

static int compare_event_chunks(const void *left_pointer, const void *right_pointer)
{
	const struct event_chunk *left = left_pointer, *right = right_pointer;
	return COMPARE(left->earliest_ns, right->earliest_ns) ?: COMPARE(left->order, right->order);
}

static struct error *load(struct recording *recording, bool ended_cleanly, size_t catalog_limit_bytes)
{
	sort_and_drop_duplicates(recording->chunks);
	TRY(check_expansion(recording));
	find_segments(recording);
	if (!recording->segments)
		return error_new(
			"%s holds no intact data: it is damaged, or is truncated near its start (record again)",
			recording->inputs->name);
	TRY(align_segment_clocks(recording));
	recording->session.ended_cleanly = ended_cleanly;

	recording->catalog = catalog_create();
	uint64_t spare_ids = EXPANSION_ALLOWANCE_BYTES / EXPANSION_LIMIT + 4 * recording_size_bytes(recording);
	uint32_t epoch = 0;
	FOR_EACH(segment, recording->segments) {
		load_definitions(recording, segment, &spare_ids);
		if (segment > recording->segments && catalog_memory_bytes(recording->catalog) > catalog_limit_bytes) {
			errno = EFBIG;
			return error_from_errno("cannot read all of %s at once", recording->inputs->name);
		}
		list_event_chunks(recording, segment, &epoch);
		load_dump_causes(recording, segment);
		report_progress(recording->progress, (size_t)(segment + 1 - recording->segments),
		                arrlenu(recording->segments));
	}
	distinct_names_assign(recording->catalog);
	ARRAY_SORT(recording->event_chunks, compare_event_chunks);
	return NULL;
}

/* Chunks point into `inputs`, so that array is allocated at its full size and never moves. */
static struct recording *recording_create(size_t input_count)
{
	struct recording *recording = NEW(struct recording);
	arrsetcap(recording->inputs, input_count);
	return recording;
}

struct error *recording_open(const char *const *paths, size_t path_count, struct recording **out)
{
	return recording_open_with_progress(paths, path_count, NULL, NULL, out);
}

struct error *recording_open_with_progress(const char *const *paths, size_t path_count,
                                           void (*report)(void *context, double share), void *context,
                                           struct recording **out)
{
	if (!path_count)
		return error_usage("no recording is named");
	AUTO(recording_free) struct recording *recording = recording_create(path_count);
	recording_set_progress(recording, report, context);
	bool ended_cleanly = true;
	for (size_t i = 0; i < path_count; i++) {
		struct input *input = arraddnptr(recording->inputs, 1);
		TRY(input_open(input, paths[i]));
		TRY(scan_input(recording, input, &ended_cleanly));
		if (i >= OPEN_FILE_LIMIT)
			input_release_fd(input);
	}
	TRY(load(recording, ended_cleanly, SIZE_MAX));
	*out = TAKE(recording);
	return NULL;
}

struct error *recording_open_fd(const char *name, int fd, void (*report)(void *context, double share), void *context,
                                struct recording **out)
{
	AUTO(recording_free) struct recording *recording = recording_create(1);
	recording_set_progress(recording, report, context);
	struct input *input = arraddnptr(recording->inputs, 1);
	*input = (struct input){ .name = copy_string(name), .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0) };
	struct stat status;
	if (input->fd < 0 || fstat(input->fd, &status) != 0)
		return error_from_errno("cannot read %s", name);
	input->size_bytes = (uint64_t)status.st_size;
	bool ended_cleanly = true;
	TRY(scan_input(recording, input, &ended_cleanly));
	TRY(load(recording, ended_cleanly, SIZE_MAX));
	*out = TAKE(recording);
	return NULL;
}

struct error *recording_open_bytes(const char *name, const void *bytes, size_t size_bytes, struct recording **out)
{
	return recording_open_bytes_within(name, bytes, size_bytes, SIZE_MAX, out);
}

struct error *recording_open_bytes_within(const char *name, const void *bytes, size_t size_bytes,
                                          size_t catalog_limit_bytes, struct recording **out)
{
	AUTO(recording_free) struct recording *recording = recording_create(1);
	bool ended_cleanly = true;
	struct input *input = arraddnptr(recording->inputs, 1);
	input_init_bytes(input, name, bytes, size_bytes);
	TRY(scan_input(recording, input, &ended_cleanly));
	TRY(load(recording, ended_cleanly, catalog_limit_bytes));
	*out = TAKE(recording);
	return NULL;
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;
	FOR_EACH(input, recording->inputs)
		input_deinit(input);
	FOR_EACH(segment, recording->segments) {
		arrfree(segment->threads);
		arrfree(segment->stacks);
		arrfree(segment->sites);
	}
	arrfree(recording->inputs);
	arrfree(recording->chunks);
	arrfree(recording->segments);
	arrfree(recording->event_chunks);
	arrfree(recording->clock_anchors);
	arrfree(recording->dump_causes);
	notices_clear(&recording->notices);
	notices_clear(&recording->warnings);
	catalog_free(recording->catalog);
	unpacker_deinit(&recording->unpacker);
	free(recording);
}

struct catalog *recording_catalog(const struct recording *recording)
{
	return recording->catalog;
}

void recording_replace_stacks(struct recording *recording, const stack_id *replacements)
{
	FOR_EACH(segment, recording->segments) {
		FOR_EACH(stack, segment->stacks)
			*stack = replacements[*stack];
		find_first_moved_stack(segment);
	}
}

const struct session *recording_session(const struct recording *recording)
{
	return &recording->session;
}

uint64_t recording_unix_ns(const struct recording *recording, uint64_t time_ns)
{
	const struct clock_anchor *anchors = recording->clock_anchors;
	size_t low = 0;
	for (size_t high = arrlenu(recording->clock_anchors); high - low > 1;) {
		size_t middle = low + (high - low) / 2;
		if (anchors[middle].time_ns <= time_ns)
			low = middle;
		else
			high = middle;
	}
	return anchors[low].unix_ns + (time_ns - anchors[low].time_ns);
}

uint32_t recording_format_version(const struct recording *recording)
{
	uint32_t version = 0;
	FOR_EACH(input, recording->inputs)
		version = MAX(version, input->version);
	return version;
}

uint64_t recording_size_bytes(const struct recording *recording)
{
	uint64_t size_bytes = 0;
	FOR_EACH(input, recording->inputs)
		size_bytes += input->size_bytes;
	return size_bytes;
}

ARRAY(const struct dump_cause) recording_dump_causes(const struct recording *recording)
{
	return recording->dump_causes;
}

ARRAY(char *const) recording_notices(const struct recording *recording)
{
	return recording->notices.lines;
}

ARRAY(char *const) recording_warnings(const struct recording *recording)
{
	return recording->warnings.lines;
}

void recording_set_progress(struct recording *recording, void (*report)(void *context, double share), void *context)
{
	recording->progress = (struct progress_hook){ report, context };
}
