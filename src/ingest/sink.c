#include "ingest/sink.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/threads.h"
#include "ingest/segment.h"

/* What a segment keeps alive by holding a file, besides its own rows. */
#define HELD_FILE_BYTES 4096

/* After a burst, the flusher mostly makes room within this time, for which a ring can hold the events. */
#define ROOM_WAIT_NS (500 * NS_PER_MS)

/* A target can cause notices, so their number is bounded, and so is that of the modules listed. */
#define LINE_LIMIT 200

static void begin_segment(struct sink *sink, uint64_t start_ns)
{
	struct segment *segment = NEW(struct segment);
	segment->catalog = catalog_create();
	segment->writer = writer_create(segment->catalog);
	segment->session = sink->totals.session;
	/* Read anew, since the date can jump in a long run: at a suspend, or when the clock is first set. */
	segment->session.start_unix_ns = clock_read_ns(CLOCK_REALTIME);
	segment->session.start_ns = start_ns;
	session_clear_losses(&segment->session);
	/* A notice of a loss does not say when that loss ends, so every later segment has both. */
	session_count_loss(&segment->session, LOSS_UNCOUNTED, CAUSE_STATED,
	                   sink->totals.session.losses[LOSS_UNCOUNTED]);
	FOR_EACH(notice, sink->notices)
		writer_add_notice(segment->writer, *notice);
	segment->number = sink->newest ? sink->newest->number + 1 : 1;
	*(sink->newest ? &sink->newest->next : &sink->oldest) = segment;
	sink->newest = segment;
}

void segment_free(struct segment *segment)
{
	writer_free(segment->writer);
	catalog_free(segment->catalog);
	FOR_EACH(file, segment->files)
		code_file_release(*file);
	arrfree(segment->files);
	arrfree(segment->unnamed);
	arrfree(segment->packed);
	arrfree(segment->has_chosen_name);
	map_free(segment->gapped_threads);
	free(segment);
}

struct sink *sink_create(const struct capture_options *options, const struct sink_output *output)
{
	struct sink *sink = NEW(struct sink);
	*sink = (struct sink){
		.output = *output,
		.options = options,
		.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	/* Until the start, its session covers no time, and so takes no event. */
	begin_segment(sink, 0);
	return sink;
}

void sink_set_settler(struct sink *sink, void (*settle)(void *context, bool is_last), void *context)
{
	sink->settle = settle;
	sink->settle_context = context;
}

/* What grows for as long as the segment is the newest, however fast the output is. */
static size_t table_bytes(const struct segment *segment)
{
	return catalog_memory_bytes(segment->catalog) + arrlenu(segment->files) * HELD_FILE_BYTES +
	       arrlenu(segment->unnamed) * sizeof(*segment->unnamed);
}

static size_t segment_bytes(const struct segment *segment)
{
	return table_bytes(segment) + writer_pending_bytes(segment->writer) + segment->packed_bytes;
}

static void update_room(struct sink *sink)
{
	bool was_full = sink->is_full;
	size_t size_bytes = sink->older_bytes + sink->batch_bytes + segment_bytes(sink->newest);
	sink->is_full = size_bytes >= memory_for_unwritten(&sink->options->memory) || memory_ran_out();
	if (sink->is_full == was_full)
		return;
	sink->filled_ns = monotonic_ns();
	pthread_cond_broadcast(&sink->changed);
}

void sink_count_memory(struct sink *sink)
{
	sink->older_bytes = 0;
	for (const struct segment *segment = sink->oldest; segment != sink->newest; segment = segment->next)
		sink->older_bytes += segment_bytes(segment);
	update_room(sink);
}

void sink_start(struct sink *sink, const struct session *session)
{
	LOCK_SCOPE(&sink->lock);
	/* What was found missing while attaching is missing from this recording. */
	struct session started = *session;
	session_count_loss(&started, LOSS_UNCOUNTED, CAUSE_STATED, sink->totals.session.losses[LOSS_UNCOUNTED]);
	sink->totals.session = sink->newest->session = started;
	sink->totals.session.end_ns = UINT64_MAX;
}

uint64_t sink_start_ns(struct sink *sink)
{
	LOCK_SCOPE(&sink->lock);
	return sink->totals.session.start_ns ?: UINT64_MAX;
}

struct error *sink_open_output(struct sink *sink)
{
	if (sink->is_output_open)
		return NULL;
	sink->is_output_open = true;
	if (!flush_first_batch(sink))
		return sink_output_error(sink);
	sink->first_unnamed = sink->oldest;
	TRY(thread_start(&sink->symbolizer, "spperf-symbols", run_symbolizer, sink));
	sink->has_symbolizer = true;
	TRY(thread_start(&sink->flusher, "spperf-write", run_flusher, sink));
	sink->has_flusher = true;
	return NULL;
}

static void close_segment(struct sink *sink, uint64_t end_ns, bool ends_file)
{
	sink->newest->session.end_ns = end_ns;
	sink->newest->session.ended_cleanly = ends_file;
	sink->newest->is_closed = true;
	pthread_cond_broadcast(&sink->changed);
}

static void rotate_segment(struct sink *sink, bool ends_file)
{
	uint64_t now_ns = MIN(monotonic_ns(), sink->totals.session.end_ns);
	close_segment(sink, now_ns, ends_file);
	begin_segment(sink, now_ns);
	sink_count_memory(sink);
}

void sink_rotate(struct sink *sink, bool ends_file)
{
	if (sink->settle)
		sink->settle(sink->settle_context, false);
	LOCK_SCOPE(&sink->lock);
	rotate_segment(sink, ends_file);
}

void sink_end(struct sink *sink)
{
	LOCK_SCOPE(&sink->lock);
	sink->totals.session.end_ns = monotonic_ns();
}

void sink_close(struct sink *sink)
{
	if (sink->settle)
		sink->settle(sink->settle_context, true);
	if (memory_ran_out() && !sink->is_closed)
		sink_notice_loss(
			sink,
			"the recorder ran out of memory, so the recording ends early, and some code has no names");
	LOCK_SCOPE(&sink->lock);
	if (!sink->is_closed)
		close_segment(sink, MIN(sink->totals.session.end_ns, monotonic_ns()), true);
	sink->is_closed = true;
}

void sink_wait(struct sink *sink, uint64_t deadline_ns)
{
	struct timespec deadline = timespec_from_ns(deadline_ns);
	pthread_cond_clockwait(&sink->changed, &sink->lock, CLOCK_MONOTONIC, &deadline);
}

double sink_await_output(struct sink *sink, uint64_t timeout_ns)
{
	/* A thread could not be started, so this one does its work, or does without. */
	if (sink->is_output_open && !sink->has_flusher && !sink->is_written) {
		if (!sink->has_symbolizer)
			sink_skip_names(sink);
		run_flusher(sink);
	}
	LOCK_SCOPE(&sink->lock);
	if (sink->has_flusher && !sink->is_written)
		sink_wait(sink, monotonic_ns() + timeout_ns);
	if (!sink->has_flusher || sink->is_written)
		return 1;
	return (double)sink->named_location_count / (double)(sink->location_count + 1);
}

void sink_skip_names(struct sink *sink)
{
	sink_notice(sink, "the reading of symbols was stopped, so some code has no names");
	LOCK_SCOPE(&sink->lock);
	sink->skips_names = true;
	pthread_cond_broadcast(&sink->changed);
}

struct error *sink_output_error(struct sink *sink)
{
	LOCK_SCOPE(&sink->lock);
	return sink->output_error ? error_new("%s", error_message(sink->output_error)) : NULL;
}

void sink_totals(struct sink *sink, struct totals *totals)
{
	LOCK_SCOPE(&sink->lock);
	*totals = sink->totals;
	totals->session.end_ns = MIN(totals->session.end_ns, monotonic_ns());
	totals->unnamed_modules = NULL;
	FOR_EACH(path, sink->totals.unnamed_modules)
		arrput(totals->unnamed_modules, copy_string(*path));
}

void sink_free(struct sink *sink)
{
	if (!sink)
		return;
	sink_close(sink);
	if (sink->has_flusher)
		pthread_join(sink->flusher, NULL);
	if (sink->has_symbolizer)
		pthread_join(sink->symbolizer, NULL);
	for (struct segment *segment = sink->oldest, *next; segment; segment = next) {
		next = segment->next;
		segment_free(segment);
	}
	for (ptrdiff_t i = 0; i < arrlen(sink->chosen_names); i++)
		free(sink->chosen_names[i].value);
	map_free(sink->chosen_names);
	strings_free(sink->notices);
	totals_deinit(&sink->totals);
	error_free(sink->output_error);
	free(sink);
}

static void count_loss(struct sink *sink, enum loss_kind kind, enum loss_cause cause, uint64_t count)
{
	session_count_loss(&sink->newest->session, kind, cause, count);
	session_count_loss(&sink->totals.session, kind, cause, count);
}

void sink_count_loss(struct sink *sink, enum loss_kind kind, enum loss_cause cause, uint64_t count)
{
	LOCK_SCOPE(&sink->lock);
	count_loss(sink, kind, cause, count);
}

/* False if the line is in the array already, or the array is full. */
static bool add_new_line(ARRAY(char *) *lines, const char *text)
{
	FOR_EACH(line, *lines)
		if (strcmp(*line, text) == 0)
			return false;
	if (arrlen(*lines) >= LINE_LIMIT)
		return false;
	arrput(*lines, copy_string(text));
	return true;
}

static void add_notice(struct sink *sink, const char *wanted, bool is_loss)
{
	sink_lock(sink);
	const char *text = arrlen(sink->notices) < LINE_LIMIT - 1 ? wanted : "further notices are left out";
	bool is_new = add_new_line(&sink->notices, text);
	if (is_new)
		writer_add_notice(sink->newest->writer, text);
	if (is_loss && (is_new || !sink->totals.session.losses[LOSS_UNCOUNTED]))
		count_loss(sink, LOSS_UNCOUNTED, CAUSE_STATED, 1);
	sink_unlock(sink);
	if (is_new)
		sink->output.notify(sink->output.notify_context, text);
}

void sink_notice(struct sink *sink, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	add_notice(sink, text, false);
}

void sink_notice_loss(struct sink *sink, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	add_notice(sink, text, true);
}

void sink_note_unnamed_module(struct sink *sink, const char *path)
{
	add_new_line(&sink->totals.unnamed_modules, path);
}

void sink_note_multiplexing(struct sink *sink, uint32_t source)
{
	LOCK_SCOPE(&sink->lock);
	sink->newest->session.sources[source].multiplexed = true;
	sink->totals.session.sources[source].multiplexed = true;
}

struct catalog *sink_lock(struct sink *sink)
{
	pthread_mutex_lock(&sink->lock);
	while (sink->is_full && !sink->is_written && monotonic_ns() < sink->filled_ns + ROOM_WAIT_NS)
		sink_wait(sink, sink->filled_ns + ROOM_WAIT_NS);
	return sink->newest->catalog;
}

void sink_unlock(struct sink *sink)
{
	const struct memory_plan *plan = &sink->options->memory;
	if (table_bytes(sink->newest) >= memory_for_segment(plan) && sink->totals.session.end_ns && !sink->is_closed)
		rotate_segment(sink, plan->segments_end_files);
	update_room(sink);
	pthread_mutex_unlock(&sink->lock);
}

uint64_t sink_segment_number(const struct sink *sink)
{
	return sink->newest->number;
}

thread_id sink_thread(struct sink *sink, const struct thread_identity *identity)
{
	struct segment *segment = sink->newest;
	struct catalog *catalog = segment->catalog;
	/* A thread of all zeros would be id 0, which means none, and a reader leaves out such events. */
	uint64_t start_time =
		identity->start_time || identity->pid || identity->tid ? identity->start_time : UINT64_MAX;
	thread_id id = catalog_add_thread(
		catalog, (struct thread){ .pid = identity->pid, .tid = identity->tid, .start_time = start_time });
	const char *name = identity->name;
	if (id >= arrlenu(segment->has_chosen_name)) {
		struct thread_key key = { identity->start_time, identity->tid };
		const char *chosen = map_get(sink->chosen_names, key);
		while (id >= arrlenu(segment->has_chosen_name))
			arrput(segment->has_chosen_name, false);
		segment->has_chosen_name[id] = chosen != NULL;
		name = chosen ? chosen : name;
	} else if (segment->has_chosen_name[id]) {
		return id;
	}
	if (strcmp(catalog_string(catalog, catalog_thread(catalog, id)->name), name) != 0)
		catalog_set_thread_name(catalog, id, catalog_add_string(catalog, name));
	return id;
}

void sink_forget_thread_name(struct sink *sink, const struct thread_identity *identity)
{
	struct thread_key key = { identity->start_time, identity->tid };
	free(map_get(sink->chosen_names, key));
	map_remove(sink->chosen_names, key);
}

void sink_name_thread(struct sink *sink, const struct thread_identity *identity, const char *name, size_t length)
{
	if (sink->is_full)
		return;
	struct catalog *catalog = sink->newest->catalog;
	thread_id id = sink_thread(sink, identity);
	string_id string = catalog_add_bytes(catalog, name, length);
	catalog_set_thread_name(catalog, id, string);
	sink->newest->has_chosen_name[id] = true;
	sink_forget_thread_name(sink, identity);
	struct thread_key key = { identity->start_time, identity->tid };
	map_put(sink->chosen_names, key, copy_string(catalog_string(catalog, string)));
}

location_id sink_location(struct sink *sink, struct code_file *file, uint64_t address, uint32_t generation)
{
	struct segment *segment = sink->newest;
	struct catalog *catalog = segment->catalog;
	if (file->segment_number != segment->number) {
		struct module module = { .path = catalog_add_string(catalog, file->path), .kind = file->kind };
		module.build_id = catalog_add_string(catalog, file->binary ? binary_build_id(file->binary) : NULL);
		file->module = catalog_add_module(catalog, module);
		file->segment_number = segment->number;
		arrput(segment->files, code_file_retain(file));
	}
	uint32_t count = catalog_count(catalog, TABLE_LOCATIONS);
	location_id id = catalog_add_location(
		catalog, (struct location){ .address = address, .module = file->module, .generation = generation });
	if (id == count) {
		struct unnamed_location unnamed = { id, file };
		arrput(segment->unnamed, unnamed);
		sink->location_count++;
	}
	return id;
}

static enum loss_kind loss_kind_of(const struct event *event)
{
	switch (event->kind) {
	case EVENT_SAMPLE:
		return LOSS_SAMPLES;
	case EVENT_WAIT:
	case EVENT_OPEN_WAIT:
	case EVENT_WAKE:
		return LOSS_WAITS;
	case EVENT_ALLOCATE:
	case EVENT_FREE:
		return LOSS_ALLOCATIONS;
	default:
		return LOSS_SPAN_EVENTS;
	}
}

/* Whether the event may be written. A thread's first lost span event leaves a gap in its place. */
static bool has_room(struct sink *sink, const struct event *event)
{
	struct segment *segment = sink->newest;
	if (!sink->is_full) {
		map_free(segment->gapped_threads);
		return true;
	}
	enum loss_kind kind = loss_kind_of(event);
	count_loss(sink, kind, memory_ran_out() ? CAUSE_STATED : CAUSE_SLOW_OUTPUT, 1);
	struct thread_entry entry = { event->thread };
	if (kind == LOSS_SPAN_EVENTS && event->thread && !map_contains(segment->gapped_threads, entry.key)) {
		map_put_entry(segment->gapped_threads, entry);
		writer_add(
			segment->writer,
			&(struct event){ .time_ns = event->time_ns, .kind = EVENT_SPAN_GAP, .thread = event->thread });
	}
	return false;
}

static void tally(struct sink *sink, const struct event *event)
{
	struct totals *totals = &sink->totals;
	const struct catalog *catalog = sink->newest->catalog;
	if (event->kind == EVENT_SAMPLE) {
		totals->samples++;
		totals->complete_samples += !catalog_stack(catalog, event->stack)->truncated;
	}
	totals->spans +=
		event->kind == EVENT_SPAN_BEGIN || event->kind == EVENT_ASYNC_BEGIN || event->kind == EVENT_FRAME;
	totals->waits += event->kind == EVENT_WAIT;
	totals->allocations += event->kind == EVENT_ALLOCATE;
}

static bool is_in_session(const struct sink *sink, uint64_t time_ns)
{
	return time_ns >= sink->totals.session.start_ns && time_ns <= sink->totals.session.end_ns;
}

bool sink_would_keep(const struct sink *sink, uint64_t time_ns)
{
	return is_in_session(sink, time_ns) && !sink->is_full;
}

void sink_add(struct sink *sink, const struct event *event)
{
	if (!is_in_session(sink, event->time_ns) || !has_room(sink, event))
		return;
	struct writer *writer = sink->newest->writer;
	bool had_little = writer_pending_bytes(writer) < FLUSH_BYTES;
	writer_add(writer, event);
	tally(sink, event);
	if (sink->output.observe)
		sink->output.observe(sink->output.context, sink->newest->catalog, event);
	if (had_little && writer_pending_bytes(writer) >= FLUSH_BYTES)
		pthread_cond_broadcast(&sink->changed);
}
