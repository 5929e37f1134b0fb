#include "capture/sources/markers/stream.h"

#include <string.h>

#include "base/array.h"
#include "base/cursor.h"
#include "base/text.h"

#define SCOPE_LIMIT 65536
#define ELLIPSIS "…"

enum record_kind {
	KIND_SCOPE_BEGIN,
	KIND_BEGIN,
	KIND_ASYNC_BEGIN,
	KIND_COUNTER,
	KIND_MARK,
	KIND_THREAD_NAME,
	KIND_END,
	KIND_SCOPE_END,
	KIND_ASYNC_END,
	KIND_ASYNC_RESUME,
	KIND_ASYNC_SUSPEND,
	KIND_FRAME,
	KIND_CALL,
	KIND_RETURN,
	KIND_COUNT,
	KIND_MASK = 0x1f,
	FLAG_TSC = 0x20,
	FLAG_COPIED_NAME = 0x40,
};

static const struct {
	enum event_kind event;
	bool has_name;
	bool has_value;
} kinds[KIND_COUNT] = {
	[KIND_SCOPE_BEGIN] = { EVENT_SPAN_BEGIN, .has_name = true },
	[KIND_BEGIN] = { EVENT_SPAN_BEGIN, .has_name = true },
	[KIND_ASYNC_BEGIN] = { EVENT_ASYNC_BEGIN, .has_name = true, .has_value = true },
	[KIND_COUNTER] = { EVENT_COUNTER, .has_name = true, .has_value = true },
	[KIND_MARK] = { EVENT_MARK, .has_name = true },
	[KIND_THREAD_NAME] = { .has_name = true },
	[KIND_END] = { .event = EVENT_SPAN_END },
	[KIND_SCOPE_END] = { .event = EVENT_SPAN_END },
	[KIND_ASYNC_END] = { EVENT_ASYNC_END, .has_value = true },
	[KIND_ASYNC_RESUME] = { EVENT_ASYNC_RESUME, .has_value = true },
	[KIND_ASYNC_SUSPEND] = { EVENT_ASYNC_SUSPEND, .has_value = true },
	[KIND_FRAME] = { .event = EVENT_FRAME },
	[KIND_CALL] = { .event = EVENT_SPAN_BEGIN },
	[KIND_RETURN] = { .event = EVENT_SPAN_END },
};

struct text {
	const char *bytes;
	size_t length;
};

struct record {
	enum record_kind kind;
	bool in_tsc_ticks;
	uint64_t place;
	uint64_t time;
	uint64_t value;
	/* A name is one or the other. */
	uint64_t name_address;
	struct text name;
	struct text tag;
};

void marker_decoder_init(struct marker_decoder *decoder, const struct marker_host *host)
{
	*decoder = (struct marker_decoder){ .host = host, .sites = marker_sites_create(host) };
}

void marker_decoder_deinit(struct marker_decoder *decoder)
{
	marker_sites_free(decoder->sites);
	tsc_clock_deinit(&decoder->clock);
}

struct marker_stream marker_stream_begin(const struct span_batch *batch)
{
	return (struct marker_stream){ .space.pid = batch->header.thread.pid };
}

void marker_stream_deinit(struct marker_stream *stream)
{
	arrfree(stream->space.modules);
	arrfree(stream->scopes);
}

void marker_stream_move_sites(struct marker_stream *stream, const struct marker_sites *from, struct marker_sites *to)
{
	FOR_EACH(scope, stream->scopes)
		scope->site = marker_sites_copy(to, from, scope->site);
}

static struct text read_text(struct cursor *body)
{
	size_t length = (uint32_t)cursor_fixed(body, 8);
	return (struct text){ cursor_bytes(body, (length + 7) / 8 * 8), length };
}

/* False at the end, and at a damaged record. */
static bool read_record(struct cursor *words, struct record *record)
{
	uint64_t head = cursor_fixed(words, 8);
	size_t size_words = head >> 48 & 0xff;
	const void *bytes = size_words >= 2 ? cursor_bytes(words, 8 * (size_words - 1)) : NULL;
	if (!bytes)
		return false;
	struct cursor body = cursor_over(bytes, 8 * (size_words - 1));
	unsigned top = head >> 56;
	*record = (struct record){ .kind = top & KIND_MASK,
		                   .in_tsc_ticks = top & FLAG_TSC,
		                   .place = head << 16 >> 16,
		                   .time = cursor_fixed(&body, 8) };
	if (record->kind >= KIND_COUNT)
		return true;
	if (kinds[record->kind].has_value)
		record->value = cursor_fixed(&body, 8);
	if (!kinds[record->kind].has_name)
		return !body.failed;
	if (top & FLAG_COPIED_NAME)
		record->name = read_text(&body);
	else
		record->name_address = cursor_fixed(&body, 8);
	if (body.left)
		record->tag = read_text(&body);
	return !body.failed;
}

static void open_scope(struct marker_stream *stream, uint64_t place, site_id site)
{
	if (arrlen(stream->scopes) == SCOPE_LIMIT)
		arrdeln(stream->scopes, 0, SCOPE_LIMIT / 2);
	arrput(stream->scopes, ((struct open_scope){ place, site }));
}

/* 0 if the scope began before the recording or a gap. Those inside it were jumped over. */
static site_id close_scope(struct marker_stream *stream, uint64_t place)
{
	while (arrlen(stream->scopes)) {
		struct open_scope scope = arrpop(stream->scopes);
		if (scope.place == place)
			return scope.site;
	}
	return 0;
}

static site_id find_site(struct marker_stream *stream, struct marker_sites *sites, const struct record *record)
{
	switch (record->kind) {
	case KIND_SCOPE_END:
		return close_scope(stream, record->place);
	case KIND_CALL:
	case KIND_RETURN:
		return marker_sites_of_function(sites, record->place, stream->last_time_ns);
	case KIND_FRAME:
		return marker_sites_of_text(sites, record->place, "frame", strlen("frame"));
	default:
		if (record->name.bytes)
			return marker_sites_of_text(sites, record->place, record->name.bytes, record->name.length);
		return kinds[record->kind].has_name
		               ? marker_sites_of_literal(sites, record->place, record->name_address)
		               : 0;
	}
}

static void emit_with_cut_tag(const struct marker_host *host, struct event *event)
{
	char tag[EVENT_TEXT_LIMIT];
	size_t kept = text_truncated_length(event->text, event->text_length, sizeof(tag) - strlen(ELLIPSIS));
	memcpy(mempcpy(tag, event->text, kept), ELLIPSIS, sizeof(ELLIPSIS) - 1);
	event->text = tag;
	event->text_length = kept + strlen(ELLIPSIS);
	host->emit(host->context, event);
}

static void emit_record(struct marker_stream *stream, struct marker_decoder *decoder, const struct record *record)
{
	struct event event = {
		.time_ns = stream->last_time_ns,
		.kind = kinds[record->kind].event,
		.site = find_site(stream, decoder->sites, record),
	};
	if (record->kind == KIND_SCOPE_BEGIN)
		open_scope(stream, record->place, event.site);
	else if (record->kind == KIND_SCOPE_END && !event.site)
		return;

	if (record->kind == KIND_COUNTER)
		memcpy(&event.value, &record->value, sizeof(event.value));
	else
		event.id = record->value;
	if (record->tag.length && (event.kind == EVENT_SPAN_BEGIN || event.kind == EVENT_ASYNC_BEGIN)) {
		event.text = record->tag.bytes;
		event.text_length = record->tag.length;
	}
	if (event.text_length > EVENT_TEXT_LIMIT)
		emit_with_cut_tag(decoder->host, &event);
	else
		decoder->host->emit(decoder->host->context, &event);
}

static void take_record(struct marker_stream *stream, struct marker_decoder *decoder, const struct span_batch *batch,
                        const struct record *record)
{
	if (record->kind >= KIND_COUNT)
		return;
	uint64_t time_ns = batch->flags & SPAN_BATCH_DIRECT ? batch->header.time_ns
	                   : record->in_tsc_ticks           ? tsc_clock_convert(&decoder->clock, record->time)
	                                                    : record->time - batch->clock_offset_ns;
	/* An older record is from a thread that had the same tid, and so the same buffer. */
	if (time_ns < batch->thread_start_ns)
		return;
	if (record->kind == KIND_THREAD_NAME) {
		if (record->name.length)
			decoder->host->name_thread(decoder->host->context, record->name.bytes, record->name.length);
		return;
	}
	/* A marker that a signal handler interrupted has an earlier time than the handler's, which come before it. */
	time_ns = MAX(MIN(time_ns, batch->header.time_ns), stream->last_time_ns);
	if (time_ns < decoder->start_ns)
		return;
	stream->last_time_ns = time_ns;
	emit_record(stream, decoder, record);
}

/* False if the gap lies before the recording. */
static bool add_gap(struct marker_stream *stream, struct marker_decoder *decoder, const struct span_batch *batch,
                    uint64_t lost_events)
{
	ARRAY_CLEAR(stream->scopes);
	if (batch->header.time_ns < decoder->start_ns)
		return false;
	uint64_t began_ns = MIN(MAX(decoder->start_ns, batch->thread_start_ns), batch->header.time_ns);
	stream->last_time_ns = MAX(stream->last_time_ns, began_ns);
	struct event gap = { .time_ns = stream->last_time_ns, .kind = EVENT_SPAN_GAP, .weight = lost_events };
	decoder->host->emit(decoder->host->context, &gap);
	return true;
}

static void report_gap(struct marker_stream *stream, struct marker_decoder *decoder, const struct span_batch *batch,
                       enum loss_cause cause, uint64_t lost_events)
{
	if (add_gap(stream, decoder, batch, lost_events))
		decoder->lost_events[cause] += lost_events;
}

/* Takes the batch's records from the word `first` on, and returns how many of them count. */
static uint32_t take_records(struct marker_stream *stream, struct marker_decoder *decoder,
                             const struct span_batch *batch, const uint64_t *words, uint32_t first)
{
	uint32_t taken = 0;
	if (first >= batch->word_count)
		return 0;
	struct cursor rest = cursor_over(words + first, 8 * (size_t)(batch->word_count - first));
	marker_sites_enter(decoder->sites, &stream->space);
	for (struct record record; read_record(&rest, &record); taken += record.kind != KIND_THREAD_NAME)
		take_record(stream, decoder, batch, &record);
	return taken;
}

static void take_from_buffer(struct marker_stream *stream, struct marker_decoder *decoder,
                             const struct span_batch *batch, const uint64_t *words)
{
	if (stream->claimed_at != batch->claimed_at) {
		stream->claimed_at = batch->claimed_at;
		stream->cursor = batch->start;
	}
	if ((int64_t)(batch->start - stream->cursor) > 0) {
		enum loss_cause cause =
			batch->flags & SPAN_BATCH_AFTER_ABANDONED ? CAUSE_TARGET_BUFFER : CAUSE_FULL_RING;
		report_gap(stream, decoder, batch, cause, SPAN_RECORDS_BETWEEN(stream->cursor, batch->start));
		stream->cursor = batch->start;
	}
	if ((int64_t)(batch->end - stream->cursor) > 0) {
		uint32_t expected = SPAN_RECORDS_BETWEEN(stream->cursor, batch->end);
		uint32_t taken =
			take_records(stream, decoder, batch, words, SPAN_WORDS_BETWEEN(batch->start, stream->cursor));
		bool had_no_room = !batch->word_count && !(batch->flags & SPAN_BATCH_WORDS_UNREADABLE);
		if (taken < expected)
			report_gap(stream, decoder, batch, had_no_room ? CAUSE_FULL_RING : CAUSE_TARGET_BUFFER,
			           expected - taken);
		stream->cursor = batch->end;
	}

	/* One unpublished record is the marker that the thread died in. More are from a signal handler inside that. */
	if ((batch->flags & SPAN_BATCH_LAST) && batch->unpublished > 1)
		report_gap(stream, decoder, batch, CAUSE_TARGET_BUFFER, batch->unpublished);
	else if (batch->flags & SPAN_BATCH_UNREADABLE)
		add_gap(stream, decoder, batch, 0);
}

void marker_stream_decode(struct marker_stream *stream, struct marker_decoder *decoder, const struct span_batch *batch,
                          const uint64_t *words)
{
	if (batch->lost_before || (batch->flags & (SPAN_BATCH_SWITCHED_OFF | SPAN_BATCH_LOSS_BEGINS)))
		add_gap(stream, decoder, batch, batch->lost_before);
	if (batch->flags & SPAN_BATCH_DIRECT)
		take_records(stream, decoder, batch, words, 0);
	else
		take_from_buffer(stream, decoder, batch, words);
}
