#include "ingest/program_table.h"

#include <string.h>

#include "base/clock.h"
#include "base/map.h"

/* The most programs that are kept for one pid. The earlier ones are needed only for events that arrive late. */
#define PROGRAM_LIMIT 16

/* A search for the threads to correct gives up after this many main threads, so that a loop of execs stays cheap. */
#define SEARCHED_MAIN_THREAD_LIMIT (4 * PROGRAM_LIMIT)

/* /proc shows a new program's arguments before BPF reports the exec, by up to this long if the exec is preempted. */
#define EXEC_REPORT_DELAY_NS NS_PER_SECOND

/* Estimates of the memory of a process and of a text, with their shares of the maps and malloc's headers. */
#define PROCESS_BYTES 384
#define TEXT_OVERHEAD_BYTES 64

/* Forked children have their parent's command line, so each text is stored once. */
struct shared_text {
	char *key;
	size_t reference_count;
};

struct known_program {
	struct program_start start;
	/* A key of `texts`, or NULL if the command line is not known. */
	const char *command_line;
	/* When the command line was read from /proc, or 0 if it is known to be this program's. */
	uint64_t read_ns;
};

struct process_programs {
	uint32_t key;
	/* Oldest first. */
	ARRAY(struct known_program) programs;
	/* The process's newest thread in the catalog with that serial number. `earlier_threads` leads to the rest. */
	thread_id newest_thread;
	uint64_t catalog_serial;
};

struct program_table {
	MAP(struct process_programs) processes;
	MAP(struct shared_text) texts;
	/* By thread id in the current catalog: the thread with the same pid that was added before it, or 0. */
	ARRAY(thread_id) earlier_threads;
	ARRAY(struct program_start) unread;
	size_t size_bytes;
	size_t limit_bytes;
	uint64_t dropped_count;
};

struct program_table *program_table_create(size_t limit_bytes)
{
	struct program_table *table = NEW(struct program_table);
	table->limit_bytes = limit_bytes;
	return table;
}

void program_table_free(struct program_table *table)
{
	if (!table)
		return;
	FOR_EACH(process, table->processes)
		arrfree(process->programs);
	map_free(table->processes);
	map_free_with_keys(table->texts);
	arrfree(table->earlier_threads);
	arrfree(table->unread);
	free(table);
}

size_t program_table_memory_bytes(const struct program_table *table)
{
	return table->size_bytes;
}

uint64_t program_table_dropped_count(const struct program_table *table)
{
	return table->dropped_count;
}

static bool reserve_memory(struct program_table *table, size_t size_bytes)
{
	bool fits = table->size_bytes + size_bytes <= table->limit_bytes;
	table->size_bytes += fits ? size_bytes : 0;
	table->dropped_count += !fits;
	return fits;
}

static const char *retain_text(struct program_table *table, const char *text)
{
	if (!text)
		return NULL;
	struct shared_text *shared = map_find(table->texts, text);
	if (!shared && !reserve_memory(table, strlen(text) + TEXT_OVERHEAD_BYTES))
		return NULL;
	if (!shared)
		shared = map_find_or_add(table->texts, copy_string(text));
	shared->reference_count++;
	return shared->key;
}

static void release_text(struct program_table *table, const char *text)
{
	struct shared_text *shared = text ? map_find(table->texts, text) : NULL;
	if (!shared || --shared->reference_count)
		return;
	AUTO_FREE char *owned = shared->key;
	table->size_bytes -= strlen(owned) + TEXT_OVERHEAD_BYTES;
	map_remove(table->texts, owned);
}

/* Returns NULL if the table has no room for another process. */
static struct process_programs *find_or_add_process(struct program_table *table, uint32_t pid)
{
	if (!map_contains(table->processes, pid) && !reserve_memory(table, PROCESS_BYTES))
		return NULL;
	return map_find_or_add(table->processes, pid);
}

static struct known_program *find_program(const struct process_programs *process, uint64_t start_time)
{
	FOR_EACH(program, process->programs)
		if (program->start.start_time == start_time)
			return program;
	return NULL;
}

static const struct known_program *program_of(const struct process_programs *process, const struct thread *thread)
{
	bool is_main = thread->tid == thread->pid;
	for (size_t i = arrlenu(process->programs); i-- > 0;) {
		const struct known_program *program = &process->programs[i];
		if ((is_main ? program->start.start_time : program->start.time_ns) > thread->start_time)
			continue;
		bool is_of_later_program =
			is_main && program->start.start_time && program->start.start_time != thread->start_time;
		return is_of_later_program ? NULL : program;
	}
	return NULL;
}

static void update_threads(const struct program_table *table, struct catalog *catalog,
                           const struct process_programs *process, const struct known_program *program)
{
	if (process->catalog_serial != catalog_serial(catalog))
		return;
	unsigned main_count = 0;
	for (thread_id id = process->newest_thread; id && main_count < SEARCHED_MAIN_THREAD_LIMIT;
	     id = table->earlier_threads[id]) {
		const struct thread *thread = catalog_thread(catalog, id);
		main_count += thread->tid == thread->pid;
		if (program_of(process, thread) == program)
			catalog_set_thread_command_line(catalog, id,
			                                catalog_add_string(catalog, program->command_line));
	}
}

static void set_command_line(struct program_table *table, struct catalog *catalog,
                             const struct process_programs *process, struct known_program *program, const char *text)
{
	const char *earlier = program->command_line;
	program->command_line = retain_text(table, text);
	release_text(table, earlier);
	update_threads(table, catalog, process, program);
}

/* Whether `text`, which /proc showed at `read_ns`, may be the command line of `next` and not of the one before it. */
static bool may_be_of(const struct known_program *next, const char *text, uint64_t read_ns)
{
	return next->start.time_ns <= read_ns || (next->start.time_ns <= read_ns + EXEC_REPORT_DELAY_NS &&
	                                          next->command_line && strcmp(next->command_line, text) == 0);
}

static struct known_program *insert_program(struct program_table *table, struct process_programs *process,
                                            struct program_start start)
{
	if (arrlen(process->programs) == PROGRAM_LIMIT) {
		release_text(table, process->programs[0].command_line);
		memmove(process->programs, process->programs + 1, (PROGRAM_LIMIT - 1) * sizeof(*process->programs));
		arrsetlen(process->programs, PROGRAM_LIMIT - 1);
	}
	arrput(process->programs, (struct known_program){ 0 });
	struct known_program *program = &arrlast(process->programs);
	for (; program > process->programs && program[-1].start.start_time > start.start_time; program--)
		*program = program[-1];
	*program = (struct known_program){ .start = start };
	return program;
}

void program_table_add(struct program_table *table, struct catalog *catalog, struct program_start start,
                       const char *command_line)
{
	struct process_programs *process = find_or_add_process(table, start.pid);
	if (!process || find_program(process, start.start_time))
		return;
	struct known_program *program = insert_program(table, process, start);
	set_command_line(table, catalog, process, program, command_line);
	if (!command_line)
		arrput(table->unread, start);
	struct known_program *previous = program > process->programs ? program - 1 : NULL;
	if (previous && previous->read_ns && previous->command_line &&
	    may_be_of(program, previous->command_line, previous->read_ns))
		set_command_line(table, catalog, process, previous, NULL);
}

void program_table_add_child(struct program_table *table, struct catalog *catalog, struct program_start start,
                             uint32_t parent_pid)
{
	const struct process_programs *parent = map_find(table->processes, parent_pid);
	const struct known_program *program = parent ? &arrlast(parent->programs) : NULL;
	/* What was read after the fork may be of a program that the parent started later. */
	program_table_add(table, catalog, start,
	                  program && program->read_ns < start.time_ns ? program->command_line : NULL);
}

void program_table_add_thread(struct program_table *table, struct catalog *catalog, thread_id id)
{
	const struct thread *thread = catalog_thread(catalog, id);
	if (thread->pid && !map_contains(table->processes, thread->pid))
		program_table_add(table, catalog, (struct program_start){ .pid = thread->pid }, NULL);
	struct process_programs *process = map_find(table->processes, thread->pid);
	if (!process)
		return;
	while (arrlenu(table->earlier_threads) <= id)
		arrput(table->earlier_threads, 0);
	table->earlier_threads[id] = process->catalog_serial == catalog_serial(catalog) ? process->newest_thread : 0;
	process->newest_thread = id;
	process->catalog_serial = catalog_serial(catalog);
	const struct known_program *program = program_of(process, thread);
	if (program)
		catalog_set_thread_command_line(catalog, id, catalog_add_string(catalog, program->command_line));
}

ARRAY(struct program_start) program_table_take_unread(struct program_table *table)
{
	ARRAY(struct program_start) running = NULL;
	FOR_EACH(start, table->unread) {
		const struct process_programs *process = map_find(table->processes, start->pid);
		if (process && arrlast(process->programs).start.start_time == start->start_time)
			arrput(running, *start);
	}
	arrfree(table->unread);
	return running;
}

void program_table_set_read(struct program_table *table, struct catalog *catalog, struct program_start start,
                            const char *command_line, uint64_t read_ns)
{
	const struct process_programs *process = map_find(table->processes, start.pid);
	struct known_program *program = process ? find_program(process, start.start_time) : NULL;
	if (!program || (program != &arrlast(process->programs) && may_be_of(program + 1, command_line, read_ns)))
		return;
	program->read_ns = read_ns;
	set_command_line(table, catalog, process, program, command_line);
}

ARRAY(uint32_t) program_table_pids(const struct program_table *table)
{
	ARRAY(uint32_t) pids = NULL;
	FOR_EACH(process, table->processes)
		arrput(pids, process->key);
	return pids;
}

void program_table_forget(struct program_table *table, uint32_t pid, uint64_t time_ns)
{
	struct process_programs *process = map_find(table->processes, pid);
	if (!process || arrlast(process->programs).start.time_ns > time_ns)
		return;
	FOR_EACH(program, process->programs)
		release_text(table, program->command_line);
	arrfree(process->programs);
	map_remove(table->processes, pid);
	table->size_bytes -= PROCESS_BYTES;
}
