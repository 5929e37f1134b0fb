/* Scenarios whose requests are async spans, which the main thread begins and passes to another thread in a pipe. */
#include <poll.h>
#include <stdatomic.h>

#include "planted.h"

struct message {
	uint32_t id;
	uint32_t is_slow;
};

static int arrivals[2], queries[2], replies[2];
static atomic_uint open_count;
static atomic_bool is_slow_request_open;
/* While this many requests are open, only a slow request is accepted. */
static unsigned open_limit = UINT32_MAX;

static void send_message(int fd, struct message message)
{
	CHECK(write(fd, &message, sizeof(message)) == sizeof(message));
}

static struct message receive_message(int fd)
{
	struct message message;
	CHECK(read(fd, &message, sizeof(message)) == sizeof(message));
	return message;
}

FRAME void accept_request(bool is_slow)
{
	static uint32_t last_id;
	/* A stall lasts until the requests that queued during it have been handled. */
	static bool is_stalled;
	is_stalled = is_slow || is_slow_request_open || (is_stalled && open_count > 2);
	if (is_stalled)
		restart_gap();
	if (is_slow)
		is_slow_request_open = true;
	else if (open_count >= open_limit)
		return;
	open_count++;
	last_id++;
	SPPERF_ASYNC_BEGIN("request", last_id);
	send_message(arrivals[1], (struct message){ last_id, is_slow });
}

static void end_request(struct message request)
{
	SPPERF_ASYNC_SUSPEND(request.id);
	SPPERF_ASYNC_END(request.id);
	if (request.is_slow)
		is_slow_request_open = false;
	open_count--;
}

static void accept_requests(void)
{
	follow_schedule(accept_request);
	while (open_count > 0)
		sleep_us(1000);
}

FRAME void store_record(void)
{
	spin_us(200);
}

FRAME void compact_store(void)
{
	spin_us(schedule.stall_us);
}

FRAME void run_writer(void)
{
	for (;;) {
		struct message request = receive_message(arrivals[0]);
		SPPERF_ASYNC_RESUME(request.id);
		if (request.is_slow)
			compact_store();
		store_record();
		end_request(request);
	}
}

/* One request compacts the store, and all that arrive meanwhile are slow only because they queue behind it. */
static void async_queue(void)
{
	CHECK(pipe(arrivals) == 0);
	start_thread("writer", run_writer);
	accept_requests();
}

FRAME void fetch_remote_row(void)
{
	sleep_us(schedule.stall_us);
}

FRAME void run_backend(void)
{
	for (;;) {
		struct message query = receive_message(queries[0]);
		if (query.is_slow)
			fetch_remote_row();
		send_message(replies[1], query);
	}
}

FRAME void render_page(void)
{
	spin_us(600);
}

FRAME void run_event_loop(void)
{
	struct pollfd sources[] = { { .fd = replies[0], .events = POLLIN }, { .fd = arrivals[0], .events = POLLIN } };
	for (unsigned query_count = 0;;) {
		if (poll(sources, 2, -1) <= 0)
			continue;
		bool is_reply = sources[0].revents;
		struct message request = receive_message(is_reply ? replies[0] : arrivals[0]);
		SPPERF_ASYNC_RESUME(request.id);
		/* No request queues behind a slow query, so that the backend is the only planted cause. */
		if (!is_reply && (request.is_slow || (query_count == 0 && request.id % 2 == 0))) {
			query_count++;
			send_message(queries[1], request);
			SPPERF_ASYNC_SUSPEND(request.id);
			continue;
		}
		query_count -= is_reply;
		render_page();
		end_request(request);
	}
}

/* While a request awaits the backend, its event loop renders the pages of other requests, which do not delay it. */
static void async_backend(void)
{
	CHECK(pipe(arrivals) == 0 && pipe(queries) == 0 && pipe(replies) == 0);
	/* Without a limit, a loop that has to share its CPU would fall behind, and its queue would be the true cause.
	 */
	open_limit = 3;
	start_process("backend", run_backend);
	start_thread("loop", run_event_loop);
	accept_requests();
}

const struct scenario ASYNC_SCENARIOS[] = {
	{ "async_queue", async_queue },
	{ "async_backend", async_backend },
	{ 0 },
};
