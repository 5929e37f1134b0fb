#include "capture/sources/markers/output.h"

#include "system/process_memory.h"

#define PENDING_LIMIT 256

struct marker_output {
	struct sink *sink;
	struct marker_host host;
	struct marker_decoder decoder;
	struct function_names *function_names;
	/* The thread whose batch is being decoded, and those of its events that have yet to go to the sink. */
	const struct thread_identity *thread;
	struct event pending[PENDING_LIMIT];
	size_t pending_count;
	/* For each of the decoder's sites, its id in the segment with this number, or 0 if it is not there yet. */
	ARRAY(site_id) segment_sites;
	uint64_t segment_number;
};

static site_id copy_site(struct marker_output *output, struct catalog *to, site_id id)
{
	while (id >= arrlenu(output->segment_sites))
		arrput(output->segment_sites, 0);
	if (!output->segment_sites[id]) {
		struct marker_place place = marker_sites_place(output->decoder.sites, id);
		location_id marker =
			place.file ? sink_location(output->sink, place.file, place.address, GENERATION_OF_MARKER) : 0;
		output->segment_sites[id] = marker_sites_export(output->decoder.sites, id, to, marker);
	}
	return output->segment_sites[id];
}

static void add_pending(struct marker_output *output)
{
	struct sink *sink = output->sink;
	struct catalog *catalog = sink_lock(sink);
	if (output->segment_number != sink_segment_number(sink)) {
		output->segment_number = sink_segment_number(sink);
		ARRAY_CLEAR(output->segment_sites);
	}
	thread_id thread = sink_thread(sink, output->thread);
	for (struct event *event = output->pending; event < output->pending + output->pending_count; event++) {
		event->thread = thread;
		event->site = event->site ? copy_site(output, catalog, event->site) : 0;
		sink_add(sink, event);
	}
	sink_unlock(sink);
	output->pending_count = 0;
}

static void emit(void *context, const struct event *event)
{
	struct marker_output *output = context;
	output->pending[output->pending_count++] = *event;
	/* An event's text is valid only during this call. */
	if (output->pending_count == PENDING_LIMIT || event->text)
		add_pending(output);
}

static void name_thread(void *context, const char *name, size_t length)
{
	struct marker_output *output = context;
	sink_lock(output->sink);
	sink_name_thread(output->sink, output->thread, name, length);
	sink_unlock(output->sink);
}

static struct source_frame name_function(void *context, uint32_t pid, uint64_t address, uint64_t time_ns)
{
	struct marker_output *output = context;
	return function_names_find(output->function_names, pid, address, time_ns);
}

static size_t read_memory(void *context, uint64_t address, void *to, size_t size_bytes)
{
	return process_memory_read(((struct marker_output *)context)->thread->tid, address, to, size_bytes);
}

struct marker_output *marker_output_create(struct sink *sink, struct function_names *function_names)
{
	struct marker_output *output = NEW(struct marker_output);
	output->sink = sink;
	output->function_names = function_names;
	output->host = (struct marker_host){ output, name_function, read_memory, name_thread, emit };
	marker_decoder_init(&output->decoder, &output->host);
	output->decoder.start_ns = UINT64_MAX;
	return output;
}

void marker_output_free(struct marker_output *output)
{
	marker_decoder_deinit(&output->decoder);
	function_names_free(output->function_names);
	arrfree(output->segment_sites);
	free(output);
}

struct marker_decoder *marker_output_decoder(struct marker_output *output)
{
	return &output->decoder;
}

void marker_output_take(struct marker_output *output, struct marker_stream *stream, const struct span_batch *batch,
                        const uint64_t *words)
{
	struct sink *sink = output->sink;
	struct marker_decoder *decoder = &output->decoder;
	if (decoder->start_ns == UINT64_MAX)
		decoder->start_ns = sink_start_ns(sink);
	output->thread = &batch->header.thread;
	marker_stream_decode(stream, decoder, batch, words);
	if (output->pending_count)
		add_pending(output);

	for (enum loss_cause cause = 0; cause < CAUSE_END; cause++) {
		if (decoder->lost_events[cause])
			sink_count_loss(sink, LOSS_SPAN_EVENTS, cause, decoder->lost_events[cause]);
		decoder->lost_events[cause] = 0;
	}
	if ((batch->flags & SPAN_BATCH_UNREADABLE) && batch->header.time_ns >= decoder->start_ns)
		sink_notice_loss(sink,
		                 "the last markers of some threads are missing: their memory was gone when they ended "
		                 "(older kernels need CONFIG_KPROBES for this)");
}

struct marker_sites *marker_output_replace_sites(struct marker_output *output)
{
	struct marker_sites *former = output->decoder.sites;
	output->decoder.sites = marker_sites_create(&output->host);
	ARRAY_CLEAR(output->segment_sites);
	return former;
}
