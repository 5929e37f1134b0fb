#include "capture/sources/markers/reader.h"

#include <bpf/bpf.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/threads.h"
#include "base/units.h"
#include "capture/bpf/collector.h"
#include "capture/bpf/ring_progress.h"
#include "capture/sources/markers/memory.h"
#include "capture/sources/markers/output.h"
#include "ingest/sink.h"
#include "process/processes.h"

/* A tenth of a second at 5 million spans a second. */
#define SMALLEST_RING_BYTES (32u << 20)
#define POLL_INTERVAL_MS 20
#define STREAM_LIMIT 65536
/* Each takes at most 32 KiB. */
#define HELD_BACK_LIMIT 128

/* A thread that has sent this many records directly, with no question, is not going to get a buffer. */
#define DIRECT_RECORDS_WORTH_A_NOTICE 10000

struct stream_key {
	uint64_t start_time;
	/* 0 in version 2, where a thread has at most one buffer. */
	uint64_t claimed_at;
	uint32_t pid;
	uint32_t tid;
};

struct tracked_stream {
	struct stream_key key;
	struct marker_stream stream;
	/* The last from the ring that came from the buffer, or else the last direct one; without its words. */
	struct span_batch previous;
	/* The mailbox that awaits an answer, or 0; and the flags of the last batch that asked. */
	uint64_t question;
	uint32_t question_flags;
	uint32_t direct_count;
	/* Its buffer was read after its lease ran out, so it will fire the probe before it writes again. */
	bool is_settled;
};

/* Records that the recorder has read from a thread's buffer. What the thread handed over earlier must come first. */
struct held_back_batch {
	struct span_batch *batch;
	/* The ring's end just after the buffer was read. */
	uint64_t ring_position;
};

struct marker_reader {
	const struct capture_parts *parts;
	struct marker_recorder recorder;
	int ring_fd;
	int stop_fd;
	int epoll_fd;
	pthread_t thread;
	bool is_running;
	atomic_bool is_stopping;

	/* For all that follows. */
	pthread_mutex_t lock;
	struct ring_buffer *ring;
	struct ring_progress progress;
	/* An array, oldest first. */
	ARRAY(struct held_back_batch) held_back;
	struct marker_output *output;
	/* An array. */
	ARRAY(struct marked_file) files;
	MAP(struct tracked_stream) streams;
	/* An array of the streams that have a question. */
	ARRAY(struct stream_key) asking;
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
	/* Not at the record of the thread's exit, which may overtake the last batch that names it. */
	sink_lock(reader->parts->sink);
	sink_forget_thread_name(reader->parts->sink, &tracked->previous.header.thread);
	sink_unlock(reader->parts->sink);
	struct stream_key key = tracked->key;
	marker_stream_deinit(&tracked->stream);
	map_remove(reader->streams, key);
}

void marked_file_notice_late(const struct capture_parts *parts, const struct code_file *file)
{
	sink_notice_loss(
		parts->sink,
		"the first markers of %s may be missing: it was loaded during the recording, and ran before spperf "
		"had attached to it (launch the program with spperf record -- COMMAND)",
		file->path);
}

static void announce_module(struct marker_reader *reader, struct marker_stream *stream, const struct span_batch *batch)
{
	const struct marked_file *marked = &reader->files[batch->file_number];
	marker_space_announce(&stream->space, (struct marker_module){ marked->file->binary,
	                                                              batch->module_address - marked->state_address });
	if ((batch->flags & SPAN_BATCH_MODULE_STARTED_UNRECORDED) && marked->first_pid == batch->header.thread.pid)
		marked_file_notice_late(reader->parts, marked->file);
}

static void answer(struct marker_reader *reader, uint32_t tid, uint64_t address, enum marker_clock clock)
{
	struct error *error = mailbox_answer(reader->recorder, tid, address, clock);
	if (error)
		sink_notice(reader->parts->sink, "markers are slow, and will switch themselves off: %s",
		            error_message(error));
	error_free(error);
}

/* Only once the ring has been drained, so that each answer fits what is last known of its thread. */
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
		sink_notice_loss(reader->parts->sink,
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

static void renew_sites(struct marker_reader *reader)
{
	struct marker_sites *former = marker_output_replace_sites(reader->output);
	for (ptrdiff_t i = 0; i < arrlen(reader->streams); i++)
		marker_stream_move_sites(&reader->streams[i].stream, former,
		                         marker_output_decoder(reader->output)->sites);
	marker_sites_free(former);
}

/* NULL if there are too many. */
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
		sink_count_loss(reader->parts->sink, LOSS_SPAN_EVENTS, CAUSE_LIMIT,
		                is_direct ? batch->word_count != 0 : SPAN_RECORDS_BETWEEN(batch->start, batch->end));
		return;
	}
	if (!is_direct || !tracked->previous.claimed_at) {
		tracked->previous = *batch;
		tracked->is_settled = false;
	}
	/* A batch from a buffer may hold records of a module that the announced one has replaced. */
	if (batch->module_address && is_direct)
		announce_module(reader, &tracked->stream, batch);
	marker_output_take(reader->output, &tracked->stream, batch, (const uint64_t *)(batch + 1));
	if (batch->module_address && !is_direct)
		announce_module(reader, &tracked->stream, batch);

	if (batch->question)
		take_question(reader, tracked, batch);
	else if (is_direct && ++tracked->direct_count == DIRECT_RECORDS_WORTH_A_NOTICE)
		sink_notice(
			reader->parts->sink,
			"each marker of some threads enters the kernel, which costs 2 to 3 microseconds: they may not "
			"read the clock, or all buffers are taken (see SPPERF_THREAD_BUFFERS in spperf.h)");
	if (batch->flags & SPAN_BATCH_LAST)
		drop_stream(reader, tracked);
	if (marker_sites_are_full(marker_output_decoder(reader->output)->sites))
		renew_sites(reader);
}

/* Learns of the clocks and the mappings up to now. */
static void catch_up(struct marker_reader *reader)
{
	reader->round_ns = monotonic_ns();
	tsc_clock_read(&marker_output_decoder(reader->output)->clock);
	processes_catch_up(reader->parts->processes);
}

/* A round ends at the first batch that is younger than it, however fast the targets write. */
static int handle_batch(void *context, void *record, __attribute__((unused)) size_t size_bytes)
{
	struct marker_reader *reader = context;
	const struct span_batch *batch = record;
	bool ends_round = batch->header.time_ns > reader->round_ns;
	if (ends_round)
		catch_up(reader);
	take_batch(reader, batch);
	return ends_round ? -EAGAIN : 0;
}

/* Takes the held-back batches whose turn has come. */
static void take_held_back(struct marker_reader *reader)
{
	while (arrlen(reader->held_back) &&
	       ring_progress_has_reached(&reader->progress, reader->held_back[0].ring_position)) {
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

/* Whether the ring has no more records that can be read now. */
static bool drain(struct marker_reader *reader)
{
	catch_up(reader);
	bool is_empty = ring_buffer__consume(reader->ring) >= 0;
	take_held_back(reader);
	answer_questions(reader);
	return is_empty;
}

static void *run_reader(void *context)
{
	struct marker_reader *reader = context;
	for (bool is_empty = true; !reader->is_stopping;) {
		struct epoll_event events[2];
		/* Even with more to do it pauses, so that the main thread gets the lock. */
		epoll_wait(reader->epoll_fd, events, COUNT_OF(events), is_empty ? POLL_INTERVAL_MS : 1);
		LOCK_SCOPE(&reader->lock);
		is_empty = drain(reader);
	}
	return NULL;
}

static void drain_again(void *reader)
{
	drain(reader);
}

/* Waits for a blocked ring too. False if it gave up. */
static bool drain_all(struct marker_reader *reader)
{
	return ring_progress_drain_all(&reader->progress, drain_again, reader, reader->parts->sink);
}

/* An array of the last batches of the threads that may hold back records. */
static ARRAY(struct span_batch) list_holders(struct marker_reader *reader, bool all)
{
	LOCK_SCOPE(&reader->lock);
	if (all)
		drain_all(reader);
	else
		drain(reader);
	ARRAY(struct span_batch) batches = NULL;
	for (struct tracked_stream *at = reader->streams; at && at < reader->streams + arrlen(reader->streams); at++) {
		bool is_idle = at->previous.header.time_ns + MARKER_LEASE_NS < reader->round_ns;
		if (at->previous.claimed_at && (all || (is_idle && !at->is_settled)))
			arrput(batches, at->previous);
		at->is_settled = is_idle;
	}
	return batches;
}

/* Takes over the batch. False if the queue is full, and stays so. */
static bool queue_held_back(struct marker_reader *reader, struct span_batch *batch)
{
	LOCK_SCOPE(&reader->lock);
	if (arrlen(reader->held_back) == HELD_BACK_LIMIT && !drain_all(reader)) {
		free(batch);
		return false;
	}
	arrput(reader->held_back, ((struct held_back_batch){ batch, ring_progress_end(&reader->progress) }));
	return true;
}

void marker_reader_collect(struct marker_reader *reader, bool from_all_threads)
{
	AUTO_ARRAY(struct span_batch) holders = list_holders(reader, from_all_threads);
	FOR_EACH(previous, holders) {
		struct span_batch *batch = target_read_batch(previous);
		if (batch && !queue_held_back(reader, batch))
			break;
		if (!batch && errno == EPERM)
			sink_notice_loss(reader->parts->sink,
			                 "the last markers of idle threads are missing: cannot read the "
			                 "target's memory (run with sudo, or with CAP_SYS_PTRACE)");
	}
	/* A thread that could not be read has ended, or has handed its records over. */
	LOCK_SCOPE(&reader->lock);
	if (from_all_threads)
		drain_all(reader);
	else
		drain(reader);
}

void marker_reader_forget(struct marker_reader *reader, uint32_t pid)
{
	LOCK_SCOPE(&reader->lock);
	AUTO_ARRAY(struct stream_key) ended = NULL;
	for (ptrdiff_t i = 0; i < arrlen(reader->streams); i++) {
		struct stream_key key = reader->streams[i].key;
		if ((!pid || key.pid == pid) && tgkill((pid_t)key.pid, (pid_t)key.tid, 0) != 0 && errno == ESRCH)
			arrput(ended, key);
	}
	if (ended || !pid)
		drain_all(reader);
	FOR_EACH(key, ended) {
		struct tracked_stream *tracked = map_find(reader->streams, *key);
		if (!tracked)
			continue;
		/* In version 1, a thread that changes buffers leaves a stream behind. */
		if (tracked->previous.claimed_at && (tracked->previous.flags & SPAN_BATCH_VERSION_2))
			sink_notice_loss(reader->parts->sink, "the last markers of some threads may be missing: the "
			                                      "kernel was too busy to report their ends");
		drop_stream(reader, tracked);
	}
}

static bool watch(const struct marker_reader *reader, int fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	return epoll_ctl(reader->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

struct error *marker_reader_create(const struct capture_parts *parts, struct marker_recorder recorder,
                                   struct marker_reader **out)
{
	AUTO(marker_reader_free) struct marker_reader *reader = NEW(struct marker_reader);
	uint32_t size_bytes = SMALLEST_RING_BYTES / (parts->options->is_low_memory ? 2 : 1), slot = 0;
	while (size_bytes < parts->options->buffer_bytes && size_bytes < 1u << 30)
		size_bytes *= 2;
	*reader = (struct marker_reader){
		.parts = parts,
		.recorder = recorder,
		.stop_fd = eventfd(0, EFD_CLOEXEC),
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.output = marker_output_create(parts),
	};
	reader->ring_fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "spperf_spans", 0, 0, size_bytes, NULL);
	int slots_fd = bpf_map__fd(collector_skeleton(parts->collector)->maps.span_ring);
	if (reader->ring_fd < 0 || bpf_map_update_elem(slots_fd, &slot, &reader->ring_fd, BPF_ANY) != 0)
		return error_from_errno("cannot make a ring of %s for spans", format_size(size_bytes).text);
	reader->ring = ring_buffer__new(reader->ring_fd, handle_batch, reader, NULL);
	if (!reader->ring || !ring_progress_init(&reader->progress, reader->ring_fd) ||
	    !watch(reader, reader->ring_fd) || !watch(reader, reader->stop_fd))
		return error_from_errno("cannot read the ring for spans");
	catch_up(reader);
	TRY(thread_start(&reader->thread, "spperf-spans", run_reader, reader));
	reader->is_running = true;
	*out = TAKE(reader);
	return NULL;
}

void marker_reader_set_file(struct marker_reader *reader, size_t index, struct marked_file file)
{
	LOCK_SCOPE(&reader->lock);
	arrsetlen(reader->files, index + 1);
	reader->files[index] = file;
}

static void end_thread(struct marker_reader *reader)
{
	if (!reader->is_running)
		return;
	reader->is_stopping = true;
	eventfd_write(reader->stop_fd, 1);
	pthread_join(reader->thread, NULL);
	reader->is_running = false;
}

void marker_reader_stop(struct marker_reader *reader)
{
	end_thread(reader);
	marker_reader_forget(reader, 0);
	marker_reader_collect(reader, true);
}

void marker_reader_free(struct marker_reader *reader)
{
	end_thread(reader);
	for (ptrdiff_t i = 0; i < arrlen(reader->streams); i++)
		marker_stream_deinit(&reader->streams[i].stream);
	map_free(reader->streams);
	FOR_EACH(held, reader->held_back)
		free(held->batch);
	arrfree(reader->held_back);
	arrfree(reader->asking);
	arrfree(reader->files);
	marker_output_free(reader->output);
	ring_buffer__free(reader->ring);
	ring_progress_deinit(&reader->progress);
	cleanup_fd(&reader->ring_fd);
	cleanup_fd(&reader->stop_fd);
	cleanup_fd(&reader->epoll_fd);
	free(reader);
}
