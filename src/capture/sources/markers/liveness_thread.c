#include "capture/sources/markers/liveness_thread.h"

#include <unistd.h>

#include "base/threads.h"

static void await_post(sem_t *semaphore)
{
	while (sem_wait(semaphore) != 0)
		continue;
}

static void *idle_until_stopped(void *context)
{
	struct liveness_thread *liveness_thread = context;
	liveness_thread->id = (uint32_t)gettid();
	sem_post(&liveness_thread->started);
	await_post(&liveness_thread->stopped);
	return NULL;
}

struct error *liveness_thread_start(struct liveness_thread *liveness_thread)
{
	sem_init(&liveness_thread->started, 0, 0);
	sem_init(&liveness_thread->stopped, 0, 0);
	TRY(thread_start(&liveness_thread->thread, "spperf-liveness", idle_until_stopped, liveness_thread));
	await_post(&liveness_thread->started);
	return NULL;
}

void liveness_thread_stop(struct liveness_thread *liveness_thread)
{
	if (!liveness_thread->id)
		return;
	sem_post(&liveness_thread->stopped);
	pthread_join(liveness_thread->thread, NULL);
}
