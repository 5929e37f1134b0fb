#include "tests/support/transcript.h"

#include <inttypes.h>

#include "tests/support/process.h"

void transcribe_event(FILE *stream, const struct catalog *catalog, const struct event *event)
{
	if (event->kind < EVENT_SPAN_BEGIN || event->kind > EVENT_SPAN_GAP)
		return;
	const char *name = catalog_string(catalog, catalog_site(catalog, event->site)->name);
	if (ftell(stream) > 0)
		fputc(' ', stream);
	switch (event->kind) {
	case EVENT_SPAN_BEGIN:
		fprintf(stream, event->text ? "%s[%.*s]{" : "%s%.*s{", name, (int)event->text_length,
		        event->text ?: "");
		break;
	case EVENT_SPAN_END:
		fputc('}', stream);
		break;
	case EVENT_ASYNC_BEGIN:
		fprintf(stream, "%s#%" PRIu64 "{", name, event->id);
		break;
	case EVENT_ASYNC_END:
	case EVENT_ASYNC_RESUME:
	case EVENT_ASYNC_SUSPEND:
		fprintf(stream, "%c#%" PRIu64, "}+-"[event->kind - EVENT_ASYNC_END], event -> id);
		break;
	case EVENT_COUNTER:
		fprintf(stream, "%s=%g", name, event->value);
		break;
	case EVENT_MARK:
	case EVENT_FRAME:
		fprintf(stream, "%c%s", event->kind == EVENT_MARK ? '!' : '|', name);
		break;
	default:
		fputs("GAP", stream);
	}
}

struct recording *open_for_test(const char *path)
{
	struct recording *recording;
	assert_ok(recording_open(&path, 1, &recording));
	return recording;
}

struct transcript transcribe(const char *path)
{
	AUTO(recording_free) struct recording *recording = open_for_test(path);
	AUTO(event_stream_free) struct event_stream *events = event_stream_create(recording);
	char *text;
	size_t length;
	FILE *stream = open_memstream(&text, &length);
	for (const struct event *event; (event = event_stream_next(events));)
		transcribe_event(stream, recording_catalog(recording), event);
	fclose(stream);

	struct transcript transcript = { keep(text), "", recording_session(recording)->losses[LOSS_SPAN_EVENTS], "" };
	ARRAY(char *const) notices = recording_notices(recording);
	for (ptrdiff_t i = 0; i < arrlen(notices); i++)
		transcript.notices = text_of("%s%s\n", transcript.notices, notices[i]);
	return transcript;
}

struct transcript transcribe_command(int status, const char *format, ...)
{
	require_root();
	AUTO_FREE char *command = FORMAT_ARGUMENTS(format);
	struct outcome outcome = run("spperf record -o %s -- %s", scratch_path("spans.data"), command);
	if (outcome.status != status)
		fail_msg("%s ended with %d: %s", command, outcome.status, outcome.err);
	struct transcript transcript = transcribe(scratch_path("spans.data"));
	transcript.out = outcome.out;
	return transcript;
}

size_t count_parts(const char *text, const char *part)
{
	size_t count = 0, length = strlen(part);
	for (const char *end = text + strlen(text); (text = memmem(text, end - text, part, length)); text += length)
		count++;
	return count;
}
