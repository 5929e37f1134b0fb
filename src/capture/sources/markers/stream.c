#include "capture/sources/markers/stream.h"

#include <string.h>

#include "base/array.h"
#include "base/cursor.h"
#include "base/text.h"

/* When a thread has this many open scopes, the outer half of them is forgotten. */
#define SCOPE_LIMIT 65536
#define ELLIPSIS "…"

/* The top byte of a record's first word: a kind and three flags. The span protocol fixes these values. */
enum marker_record_kind {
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
	FLAG_INLINE_NAME = 0x40,
	FLAG_SIGNATURE = 0x80,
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

/* Text that is stored in the record itself. It does not end in NUL. */
struct inline_text {
	const char *bytes;
	size_t length;
};

struct marker_record {
	enum marker_record_kind kind;
	bool in_tsc_ticks;
	/* The name is the signature of a function. */
	bool has_signature;
	/* The address of the string "FILE:LINE", or 0. In KIND_CALL and KIND_RETURN, the address of the function. */
	uint64_t location_address;
	uint64_t time;
	uint64_t value;
	/* A name is either the address of a string literal in the target, or inline text. */
	uint64_t name_address;
	struct inline_text name;
	struct inline_text tag;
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

static struct inline_text read_text(struct cursor *body)
{
	size_t length = (uint32_t)cursor_fixed(body, 8);
	return (struct inline_text){ cursor_bytes(body, (length + 7) / 8 * 8), length };
}

/* Parses the next record. Returns false at the end of the words, or if the record is malformed. */
static bool read_record(struct cursor *words, struct marker_record *record)
{
	uint64_t head = cursor_fixed(words, 8);
	size_t size_words = head >> 48 & 0xff;
	const void *bytes = size_words >= 2 ? cursor_bytes(words, 8 * (size_words - 1)) : NULL;
	if (!bytes)
		return false;
	struct cursor body = cursor_over(bytes, 8 * (size_words - 1));
	unsigned kind_and_flags = head >> 56;
	*record = (struct marker_record){ .kind = kind_and_flags & KIND_MASK,
		                          .in_tsc_ticks = kind_and_flags & FLAG_TSC,
		                          .has_signature = kind_and_flags & FLAG_SIGNATURE,
		                          .location_address = head << 16 >> 16,
		                          .time = cursor_fixed(&body, 8) };
	if (record->kind >= KIND_COUNT)
		return true;
	if (kinds[record->kind].has_value)
		record->value = cursor_fixed(&body, 8);
	if (!kinds[record->kind].has_name)
		return !body.failed;
	if (kind_and_flags & FLAG_INLINE_NAME)
		record->name = read_text(&body);
	else
		record->name_address = cursor_fixed(&body, 8);
	if (body.left)
		record->tag = read_text(&body);
	return !body.failed;
}

static void open_scope(struct marker_stream *stream, uint64_t location_address, site_id site)
{
	if (arrlen(stream->scopes) == SCOPE_LIMIT)
		arrdeln(stream->scopes, 0, SCOPE_LIMIT / 2);
	arrput(stream->scopes, ((struct open_scope){ location_address, site }));
}

/*
 * Closes the innermost open scope with this location, and returns its site. Scopes inside it are discarded, since the
 * thread has jumped over their ends, as with longjmp(). Returns 0, with all scopes discarded, if there is no such
 * scope: it began before the recording started, or before a gap.
 */
static site_id close_scope(struct marker_stream *stream, uint64_t location_address)
{
	while (arrlen(stream->scopes)) {
		struct open_scope scope = arrpop(stream->scopes);
		if (scope.location_address == location_address)
			return scope.site;
	}
	return 0;
}

static enum literal_kind literal_kind_of(const struct marker_record *record)
{
	if (record->has_signature)
		return LITERAL_SIGNATURE;
	return record->kind == KIND_SCOPE_BEGIN && !record->tag.bytes ? LITERAL_SCOPE_NAME : LITERAL_NAME;
}

static site_id find_site(struct marker_stream *stream, struct marker_sites *sites, const struct marker_record *record)
{
	switch (record->kind) {
	case KIND_SCOPE_END:
		return close_scope(stream, record->location_address);
	case KIND_CALL:
	case KIND_RETURN:
		return marker_sites_of_function(sites, record->location_address, stream->last_time_ns);
	case KIND_FRAME:
		return marker_sites_of_text(sites, record->location_address, "frame", strlen("frame"));
	default:
		if (record->name.bytes)
			return marker_sites_of_text(sites, record->location_address, record->name.bytes,
			                            record->name.length);
		return kinds[record->kind].has_name
		               ? marker_sites_of_literal(sites, record->location_address, record->name_address,
		                                         literal_kind_of(record))
		               : 0;
	}
}

static void emit_with_truncated_tag(const struct marker_host *host, struct event *event)
{
	char tag[EVENT_TEXT_LIMIT];
	size_t kept = text_truncated_length(event->text, event->text_length, sizeof(tag) - strlen(ELLIPSIS));
	memcpy(mempcpy(tag, event->text, kept), ELLIPSIS, sizeof(ELLIPSIS) - 1);
	event->text = tag;
	event->text_length = kept + strlen(ELLIPSIS);
	host->emit(host->context, event);
}

static void emit_record(struct marker_stream *stream, struct marker_decoder *decoder,
                        const struct marker_record *record)
{
	struct event event = {
		.time_ns = stream->last_time_ns,
		.kind = kinds[record->kind].event,
		.site = find_site(stream, decoder->sites, record),
	};
	if (record->kind == KIND_SCOPE_BEGIN)
		open_scope(stream, record->location_address, event.site);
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
		emit_with_truncated_tag(decoder->host, &event);
	else
		decoder->host->emit(decoder->host->context, &event);
}

static void decode_record(struct marker_stream *stream, struct marker_decoder *decoder, const struct span_batch *batch,
                          const struct marker_record *record)
{
	if (record->kind >= KIND_COUNT)
		return;
	uint64_t time_ns = batch->flags & SPAN_BATCH_DIRECT ? batch->header.time_ns
	                   : record->in_tsc_ticks           ? tsc_clock_convert(&decoder->clock, record->time)
	                                                    : record->time - batch->clock_offset_ns;
	/*
	 * A record from before the thread started was left by an earlier thread with the same tid, and so the same
	 * buffer.
	 */
	if (time_ns < batch->thread_start_ns)
		return;
	if (record->kind == KIND_THREAD_NAME) {
		if (record->name.length)
			decoder->host->name_thread(decoder->host->context, record->name.bytes, record->name.length);
		return;
	}
	/*
	 * Keep the times in order, and no later than the batch. If a signal handler interrupts a marker, the handler's
	 * records can come first in the buffer, although the interrupted marker has the earlier time.
	 */
	time_ns = MAX(MIN(time_ns, batch->header.time_ns), stream->last_time_ns);
	if (time_ns < decoder->start_ns)
		return;
	stream->last_time_ns = time_ns;
	emit_record(stream, decoder, record);
}

/*
 * Forgets the open scopes, and emits EVENT_SPAN_GAP. Returns false, and emits nothing, if the batch is from before the
 * start of the recording.
 */
static bool emit_gap(struct marker_stream *stream, struct marker_decoder *decoder, const struct span_batch *batch,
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

static void emit_and_count_gap(struct marker_stream *stream, struct marker_decoder *decoder,
                               const struct span_batch *batch, enum loss_cause cause, uint64_t lost_events)
{
	if (emit_gap(stream, decoder, batch, lost_events))
		decoder->lost_events[cause] += lost_events;
}

/*
 * Decodes the batch's records, starting at the word with index `first`. Returns their number as a cursor counts them,
 * which leaves out records with the thread's name.
 */
static uint32_t decode_records(struct marker_stream *stream, struct marker_decoder *decoder,
                               const struct span_batch *batch, const uint64_t *words, uint32_t first)
{
	uint32_t decoded = 0;
	if (first >= batch->word_count)
		return 0;
	struct cursor rest = cursor_over(words + first, 8 * (size_t)(batch->word_count - first));
	marker_sites_select_space(decoder->sites, &stream->space);
	for (struct marker_record record; read_record(&rest, &record); decoded += record.kind != KIND_THREAD_NAME)
		decode_record(stream, decoder, batch, &record);
	return decoded;
}

/* Decodes the part of a batch that lies after the stream's cursor, and counts the records that are missing as lost. */
static void decode_buffered_batch(struct marker_stream *stream, struct marker_decoder *decoder,
                                  const struct span_batch *batch, const uint64_t *words)
{
	if (stream->claimed_at != batch->claimed_at) {
		stream->claimed_at = batch->claimed_at;
		stream->cursor = batch->start;
	}
	if ((int64_t)(batch->start - stream->cursor) > 0) {
		enum loss_cause cause =
			batch->flags & SPAN_BATCH_AFTER_ABANDONED ? CAUSE_TARGET_BUFFER : CAUSE_FULL_RING;
		emit_and_count_gap(stream, decoder, batch, cause, SPAN_RECORDS_BETWEEN(stream->cursor, batch->start));
		stream->cursor = batch->start;
	}
	if ((int64_t)(batch->end - stream->cursor) > 0) {
		uint32_t expected = SPAN_RECORDS_BETWEEN(stream->cursor, batch->end);
		uint32_t decoded =
			decode_records(stream, decoder, batch, words, SPAN_WORDS_BETWEEN(batch->start, stream->cursor));
		bool had_no_room = !batch->word_count && !(batch->flags & SPAN_BATCH_WORDS_UNREADABLE);
		if (decoded < expected)
			emit_and_count_gap(stream, decoder, batch, had_no_room ? CAUSE_FULL_RING : CAUSE_TARGET_BUFFER,
			                   expected - decoded);
		stream->cursor = batch->end;
	}

	/*
	 * If the thread has ended with one unpublished record, it died inside that marker, which is not counted as a
	 * loss. Any further records come from a signal handler that interrupted the marker, and were lost.
	 */
	if ((batch->flags & SPAN_BATCH_LAST) && batch->unpublished > 1)
		emit_and_count_gap(stream, decoder, batch, CAUSE_TARGET_BUFFER, batch->unpublished);
	else if (batch->flags & SPAN_BATCH_UNREADABLE)
		emit_gap(stream, decoder, batch, 0);
}

void marker_stream_decode(struct marker_stream *stream, struct marker_decoder *decoder, const struct span_batch *batch,
                          const uint64_t *words)
{
	if (batch->lost_before || (batch->flags & (SPAN_BATCH_SWITCHED_OFF | SPAN_BATCH_LOSS_BEGINS)))
		emit_gap(stream, decoder, batch, batch->lost_before);
	if (batch->flags & SPAN_BATCH_DIRECT)
		decode_records(stream, decoder, batch, words, 0);
	else
		decode_buffered_batch(stream, decoder, batch, words);
}
