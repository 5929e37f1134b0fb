#include "capture/sources/requests/event_batch.h"

#include <string.h>

#include "ingest/sink.h"
#include "model/request_spans.h"

/* The sink's lock is released after this many events, so that samples are not held up. */
#define EVENTS_PER_LOCK 1024

#define THREAD_CACHE_SIZE 256

struct batched_event {
	uint64_t id;
	/* An index into `threads`. */
	uint32_t thread;
	/* For a begin: an index into `starts`. */
	uint32_t start;
	uint8_t kind;
	uint8_t flags;
	uint64_t goroutine;
};

struct batched_start {
	struct trace_id trace_id;
	uint64_t reply_delay_ns;
	uint64_t request_id;
	uint32_t server;
	/* An index into `sites`. */
	uint32_t site;
	uint32_t tag_offset;
	uint32_t tag_length;
};

/* These two have an id in the catalog of the segment with that number. */
struct batched_thread {
	struct thread_identity identity;
	uint64_t segment_number;
	thread_id id;
};

struct batched_site {
	const struct protocol *protocol;
	bool is_call;
	uint64_t segment_number;
	site_id id;
};

struct event_batch {
	struct sink *sink;
	ARRAY(struct batched_event) events;
	ARRAY(struct batched_start) starts;
	ARRAY(char) tags;
	ARRAY(struct batched_thread) threads;
	ARRAY(struct batched_site) sites;
	/* By the low bits of a tid: the index in `threads` at which that thread may be. */
	uint32_t thread_cache[THREAD_CACHE_SIZE];
	struct time_order order;
};

struct event_batch *event_batch_create(struct sink *sink)
{
	struct event_batch *batch = NEW(struct event_batch);
	batch->sink = sink;
	return batch;
}

void event_batch_free(struct event_batch *batch)
{
	arrfree(batch->events);
	arrfree(batch->starts);
	arrfree(batch->tags);
	arrfree(batch->threads);
	arrfree(batch->sites);
	time_order_deinit(&batch->order);
	free(batch);
}

static uint32_t thread_index(struct event_batch *batch, const struct thread_identity *identity)
{
	uint32_t *index = &batch->thread_cache[identity->tid % THREAD_CACHE_SIZE];
	if (*index >= arrlenu(batch->threads) ||
	    memcmp(&batch->threads[*index].identity, identity, sizeof(*identity)) != 0) {
		*index = (uint32_t)arrlenu(batch->threads);
		arrput(batch->threads, (struct batched_thread){ .identity = *identity });
	}
	return *index;
}

static uint32_t site_index(struct event_batch *batch, const struct span_start *start)
{
	FOR_EACH(site, batch->sites)
		if (site->protocol == start->protocol && site->is_call == start->is_call)
			return (uint32_t)(site - batch->sites);
	arrput(batch->sites, ((struct batched_site){ .protocol = start->protocol, .is_call = start->is_call }));
	return (uint32_t)arrlenu(batch->sites) - 1;
}

void event_batch_add(struct event_batch *batch, enum event_kind kind, uint8_t flags,
                     const struct thread_identity *thread, uint64_t id, uint64_t time_ns)
{
	struct batched_event event = {
		id, thread_index(batch, thread), (uint32_t)arrlenu(batch->starts), kind, flags, 0
	};
	arrput(batch->order.items, ((struct timed_item){ time_ns, .index = arrlenu(batch->events) }));
	arrput(batch->events, event);
}

void event_batch_resume(struct event_batch *batch, const struct thread_identity *thread, uint64_t goroutine,
                        uint64_t id, uint64_t time_ns)
{
	event_batch_add(batch, EVENT_ASYNC_RESUME, goroutine ? EVENT_FLAG_REQUEST : 0, thread, id, time_ns);
	arrlast(batch->events).goroutine = goroutine;
}

void event_batch_begin(struct event_batch *batch, const struct thread_identity *thread, uint64_t id, uint64_t time_ns,
                       const struct span_start *start)
{
	event_batch_add(batch, EVENT_ASYNC_BEGIN, start->is_call ? EVENT_FLAG_CALL : EVENT_FLAG_REQUEST, thread, id,
	                time_ns);
	struct batched_start batched = { .trace_id = start->trace_id,
		                         .reply_delay_ns = start->reply_delay_ns,
		                         .request_id = start->request_id,
		                         .server = start->request_id ? thread_index(batch, &start->server) : 0,
		                         .site = site_index(batch, start),
		                         .tag_offset = (uint32_t)arrlenu(batch->tags),
		                         .tag_length = (uint32_t)start->tag_length };
	arrput(batch->starts, batched);
	if (start->tag_length)
		memcpy(arraddnptr(batch->tags, start->tag_length), start->tag, start->tag_length);
}

static thread_id intern_thread(struct sink *sink, struct batched_thread *thread, uint64_t segment_number)
{
	if (thread->segment_number != segment_number)
		thread->id = sink_find_thread(sink, &thread->identity);
	thread->segment_number = segment_number;
	return thread->id;
}

static site_id intern_site(struct catalog *catalog, struct batched_site *site, uint64_t segment_number)
{
	if (site->segment_number != segment_number) {
		AUTO_FREE char *name = format_string("%s%s", site->protocol ? site->protocol->name : "socket",
		                                     site->is_call ? CALL_SPAN_SUFFIX : REQUEST_SPAN_SUFFIX);
		site->id = catalog_add_site(catalog, (struct site){ .name = catalog_add_string(catalog, name) });
	}
	site->segment_number = segment_number;
	return site->id;
}

static void add_to_sink(struct event_batch *batch, struct catalog *catalog, uint64_t segment_number,
                        const struct timed_item *item)
{
	const struct batched_event *batched = &batch->events[item->index];
	struct event event = { .time_ns = item->time_ns,
		               .kind = batched->kind,
		               .flags = batched->flags,
		               .thread = intern_thread(batch->sink, &batch->threads[batched->thread], segment_number),
		               .id = batched->id,
		               .goroutine = batched->goroutine };
	if (batched->kind == EVENT_ASYNC_BEGIN) {
		const struct batched_start *start = &batch->starts[batched->start];
		event.site = intern_site(catalog, &batch->sites[start->site], segment_number);
		event.text = start->tag_length ? batch->tags + start->tag_offset : NULL;
		event.text_length = start->tag_length;
		event.trace_id = start->trace_id;
		event.duration_ns = start->reply_delay_ns;
		event.weight = start->request_id;
		if (start->request_id)
			event.peer = intern_thread(batch->sink, &batch->threads[start->server], segment_number);
	}
	sink_add(batch->sink, &event);
}

void event_batch_flush(struct event_batch *batch)
{
	time_order_sort(&batch->order);
	for (size_t i = 0, count = arrlenu(batch->events); i < count;) {
		struct catalog *catalog = sink_lock(batch->sink);
		uint64_t segment_number = sink_segment_number(batch->sink);
		for (size_t end = MIN(count, i + EVENTS_PER_LOCK); i < end; i++)
			add_to_sink(batch, catalog, segment_number, &batch->order.items[i]);
		sink_unlock(batch->sink);
	}
	ARRAY_CLEAR(batch->events);
	ARRAY_CLEAR(batch->starts);
	ARRAY_CLEAR(batch->tags);
	ARRAY_CLEAR(batch->threads);
	ARRAY_CLEAR(batch->order.items);
}
