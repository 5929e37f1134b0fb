#include "capture/sources/markers/reader.h"

#include <signal.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/units.h"
#include "capture/bpf/collector.h"
#include "capture/bpf/ring.h"
#include "capture/drain_loop.h"
#include "capture/sources/markers/memory.h"
#include "capture/sources/markers/output.h"

/* Enough for a tenth of a second at 5 million spans a second. */
#define SMALLEST_RING_BYTES (32u << 20)
#define POLL_INTERVAL_MS 20
#define STREAM_LIMIT 65536
/* The most batches that wait in `held_back`. Each takes at most 32 KiB. */
#define HELD_BACK_LIMIT 128

/* A thread that has sent this many records one by one, without asking for a clock, will never use a buffer. */
#define DIRECT_RECORDS_WORTH_A_NOTICE 10000

struct stream_key {
	uint64_t start_time;
	/* When the buffer was claimed. 0 in version 2 of the protocol, in which a thread has at most one buffer. */
	uint64_t claimed_at;
	uint32_t pid;
	uint32_t tid;
};

struct tracked_stream {
	struct stream_key key;
	struct marker_stream stream;
	/* The header of the last batch that came from the thread's buffer. Without a buffer, that of its last batch. */
	struct span_batch previous;
	/* The address of the mailbox that awaits an answer, or 0, and the flags of the last batch that asked. */
	uint64_t question;
	uint32_t question_flags;
	uint32_t direct_count;
	/*
	 * The buffer has been read since the thread's lease expired. It need not be read again, because the thread must
	 * fire the probe before it writes another record.
	 */
	bool is_settled;
};

/*
 * Records that the recorder has read out of a thread's buffer. They wait until the ring has been read up to
 * `ring_position`, because batches that the thread handed over earlier must be decoded first.
 */
struct held_back_batch {
	struct span_batch *batch;
	/* The ring's end just after the buffer was read. */
	uint64_t ring_position;
};

struct marker_reader {
	struct sink *sink;
	struct processes *processes;
	struct marker_recorder recorder;
	struct drain_loop *loop;

	/* The loop's lock guards the members below. */
	struct ring *ring;
	/* Oldest first. */
	ARRAY(struct held_back_batch) held_back;
	struct marker_output *output;
	ARRAY(struct marked_file) files;
	MAP(struct tracked_stream) streams;
	/* The streams whose thread awaits an answer. */
	ARRAY(struct stream_key) asking;
	/* When the reader last caught up with the clocks and the mappings. */
	uint64_t round_ns;
};

static struct stream_key key_of(const struct span_batch *batch)
{
	const struct thread_identity *thread = &batch->header.thread;
	return (struct stream_key){ thread->start_time, batch->flags & SPAN_BATCH_VERSION_2 ? 0 : batch->claimed_at,
		                    thread->pid, thread->tid };
}

static void drop_stream(struct marker_reader *reader, struct tracked_stream *tracked)
{
	/*
	 * The name that the thread gave itself is forgotten here and not at its exit, because the record of the
	 * thread's exit can overtake its last batch.
	 */
	sink_lock(reader->sink);
	sink_forget_thread_name(reader->sink, &tracked->previous.header.thread);
	sink_unlock(reader->sink);
	struct stream_key key = tracked->key;
	marker_stream_deinit(&tracked->stream);
	map_remove(reader->streams, key);
}

void marked_file_notice_late(struct sink *sink, const struct code_file *file)
{
	sink_notice_loss(
		sink,
		"the first markers of %s may be missing: it was loaded during the recording, and ran before spperf "
		"had attached to it (launch the program with spperf record -- COMMAND)",
		file->path);
}

static void announce_module(struct marker_reader *reader, struct marker_stream *stream, const struct span_batch *batch)
{
	const struct marked_file *marked = &reader->files[batch->file_number];
	marker_address_space_add(&stream->space, (struct marker_module){ marked->file->binary,
	                                                                 batch->module_address - marked->state_address,
	                                                                 marked->is_version_2 ? NULL : marked->file });
	if ((batch->flags & SPAN_BATCH_MODULE_STARTED_UNRECORDED) && marked->first_pid == batch->header.thread.pid)
		marked_file_notice_late(reader->sink, marked->file);
}

static void answer(struct marker_reader *reader, uint32_t tid, uint64_t address, enum marker_clock clock)
{
	struct error *error = mailbox_answer(reader->recorder, tid, address, clock);
	if (error)
		sink_notice(reader->sink, "markers are slow, and will switch themselves off: %s", error_message(error));
	error_free(error);
}

/* Runs only after the ring has been drained, so that each answer is based on the latest batch of its thread. */
static void answer_questions(struct marker_reader *reader)
{
	FOR_EACH(key, reader->asking) {
		struct tracked_stream *tracked = map_find(reader->streams, *key);
		if (!tracked || !tracked->question)
			continue;
		answer(reader, key->tid, tracked->question,
		       marker_clock_for(reader->recorder, tracked->question_flags));
		tracked->question = 0;
	}
	ARRAY_CLEAR(reader->asking);
}

static void take_question(struct marker_reader *reader, struct tracked_stream *tracked, const struct span_batch *batch)
{
	if (batch->flags & SPAN_BATCH_SWITCHED_OFF) {
		sink_notice_loss(reader->sink,
		                 "some markers of %s are missing: a process switched them off, since spperf did not "
		                 "answer it in time",
		                 reader->files[batch->file_number].file->path);
		answer(reader, tracked->key.tid, batch->question, MARKER_NO_CLOCK);
		return;
	}
	if (!tracked->question)
		arrput(reader->asking, tracked->key);
	tracked->question = batch->question;
	tracked->question_flags = batch->flags;
}

/* Starts a new set of sites that holds only those of open scopes, which bounds their memory. */
static void renew_sites(struct marker_reader *reader)
{
	struct marker_sites *former = marker_output_replace_sites(reader->output);
	FOR_EACH(tracked, reader->streams)
		marker_stream_move_sites(&tracked->stream, former, marker_output_decoder(reader->output)->sites);
	marker_sites_free(former);
}

/* Returns the batch's stream, which is created if need be. Returns NULL if there are too many streams. */
static struct tracked_stream *track(struct marker_reader *reader, const struct span_batch *batch)
{
	struct stream_key key = key_of(batch);
	if (!map_contains(reader->streams, key) && arrlen(reader->streams) < STREAM_LIMIT) {
		struct tracked_stream fresh = { .key = key, .stream = marker_stream_begin(batch) };
		map_put_entry(reader->streams, fresh);
	}
	return map_find(reader->streams, key);
}

static void take_batch(struct marker_reader *reader, const struct span_batch *batch)
{
	bool is_direct = batch->flags & SPAN_BATCH_DIRECT;
	struct tracked_stream *tracked = track(reader, batch);
	if (!tracked) {
		sink_count_loss(reader->sink, LOSS_SPAN_EVENTS, CAUSE_LIMIT,
		                is_direct ? batch->word_count != 0 : SPAN_RECORDS_BETWEEN(batch->start, batch->end));
		return;
	}
	if (!is_direct || !tracked->previous.claimed_at) {
		tracked->previous = *batch;
		tracked->is_settled = false;
	}
	/* A buffered batch may still hold records of an older module at the same addresses, so it is decoded first. */
	if (batch->module_address && is_direct)
		announce_module(reader, &tracked->stream, batch);
	marker_output_take(reader->output, &tracked->stream, batch, (const uint64_t *)(batch + 1));
	if (batch->module_address && !is_direct)
		announce_module(reader, &tracked->stream, batch);

	if (batch->question)
		take_question(reader, tracked, batch);
	else if (is_direct && ++tracked->direct_count == DIRECT_RECORDS_WORTH_A_NOTICE)
		sink_notice(
			reader->sink,
			"each marker of some threads enters the kernel, which costs 2 to 3 microseconds: they may not "
			"read the clock, or all buffers are taken (see SPPERF_THREAD_BUFFERS in spperf.h)");
	if (batch->flags & SPAN_BATCH_LAST)
		drop_stream(reader, tracked);
	if (marker_sites_are_full(marker_output_decoder(reader->output)->sites))
		renew_sites(reader);
}

/* Reads the clocks, and applies the changes to mappings up to now. */
static void catch_up(void *context)
{
	struct marker_reader *reader = context;
	reader->round_ns = monotonic_ns();
	tsc_clock_read(&marker_output_decoder(reader->output)->clock);
	processes_catch_up(reader->processes);
}

static void handle_batch(void *reader, const struct record_header *record, __attribute__((unused)) size_t size_bytes)
{
	take_batch(reader, (const struct span_batch *)record);
}

/* Decodes the held-back batches that no earlier batch in the ring precedes any more. */
static void take_held_back(struct marker_reader *reader)
{
	while (arrlen(reader->held_back) && ring_has_reached(reader->ring, reader->held_back[0].ring_position)) {
		AUTO_FREE struct span_batch *batch = reader->held_back[0].batch;
		arrdel(reader->held_back, 0);
		struct stream_key key = key_of(batch);
		struct tracked_stream *tracked = map_find(reader->streams, key);
		if (!tracked)
			continue;
		marker_output_take(reader->output, &tracked->stream, batch, (const uint64_t *)(batch + 1));
		if (batch->unpublished)
			tracked->is_settled = false;
	}
}

/* Returns true if it left records in the ring. The caller holds the loop's lock. */
static bool drain(void *context)
{
	struct marker_reader *reader = context;
	catch_up(reader);
	bool has_more = ring_drain(reader->ring, reader->round_ns);
	take_held_back(reader);
	answer_questions(reader);
	return has_more;
}

/* Also waits for a blocked ring. Returns false if it gave up. */
static bool drain_all(struct marker_reader *reader)
{
	return ring_flush(reader->ring, drain, reader, reader->sink);
}

/* Returns the last batch of each thread whose buffer may hold records: of all such threads, or of the idle ones. */
static ARRAY(struct span_batch) list_buffers(struct marker_reader *reader, bool all)
{
	DRAIN_SCOPE(reader->loop);
	if (all)
		drain_all(reader);
	else
		drain(reader);
	ARRAY(struct span_batch) batches = NULL;
	FOR_EACH(tracked, reader->streams) {
		bool is_idle = tracked->previous.header.time_ns + MARKER_LEASE_NS < reader->round_ns;
		if (tracked->previous.claimed_at && (all || (is_idle && !tracked->is_settled)))
			arrput(batches, tracked->previous);
		tracked->is_settled = is_idle;
	}
	return batches;
}

/* Takes over the batch. Returns false if the queue is full and a blocked ring keeps it from emptying. */
static bool queue_held_back(struct marker_reader *reader, struct span_batch *batch)
{
	DRAIN_SCOPE(reader->loop);
	if (arrlen(reader->held_back) == HELD_BACK_LIMIT && !drain_all(reader)) {
		free(batch);
		return false;
	}
	arrput(reader->held_back, ((struct held_back_batch){ batch, ring_end(reader->ring) }));
	return true;
}

void marker_reader_collect(struct marker_reader *reader, bool from_all_threads)
{
	AUTO_ARRAY(struct span_batch) buffers = list_buffers(reader, from_all_threads);
	FOR_EACH(previous, buffers) {
		struct span_batch *batch = marker_buffer_read_batch(previous);
		if (batch && !queue_held_back(reader, batch))
			break;
		if (!batch && errno == EPERM)
			sink_notice_loss(reader->sink, "the last markers of idle threads are missing: cannot read the "
			                               "target's memory (run with sudo, or with CAP_SYS_PTRACE)");
	}
	/* If a buffer could not be read, its thread has ended or has handed over, so its records are in the ring. */
	DRAIN_SCOPE(reader->loop);
	if (from_all_threads)
		drain_all(reader);
	else
		drain(reader);
}

void marker_reader_forget(struct marker_reader *reader, uint32_t pid)
{
	DRAIN_SCOPE(reader->loop);
	AUTO_ARRAY(struct stream_key) ended = NULL;
	FOR_EACH(tracked, reader->streams) {
		struct stream_key key = tracked->key;
		if ((!pid || key.pid == pid) && tgkill((pid_t)key.pid, (pid_t)key.tid, 0) != 0 && errno == ESRCH)
			arrput(ended, key);
	}
	if (ended || !pid)
		drain_all(reader);
	FOR_EACH(key, ended) {
		struct tracked_stream *tracked = map_find(reader->streams, *key);
		if (!tracked)
			continue;
		/* In version 1 a leftover stream is normal, since a thread leaves one whenever it changes buffers. */
		if (tracked->previous.claimed_at && (tracked->previous.flags & SPAN_BATCH_VERSION_2))
			sink_notice_loss(reader->sink, "the last markers of some threads may be missing: the "
			                               "kernel was too busy to report their ends");
		drop_stream(reader, tracked);
	}
}

struct error *marker_reader_create(struct collector *collector, struct processes *processes, struct sink *sink,
                                   struct marker_reader_settings settings, struct marker_recorder recorder,
                                   struct marker_reader **out)
{
	AUTO(marker_reader_free) struct marker_reader *reader = NEW(struct marker_reader);
	uint32_t size_bytes = SMALLEST_RING_BYTES / (settings.is_low_memory ? 2 : 1);
	while (size_bytes < settings.buffer_bytes && size_bytes < 1u << 30)
		size_bytes *= 2;
	settings.symbols.is_for_spans = true;
	*reader = (struct marker_reader){
		.sink = sink,
		.processes = processes,
		.recorder = recorder,
		.loop = drain_loop_create(POLL_INTERVAL_MS, drain, reader),
		.output = marker_output_create(
			sink, function_names_create(elf_symbolizer_create(settings.symbols), processes, sink)),
	};
	reader->ring =
		ring_create("spperf_spans", size_bytes, bpf_map__fd(collector_skeleton(collector)->maps.span_ring), 0,
	                    (struct ring_handler){ reader, catch_up, handle_batch });
	if (!reader->ring)
		return error_from_errno("cannot make a ring of %s for spans", format_size(size_bytes).text);
	if (!drain_loop_watch(reader->loop, ring_fd(reader->ring)))
		return error_from_errno("cannot read the ring for spans");
	catch_up(reader);
	TRY(drain_loop_start(reader->loop, "spperf-spans"));
	*out = TAKE(reader);
	return NULL;
}

void marker_reader_set_file(struct marker_reader *reader, size_t index, struct marked_file file)
{
	DRAIN_SCOPE(reader->loop);
	arrsetlen(reader->files, index + 1);
	reader->files[index] = file;
}

void marker_reader_stop(struct marker_reader *reader)
{
	drain_loop_stop(reader->loop);
	marker_reader_forget(reader, 0);
	marker_reader_collect(reader, true);
}

void marker_reader_free(struct marker_reader *reader)
{
	drain_loop_free(reader->loop);
	FOR_EACH(tracked, reader->streams)
		marker_stream_deinit(&tracked->stream);
	map_free(reader->streams);
	FOR_EACH(held, reader->held_back)
		free(held->batch);
	arrfree(reader->held_back);
	arrfree(reader->asking);
	arrfree(reader->files);
	marker_output_free(reader->output);
	ring_free(reader->ring);
	free(reader);
}
