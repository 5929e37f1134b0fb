/* Writes the seeds of fuzz_recording.c. Run it from the project's root with `make recording-seeds`. */
#include "tests/support/chunks.h"
#include "tests/support/language_stacks.h"
#include "tests/support/waits.h"

#define CORPUS "tests/fuzz/corpus/recording/"

static void add_every_kind(struct builder *builder, uint64_t start_ns)
{
	thread_id first = builder_thread(builder, 1, 1, "main"), second = builder_thread(builder, 1, 2, "worker");
	stack_id stack = builder_stack(builder, "main:3;outer>inner:7;read_[k]");
	for (unsigned kind = EVENT_SAMPLE; kind < EVENT_KIND_END; kind++) {
		builder_add(builder,
		            (struct event){ start_ns + kind, kind, WAIT_LOCK, EVENT_FLAG_CLIPPED, 0, first, stack,
		                            builder_site(builder, "site"), second, .text = kind % 3 ? NULL : "tag",
		                            .weight = 3, .duration_ns = 2, .runnable_ns = 1, .id = 8, .value = 1 });
	}
	builder_sample(builder, second, "[truncated];leaf", start_ns);
	builder_span(builder, second, "span", start_ns + 1, start_ns + 9);
	writer_add_notice(builder->writer, "notice");
}

/* Requests that wait through a retried wait and a lock. The last is slow, and is followed by a queued one. */
static void add_critical_paths(struct builder *builder)
{
	thread_id first = builder_thread(builder, 1, 1, "main"), second = builder_thread(builder, 1, 2, "worker");
	thread_id holder = builder_thread(builder, 2, 3, "holder");
	builder_add(builder, (struct event){ .kind = EVENT_THREAD_START, .thread = holder, .peer = second });
	for (int i = 0; i < 6; i++) {
		double start_ms = 20 * i, end_ms = start_ms + (i == 5 ? 15 : 2);
		builder_begin(builder, first, "site", "tag", MS(start_ms));
		builder_samples(builder, holder, "job", MS(start_ms), (size_t)(end_ms - start_ms));
		scene_wait(builder, (struct scene_wait){ second, "get;pthread_mutex_lock", WAIT_LOCK, start_ms,
		                                         end_ms - 0.5, 0.25, holder, .address = 8 });
		scene_wait(builder, (struct scene_wait){ first, "join;pthread_cond_wait", WAIT_SLEEP, start_ms,
		                                         start_ms + 1, .address = 16 });
		scene_wait(builder, (struct scene_wait){ first, "join;pthread_cond_wait", WAIT_LOCK, start_ms + 1,
		                                         end_ms, .waker = second, .address = 16 });
		builder_end(builder, first, MS(end_ms));
	}
	scene_event(builder, first, EVENT_ASYNC_BEGIN, "site", 1, MS(120));
	scene_wait(builder, (struct scene_wait){ second, "loop;read_[k]", WAIT_IO, 119, 122,
	                                         .waker = scene_outside_thread(builder, "client"), .outside_pid = 9,
	                                         .object = "pipe" });
	scene_event(builder, second, EVENT_ASYNC_RESUME, NULL, 1, MS(122));
	scene_event(builder, second, EVENT_ASYNC_END, NULL, 1, MS(123));
}

/* The events of goroutines that change threads and wake each other, in the stacks of several languages. */
static void add_goroutines_and_languages(struct builder *builder)
{
	thread_id threads[] = { builder_thread(builder, 1, 1, "main"), builder_thread(builder, 1, 2, "worker") };
	stack_id stacks[] = {
		builder_stack(builder, "runtime.goexit;sync.(*Mutex).Lock;runtime.gopark"),
		builder_stack(builder, PYTHON_START PYTHON("handle:3", "shop.py") EVAL "read_[k]"),
		builder_stack(builder, HOTSPOT("JavaCalls::call") JAVA("Shop.run>Shop.pay", "Shop.java")
		                               NODE("v8::Function::Call") JAVASCRIPT("pay", "shop.js") "leaf"),
	};
	const enum event_kind kinds[] = { EVENT_ASYNC_BEGIN,    EVENT_ASYNC_RESUME,
		                          EVENT_SAMPLE,         EVENT_GOROUTINE_START,
		                          EVENT_GOROUTINE_WAKE, EVENT_GOROUTINE_WAIT,
		                          EVENT_WAIT,           EVENT_ASYNC_SUSPEND,
		                          EVENT_ASYNC_END };
	for (unsigned i = 0; i < 4 * COUNT_OF(kinds); i++) {
		builder_add(builder, (struct event){ 10 + i, kinds[i / 4], WAIT_LOCK, i % 4 ? 0 : EVENT_FLAG_REQUEST, 0,
		                                     threads[i % 3 % 2], stacks[i % 3], builder_site(builder, "site"),
		                                     .weight = 9, .duration_ns = 9, .runnable_ns = 1, .id = 8 + i % 4,
		                                     .goroutine = 1 + i % 4, .peer_goroutine = (i + 2) % 5 });
	}
}

static void save_unpacked(ARRAY(const uint8_t) file, const char *path)
{
	AUTO(chunks_free) ARRAY(struct loose_chunk) chunks = chunks_unpack(file);
	AUTO_ARRAY(uint8_t) seed = NULL;
	uint64_t segment = 0;
	FOR_EACH(chunk, chunks) {
		const struct chunk_header *header = &chunk->header;
		segment += chunk > chunks && header->segment != chunk[-1].header.segment;
		const uint64_t fields[] = { header->type,        segment,           header->sequence,
			                    header->earliest_ns, header->latest_ns, header->plain_bytes };
		for (size_t i = 0; i < COUNT_OF(fields); i++)
			put_varint(&seed, fields[i]);
		put_bytes(&seed, chunk->plain, header->plain_bytes);
	}
	write_whole_file(path, seed, arrlenu(seed));
}

int main(void)
{
	AUTO(builder_free) struct builder *single = builder_create();
	add_every_kind(single, 0);
	builder_save(single, CORPUS "packed");
	save_unpacked(single->bytes, CORPUS "one-segment");

	AUTO(builder_free) struct builder *merged = builder_create();
	for (uint64_t i = 0; i < 4; i++) {
		merged->session.id = i / 2;
		add_every_kind(merged, 20 * i);
		(i ? builder_next_segment : builder_flush)(merged);
	}
	save_unpacked(merged->bytes, CORPUS "two-runs");

	AUTO(builder_free) struct builder *paths = builder_create();
	add_critical_paths(paths);
	builder_next_segment(paths);
	save_unpacked(paths->bytes, CORPUS "critical-paths");

	AUTO(builder_free) struct builder *runtimes = builder_create();
	add_goroutines_and_languages(runtimes);
	builder_next_segment(runtimes);
	save_unpacked(runtimes->bytes, CORPUS "runtimes");
	return 0;
}
