/* The event source for off-CPU time. bpf/waits.bpf.c says how waits are measured. */
#include <bpf/bpf.h>

#include "base/map.h"
#include "binary/kallsyms.h"
#include "capture/bpf/collector.h"
#include "capture/bpf/cpu_rings.h"
#include "capture/bpf/stack_decoder.h"
#include "capture/source.h"
#include "capture/sources/wait_kind.h"
#include "ingest/sink.h"
#include "system/procfs.h"

/* The probe that takes a kernel stack adds at most this many frames of its own, inside the scheduler's frame. */
#define PROBE_FRAME_LIMIT 12

/* How many open waits are reported between two drains. Even with the largest stacks, they fit the default ring. */
#define WAITS_PER_DRAIN 8

/*
 * How often waits that are still open are announced. Together with OPEN_WAIT_NS and the flusher's interval, this gets
 * such a wait into the file within a second.
 */
#define TICKS_PER_ANNOUNCEMENT 3

/* Waits are followed for this many threads at once, or for twice as many as the machine has, if that is more. */
#define MINIMUM_THREAD_LIMIT 65536

struct classified_address {
	uint64_t key;
	/* The kernel address lies in __schedule(). */
	bool value;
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
	/* Guards the two members below. */
	pthread_mutex_t lock;
	struct kallsyms *kallsyms;
	MAP(struct classified_address) is_scheduler;
};

static uint32_t thread_limit(void)
{
	AUTO_FREE char *load = read_kernel_file("/proc/loadavg");
	const char *slash = load ? strchr(load, '/') : NULL;
	uint32_t thread_count = slash ? (uint32_t)strtoul(slash + 1, NULL, 10) : 0;
	return MAX(2 * thread_count, MINIMUM_THREAD_LIMIT);
}

static struct error *create(const struct source_context *context, void **source)
{
	if (!context->options->off_cpu)
		return NULL;
	struct collector_bpf *skeleton = collector_skeleton(context->collector);
	bool has_tracepoint = collector_has_tracepoint(context->collector, "sched_exit_tp");
	bpf_program__set_autoload(has_tracepoint ? skeleton->progs.wait_end : skeleton->progs.wait_end_by_kprobe, true);
	bpf_program__set_autoload(skeleton->progs.wait_begin, true);
	bpf_program__set_autoload(skeleton->progs.wait_wake, true);
	bpf_program__set_autoload(skeleton->progs.adopt_waits, true);
	bpf_program__set_autoload(skeleton->progs.visit_waits, true);
	bpf_map__set_max_entries(skeleton->maps.wait_states, thread_limit());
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

static struct error *attach(void *source, __attribute__((unused)) uint32_t launched_pid)
{
	struct waits *waits = source;
	struct collector *collector = waits->collector;
	struct collector_bpf *skeleton = collector_skeleton(collector);
	if (bpf_program__autoload(skeleton->progs.wait_end))
		TRY(collector_attach(collector, skeleton->progs.wait_end));
	else
		TRY(error_remedy(
			collector_attach_kprobe(collector, skeleton->progs.wait_end_by_kprobe, "finish_task_switch"),
			"--off-cpu needs kprobes, or Linux 6.16"));
	TRY(collector_attach(collector, skeleton->progs.wait_wake));
	TRY(collector_attach(collector, skeleton->progs.wait_begin));
	TRY(attach_iterator(collector, skeleton->progs.adopt_waits, &waits->adopter));
	/* This reads kallsyms now, so that the first wait does not make a draining thread do so. */
	kallsyms_available(waits->kallsyms);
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

static bool is_scheduler(struct waits *waits, uint64_t address)
{
	ptrdiff_t index = map_position(waits->is_scheduler, address);
	if (index >= 0)
		return waits->is_scheduler[index].value;
	const char *name = kallsyms_find(waits->kallsyms, address);
	bool answer = name && strcmp(name, "__schedule") == 0;
	map_put(waits->is_scheduler, address, answer);
	return answer;
}

/* Drops the probe's frames and __schedule(), to match the stacks that the kernel gives for threads that still wait. */
static void drop_probe_frames(struct waits *waits, struct raw_stack *stack)
{
	LOCK_SCOPE(&waits->lock);
	for (size_t i = 0; i < MIN(stack->kernel_frame_count, PROBE_FRAME_LIMIT); i++) {
		if (is_scheduler(waits, stack->kernel_frames[i])) {
			stack->kernel_frames += i + 1;
			stack->kernel_frame_count -= i + 1;
			return;
		}
	}
}

/* If the waker is not a target, only its name is recorded, and all such threads with one name count as one. */
static struct thread_identity identify_waker(const struct wait_details *wait)
{
	struct thread_identity waker = wait->waker;
	if (!wait->waker_is_target) {
		waker.pid = waker.tid = 0;
		waker.start_time = hash_string(waker.name);
	}
	return waker;
}

static void record(void *source, struct stack_decoder *decoder, const struct record_header *header, size_t size_bytes)
{
	const struct stack_record *stack_record = (const struct stack_record *)header;
	struct raw_stack stack = stack_decoder_parse(decoder, stack_record, size_bytes);
	if (header->type == RECORD_WAKE) {
		stack_decoder_add(decoder, header, &stack, &stack_record->woken, (struct event){ .kind = EVENT_WAKE });
		return;
	}
	const struct wait_details *wait = &stack_record->wait;
	struct wait_cause cause = wait_cause_of(wait);
	struct event event = {
		.kind = header->type == RECORD_OPEN_WAIT ? EVENT_OPEN_WAIT : EVENT_WAIT,
		.wait_kind = cause.kind,
		.flags = wait->is_split ? EVENT_FLAG_CLIPPED : 0,
		.weight = wait->weight_ns,
		.duration_ns = wait->duration_ns,
		.runnable_ns = wait->was_preempted ? wait->duration_ns : MIN(wait->runnable_ns, wait->duration_ns),
		.id = cause.lock_address,
	};
	struct thread_identity waker = identify_waker(wait);
	drop_probe_frames(source, &stack);
	stack_decoder_add(decoder, header, &stack, cause.has_waker ? &waker : NULL, event);
}

static void free_waits(void *source)
{
	struct waits *waits = source;
	kallsyms_free(waits->kallsyms);
	map_free(waits->is_scheduler);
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
