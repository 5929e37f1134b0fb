#include "capture/sources/markers/liveness_thread.h"

#include <unistd.h>

#include "base/threads.h"

static void await_post(sem_t *semaphore)
{
	while (sem_wait(semaphore) != 0)
		continue;
}

static void *run_beacon(void *context)
{
	struct beacon *beacon = context;
	beacon->id = (uint32_t)gettid();
	sem_post(&beacon->started);
	await_post(&beacon->stopped);
	return NULL;
}

struct error *beacon_start(struct beacon *beacon)
{
	sem_init(&beacon->started, 0, 0);
	sem_init(&beacon->stopped, 0, 0);
	TRY(thread_start(&beacon->thread, "spperf-beacon", run_beacon, beacon));
	await_post(&beacon->started);
	return NULL;
}

void beacon_stop(struct beacon *beacon)
{
	if (!beacon->id)
		return;
	sem_post(&beacon->stopped);
	pthread_join(beacon->thread, NULL);
}
