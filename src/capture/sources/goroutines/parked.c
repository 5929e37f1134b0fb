#include "capture/sources/goroutines/parked.h"

#include <bpf/bpf.h>

#include "bpf/snapshot_format.h"
#include "ingest/sink.h"
#include "ingest/stack_processor.h"
#include "system/process_memory.h"
#include "unwind/machine.h"

/* Reading and unwinding this many stacks takes about a third of a second. */
#define REPORTED_LIMIT 20000

#define BATCH_COUNT 1024

struct parked_goroutine {
	struct goroutine_key key;
	struct waiting_goroutine state;
};

struct parked_report {
	int map_fd;
	struct ingest *ingest;
	struct stack_processor *processor;
	uint64_t start_ns;
	uint64_t end_ns;
	/* Room for STACK_COPY_LIMIT bytes. */
	uint8_t *stack_bytes;
};

struct event goroutine_wait_event(const struct goroutine_wait *wait)
{
	return (struct event){ .kind = EVENT_GOROUTINE_WAIT,
		               .flags = wait->is_split ? EVENT_FLAG_CLIPPED : 0,
		               .weight = wait->weight_ns,
		               .duration_ns = wait->duration_ns,
		               .runnable_ns = MIN(wait->runnable_ns, wait->duration_ns),
		               .id = wait->semaphore,
		               .goroutine = wait->goroutine,
		               .peer_goroutine = wait->waker };
}

void set_saved_registers(struct snapshot *snapshot, uint64_t sp, __attribute__((unused)) uint64_t link_register)
{
	memset(snapshot->registers, 0, sizeof(snapshot->registers));
	snapshot->registers[REGISTER_SP] = sp;
#ifdef __aarch64__
	snapshot->registers[REGISTER_RETURN] = link_register;
#endif
	snapshot->has_only_frame_records = false;
}

/* Reads in batches, because a walk from key to key starts again whenever the programs delete its current key. */
static ARRAY(struct parked_goroutine) list_entries(int map_fd)
{
	AUTO_FREE struct goroutine_key *keys = NEW_ARRAY(struct goroutine_key, BATCH_COUNT);
	AUTO_FREE struct waiting_goroutine *states = NEW_ARRAY(struct waiting_goroutine, BATCH_COUNT);
	ARRAY(struct parked_goroutine) entries = NULL;
	uint32_t position = 0;
	for (int status = 0; !status;) {
		uint32_t count = BATCH_COUNT;
		status = bpf_map_lookup_batch(map_fd, &position, &position, keys, states, &count, NULL);
		for (uint32_t i = 0; i < count && (!status || status == -ENOENT); i++)
			arrput(entries, ((struct parked_goroutine){ keys[i], states[i] }));
	}
	return entries;
}

static bool read_exactly(const struct parked_goroutine *parked, uint64_t address, void *to, size_t size_bytes)
{
	return process_memory_read(parked->state.thread.pid, address, to, size_bytes) == size_bytes;
}

static bool is_still_waiting(int map_fd, const struct parked_goroutine *parked)
{
	struct waiting_goroutine now;
	return bpf_map_lookup_elem(map_fd, &parked->key, &now) == 0 && now.since_ns == parked->state.since_ns;
}

static struct goroutine_wait wait_so_far(const struct parked_report *report, const struct waiting_goroutine *state)
{
	uint64_t duration_ns = report->end_ns - MAX(state->since_ns, report->start_ns);
	bool is_ready = state->ready_ns && state->ready_ns < report->end_ns;
	return (struct goroutine_wait){ .duration_ns = duration_ns,
		                        .runnable_ns = is_ready ? report->end_ns - state->ready_ns : 0,
		                        .weight_ns = duration_ns,
		                        .waker = is_ready ? state->waker : 0,
		                        .semaphore = state->semaphore,
		                        .is_split = true };
}

/* If the goroutine has run meanwhile, its stack may have changed, and its wait is reported without one. */
static void report_goroutine(const struct parked_report *report, const struct parked_goroutine *parked)
{
	struct goroutine saved;
	struct goroutine_id_words id;
	if (!read_exactly(parked, parked->key.address, &saved, sizeof(saved)) ||
	    !read_exactly(parked, parked->key.address + GOROUTINE_ID_WORDS_OFFSET, &id, sizeof(id)))
		return;
	struct goroutine_wait wait = wait_so_far(report, &parked->state);
	wait.goroutine = goroutine_id_in(&id);
	if (!wait.goroutine)
		return;
	struct stack_piece piece = { saved.saved_sp, MIN(saved.stack_end - saved.saved_sp, STACK_COPY_LIMIT),
		                     report->stack_bytes };
	bool has_stack = goroutine_has_saved_stack(&saved) &&
	                 read_exactly(parked, piece.address, report->stack_bytes, piece.size_bytes) &&
	                 is_still_waiting(report->map_fd, parked);
	struct snapshot snapshot = { .pc = saved.saved_pc, .pieces = &piece, .piece_count = 1 };
	set_saved_registers(&snapshot, saved.saved_sp, goroutine_saved_link_register(&saved));
	struct stack_event event = { .event = goroutine_wait_event(&wait),
		                     .thread = parked->state.thread,
		                     .stack.user = has_stack ? &snapshot : NULL };
	event.event.time_ns = report->end_ns;
	ingest_add_stack(report->ingest, report->processor, &event);
}

/* The latest come first. They are the likeliest to run soon, and the oldest are mostly idle. */
static int compare_starts(const void *left, const void *right)
{
	return COMPARE(((const struct parked_goroutine *)right)->state.since_ns,
	               ((const struct parked_goroutine *)left)->state.since_ns);
}

void parked_goroutines_report(int map_fd, struct ingest *ingest, struct sink *sink, uint64_t start_ns, uint64_t end_ns)
{
	AUTO_ARRAY(struct parked_goroutine) entries = list_entries(map_fd);
	if (!entries)
		return;
	ARRAY_SORT(entries, compare_starts);
	AUTO_FREE uint8_t *stack_bytes = allocate(1, STACK_COPY_LIMIT);
	struct parked_report report = {
		map_fd, ingest, ingest_create_processor(ingest), start_ns, end_ns, stack_bytes
	};
	size_t count = 0;
	FOR_EACH(parked, entries)
		if (parked->state.since_ns && parked->state.since_ns < end_ns && ++count <= REPORTED_LIMIT)
			report_goroutine(&report, parked);
	stack_processor_free(report.processor);
	if (count > REPORTED_LIMIT)
		sink_count_loss(sink, LOSS_WAITS, CAUSE_LIMIT, count - REPORTED_LIMIT);
}

void parked_goroutines_forget(int map_fd, bool (*is_gone)(void *context, uint32_t pid), void *context)
{
	AUTO_ARRAY(struct parked_goroutine) entries = list_entries(map_fd);
	FOR_EACH(parked, entries)
		if (is_gone(context, parked->state.thread.pid))
			bpf_map_delete_elem(map_fd, &parked->key);
}
