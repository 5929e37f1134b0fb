#include "capture/sources/requests/workers.h"

struct socket_span *workers_request(const struct workers *workers, const struct record_header *record,
                                    uint64_t goroutine)
{
	if (goroutine) {
		const struct goroutine_work *work =
			map_find(workers->goroutines, ((struct worker_key){ record->thread.pid, goroutine }));
		return work ? span_if_open(work->request) : NULL;
	}
	const struct thread_work *work = map_find(workers->threads, record->thread.tid);
	return work && work->thread.start_time == record->thread.start_time ? span_if_open(work->request) : NULL;
}

static void assign_goroutine(struct workers *workers, struct worker_key key, struct socket_span *request)
{
	struct goroutine_work *work =
		request ? map_find_or_add(workers->goroutines, key) : map_find(workers->goroutines, key);
	if (work)
		socket_span_assign(workers->pool, &work->request, request);
}

void workers_turn_to(struct workers *workers, const struct record_header *record, uint64_t goroutine,
                     struct socket_span *request)
{
	/* An async id belongs to one process. A child that has inherited the socket cannot work for it. */
	if (request && request->thread.pid != record->thread.pid)
		request = NULL;
	if (goroutine)
		assign_goroutine(workers, (struct worker_key){ record->thread.pid, goroutine }, request);
	uint32_t tid = record->thread.tid;
	struct thread_work *work = request ? map_find_or_add(workers->threads, tid) : map_find(workers->threads, tid);
	if (!work || work->request == request)
		return;
	if (span_if_open(work->request))
		socket_span_switch(workers->pool, work->request,
		                   (struct held_switch){ record->time_ns, work->thread, false, 0 });
	work->thread = record->thread;
	socket_span_assign(workers->pool, &work->request, request);
	if (request)
		socket_span_switch(workers->pool, request,
		                   (struct held_switch){ record->time_ns, work->thread, true, goroutine });
}

/* The loops run backwards because removing an entry moves the last entry into its position. */
void workers_prune(struct workers *workers)
{
	for (ptrdiff_t i = arrlen(workers->threads) - 1; i >= 0; i--) {
		if (span_if_open(workers->threads[i].request))
			continue;
		socket_span_assign(workers->pool, &workers->threads[i].request, NULL);
		map_remove(workers->threads, workers->threads[i].key);
	}
	for (ptrdiff_t i = arrlen(workers->goroutines) - 1; i >= 0; i--) {
		if (span_if_open(workers->goroutines[i].request))
			continue;
		socket_span_assign(workers->pool, &workers->goroutines[i].request, NULL);
		map_remove(workers->goroutines, workers->goroutines[i].key);
	}
}

void workers_deinit(struct workers *workers)
{
	workers_prune(workers);
	map_free(workers->threads);
	map_free(workers->goroutines);
}
