/*
 * The catalog has a new main thread after each exec, so each main thread stands for one process. The main threads of an
 * exec chain have nearly the same `start_time`, so the time of each exec has to come from the events. It is
 * compared with a thread's first event, since a merge of recordings shifts the times of events but not `start_time`.
 */
#include "analysis/tables/process_list.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "model/command_line.h"
#include "recording/reader.h"

/* The kernel truncates the name of a program to this length. */
#define NAME_LIMIT_BYTES 15

/* In a tree, this leaves room for the pid on a terminal of 80 columns. */
#define LABEL_LIMIT_BYTES 48

struct listed_thread {
	thread_id id;
	struct thread row;
	/* The times of its first event, and of the event that says that its program has ended. 0 if there is none. */
	uint64_t first_ns;
	uint64_t program_end_ns;
};

static bool is_main(const struct listed_thread *thread)
{
	return thread->row.tid == thread->row.pid;
}

static int compare_threads(const void *left_thread, const void *right_thread)
{
	const struct listed_thread *left = left_thread, *right = right_thread;
	return COMPARE(left->row.pid, right->row.pid) ?: COMPARE(left->row.start_time, right->row.start_time) ?:
	       COMPARE(is_main(right), is_main(left)) ?: COMPARE(left->row.tid, right->row.tid);
}

/* `threads` is still in the order of the ids. */
static void read_times(struct recording *recording, ARRAY(struct listed_thread) threads)
{
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	for (const struct event *event; (event = event_stream_next(stream));) {
		struct listed_thread *thread = &threads[event->thread - 1];
		thread->first_ns = thread->first_ns ?: event->time_ns;
		if (event->kind == EVENT_THREAD_EXIT && event->flags & EVENT_FLAG_PROCESS_END)
			thread->program_end_ns = event->time_ns;
	}
}

/* The threads of the catalog, ordered by pid and start. The caller frees the array. */
static ARRAY(struct listed_thread) list_threads(struct recording *recording)
{
	const struct catalog *catalog = recording_catalog(recording);
	ARRAY(struct listed_thread) threads = NULL;
	bool has_other_threads = false;
	for (thread_id id = 1; id < catalog_count(catalog, TABLE_THREADS); id++) {
		arrput(threads, ((struct listed_thread){ .id = id, .row = *catalog_thread(catalog, id) }));
		has_other_threads |= !is_main(&arrlast(threads));
	}
	if (has_other_threads)
		read_times(recording, threads);
	ARRAY_SORT(threads, compare_threads);
	/* A goroutine's row has the start time of a thread that ran it, and so follows that thread. */
	for (ptrdiff_t i = 1; i < arrlen(threads); i++)
		if (thread_is_goroutine(&threads[i].row))
			threads[i].first_ns = threads[i - 1].first_ns;
	return threads;
}

/* Other threads are often named after their jobs, so without the main thread, the command line gives a better name. */
static string_id name_process(struct catalog *catalog, const struct listed_thread *thread)
{
	if (is_main(thread) || !thread->row.command_line)
		return thread->row.name;
	const char *command_line = catalog_string(catalog, thread->row.command_line);
	AUTO_FREE char *program = format_string("%.*s", (int)strcspn(command_line, " "), command_line);
	const char *name = path_basename(program);
	return catalog_add_bytes(catalog, name, text_truncated_length(name, strlen(name), NAME_LIMIT_BYTES))
	               ?: thread->row.name;
}

static void add_process(struct process_list *list, struct catalog *catalog, const struct listed_thread *thread)
{
	list->of_thread[thread->id] = (uint32_t)arrlenu(list->all);
	struct recorded_process process = { thread->id, name_process(catalog, thread), thread->row.command_line };
	arrput(list->all, process);
}

/*
 * `founders` has the first thread of each process with the thread's pid that is no younger than the thread. Returns the
 * one whose program was running at the thread's first event, or NULL if that program is not among them.
 */
static const struct listed_thread *find_founder(ARRAY(const struct listed_thread *const) founders,
                                                const struct listed_thread *thread)
{
	size_t count = arrlenu(founders);
	/* The search is binary because a process may call exec any number of times. */
	size_t low = 0;
	for (size_t high = count ? count - 1 : 0; thread->first_ns && low < high;) {
		size_t middle = low + (high - low) / 2;
		if (founders[middle]->program_end_ns < thread->first_ns)
			low = middle + 1;
		else
			high = middle;
	}
	const struct listed_thread *founder = count ? founders[thread->first_ns ? low : count - 1] : NULL;
	/* A thread may have its first event just after its process's exit, but it cannot start that late. */
	if (!founder ||
	    (founder->program_end_ns && founder->program_end_ns < MIN(thread->first_ns, thread->row.start_time)))
		return NULL;
	string_id command_line = founder->row.command_line;
	return command_line && thread->row.command_line && command_line != thread->row.command_line ? NULL : founder;
}

struct process_list process_list_of(struct recording *recording)
{
	struct catalog *catalog = recording_catalog(recording);
	AUTO_ARRAY(struct listed_thread) threads = list_threads(recording);
	struct process_list list = { .of_thread = NEW_ARRAY(uint32_t, arrlenu(threads) + 1) };
	AUTO_ARRAY(const struct listed_thread *) founders = NULL;
	FOR_EACH(thread, threads) {
		if (thread != threads && thread[-1].row.pid != thread->row.pid)
			ARRAY_CLEAR(founders);
		/* The threads with the pid 0 are outside the targets, and have nothing to do with each other. */
		const struct listed_thread *founder =
			is_main(thread) || !thread->row.pid ? NULL : find_founder(founders, thread);
		if (!founder) {
			add_process(&list, catalog, thread);
			arrput(founders, thread);
			continue;
		}
		list.of_thread[thread->id] = list.of_thread[founder->id];
		struct recorded_process *process = &list.all[list.of_thread[thread->id]];
		process->command_line = process->command_line ?: thread->row.command_line;
	}
	return list;
}

void process_list_deinit(struct process_list *list)
{
	arrfree(list->all);
	free(list->of_thread);
}

struct process_tree_builder {
	struct catalog *catalog;
	struct call_tree *tree;
	struct process_list processes;
	/* Indexed like `processes.all`: the node of the process, or 0 if it has none yet. */
	uint32_t *nodes;
};

static string_id label_process(struct catalog *catalog, const struct recorded_process *process)
{
	AUTO_FREE char *text = command_line_shorten(catalog_string(catalog, process->command_line ?: process->name),
	                                            LABEL_LIMIT_BYTES);
	AUTO_FREE char *label =
		format_string("%s (pid %" PRIu32 ")", text, catalog_thread(catalog, process->thread)->pid);
	return catalog_add_string(catalog, label);
}

static void add_slice_below_process(void *context, const struct profile_slice *slice)
{
	struct process_tree_builder *builder = context;
	uint32_t index = builder->processes.of_thread[slice->awaited ?: slice->thread];
	uint32_t *node = &builder->nodes[index];
	if (!*node)
		*node = call_tree_child(builder->tree, CALL_TREE_ROOT,
		                        label_process(builder->catalog, &builder->processes.all[index]));
	call_tree_add(builder->tree, call_tree_stack(builder->tree, *node, slice->stack), slice->weight);
}

struct error *process_tree_of_query(struct query *query, struct call_tree **out)
{
	struct recording *recording = query_recording(query);
	AUTO(call_tree_free) struct call_tree *tree = call_tree_create(query_catalog(query));
	__attribute__((cleanup(process_list_deinit))) struct process_list processes = process_list_of(recording);
	AUTO_FREE uint32_t *nodes = NEW_ARRAY(uint32_t, arrlenu(processes.all) + 1);
	struct process_tree_builder builder = { recording_catalog(recording), tree, processes, nodes };
	TRY(query_run(query, &(struct visitor){ .context = &builder, .slice = add_slice_below_process }));
	call_tree_finish(tree);
	*out = TAKE(tree);
	return NULL;
}
