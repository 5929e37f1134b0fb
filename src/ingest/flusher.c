#include "ingest/flusher.h"

#include "ingest/sink_state.h"

/* Together with the delay of the rings, this gets every event to the output within a second. */
#define FLUSH_INTERVAL_NS (500 * NS_PER_MS)

/* A batch of events and catalog rows that has been taken from a segment, to be compressed outside the lock. */
struct flush {
	struct segment *segment;
	struct batch *batch;
	struct session session;
	bool ends_segment;
	bool is_symbolized;
};

static bool is_complete(const struct sink *sink, const struct segment *segment)
{
	return segment->is_symbolized || (segment->is_closed && sink->skips_symbolization);
}

/* The caller holds the sink's lock. */
static struct flush take_batch(struct sink *sink, struct segment *segment)
{
	struct flush flush = { .segment = segment,
		               .session = segment->session,
		               .ends_segment = segment == sink->oldest && is_complete(sink, segment),
		               .is_symbolized = segment->is_symbolized };
	if (!segment->is_closed)
		flush.session.end_ns = MIN(monotonic_ns(), sink->totals.session.end_ns);
	flush.session.ended_cleanly &= flush.ends_segment;
	flush.batch = writer_take(segment->writer, &flush.session);
	/*
	 * A closed segment now needs its catalog only for symbolization, which does not use the table of stacks. That
	 * table is most of the catalog's memory.
	 */
	if (segment->next)
		catalog_drop_stacks(segment->catalog);
	sink->batch_bytes = batch_size_bytes(flush.batch);
	sink_count_memory(sink);
	return flush;
}

/*
 * Returns a segment that should be flushed before the interval is over, or NULL. Only the oldest can be written, but a
 * newer one takes far less memory once it is compressed.
 */
static struct segment *find_due_segment(const struct sink *sink)
{
	if (is_complete(sink, sink->oldest))
		return sink->oldest;
	bool is_short_of_memory = sink->older_bytes > memory_for_unwritten(&sink->memory) / 4;
	for (struct segment *segment = sink->oldest; segment; segment = segment->next)
		if (writer_pending_bytes(segment->writer) >= FLUSH_BYTES ||
		    (is_short_of_memory && segment->next && catalog_count(segment->catalog, TABLE_STACKS)))
			return segment;
	return NULL;
}

static struct flush await_batch(struct sink *sink, uint64_t deadline_ns)
{
	LOCK_SCOPE(&sink->lock);
	while (monotonic_ns() < deadline_ns) {
		struct segment *due = find_due_segment(sink);
		if (due)
			return take_batch(sink, due);
		sink_wait(sink, deadline_ns);
	}
	return take_batch(sink, sink->oldest);
}

/* Compresses a batch of a segment that cannot be written yet, and keeps the bytes. */
static void hold_batch(struct sink *sink, const struct flush *flush)
{
	batch_pack(flush->batch, &flush->segment->packed);
	LOCK_SCOPE(&sink->lock);
	flush->segment->packed_bytes = arrlenu(flush->segment->packed);
	sink->batch_bytes = 0;
	sink_count_memory(sink);
}

static struct error *write_batch(struct sink *sink, const struct flush *flush)
{
	const struct sink_output *output = &sink->output;
	AUTO_ARRAY(uint8_t) bytes = TAKE(flush->segment->packed);
	batch_pack(flush->batch, &bytes);
	TRY(output->write(output->context, bytes, arrlenu(bytes)));
	if (flush->ends_segment && output->end_segment)
		TRY(output->end_segment(output->context, &flush->session));
	LOCK_SCOPE(&sink->lock);
	sink->totals.written_bytes += arrlenu(bytes);
	sink->batch_bytes = flush->segment->packed_bytes = 0;
	sink_count_memory(sink);
	return NULL;
}

/* Returns NULL for the last segment. That one stays in the list, because late notices are still added to it. */
static struct segment *unlink_oldest(struct sink *sink)
{
	LOCK_SCOPE(&sink->lock);
	struct segment *segment = sink->oldest;
	if (!segment->next)
		return NULL;
	sink->oldest = segment->next;
	sink_count_memory(sink);
	return segment;
}

static struct error *write_segments(struct sink *sink)
{
	for (uint64_t deadline_ns = monotonic_ns() + FLUSH_INTERVAL_NS;;) {
		struct flush flush = await_batch(sink, deadline_ns);
		if (flush.segment != sink->oldest) {
			hold_batch(sink, &flush);
			continue;
		}
		TRY(write_batch(sink, &flush));
		deadline_ns = monotonic_ns() + FLUSH_INTERVAL_NS;
		if (!flush.ends_segment)
			continue;
		struct segment *written = unlink_oldest(sink);
		if (!written)
			return NULL;
		/* If symbolization was skipped, its thread may still be using the segment. */
		if (flush.is_symbolized)
			segment_free(written);
	}
}

static void end_output(struct sink *sink, struct error *error)
{
	LOCK_SCOPE(&sink->lock);
	sink->output_error = error;
	sink->is_written = true;
	pthread_cond_broadcast(&sink->changed);
}

bool flusher_write_first_batch(struct sink *sink)
{
	struct flush flush = await_batch(sink, 0);
	struct error *error = write_batch(sink, &flush);
	if (error)
		end_output(sink, error);
	return !error;
}

void flusher_run(struct sink *sink)
{
	end_output(sink, write_segments(sink));
}
