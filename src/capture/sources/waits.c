/* The event source for off-CPU time. bpf/waits.bpf.c says how waits are measured. */
#include <bpf/bpf.h>

#include "base/map.h"
#include "binary/kallsyms.h"
#include "capture/bpf/collector.h"
#include "capture/bpf/cpu_rings.h"
#include "capture/bpf/stack_decoder.h"
#include "capture/source.h"
#include "capture/sources/wait_holder.h"
#include "capture/sources/wait_kind.h"
#include "capture/sources/wait_object.h"
#include "capture/sources/wait_probes.h"
#include "ingest/sink.h"

/* The probe that takes a kernel stack adds at most this many frames of its own, inside the scheduler's frame. */
#define PROBE_FRAME_LIMIT 12

/* How many open waits are reported between two drains. Even with the largest stacks, they fit the default ring. */
#define WAITS_PER_DRAIN 8

/*
 * How often waits that are still open are announced. Together with OPEN_WAIT_NS and the flusher's interval, this gets
 * such a wait into the file within a second.
 */
#define TICKS_PER_ANNOUNCEMENT 3

/* A wait's record directly follows that of its object in the same ring, so each CPU needs room for one name. */
#define HELD_NAME_LIMIT 1024

/* The name of the object of a wait whose record has not been handled yet. */
struct held_name {
	uint64_t time_ns;
	uint32_t tid;
	char *text;
};

struct waits {
	struct collector *collector;
	struct cpu_rings *rings;
	struct sink *sink;
	/*
	 * Task iterators. `adopter` starts timing the threads that already wait at attach time, and `visitor` reports
	 * the waits that are in progress.
	 */
	struct bpf_link *adopter;
	struct bpf_link *visitor;
	unsigned tick_count;
	/* It is kept after attaching, so that symbolization can share what it has read. */
	struct kallsyms *kallsyms;
	/* Guards the members below. */
	pthread_mutex_t lock;
	/* The addresses of __schedule(), or zeros if they are unknown. */
	uint64_t scheduler_start, scheduler_end;
	/* Indexed by the CPU that sent the record. */
	struct held_name names[HELD_NAME_LIMIT];
};

static struct error *create(const struct source_context *context, void **source)
{
	if (!context->options->off_cpu && !context->options->requests)
		return NULL;
	wait_probes_choose(context->collector);
	context->session->features |= FEATURE_OFF_CPU;
	struct waits *waits = NEW(struct waits);
	*waits = (struct waits){ .collector = context->collector,
		                 .rings = context->rings,
		                 .sink = context->sink,
		                 .lock = PTHREAD_MUTEX_INITIALIZER,
		                 .kallsyms = kallsyms_create("/proc/kallsyms") };
	*source = waits;
	return NULL;
}

static struct error *attach_iterator(struct collector *collector, const struct bpf_program *program,
                                     struct bpf_link **link)
{
	*link = bpf_program__attach_iter(program, NULL);
	if (!*link)
		return error_from_errno("cannot list the waiting threads");
	collector_hold(collector, *link);
	return NULL;
}

static void locate_scheduler(struct waits *waits)
{
	LOCK_SCOPE(&waits->lock);
	kallsyms_find_extent(waits->kallsyms, "__schedule", &waits->scheduler_start, &waits->scheduler_end);
}

static struct error *attach(void *source, __attribute__((unused)) uint32_t launched_pid)
{
	struct waits *waits = source;
	struct collector *collector = waits->collector;
	struct collector_bpf *skeleton = collector_skeleton(collector);
	locate_scheduler(waits);
	if (!wait_probes_locate_code(collector, waits->kallsyms))
		sink_notice(waits->sink,
		            "/proc/kallsyms lacks the addresses that spperf needs to follow a wake-up through "
		            "a loopback socket, or to detect CPU throttling (see kernel.kptr_restrict)");
	TRY(wait_probes_attach(collector));
	TRY(attach_iterator(collector, skeleton->progs.adopt_waits, &waits->adopter));
	return attach_iterator(collector, skeleton->progs.visit_waits, &waits->visitor);
}

/* Runs an iterator over all threads. It outputs one byte for each record, and the rings are drained after every few. */
static struct error *visit_threads(struct waits *waits, struct bpf_link *iterator)
{
	AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(iterator));
	if (fd < 0)
		return error_from_errno("cannot list the waiting threads");
	char emitted[WAITS_PER_DRAIN];
	for (ssize_t count; (count = read(fd, emitted, sizeof(emitted))) != 0;) {
		if (count < 0 && errno != EAGAIN && errno != EINTR)
			return error_from_errno("cannot list the waiting threads");
		cpu_rings_drain(waits->rings);
	}
	return NULL;
}

static struct error *check(void *source, bool is_launch)
{
	(void)is_launch;
	struct waits *waits = source;
	return visit_threads(waits, waits->adopter);
}

static struct error *report_open_waits(struct waits *waits, bool splits)
{
	collector_skeleton(waits->collector)->bss->splits_waits = splits;
	return visit_threads(waits, waits->visitor);
}

static void tick(void *source)
{
	struct waits *waits = source;
	struct error *error = ++waits->tick_count % TICKS_PER_ANNOUNCEMENT ? NULL : report_open_waits(waits, false);
	if (error)
		sink_notice(waits->sink, "if spperf is killed, unfinished waits may be missing: %s",
		            error_message(error));
	error_free(error);
}

static void flush(void *source)
{
	struct waits *waits = source;
	struct error *error = report_open_waits(waits, true);
	if (error)
		sink_notice_loss(waits->sink, "unfinished waits are missing: %s", error_message(error));
	error_free(error);
}

/* Drops the probe's frames and __schedule(), to match the stacks that the kernel gives for threads that still wait. */
static void drop_probe_frames(struct waits *waits, struct raw_stack *stack)
{
	LOCK_SCOPE(&waits->lock);
	for (size_t i = 0; i < MIN(stack->kernel_frame_count, PROBE_FRAME_LIMIT); i++) {
		if (stack->kernel_frames[i] >= waits->scheduler_start &&
		    stack->kernel_frames[i] < waits->scheduler_end) {
			stack->kernel_frames += i + 1;
			stack->kernel_frame_count -= i + 1;
			return;
		}
	}
}

/*
 * Returns the identity under which an event's peer is stored. A peer outside the targets keeps only its name, so all
 * such threads with one name count as one, and its pid goes into the event.
 */
static struct thread_identity identify_peer(struct thread_identity peer, bool is_target, struct event *event)
{
	if (!is_target) {
		event->peer_pid = peer.pid;
		peer.pid = peer.tid = 0;
		peer.start_time = hash_string(peer.name);
	}
	return peer;
}

/* Adds an event that has no stack. `peer` may be NULL. */
static void add_event(struct sink *sink, const struct record_header *header, const struct thread_identity *peer,
                      struct event event)
{
	sink_lock(sink);
	event.time_ns = header->time_ns;
	if (sink_would_keep(sink, event.time_ns)) {
		event.thread = sink_find_thread(sink, &header->thread);
		event.peer = peer ? sink_find_thread(sink, peer) : 0;
	}
	sink_add(sink, &event);
	sink_unlock(sink);
}

static void add_cpu_holder(struct sink *sink, const struct cpu_runs_record *record)
{
	const struct cpu_run *run = wait_holder_find(record);
	if (!run)
		return;
	struct event event = { .kind = EVENT_CPU_HOLDER };
	struct thread_identity holder = identify_peer(run->thread, run->is_target, &event);
	add_event(sink, &record->header, &holder, event);
}

static void add_throttle(struct sink *sink, const struct object_record *record)
{
	AUTO_FREE char *path = wait_object_name(record);
	add_event(sink, &record->header, NULL,
	          (struct event){ .kind = EVENT_CPU_HOLDER,
	                          .flags = EVENT_FLAG_THROTTLED,
	                          .text = path,
	                          .text_length = path ? (uint32_t)strlen(path) : 0 });
}

static void hold_name(struct waits *waits, const struct object_record *record)
{
	char *text = wait_object_name(record);
	LOCK_SCOPE(&waits->lock);
	struct held_name *name = &waits->names[record->header.cpu % HELD_NAME_LIMIT];
	free(name->text);
	*name = (struct held_name){ record->header.time_ns, record->header.thread.tid, text };
}

/* Returns the name of the wait's object, which the caller must free, or NULL. */
static char *take_name(struct waits *waits, const struct record_header *wait)
{
	LOCK_SCOPE(&waits->lock);
	struct held_name *name = &waits->names[wait->cpu % HELD_NAME_LIMIT];
	return name->time_ns == wait->time_ns && name->tid == wait->thread.tid ? TAKE(name->text) : NULL;
}

static void add_wait(struct waits *waits, struct stack_decoder *decoder, const struct stack_record *record,
                     struct raw_stack *stack)
{
	const struct wait_details *wait = &record->wait;
	struct wait_cause cause = wait_cause_of(wait);
	enum wake_origin origin = wait->was_preempted ? WAKE_NONE : wait->origin;
	AUTO_FREE char *object = take_name(waits, &record->header);
	struct event event = {
		.kind = record->header.type == RECORD_OPEN_WAIT ? EVENT_OPEN_WAIT : EVENT_WAIT,
		.wait_kind = cause.kind,
		.flags = (wait->is_split ? EVENT_FLAG_CLIPPED : 0) |
		         (origin == WAKE_BY_THREAD ? EVENT_FLAG_EXACT_PEER : 0) |
		         (origin == WAKE_BY_TIMER ? EVENT_FLAG_TIMED_OUT : 0),
		.text = object,
		.text_length = object ? (uint32_t)strlen(object) : 0,
		.weight = wait->weight_ns,
		.duration_ns = wait->duration_ns,
		.runnable_ns = wait->was_preempted ? wait->duration_ns : MIN(wait->runnable_ns, wait->duration_ns),
		.id = cause.lock_address,
	};
	struct thread_identity waker = { 0 };
	if (origin == WAKE_BY_THREAD)
		waker = identify_peer(wait->waker, wait->waker_is_target, &event);
	drop_probe_frames(waits, stack);
	stack_decoder_add(decoder, &record->header, stack, origin == WAKE_BY_THREAD ? &waker : NULL, event);
}

static void add_with_stack(struct waits *waits, struct stack_decoder *decoder, const struct stack_record *record,
                           size_t size_bytes)
{
	struct raw_stack stack = stack_decoder_parse(decoder, record, size_bytes);
	if (record->header.type == RECORD_WAKE)
		stack_decoder_add(decoder, &record->header, &stack, &record->woken,
		                  (struct event){ .kind = EVENT_WAKE });
	else
		add_wait(waits, decoder, record, &stack);
}

static void record(void *source, struct stack_decoder *decoder, const struct record_header *header, size_t size_bytes)
{
	struct waits *waits = source;
	switch (header->type) {
	case RECORD_WAIT_OBJECT:
		hold_name(waits, (const struct object_record *)header);
		break;
	case RECORD_CPU_RUNS:
		add_cpu_holder(waits->sink, (const struct cpu_runs_record *)header);
		break;
	case RECORD_THROTTLE:
		add_throttle(waits->sink, (const struct object_record *)header);
		break;
	case RECORD_THREAD_START:
		add_event(waits->sink, header, &((const struct thread_start_record *)header)->creator,
		          (struct event){ .kind = EVENT_THREAD_START });
		break;
	default:
		add_with_stack(waits, decoder, (const struct stack_record *)header, size_bytes);
	}
}

static void free_waits(void *source)
{
	struct waits *waits = source;
	kallsyms_free(waits->kallsyms);
	for (size_t i = 0; i < HELD_NAME_LIMIT; i++)
		free(waits->names[i].text);
	free(waits);
}

const struct source_type waits_source = {
	.create = create,
	.attach = attach,
	.check = check,
	.record = record,
	.tick = tick,
	.flush = flush,
	.free = free_waits,
};
