#include "tests/support/synthetic.h"

#include <stdio.h>

#include "tests/support/builder.h"
#include "tests/support/testing.h"

#define SPANS_PER_REQUEST 4
#define SLOW_EVERY 100
#define SLOW_FACTOR 10
#define FLUSH_BYTES (4 << 20)

struct worker {
	thread_id thread;
	uint64_t now_ns;
	uint64_t next_sample_ns;
};

struct server {
	struct builder *builder;
	unsigned seed;
	uint64_t request_ns;
	site_id sites[SPANS_PER_REQUEST];
	ARRAY(stack_id) stacks;
	stack_id slow_stacks[3];
	thread_id janitor;
	stack_id janitor_stack;
};

/* Makes a random stack. The call paths branch at every third call, and go through some thousands of functions. */
static stack_id make_stack(struct server *server)
{
	char text[1024];
	int length = snprintf(text, sizeof(text), "start_thread;serve;handle");
	for (unsigned depth = 0, function = 0; depth < 22; depth++) {
		if (depth % 3 == 0)
			function = (function * 5 + (unsigned)rand_r(&server->seed) % 5) % 200;
		length += snprintf(text + length, sizeof(text) - (size_t)length, ";step_%u_%u", depth, function);
	}
	return builder_stack(server->builder, text);
}

/* Adds the samples of `duration_ns` of CPU time. If `stack` is 0, each sample gets a random stack. */
static void compute(struct server *server, struct worker *worker, stack_id stack, uint64_t duration_ns)
{
	worker->now_ns += duration_ns;
	for (; worker->next_sample_ns < worker->now_ns; worker->next_sample_ns += NS_PER_MS) {
		stack_id any = server->stacks[rand_r(&server->seed) % arrlen(server->stacks)];
		builder_add(server->builder, (struct event){ .time_ns = worker->next_sample_ns,
		                                             .kind = EVENT_SAMPLE,
		                                             .thread = worker->thread,
		                                             .stack = stack ? stack : any,
		                                             .weight = NS_PER_MS,
		                                             .duration_ns = NS_PER_MS });
	}
}

static void stall(struct server *server, struct worker *worker, uint64_t reason)
{
	uint64_t duration_ns = SLOW_FACTOR * server->request_ns;
	if (reason == 0) {
		compute(server, worker, server->slow_stacks[reason], duration_ns);
		return;
	}
	worker->now_ns += duration_ns;
	worker->next_sample_ns += duration_ns;
	bool is_lock = reason == 2;
	if (is_lock)
		builder_add(server->builder, (struct event){ .time_ns = worker->now_ns,
		                                             .kind = EVENT_WAKE,
		                                             .thread = server->janitor,
		                                             .stack = server->janitor_stack,
		                                             .peer = worker->thread });
	builder_add(server->builder, (struct event){ .time_ns = worker->now_ns,
	                                             .kind = EVENT_WAIT,
	                                             .wait_kind = is_lock ? WAIT_LOCK : WAIT_SLEEP,
	                                             .thread = worker->thread,
	                                             .stack = server->slow_stacks[reason],
	                                             .peer = is_lock ? server->janitor : 0,
	                                             .id = is_lock ? 0x1000 : 0,
	                                             .weight = duration_ns,
	                                             .duration_ns = duration_ns });
}

static void mark(struct server *server, const struct worker *worker, site_id site, const char *tag)
{
	builder_add(server->builder, (struct event){ .time_ns = worker->now_ns,
	                                             .kind = site ? EVENT_SPAN_BEGIN : EVENT_SPAN_END,
	                                             .thread = worker->thread,
	                                             .site = site,
	                                             .text = tag });
}

static void serve(struct server *server, struct worker *worker, uint64_t number)
{
	char tag[32];
	snprintf(tag, sizeof(tag), "GET /items/%ju", (uintmax_t)number);
	mark(server, worker, server->sites[0], tag);
	for (int step = 1; step < SPANS_PER_REQUEST; step++) {
		mark(server, worker, server->sites[step], NULL);
		uint64_t step_ns = server->request_ns / (SPANS_PER_REQUEST - 1);
		compute(server, worker, 0, step_ns * (uint64_t)(900 + rand_r(&server->seed) % 200) / 1000);
		if (step == 2 && rand_r(&server->seed) % SLOW_EVERY == 0)
			stall(server, worker, number % 3);
		mark(server, worker, 0, NULL);
	}
	mark(server, worker, 0, NULL);
}

static void write_out(struct builder *builder, bool is_last, FILE *file)
{
	struct session session = builder->session;
	session.ended_cleanly = is_last;
	batch_pack(writer_take(builder->writer, &session), &builder->bytes);
	assert_int_equal(fwrite(builder->bytes, 1, arrlenu(builder->bytes), file), arrlenu(builder->bytes));
	ARRAY_CLEAR(builder->bytes);
}

void synthetic_write(const char *path, struct synthetic_size size)
{
	AUTO(fclose) FILE *file = fopen(path, "we");
	assert_non_null(file);
	AUTO(builder_free) struct builder *builder = builder_create();
	uint64_t requests = MAX(size.spans / SPANS_PER_REQUEST, 1);
	struct server server = {
		.builder = builder,
		.seed = 1,
		.request_ns = size.samples * NS_PER_MS / requests,
		.sites = { builder_site(builder, "request"), builder_site(builder, "parse"),
		           builder_site(builder, "look up"), builder_site(builder, "render") },
		.slow_stacks = { builder_stack(builder, "start_thread;serve;handle;rehash_table"),
		                 builder_stack(builder, "start_thread;serve;handle;fetch_backend;schedule_[k]"),
		                 builder_stack(builder, "start_thread;serve;handle;cache_lookup;schedule_[k]") },
		.janitor = builder_thread(builder, 100, 100, "janitor"),
		.janitor_stack = builder_stack(builder, "start_thread;compact_cache"),
	};
	for (uint32_t i = 0; i < size.stacks; i++)
		arrput(server.stacks, make_stack(&server));
	AUTO_FREE struct worker *workers = NEW_ARRAY(struct worker, size.threads);
	for (uint32_t i = 0; i < size.threads; i++)
		workers[i] = (struct worker){ builder_thread(builder, 100, 101 + i, "worker"), i, i + NS_PER_MS / 2 };

	/* The threads advance together, as real threads do, so a thread that is ahead in time skips this round. */
	for (uint64_t number = 0, round_ns = 0; number < requests;) {
		round_ns += server.request_ns + 1;
		for (uint32_t i = 0; i < size.threads && number < requests; i++) {
			if (workers[i].now_ns < round_ns)
				serve(&server, &workers[i], number++);
		}
		if (writer_pending_bytes(builder->writer) > FLUSH_BYTES)
			write_out(builder, false, file);
	}
	write_out(builder, true, file);
	arrfree(server.stacks);
}
