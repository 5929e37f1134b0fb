#include "ingest/ingest.h"

#include "base/threads.h"
#include "base/units.h"
#include "base/work_queue.h"
#include "ingest/deferred_stacks.h"
#include "ingest/flusher.h"
#include "ingest/managed_stacks.h"
#include "ingest/sink_state.h"
#include "ingest/symbolization.h"
#include "symbolize/elf_symbolizer.h"
#include "symbolize/kernel_symbolizer.h"

struct ingest {
	struct ingest_settings settings;
	struct sink *sink;
	struct processes *processes;
	struct table_loader *loader;
	struct deferred_stacks *deferred;
	struct managed_stacks *managed;
	struct runtime_counts runtime_counts;
	/* Attaches perf maps to the JIT code of forked children. Its thread starts at the first such fork. */
	struct work_queue *forks;

	bool is_output_open;
	/* Where the symbolization thread begins. The flusher frees no segment before it is symbolized. */
	struct segment *first_segment;
	pthread_t symbolization_thread;
	pthread_t flusher_thread;
	bool has_symbolization_thread;
	bool has_flusher_thread;
};

static void wake_waiting_stacks(void *context)
{
	const struct ingest *ingest = context;
	deferred_stacks_wake(ingest->deferred);
	managed_stacks_wake(ingest->managed);
}

static bool hand_over(void *context, const struct stack_event *event)
{
	return managed_stacks_add(((const struct ingest *)context)->managed, event);
}

static struct processor_settings processor_settings_of(struct ingest *ingest)
{
	return (struct processor_settings){ .processes = ingest->processes,
		                            .loader = ingest->loader,
		                            .sink = ingest->sink,
		                            .perf_maps_limit_bytes = memory_for_runtimes(&ingest->settings.memory),
		                            .counts = &ingest->runtime_counts,
		                            .hand_over = hand_over,
		                            .context = ingest };
}

struct fork_job {
	struct code_file *file;
	size_t limit_bytes;
};

static void attach_to_child(void *context)
{
	const struct fork_job *job = context;
	file_attach_perf_map(job->file, job->limit_bytes);
}

static void finish_nothing(__attribute__((unused)) void *context)
{
}

static void release_fork_job(void *context)
{
	code_file_release(((struct fork_job *)context)->file);
	free(context);
}

/*
 * Attaching lets the perf map note which code the child has inherited, before the parent compiles more. If no thread
 * can be started, the child's first sample does it.
 */
static void follow_fork(void *context, struct code_file *file)
{
	const struct ingest *ingest = context;
	struct error *error = work_queue_start(ingest->forks);
	if (!error) {
		struct fork_job *job = NEW(struct fork_job);
		*job = (struct fork_job){ code_file_retain(file), memory_for_runtimes(&ingest->settings.memory) };
		work_queue_add(ingest->forks, (struct job){ job, (uintptr_t)file->jit->parent, attach_to_child,
		                                            finish_nothing, release_fork_job });
	}
	error_free(error);
}

static void count_lost_changes(void *context, uint64_t count)
{
	sink_count_loss(((struct ingest *)context)->sink, LOSS_MAPPINGS, CAUSE_FULL_RING, count);
}

static void pass_notice(void *context, const char *text, bool is_loss)
{
	(is_loss ? sink_notice_loss : sink_notice)(((struct ingest *)context)->sink, "%s", text);
}

struct ingest *ingest_create(const struct ingest_settings *settings)
{
	const struct memory_plan *memory = &settings->memory;
	struct ingest *ingest = NEW(struct ingest);
	ingest->settings = *settings;
	ingest->sink = sink_create(*memory, &settings->output);
	ingest->forks = work_queue_create("spperf-forks");
	ingest->processes = processes_create(&(struct process_settings){
		.system = settings->system,
		.recognizer = { runtimes_recognize, settings->runtimes },
		.changes = settings->changes,
		.listener = settings->listener,
		.reporter = { ingest, wake_waiting_stacks, follow_fork, count_lost_changes, pass_notice },
		.mappings_limit_bytes = memory_for_mappings(memory),
		.files_limit_bytes = memory_for_files(memory),
		.ignores_children = settings->ignores_children,
	});
	ingest->loader = table_loader_create(wake_waiting_stacks, ingest);
	table_loader_enable_jit(ingest->loader, settings->system, memory_for_jit_code(memory));
	ingest->managed = managed_stacks_create(&(struct managed_settings){
		processor_settings_of(ingest), settings->system, settings->runtimes, *memory });
	ingest->deferred = deferred_stacks_create(ingest_create_processor(ingest), memory_for_deferred_stacks(memory));
	return ingest;
}

struct sink *ingest_sink(const struct ingest *ingest)
{
	return ingest->sink;
}

struct processes *ingest_processes(const struct ingest *ingest)
{
	return ingest->processes;
}

struct stack_processor *ingest_create_processor(struct ingest *ingest)
{
	struct processor_settings settings = processor_settings_of(ingest);
	return stack_processor_create(&settings);
}

struct error *ingest_start(struct ingest *ingest, bool reports_unreadable_files)
{
	TRY(processes_start(ingest->processes, reports_unreadable_files));
	TRY(table_loader_start(ingest->loader));
	return deferred_stacks_start(ingest->deferred);
}

void ingest_add_stack(struct ingest *ingest, struct stack_processor *processor, const struct stack_event *event)
{
	AUTO(code_file_release) struct code_file *awaited = stack_processor_try(processor, event, false);
	if (awaited && !deferred_stacks_add(ingest->deferred, event, awaited))
		stack_processor_try(processor, event, true);
}

static void *run_symbolization(void *context)
{
	const struct ingest *ingest = context;
	const struct ingest_settings *settings = &ingest->settings;
	struct elf_symbolizer_settings elf_settings = { .debug_directories = settings->debug_directories,
		                                        .limit_bytes = memory_for_symbols(&settings->memory) };
	AUTO(symbolizer_free) struct symbolizer *elf = elf_symbolizer_create(elf_settings);
	AUTO(symbolizer_free) struct symbolizer *kernel = kernel_symbolizer_create(settings->kallsyms_path);
	symbolization_run(ingest->sink, ingest->first_segment, (struct native_symbolizers){ elf, kernel });
	return NULL;
}

static void *run_flusher(void *sink)
{
	flusher_run(sink);
	return NULL;
}

struct error *ingest_open_output(struct ingest *ingest)
{
	if (ingest->is_output_open)
		return NULL;
	ingest->is_output_open = true;
	if (!flusher_write_first_batch(ingest->sink))
		return ingest_output_error(ingest);
	ingest->first_segment = ingest->sink->oldest;
	TRY(thread_start(&ingest->symbolization_thread, "spperf-symbols", run_symbolization, ingest));
	ingest->has_symbolization_thread = true;
	TRY(thread_start(&ingest->flusher_thread, "spperf-write", run_flusher, ingest->sink));
	ingest->has_flusher_thread = true;
	return NULL;
}

void ingest_forget(struct ingest *ingest, uint64_t time_ns)
{
	processes_announce(ingest->processes);
	uint64_t deferred_ns = deferred_stacks_earliest_ns(ingest->deferred);
	/* A deferred stack may move on to its runtime meanwhile, so the two queues are examined in this order. */
	uint64_t managed_ns = managed_stacks_tick(ingest->managed);
	processes_forget(ingest->processes, MIN(time_ns, MIN(deferred_ns, managed_ns)));
}

void ingest_rotate(struct ingest *ingest, bool ends_file)
{
	deferred_stacks_flush(ingest->deferred, false);
	managed_stacks_flush(ingest->managed, false);
	processes_report_shortages(ingest->processes);
	sink_rotate(ingest->sink, ends_file);
}

static void report_missing_frames(struct ingest *ingest, enum language language)
{
	const struct runtime_counts *counts = &ingest->runtime_counts;
	uint64_t count = counts->stacks[language], native_count = counts->native_only[language],
		 unknown_count = counts->with_unknown_frame[language];
	if (native_count)
		sink_notice(ingest->sink,
		            "%s of %s stacks lack their %s frames, because the process's memory could not be read fast "
		            "enough (lower -F, or raise --memory-limit)",
		            format_count(native_count).text, format_count(count).text, language_name(language));
	if (unknown_count)
		sink_notice(ingest->sink,
		            "%s of %s stacks have a %s frame that is shown as " FRAME_UNKNOWN_FUNCTION
		            ", because its code was freed or moved, or its process ended, before its name was read",
		            format_count(unknown_count).text, format_count(MAX(count, unknown_count)).text,
		            language_name(language));
}

void ingest_close(struct ingest *ingest)
{
	deferred_stacks_flush(ingest->deferred, true);
	managed_stacks_flush(ingest->managed, true);
	for (enum language language = LANGUAGE_NONE + 1; language < LANGUAGE_END; language++)
		report_missing_frames(ingest, language);
	processes_report_unopened_files(ingest->processes);
	processes_report_shortages(ingest->processes);
	sink_close(ingest->sink);
}

double ingest_await_output(struct ingest *ingest, uint64_t timeout_ns)
{
	struct sink *sink = ingest->sink;
	/* If the flusher's thread could not be started, this thread writes the output itself. */
	if (ingest->is_output_open && !ingest->has_flusher_thread && !sink->is_written) {
		if (!ingest->has_symbolization_thread)
			ingest_skip_symbolization(ingest);
		flusher_run(sink);
	}
	LOCK_SCOPE(&sink->lock);
	if (ingest->has_flusher_thread && !sink->is_written)
		sink_wait(sink, monotonic_ns() + timeout_ns);
	if (!ingest->has_flusher_thread || sink->is_written)
		return 1;
	return (double)sink->symbolized_location_count / (double)(sink->location_count + 1);
}

void ingest_skip_symbolization(struct ingest *ingest)
{
	struct sink *sink = ingest->sink;
	sink_notice(sink, "the reading of symbols was stopped, so some code has no names");
	LOCK_SCOPE(&sink->lock);
	sink->skips_symbolization = true;
	pthread_cond_broadcast(&sink->changed);
}

struct error *ingest_output_error(struct ingest *ingest)
{
	struct sink *sink = ingest->sink;
	LOCK_SCOPE(&sink->lock);
	return sink->output_error ? error_new("%s", error_message(sink->output_error)) : NULL;
}

void ingest_free(struct ingest *ingest)
{
	if (!ingest)
		return;
	/* The waiting stacks use the loader and the process table, whose threads in turn wake the waiting stacks. */
	deferred_stacks_stop(ingest->deferred);
	managed_stacks_stop(ingest->managed);
	table_loader_free(ingest->loader);
	processes_free(ingest->processes);
	work_queue_free(ingest->forks);
	deferred_stacks_free(ingest->deferred);
	managed_stacks_free(ingest->managed);
	sink_close(ingest->sink);
	if (ingest->has_flusher_thread)
		pthread_join(ingest->flusher_thread, NULL);
	if (ingest->has_symbolization_thread)
		pthread_join(ingest->symbolization_thread, NULL);
	sink_free(ingest->sink);
	free(ingest);
}
