#include "base/threads.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/cleanup.h"
#include "base/memory.h"

#define PARALLEL_THREAD_LIMIT 128
#define SMALL_STACK_BYTES (1u << 20)

struct parallel_work {
	void (*run)(void *context, size_t index);
	void *context;
	size_t count;
	atomic_size_t next;
};

/* If `attributes` is NULL, the thread has the default stack size and must be joined. */
static struct error *start_with(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *context),
                                void *context)
{
	sigset_t blocked, before;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGBUS);
	sigdelset(&blocked, SIGSEGV);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	int failure = pthread_create(thread, attributes, run, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (failure) {
		errno = failure;
		return error_remedy(
			error_from_errno("cannot start a thread"),
			"memory or the number of threads is limited: see ulimit -v, ulimit -u and TasksMax");
	}
	return NULL;
}

struct error *thread_start(pthread_t *thread, const char *name, void *(*run)(void *context), void *context)
{
	TRY(start_with(thread, NULL, run, context));
	pthread_setname_np(*thread, name);
	return NULL;
}

struct error *thread_start_detached(const char *name, void *(*run)(void *context), void *context)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, SMALL_STACK_BYTES);
	pthread_t thread;
	struct error *error = start_with(&thread, &attributes, run, context);
	pthread_attr_destroy(&attributes);
	TRY(error);
	pthread_setname_np(thread, name);
	pthread_detach(thread);
	return NULL;
}

static void *take_work(void *context)
{
	struct parallel_work *work = context;
	for (size_t index; (index = work->next++) < work->count;)
		work->run(work->context, index);
	return NULL;
}

void parallel_for(size_t count, void (*run)(void *context, size_t index), void *context)
{
	struct parallel_work work = { .run = run, .context = context, .count = count };
	pthread_t helpers[PARALLEL_THREAD_LIMIT];
	size_t helper_count = 0;
	/* If a helper thread cannot be started, the threads that are running do its share of the work. */
	while (helper_count + 1 < MIN(count, PARALLEL_THREAD_LIMIT) &&
	       pthread_create(&helpers[helper_count], NULL, take_work, &work) == 0)
		helper_count++;
	take_work(&work);
	while (helper_count)
		pthread_join(helpers[--helper_count], NULL);
}
