/*
 * The event source for the markers of spperf.h. It attaches system-wide probes to each file that has markers, so that
 * children and later runs of the file are covered from their first instruction. Until a target maps such a file, it
 * attaches nothing and makes no ring. docs/span-protocol.md describes the protocol.
 */
#include <string.h>
#include <sys/prctl.h>

#include "base/array.h"
#include "base/clock.h"
#include "capture/bpf/collector.h"
#include "capture/source.h"
#include "capture/sources/markers/clock.h"
#include "capture/sources/markers/liveness_thread.h"
#include "capture/sources/markers/probes.h"
#include "capture/sources/markers/reader.h"
#include "ingest/sink.h"
#include "system/process_memory.h"

/* How many files without markers are remembered. */
#define UNMARKED_FILE_SLOTS 1024

/* The markers of one protocol version in one file, to which the recorder has attached. */
struct attached_markers {
	/* What the reader has been told about them. It holds a reference to the file. */
	struct marked_file marked;
	/* NULL after the file has been overwritten. */
	ARRAY(struct probe_link) links;
};

/* Holds no reference, so `file` may have been freed. The generation tells it from a later file at the same address. */
struct unmarked_file {
	const struct code_file *file;
	uint32_t generation;
};

struct markers {
	struct sink *sink;
	struct collector *collector;
	struct processes *processes;
	struct marker_reader_settings reader_settings;
	bool no_children;
	struct uprobe_programs programs;
	/* NULL until a target maps a file with markers. */
	struct marker_reader *reader;
	struct liveness_thread liveness_thread;
	/* file_mapped() has been called for every file that was mapped at attach time. */
	bool is_checked;
	struct marker_recorder recorder;
	/* When probes were last attached. */
	uint64_t attached_ns;
	/* The index of an entry is the file number in its probes' cookie. */
	ARRAY(struct attached_markers) attached;
	/*
	 * Indexed by the file's generation, modulo the size. This cache saves parsing the notes of libc for each
	 * process that maps it.
	 */
	struct unmarked_file unmarked[UNMARKED_FILE_SLOTS];
};

static struct error *create(const struct source_context *context, void **source)
{
	struct collector_bpf *skeleton = collector_skeleton(context->collector);
	bpf_program__set_autoload(skeleton->progs.read_thread_flags, true);
	bpf_program__set_autoload(skeleton->progs.end_spans_at_tracepoint, true);
	bpf_program__set_autoload(skeleton->progs.end_spans_at_kprobe,
	                          access("/sys/bus/event_source/devices/kprobe", F_OK) == 0);
	struct markers *markers = *source = NEW(struct markers);
	markers->processes = context->processes;
	markers->reader_settings = (struct marker_reader_settings){
		.buffer_bytes = context->options->buffer_bytes,
		.is_low_memory = context->options->is_low_memory,
		.symbols = { .debug_directories = context->options->debug_directories,
		             .limit_bytes = memory_for_function_names(&context->options->memory) }
	};
	markers->sink = context->sink;
	markers->collector = context->collector;
	markers->no_children = context->options->no_children;
	markers->programs = uprobe_programs_choose_system_wide(skeleton->progs.take_span_batch);
	if (context->options->command)
		TRY(liveness_thread_start(&markers->liveness_thread));
	/*
	 * The recorder's id is normally that of the liveness thread. With --no-children it must be the recorder's pid,
	 * because a module of version 1 then compares the id with the pid of its own parent.
	 */
	bool uses_pid = !markers->liveness_thread.id || context->options->no_children;
	markers->recorder = (struct marker_recorder){ uses_pid ? (uint32_t)getpid() : markers->liveness_thread.id,
		                                      tsc_is_trusted() };
	return NULL;
}

static char *launch_variable(void *source)
{
	struct markers *markers = source;
	return format_string("SPPERF_RECORDER=%u%s:%d:%u", markers->recorder.id, markers->no_children ? "!" : "",
	                     getpid(), markers->liveness_thread.id);
}

static uint32_t read_thread_flags(const struct collector_bpf *skeleton)
{
	int64_t flags = collector_run(skeleton->progs.read_thread_flags, 0);
	return flags < 0 ? 0 : (uint32_t)flags;
}

/*
 * Finds the kernel's thread flag that means "may not read the TSC", by forbidding this thread the TSC for a moment and
 * seeing which flag appears. Other flags come and go meanwhile, so it takes the intersection of several tries.
 */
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

/*
 * Attaches the programs that send a thread's last batch when the thread exits or calls exec. If no tracepoint or kprobe
 * fires before the thread's memory is gone, that batch is marked as unreadable, and the reader reports the loss.
 */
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

/* Starts the reader, and what else is needed only once some target has markers. */
static struct error *start_reading(struct markers *markers)
{
	find_tsc_flag(collector_skeleton(markers->collector));
	TRY(marker_reader_create(markers->collector, markers->processes, markers->sink, markers->reader_settings,
	                         markers->recorder, &markers->reader));
	return watch_thread_ends(markers->collector);
}

static struct error *attach_version(struct markers *markers, const struct file_mapping *mapped,
                                    const struct marker_probes *probes)
{
	uint32_t file_number = (uint32_t)arrlen(markers->attached);
	if (file_number == MARKER_FILE_LIMIT)
		return error_new("more than %d files have markers", MARKER_FILE_LIMIT);
	if (!markers->reader)
		TRY(start_reading(markers));

	struct marked_file marked = { .file = mapped->file,
		                      .state_address = probes->state_address,
		                      .is_version_2 = probes->is_version_2,
		                      .first_pid = markers->is_checked ? mapped->origin.pid : 0 };
	marker_reader_set_file(markers->reader, file_number, marked);
	ARRAY(struct probe_link) links = NULL;
	struct error *error =
		marker_probes_attach(probes, mapped, &markers->programs, markers->recorder.id, file_number, &links);
	/* If nothing was attached, the file is not remembered, and is tried again when the next process maps it. */
	if (!links)
		return error;
	code_file_retain(marked.file);
	arrput(markers->attached, ((struct attached_markers){ marked, links }));
	markers->attached_ns = monotonic_ns();
	return error;
}

/*
 * Whether the module's constructor has finished, or the module has been unloaded again. Either way, its first markers
 * may have run. The mapping is checked before the state is read, because other data may lie at that address: the loader
 * first maps the whole file in one piece, and after dlclose() the address is reused.
 */
static bool has_started(const struct file_mapping *mapped, uint64_t state_address)
{
	const struct mapping_origin *origin = &mapped->origin;
	uint64_t address = mapped->bias + state_address + SPAN_MODULE_START_OFFSET;
	/*
	 * If the module's data is not mapped, the module is either still being loaded or already unloaded. Its code is
	 * still mapped only in the first case.
	 */
	if (procfs_inode_at(origin->tid, address, 'w') != origin->mapping.inode)
		return procfs_inode_at(origin->tid, origin->mapping.start, 'x') != origin->mapping.inode;
	uint8_t start;
	if (!process_memory_read(origin->tid, address, &start, 1))
		return errno != EPERM;
	return start != SPAN_MODULE_STARTING;
}

/* Attaches to a file's markers, if any. A file has both versions if its objects were built with different headers. */
static struct error *attach_file(struct markers *markers, const struct file_mapping *mapped)
{
	const struct code_file *file = mapped->file;
	struct unmarked_file *unmarked = &markers->unmarked[file->generation % UNMARKED_FILE_SLOTS];
	if (unmarked->file == file && unmarked->generation == file->generation)
		return NULL;
	AUTO(usdt_free_probes) ARRAY(struct usdt_probe) usdt_probes = usdt_read_probes(file->binary);
	if (!marker_probes_has_any_version(usdt_probes)) {
		*unmarked = (struct unmarked_file){ file, file->generation };
		return NULL;
	}
	bool is_understood = false;
	for (int is_version_2 = 0; is_version_2 <= 1; is_version_2++) {
		struct marker_probes probes;
		if (!marker_probes_find(usdt_probes, is_version_2, markers->recorder.trusts_tsc, &probes))
			continue;
		is_understood = true;
		/*
		 * If the module starts between this check and the attachment, SPAN_BATCH_MODULE_STARTED_UNRECORDED in
		 * its batches makes the reader give the notice.
		 */
		if (markers->is_checked && has_started(mapped, probes.state_address))
			marked_file_notice_late(markers->sink, file);
		TRY(attach_version(markers, mapped, &probes));
	}
	return is_understood ? NULL : error_new("its probes are damaged, or from a newer spperf.h (update spperf)");
}

static bool is_attached(const struct markers *markers, const struct code_file *file)
{
	FOR_EACH(attached, markers->attached)
		if (attached->marked.file == file)
			return true;
	return false;
}

/*
 * Makes a file's markers work in the process that has mapped it. The probes are attached once, for all processes. But
 * in version 2, a process fires them only after the recorder has switched its markers on.
 */
static struct error *enable_markers(struct markers *markers, const struct file_mapping *mapped)
{
	if (!is_attached(markers, mapped->file))
		TRY(attach_file(markers, mapped));
	FOR_EACH(attached, markers->attached) {
		const struct marked_file *marked = &attached->marked;
		if (marked->file != mapped->file || !marked->is_version_2)
			continue;
		bool was_missed;
		TRY(mailbox_switch_on(markers->recorder, mapped, marked->state_address, &was_missed));
		if (markers->is_checked && was_missed)
			marked_file_notice_late(markers->sink, mapped->file);
	}
	return NULL;
}

static void file_mapped(void *source, const struct file_mapping *mapped)
{
	struct markers *markers = source;
	struct error *error = binary_is_native(mapped->file->binary) ? enable_markers(markers, mapped) : NULL;
	if (error && error_errno(error) == EMFILE)
		sink_notice_loss(markers->sink, "cannot record the markers of some files: too many open files "
		                                "(each takes a descriptor: raise ulimit -n)");
	else if (error)
		sink_notice_loss(markers->sink, "cannot record the markers of %s: %s", mapped->file->path,
		                 error_message(error));
	error_free(error);
}

/*
 * Waits until one lease has passed since probes were last attached. If another recorder has the markers switched on, a
 * thread is already writing to its buffer, and this recorder first hears of it when its lease expires and it fires the
 * probe.
 */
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
	/* If a file has been overwritten, its probes may now lie in the middle of instructions. */
	FOR_EACH(attached, markers->attached)
		if (!binary_is_intact(attached->marked.file->binary))
			uprobes_detach(TAKE(attached->links));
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
	if (collector_skeleton(markers->collector)->bss->has_unlisted_span_threads)
		sink_notice_loss(markers->sink, "some threads lack their last spans: more than 65,536 had "
		                                "markers at once, or the kernel had no memory for them");
	if (markers->recorder.trusts_tsc && !tsc_is_trusted())
		sink_notice(markers->sink, "the kernel stopped trusting the TSC during the recording, so the "
		                           "times of spans may be wrong (record again)");
}

static void free_markers(void *source)
{
	struct markers *markers = source;
	liveness_thread_stop(&markers->liveness_thread);
	if (markers->reader)
		marker_reader_free(markers->reader);
	/* The links of all files are removed in one call, so that the kernel's waits overlap. */
	ARRAY(struct probe_link) links = NULL;
	FOR_EACH(attached, markers->attached) {
		FOR_EACH(link, attached->links)
			arrput(links, *link);
		arrfree(attached->links);
		code_file_release(attached->marked.file);
	}
	uprobes_detach(links);
	arrfree(markers->attached);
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
