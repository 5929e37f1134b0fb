#include "capture/bpf/rings.h"

#include <bpf/bpf.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/threads.h"
#include "base/units.h"
#include "capture/bpf/collector.h"
#include "capture/bpf/ring_progress.h"
#include "ingest/stack_decoder.h"
#include "process/processes.h"
#include "system/cpus.h"

#define CPUS_PER_SHARD 8
#define POLL_INTERVAL_MS 20

/* The default ring holds 8 KiB for each sample of a second, and shrinks to keep all rings within the budget. */
#define BYTES_PER_HZ (8u << 10)
#define LARGEST_DEFAULT_BYTES (64u << 20)
#define USUAL_DEFAULT_BYTES (8u << 20)
#define SMALLEST_DEFAULT_BYTES (2u << 20)
#define DEFAULT_BUDGET_BYTES (256u << 20)
#define FRUGAL_BUDGET_BYTES (16u << 20)

struct ring {
	uint32_t cpu;
	int fd;
	struct ring_buffer *reader;
	struct ring_progress progress;
	/* Where the ring ended at a recent time. That time becomes `drained_ns` once the reader has got there. */
	uint64_t checkpoint_position;
	uint64_t checkpoint_ns;
	_Atomic uint64_t drained_ns;
	struct error *error;
};

struct shard {
	struct rings *rings;
	/* A slice of all the rings. */
	struct ring *first;
	size_t count;
	int epoll_fd;
	pthread_t thread;
	bool is_running;
	/* Held for a round. */
	pthread_mutex_t lock;
	struct stack_decoder *decoder;
	uint64_t round_ns;
};

struct rings {
	const struct capture_parts *parts;
	record_handler handle;
	void *context;
	uint32_t ring_bytes;
	ARRAY(struct ring) rings;
	ARRAY(struct shard) shards;
	int stop_fd;
	atomic_bool is_stopping;
};

/* The kernel takes only a power of two, of a page or more. */
static uint32_t round_ring_bytes(uint64_t wanted_bytes)
{
	uint32_t size_bytes = (uint32_t)getpagesize();
	while (size_bytes < wanted_bytes)
		size_bytes *= 2;
	return size_bytes;
}

static uint32_t choose_ring_bytes(const struct capture_options *options, size_t ring_count)
{
	if (options->buffer_bytes)
		return round_ring_bytes(options->buffer_bytes);
	uint64_t rate_bytes = options->frequency_hz * BYTES_PER_HZ;
	uint32_t size_bytes = round_ring_bytes(MIN(MAX(rate_bytes, USUAL_DEFAULT_BYTES), LARGEST_DEFAULT_BYTES));
	uint64_t budget_bytes = options->is_low_memory ? FRUGAL_BUDGET_BYTES : DEFAULT_BUDGET_BYTES;
	while (size_bytes > SMALLEST_DEFAULT_BYTES && size_bytes * ring_count > budget_bytes)
		size_bytes /= 2;
	return size_bytes;
}

struct rings *rings_create(const struct capture_parts *parts, record_handler handle, void *context)
{
	struct rings *rings = NEW(struct rings);
	*rings = (struct rings){ .parts = parts, .handle = handle, .context = context, .stop_fd = -1 };
	AUTO_ARRAY(uint32_t) online = cpus_online();
	uint32_t count = online ? arrlast(online) + 1 : 1;
	for (uint32_t cpu = 0; cpu < count; cpu++) {
		struct ring ring = { .cpu = cpu, .fd = -1 };
		arrput(rings->rings, ring);
	}
	rings->ring_bytes = choose_ring_bytes(parts->options, count);

	struct collector_bpf *skeleton = collector_skeleton(parts->collector);
	skeleton->rodata->settings.ring_count = count;
	skeleton->rodata->settings.wakeup_bytes = rings->ring_bytes / 4;
	bpf_map__set_max_entries(skeleton->maps.rings, count);
	return rings;
}

/* A round ends at the first record that is younger than it, so that one busy CPU cannot starve the others. */
static int handle_record(void *context, void *record, size_t size_bytes)
{
	struct shard *shard = context;
	const struct record_header *header = record;
	bool ends_round = header->time_ns > shard->round_ns;
	if (ends_round)
		processes_catch_up(shard->rings->parts->processes);
	shard->rings->handle(shard->rings->context, shard->decoder, header, size_bytes);
	return ends_round ? -EAGAIN : 0;
}

static void drain_shard(struct shard *shard)
{
	LOCK_SCOPE(&shard->lock);
	/* A blocked ring keeps its checkpoint, since it may be blocked again by the time that it gets there. */
	for (struct ring *ring = shard->first; ring < shard->first + shard->count; ring++) {
		if (ring_progress_has_reached(&ring->progress, ring->checkpoint_position)) {
			ring->checkpoint_ns = monotonic_ns();
			ring->checkpoint_position = ring_progress_end(&ring->progress);
		}
	}
	shard->round_ns = monotonic_ns();
	processes_catch_up(shard->rings->parts->processes);
	for (struct ring *ring = shard->first; ring < shard->first + shard->count; ring++) {
		ring_buffer__consume(ring->reader);
		if (ring_progress_has_reached(&ring->progress, ring->checkpoint_position))
			ring->drained_ns = ring->checkpoint_ns;
	}
}

/* Tests lower it, to have several draining threads on a small machine. */
static size_t cpus_per_shard(void)
{
	unsigned long count = strtoul(getenv("SPPERF_CPUS_PER_THREAD") ?: "", NULL, 10);
	return count && count < CPUS_PER_SHARD ? count : CPUS_PER_SHARD;
}

static void *run_shard(void *context)
{
	struct shard *shard = context;
	while (!shard->rings->is_stopping) {
		struct epoll_event events[CPUS_PER_SHARD + 1];
		epoll_wait(shard->epoll_fd, events, COUNT_OF(events), POLL_INTERVAL_MS);
		drain_shard(shard);
	}
	return NULL;
}

static void create_ring(void *context, size_t index)
{
	struct rings *rings = context;
	struct ring *ring = &rings->rings[index];
	int all_rings_fd = bpf_map__fd(collector_skeleton(rings->parts->collector)->maps.rings);
	ring->fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "spperf_ring", 0, 0, rings->ring_bytes, NULL);
	if (ring->fd < 0 || bpf_map_update_elem(all_rings_fd, &ring->cpu, &ring->fd, BPF_ANY) != 0)
		ring->error =
			error_remedy(error_from_errno("cannot make a ring of %s", format_size(rings->ring_bytes).text),
		                     "try a smaller --buffer-size");
}

static bool watch(const struct shard *shard, int fd)
{
	return epoll_ctl(shard->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN | EPOLLET }) == 0;
}

static struct error *start_shard(struct shard *shard)
{
	shard->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (!watch(shard, shard->rings->stop_fd))
		return error_from_errno("cannot watch the rings");
	for (struct ring *ring = shard->first; ring < shard->first + shard->count; ring++) {
		TRY(TAKE(ring->error));
		ring->reader = ring_buffer__new(ring->fd, handle_record, shard, NULL);
		if (!ring->reader || !ring_progress_init(&ring->progress, ring->fd) || !watch(shard, ring->fd))
			return error_from_errno("cannot read the ring of CPU %u", ring->cpu);
	}
	shard->decoder = stack_decoder_create(shard->rings->parts);
	TRY(thread_start(&shard->thread, "spperf-drain", run_shard, shard));
	shard->is_running = true;
	return NULL;
}

struct error *rings_open(struct rings *rings)
{
	size_t count = arrlenu(rings->rings);
	parallel_for(count, create_ring, rings);
	rings->stop_fd = eventfd(0, EFD_CLOEXEC);
	for (size_t first = 0; first < count; first += cpus_per_shard()) {
		struct shard shard = { .rings = rings,
			               .first = &rings->rings[first],
			               .count = MIN(cpus_per_shard(), count - first),
			               .epoll_fd = -1,
			               .lock = PTHREAD_MUTEX_INITIALIZER };
		arrput(rings->shards, shard);
	}
	FOR_EACH(shard, rings->shards)
		TRY(start_shard(shard));
	return NULL;
}

void rings_drain(struct rings *rings)
{
	FOR_EACH(shard, rings->shards)
		if (shard->is_running)
			drain_shard(shard);
}

static void drain_again(void *shard)
{
	drain_shard(shard);
}

static void flush_shard(struct shard *shard)
{
	for (size_t i = 0; i < shard->count; i++)
		ring_progress_drain_all(&shard->first[i].progress, drain_again, shard, shard->rings->parts->sink);
}

void rings_flush(struct rings *rings)
{
	FOR_EACH(shard, rings->shards)
		if (shard->is_running)
			flush_shard(shard);
}

uint64_t rings_drained_ns(const struct rings *rings)
{
	uint64_t drained_ns = UINT64_MAX;
	FOR_EACH(ring, rings->rings) {
		uint64_t ring_ns = ring->drained_ns;
		drained_ns = MIN(drained_ns, ring_ns);
	}
	return drained_ns;
}

void rings_stop(struct rings *rings)
{
	rings->is_stopping = true;
	eventfd_write(rings->stop_fd, 1);
	FOR_EACH(shard, rings->shards) {
		if (!shard->is_running)
			continue;
		pthread_join(shard->thread, NULL);
		flush_shard(shard);
		shard->is_running = false;
	}
}

void rings_free(struct rings *rings)
{
	if (!rings)
		return;
	rings_stop(rings);
	FOR_EACH(shard, rings->shards) {
		stack_decoder_free(shard->decoder);
		cleanup_fd(&shard->epoll_fd);
	}
	FOR_EACH(ring, rings->rings) {
		ring_buffer__free(ring->reader);
		ring_progress_deinit(&ring->progress);
		cleanup_fd(&ring->fd);
		error_free(ring->error);
	}
	cleanup_fd(&rings->stop_fd);
	arrfree(rings->shards);
	arrfree(rings->rings);
	free(rings);
}
