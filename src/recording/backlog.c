#include "recording/backlog.h"

#include "base/array.h"
#include "recording/layout.h"
#include "recording/writer.h"

void backlog_deinit(struct backlog *backlog)
{
	FOR_EACH(part, backlog->parts)
		arrfree(part->bytes);
	arrfree(backlog->parts);
	arrfree(backlog->open.bytes);
}

void backlog_write(struct backlog *backlog, const uint8_t *bytes, size_t size_bytes)
{
	put_bytes(&backlog->open.bytes, bytes, size_bytes);
	backlog->size_bytes += size_bytes;
}

void backlog_end_segment(struct backlog *backlog, const struct session *session)
{
	if (!backlog->open.end_ns)
		backlog->open.start_ns = session->start_ns;
	backlog->open.end_ns = session->end_ns;
}

void backlog_close_part(struct backlog *backlog)
{
	/*
	 * The bytes are copied to an array of their exact size, because an array that has grown may use twice its
	 * length.
	 */
	AUTO_ARRAY(uint8_t) grown = TAKE(backlog->open.bytes);
	put_bytes(&backlog->open.bytes, grown, arrlenu(grown));
	arrput(backlog->parts, backlog->open);
	backlog->open = (struct backlog_part){ 0 };
}

struct backlog_part backlog_take(struct backlog *backlog)
{
	struct backlog_part oldest = backlog->parts[0];
	arrdel(backlog->parts, 0);
	backlog->size_bytes -= arrlenu(oldest.bytes);
	return oldest;
}

static void drop_oldest(struct backlog *backlog)
{
	struct backlog_part oldest = backlog_take(backlog);
	arrfree(oldest.bytes);
}

void backlog_drop_before(struct backlog *backlog, uint64_t time_ns)
{
	while (arrlen(backlog->parts) && backlog->parts[0].end_ns <= time_ns)
		drop_oldest(backlog);
}

bool backlog_limit(struct backlog *backlog, size_t limit_bytes)
{
	size_t count = arrlenu(backlog->parts);
	while (arrlen(backlog->parts) > 1 && backlog->size_bytes > limit_bytes)
		drop_oldest(backlog);
	return arrlenu(backlog->parts) < count;
}

ARRAY(uint8_t) backlog_join(const struct backlog_part *parts, size_t count)
{
	ARRAY(uint8_t) bytes = NULL;
	recording_put_header(&bytes);
	size_t size_bytes = arrlenu(bytes);
	for (size_t i = 0; i < count; i++)
		size_bytes += arrlenu(parts[i].bytes);
	arrsetcap(bytes, size_bytes);
	for (size_t i = 0; i < count; i++)
		put_bytes(&bytes, parts[i].bytes, arrlenu(parts[i].bytes));
	return bytes;
}

struct backlog_part backlog_part_for_cause(const struct backlog_part *last, uint32_t number,
                                           const struct dump_cause *cause)
{
	struct chunk_header header;
	memcpy(&header, last->bytes, sizeof(header));
	struct backlog_part part = { .start_ns = last->end_ns, .end_ns = last->end_ns };
	put_dump_cause_chunk(&part.bytes, header.segment, number, cause);
	return part;
}

size_t segments_middle_offset(const uint8_t *bytes, size_t size_bytes)
{
	size_t found = 0;
	struct chunk_header header = { 0 };
	for (size_t offset = 0; offset < size_bytes && found < size_bytes / 2;
	     offset += sizeof(header) + header.stored_bytes) {
		uint64_t segment = header.segment;
		memcpy(&header, bytes + offset, sizeof(header));
		if (header.segment != segment)
			found = offset;
	}
	return found;
}
