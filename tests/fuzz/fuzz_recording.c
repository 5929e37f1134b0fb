/*
 * Fuzzes the reader and the commands that read recordings. An input is a recording whose chunks are neither compressed
 * nor checksummed, as make_recording_seeds.c writes it. The input is compressed and checksummed here, so that mutations
 * reach the parsers. An input that begins like a real file is read unchanged.
 */
#include <sys/mman.h>

#include "base/array.h"
#include "base/text.h"
#include "cli/command_table.h"
#include "recording/layout.h"
#include "recording/reader.h"
#include "recording/writer.h"
#include "tests/fuzz/fuzz.h"

static ARRAY(uint8_t) pack(struct cursor input)
{
	ARRAY(uint8_t) bytes = NULL;
	if (input.left && input.at[0] == (uint8_t)FILE_MAGIC[0]) {
		put_bytes(&bytes, input.at, input.left);
		return bytes;
	}
	recording_put_header(&bytes);
	while (input.left) {
		struct chunk_header header = { .type = (uint32_t)cursor_varint(&input) };
		header.segment = cursor_varint(&input);
		header.sequence = (uint32_t)cursor_varint(&input);
		header.earliest_ns = cursor_varint(&input);
		header.latest_ns = cursor_varint(&input);
		uint64_t size_bytes = cursor_varint(&input);
		size_bytes = MIN(size_bytes, input.left);
		put_chunk(&bytes, header, cursor_bytes(&input, size_bytes), size_bytes);
	}
	return bytes;
}

static void check_event(const struct recording *recording, const struct event *event)
{
	const struct catalog *catalog = recording_catalog(recording);
	FUZZ_CHECK(event->kind && event->kind < EVENT_KIND_END && event->wait_kind < WAIT_KIND_END);
	FUZZ_CHECK(event->thread && event->thread < catalog_count(catalog, TABLE_THREADS));
	FUZZ_CHECK(event->peer < catalog_count(catalog, TABLE_THREADS));
	FUZZ_CHECK(event->site < catalog_count(catalog, TABLE_SITES));
	FUZZ_CHECK(event->stack < catalog_count(catalog, TABLE_STACKS));
	FUZZ_CHECK(event->kind != EVENT_SAMPLE || event->source < recording_session(recording)->source_count);
	FUZZ_CHECK(!event->text ||
	           (strlen(event->text) == event->text_length && text_is_printable(event->text, event->text_length)));
}

static void check_recording(struct recording *recording)
{
	const struct catalog *catalog = recording_catalog(recording);
	for (location_id id = 1; id < catalog_count(catalog, TABLE_LOCATIONS); id++)
		FUZZ_CHECK(*catalog_frame_name(catalog, catalog_location(catalog, id)->frame));
	for (stack_id id = 1; id < catalog_count(catalog, TABLE_STACKS); id++)
		FUZZ_CHECK(catalog_stack(catalog, id)->location &&
		           catalog_stack(catalog, id)->depth <= CATALOG_DEPTH_LIMIT);

	uint64_t time_ns = recording_session(recording)->start_ns;
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	for (const struct event *event; (event = event_stream_next(stream)); time_ns = event->time_ns) {
		FUZZ_CHECK(event->time_ns >= time_ns && event->time_ns <= recording_session(recording)->end_ns);
		check_event(recording, event);
	}
}

/* Runs one of the commands on the file, to test the code that relies on the reader's guarantees too. */
static void run_some_command(ARRAY(const uint8_t) file, size_t choice)
{
	static const char *const lines[] = {
		"info",
		"info --json",
		"report --tree",
		"report --by line --profile wall",
		"report --profile lock --json",
		"report --profile critical-path --tree",
		"report --profile critical-path --span site --by thread",
		"report --span site --all-threads --by process",
		"report --profile live --to 30ns",
		"spans --tree",
		"spans --json --from 5ns",
		"explain",
		"explain --span site --json",
		"explain --span site --pick slowest",
		"diff FILE",
		"export -f speedscope",
		"export -f speedscope --span frame --pick slowest",
		"export -f speedscope --span site --profile critical-path",
		"export -f chrome",
		"export -f chrome --profile critical-path",
		"export -f folded --span site --profile wall",
		"export -f pprof --profile off-cpu",
		"export -f svg",
		"export -f html",
	};
	AUTO_CLOSE int fd = memfd_create("recording", MFD_CLOEXEC);
	FUZZ_CHECK(write(fd, file, arrlenu(file)) == arrlen(file));
	AUTO_FREE char *path = format_string("/proc/self/fd/%d", fd);
	AUTO_FREE char *line = format_string("%s FILE -o /dev/null", lines[choice % COUNT_OF(lines)]);
	AUTO_ARRAY(char *) words = NULL;
	for (char *rest = line, *word; (word = strsep(&rest, " "));)
		arrput(words, strcmp(word, "FILE") == 0 ? path : word);
	arrput(words, NULL);

	struct invocation invocation;
	FUZZ_CHECK(!invocation_parse(&invocation, command_find(words[0]), words));
	/*
	 * Only the `stderr` stream is redirected. The sanitizers write to descriptor 2, so their reports still appear.
	 */
	AUTO(fclose) FILE *nowhere = fopen("/dev/null", "we");
	FILE *notices = stderr;
	stderr = nowhere;
	error_free(invocation.command->run(&invocation));
	stderr = notices;
	invocation_deinit(&invocation);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes)
{
	AUTO_ARRAY(uint8_t) file = pack(cursor_over(bytes, size_bytes));
	AUTO(recording_free) struct recording *recording = NULL;
	error_free(recording_open_bytes("input", file, arrlenu(file), &recording));
	if (recording) {
		check_recording(recording);
		run_some_command(file, checksum(bytes, size_bytes));
	}
	return 0;
}
