/* The source of off-CPU time. bpf/waits.bpf.c says how waits are measured. */
#include <bpf/bpf.h>

#include "base/map.h"
#include "binary/kallsyms.h"
#include "capture/bpf/collector.h"
#include "capture/bpf/rings.h"
#include "capture/sources/wait_kind.h"
#include "ingest/sink.h"
#include "ingest/stack_decoder.h"
#include "system/procfs.h"

/* Below the scheduler's frame, a stack shows at most this many of the probe that took it. */
#define PROBE_FRAME_LIMIT 12

/* Open waits that are reported between two drains: with the largest stacks, they still fit the default ring. */
#define WAITS_PER_DRAIN 8

/* Together with OPEN_WAIT_NS and the flusher's interval, this gets a wait that goes on into the file within a second.
 */
#define TICKS_PER_ANNOUNCEMENT 3

/* Waits are followed for this many threads at once, or for twice as many as the machine has at the start. */
#define LEAST_THREAD_LIMIT 65536

struct waits {
	const struct capture_parts *parts;
	struct bpf_link *adopter;
	struct bpf_link *visitor;
	unsigned tick_count;
	/* Guards the two below. */
	pthread_mutex_t lock;
	struct kallsyms *kallsyms;
	struct {
		uint64_t key;
		bool value;
	} * is_scheduler;
};

static uint32_t thread_limit(void)
{
	AUTO_FREE char *load = read_kernel_file("/proc/loadavg");
	const char *slash = load ? strchr(load, '/') : NULL;
	uint32_t thread_count = slash ? (uint32_t)strtoul(slash + 1, NULL, 10) : 0;
	return MAX(2 * thread_count, LEAST_THREAD_LIMIT);
}

static struct error *create(const struct capture_parts *parts, void **source)
{
	if (!parts->options->off_cpu)
		return NULL;
	struct collector_bpf *skeleton = collector_skeleton(parts->collector);
	bool has_tracepoint = collector_has_tracepoint(parts->collector, "sched_exit_tp");
	bpf_program__set_autoload(has_tracepoint ? skeleton->progs.wait_end : skeleton->progs.wait_end_by_kprobe, true);
	bpf_program__set_autoload(skeleton->progs.wait_begin, true);
	bpf_program__set_autoload(skeleton->progs.wait_wake, true);
	bpf_program__set_autoload(skeleton->progs.adopt_waits, true);
	bpf_program__set_autoload(skeleton->progs.visit_waits, true);
	bpf_map__set_max_entries(skeleton->maps.wait_states, thread_limit());
	parts->session->features |= FEATURE_OFF_CPU;
	struct waits *waits = NEW(struct waits);
	*waits = (struct waits){ .parts = parts,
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
	struct collector *collector = waits->parts->collector;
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
	/* It is read now, so that the first wait does not hold up the draining. */
	kallsyms_available(waits->kallsyms);
	return attach_iterator(collector, skeleton->progs.visit_waits, &waits->visitor);
}

/* Runs an iterator over all threads, and drains what it emits on the way. */
static struct error *visit_threads(struct waits *waits, struct bpf_link *iterator)
{
	AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(iterator));
	if (fd < 0)
		return error_from_errno("cannot list the waiting threads");
	char emitted[WAITS_PER_DRAIN];
	for (ssize_t count; (count = read(fd, emitted, sizeof(emitted))) != 0;) {
		if (count < 0 && errno != EAGAIN && errno != EINTR)
			return error_from_errno("cannot list the waiting threads");
		rings_drain(waits->parts->rings);
	}
	return NULL;
}

static struct error *check(void *source, bool is_launch)
{
	(void)is_launch;
	struct waits *waits = source;
	return visit_threads(waits, waits->adopter);
}

static struct error *report_open_waits(struct waits *waits, bool cuts)
{
	collector_skeleton(waits->parts->collector)->bss->cuts_waits = cuts;
	return visit_threads(waits, waits->visitor);
}

static void tick(void *source)
{
	struct waits *waits = source;
	struct error *error = ++waits->tick_count % TICKS_PER_ANNOUNCEMENT ? NULL : report_open_waits(waits, false);
	if (error)
		sink_notice(waits->parts->sink, "if spperf is killed, unfinished waits may be missing: %s",
		            error_message(error));
	error_free(error);
}

static void flush(void *source)
{
	struct waits *waits = source;
	struct error *error = report_open_waits(waits, true);
	if (error)
		sink_notice_loss(waits->parts->sink, "unfinished waits are missing: %s", error_message(error));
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

/* Drops our own frames and the scheduler's innermost, as the kernel does for a thread that still waits. */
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

/* Of a thread outside the targets, only the name is kept. */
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
		.flags = wait->is_cut ? EVENT_FLAG_CUT : 0,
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
