/*
 * The event source that tells the BPF programs where each CPython process keeps its frames, and hands the frames that
 * they copy to the snapshots. runtime/python/ names the frames.
 */
#include "bpf/python_records.h"
#include "capture/bpf/collector.h"
#include "capture/bpf/stack_decoder.h"
#include "capture/source.h"
#include "ingest/sink.h"
#include "process/process_settings.h"
#include "runtime/python/layout.h"

struct python_source {
	struct collector *collector;
	struct sink *sink;
};

static struct error *create(const struct source_context *context, void **source)
{
	struct collector_bpf *skeleton = collector_skeleton(context->collector);
	bpf_program__set_autoload(skeleton->progs.add_python_process, true);
	bpf_program__set_autoload(skeleton->progs.remove_python_process, true);
	bpf_program__set_autoload(skeleton->progs.follow_python_fork, true);
	struct python_source *python = *source = NEW(struct python_source);
	*python = (struct python_source){ context->collector, context->sink };
	return NULL;
}

static struct error *attach(void *source, __attribute__((unused)) uint32_t launched_pid)
{
	struct collector *collector = ((struct python_source *)source)->collector;
	return collector_attach(collector, collector_skeleton(collector)->progs.follow_python_fork);
}

static void file_mapped(void *source, const struct file_mapping *mapped)
{
	const struct python_source *python = source;
	if (mapped->file->language != LANGUAGE_PYTHON)
		return;
	struct python_build build;
	struct error *error = python_build_read(mapped->file->binary, &build);
	if (error) {
		/* The runtime gives the notice, if the process ever has a stack. */
		error_free(error);
		return;
	}
	struct collector_bpf *skeleton = collector_skeleton(python->collector);
	skeleton->bss->new_python_process = (struct python_process){ mapped->bias + build.runtime, build.layout };
	int64_t failure = collector_run(skeleton->progs.add_python_process, mapped->origin.pid);
	if (failure == E2BIG)
		sink_notice(python->sink,
		            "more than %d Python processes ran at once, and the rest have no Python names",
		            PYTHON_PROCESS_LIMIT);
	else if (failure)
		sink_notice(python->sink, "some Python processes have no Python names: %s",
		            strerror(failure < 0 ? errno : (int)failure));
}

static void record(__attribute__((unused)) void *source, struct stack_decoder *decoder,
                   const struct record_header *header, __attribute__((unused)) size_t size_bytes)
{
	const struct python_frames *frames = (const void *)((const struct python_record *)header + 1);
	size_t used_bytes = sizeof(*frames) + frames->count * sizeof(frames->frames[0]);
	stack_decoder_hold_section(decoder, header,
	                           (struct snapshot_section){ SECTION_PYTHON_FRAMES, used_bytes, frames });
}

/* The programs remove a process when it ends, but it may have ended before file_mapped() added it. */
static void process_gone(void *source, uint32_t pid)
{
	struct collector *collector = ((struct python_source *)source)->collector;
	collector_run(collector_skeleton(collector)->progs.remove_python_process, pid);
}

const struct source_type python_source = { .create = create,
	                                   .attach = attach,
	                                   .file_mapped = file_mapped,
	                                   .record = record,
	                                   .process_gone = process_gone,
	                                   .free = free };
