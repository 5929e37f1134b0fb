/*
 * The source of spans from spperf.h. It puts its probes into each file that has markers, for all processes at once, so
 * that children and further runs are covered from their first instruction. Until there is such a file it costs nothing.
 */
#include <string.h>
#include <sys/prctl.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/threads.h"
#include "capture/sources/markers/clock.h"
#include "capture/sources/markers/liveness_thread.h"
#include "capture/sources/markers/memory.h"
#include "capture/sources/markers/probes.h"
#include "capture/sources/markers/reader.h"
#include "ingest/sink.h"

#define PROVIDER "spperf"

struct markers {
	const struct capture_parts *parts;
	struct marker_reader *reader;
	struct liveness_thread liveness_thread;
	/* The targets' first files have been told. */
	bool is_checked;
	struct marker_recorder recorder;
	uint64_t attached_ns;
	/* An array, in the order of `files`. */
	ARRAY(struct marker_probes) probes;
	struct marked_file files[MARKER_FILE_LIMIT];
};

static struct error *create(const struct capture_parts *parts, void **source)
{
	struct collector_bpf *skeleton = collector_skeleton(parts->collector);
	bpf_program__set_autoload(skeleton->progs.take_span_batch, true);
	marker_probes_prepare(skeleton->progs.take_span_batch);
	bpf_program__set_autoload(skeleton->progs.read_thread_flags, true);
	bpf_program__set_autoload(skeleton->progs.end_spans_at_tracepoint, true);
	bpf_program__set_autoload(skeleton->progs.end_spans_at_kprobe,
	                          access("/sys/bus/event_source/devices/kprobe", F_OK) == 0);
	struct markers *markers = *source = NEW(struct markers);
	markers->parts = parts;
	if (parts->options->command)
		TRY(liveness_thread_start(&markers->liveness_thread));
	/* With --no-children, a module of version 1 compares the id with its parent's. */
	bool uses_pid = !markers->liveness_thread.id || parts->options->no_children;
	markers->recorder = (struct marker_recorder){ uses_pid ? (uint32_t)getpid() : markers->liveness_thread.id,
		                                      tsc_is_trusted() };
	return NULL;
}

static char *launch_variable(void *source)
{
	struct markers *markers = source;
	return format_string("SPPERF_RECORDER=%u%s:%d:%u", markers->recorder.id,
	                     markers->parts->options->no_children ? "!" : "", getpid(), markers->liveness_thread.id);
}

static uint32_t read_thread_flags(const struct collector_bpf *skeleton)
{
	int64_t flags = collector_run(skeleton->progs.read_thread_flags, 0);
	return flags < 0 ? 0 : (uint32_t)flags;
}

/* Finds the flag by forbidding this thread the TSC for a moment. Other flags come and go, so it looks a few times. */
static void find_tsc_flag(struct collector_bpf *skeleton)
{
	uint32_t flag = UINT32_MAX;
	for (int i = 0; i < 4; i++) {
		flag &= ~read_thread_flags(skeleton);
		if (prctl(PR_SET_TSC, PR_TSC_SIGSEGV) != 0)
			return;
		flag &= read_thread_flags(skeleton);
		prctl(PR_SET_TSC, PR_TSC_ENABLE);
	}
	skeleton->bss->tsc_forbidden_flag = flag;
}

static bool watch_tracepoint(struct collector *collector, const char *name)
{
	const struct bpf_program *program = collector_skeleton(collector)->progs.end_spans_at_tracepoint;
	struct bpf_link *link = bpf_program__attach_raw_tracepoint(program, name);
	if (link)
		collector_hold(collector, link);
	return link != NULL;
}

/* Where neither a tracepoint nor a kprobe comes early enough, the threads' last batches say so. */
static struct error *watch_thread_ends(struct collector *collector)
{
	const struct bpf_program *kprobe = collector_skeleton(collector)->progs.end_spans_at_kprobe;
	if (!watch_tracepoint(collector, "sched_process_exit") || !watch_tracepoint(collector, "sched_process_exec"))
		return error_from_errno("cannot watch the ends of threads");
	bool sees_exec_early = watch_tracepoint(collector, "sched_prepare_exec");
	if (!bpf_program__autoload(kprobe))
		return NULL;
	error_free(collector_attach_kprobe(collector, kprobe, "do_exit"));
	if (!sees_exec_early)
		error_free(collector_attach_kprobe(collector, kprobe, "begin_new_exec"));
	return NULL;
}

/* The probes of one version in a file. */
struct protocol {
	bool is_version_2;
	const struct usdt_probe *batch;
	const struct usdt_probe *ready;
	/* Where the module's state lies, in the file's terms; 0 if the file has no whole set of these probes. */
	uint64_t state_address;
};

static struct protocol find_protocol(const struct markers *markers, ARRAY(struct usdt_probe) probes, bool is_version_2)
{
	const struct usdt_probe *plain = usdt_find_probe(probes, PROVIDER, is_version_2 ? "batch_v2" : "batch_v1");
	struct protocol protocol = { is_version_2, plain,
		                     usdt_find_probe(probes, PROVIDER, is_version_2 ? "ready_v2" : "ready_v1"), 0 };
	if (!is_version_2 && markers->recorder.trusts_tsc)
		protocol.batch = usdt_find_probe(probes, PROVIDER, "batch_v1_tsc");
	if (plain && protocol.batch && protocol.ready && protocol.ready->semaphore_address)
		protocol.state_address = (is_version_2 ? protocol.ready : plain)->semaphore_address;
	return protocol;
}

static struct error *attach_protocol(struct markers *markers, const struct file_mapping *mapped,
                                     struct protocol protocol)
{
	struct collector *collector = markers->parts->collector;
	if (arrlen(markers->probes) == MARKER_FILE_LIMIT)
		return error_new("more than %d files have markers", MARKER_FILE_LIMIT);
	if (!markers->reader) {
		find_tsc_flag(collector_skeleton(collector));
		TRY(marker_reader_create(markers->parts, markers->recorder, &markers->reader));
		TRY(watch_thread_ends(collector));
	}

	markers->files[arrlen(markers->probes)] = (struct marked_file){
		.file = mapped->file,
		.state_address = protocol.state_address,
		.is_version_2 = protocol.is_version_2,
		.first_pid = markers->is_checked ? mapped->origin.pid : 0,
	};
	marker_reader_set_file(markers->reader, arrlenu(markers->probes), markers->files[arrlen(markers->probes)]);
	struct marker_probes attached;
	struct error *error = marker_probes_attach(
		mapped, collector_skeleton(collector)->progs.take_span_batch, protocol.batch, protocol.ready,
		markers->recorder.id, arrlenu(markers->probes) | (protocol.is_version_2 ? SPAN_COOKIE_VERSION_2 : 0),
		&attached);
	/* With nothing attached, the next process to map the file brings another try. */
	if (error && !attached.links)
		return error;
	arrput(markers->probes, attached);
	code_file_retain(mapped->file);
	markers->attached_ns = monotonic_ns();
	return error;
}

/*
 * Whether the module's constructor has let its code run, or the module is gone again. The address of its state may hold
 * anything else: the loader first maps the whole file there in one piece, and after dlclose the address is reused.
 */
static bool has_started(const struct file_mapping *mapped, uint64_t state_address)
{
	const struct mapping_origin *origin = &mapped->origin;
	uint64_t address = mapped->bias + state_address + SPAN_MODULE_START_OFFSET;
	/* A module that is still being loaded has its code, and no data yet. */
	if (procfs_inode_at(origin->tid, address, 'w') != origin->mapping.inode)
		return procfs_inode_at(origin->tid, origin->mapping.start, 'x') != origin->mapping.inode;
	uint8_t start;
	if (!target_read(origin->tid, address, &start, 1))
		return errno != EPERM;
	return start != SPAN_MODULE_STARTING;
}

static bool has_batch_probe(ARRAY(struct usdt_probe) probes)
{
	FOR_EACH(probe, probes) {
		if (strcmp(probe->provider, PROVIDER) == 0 && strncmp(probe->name, "batch_", strlen("batch_")) == 0)
			return true;
	}
	return false;
}

/* A file has both versions if its objects were built with different headers. */
static struct error *attach_file(struct markers *markers, const struct file_mapping *mapped)
{
	AUTO(usdt_free_probes) ARRAY(struct usdt_probe) probes = usdt_read_probes(mapped->file->binary);
	bool is_understood = false;
	for (int is_version_2 = 0; is_version_2 <= 1; is_version_2++) {
		struct protocol protocol = find_protocol(markers, probes, is_version_2);
		if (!protocol.state_address)
			continue;
		is_understood = true;
		/* One that starts while we attach says so in its batches. */
		if (markers->is_checked && has_started(mapped, protocol.state_address))
			marked_file_notice_late(markers->parts, mapped->file);
		TRY(attach_protocol(markers, mapped, protocol));
	}
	if (!is_understood && has_batch_probe(probes))
		return error_new("its probes are damaged, or from a newer spperf.h (update spperf)");
	return NULL;
}

static bool is_attached(const struct markers *markers, const struct code_file *file)
{
	for (ptrdiff_t i = 0; i < arrlen(markers->probes); i++)
		if (markers->files[i].file == file)
			return true;
	return false;
}

/* The probes are in a file for all its users, but in version 2 only a process that is switched on fires them. */
static struct error *cover(struct markers *markers, const struct file_mapping *mapped)
{
	if (!is_attached(markers, mapped->file))
		TRY(attach_file(markers, mapped));
	for (const struct marked_file *marked = markers->files; marked < markers->files + arrlen(markers->probes);
	     marked++) {
		if (marked->file != mapped->file || !marked->is_version_2)
			continue;
		bool was_missed;
		TRY(mailbox_switch_on(markers->recorder, mapped, marked->state_address, &was_missed));
		if (markers->is_checked && was_missed)
			marked_file_notice_late(markers->parts, mapped->file);
	}
	return NULL;
}

static void file_mapped(void *source, const struct file_mapping *mapped)
{
	struct markers *markers = source;
	struct error *error = binary_is_native(mapped->file->binary) ? cover(markers, mapped) : NULL;
	if (error && error_errno(error) == EMFILE)
		sink_notice_loss(markers->parts->sink, "cannot record the markers of some files: too many open files "
		                                       "(each takes a descriptor: raise ulimit -n)");
	else if (error)
		sink_notice_loss(markers->parts->sink, "cannot record the markers of %s: %s", mapped->file->path,
		                 error_message(error));
	error_free(error);
}

/* If another recorder has the markers switched on, a thread tells us of itself only when its lease has run out. */
static struct error *check(void *source, __attribute__((unused)) bool is_launch)
{
	struct markers *markers = source;
	markers->is_checked = true;
	struct timespec leases_end = timespec_from_ns(markers->attached_ns + MARKER_LEASE_NS);
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &leases_end, NULL);
	return NULL;
}

static void tick(void *source)
{
	struct markers *markers = source;
	if (markers->reader)
		marker_reader_collect(markers->reader, false);
	/* In a file that was overwritten, the probe would lie in the middle of other code. */
	for (ptrdiff_t i = 0; i < arrlen(markers->probes); i++)
		if (!binary_is_intact(markers->files[i].file->binary))
			marker_probes_detach(&markers->probes[i]);
}

static void process_gone(void *source, uint32_t pid)
{
	struct markers *markers = source;
	if (markers->reader)
		marker_reader_forget(markers->reader, pid);
}

static void flush(void *source)
{
	struct markers *markers = source;
	if (markers->reader)
		marker_reader_collect(markers->reader, true);
}

static void stop(void *source)
{
	struct markers *markers = source;
	if (!markers->reader)
		return;
	marker_reader_stop(markers->reader);
	if (collector_skeleton(markers->parts->collector)->bss->has_unlisted_span_threads)
		sink_notice_loss(markers->parts->sink, "some threads lack their last spans: more than 65,536 had "
		                                       "markers at once, or the kernel had no memory for them");
	if (markers->recorder.trusts_tsc && !tsc_is_trusted())
		sink_notice(markers->parts->sink, "the kernel stopped trusting the TSC during the recording, so the "
		                                  "times of spans may be wrong (record again)");
}

static void release_file(void *context, size_t index)
{
	struct markers *markers = context;
	marker_probes_detach(&markers->probes[index]);
	code_file_release(markers->files[index].file);
}

static void free_markers(void *source)
{
	struct markers *markers = source;
	liveness_thread_stop(&markers->liveness_thread);
	if (markers->reader)
		marker_reader_free(markers->reader);
	parallel_for(arrlenu(markers->probes), release_file, markers);
	arrfree(markers->probes);
	free(markers);
}

const struct source_type markers_source = {
	.create = create,
	.launch_variable = launch_variable,
	.file_mapped = file_mapped,
	.check = check,
	.tick = tick,
	.process_gone = process_gone,
	.flush = flush,
	.stop = stop,
	.free = free_markers,
};
