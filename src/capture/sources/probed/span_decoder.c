#include "capture/sources/probed/span_decoder.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"

/* How many of the latest pauses are kept. */
#define PAUSE_LIMIT 64
#define THREAD_SLOTS 1024

/* A time during which probes were being replaced. */
struct probe_pause {
	/* 0 for all processes. */
	uint32_t pid;
	uint64_t start_ns;
	/* UINT64_MAX while the pause lasts. */
	uint64_t end_ns;
};

/* The sink's lock guards every member. */
struct span_decoder {
	struct sink *sink;
	/* Oldest first. */
	ARRAY(struct probe_pause) pauses;
	/*
	 * For each thread, the start of the last pause for which it has been given a gap event. Threads are hashed by
	 * tid, and a thread that loses its slot to another merely gets its gap events again.
	 */
	struct thread_slot {
		uint32_t tid;
		uint64_t gap_ns;
	} threads[THREAD_SLOTS];
};

struct span_decoder *span_decoder_create(struct sink *sink)
{
	struct span_decoder *decoder = NEW(struct span_decoder);
	decoder->sink = sink;
	return decoder;
}

void span_decoder_free(struct span_decoder *decoder)
{
	arrfree(decoder->pauses);
	free(decoder);
}

void span_decoder_pause(struct span_decoder *decoder, uint32_t pid)
{
	sink_lock(decoder->sink);
	if (arrlen(decoder->pauses) == PAUSE_LIMIT)
		arrdel(decoder->pauses, 0);
	arrput(decoder->pauses, ((struct probe_pause){ pid, monotonic_ns(), UINT64_MAX }));
	sink_unlock(decoder->sink);
}

void span_decoder_resume(struct span_decoder *decoder)
{
	sink_lock(decoder->sink);
	arrlast(decoder->pauses).end_ns = monotonic_ns();
	sink_unlock(decoder->sink);
}

/*
 * Gives the thread a gap event for each new pause before this record. Returns false if the record lies within a pause.
 */
static bool apply_pauses(struct span_decoder *decoder, const struct record_header *header, thread_id thread)
{
	struct thread_slot *slot = &decoder->threads[header->thread.tid % THREAD_SLOTS];
	FOR_EACH(pause, decoder->pauses) {
		if ((pause->pid && pause->pid != header->thread.pid) || header->time_ns < pause->start_ns ||
		    header->thread.start_time > pause->end_ns)
			continue;
		if (slot->tid != header->thread.tid || slot->gap_ns < pause->start_ns) {
			*slot = (struct thread_slot){ header->thread.tid, pause->start_ns };
			sink_add(decoder->sink, &(struct event){ .time_ns = pause->start_ns,
			                                         .kind = EVENT_SPAN_GAP,
			                                         .thread = thread });
		}
		if (header->time_ns < pause->end_ns)
			return false;
	}
	return true;
}

static enum event_kind kind_of(const struct span_record *record)
{
	if (record->edge == EDGE_FUNCTION_LEFT)
		return EVENT_SPAN_FUNCTION_LEFT;
	if (record->async_id)
		return record->edge == EDGE_BEGIN ? EVENT_ASYNC_BEGIN : EVENT_ASYNC_END;
	return record->edge == EDGE_BEGIN ? EVENT_SPAN_BEGIN : EVENT_SPAN_END;
}

static site_id add_site(struct catalog *catalog, const struct source_frame *names, uint32_t flags)
{
	return catalog_add_site(catalog,
	                        (struct site){ .name = catalog_add_string(catalog, names->function),
	                                       .file = catalog_add_string(catalog, names->function_file),
	                                       .details = { .long_name = catalog_add_string(catalog, names->long_name),
	                                                    .flags = flags } });
}

/* The kind of span that a record belongs to. */
struct span_description {
	/* NULL if the record is of a call that has no span. */
	const struct source_frame *names;
	uint32_t name_flags;
	const char *tag;
	bool is_iteration;
	bool is_pair;
};

static struct event event_of(struct catalog *catalog, const struct span_record *record,
                             const struct span_description *span)
{
	struct event event = { .time_ns = record->header.time_ns,
		               .kind = kind_of(record),
		               .flags = record->edge == EDGE_ABANDONED ? EVENT_FLAG_ABANDONED : 0,
		               .text = span->tag,
		               .text_length = span->tag ? strlen(span->tag) : 0,
		               .id = record->async_id };
	if (record->edge == EDGE_FUNCTION_LEFT) {
		event.id = record->inner_count;
		event.duration_ns = record->on_cpu_ns;
	}
	if (span->is_iteration && event.kind == EVENT_SPAN_BEGIN)
		event.flags |= EVENT_FLAG_ITERATION;
	event.goroutine = span->is_pair ? 0 : record->goroutine;
	if (event.kind != EVENT_ASYNC_END || event.goroutine)
		event.site = add_site(catalog, span->names, span->name_flags);
	return event;
}

static void add_events(struct sink *sink, struct catalog *catalog, thread_id thread, const struct span_record *record,
                       const struct span_description *span)
{
	struct event work = { .time_ns = record->header.time_ns,
		              .kind = EVENT_ASYNC_RESUME,
		              .thread = thread,
		              .id = record->pair_id,
		              .goroutine = record->goroutine };
	/* A resume before a pair's end lets explain blame the time before it on what the ending thread was doing. */
	if (span->is_pair && record->edge == EDGE_END)
		work.id = record->async_id;
	if (work.id && (span->is_pair || record->edge == EDGE_BEGIN))
		sink_add(sink, &work);
	if (span->names) {
		struct event event = event_of(catalog, record, span);
		event.thread = thread;
		sink_add(sink, &event);
	}
	work.kind = EVENT_ASYNC_SUSPEND;
	if (record->pair_id && record->edge != EDGE_BEGIN)
		sink_add(sink, &work);
}

static void add_edge(struct span_decoder *decoder, const struct span_record *record, struct span_description span)
{
	struct sink *sink = decoder->sink;
	struct catalog *catalog = sink_lock(sink);
	thread_id thread = sink_thread(sink, &record->header.thread);
	if (record->lost_count)
		sink_add(sink, &(struct event){ .time_ns = record->lost_ns,
		                                .kind = EVENT_SPAN_GAP,
		                                .thread = thread,
		                                .weight = record->lost_count });
	if (apply_pauses(decoder, &record->header, thread))
		add_events(sink, catalog, thread, record, &span);
	sink_unlock(sink);
}

void span_decoder_add(struct span_decoder *decoder, const struct span_record *record, const char *name, const char *tag,
                      bool is_iteration)
{
	struct source_frame names = { .function = name };
	add_edge(decoder, record, (struct span_description){ &names, .tag = tag, .is_iteration = is_iteration });
}

void span_decoder_add_call(struct span_decoder *decoder, const struct span_record *record,
                           const struct source_frame *function, const char *tag)
{
	uint32_t flags = NAME_OF_FUNCTION | (function->is_static ? NAME_IS_PER_FILE : 0);
	add_edge(decoder, record, (struct span_description){ function, flags, .tag = tag });
}

void span_decoder_add_pair(struct span_decoder *decoder, const struct span_record *record, const char *name,
                           const char *tag)
{
	struct source_frame names = { .function = name };
	add_edge(decoder, record, (struct span_description){ &names, .tag = tag, .is_pair = true });
}

void span_decoder_add_work(struct span_decoder *decoder, const struct span_record *record)
{
	add_edge(decoder, record, (struct span_description){ 0 });
}
