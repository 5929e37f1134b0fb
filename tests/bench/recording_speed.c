/*
 * Measures the CPU time to write and to read a span event, and its size in the file. The events arrive in batches from
 * several threads, as they do from the threads' buffers. Run it with `make bench-recording`. The goal is that one core
 * can write, or read, 10 million events a second.
 */
#include "base/array.h"
#include "base/clock.h"
#include "recording/reader.h"
#include "recording/writer.h"
#include "tests/support/figures.h"

#define ROUNDS 5
#define EVENTS 10000000
#define THREADS 4
#define SITES 20
#define EVENTS_PER_HANDOVER 512
#define EVENTS_PER_FLUSH 1000000

static uint64_t cpu_ns(void)
{
	return clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* The mean costs of one event, with one value from each round. */
struct costs {
	ARRAY(double) adding_ns;
	ARRAY(double) packing_ns;
	ARRAY(double) reading_ns;
	ARRAY(double) size_bytes;
};

static ARRAY(uint8_t) write_events(struct costs *costs)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	for (uint32_t i = 1; i <= SITES; i++) {
		catalog_add_thread(catalog, (struct thread){ .pid = 1, .tid = i });
		catalog_add_site(catalog, (struct site){ .name = catalog_add_string(catalog, "span"), .line = i });
	}
	AUTO(writer_free) struct writer *writer = writer_create(catalog);
	ARRAY(uint8_t) bytes = NULL;
	recording_put_header(&bytes);
	uint64_t clocks_ns[THREADS] = { 0 }, random = 1, packing_ns = 0, start_ns = cpu_ns();
	for (uint32_t i = 0; i < EVENTS; i++) {
		uint32_t thread = i / EVENTS_PER_HANDOVER % THREADS;
		random = random * 6364136223846793005u + 1442695040888963407u;
		clocks_ns[thread] += 50 + (random >> 56);
		writer_add(writer, &(struct event){ .time_ns = clocks_ns[thread],
		                                    .kind = i % 2 ? EVENT_SPAN_END : EVENT_SPAN_BEGIN,
		                                    .thread = 1 + thread,
		                                    .site = 1 + i / 2 % SITES });
		if ((i + 1) % EVENTS_PER_FLUSH)
			continue;
		uint64_t before_ns = cpu_ns();
		batch_pack(writer_take(writer, &(struct session){ .ended_cleanly = true }), &bytes);
		packing_ns += cpu_ns() - before_ns;
	}
	arrput(costs->adding_ns, (double)(cpu_ns() - start_ns - packing_ns) / EVENTS);
	arrput(costs->packing_ns, (double)packing_ns / EVENTS);
	arrput(costs->size_bytes, (double)arrlen(bytes) / EVENTS);
	return bytes;
}

static void read_events(ARRAY(const uint8_t) bytes, struct costs *costs)
{
	uint64_t start_ns = cpu_ns(), count = 0;
	AUTO(recording_free) struct recording *recording = NULL;
	assert_ok(recording_open_bytes("bench", bytes, arrlenu(bytes), &recording));
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	while (event_stream_next(stream))
		count++;
	arrput(costs->reading_ns, (double)(cpu_ns() - start_ns) / EVENTS);
	assert_int_equal(count, EVENTS);
}

TEST(ten_million_span_events_a_second_take_a_fraction_of_a_core)
{
	struct costs costs = { 0 };
	for (int round = 0; round < ROUNDS; round++) {
		AUTO_ARRAY(uint8_t) bytes = write_events(&costs);
		read_events(bytes, &costs);
	}
	double writing_ns = report_figure("adding an event, under the lock", costs.adding_ns, "ns");
	writing_ns += report_figure("compressing an event", costs.packing_ns, "ns");
	double reading_ns = report_figure("reading an event, in time order", costs.reading_ns, "ns");
	report_figure("the size of an event", costs.size_bytes, "bytes");
	expect_at_most("share of a core for writing 10 million a second", writing_ns / 100, 1);
	expect_at_most("share of a core for reading 10 million a second", reading_ns / 100, 1);
	assert_goals_met();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ten_million_span_events_a_second_take_a_fraction_of_a_core),
	};
	return RUN_TESTS(tests);
}
