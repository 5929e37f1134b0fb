#include "base/work_queue.h"

#include <sys/queue.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/threads.h"

/* After this long, a running job no longer holds back the next. */
#define PATIENCE_NS (5 * NS_PER_MS)
#define THREAD_LIMIT 256
#define IDLE_THREAD_LIMIT 2

struct entry {
	TAILQ_ENTRY(entry) link;
	struct job job;
};

TAILQ_HEAD(entries, entry);

struct work_queue {
	const char *name;
	/* Held while a job finishes. It is taken before `lock`. */
	pthread_mutex_t finish_lock;
	/* Written with both locks held. */
	bool is_closed;

	/* Guards all below. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct entries waiting;
	struct entries running;
	/* The job that started last, while it runs, and when it started. */
	const struct entry *latest;
	uint64_t latest_ns;
	/* The last thread to end frees a closed queue. */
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

/* With the lock held. */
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
	struct entry *entry = NEW(struct entry);
	entry->job = job;
	LOCK_SCOPE(&queue->lock);
	TAILQ_INSERT_TAIL(&queue->waiting, entry, link);
	pthread_cond_signal(&queue->changed);
}

static bool is_key_running(const struct work_queue *queue, uint64_t key)
{
	for (const struct entry *entry = TAILQ_FIRST(&queue->running); entry; entry = TAILQ_NEXT(entry, link))
		if (entry->job.key == key)
			return true;
	return false;
}

/* With the lock held. NULL if the thread is to end. */
static struct entry *await_entry(struct work_queue *queue)
{
	while (!queue->is_closed) {
		struct entry *entry = TAILQ_FIRST(&queue->waiting);
		if (entry && queue->latest && monotonic_ns() < queue->latest_ns + PATIENCE_NS) {
			struct timespec deadline = timespec_from_ns(queue->latest_ns + PATIENCE_NS);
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

/* With the lock held. An idle thread stands by, in case this job blocks. */
static void begin_entry(struct work_queue *queue, struct entry *entry)
{
	TAILQ_REMOVE(&queue->waiting, entry, link);
	TAILQ_INSERT_TAIL(&queue->running, entry, link);
	queue->latest = entry;
	queue->latest_ns = monotonic_ns();
	/* Without one, later jobs wait for this one, and their owner reports that they are slow. */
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
	for (struct entry *entry; (entry = await_entry(queue));) {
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
	struct entries unrun = TAILQ_HEAD_INITIALIZER(unrun);
	pthread_mutex_lock(&queue->finish_lock);
	pthread_mutex_lock(&queue->lock);
	queue->is_closed = true;
	pthread_mutex_unlock(&queue->finish_lock);
	TAILQ_CONCAT(&unrun, &queue->waiting, link);
	pthread_cond_broadcast(&queue->changed);
	bool is_last = queue->thread_count == 0;
	pthread_mutex_unlock(&queue->lock);
	if (is_last)
		free(queue);
	for (struct entry *entry = TAILQ_FIRST(&unrun), *next; entry; entry = next) {
		next = TAILQ_NEXT(entry, link);
		entry->job.release(entry->job.context);
		free(entry);
	}
}
