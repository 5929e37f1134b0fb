#include "capture/drain_loop.h"

#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/memory.h"
#include "base/threads.h"

#define BUSY_INTERVAL_MS 1

struct drain_loop {
	int interval_ms;
	bool (*drain)(void *context);
	void *context;
	int epoll_fd;
	/* An eventfd that wakes the thread when it is to stop. */
	int stop_fd;
	/* The errno with which making either descriptor failed, or 0. */
	int failure;
	pthread_t thread;
	bool is_running;
	atomic_bool is_stopping;
	/*
	 * A thread holds `turn` while it waits for `lock`. So whoever releases `lock` cannot retake it before that
	 * thread.
	 */
	pthread_mutex_t turn;
	pthread_mutex_t lock;
};

bool drain_loop_watch(struct drain_loop *loop, int fd)
{
	errno = loop->failure;
	return !loop->failure &&
	       epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN | EPOLLET }) == 0;
}

struct drain_loop *drain_loop_create(int interval_ms, bool (*drain)(void *context), void *context)
{
	struct drain_loop *loop = NEW(struct drain_loop);
	*loop = (struct drain_loop){ .interval_ms = interval_ms,
		                     .drain = drain,
		                     .context = context,
		                     .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		                     .stop_fd = eventfd(0, EFD_CLOEXEC),
		                     .turn = PTHREAD_MUTEX_INITIALIZER,
		                     .lock = PTHREAD_MUTEX_INITIALIZER };
	if (loop->epoll_fd < 0 || loop->stop_fd < 0 || !drain_loop_watch(loop, loop->stop_fd))
		loop->failure = errno;
	return loop;
}

int drain_loop_epoll_fd(const struct drain_loop *loop)
{
	return loop->epoll_fd;
}

pthread_mutex_t *drain_loop_lock(struct drain_loop *loop)
{
	LOCK_SCOPE(&loop->turn);
	return lock_mutex(&loop->lock);
}

static void *run(void *context)
{
	struct drain_loop *loop = context;
	for (bool has_more = false; !loop->is_stopping;) {
		struct epoll_event events[16];
		epoll_wait(loop->epoll_fd, events, COUNT_OF(events), has_more ? BUSY_INTERVAL_MS : loop->interval_ms);
		DRAIN_SCOPE(loop);
		has_more = loop->drain(loop->context);
	}
	return NULL;
}

struct error *drain_loop_start(struct drain_loop *loop, const char *thread_name)
{
	errno = loop->failure;
	if (loop->failure)
		return error_from_errno("cannot watch the kernel's buffers");
	TRY(thread_start(&loop->thread, thread_name, run, loop));
	loop->is_running = true;
	return NULL;
}

void drain_loop_stop(struct drain_loop *loop)
{
	if (!loop->is_running)
		return;
	loop->is_stopping = true;
	eventfd_write(loop->stop_fd, 1);
	pthread_join(loop->thread, NULL);
	loop->is_running = false;
}

void drain_loop_free(struct drain_loop *loop)
{
	if (!loop)
		return;
	drain_loop_stop(loop);
	cleanup_fd(&loop->epoll_fd);
	cleanup_fd(&loop->stop_fd);
	free(loop);
}
