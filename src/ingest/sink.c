#include "ingest/sink.h"

#include "ingest/file_state.h"
#include "ingest/program_table.h"
#include "ingest/sink_state.h"

/* An estimate of the memory that a segment keeps alive by holding a reference to a file. */
#define HELD_FILE_BYTES 4096

/*
 * How long an event waits when memory is full. After a burst, the flusher usually makes room within this time, and the
 * rings can hold the events that arrive meanwhile.
 */
#define ROOM_WAIT_NS (500 * NS_PER_MS)

/* A target can cause any number of notices and unnamed modules, so both lists are bounded. */
#define LINE_LIMIT 200

/* A run of days may find the same fault in every segment. */
#define SHOWN_WARNING_LIMIT 10

static void begin_segment(struct sink *sink, uint64_t start_ns)
{
	struct segment *segment = NEW(struct segment);
	segment->catalog = catalog_create();
	segment->writer = writer_create(segment->catalog);
	segment->session = sink->totals.session;
	/* The date is read again for each segment, since it jumps at a suspend or when the clock is first set. */
	segment->session.start_unix_ns = clock_read_ns(CLOCK_REALTIME);
	segment->session.start_ns = start_ns;
	session_clear_losses(&segment->session);
	/* An uncounted loss has no known end, so every later segment repeats both its notice and its count. */
	session_count_loss(&segment->session, LOSS_UNCOUNTED, CAUSE_STATED,
	                   sink->totals.session.losses[LOSS_UNCOUNTED]);
	FOR_EACH(notice, sink->notices.lines)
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
	arrfree(segment->has_final_name);
	map_free(segment->gapped_threads);
	free(segment);
}

struct sink *sink_create(struct memory_plan memory, const struct sink_output *output)
{
	struct sink *sink = NEW(struct sink);
	*sink = (struct sink){
		.output = *output,
		.memory = memory,
		.notices.limit = LINE_LIMIT,
		.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	/* Until sink_start(), the first segment's session covers no time, so it takes no event. */
	begin_segment(sink, 0);
	return sink;
}

struct program_table *sink_keep_command_lines(struct sink *sink)
{
	LOCK_SCOPE(&sink->lock);
	sink->programs = program_table_create(memory_for_command_lines(&sink->memory));
	return sink->programs;
}

/* The memory that grows for as long as the segment is the newest, because writing the output does not free it. */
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
	size_bytes += sink->programs ? program_table_memory_bytes(sink->programs) : 0;
	sink->is_full = size_bytes >= memory_for_unwritten(&sink->memory) || memory_ran_out();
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
	/* The uncounted losses that were reported while attaching count against this recording. */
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

void sink_totals(struct sink *sink, struct totals *totals)
{
	LOCK_SCOPE(&sink->lock);
	*totals = sink->totals;
	totals->session.end_ns = MIN(totals->session.end_ns, monotonic_ns());
	FOR_EACH(path, sink->unnamed_modules)
		arrput(totals->unnamed_modules, copy_string(*path));
	FOR_EACH(warning, sink->final_warnings.lines)
		arrput(totals->warnings, copy_string(*warning));
}

void sink_free(struct sink *sink)
{
	for (struct segment *segment = sink->oldest, *next; segment; segment = next) {
		next = segment->next;
		segment_free(segment);
	}
	FOR_EACH(name, sink->chosen_names)
		free(name->value);
	map_free(sink->chosen_names);
	program_table_free(sink->programs);
	notices_clear(&sink->notices);
	notices_clear(&sink->final_warnings);
	strings_free(sink->unnamed_modules);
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

static void add_notice(struct sink *sink, const char *text, bool is_loss)
{
	sink_lock(sink);
	const char *added = notices_add(&sink->notices, "%s", text);
	if (added)
		writer_add_notice(sink->newest->writer, added);
	if (is_loss && (added || !sink->totals.session.losses[LOSS_UNCOUNTED]))
		count_loss(sink, LOSS_UNCOUNTED, CAUSE_STATED, 1);
	sink_unlock(sink);
	if (added)
		sink->output.notify(sink->output.notify_context, added);
}

void sink_notice(struct sink *sink, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	add_notice(sink, text, false);
}

void sink_take_notices(struct sink *sink, struct notices *notices)
{
	FOR_EACH(line, notices->lines)
		add_notice(sink, *line, false);
	notices_clear(notices);
}

void sink_notice_loss(struct sink *sink, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	add_notice(sink, text, true);
}

void sink_warn(struct sink *sink, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	sink_lock(sink);
	writer_add_notice(sink->newest->writer, text);
	bool has_ended = sink->totals.session.end_ns != UINT64_MAX;
	bool is_shown = !has_ended && sink->shown_warning_count++ < SHOWN_WARNING_LIMIT;
	if (has_ended)
		notices_add(&sink->final_warnings, "%s", text);
	sink_unlock(sink);
	if (is_shown)
		sink->output.notify(sink->output.notify_context, text);
}

void sink_list_unnamed_module(struct sink *sink, const char *path)
{
	FOR_EACH(listed, sink->unnamed_modules)
		if (strcmp(*listed, path) == 0)
			return;
	if (arrlen(sink->unnamed_modules) < LINE_LIMIT)
		arrput(sink->unnamed_modules, copy_string(path));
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

struct catalog *sink_lock_at_once(struct sink *sink)
{
	pthread_mutex_lock(&sink->lock);
	return sink->newest->catalog;
}

void sink_unlock(struct sink *sink)
{
	const struct memory_plan *plan = &sink->memory;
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
	/* A thread of all zeros would get id 0, which means "no thread", and readers would drop its events. */
	uint64_t start_time =
		identity->start_time || identity->pid || identity->tid ? identity->start_time : UINT64_MAX;
	thread_id id = catalog_add_thread(
		catalog, (struct thread){ .pid = identity->pid, .tid = identity->tid, .start_time = start_time });
	const char *name = identity->name;
	if (id >= arrlenu(segment->has_final_name)) {
		struct thread_key key = { identity->start_time, identity->tid };
		const char *chosen = map_get(sink->chosen_names, key);
		while (id >= arrlenu(segment->has_final_name))
			arrput(segment->has_final_name, false);
		segment->has_final_name[id] = chosen != NULL;
		name = chosen ? chosen : name;
		if (sink->programs)
			program_table_add_thread(sink->programs, catalog, id);
	} else if (segment->has_final_name[id]) {
		return id;
	}
	if (strcmp(catalog_string(catalog, catalog_thread(catalog, id)->name), name) != 0)
		catalog_set_thread_name(catalog, id, catalog_add_string(catalog, name));
	return id;
}

thread_id sink_find_thread(struct sink *sink, const struct thread_identity *identity)
{
	struct catalog *catalog = sink->newest->catalog;
	thread_id id = catalog_add_thread(
		catalog,
		(struct thread){ .pid = identity->pid, .tid = identity->tid, .start_time = identity->start_time });
	return catalog_thread(catalog, id)->name ? id : sink_thread(sink, identity);
}

thread_id sink_exiting_thread(struct sink *sink, const struct thread_identity *identity)
{
	thread_id id = sink_thread(sink, identity);
	sink->newest->has_final_name[id] = true;
	return id;
}

thread_id sink_runtime_thread(struct sink *sink, const struct thread_identity *identity, const char *name)
{
	struct catalog *catalog = sink->newest->catalog;
	thread_id id = sink_thread(sink, identity);
	struct thread_key key = { identity->start_time, identity->tid };
	if (*name && strcmp(catalog_thread_name(catalog, id), name) != 0 && !map_contains(sink->chosen_names, key))
		catalog_set_thread_name(catalog, id, catalog_add_string(catalog, name));
	sink->newest->has_final_name[id] = true;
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
	sink->newest->has_final_name[id] = true;
	sink_forget_thread_name(sink, identity);
	struct thread_key key = { identity->start_time, identity->tid };
	map_put(sink->chosen_names, key, copy_string(catalog_string(catalog, string)));
}

location_id sink_location(struct sink *sink, struct code_file *file, uint64_t address, uint32_t generation)
{
	struct segment *segment = sink->newest;
	struct catalog *catalog = segment->catalog;
	struct file_state *state = file_state_of(file);
	if (state->segment_number != segment->number) {
		struct module module = { .path = catalog_add_string(catalog, file->path),
			                 .kind = file->kind,
			                 .language = file->language };
		module.build_id = catalog_add_string(catalog, file->binary ? binary_build_id(file->binary) : NULL);
		state->module = catalog_add_module(catalog, module);
		state->segment_number = segment->number;
		arrput(segment->files, code_file_retain(file));
	}
	uint32_t count = catalog_count(catalog, TABLE_LOCATIONS);
	location_id id = catalog_add_location(
		catalog, (struct location){ .address = address, .module = state->module, .generation = generation });
	if (id == count) {
		struct unsymbolized_location unnamed = { id, file };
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
	case EVENT_CPU_HOLDER:
	case EVENT_THREAD_START:
	case EVENT_GOROUTINE_WAIT:
	case EVENT_GOROUTINE_WAKE:
	case EVENT_GOROUTINE_START:
		return LOSS_WAITS;
	case EVENT_ALLOCATE:
	case EVENT_FREE:
		return LOSS_ALLOCATIONS;
	default:
		return LOSS_SPAN_EVENTS;
	}
}

/* The output's observer must see exactly the events that the recording has, gaps included. */
static void append_event(struct sink *sink, const struct event *event)
{
	writer_add(sink->newest->writer, event);
	if (sink->output.observe)
		sink->output.observe(sink->output.context, sink->newest->catalog, event);
}

/*
 * Whether there is memory for the event. If not, it is counted as lost. A thread's first lost span event is replaced by
 * a gap event, so that readers never pair a begin and an end across the loss.
 */
static bool has_room(struct sink *sink, const struct event *event)
{
	struct segment *segment = sink->newest;
	if (!sink->is_full) {
		map_free(segment->gapped_threads);
		return true;
	}
	enum loss_kind kind = loss_kind_of(event);
	count_loss(sink, kind, memory_ran_out() ? CAUSE_STATED : CAUSE_SLOW_OUTPUT, 1);
	struct gapped_thread entry = { event->thread };
	if (kind == LOSS_SPAN_EVENTS && event->thread && !map_contains(segment->gapped_threads, entry.key)) {
		map_put_entry(segment->gapped_threads, entry);
		append_event(
			sink,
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
	if (event->kind == EVENT_ASYNC_BEGIN) {
		totals->requests += !!(event->flags & EVENT_FLAG_REQUEST);
		totals->calls += (event->flags & (EVENT_FLAG_REQUEST | EVENT_FLAG_CALL)) == EVENT_FLAG_CALL;
	}
	if (event_needs_goroutine(event)) {
		sink->newest->session.features |= FEATURE_GOROUTINES;
		totals->session.features |= FEATURE_GOROUTINES;
	}
	totals->waits += event->kind == EVENT_WAIT || event->kind == EVENT_GOROUTINE_WAIT;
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
	append_event(sink, event);
	tally(sink, event);
	if (had_little && writer_pending_bytes(writer) >= FLUSH_BYTES)
		pthread_cond_broadcast(&sink->changed);
}
