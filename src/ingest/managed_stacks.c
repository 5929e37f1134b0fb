/*
 * Each process has a queue of stacks, and at most one job that empties it. A job uses the rest of the pipeline, which
 * it does not own. The only place where it can block for ever is a read of the target's memory, and only there can it
 * be cancelled. Its process is then taken out of the table, and belongs to the job alone, which touches nothing else
 * from then on but the lock.
 */
#include "ingest/managed_stacks.h"

#include <sys/sysinfo.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/work_queue.h"
#include "ingest/event_copy.h"

/* How long a stack waits for a file before it is truncated there. */
#define FILE_WAIT_LIMIT_NS (2 * NS_PER_SECOND)

/*
 * A process counts as slow once its job has waited this long for a read or a file, and the end of a segment does not
 * wait for it. After the longer time, its stacks are added without the runtime's frames.
 */
#define SLOW_NS (250 * NS_PER_MS)
#define BLOCKED_NS NS_PER_SECOND

#define CHECK_INTERVAL_NS (20 * NS_PER_MS)

/* How often an idle process is checked for whether it has ended. */
#define IDLE_NS (2 * NS_PER_SECOND)

/* Caches that fill up again within this time are too small for what the process is running. */
#define REFILL_NS (5 * NS_PER_SECOND)

struct managed_process {
	struct managed_stacks *stacks;
	/* Only the job uses these, or any thread that holds the lock while there is no job. */
	struct process_runtimes runtimes;
	uint32_t tid;

	/* The lock guards the members below. The stack that the job is working on is the first of the queue. */
	struct event_copies queue;
	bool has_job;
	bool is_cancelled;
	/* Since when the job has been reading memory, and since when it has been waiting for a file. 0 if it is not. */
	uint64_t reading_since_ns;
	uint64_t waiting_since_ns;
	uint64_t idle_since_ns;
	size_t state_bytes;
	/* When the runtimes were last closed for lack of memory, or 0. */
	uint64_t closed_ns;
};

struct managed_stacks {
	/* One for the owner, and one for each job. */
	atomic_uint references;
	struct managed_settings settings;
	struct language_modules modules;
	struct work_queue *jobs;
	/* For the stacks of blocked processes. It is created when it is first needed. */
	struct stack_processor *fallback;

	/* Guards the members below. */
	pthread_mutex_t lock;
	/* A file has become ready or a processor free, or the recording is ending. */
	pthread_cond_t may_continue;
	pthread_cond_t has_progressed;
	MAP(struct {
		uint32_t key;
		struct managed_process *value;
	}) processes;
	/* The pids whose job was cancelled and is still blocked. */
	MAP(struct { uint32_t key; }) blocked;
	ARRAY(struct stack_processor *) spare_processors;
	/* How many more jobs may run at once. A processor takes some megabytes. */
	size_t free_slot_count;
	size_t queued_bytes;
	size_t state_bytes;
	bool is_ending;
	bool is_stopped;
};

struct managed_stacks *managed_stacks_create(const struct managed_settings *settings)
{
	struct managed_stacks *stacks = NEW(struct managed_stacks);
	*stacks = (struct managed_stacks){
		.references = 1,
		.settings = *settings,
		.modules = { .lock = PTHREAD_MUTEX_INITIALIZER,
		             .limit_bytes = memory_for_frame_names(&settings->memory) },
		.jobs = work_queue_create("spperf-runtime"),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.may_continue = PTHREAD_COND_INITIALIZER,
		.has_progressed = PTHREAD_COND_INITIALIZER,
		.free_slot_count = 4 + (size_t)get_nprocs() / 8,
	};
	stacks->settings.processor.hand_over = NULL;
	return stacks;
}

static void release_stacks(struct managed_stacks *stacks)
{
	if (--stacks->references)
		return;
	FOR_EACH(processor, stacks->spare_processors)
		stack_processor_free(*processor);
	arrfree(stacks->spare_processors);
	map_free(stacks->blocked);
	language_modules_deinit(&stacks->modules);
	free(stacks);
}

/* The caller holds the lock. */
static void wait_for(struct managed_stacks *stacks, pthread_cond_t *condition)
{
	struct timespec deadline = timespec_from_ns(monotonic_ns() + CHECK_INTERVAL_NS);
	pthread_cond_clockwait(condition, &stacks->lock, CLOCK_MONOTONIC, &deadline);
}

static void free_process(struct managed_process *process)
{
	for (struct event_copy *copy; (copy = TAILQ_FIRST(&process->queue)); free(copy))
		TAILQ_REMOVE(&process->queue, copy, link);
	process_runtimes_close(&process->runtimes);
	free(process);
}

/* Returns false if the job has been cancelled. */
static bool set_reading(struct managed_process *process, uint64_t since_ns)
{
	LOCK_SCOPE(&process->stacks->lock);
	process->reading_since_ns = since_ns;
	return !process->is_cancelled;
}

static void read_memory(void *context, struct memory_range *ranges, size_t count)
{
	struct managed_process *process = context;
	const struct managed_settings *settings = &process->stacks->settings;
	if (!settings->system->read_ranges || !set_reading(process, monotonic_ns()))
		return;
	/* The sampled thread may have exited since, and so may the process's first thread. */
	int error = settings->system->read_ranges(process->tid, ranges, count);
	if (error == ESRCH && process->tid != process->runtimes.pid)
		error = settings->system->read_ranges(process->runtimes.pid, ranges, count);
	if (set_reading(process, 0) && error && error != ESRCH)
		sink_notice(settings->processor.sink,
		            "the frames of interpreted and JIT code have no names, because spperf cannot read the "
		            "memory of their process: %s (run with sudo)",
		            strerror(error));
}

/* Returns NULL if the recording is over. The caller holds the lock. */
static struct stack_processor *take_processor(struct managed_stacks *stacks)
{
	while (!stacks->free_slot_count && !stacks->is_stopped)
		wait_for(stacks, &stacks->may_continue);
	if (stacks->is_stopped)
		return NULL;
	stacks->free_slot_count--;
	return arrlen(stacks->spare_processors) ? arrpop(stacks->spare_processors)
	                                        : stack_processor_create(&stacks->settings.processor);
}

static bool is_last_try(const struct managed_stacks *stacks, const struct event_copy *copy)
{
	return stacks->is_ending || monotonic_ns() - copy->added_ns >= FILE_WAIT_LIMIT_NS;
}

/* The caller holds the lock. */
static void await_file(struct managed_process *process, const struct event_copy *copy, struct code_file *file)
{
	process->waiting_since_ns = file_awaited_since_ns(file) ?: monotonic_ns();
	while (!file_is_ready(file) && !is_last_try(process->stacks, copy))
		wait_for(process->stacks, &process->stacks->may_continue);
	process->waiting_since_ns = 0;
}

/*
 * Closes the process's runtimes if memory is short and they have more than their share. Returns true if that has
 * happened again soon. The caller holds the lock.
 */
static bool limit_state(struct managed_process *process)
{
	bool is_thrashing = false;
	struct managed_stacks *stacks = process->stacks;
	size_t limit_bytes = memory_for_runtime_caches(&stacks->settings.memory);
	stacks->state_bytes -= process->state_bytes;
	process->state_bytes = sizeof(*process) + process_runtimes_memory_bytes(&process->runtimes);
	if (stacks->state_bytes + process->state_bytes > limit_bytes &&
	    process->state_bytes > limit_bytes / arrlenu(stacks->processes)) {
		process_runtimes_close(&process->runtimes);
		process->state_bytes = sizeof(*process);
		is_thrashing = process->closed_ns && monotonic_ns() - process->closed_ns < REFILL_NS;
		process->closed_ns = monotonic_ns();
	}
	stacks->state_bytes += process->state_bytes;
	return is_thrashing;
}

/* Tries the first stack of the queue. The caller holds the lock, which is released meanwhile. */
static void try_first(struct managed_process *process, struct stack_processor *processor)
{
	struct managed_stacks *stacks = process->stacks;
	struct event_copy *copy = TAILQ_FIRST(&process->queue);
	bool is_last = is_last_try(stacks, copy);
	pthread_mutex_unlock(&stacks->lock);
	process->tid = copy->event.thread.tid;
	AUTO(code_file_release)
	struct code_file *awaited = stack_processor_try_with_runtimes(processor, &copy->event, &process->runtimes,
	                                                              &process->is_cancelled, is_last);
	pthread_mutex_lock(&stacks->lock);
	if (process->is_cancelled)
		return;
	if (awaited) {
		await_file(process, copy, awaited);
		return;
	}
	TAILQ_REMOVE(&process->queue, copy, link);
	stacks->queued_bytes -= copy->size_bytes;
	free(copy);
	if (!limit_state(process))
		return;
	pthread_mutex_unlock(&stacks->lock);
	sink_notice(stacks->settings.processor.sink,
	            "the names of interpreted and JIT code do not fit in memory, so they are read again and again, "
	            "which costs CPU time and leaves more of them unknown (raise --memory-limit)");
	pthread_mutex_lock(&stacks->lock);
}

static void run_job(void *context)
{
	struct managed_process *process = context;
	struct managed_stacks *stacks = process->stacks;
	pthread_mutex_lock(&stacks->lock);
	struct stack_processor *processor = take_processor(stacks);
	while (processor && !TAILQ_EMPTY(&process->queue) && !process->is_cancelled && !stacks->is_stopped)
		try_first(process, processor);
	if (processor)
		arrput(stacks->spare_processors, processor);
	if (process->is_cancelled) {
		map_remove(stacks->blocked, process->runtimes.pid);
		free_process(process);
	} else {
		stacks->free_slot_count += processor != NULL;
		process->has_job = false;
		process->idle_since_ns = monotonic_ns();
	}
	pthread_cond_broadcast(&stacks->may_continue);
	pthread_cond_broadcast(&stacks->has_progressed);
	pthread_mutex_unlock(&stacks->lock);
	release_stacks(stacks);
}

static void do_nothing(__attribute__((unused)) void *context)
{
}

/* The caller holds the lock. */
static struct managed_process *find_or_add_process(struct managed_stacks *stacks, uint32_t pid)
{
	struct managed_process *process = map_get(stacks->processes, pid);
	if (process)
		return process;
	process = NEW(struct managed_process);
	*process = (struct managed_process){ .stacks = stacks,
		                             .runtimes = { .pid = pid,
		                                           .supported = stacks->settings.runtimes,
		                                           .modules = &stacks->modules,
		                                           .reader = { process, read_memory,
		                                                       stacks->settings.system->now_ns } } };
	TAILQ_INIT(&process->queue);
	map_put(stacks->processes, pid, process);
	return process;
}

static bool has_waited(uint64_t since_ns, uint64_t duration_ns)
{
	return since_ns && monotonic_ns() - since_ns >= duration_ns;
}

static bool is_slow(const struct managed_process *process, uint64_t slow_ns)
{
	return has_waited(process->reading_since_ns, slow_ns) || has_waited(process->waiting_since_ns, slow_ns);
}

/* The caller holds the lock. Slow processes may fill only half of the queues' memory, so that others still find room.
 */
static bool has_room(const struct managed_stacks *stacks, uint32_t pid)
{
	const struct managed_process *process = map_get(stacks->processes, pid);
	size_t limit_bytes = memory_for_managed_stacks(&stacks->settings.memory);
	return !stacks->is_ending && !map_contains(stacks->blocked, pid) &&
	       stacks->queued_bytes < (process && is_slow(process, SLOW_NS) ? limit_bytes / 2 : limit_bytes);
}

bool managed_stacks_add(struct managed_stacks *stacks, const struct stack_event *event)
{
	AUTO_FREE struct event_copy *copy = event_copy_create(event);
	LOCK_SCOPE(&stacks->lock);
	if (!has_room(stacks, event->thread.pid))
		return false;
	struct managed_process *process = find_or_add_process(stacks, event->thread.pid);
	if (!process->has_job) {
		struct error *error = work_queue_start(stacks->jobs);
		if (error) {
			error_free(error);
			return false;
		}
		process->has_job = true;
		stacks->references++;
		work_queue_add(stacks->jobs,
		               (struct job){ process, event->thread.pid, run_job, do_nothing, do_nothing });
	}
	stacks->queued_bytes += copy->size_bytes;
	TAILQ_INSERT_TAIL(&process->queue, copy, link);
	copy = NULL;
	return true;
}

void managed_stacks_wake(struct managed_stacks *stacks)
{
	LOCK_SCOPE(&stacks->lock);
	pthread_cond_broadcast(&stacks->may_continue);
}

/* The caller holds the lock. */
static void remove_process(struct managed_stacks *stacks, struct managed_process *process)
{
	stacks->state_bytes -= process->state_bytes;
	map_remove(stacks->processes, process->runtimes.pid);
}

/* Cancels a job that is reading memory, and moves its stacks to `taken`. The caller holds the lock. */
static void cancel_job(struct managed_stacks *stacks, struct managed_process *process, struct event_copies *taken)
{
	/* The job is still using the first stack, so that one is copied. */
	struct event_copy *first = TAILQ_FIRST(&process->queue), *copy = event_copy_create(&first->event);
	do {
		stacks->queued_bytes -= copy->size_bytes;
		TAILQ_INSERT_TAIL(taken, copy, link);
		copy = TAILQ_NEXT(first, link);
		if (copy)
			TAILQ_REMOVE(&process->queue, copy, link);
	} while (copy);
	process->is_cancelled = true;
	map_find_or_add(stacks->blocked, process->runtimes.pid);
	remove_process(stacks, process);
	stacks->free_slot_count++;
	pthread_cond_broadcast(&stacks->may_continue);
}

/* Cancels the jobs whose read has taken `blocked_ns`. The caller holds the lock, which is released meanwhile. */
static void cancel_blocked_jobs(struct managed_stacks *stacks, uint64_t blocked_ns)
{
	struct event_copies taken = TAILQ_HEAD_INITIALIZER(taken);
	for (size_t i = arrlenu(stacks->processes); i-- > 0;)
		if (has_waited(stacks->processes[i].value->reading_since_ns, blocked_ns))
			cancel_job(stacks, stacks->processes[i].value, &taken);
	if (TAILQ_EMPTY(&taken))
		return;
	bool is_stopped = stacks->is_stopped;
	pthread_mutex_unlock(&stacks->lock);
	for (struct event_copy *copy = TAILQ_FIRST(&taken), *next; copy; copy = next) {
		next = TAILQ_NEXT(copy, link);
		if (!is_stopped) {
			stacks->fallback = stacks->fallback ?: stack_processor_create(&stacks->settings.processor);
			stack_processor_try(stacks->fallback, &copy->event, true);
		}
		free(copy);
	}
	pthread_mutex_lock(&stacks->lock);
}

/* When memory is short, a process that is merely idle is forgotten too. The caller holds the lock. */
static void forget_idle_processes(struct managed_stacks *stacks)
{
	for (size_t i = arrlenu(stacks->processes); i-- > 0;) {
		struct managed_process *process = stacks->processes[i].value;
		if (process->has_job || !has_waited(process->idle_since_ns, IDLE_NS))
			continue;
		process->idle_since_ns = monotonic_ns();
		if (stacks->state_bytes > memory_for_runtime_caches(&stacks->settings.memory) / 4 * 3 ||
		    stacks->settings.system->is_gone(process->runtimes.pid)) {
			remove_process(stacks, process);
			free_process(process);
		}
	}
}

uint64_t managed_stacks_tick(struct managed_stacks *stacks)
{
	LOCK_SCOPE(&stacks->lock);
	cancel_blocked_jobs(stacks, BLOCKED_NS);
	forget_idle_processes(stacks);
	uint64_t earliest_ns = UINT64_MAX;
	FOR_EACH(entry, stacks->processes)
		earliest_ns = MIN(earliest_ns, event_copies_earliest_ns(&entry->value->queue));
	return earliest_ns;
}

/* Whether a process that is not slow holds a stack that was added by `before_ns`. The caller holds the lock. */
static bool expects_progress(const struct managed_stacks *stacks, uint64_t before_ns, uint64_t slow_ns)
{
	FOR_EACH(entry, stacks->processes) {
		const struct event_copy *first = TAILQ_FIRST(&entry->value->queue);
		if (first && first->added_ns <= before_ns && !is_slow(entry->value, slow_ns))
			return true;
	}
	return false;
}

/* Waits until no process has a job, and cancels those whose read takes `blocked_ns`. The caller holds the lock. */
static void end_jobs(struct managed_stacks *stacks, uint64_t blocked_ns)
{
	stacks->is_ending = true;
	pthread_cond_broadcast(&stacks->may_continue);
	for (;;) {
		cancel_blocked_jobs(stacks, blocked_ns);
		bool has_job = false;
		FOR_EACH(entry, stacks->processes)
			has_job |= entry->value->has_job;
		if (!has_job)
			return;
		wait_for(stacks, &stacks->has_progressed);
	}
}

void managed_stacks_flush(struct managed_stacks *stacks, bool is_last)
{
	uint64_t now_ns = monotonic_ns();
	LOCK_SCOPE(&stacks->lock);
	while (expects_progress(stacks, now_ns, is_last ? BLOCKED_NS : SLOW_NS)) {
		wait_for(stacks, &stacks->has_progressed);
		cancel_blocked_jobs(stacks, BLOCKED_NS);
	}
	if (is_last)
		end_jobs(stacks, BLOCKED_NS);
}

void managed_stacks_stop(struct managed_stacks *stacks)
{
	LOCK_SCOPE(&stacks->lock);
	stacks->is_stopped = true;
	end_jobs(stacks, 0);
}

void managed_stacks_free(struct managed_stacks *stacks)
{
	work_queue_free(stacks->jobs);
	FOR_EACH(entry, stacks->processes)
		free_process(entry->value);
	map_free(stacks->processes);
	stack_processor_free(stacks->fallback);
	release_stacks(stacks);
}
