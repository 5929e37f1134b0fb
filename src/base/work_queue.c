#include "base/work_queue.h"

#include <sys/queue.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/threads.h"

/* Once a job has run this long, the next job may start on another thread. */
#define SLOW_JOB_NS (5 * NS_PER_MS)
#define THREAD_LIMIT 256
#define IDLE_THREAD_LIMIT 2

struct queued_job {
	TAILQ_ENTRY(queued_job) link;
	struct job job;
};

TAILQ_HEAD(job_list, queued_job);

struct work_queue {
	const char *name;
	/* Held during a job's finish(). A thread that needs both locks takes this one first. */
	pthread_mutex_t finish_lock;
	/* Written with both locks held. */
	bool is_closed;

	/* Guards all the members below. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct job_list waiting;
	struct job_list running;
	/* The most recently started job, or NULL once that job has ended, and its start time. */
	const struct queued_job *latest;
	uint64_t latest_ns;
	/* After work_queue_free(), the last thread to exit frees the queue. */
	unsigned thread_count;
	unsigned idle_count;
};

static void *run_thread(void *context);

struct work_queue *work_queue_create(const char *name)
{
	struct work_queue *queue = NEW(struct work_queue);
	*queue = (struct work_queue){ .name = name,
		                      .finish_lock = PTHREAD_MUTEX_INITIALIZER,
		                      .lock = PTHREAD_MUTEX_INITIALIZER,
		                      .changed = PTHREAD_COND_INITIALIZER };
	TAILQ_INIT(&queue->waiting);
	TAILQ_INIT(&queue->running);
	return queue;
}

/* The caller holds `lock`. */
static struct error *add_thread(struct work_queue *queue)
{
	TRY(thread_start_detached(queue->name, run_thread, queue));
	queue->thread_count++;
	queue->idle_count++;
	return NULL;
}

struct error *work_queue_start(struct work_queue *queue)
{
	LOCK_SCOPE(&queue->lock);
	return queue->thread_count ? NULL : add_thread(queue);
}

void work_queue_add(struct work_queue *queue, struct job job)
{
	struct queued_job *entry = NEW(struct queued_job);
	entry->job = job;
	LOCK_SCOPE(&queue->lock);
	TAILQ_INSERT_TAIL(&queue->waiting, entry, link);
	pthread_cond_signal(&queue->changed);
}

static bool is_key_running(const struct work_queue *queue, uint64_t key)
{
	for (const struct queued_job *entry = TAILQ_FIRST(&queue->running); entry; entry = TAILQ_NEXT(entry, link))
		if (entry->job.key == key)
			return true;
	return false;
}

/* Waits for a job that may start, or returns NULL if the thread should exit. The caller holds `lock`. */
static struct queued_job *await_entry(struct work_queue *queue)
{
	while (!queue->is_closed) {
		struct queued_job *entry = TAILQ_FIRST(&queue->waiting);
		if (entry && queue->latest && monotonic_ns() < queue->latest_ns + SLOW_JOB_NS) {
			struct timespec deadline = timespec_from_ns(queue->latest_ns + SLOW_JOB_NS);
			pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &deadline);
			continue;
		}
		while (entry && is_key_running(queue, entry->job.key))
			entry = TAILQ_NEXT(entry, link);
		if (entry || queue->idle_count > IDLE_THREAD_LIMIT)
			return entry;
		pthread_cond_wait(&queue->changed, &queue->lock);
	}
	return NULL;
}

/* Marks the job as running, and makes sure that a thread is idle in case the job blocks. The caller holds `lock`. */
static void begin_entry(struct work_queue *queue, struct queued_job *entry)
{
	TAILQ_REMOVE(&queue->waiting, entry, link);
	TAILQ_INSERT_TAIL(&queue->running, entry, link);
	queue->latest = entry;
	queue->latest_ns = monotonic_ns();
	/* If no thread can be added, later jobs wait for this job, and their owner reports that they are slow. */
	if (--queue->idle_count == 0 && queue->thread_count < THREAD_LIMIT)
		error_free(add_thread(queue));
	if (!TAILQ_EMPTY(&queue->waiting))
		pthread_cond_signal(&queue->changed);
}

static void run_job(struct work_queue *queue, const struct job *job)
{
	job->run(job->context);
	pthread_mutex_lock(&queue->finish_lock);
	if (!queue->is_closed)
		job->finish(job->context);
	pthread_mutex_unlock(&queue->finish_lock);
	job->release(job->context);
}

static void *run_thread(void *context)
{
	struct work_queue *queue = context;
	pthread_mutex_lock(&queue->lock);
	for (struct queued_job *entry; (entry = await_entry(queue));) {
		begin_entry(queue, entry);
		pthread_mutex_unlock(&queue->lock);
		run_job(queue, &entry->job);
		pthread_mutex_lock(&queue->lock);
		TAILQ_REMOVE(&queue->running, entry, link);
		if (queue->latest == entry)
			queue->latest = NULL;
		queue->idle_count++;
		free(entry);
	}
	queue->idle_count--;
	bool is_last = --queue->thread_count == 0;
	pthread_mutex_unlock(&queue->lock);
	if (is_last)
		free(queue);
	return NULL;
}

void work_queue_free(struct work_queue *queue)
{
	struct job_list cancelled = TAILQ_HEAD_INITIALIZER(cancelled);
	pthread_mutex_lock(&queue->finish_lock);
	pthread_mutex_lock(&queue->lock);
	queue->is_closed = true;
	pthread_mutex_unlock(&queue->finish_lock);
	TAILQ_CONCAT(&cancelled, &queue->waiting, link);
	pthread_cond_broadcast(&queue->changed);
	bool is_last = queue->thread_count == 0;
	pthread_mutex_unlock(&queue->lock);
	if (is_last)
		free(queue);
	for (struct queued_job *entry = TAILQ_FIRST(&cancelled), *next; entry; entry = next) {
		next = TAILQ_NEXT(entry, link);
		entry->job.release(entry->job.context);
		free(entry);
	}
}
